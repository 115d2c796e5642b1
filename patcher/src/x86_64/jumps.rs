//! Every place that a module's code may jump to. A patch must cover none but a function's first.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::decode;
use crate::image::Code;

pub struct Jumps {
    /// A bit for each byte of code from `first` on.
    targets: Vec<u64>,
    first: u64,
    /// The starts of the functions that call the hook of `-finstrument-functions`.
    hooked: FxHashSet<u64>,
}

impl Jumps {
    /// It reads only the functions whose addresses are `relevant`.
    pub fn find(code: &Code, relevant: &dyn Fn(u64) -> bool) -> Self {
        let first = code.spans().map(|span| span.start).min().unwrap_or(0);
        let bytes =
            code.spans().map(|span| span.end - first).max().unwrap_or(0).min(u32::MAX.into());
        let targets = vec![0; bytes.div_ceil(64) as usize];
        let mut jumps = Self { targets, first, hooked: FxHashSet::default() };
        code.pointers.iter().for_each(|address| jumps.add(*address));
        // Decoding starts afresh at each known boundary, so that data among the code misleads little.
        let entries = code.entries.iter().map(|it| it.initial_address()..it.end_address());
        let mut edges: Vec<_> =
            entries.chain(code.spans()).flat_map(|it| [it.start, it.end]).collect();
        edges.sort_unstable();
        edges.dedup();
        for piece in edges.windows(2).filter(|piece| code.is_code(piece[0]) && relevant(piece[0])) {
            jumps.sweep(piece[0]..piece[1], code);
        }
        jumps
    }

    fn add(&mut self, address: u64) {
        let offset = address.wrapping_sub(self.first);
        if let Some(word) = self.targets.get_mut((offset / 64) as usize) {
            *word |= 1 << (offset % 64);
        }
    }

    pub fn leads_to(&self, address: u64) -> bool {
        let offset = address.wrapping_sub(self.first);
        self.targets.get((offset / 64) as usize).is_some_and(|word| word >> (offset % 64) & 1 != 0)
    }

    pub fn calls_hooks(&self, function: u64) -> bool {
        self.hooked.contains(&function)
    }

    fn sweep(&mut self, piece: Range<u64>, code: &Code) {
        let (mut decoder, mut it) = (decode(code, piece.clone()), Instruction::default());
        let (mut constants, mut has_computed_jump) = (Vec::new(), false);
        while decoder.can_decode() {
            decoder.decode_out(&mut it);
            self.add(it.near_branch_target());
            constants.extend(address_in(&it));
            has_computed_jump |= it.flow_control() == FlowControl::IndirectBranch;
            if !code.hook_slots.is_empty() && calls_hook(&it, code) {
                self.hooked.insert(piece.start);
            }
        }
        constants.sort_unstable();
        constants.dedup();
        for (place, &address) in constants.iter().enumerate() {
            self.add(address);
            if has_computed_jump {
                self.read_table(
                    address..*constants.get(place + 1).unwrap_or(&u64::MAX),
                    &piece,
                    code,
                );
            }
        }
    }

    /// A `switch` has one of distances from the table, or of addresses. Only those within the
    /// function count, since what follows a table may be anything.
    fn read_table(&mut self, Range { start, end }: Range<u64>, function: &Range<u64>, code: &Code) {
        let bytes = code.bytes_from(start);
        let bytes = &bytes[..bytes.len().min((end - start).min(1 << 18) as usize)];
        let distances = bytes.as_chunks().0.iter();
        let distances =
            distances.map(|it| start.wrapping_add_signed(i32::from_le_bytes(*it).into()));
        let addresses = bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it));
        let is_code = |address: &u64| code.is_code(*address);
        let targets = distances.take_while(is_code).chain(addresses.take_while(is_code));
        targets.filter(|it| function.contains(it)).for_each(|address| self.add(address));
    }
}

/// One that the instruction loads, or indexes from.
fn address_in(it: &Instruction) -> Option<u64> {
    match it.mnemonic() {
        Mnemonic::Lea if it.is_ip_rel_memory_operand() => Some(it.ip_rel_memory_address()),
        Mnemonic::Jmp | Mnemonic::Mov if it.memory_index_scale() == 8 => {
            (it.memory_base() == Register::None).then(|| it.memory_displacement64())
        }
        _ => None,
    }
}

fn calls_hook(it: &Instruction, code: &Code) -> bool {
    let uses_slot = |it: &Instruction| {
        it.is_ip_rel_memory_operand() && code.hook_slots.contains(&it.ip_rel_memory_address())
    };
    if it.mnemonic() != Mnemonic::Call || it.op0_kind() != OpKind::NearBranch64 {
        return uses_slot(it);
    }
    let mut stub = decode(code, it.near_branch_target()..u64::MAX).into_iter();
    stub.find(|it| it.mnemonic() != Mnemonic::Endbr64).is_some_and(|first| uses_slot(&first))
}
