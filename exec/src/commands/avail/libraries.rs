//! Which MPI and GPU libraries there are to be had. None of them is loaded.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use rexec_patcher::{Needed, has_section, libraries_of, linked_mpi};
use rexec_record::cupti;

use super::Row;
use crate::launch::program;
use crate::settings::{Settings, variable};

/// With how their libraries' names begin.
const FAMILIES: [(&str, &[&str]); 6] = [
    ("MPI", &["libmpi.", "libmpi_", "libmpich", "libmpifort"]),
    ("CUDA", &["libcuda.", "libcudart."]),
    ("NCCL", &["libnccl.", "librccl."]),
    ("HIP", &["libamdhip64."]),
    ("OpenCL", &["libOpenCL."]),
    ("OpenMP", &["libgomp.", "libomp.", "libiomp5."]),
];
const MPIS: [&str; 5] =
    ["libmpi.so.", "libmpich.so.", "libmpi_abi.so.", "libmpi_cray.so.", "libmpi_gnu"];

/// The libraries that a program finds without a search path of its own.
pub struct Loader(Vec<PathBuf>);

impl Loader {
    pub fn new() -> Self {
        let folders = variable("LD_LIBRARY_PATH").unwrap_or_default();
        let files =
            std::env::split_paths(&folders).flat_map(|it| it.read_dir()).flatten().flatten();
        let cache = Command::new("/sbin/ldconfig").arg("-p").output();
        let cache = cache.map(|it| String::from_utf8_lossy(&it.stdout).into_owned());
        let cache = cache.unwrap_or_default();
        let cached = cache.lines().filter_map(|line| Some(line.split_once(" => ")?.1.into()));
        Self(files.map(|file| file.path()).chain(cached).collect())
    }

    fn find(&self, start: &str) -> Option<String> {
        let is_named = |path: &&PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
        };
        self.0.iter().find(is_named).map(|path| path.display().to_string())
    }

    fn cuda_rows(&self, settings: &Settings) -> [Row; 2] {
        let driver = self.find("libcuda.so.1");
        let folders = match &settings.cupti_path {
            Some(folder) => cupti::folders_in(folder),
            None => cupti::usual_folders(Vec::new(), Vec::new()),
        };
        let files = folders.iter().flat_map(|it| cupti::NAMES.map(|(_, name)| it.join(name)));
        let file = settings.cupti_path.iter().cloned().chain(files).find(|file| file.is_file());
        let tracer = file.map(|file| file.display().to_string()).or(self.find("libcupti.so."));
        let lack =
            "no: launches would have no device times, unless the program has one; see --cupti-path";
        [
            ("CUDA driver".into(), driver.unwrap_or("no: libcuda.so.1 is not found".into())),
            ("CUPTI".into(), tracer.unwrap_or(lack.into())),
        ]
    }

    fn hip_tracer_row(&self) -> Row {
        let lack = "no: not on the search path; launches get device times if it is beside HIP";
        let found = self.find("librocprofiler-sdk.so").or(self.find("libroctracer64.so"));
        ("ROCTracer".into(), found.unwrap_or(lack.into()))
    }
}

pub fn on_this_machine(loader: &Loader, settings: &Settings) -> Vec<Row> {
    let row = |name: &str, start| {
        (name.into(), loader.find(start).unwrap_or(format!("no: {start} is not found")))
    };
    let mut mpis: Vec<_> = MPIS.iter().filter_map(|start| loader.find(start)).collect();
    if mpis.is_empty() {
        mpis.push("none is on the search path, but a program may name its own".into());
    }
    let mut rows: Vec<Row> = mpis.into_iter().map(|path| ("MPI".into(), path)).collect();
    rows.extend(loader.cuda_rows(settings));
    rows.extend([
        row("HIP", "libamdhip64.so"),
        loader.hip_tracer_row(),
        row("OpenCL", "libOpenCL.so.1"),
    ]);
    rows
}

pub fn of_program(program: &Path, settings: &Settings) -> Result<Vec<Row>> {
    let program = program::find(program.as_os_str())?;
    let needed = match libraries_of(&program) {
        Ok(needed) => needed,
        Err(error) => return Ok(vec![("unknown".into(), format!("{error:#}"))]),
    };
    let family_of = |library: &Needed| {
        let mut families = FAMILIES.iter();
        families
            .find(|(_, starts)| starts.iter().any(|it| library.name.starts_with(it)))
            .map(|it| it.0)
    };
    let row = |family: &str, Needed { name, path }: &Needed| match path {
        Some(path) => (family.into(), format!("{name}: {}", path.display())),
        None => (family.into(), format!("{name}: missing, so the program cannot start")),
    };
    let mut rows: Vec<Row> = Vec::new();
    if std::fs::File::open(&program).is_ok_and(|it| !linked_mpi(it).symbols.is_empty()) {
        rows.push(("MPI".into(), "linked into the executable".into()));
    }
    for (family, _) in FAMILIES {
        rows.extend(
            needed.iter().filter(|it| family_of(it) == Some(family)).map(|it| row(family, it)),
        );
    }
    let has = |family| needed.iter().any(|library| family_of(library) == Some(family));
    // A runtime that is linked in opens the driver later.
    if has("CUDA") || has_section(&program, ".nv_fatbin") {
        rows.extend(Loader::new().cuda_rows(settings));
    }
    rows.extend(has("HIP").then(|| Loader::new().hip_tracer_row()));
    if rows.is_empty() {
        rows.push((
            "none".into(),
            "it starts with no MPI or GPU library; any that it loads later is recorded".into(),
        ));
    }
    let others = needed.iter().filter(|it| it.path.is_none() && family_of(it).is_none());
    rows.extend(others.map(|library| row("other", library)));
    Ok(rows)
}
