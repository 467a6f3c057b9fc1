//! The small `MPIX_` functions.

use std::ffi::{c_int, c_void};

use skein_engine::base::error::Result;
use skein_engine::base::info::InfoObject;
use skein_engine::error;

use crate::args::array;
use crate::flavor::*;

/// Programs ask before they load the driver, so the answer does not depend on that.
pub fn supports_cuda() -> bool {
    skein_settings::get().gpu.gpu
}

pub fn supports_gpu(gpu_type: c_int) -> Result<bool> {
    match gpu_type {
        MPIX_GPU_SUPPORT_CUDA => Ok(supports_cuda()),
        MPIX_GPU_SUPPORT_ZE | MPIX_GPU_SUPPORT_HIP => Ok(false),
        _ => Err(error!(Arg, "gpu_type is {gpu_type}, which is none of the MPIX_GPU_SUPPORT constants")),
    }
}

/// Sets a hint to some bytes, written as two hexadecimal digits each.
pub unsafe fn set_hex(info: &InfoObject, key: &[u8], value: *const c_void, size: usize) -> Result {
    if size > MPI_MAX_INFO_VAL / 2 {
        return Err(error!(InfoValue, "value_size is {size}, but the limit is {}", MPI_MAX_INFO_VAL / 2));
    }
    // SAFETY: the user stated the size.
    let bytes = unsafe { array::read("value", value.cast::<u8>(), size) }?;
    info.lock().set(key, bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    Ok(())
}
