//! Why a job lacks device times, in a line for each cause.

use std::collections::{BTreeMap, BTreeSet};

use rexec_analysis::humanize::name_ranks;
use rexec_analysis::recording::{Cause, Platform, Trouble};
use rexec_analysis::{Job, Process, RankRecording};

/// A program that only asks for the devices' count has lost nothing.
fn matters(recording: &RankRecording, process: &Process, trouble: &Trouble) -> bool {
    let library = trouble.platform().info().calls;
    trouble.cause() != Cause::NoTracer
        || process.paths().any(|path| recording.site(path.site).category == library)
}

fn line(platform: Platform, cause: Cause, code: i32, ranks: &str) -> String {
    let (name, tracer) = (platform.name(), platform.info().tracer);
    let is_hip = platform == Platform::Hip;
    let either = if is_hip { "rocprofiler-sdk or ROCTracer" } else { tracer };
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
        Cause::NoTracer => match platform {
            Platform::Cuda => format!("CUPTI was not found; {get_cupti}"),
            Platform::Hip => "there is no librocprofiler-sdk or libroctracer64 beside ROCm's runtime; install ROCm's rocprofiler-sdk package, or roctracer before ROCm 6.2".into(),
            _ => format!("{tracer} was not found"),
        },
        Cause::TracerTooNew if is_hip => format!("rocprofiler-sdk {} is newer than this rexec", code / 10_000),
        Cause::TracerTooNew => format!("CUPTI is too new for the driver's CUDA {major}.{minor}; {get_cupti}"),
        Cause::TracerRefused if platform == Platform::Cuda => {
            format!("CUPTI gave error {code}, as when it is too new for the driver; give another with --cupti-path")
        }
        Cause::TracerRefused => format!("{either} gave error {code}"),
        Cause::OtherTool => format!("another tool is using {either}"),
        Cause::NotInjected => "CUDA_INJECTION64_PATH names another tool, or was cleared".into(),
    };
    format!("the {name} calls of {ranks} have no device times: {why}")
}

pub fn warnings(job: &Job) -> Vec<String> {
    let mut troubles = BTreeMap::<_, BTreeSet<_>>::new();
    for (recording, process) in job.processes() {
        let gpu = &process.gpu;
        for it in gpu.troubles.iter().filter(|trouble| matters(recording, process, trouble)) {
            troubles.entry((it.platform(), it.cause(), it.code)).or_default().insert(process.rank);
        }
    }
    let lines = troubles.into_iter().filter_map(|((platform, cause, code), ranks)| {
        Some(line(platform, cause, code, &name_ranks(ranks)?))
    });
    let untimed = total(job, |it| it.gpu.untimed).map(|(count, ranks)| {
        format!("{count} of the kernels and transfers of {ranks} have no times: they failed, had not ended, or were dropped by the driver")
    });
    let unreported = total(job, |it| it.gpu.unreported).map(|(count, ranks)| {
        format!("{count} of the kernels that {ranks} launched were never reported: they were not waited for, or the vendor's tracer lost them")
    });
    lines.chain(untimed).chain(unreported).collect()
}

/// Over all processes, with the ranks that add to it. `None` if it is 0.
fn total(job: &Job, count_of: fn(&Process) -> u64) -> Option<(u64, String)> {
    let counted = || job.processes().map(|(_, process)| process).filter(|it| count_of(it) > 0);
    let ranks = name_ranks(BTreeSet::from_iter(counted().map(|process| process.rank)))?;
    Some((counted().map(count_of).fold(0, u64::saturating_add), ranks))
}
