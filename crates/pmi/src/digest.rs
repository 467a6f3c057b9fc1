//! The hash for what two processes compare, which may come from different builds.
//!
//! The standard library's hasher may change with Rust, and so may the bytes that its `Hash` trait feeds one. So the
//! algorithm is XXH64, and callers give the bytes.

use std::hash::Hasher;

use twox_hash::XxHash64;

/// A hash of `parts` in their order. Each counts with its length, so moving a boundary changes the result.
pub fn digest(parts: &[&[u8]]) -> u64 {
    let mut hasher = XxHash64::with_seed(0);
    for part in parts {
        hasher.write(&(part.len() as u64).to_le_bytes());
        hasher.write(part);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::digest;

    #[test]
    fn every_build_gives_these_values() {
        assert_eq!(digest(&[]), 0xef46_db37_51d8_e999);
        assert_eq!(digest(&[b"node7", &1u32.to_le_bytes()]), 0x2ff8_1cdc_2f0c_12da);
    }

    #[test]
    fn boundaries_count() {
        assert_ne!(digest(&[b"ab", b"c"]), digest(&[b"a", b"bc"]));
    }
}
