//! What a slice says about its messages.

use rexec_analysis::RankRecording;
use rexec_record::stored::schema::Channel;
use rexec_record::stored::timeline::{ANY, Event};

use super::{Arguments, Key, Value};

macro_rules! and_mpi_keys { ($consumer:ident { $($others:tt)* }) => { $consumer! {
    $($others)*
    peer tag communicator recv_peer recv_tag recv_bytes messages
    root ranks ordinal sent_bytes received_bytes collectives neighbours
    window read_bytes written_bytes provider
} } }
pub(super) use and_mpi_keys;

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
    fn communicator(&mut self, channel: Channel) {
        match channel.communicator {
            Channel::WORLD => {}
            Channel::SELF => self.add(Key::communicator, Value::Text("self")),
            Channel::UNKNOWN => self.add(Key::communicator, Value::Text("unknown")),
            name => self.add(Key::communicator, Value::Pointer(name)),
        }
    }

    fn envelope(
        &mut self,
        [peer_key, tag_key, size_key]: [Key; 3],
        channel: Channel,
        bytes: Option<u64>,
    ) {
        self.rank_or_tag(peer_key, channel.peer);
        self.rank_or_tag(tag_key, channel.tag);
        bytes.inspect(|bytes| self.number(size_key, *bytes));
    }

    pub fn message(&mut self, channel: Channel, bytes: Option<u64>) {
        self.envelope([Key::peer, Key::tag, Key::bytes], channel, bytes);
        self.communicator(channel);
    }

    pub(super) fn of_mpi_call(&mut self, part: &RankRecording, details: &[Event]) {
        let (mut sent, mut posted, mut received) =
            (Messages::default(), Messages::default(), Messages::default());
        let (mut collectives, mut neighbours, mut read, mut written) = (0, Vec::new(), None, None);
        let add = |total: &mut Option<u64>, bytes| {
            *total = Some(total.unwrap_or(0).saturating_add(bytes))
        };
        for detail in details {
            match *detail {
                Event::Send { channel, bytes } => sent.add(channel, Some(bytes)),
                Event::Post { pattern } => posted.add(pattern, None),
                Event::Receive { channel, bytes, .. } | Event::Probe { channel, bytes } => {
                    received.add(channel, Some(bytes))
                }
                Event::Collective { .. } => collectives += 1,
                Event::Neighbour { peer, bytes } => neighbours.push(format!("{peer}:{bytes}")),
                Event::Access { channel, put, got } => {
                    self.rank_or_tag(Key::peer, channel.peer);
                    self.volume(put, got);
                    self.add(Key::window, Value::Pointer(channel.communicator));
                }
                Event::FileData { read: bytes @ 1.., .. } => add(&mut read, bytes),
                Event::FileData { written: bytes @ 1.., .. } => add(&mut written, bytes),
                Event::Fabric { provider, bytes } => {
                    self.add(Key::provider, Value::Text(&provider.to_string()));
                    self.number(Key::bytes, bytes);
                }
                _ => {}
            }
        }
        read.inspect(|bytes| self.number(Key::read_bytes, *bytes));
        written.inspect(|bytes| self.number(Key::written_bytes, *bytes));
        if !neighbours.is_empty() {
            self.add(Key::neighbours, Value::Text(&neighbours.join(" ")));
        }
        match (collectives, sent.count + posted.count) {
            (0, _) => {}
            (1, 0) => self.collective(part, details),
            _ => self.number(Key::collectives, collectives),
        }
        // What arrived says more than what was asked for.
        let incoming = if received.count > 0 { received } else { posted };
        match (sent.count, incoming.count) {
            (0, 0) => {}
            (1, 0) => self.message(sent.channel, sent.bytes),
            (0, 1) => self.message(incoming.channel, incoming.bytes),
            (1, 1) => {
                self.message(sent.channel, sent.bytes);
                self.envelope(
                    [Key::recv_peer, Key::recv_tag, Key::recv_bytes],
                    incoming.channel,
                    incoming.bytes,
                );
            }
            (sends, receives) => {
                self.number(Key::messages, sends + receives);
                sent.bytes.or(incoming.bytes).inspect(|bytes| self.number(Key::bytes, *bytes));
            }
        }
    }

    fn volume(&mut self, sent: u64, received: u64) {
        if sent > 0 || received > 0 {
            self.number(Key::sent_bytes, sent);
            self.number(Key::received_bytes, received);
        }
    }

    fn collective(&mut self, part: &RankRecording, details: &[Event]) {
        for detail in details {
            match *detail {
                Event::Ordinal { ordinal } => self.number(Key::ordinal, ordinal),
                Event::Collective { channel, group, sent, received } => {
                    if channel.peer != ANY {
                        self.rank_or_tag(Key::root, channel.peer);
                    }
                    let group = part.checkpoint.groups.get(group as usize).into_iter();
                    let members = group.flat_map(|group| group.local.iter().chain(&group.remote));
                    self.number(Key::ranks, members.map(|range| u64::from(range.count)).sum());
                    self.volume(sent, received);
                    self.communicator(channel);
                }
                _ => {}
            }
        }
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
