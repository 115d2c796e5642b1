//! The files that calls work on, and the bytes that they move.

use rexec_record::live::IoRecord;
use rexec_record::secrets;
use rexec_record::stored::schema::{FileUsage, Movement, Sizes};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;

use super::text::Texts;
use crate::calls::CallStack;
use crate::shared::Shared;

/// A process's files, by descriptor.
#[derive(Default)]
pub struct Descriptors(FxHashMap<i32, u32>);

impl Descriptors {
    pub fn apply(
        &mut self,
        calls: &mut CallStack,
        usages: &mut FileUsages,
        texts: &mut Texts,
        record: IoRecord,
        shared: &mut Shared,
    ) {
        match record {
            IoRecord::Named { descriptor } => {
                let mut name = texts.take(false);
                if name.windows(3).any(|it| it == b"://") {
                    name = secrets::masked(&String::from_utf8_lossy(&name)).into();
                }
                let file = match descriptor {
                    0.. => shared.definitions.file(name),
                    _ => shared.definitions.unopened_file(name),
                };
                self.0.insert(descriptor, file);
            }
            IoRecord::Duplicated { descriptor, from } => {
                self.0.extend(self.0.get(&from).map(|&file| (descriptor, file)))
            }
            IoRecord::File { descriptor } => {
                let file = self.0.get(&descriptor).copied();
                let file = file.unwrap_or_else(|| shared.definitions.file(Vec::new()));
                calls.work_on(file.into(), Event::File { file }, shared);
            }
            IoRecord::Moved { movement, bytes } => usages.add(calls, movement, bytes, shared),
        }
    }
}

/// A thread's: the place in a path's usage of each file and movement.
#[derive(Default)]
pub struct FileUsages(FxHashMap<(Option<u32>, u32, Movement), usize>);

impl FileUsages {
    fn add(&mut self, calls: &mut CallStack, movement: Movement, bytes: u64, shared: &mut Shared) {
        let Some(file) = calls.object().map(|file| file as u32) else { return };
        let ticks = calls.time() - calls.call_start();
        let (path, files) = (calls.path(), &mut calls.usage().files);
        let place = *self.0.entry((path, file, movement)).or_insert(files.len());
        if place == files.len() {
            files.push(FileUsage { file, movement: movement.into(), ..FileUsage::default() });
        }
        let usage = &mut files[place];
        let rate = bytes as f64 * FileUsage::RATE_TICKS as f64 / ticks.max(1) as f64;
        let sizes: [(&mut Sizes, u64); 3] =
            [(&mut usage.ticks, ticks), (&mut usage.bytes, bytes), (&mut usage.rates, rate as u64)];
        sizes.into_iter().for_each(|(sizes, size)| sizes.add(size, 1));
        if movement != Movement::Neither {
            calls.write(Event::Moved { bytes }, shared);
        }
    }
}
