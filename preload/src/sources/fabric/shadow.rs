//! Copies of a libfabric object's tables, with some of the functions replaced.
//!
//! An object starts with words of which some point to tables. A table is its size in bytes, and
//! then functions. The originals are shared with objects that must stay as they are.
//!
//! # Safety
//! A shadow's methods may be called only while its object is open, and only for tables and slots
//! that its hooks name.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rexec_record::stored::schema::ShortText;

use crate::sources::mpi::word::Word;
use crate::sys::reserved;

pub type Arguments = [u64; 9];
type Function = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64) -> i64;

/// The table that every object has, with `close` in it.
pub const FID_OPS: usize = 2;
const TABLES: usize = 8;
/// No real table is shorter, so one that claims to be cannot be trusted.
const MIN_WORDS: [usize; TABLES] = [0, 0, 5, 6, 0, 10, 10, 10];
const MAX_WORDS: usize = 32;

pub struct Hook {
    pub table: usize,
    pub slot: usize,
    pub stub: unsafe extern "C" fn(),
}

pub struct Shadow {
    pub provider: ShortText,
    object: u64,
    hooks: &'static [Hook],
    originals: [AtomicU64; TABLES],
    copies: [[AtomicU64; MAX_WORDS]; TABLES],
}

impl Shadow {
    /// `hooks` starts with the one for `close`. Without memory, the object stays as it is.
    ///
    /// # Safety
    /// `object` is null, or is open and has the tables that `hooks` name.
    pub unsafe fn attach(object: u64, provider: ShortText, hooks: &'static [Hook]) {
        // A provider may hand out one object twice.
        let close = Word(Word(object).read(FID_OPS)).read::<usize>(hooks[0].slot);
        if close == 0 || close == hooks[0].stub as usize {
            return;
        }
        let Some(mut memory) = reserved(1) else { return };
        let (originals, copies) = Default::default();
        memory.push(Self { provider, object, hooks, originals, copies });
        if memory[0].replace_table(FID_OPS) {
            memory.leak()[0].replace_tables();
        }
    }

    /// # Safety
    /// `object` has a shadow.
    pub unsafe fn of<'a>(object: u64) -> &'a Self {
        let offset = std::mem::offset_of!(Self, copies) + FID_OPS * MAX_WORDS * size_of::<u64>();
        // SAFETY: the object's first table is then the copy inside its shadow.
        unsafe { &*((Word(object).read::<usize>(FID_OPS) - offset) as *const Self) }
    }

    /// Gives the object its own tables back, since the provider may free them.
    ///
    /// # Safety
    /// `object` has a shadow, which nobody uses any more.
    pub unsafe fn detach(object: u64) {
        // SAFETY: `attach` leaked the shadow from a vector of one.
        let memory =
            unsafe { Vec::from_raw_parts(std::ptr::from_ref(Self::of(object)).cast_mut(), 1, 1) };
        let shadow = &memory[0];
        for table in shadow.hooks.iter().map(|hook| hook.table) {
            if shadow.is_replaced(table) {
                shadow.pointer(table).store(shadow.originals[table].load(Relaxed), Release);
            }
        }
    }

    pub unsafe fn original(&self, table: usize, slot: usize) -> Function {
        let address = Word(self.originals[table].load(Acquire)).read::<usize>(slot);
        // SAFETY: a hook takes only the place of a function, all of whose parameters are integers
        // or pointers.
        unsafe { std::mem::transmute::<usize, Function>(address) }
    }

    pub unsafe fn replace_tables(&self) {
        for table in self.hooks.iter().map(|hook| hook.table).filter(|table| *table != FID_OPS) {
            if !self.is_replaced(table) {
                self.replace_table(table);
            }
        }
    }

    unsafe fn pointer(&self, table: usize) -> &AtomicU64 {
        // SAFETY: the object is open while it has a shadow, and has this table.
        unsafe { AtomicU64::from_ptr((self.object as *mut u64).add(table)) }
    }

    unsafe fn is_replaced(&self, table: usize) -> bool {
        self.pointer(table).load(Relaxed) == self.copies[table].as_ptr() as u64
    }

    unsafe fn replace_table(&self, table: usize) -> bool {
        let (original, copy) = (Word(self.pointer(table).load(Relaxed)), &self.copies[table]);
        let words = original.read::<usize>(0) / size_of::<u64>();
        if !(MIN_WORDS[table]..=MAX_WORDS).contains(&words) {
            return false;
        }
        self.originals[table].store(original.0, Release);
        for (slot, place) in copy[..words].iter().enumerate() {
            let hook = self.hooks.iter().find(|hook| (hook.table, hook.slot) == (table, slot));
            let word = original.read(slot);
            let stub = hook.filter(|_| word != 0).map(|hook| hook.stub as usize as u64);
            place.store(stub.unwrap_or(word), Relaxed);
        }
        self.pointer(table).store(copy.as_ptr() as u64, Release);
        true
    }
}
