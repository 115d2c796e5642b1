//! The fields of pprof's `profile.proto` that rexec writes. Texts are indexes into `string_table`.

use prost::Message;

/// Several of these, end to end, are read as one.
#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = 1)]
    pub sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    pub sample: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    pub mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    pub location: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    pub function: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    pub string_table: Vec<String>,
    #[prost(uint64, tag = 9)]
    pub time_nanos: u64,
    #[prost(uint64, tag = 10)]
    pub duration_nanos: u64,
    #[prost(message, optional, tag = 11)]
    pub period_type: Option<ValueType>,
    #[prost(uint64, tag = 12)]
    pub period: u64,
}

#[derive(Message)]
pub struct ValueType {
    #[prost(uint64, tag = 1)]
    pub r#type: u64,
    #[prost(uint64, tag = 2)]
    pub unit: u64,
}

#[derive(Message)]
pub struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = 1)]
    pub location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    pub value: Vec<u64>,
    #[prost(message, repeated, tag = 3)]
    pub label: Vec<Label>,
}

#[derive(Clone, Copy, Message)]
pub struct Label {
    #[prost(uint64, tag = 1)]
    pub key: u64,
    #[prost(uint64, tag = 2)]
    pub str: u64,
    #[prost(uint64, tag = 3)]
    pub num: u64,
    #[prost(uint64, tag = 4)]
    pub num_unit: u64,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 5)]
    pub filename: u64,
    #[prost(bool, tag = 7)]
    pub has_functions: bool,
    #[prost(bool, tag = 8)]
    pub has_filenames: bool,
    #[prost(bool, tag = 9)]
    pub has_line_numbers: bool,
    #[prost(bool, tag = 10)]
    pub has_inline_frames: bool,
}

#[derive(PartialEq, Eq, Hash, Message)]
pub struct Location {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub mapping_id: u64,
    /// Inlined functions come before those that they are in.
    #[prost(message, repeated, tag = 4)]
    pub line: Vec<Line>,
}

#[derive(PartialEq, Eq, Hash, Message)]
pub struct Line {
    #[prost(uint64, tag = 1)]
    pub function_id: u64,
    #[prost(uint64, tag = 2)]
    pub line: u64,
}

#[derive(PartialEq, Eq, Hash, Message)]
pub struct Function {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(uint64, tag = 2)]
    pub name: u64,
    #[prost(uint64, tag = 3)]
    pub system_name: u64,
    #[prost(uint64, tag = 4)]
    pub filename: u64,
}
