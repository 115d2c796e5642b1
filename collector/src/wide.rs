//! Compiling a hot loop a second time, for CPUs with wider registers than the oldest have.
#![allow(unsafe_code)]

/// Tells which of the two copies is running.
#[derive(Clone, Copy)]
pub struct Registers {
    #[cfg(target_arch = "x86_64")]
    are_wide: bool,
}

impl Registers {
    /// Whether `words`, in the bits of `masks`, are `expected`. `N` is a multiple of 4.
    #[inline(always)]
    pub fn match_masked<const N: usize>(self, [words, masks, expected]: [&[u64; N]; 3]) -> bool {
        // Left to itself, the compiler compares each word alone, at twice the cost.
        #[cfg(target_arch = "x86_64")]
        if self.are_wide {
            use std::arch::x86_64::*;
            // SAFETY: the CPU has been seen to have AVX2, and each load is of a chunk of 4 words.
            return unsafe {
                let mut bits = _mm256_setzero_si256();
                for chunk in 0..N / 4 {
                    let word = _mm256_loadu_si256(words[4 * chunk..][..4].as_ptr().cast());
                    let mask = _mm256_loadu_si256(masks[4 * chunk..][..4].as_ptr().cast());
                    let other = _mm256_loadu_si256(expected[4 * chunk..][..4].as_ptr().cast());
                    bits = _mm256_or_si256(
                        bits,
                        _mm256_xor_si256(_mm256_and_si256(word, mask), other),
                    );
                }
                _mm256_testz_si256(bits, bits) != 0
            };
        }
        (0..N).fold(0, |bits, index| bits | ((words[index] & masks[index]) ^ expected[index])) == 0
    }
}

/// `work` must be marked `#[inline(always)]`. It becomes a function of its own.
#[inline(always)]
pub fn with_wide_registers<R>(work: impl FnOnce(Registers) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        #[inline(never)]
        fn wide<R>(work: impl FnOnce(Registers) -> R) -> R {
            work(Registers { are_wide: true })
        }
        // SAFETY: the CPU has just been seen to have both.
        return unsafe { wide(work) };
    }
    work(Registers {
        #[cfg(target_arch = "x86_64")]
        are_wide: false,
    })
}
