//! What a slice says about its messages.

use rexec_analysis::RankRecording;
use rexec_analysis::recording::{ANY, Channel};
use rexec_analysis::trace::{CollectiveCall, EventKind, Message};

use super::{Arguments, Key, Value};

impl Arguments<'_> {
    #[inline]
    fn rank_or_tag(&mut self, key: Key, value: i32) {
        match value {
            0.. => self.number(key, value as u64),
            ANY => self.add(key, Value::Text("any")),
            _ => self.add(key, Value::Text("unknown")),
        }
    }

    /// `MPI_COMM_WORLD` goes without saying.
    fn communicator(&mut self, communicator: u64) {
        match communicator {
            Channel::WORLD => {}
            Channel::SELF => self.add(Key::communicator, Value::Text("self")),
            Channel::UNKNOWN => self.add(Key::communicator, Value::Text("unknown")),
            name => self.add(Key::communicator, Value::Pointer(name)),
        }
    }

    /// `keys` are those of the peer, the tag and the size.
    fn envelope(&mut self, keys: [Key; 3], channel: Channel, bytes: Option<u64>) {
        self.rank_or_tag(keys[0], channel.peer);
        self.rank_or_tag(keys[1], channel.tag);
        self.optional(keys[2], bytes);
    }

    #[inline(always)]
    fn optional(&mut self, key: Key, number: Option<u64>) {
        if let Some(number) = number {
            self.number(key, number);
        }
    }

    pub fn message(&mut self, channel: Channel, bytes: Option<u64>) {
        self.envelope([Key::peer, Key::tag, Key::bytes], channel, bytes);
        self.communicator(channel.communicator);
    }

    pub(super) fn of_mpi_call(&mut self, recording: &RankRecording, details: &[EventKind]) {
        let (mut sent, mut posted, mut received) =
            (Messages::default(), Messages::default(), Messages::default());
        let (mut collectives, mut neighbours, mut read, mut written) =
            ((0, None), Vec::new(), None, None);
        let add = |total: &mut Option<u64>, bytes| {
            *total = Some(total.unwrap_or(0).saturating_add(bytes))
        };
        for detail in details {
            match *detail {
                EventKind::Send(Message { channel, bytes, .. }) => sent.add(channel, Some(bytes)),
                EventKind::Post { pattern, .. } => posted.add(pattern, None),
                EventKind::Recv(Message { channel, bytes, .. })
                | EventKind::Probe { channel, bytes } => received.add(channel, Some(bytes)),
                EventKind::Collective(ref call) => collectives = (collectives.0 + 1, Some(call)),
                EventKind::Neighbour { peer, bytes } => neighbours.push(format!("{peer}:{bytes}")),
                EventKind::Access { channel, put, got } => {
                    self.rank_or_tag(Key::peer, channel.peer);
                    self.volume(put, got);
                    self.add(Key::window, Value::Pointer(channel.communicator));
                }
                EventKind::FileData { read: bytes @ 1.., .. } => add(&mut read, bytes),
                EventKind::FileData { written: bytes @ 1.., .. } => add(&mut written, bytes),
                EventKind::Fabric { provider, bytes } => {
                    self.add(Key::provider, Value::Text(&provider.to_string()));
                    self.number(Key::bytes, bytes);
                }
                _ => {}
            }
        }
        self.optional(Key::read_bytes, read);
        self.optional(Key::written_bytes, written);
        if !neighbours.is_empty() {
            self.add(Key::neighbours, Value::Text(&neighbours.join(" ")));
        }
        match (collectives, sent.count + posted.count) {
            ((_, None), _) => {}
            ((1, Some(call)), 0) => self.collective(recording, call),
            ((count, _), _) => self.number(Key::collectives, count),
        }
        // What arrived says more than what was asked for.
        let incoming = if received.count > 0 { received } else { posted };
        match (sent.count, incoming.count) {
            (0, 0) => {}
            (1, 0) => self.message(sent.channel, sent.bytes),
            (0, 1) => self.message(incoming.channel, incoming.bytes),
            (1, 1) => {
                self.message(sent.channel, sent.bytes);
                let keys = [Key::recv_peer, Key::recv_tag, Key::recv_bytes];
                self.envelope(keys, incoming.channel, incoming.bytes);
            }
            (sends, receives) => {
                self.number(Key::messages, sends + receives);
                self.optional(Key::bytes, sent.bytes.or(incoming.bytes));
            }
        }
    }

    fn volume(&mut self, sent: u64, received: u64) {
        if sent > 0 || received > 0 {
            self.number(Key::sent_bytes, sent);
            self.number(Key::received_bytes, received);
        }
    }

    fn collective(&mut self, recording: &RankRecording, call: &CollectiveCall) {
        self.optional(Key::ordinal, call.ordinal);
        if call.root != ANY {
            self.rank_or_tag(Key::root, call.root);
        }
        let group = recording.groups.get(call.group as usize).into_iter();
        let members = group.flat_map(|group| group.local.iter().chain(&group.remote));
        self.number(Key::ranks, members.map(|range| u64::from(range.count)).sum());
        self.volume(call.sent, call.received);
        self.communicator(call.communicator);
    }
}

#[derive(Default)]
struct Messages {
    count: u64,
    /// The last one's.
    channel: Channel,
    bytes: Option<u64>,
}

impl Messages {
    fn add(&mut self, channel: Channel, bytes: Option<u64>) {
        let bytes = bytes.map(|bytes| bytes.saturating_add(self.bytes.unwrap_or(0)));
        *self = Self { count: self.count + 1, channel, bytes };
    }
}
