//! Working out one function's patch, for the CPU that its module is for.

use rexec_record::live::patch::{Patch, Purpose};

use crate::image::{Code, Cpu, Entry, Function};
use crate::reasons::{self, Reason, Verdict};
use crate::x86_64::jumps::Jumps;
use crate::{aarch64, x86_64};

enum Method {
    X86_64(Jumps),
    Aarch64,
}

pub struct Planner<'a> {
    code: Code<'a>,
    method: Method,
}

impl<'a> Planner<'a> {
    /// Only code at `relevant` addresses may jump into the functions that are to be patched.
    pub fn new(code: Code<'a>, relevant: &dyn Fn(u64) -> bool) -> Self {
        let method = match code.cpu {
            Cpu::X86_64 => Method::X86_64(Jumps::find(&code, relevant)),
            Cpu::Aarch64 => Method::Aarch64,
        };
        Self { code, method }
    }

    /// Some compilers begin it only after the no-ops that they leave for a patch.
    fn entry_of(&self, function: &Function) -> Option<&Entry<'a>> {
        self.code.entry_in(function).filter(|entry| {
            let before = function.address..entry.initial_address();
            match self.method {
                Method::X86_64(_) => x86_64::is_padding(&self.code, before),
                Method::Aarch64 => aarch64::is_padding(&self.code, before),
            }
        })
    }

    fn build(&self, start: u64, end: u64, purpose: Purpose) -> Result<(Patch, Verdict), Reason> {
        match &self.method {
            Method::X86_64(jumps) => x86_64::thunk::build(start, end, purpose, &self.code, jumps),
            Method::Aarch64 => aarch64::thunk::build(start, purpose, &self.code),
        }
    }

    pub fn time(&self, function: &Function) -> Result<(Patch, Verdict), Reason> {
        function.names.iter().find_map(|name| reasons::for_name(name)).map_or(Ok(()), Err)?;
        let (start, code) = (function.address, &self.code);
        let entry = self.entry_of(function).ok_or(Reason::NoUnwindTable)?;
        let calls_hooks = match &self.method {
            Method::X86_64(jumps) => jumps.calls_hooks(entry.initial_address()),
            Method::Aarch64 => aarch64::calls_hooks(code, start..entry.end_address()),
        };
        if calls_hooks {
            return Ok((Patch::new(start, Purpose::Hooked), Verdict::Hooked));
        }
        match self.method {
            Method::X86_64(_) => x86_64::body::check(start, entry, code),
            Method::Aarch64 => aarch64::body::check(start, entry, code),
        }?;
        self.build(start, entry.end_address(), Purpose::Timed)
    }

    /// A hook calls it as any function would, so its body may do what it likes.
    pub fn divert(&self, start: u64, end: u64) -> Option<Patch> {
        self.build(start, end, Purpose::Diverted).ok().map(|(patch, _)| patch)
    }
}
