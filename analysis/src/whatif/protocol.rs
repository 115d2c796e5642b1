//! From which size on an MPI's messages wait for the other end, as far as the recording shows.

/// A message's bytes, and in the lowest bit whether it goes to another host.
#[derive(Clone, Copy, Default)]
pub struct Size(pub i64);

impl Size {
    #[inline]
    pub fn new(bytes: u64, is_remote: bool) -> Self {
        Self((bytes.min(1 << 60) as i64) << 1 | i64::from(is_remote))
    }

    #[inline]
    fn bytes(self) -> u64 {
        self.0 as u64 >> 1
    }

    #[inline]
    fn remoteness(self) -> usize {
        self.0 as usize & 1
    }

    /// The same for sizes within a factor of two, that go equally far.
    #[inline]
    pub fn class(self) -> u8 {
        (self.bytes().max(1).ilog2() * 2) as u8 + self.remoteness() as u8
    }
}

/// What a large message may need and a small one does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Handshake {
    /// The send needs the receive's posting: it goes by rendezvous, and not eagerly.
    Post,
    /// The send needs the receiver's call that completes the receive.
    Receiver,
    /// The receive needs the sender's call that completes the send.
    Sender,
}

impl Handshake {
    /// The least, the usual and the largest size from which libraries need it.
    fn usual_limits(self) -> [u64; 3] {
        match self {
            Self::Post | Self::Receiver => [257, (8 << 10) + 1, (256 << 10) + 1],
            // Within a host, and with RDMA, the receiver fetches the data itself.
            Self::Sender => [(8 << 10) + 1, u64::MAX, u64::MAX],
        }
    }
}

/// A send that is descheduled may seem to wait, so it takes several to show a limit.
const MIN_WAITS: u64 = 3;

#[derive(Clone, Default)]
struct Evidence {
    /// The largest message that has done without.
    largest_free: u64,
    /// By the logarithm of the size: the smallest message that has waited, and how many have.
    waited: Vec<(u64, u64)>,
}

/// By [`Handshake`], within a host and between hosts.
#[derive(Default)]
pub struct Protocol([[Evidence; 2]; 3]);

/// The sizes from which each handshake is needed.
#[derive(Clone, Copy)]
pub struct Limits([[u64; 2]; 3]);

impl Limits {
    #[inline]
    pub fn needs(&self, handshake: Handshake, size: Size) -> bool {
        size.bytes() >= self.0[handshake as usize][size.remoteness()]
    }
}

impl Protocol {
    /// The message has ended before the handshake.
    #[inline]
    pub fn note_free(&mut self, handshake: Handshake, size: Size) {
        let largest = &mut self.0[handshake as usize][size.remoteness()].largest_free;
        *largest = size.bytes().max(*largest);
    }

    pub fn note_wait(&mut self, handshake: Handshake, size: Size) {
        let waited = &mut self.0[handshake as usize][size.remoteness()].waited;
        waited.resize(u64::BITS as usize, (u64::MAX, 0));
        let (smallest, count) = &mut waited[usize::from(size.class() / 2)];
        (*smallest, *count) = (size.bytes().min(*smallest), *count + 1);
    }

    /// The least, the likeliest and the largest that fit the recording.
    pub fn limits(&self) -> [Limits; 3] {
        let range = |handshake: Handshake, evidence: &Evidence| {
            let ([least, usual, most], free) = (handshake.usual_limits(), evidence.largest_free);
            let waited = evidence.waited.iter().filter(|(_, count)| *count >= MIN_WAITS);
            let waited = waited.map(|(bytes, _)| *bytes).find(|bytes| *bytes > free);
            let most = waited.unwrap_or(most).min(most).max(free + 1);
            let least = least.min(most).max(free + 1);
            [least, usual.clamp(least, most), most]
        };
        let handshakes = [Handshake::Post, Handshake::Receiver, Handshake::Sender];
        let ranges =
            handshakes.map(|it| self.0[it as usize].each_ref().map(|seen| range(it, seen)));
        [0, 1, 2].map(|which| Limits(ranges.map(|places| places.map(|range| range[which]))))
    }
}
