//! The few kinds of instruction that matter to a patch: above all, those that know their address.

pub const LINK: u32 = 30;
/// As the base of an address.
pub const STACK: u32 = 31;

/// Registers are given by their numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    Nop,
    /// `bti`.
    LandingPad,
    /// `b`.
    Jump(u64),
    /// `b.cond`, `cbz`, `tbz` and their kin. `field` has the bits of the word's distance.
    Branch {
        target: u64,
        field: u32,
    },
    /// `bl`, or `blr`, which has no known target.
    Call(Option<u64>),
    /// `ret`, to the address in a register.
    Return(u32),
    /// `adrp`.
    Page {
        to: u32,
        page: u64,
    },
    /// `adr`.
    Address {
        to: u32,
        address: u64,
    },
    /// `ldr` of a literal. `load` is the same load from the address in `x0`.
    Literal {
        load: u32,
        address: u64,
    },
    /// `ldr` or `ldur` of a whole register.
    Load {
        to: u32,
        base: u32,
        offset: i64,
    },
    /// `mov` of a whole register.
    Move {
        to: u32,
        from: u32,
    },
    /// `xpaclri` or `xpaci`, which make a signed return address a plain one.
    Strip,
    Other,
}

const NOP: u32 = 0xd503_201f;

impl Instruction {
    /// `at` is its address.
    pub fn decode(word: u32, at: u64) -> Self {
        let is = |mask: u32, bits: u32| word & mask == bits;
        let unsigned = |low: u32, bits: u32| word >> low & ((1 << bits) - 1);
        let signed =
            |low: u32, bits: u32| i64::from((word << (32 - low - bits)) as i32 >> (32 - bits));
        let target = |low, bits| at.wrapping_add_signed(4 * signed(low, bits));
        let branch = |bits| Self::Branch { target: target(5, bits), field: ((1 << bits) - 1) << 5 };
        let (to, base) = (unsigned(0, 5), unsigned(5, 5));
        let distance = signed(5, 19) << 2 | i64::from(unsigned(29, 2));
        match word {
            NOP => Self::Nop,
            _ if is(0xffff_ff3f, 0xd503_241f) => Self::LandingPad,
            _ if word == 0xd503_20ff || is(0xffff_ffe0, 0xdac1_43e0) => Self::Strip,
            _ if is(0xfc00_0000, 0x1400_0000) => Self::Jump(target(0, 26)),
            _ if is(0xfc00_0000, 0x9400_0000) => Self::Call(Some(target(0, 26))),
            _ if is(0xfeff_f000, 0xd63f_0000) => Self::Call(None),
            _ if is(0xffff_fc1f, 0xd65f_0000) => Self::Return(base),
            _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => branch(19),
            _ if is(0x7e00_0000, 0x3600_0000) => branch(14),
            // The comparing branches of Armv9.6.
            _ if is(0x7e00_0000, 0x7400_0000) => branch(9),
            _ if is(0x9f00_0000, 0x9000_0000) => {
                Self::Page { to, page: (at & !0xfff).wrapping_add_signed(distance << 12) }
            }
            _ if is(0x9f00_0000, 0x1000_0000) => {
                Self::Address { to, address: at.wrapping_add_signed(distance) }
            }
            _ if is(0x3b00_0000, 0x1800_0000) => {
                // `ldr w`, `ldr x`, `ldrsw` and `prfm`, and then `ldr s`, `ldr d` and `ldr q`.
                const LOADS: [u32; 8] = [0xb94, 0xf94, 0xb98, 0xf98, 0xbd4, 0xfd4, 0x3dc, 0];
                let load = LOADS[(unsigned(26, 1) << 2 | unsigned(30, 2)) as usize] << 20 | to;
                Self::Literal { load, address: target(5, 19) }
            }
            _ if is(0xffc0_0000, 0xf940_0000) => {
                Self::Load { to, base, offset: (8 * unsigned(10, 12)).into() }
            }
            _ if is(0xffe0_0c00, 0xf840_0000) => Self::Load { to, base, offset: signed(12, 9) },
            _ if is(0xffe0_ffe0, 0xaa00_03e0) => Self::Move { to, from: unsigned(16, 5) },
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Instruction::{self, *};

    /// The words are GNU as's.
    #[test]
    fn words_are_decoded() {
        for (text, word, expected) in [
            ("bti c", 0xd503_245f, LandingPad),
            ("paciasp", 0xd503_233f, Other),
            ("xpaclri", 0xd503_20ff, Strip),
            ("b .-8", 0x17ff_fffe, Jump(0x5000)),
            ("bl .+16", 0x9400_0004, Call(Some(0x5018))),
            ("blr x3", 0xd63f_0060, Call(None)),
            ("ret x15", 0xd65f_01e0, Return(15)),
            ("b.ne .-8", 0x54ff_ffc1, Branch { target: 0x5000, field: 0xff_ffe0 }),
            ("cbz x1, .+8", 0xb400_0041, Branch { target: 0x5010, field: 0xff_ffe0 }),
            ("tbnz w0, 31, .-4", 0x37ff_ffe0, Branch { target: 0x5004, field: 0x7_ffe0 }),
            ("adrp x2, .-0x1000", 0xf0ff_ffe2, Page { to: 2, page: 0x4000 }),
            ("adr x1, .+5", 0x3000_0021, Address { to: 1, address: 0x500d }),
            ("ldr d3, .+8", 0x5c00_0043, Literal { load: 0xfd40_0003, address: 0x5010 }),
            ("ldr x0, [x29, 8]", 0xf940_07a0, Load { to: 0, base: 29, offset: 8 }),
            ("ldur x0, [x29, -8]", 0xf85f_83a0, Load { to: 0, base: 29, offset: -8 }),
            ("mov x1, x30", 0xaa1e_03e1, Move { to: 1, from: 30 }),
        ] {
            assert_eq!(Instruction::decode(word, 0x5008), expected, "{text}");
        }
    }
}
