//! Declaring the interposers of one library, and finding one by its name.

use super::interposer::Interposer;

pub struct Table {
    rows: &'static [&'static [&'static Interposer]],
    /// A bit for how each name begins, so that `dlsym` seldom has to compare any.
    prefixes: u128,
}

const fn prefix_bit(name: &[u8]) -> u128 {
    if let [a, b, ..] = *name { 1 << (a.wrapping_mul(31).wrapping_add(b) % 128) } else { 0 }
}

const fn prefixes_of(row: &[&Interposer]) -> u128 {
    let [first, rest @ ..] = row else { return 0 };
    prefix_bit(first.name.to_bytes()) | prefixes_of(rest)
}

impl Table {
    pub const fn new(rows: &'static [&'static [&'static Interposer]]) -> Self {
        let [first, rest @ ..] = rows else { return Self { rows, prefixes: 0 } };
        Self { rows, prefixes: prefixes_of(first) | Self::new(rest).prefixes }
    }

    pub fn all(&self) -> impl Iterator<Item = &'static Interposer> + use<> {
        self.rows.iter().copied().flatten().copied()
    }

    pub fn named(&self, name: &[u8]) -> Option<&'static Interposer> {
        let may_have_it = self.prefixes & prefix_bit(name) != 0;
        if may_have_it { self.all().find(|it| it.name.to_bytes() == name) } else { None }
    }
}

/// Declares the [`Table`] `INTERPOSERS` of a `Family`, and exports each name. A row is the function
/// that it is recorded as or `_`, its words, its handler, and its exported names if they differ.
macro_rules! interposers {
    ($family:expr; $($function:tt $words:tt $run:path $(: $($symbol:ident)+)?;)*) => {
        static FAMILY: $crate::interpose::Family = $family;
        pub static INTERPOSERS: $crate::interpose::Table =
            $crate::interpose::Table::new(&[$(interposers!(@row $function, $words, $run, $($($symbol)+)?)),*]);
    };
    (@row $function:ident, $words:tt, $run:path, ) => { interposers!(@row $function, $words, $run, $function) };
    (@row $function:tt, $words:tt, $run:path, $($symbol:ident)+) => {
        &[$({
            use $crate::interpose::{Interposer, c_name, lookup};
            const NAME: &std::ffi::CStr = c_name(concat!(stringify!($symbol), "\0"));
            static ROW: Interposer = Interposer::new(NAME, interposers!(@function $function), &FAMILY, $words, $run);
            entry_stub!(stringify!($symbol), ROW, lookup::by_name);
            &ROW
        }),+]
    };
    (@function _) => { None };
    (@function $function:ident) => { Some(rexec_record::sources::FunctionId::$function) };
}
