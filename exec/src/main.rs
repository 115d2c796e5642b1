//! Rust's own `main` would ignore SIGPIPE and open any closed standard stream, and the program
//! that rexec execs would inherit both.
#![no_main]
#![allow(unsafe_code)]

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    rexec_command::main(std::env::args_os())
}
