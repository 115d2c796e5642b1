//! Why a job lacks device times, in a line for each cause.

use std::collections::{BTreeMap, BTreeSet};

use rexec_analysis::words::name_ranks;
use rexec_analysis::{Job, Process, RankRecording};
use rexec_record::stored::schema::{Cause, Platform, Trouble};

/// A program that only asks for the devices' count has lost nothing.
fn matters(part: &RankRecording, process: &Process, trouble: &Trouble) -> bool {
    let library = trouble.platform().info().calls;
    let mut paths = process.threads.iter().flat_map(|thread| &thread.paths);
    trouble.cause() != Cause::NoTracer
        || paths.any(|path| part.checkpoint.sites[path.site as usize].category() == library)
}

fn line(platform: Platform, cause: Cause, code: i32, ranks: &str) -> String {
    let (name, is_hip) = (platform.name(), platform == Platform::Hip);
    let tracer = platform.info().tracer;
    let (major, minor) = (code / 1000, code % 1000 / 10);
    let wheel = match major {
        11 | 12 => format!("nvidia-cuda-cupti-cu{major}"),
        _ => "nvidia-cuda-cupti".into(),
    };
    let get_cupti = format!("pip install {wheel}, set CUDA_HOME, or give --cupti-path");
    let why = match cause {
        Cause::NoDriver => {
            return format!("{ranks} looked for the CUDA driver, and there is no usable libcuda.so.1");
        }
        Cause::HandedOver => {
            return format!("the program of {ranks} began to use {tracer} itself, so its later {name} calls have no device times");
        }
        Cause::NoTracer if is_hip => {
            "there is no libroctracer64 of ROCm 5.3 or later beside libamdhip64; install ROCm's roctracer package".into()
        }
        Cause::NoTracer => format!("CUPTI was not found; {get_cupti}"),
        Cause::TracerTooNew => format!("CUPTI is too new for the driver's CUDA {major}.{minor}; {get_cupti}"),
        Cause::TracerRefused if is_hip => format!("ROCTracer gave error {code}"),
        Cause::TracerRefused => {
            format!("CUPTI gave error {code}, as when it is too new for the driver; give another with --cupti-path")
        }
        Cause::OtherTool => format!("another tool is using {tracer}"),
        Cause::NotInjected => "CUDA_INJECTION64_PATH names another tool, or was cleared".into(),
    };
    format!("the {name} calls of {ranks} have no device times: {why}")
}

pub fn warnings(job: &Job) -> Vec<String> {
    let (mut troubles, mut untimed) =
        (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, u64>::new());
    for (part, process) in job.processes() {
        let Some(gpu) = process.gpu() else { continue };
        for it in gpu.troubles.iter().filter(|trouble| matters(part, process, trouble)) {
            troubles.entry((it.platform(), it.cause(), it.code)).or_default().insert(process.rank);
        }
        if gpu.untimed > 0 {
            let count = untimed.entry(process.rank).or_default();
            *count = count.saturating_add(gpu.untimed);
        }
    }
    let lines = troubles.into_iter().filter_map(|((platform, cause, code), ranks)| {
        Some(line(platform, cause, code, &name_ranks(ranks)?))
    });
    let count = untimed.values().copied().fold(0, u64::saturating_add);
    let untimed = name_ranks(untimed.into_keys()).map(|ranks| {
        format!("{count} of the kernels and transfers of {ranks} have no times: they failed, had not ended, or were dropped by the driver")
    });
    lines.chain(untimed).collect()
}
