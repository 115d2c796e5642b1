# shellcheck shell=bash
# Makes cargo build for glibc 2.17, against conda-forge's copy of it. Source it from the top folder.

[[ -z ${WITHOUT_CONDA_FORGE-} ]] || return 0
# shellcheck source=scripts/once.sh
source scripts/once.sh
machine=$(uname -m)
once "$PWD/target/glibc" from_conda_forge "sysroot_linux-${machine/x86_64/64}=2.17" libgcc libstdcxx
sysroot=$PWD/target/glibc/$machine-conda-linux-gnu/sysroot

# The system's own folders would otherwise come first, and its libgcc needs a later glibc.
flags=("--sysroot=$sysroot" "-B$sysroot/usr/lib64" -L"$sysroot"/{lib64,usr/lib64,../../lib})
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]/#/-Clink-arg=}")
export CARGO_ENCODED_RUSTFLAGS CC_SHELL_ESCAPED_FLAGS=1 CFLAGS="--sysroot=${sysroot@Q}"
export WHEEL_PLATFORM=manylinux2014
