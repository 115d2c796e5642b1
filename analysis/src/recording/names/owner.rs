//! Whose code a frame is, by where its module and its source are.

use std::sync::LazyLock;

use crate::humanize::file_name;

/// How near code is to the user. A frame has the furthest that its module, file or name suggests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// What only passes calls on: rexec, libc, MPI, OpenMP, GPU and language runtimes, and bindings.
    Runtime,
    /// Installed software, such as PETSc or h5py. Its names mean something, but nobody edits it.
    Library,
    /// The user's own.
    User,
}

/// File names of modules, without versions and suffixes.
const RUNTIME_STEMS: &str = "ld libc libm libmvec libdl librt libpthread libgcc_s libstdc++ libc++ \
    libc++abi libgfortran libquadmath libifcore libifcoremt libifport libintlc libimf libsvml \
    libirc libflang libflang_rt libnvf libnvc libgomp libomp libiomp libnvomp libomptarget libtbb \
    libffi libcuda libcudart libcupti libamdhip libhsa libOpenCL libopen libfabric libpmix libucp \
    libucs libuct libicaf librexec python libpython node libnode java libjvm libjli libjava julia \
    libjulia";
/// Their starts, for families.
const RUNTIME_PREFIXES: &str = "libmpi libmca_ mca_ libboost_mpi libcaf_ python3. libpython3.";
/// The starts of the names of runtime code that is compiled or linked into programs.
const RUNTIME_NAMES: &str = "[ std:: __gnu_cxx:: __gthread_ core:: alloc:: boost::mpi:: MPI:: \
    __libc_ __kmp GOMP_ _gfortran_ _Fortran for__ __device_stub __wrapper__device_stub __cudart \
    libcudart_static_ cudaLaunch __cudaLaunch py:: cpython:: jfptr_ Builtin: BytecodeHandler: StubRoutines \
    PMPI_ pmpi_ MPIR_ MPIC_ MPID MPII_ MPL_ ADIO ompi_ opal_ mca_";
/// Parts of the paths of such code's sources.
const RUNTIME_FILES: [&str; 6] =
    ["/include/c++/", "/boost/mpi/", "/rustc/", ".stub.c", "/bits/", "/cuda_runtime.h"];
const SYSTEM_FOLDERS: [&str; 8] = [
    "/usr/lib",
    "/lib",
    "/usr/bin/",
    "/bin/",
    "/usr/sbin/",
    "/usr/include/",
    "/usr/share/",
    "/nix/",
];

/// A list of words, split once: every frame of every stack is looked up.
type Words = LazyLock<Vec<&'static str>>;

static STEMS: Words = Words::new(|| RUNTIME_STEMS.split(' ').collect());
static PREFIXES: Words = Words::new(|| RUNTIME_PREFIXES.split(' ').collect());
static NAMES: Words = Words::new(|| RUNTIME_NAMES.split(' ').collect());

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|it| it.bytes().next() == name.bytes().next() && name.starts_with(it))
}

fn is_package(path: &str) -> bool {
    path.contains("/site-packages/") || path.contains("/dist-packages/")
}

fn is_installed(path: &str) -> bool {
    is_package(path) || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Whether the module is a shared library, and not an executable.
pub fn is_shared(module: &str) -> bool {
    file_name(module).contains(".so")
}

fn of_module(module: &str, has_source: bool) -> Owner {
    let name = file_name(module);
    let stem = name.split(['.', '-']).next().unwrap_or_default();
    let stem = stem.trim_end_matches(|it: char| it.is_ascii_digit());
    let is_extension = name.contains(".cpython-") || name.contains(".abi3.");
    if STEMS.contains(&stem)
        || starts_with_any(name, &PREFIXES)
        || (is_extension && (module.contains("/lib/python3") || module.contains("/mpi4py/")))
    {
        Owner::Runtime
    } else if is_installed(module) || (is_shared(module) && !has_source) {
        Owner::Library
    } else {
        Owner::User
    }
}

/// For a source file, which may be a script.
pub(super) fn of_file(file: &str) -> Owner {
    let is_pythons =
        file.starts_with("<frozen") || (file.contains("/lib/python3") && !is_package(file));
    if is_pythons
        || file.starts_with("node:")
        || file.contains("/mpi4py/")
        || RUNTIME_FILES.iter().any(|it| file.contains(it))
    {
        Owner::Runtime
    } else if is_installed(file) {
        Owner::Library
    } else {
        Owner::User
    }
}

/// `name` is a short one. `module` is empty for scripts and generated code.
pub fn of(name: &str, file: &str, module: &str) -> Owner {
    if ["_start", "Interpreter"].contains(&name) || starts_with_any(name, &NAMES) {
        return Owner::Runtime;
    }
    of_file(file).min(of_module(module, !file.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::Owner::*;

    #[test]
    fn owners() {
        for (name, file, module, expected) in [
            ("solve", "/src/a.c", "/home/me/nodes", User),
            ("solve", "", "/home/me/gmx_mpi", User),
            ("solve", "a.c", "/home/me/libmodel.so", User),
            ("halo", "/home/me/heat.py", "", User),
            ("KSPSolve", "", "/opt/petsc/lib/libpetsc.so.3", Library),
            ("create_dataset", "/v/lib/python3.11/site-packages/h5py/group.py", "", Library),
            ("Kokkos::fence", "/usr/include/Kokkos_Core.hpp", "/home/me/app", Library),
            ("write", "write.c", "/opt/glibc/libc-2.17.so", Runtime),
            ("run", "/opt/lib/python3.12/threading.py", "", Runtime),
            ("f", "MPI.c", "/src/mpi4py/MPI.cpython-311-x86_64-linux-gnu.so", Runtime),
            ("boost::mpi::all_reduce", "", "/home/me/app", Runtime),
            ("__device_stub__Z4axpyPf", "", "/home/me/app", Runtime),
            ("f", "", "/opt/lib/libcaf_openmpi.so.3", Runtime),
        ] {
            assert_eq!(super::of(name, file, module), expected, "{name} in {module}");
        }
    }
}
