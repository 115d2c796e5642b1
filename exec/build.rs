//! Builds `librexec.so` for the executable to carry, since `cargo install` installs nothing else.
//!
//! A build of the workspace puts the library beside the executable, which then carries none.

use std::env::{var, var_os};
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    // Relocating 40,000 pointers would take a tenth of a short launch.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    let out = PathBuf::from(var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    let embedded = out.join("librexec.so");
    if var("DEP_REXEC_RECORD_PRELOAD_IS_BUILT")? == "true" {
        println!("cargo::rerun-if-changed=build.rs");
        return Ok(std::fs::write(embedded, [])?);
    }
    for input in ["preload", "record", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    // Stable cargo cannot depend on another package's shared library, so a second one builds it.
    let (target, folder) = (var("TARGET")?, out.join("library"));
    let status = Command::new(var_os("CARGO").ok_or("cargo sets CARGO")?)
        .args(["build", "--locked", "--release", "--package", "rexec-preload", "--target", &target])
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        // It is clippy, under `cargo clippy`.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("librexec.so did not build".into());
    }
    std::fs::copy(folder.join(target).join("release/librexec.so"), embedded)?;
    Ok(())
}
