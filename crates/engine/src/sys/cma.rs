//! Cross-memory attach: reading and writing another process's memory. See process_vm_readv(2).

use std::io;

use libc::{c_ulong, iovec, pid_t};

/// The kernel's limit on the pieces of one call (`UIO_MAXIOV`).
const MOST_PIECES: usize = 1024;

type Call = unsafe extern "C" fn(pid_t, *const iovec, c_ulong, *const iovec, c_ulong, c_ulong) -> isize;

/// One stretch of memory, here or in the other process.
pub fn piece(address: usize, len: usize) -> iovec {
    iovec { iov_base: address as *mut _, iov_len: len }
}

/// Fills the `local` pieces from the `remote` ones, which hold as many bytes. Both lists are used up.
///
/// # Safety
/// The local pieces must be writable.
pub unsafe fn read(pid: pid_t, local: &mut [iovec], remote: &mut [iovec]) -> io::Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { transfer(libc::process_vm_readv, pid, local, remote) }
}

/// Fills the `remote` pieces from the `local` ones, which hold as many bytes. Both lists are used up.
///
/// # Safety
/// The other process must have given the remote pieces up for writing.
pub unsafe fn write(pid: pid_t, local: &mut [iovec], remote: &mut [iovec]) -> io::Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { transfer(libc::process_vm_writev, pid, local, remote) }
}

/// Repeats the call, since one moves at most 2 GiB and may stop short.
unsafe fn transfer(call: Call, pid: pid_t, mut local: &mut [iovec], mut remote: &mut [iovec]) -> io::Result<()> {
    let mut moved = 0;
    loop {
        (local, remote) = (skip(local, moved), skip(remote, moved));
        if local.is_empty() || remote.is_empty() {
            return Ok(());
        }
        let count = |pieces: &[iovec]| pieces.len().min(MOST_PIECES) as c_ulong;
        // SAFETY: the lists are as long as stated; the kernel checks the addresses in them.
        let result = unsafe { call(pid, local.as_ptr(), count(local), remote.as_ptr(), count(remote), 0) };
        moved = usize::try_from(result).map_err(|_| io::Error::last_os_error())?;
    }
}

fn skip(mut pieces: &mut [iovec], mut bytes: usize) -> &mut [iovec] {
    while let Some(first) = pieces.first_mut() {
        if bytes < first.iov_len {
            *first = piece(first.iov_base as usize + bytes, first.iov_len - bytes);
            break;
        }
        bytes -= first.iov_len;
        pieces = &mut pieces[1..];
    }
    pieces
}

/// Lets `launcher` and its descendants, which are the job, attach under Yama. Without Yama there is nothing to allow.
pub fn allow_descendants_of(launcher: pid_t) {
    // SAFETY: this option takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, launcher as c_ulong) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_longer_than_the_kernels_limit_are_moved_whole() {
        let from: Vec<u16> = (0..6000).collect();
        let mut into = vec![0u16; 3000];
        let mut remote: Vec<_> = from.iter().step_by(2).map(|word| piece(&raw const *word as usize, 2)).collect();
        // SAFETY: the one local piece is `into`.
        let result = unsafe { read(libc::getpid(), &mut [piece(into.as_mut_ptr() as usize, 6000)], &mut remote) };
        match result {
            Ok(()) => assert!(into.iter().copied().eq((0..6000).step_by(2))),
            Err(error) => assert_eq!(error.kind(), io::ErrorKind::PermissionDenied),
        }
    }
}
