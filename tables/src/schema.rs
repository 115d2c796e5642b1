//! The tables and their columns, which are only ever added to. Spark has no unsigned integers.

use std::sync::Arc;

use arrow_schema::DataType::{Float64, Int32, Int64, Utf8};
use arrow_schema::{Field, Schema, SchemaRef};

macro_rules! tables {
    ($($table:ident $name:literal { $($column:ident: $type:ident $(or $null:ident)?),* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Table {
            $($table,)*
        }

        impl Table {
            pub const ALL: &[Self] = &[$(Self::$table),*];

            pub const NAMES: &[&str] = &[$($name),*];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            /// Each begins with `rank` and `process`.
            pub fn schema(self) -> SchemaRef {
                let mut fields = vec![Field::new("rank", Int32, false), Field::new("process", Int32, false)];
                match self {
                    $(Self::$table => fields.extend([
                        $(Field::new(stringify!($column), $type, !stringify!($($null)?).is_empty())),*
                    ]),)*
                }
                Arc::new(Schema::new(fields))
            }
        }
    };
}

tables! {
    Calls "calls" {
        thread: Int32, depth: Int32, name: Utf8, category: Utf8, site: Utf8 or null,
        start_ns: Int64, duration_ns: Int64, count: Int64, outcome: Utf8,
        bytes_sent: Int64, bytes_received: Int64
    }
    Messages "messages" {
        thread: Int32, direction: Utf8, time_ns: Int64, peer: Int32 or null, tag: Int32,
        communicator: Int64, bytes: Int64, id: Int64 or null
    }
    Samples "samples" {
        thread: Int32, time_ns: Int64 or null, count: Int64, duration_ns: Int64,
        function: Utf8, file: Utf8 or null, line: Int32 or null, stack: Utf8
    }
    Allocations "allocations" {
        count: Int64, bytes: Int64, peak_bytes: Int64, leaked_bytes: Int64,
        function: Utf8, file: Utf8 or null, line: Int32 or null, stack: Utf8
    }
    Kernels "kernels" {
        device: Utf8, stream: Int64, kind: Utf8, name: Utf8,
        start_ns: Int64, duration_ns: Int64, bytes: Int64 or null
    }
    Profile "profile" {
        thread: Int32, node: Int32, parent: Int32 or null, name: Utf8, category: Utf8,
        site: Utf8 or null, calls: Int64, inclusive_ns: Int64, exclusive_ns: Int64,
        bytes_sent: Int64, bytes_received: Int64
    }
    Counters "counters" {
        thread: Int32, name: Utf8, count: Int64, min: Float64, max: Float64, sum: Float64
    }
    Metadata "metadata" { key: Utf8, value: Utf8 }
}

impl Table {
    pub fn has_times(self) -> bool {
        matches!(self, Self::Calls | Self::Messages | Self::Samples | Self::Kernels)
    }
}
