//! What a slice says about its call.

mod mpi;

use rexec_analysis::RankRecording;
use rexec_analysis::recording::Work;
use rexec_analysis::trace::EventKind;

use super::schema::field::{annotation, event};
use super::wire::Wire;

macro_rules! keys {
    ($($name:ident)*) => {
        /// A key's interned id is its place here, plus one.
        pub const KEYS: &[&str] = &[$(stringify!($name)),*];

        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub enum Key {
            $($name,)*
        }
    };
}

keys! {
    bytes polls polling_ns object outcome records site file how stack kernel
    peer tag communicator recv_peer recv_tag recv_bytes messages
    root ranks ordinal sent_bytes received_bytes collectives neighbours
    window read_bytes written_bytes provider
}

pub enum Value<'a> {
    Int(u64),
    Text(&'a str),
    Pointer(u64),
    InternedText(u64),
}

/// They go into the event that is being written.
pub struct Arguments<'a>(pub &'a mut Wire);

impl Arguments<'_> {
    #[inline(always)]
    pub fn add(&mut self, key: Key, value: Value) {
        self.0.nested(
            event::DEBUG_ANNOTATIONS,
            #[inline(always)]
            |fields| {
                fields.number(annotation::NAME_IID, key as u64 + 1);
                match value {
                    Value::Int(number) => fields.number(annotation::INT_VALUE, number),
                    Value::Text(text) => fields.text(annotation::STRING_VALUE, text),
                    Value::Pointer(address) => fields.number(annotation::POINTER_VALUE, address),
                    Value::InternedText(iid) => fields.number(annotation::STRING_VALUE_IID, iid),
                }
            },
        );
    }

    #[inline]
    pub fn number(&mut self, key: Key, number: u64) {
        self.add(key, Value::Int(number));
    }

    pub fn of_call(&mut self, recording: &RankRecording, details: &[EventKind]) {
        for detail in details {
            match *detail {
                EventKind::Folded { count, busy_ns } => {
                    self.number(Key::polls, count);
                    self.number(Key::polling_ns, busy_ns);
                }
                EventKind::Object { address } => self.add(Key::object, Value::Pointer(address)),
                EventKind::File { file } => {
                    self.add(Key::file, Value::Text(&recording.file_name(file)))
                }
                EventKind::Kernel { name } => {
                    self.add(Key::kernel, Value::Text(&recording.work_name(Work::Kernel, name)))
                }
                EventKind::Moved { bytes } => self.number(Key::bytes, bytes),
                _ => {}
            }
        }
        self.of_mpi_call(recording, details);
    }
}
