fn main() {
    // The library writes to its own symbol table, which GNU ld puts among the code on aarch64. A
    // hardened system lets no page be both writable and executable.
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "aarch64") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,separate-code");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
