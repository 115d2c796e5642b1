//! Names for devices, their streams and their work.

use std::borrow::Cow;

use rexec_record::stored::schema::{Category, Gpu, Origin, Platform, Stream, Thread, Work};

use crate::stacks::file_name;
use crate::{Process, RankRecording};

/// How the names of the libraries begin that run threads of their own for a device.
const RUNTIMES: [&str; 13] = [
    "libcuda.so",
    "libcupti.so",
    "libnvidia-",
    "libnccl.so",
    "libamdhip64.so",
    "libhsa-runtime64.so",
    "libroctracer64.so",
    "librccl.so",
    "libamdocl",
    "libpocl",
    "libigdrcl.so",
    "libintelocl.so",
    "libRusticlOpenCL.so",
];

pub fn device_name(platform: Platform, number: u32) -> String {
    format!("{} device {number}", platform.name())
}

pub fn stream_name(stream: &Stream) -> String {
    let kind = match stream.platform() {
        Platform::Ranges => return "Ranges".into(),
        Platform::Cuda => "stream",
        Platform::Hip | Platform::OpenCl => "queue",
    };
    let device = device_name(stream.platform(), stream.device);
    match stream.number {
        Stream::OTHERS => format!("{device}, other {kind}s"),
        number => format!("{device}, {kind} {number}"),
    }
}

impl Process {
    pub fn gpu(&self) -> Option<&Gpu> {
        self.stored.gpu.as_deref()
    }

    pub fn streams(&self) -> &[Stream] {
        self.gpu().map_or(&[], |gpu| &gpu.streams)
    }
}

impl RankRecording {
    /// As the program has it, and so perhaps mangled.
    pub fn symbol_name(&self, name: u32) -> &str {
        self.checkpoint.names.get(name as usize).map_or("unknown", String::as_str)
    }

    /// Copies have TAU's names.
    pub fn work_name(&self, work: Work, name: u32) -> Cow<'_, str> {
        Cow::from(match work {
            // AMD's runtime names a kernel by its descriptor.
            Work::Kernel => {
                let symbol = self.symbol_name(name).trim_end_matches(".kd");
                return crate::symbols::unmangled(symbol);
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

/// Marks the threads that a GPU's runtime started outside any recorded call.
pub(crate) fn find_runtime_threads(checkpoint: &mut rexec_record::stored::schema::Checkpoint) {
    let is_a_runtimes = |thread: &Thread| {
        let site = &checkpoint.sites[thread.paths.first()?.site as usize];
        let module = checkpoint.modules.get(site.code.module? as usize)?;
        let path = String::from_utf8_lossy(&module.path);
        let is_a_runtime = RUNTIMES.iter().any(|start| file_name(&path).starts_with(start));
        Some(site.category() == Category::Routine && is_a_runtime)
    };
    for thread in checkpoint.threads.iter_mut().filter(|it| is_a_runtimes(it) == Some(true)) {
        thread.set_origin(Origin::Library);
    }
}
