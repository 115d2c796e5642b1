//! How long work shows that it is getting on.

/// Where long work reports to. It is passed down from the command or collector that wants the work.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    /// Called every few milliseconds while the work advances, so that a watchdog can tell slow
    /// work from stuck work.
    pub heartbeat: &'a dyn Fn(),
    /// Given the name of a stage, how many of its items are done, and how many there are.
    pub display: fn(&'static str, usize, usize),
}

impl<'a> Progress<'a> {
    /// Reports to nobody.
    pub const NONE: Self = Self { heartbeat: &|| {}, display: |_, _, _| {} };

    /// Reports to a watchdog only.
    pub fn with_heartbeat(heartbeat: &'a dyn Fn()) -> Self {
        Self { heartbeat, ..Self::NONE }
    }

    /// Calls the heartbeat.
    pub fn beat(self) {
        (self.heartbeat)();
    }
}
