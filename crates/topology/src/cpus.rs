//! Sets of CPUs of any size, and the kernel's masks for them. See sched_setaffinity(2).

use std::collections::BTreeSet;
use std::ffi::c_ulong;
use std::io;

/// Hardware threads, by the kernel's numbers.
pub type Cpus = BTreeSet<usize>;

/// More than any kernel supports.
pub(crate) const MOST_CPUS: usize = 1 << 20;

/// A host with no more CPUs is taken to have one socket and NUMA node, unless the user asks about those.
const SMALL_HOST: libc::c_long = 16;

const WORD_BITS: usize = c_ulong::BITS as usize;

/// Whether this host is large enough that its topology is worth reading unasked.
pub fn is_wide_host() -> bool {
    // SAFETY: it takes any name.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) > SMALL_HOST }
}

/// The CPUs on which the calling thread may run. It is empty if the kernel does not say.
pub fn allowed_cpus() -> Cpus {
    let mut words: Vec<c_ulong> = vec![0; 1024 / WORD_BITS];
    // SAFETY: the mask has that many bytes.
    while unsafe { libc::sched_getaffinity(0, size_of_val(&*words), words.as_mut_ptr().cast()) } != 0 {
        // That error means that the kernel's masks are longer.
        if io::Error::last_os_error().raw_os_error() != Some(libc::EINVAL) || words.len() * WORD_BITS >= MOST_CPUS {
            return Cpus::new();
        }
        words = vec![0; 2 * words.len()];
    }
    Mask(words).cpus()
}

/// A set of CPUs in the kernel's form.
pub struct Mask(Vec<c_ulong>);

impl Mask {
    pub fn new(cpus: &Cpus) -> Self {
        let mut words = vec![0; cpus.last().map_or(0, |last| last / WORD_BITS + 1)];
        cpus.iter().for_each(|cpu| words[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS));
        Self(words)
    }

    fn cpus(&self) -> Cpus {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        let of_word = |(index, &word): (usize, &c_ulong)| {
            (0..WORD_BITS).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * WORD_BITS + bit)
        };
        words.flat_map(of_word).collect()
    }

    /// Binds the calling thread. It neither allocates nor locks, so it may be called between `fork` and `exec`.
    pub fn bind(&self) -> io::Result<()> {
        // SAFETY: the mask has that many bytes.
        let status = unsafe { libc::sched_setaffinity(0, size_of_val(&*self.0), self.0.as_ptr().cast()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_holds_any_cpus_and_the_kernel_takes_it() {
        let first = *allowed_cpus().first().unwrap();
        let cpus = Cpus::from([first, 20_000, 70_001]);
        assert_eq!(Mask::new(&cpus).cpus(), cpus);
        Mask::new(&cpus).bind().unwrap();
        assert_eq!(allowed_cpus(), [first].into());
    }
}
