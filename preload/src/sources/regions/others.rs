//! The annotations that were written for other tools: TAU, omnitrace and Kokkos Tools.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};

use once_cell::race::OnceNonZeroUsize;
use rexec_record::live::Record;

use super::{annotate, annotate_named, begin, count, counted, describe, end, set_paused};
use crate::interpose::allocations::uncounted;
use crate::interpose::{c_name, next_or_local};
use crate::recorder::process;
use crate::sys::keeping_errno;

/// They differ from NVTX's and ROCTx's.
const KOKKOS_KERNELS: u64 = 2;
const KOKKOS_REGIONS: u64 = 3;

/// Null, or a C string of the program's. Only the arguments of the exports below are ever one.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn bytes(&self) -> &[u8] {
        // SAFETY: as the type says.
        if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }

    /// Fortran passes a length after the other arguments: only an `int`, before gfortran 8.
    ///
    /// # Safety
    /// `length` is the one that came with it.
    unsafe fn cut<'a>(self, length: c_int) -> &'a [u8] {
        // SAFETY: as the caller promises.
        unsafe { counted(self.0.cast(), length.try_into().unwrap_or(0)) }
    }
}

/// The other tool's own function. Its absence is remembered too, as 1.
fn real(known: &OnceNonZeroUsize, name: &CStr) -> Option<usize> {
    let address = known.get_or_init(|| {
        let address = keeping_errno(|| uncounted(|| next_or_local(name)));
        address.try_into().unwrap_or(std::num::NonZero::<usize>::MIN)
    });
    Some(address.get()).filter(|address| *address != 1)
}

/// Exports each name. With `also`, the other tool's function is called too if there is one. With
/// `unless`, only that one is. All return 0, which to omnitrace is success.
macro_rules! annotations {
    ($mode:ident: $($($name:ident)+ ($($parameters:tt)*) $body:block)*) => {
        $(annotations!(@ $mode [$($name)+] ($($parameters)*) $body);)*
    };
    (@ $mode:ident [$($name:ident)+] $parameters:tt $body:block) => {
        $(annotations!(@ $mode $name $parameters $body);)+
    };
    (@ $mode:ident $name:ident ($($parameter:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> c_int {
            static REAL: OnceNonZeroUsize = OnceNonZeroUsize::new();
            if let Some(real) = real(&REAL, c_name(concat!(stringify!($name), "\0"))) {
                type Function = unsafe extern "C-unwind" fn($($type),*);
                // SAFETY: it is the function of this name and signature.
                unsafe { std::mem::transmute::<usize, Function>(real)($($parameter),*) };
                if stringify!($mode) == "unless" {
                    return 0;
                }
            }
            $body
            0
        }
    };
}

annotations! {
    also:
    Tau_start omnitrace_user_push_region rocprofsys_user_push_region (name: Text) { begin(name.bytes()); }
    Tau_stop omnitrace_user_pop_region rocprofsys_user_pop_region (name: Text) { end(name.bytes()); }
    // SAFETY: Fortran has passed the name with its length.
    tau_start_ (name: Text, length: c_int) { begin(unsafe { name.cut(length) }); }
    // SAFETY: likewise.
    tau_stop_ (name: Text, length: c_int) { end(unsafe { name.cut(length) }); }
    Tau_metadata (key: Text, value: Text) { describe(key.bytes(), value.bytes()); }
    Tau_trigger_userevent (name: Text, value: f64) { count(name.bytes(), value); }
    omnitrace_user_push_annotated_region rocprofsys_user_push_annotated_region
        (name: Text, notes: usize, note_count: usize) { begin(name.bytes()); }
    omnitrace_user_pop_annotated_region rocprofsys_user_pop_annotated_region
        (name: Text, notes: usize, note_count: usize) { end(name.bytes()); }
    omnitrace_user_progress rocprofsys_user_progress (name: Text) { count(name.bytes(), 1.0); }
    omnitrace_user_annotated_progress rocprofsys_user_annotated_progress
        (name: Text, notes: usize, note_count: usize) { count(name.bytes(), 1.0); }
    omnitrace_user_start_trace rocprofsys_user_start_trace () { set_paused(false); }
    omnitrace_user_stop_trace rocprofsys_user_stop_trace () { set_paused(true); }
}

fn push(domain: u64, text: Text) {
    let is_hidden = process::is_paused();
    annotate_named(text.bytes(), |name| Record::RangePush { name, domain, is_hidden });
}

fn pop(domain: u64) {
    annotate(&[], |_, _| Record::RangePop { domain });
}

// Kokkos looks these up in the library that `KOKKOS_TOOLS_LIBS` names. If that is another tool,
// only its calls to itself get here.
annotations! {
    unless:
    kokkosp_begin_parallel_for kokkosp_begin_parallel_reduce kokkosp_begin_parallel_scan
        (name: Text, device: u32, id: usize) { push(KOKKOS_KERNELS, name); }
    kokkosp_end_parallel_for kokkosp_end_parallel_reduce kokkosp_end_parallel_scan
        (id: u64) { pop(KOKKOS_KERNELS); }
    kokkosp_push_profile_region (name: Text) { push(KOKKOS_REGIONS, name); }
    kokkosp_pop_profile_region () { pop(KOKKOS_REGIONS); }
    kokkosp_declare_metadata (key: Text, value: Text) { describe(key.bytes(), value.bytes()); }
    kokkosp_request_tool_settings (count: u32, wants_fences: *mut bool) {
        // SAFETY: it is the first of the settings. Fences would change how the program runs.
        unsafe { wants_fences.write(false) };
    }
}
