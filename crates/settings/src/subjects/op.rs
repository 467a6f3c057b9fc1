//! The settings of reduction operations.

use crate::declare::{choice, settings};

choice! {
    /// Vector instructions, from the narrowest to the widest.
    Simd {
        /// Only what every processor of this architecture has.
        Portable = "portable",
        /// 256 bits.
        Avx2 = "avx2",
        /// 512 bits.
        Avx512 = "avx512",
    }
}

settings! {
    /// Reduction operations.
    Op {
        /// The widest vector instructions that reductions use, if the processor has them. Results do not depend on it.
        simd: Simd = "avx512";
    }
}
