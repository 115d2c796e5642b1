//! Names for devices, their streams and their work.

use std::borrow::Cow;

use super::{Platform, RankRecording, Stream, Work, symbols};

/// Such as `CUDA device 0`.
pub fn device_name(platform: Platform, number: u32) -> String {
    format!("{} device {number}", platform.name())
}

/// Such as `CUDA device 0, stream 7`.
pub fn stream_name(stream: &Stream) -> String {
    let platform = stream.platform();
    let (device, kind) = (device_name(platform, stream.device), platform.info().stream);
    match stream.number {
        _ if platform == Platform::Ranges => platform.name().into(),
        Stream::OTHERS => format!("{device}, other {kind}s"),
        number => format!("{device}, {kind} {number}"),
    }
}

/// What traces and tables call a kind of work.
pub fn work_category(work: Work) -> &'static str {
    match work {
        Work::Kernel => "kernel",
        Work::Range => "range",
        _ => "transfer",
    }
}

impl RankRecording {
    /// A kernel's name as the program has it, and so perhaps mangled.
    pub(crate) fn symbol_name(&self, name: u32) -> &str {
        self.checkpoint.names.get(name as usize).map_or("unknown", String::as_str)
    }

    /// The demangled name of a kernel or a range, or TAU's name for a kind of copy.
    pub fn work_name(&self, work: Work, name: u32) -> Cow<'_, str> {
        Cow::from(match work {
            // AMD's runtime names a kernel by its descriptor.
            Work::Kernel => {
                let symbol = self.symbol_name(name).trim_end_matches(".kd");
                return symbols::unmangled(symbol);
            }
            Work::Range => self.symbol_name(name),
            Work::CopyToDevice => "Memory copy Host to Device",
            Work::CopyToHost => "Memory copy Device to Host",
            Work::CopyOnDevice => "Memory copy Device to Device",
            Work::OtherCopy => "Memory copy",
            Work::Fill => "Memory set",
        })
    }
}
