//! The site of a launch by `<<<...>>>`, which is several frames of nvcc's stubs away from CUDA.
//!
//! Only symbols tell which frames those are. So the site is a key for the innermost few, and the
//! analysis chooses among them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use rexec_record::live::{NameKey, Record};

use crate::recorder::ThreadState;

/// Without optimisation, a template kernel has four frames of stubs.
pub type Stack = [u64; 6];

/// No address has it, and no line of Python lacks the bit above.
const KEY_BIT: u64 = 1 << 62;
const MAX_PROBES: usize = 16;

/// Returns the key of the return addresses, or else the first of them if there are too many keys.
pub fn key(thread: &ThreadState, stack: Stack) -> u64 {
    static SENT: [AtomicU64; 8192] = [const { AtomicU64::new(0) }; _];
    let key = NameKey::of(stack.map(u64::to_le_bytes).as_flattened()).0 >> 2 | KEY_BIT;
    let mut slots = (key as usize..).take(MAX_PROBES).map(|place| &SENT[place % SENT.len()]);
    let Some(slot) = slots.find(|slot| [0, key].contains(&slot.load(Acquire))) else {
        return stack[0];
    };
    if slot.load(Acquire) != key {
        let [a, b, c, d, e, f] = stack;
        thread.write_now(Record::LaunchSite { key, a, b, c, d, e, f });
        _ = slot.compare_exchange(0, key, AcqRel, Acquire);
    }
    key
}
