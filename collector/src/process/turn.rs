//! How far one ring may be read before another is due.

#[derive(Clone, Copy)]
pub struct Turn {
    /// No record is earlier.
    pub epoch: u64,
    /// The last time that belongs to it.
    pub until: u64,
    /// The same, for what concerns no other thread.
    pub private_until: u64,
    /// The time of the next record that a signal handler of its thread has written.
    pub uninterrupted_until: u64,
    /// The position in the ring at which it ends, whatever the time.
    pub end: u64,
}
