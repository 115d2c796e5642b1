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
        let (field, name) = (event::DEBUG_ANNOTATIONS, (annotation::NAME_IID, key as u64 + 1));
        match value {
            Value::Int(number) => self.0.pair(field, name, (annotation::INT_VALUE, number)),
            Value::Pointer(address) => {
                self.0.pair(field, name, (annotation::POINTER_VALUE, address))
            }
            Value::InternedText(iid) => {
                self.0.pair(field, name, (annotation::STRING_VALUE_IID, iid))
            }
            Value::Text(text) => self.0.nested(field, |fields| {
                fields.number(name.0, name.1);
                fields.text(annotation::STRING_VALUE, text);
            }),
        }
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
