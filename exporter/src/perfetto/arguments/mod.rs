//! What a slice says about its call.

mod mpi;

use rexec_analysis::Part;
use rexec_record::stored::schema::{Outcome, Work};
use rexec_record::stored::timeline::Event;

use super::schema::{DebugAnnotation, Value};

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

mpi::and_mpi_keys!(keys { bytes polls polling_ns object outcome records site file how stack kernel });

pub struct Arguments<'a>(pub &'a mut Vec<DebugAnnotation>);

impl Arguments<'_> {
    pub fn add(&mut self, key: Key, value: Value) {
        self.0.push(DebugAnnotation { name_iid: key as u64 + 1, value: Some(value) });
    }

    pub fn number(&mut self, key: Key, number: u64) {
        self.add(key, Value::Int(number as i64));
    }

    pub fn of_call(&mut self, part: &Part, details: &[Event]) {
        for detail in details {
            match *detail {
                Event::Polls { count, ticks } => {
                    self.number(Key::polls, count);
                    self.number(Key::polling_ns, part.timebase.duration_ns(ticks));
                }
                Event::Object { address } => self.add(Key::object, Value::Pointer(address)),
                Event::File { file } => {
                    self.add(Key::file, Value::Text(part.file_name(file).into()))
                }
                Event::Kernel { name } => {
                    self.add(Key::kernel, Value::Text(part.work_name(Work::Kernel, name).into()))
                }
                Event::Moved { bytes } => self.number(Key::bytes, bytes),
                _ => {}
            }
        }
        self.of_mpi_call(part, details);
    }

    pub fn outcome(&mut self, outcome: Outcome) {
        if !matches!(outcome, Outcome::Returned | Outcome::Empty) {
            self.add(Key::outcome, Value::Text(outcome.name().into()));
        }
    }
}
