//! Records whose kind is known at compile time, for the hooks that must be fast.
//!
//! `Record::encode` is one large `match`. Inlined into each MPI wrapper, it would take most of this
//! crate's build time before being folded away. `record!` folds it once for each use in the source.

use rexec_record::live::Record;

/// A record's `N` words, with a time of 0.
#[derive(Clone, Copy)]
pub struct Encoded<const N: usize> {
    words: [u64; N],
    /// See [`Record::is_operation`].
    pub is_operation: bool,
}

impl<const N: usize> Encoded<N> {
    /// Not `inline(always)`, so that LLVM simplifies it before it copies it.
    #[inline]
    pub fn new(record: impl FnOnce() -> Record) -> Self {
        let record = record();
        let (words, is_operation) = (record.encode(0), record.is_operation());
        assert!(words.len() == N);
        Self { words: std::array::from_fn(|index| words[index]), is_operation }
    }

    #[inline(always)]
    pub fn at(mut self, time: u64) -> [u64; N] {
        self.words[0] += time << 8;
        self.words
    }
}

/// `record!(Exit { outcome, frame })` is that variant of `Record`, as an [`Encoded`].
macro_rules! record {
    ($kind:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        let ($($field,)*) = ($(record!(@ $field $($value)?),)*);
        let make = move || rexec_record::live::Record::$kind { $($field),* };
        $crate::recorder::Encoded::<{ ["header", $(stringify!($field)),*].len() }>::new(make)
    }};
    (@ $field:ident) => { $field };
    (@ $field:ident $value:expr) => { $value };
}
