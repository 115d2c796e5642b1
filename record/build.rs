//! Passes the feature `preload-is-built` on to `exec/build.rs`, which cannot see it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=preload_is_built={}", cfg!(feature = "preload-is-built"));
}
