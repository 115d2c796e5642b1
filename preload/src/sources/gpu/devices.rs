//! Which GPUs a process has, and which of them a thread is using. CUDA's driver and HIP have the
//! same signatures here.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::Record;
use rexec_record::stored::schema::Platform;

use crate::interpose::{Library, bypassing, find_loaded};
use crate::recorder::thread;

type Number = unsafe extern "C" fn(&mut c_int) -> i32;
type BusId = unsafe extern "C" fn(&mut [u8; 32], c_int, c_int) -> i32;
type Uuid = unsafe extern "C" fn(&mut [u8; 16], c_int) -> i32;

/// A bit for each device that has had a communicator.
static WITH_COMMUNICATORS: AtomicU64 = AtomicU64::new(0);

/// Of an address such as `0000:3b:00.0`.
fn parse_bus(text: &[u8]) -> Option<u64> {
    let mut fields = CStr::from_bytes_until_nul(text).ok()?.to_str().ok()?.split([':', '.']);
    [32, 8, 5, 3]
        .into_iter()
        .try_fold(0, |bus, bits| Some(bus << bits | u64::from_str_radix(fields.next()?, 16).ok()?))
}

/// Records the GPUs that the program can see, and returns how many they are. `library` is CUDA's
/// driver or HIP, and has been initialised.
pub fn list(platform: Platform, library: &Library) -> u32 {
    let is_cuda = platform == Platform::Cuda;
    let count_name = if is_cuda { c"cuDeviceGetCount" } else { c"hipGetDeviceCount" };
    let bus_name = if is_cuda { c"cuDeviceGetPCIBusId" } else { c"hipDeviceGetPCIBusId" };
    let mut count = 0;
    // SAFETY: those are the signatures, and each only writes its answer. A `CUdevice` is an ordinal.
    unsafe {
        library.function::<Number>(count_name).map(|ask| ask(&mut count));
        let ask_bus = library.function::<BusId>(bus_name);
        // Only the second version tells MIG instances apart.
        let ask_uuid = is_cuda.then(|| library.function::<Uuid>(c"cuDeviceGetUuid_v2")).flatten();
        for device in 0..count {
            let (mut text, mut uuid) = ([0; _], [0; _]);
            ask_bus.map(|ask| ask(&mut text, 31, device));
            ask_uuid.map(|ask| ask(&mut uuid, device));
            let (Some(bus), uuid) = (parse_bus(&text), u128::from_be_bytes(uuid)) else { continue };
            thread::write(Record::DeviceFound {
                platform,
                // AMD's tracers have numbers of their own.
                number: is_cuda.then_some(device as u64),
                is_visible: true,
                bus,
                uuid_high: (uuid >> 64) as u64,
                uuid_low: uuid as u64,
            });
        }
    }
    count as u32
}

/// The calling thread's device, for a process that uses NCCL or RCCL.
pub fn current() -> Option<u64> {
    static ASK: OnceLock<Number> = OnceLock::new();
    let find = |(file, name): (&str, &CStr)| {
        let library = Library::loaded(&find_loaded(|object| object.is_named(file))?)?;
        // SAFETY: that is the signature.
        unsafe { library.function::<Number>(name) }
    };
    bypassing(|| {
        // A stray CUDA driver is likelier in a HIP program than the reverse.
        let sources = [("libamdhip64.so", c"hipGetDevice"), ("libcuda.so", c"cuCtxGetDevice")];
        let ask = ASK.get().copied().or_else(|| sources.into_iter().find_map(find))?;
        let mut device = 0;
        // SAFETY: it only writes the number.
        (unsafe { ASK.get_or_init(|| ask)(&mut device) } == 0).then_some(device as u64)
    })
}

pub fn note_communicator(device: u64) {
    WITH_COMMUNICATORS.fetch_or(1 << (device % 64), Relaxed);
}

/// [`current`], where it is needed to tell the devices' operations apart.
pub fn current_of_several() -> Option<u64> {
    (WITH_COMMUNICATORS.load(Relaxed).count_ones() > 1).then(current)?
}
