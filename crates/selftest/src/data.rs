//! Bytes that a receiver can verify: each depends on its place, its message and its sender.

use skein_engine::base::handle::Ref;
use skein_engine::datatype::{Buffer, Datatype, Predefined, Recipe, Unit};

use crate::watch::OrEnd;

/// The zeros after each run of a message, which no transfer may touch.
const GAP: usize = 8;

/// How a message lies in memory.
#[derive(Clone, Copy)]
pub enum Shape {
    Whole,
    /// Only a path that can scatter fills this.
    Halves,
    /// Runs of so many bytes.
    Runs(usize),
}

/// A message's memory, with the gaps.
pub struct Data {
    pub bytes: Vec<u8>,
    pub datatype: Ref<Datatype>,
}

/// A number in which every bit depends on every bit of `number`.
pub fn mix(number: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    (0..2).fold(number.wrapping_add(ODD), |mixed, _| (mixed ^ mixed >> 32).wrapping_mul(ODD))
}

/// `count` runs of `run` bytes, `stride` apart.
pub fn strided(count: usize, run: usize, stride: usize) -> Ref<Datatype> {
    let (old, stride) = (Datatype::predefined(Predefined::Byte).clone(), stride as isize);
    let datatype = Datatype::create(Recipe::Vector { count, blocklength: run, stride, unit: Unit::Bytes, old }, false);
    datatype.inspect(|datatype| datatype.commit()).or_end()
}

impl Data {
    /// The message that the numbers in `name` stand for. `len` is a whole number of the shape's runs.
    pub fn new(name: [usize; 2], len: usize, shape: Shape) -> Self {
        Self::masked(name, len, shape, 0)
    }

    /// Room for that message, in which every byte is wrong.
    pub fn room_for(name: [usize; 2], len: usize, shape: Shape) -> Self {
        Self::masked(name, len, shape, !0)
    }

    fn masked(name: [usize; 2], len: usize, shape: Shape, mask: u64) -> Self {
        let (count, run) = match shape {
            Shape::Whole => (1, len),
            Shape::Halves => (2, len / 2),
            Shape::Runs(run) => (len / run, run),
        };
        assert_eq!(count * run, len);
        let seed = mix(mix(name[0] as u64) ^ name[1] as u64);
        let words = Vec::from_iter((0..len.div_ceil(8) as u64).map(|index| mix(seed ^ index) ^ mask));
        let (packed, mut bytes) = (bytemuck::cast_slice::<_, u8>(&words), vec![0; count * (run + GAP)]);
        for (index, place) in bytes.chunks_mut(run + GAP).enumerate() {
            place[..run].copy_from_slice(&packed[index * run..][..run]);
        }
        Self { bytes, datatype: strided(count, run, run + GAP) }
    }

    /// An operation that gets this must be over before the data is used again or dropped.
    pub fn buffer(&mut self) -> Buffer<'_> {
        // SAFETY: the bytes hold one element of the datatype.
        unsafe { Buffer::new(self.bytes.as_mut_ptr(), 1, &self.datatype) }
    }
}

/// Says how `found` differs from what it should be.
pub fn compare(found: &[u8], expected: &[u8]) -> Result<(), String> {
    assert_eq!(found.len(), expected.len());
    if found == expected {
        return Ok(());
    }
    let mut wrong = (0..found.len()).filter(|&at| found[at] != expected[at]);
    let first = wrong.next().expect("they differ");
    let (is, should, more) = (found[first], expected[first], wrong.count());
    Err(format!("byte {first} is {is:#04x} and not {should:#04x}, and {more} more are wrong"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_byte_a_touched_gap_and_another_message_all_show() {
        let [sent, other] = [[1, 2], [2, 1]].map(|name| Data::new(name, 48, Shape::Runs(24)).bytes);
        let room = Data::room_for([1, 2], 48, Shape::Runs(24)).bytes;
        assert_eq!(sent[32..56], Data::new([1, 2], 48, Shape::Whole).bytes[24..48]);
        assert!(compare(&room, &sent).unwrap_err().ends_with("47 more are wrong"));
        assert!(compare(&other, &sent).is_err());
        let mut touched = sent.clone();
        touched[24] = 1;
        assert_eq!(compare(&touched, &sent).unwrap_err(), "byte 24 is 0x01 and not 0x00, and 0 more are wrong");
    }
}
