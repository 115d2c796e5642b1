//! Compiling a hot loop a second time, for CPUs with wider registers than the oldest have.
#![allow(unsafe_code)]

/// `work` must be marked `#[inline(always)]`.
#[inline(always)]
pub fn with_wide_registers<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has just been seen to have both.
        return unsafe { wide(work) };
    }
    work()
}
