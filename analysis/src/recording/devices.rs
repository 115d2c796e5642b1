//! Names for devices, their streams and their work.

use std::borrow::Cow;

use super::{Card, Device, Platform, Process, RankRecording, Stream, Work};

/// Such as `0000:3b:00.0`.
pub fn bus_id(bus: u64) -> String {
    format!("{:04x}:{:02x}:{:02x}.{}", bus >> 16, bus >> 8 & 0xff, bus >> 3 & 0x1f, bus & 7)
}

/// As `nvidia-smi -L` writes it, without its prefix.
pub fn uuid(card: &Card) -> Option<String> {
    let digits = format!("{:032x}", u128::from_be_bytes(card.uuid[..].try_into().ok()?));
    Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-"))
}

/// Such as `CUDA device 0 (0000:3b:00.0)`. The number is the process's own, and the bus the host's.
pub fn device_name(platform: Platform, number: u32, bus: Option<u64>) -> String {
    let bus = bus.map(|bus| format!(" ({})", bus_id(bus))).unwrap_or_default();
    format!("{} device {number}{bus}", platform.name())
}

impl Process {
    /// Which of its host's GPUs that is, if that is known.
    pub fn card_of(&self, device: &Device) -> Option<&Card> {
        let key = (device.platform, device.number);
        let bus = self.gpu.streams.iter().find(|it| (it.platform, it.device) == key)?.bus?;
        let alike = self.gpu.cards.iter().filter(|it| (it.platform, it.bus) == (key.0, bus));
        alike.max_by_key(|card| card.number == Some(device.number))
    }
}

/// Such as `CUDA device 0 (0000:3b:00.0), stream 7`.
pub fn stream_name(stream: &Stream) -> String {
    let platform = stream.platform();
    let (device, kind) = (device_name(platform, stream.device, stream.bus), platform.info().stream);
    match stream.number {
        _ if platform == Platform::Ranges => platform.name().into(),
        Stream::OTHERS => format!("{device}, other {kind}s"),
        Stream::MIGRATIONS => format!("{device}, unified memory"),
        Stream::COPY_ENGINES => format!("{device}, copy engines"),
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
                return super::names::unmangled(symbol);
            }
            Work::Range => self.symbol_name(name),
            Work::CopyToDevice => "Memory copy Host to Device",
            Work::CopyToHost => "Memory copy Device to Host",
            Work::CopyOnDevice => "Memory copy Device to Device",
            Work::OtherCopy => "Memory copy",
            Work::Fill => "Memory set",
            Work::MigrationToDevice => "Memory migration Host to Device",
            Work::MigrationToHost => "Memory migration Device to Host",
            Work::MigrationBetweenDevices => "Memory migration Device to Device",
        })
    }
}
