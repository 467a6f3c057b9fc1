use std::hint::black_box;

use half::{bf16, f16};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use skein_settings::Simd;

use super::function::Real;
use super::wide::{LongDouble, Quad};
use super::*;
use crate::base::error::Class;
use crate::datatype::{Buffer, Recipe, Unit};

/// # Safety
/// As for [`Buffer::new`].
unsafe fn elements<T>(reducer: &Reducer, start: *const T, count: usize) -> Buffer<'_> {
    // SAFETY: the caller's promise.
    unsafe { Buffer::new(start.cast_mut().cast(), count, reducer.datatype()) }
}

fn reduce<T: Copy>(builtin: Builtin, element: Predefined, left: T, mut right: T) -> T {
    let reducer = Op::predefined(builtin).reducer(Datatype::predefined(element)).unwrap();
    // SAFETY: each test passes a `T` that is laid out as `element`.
    unsafe { reducer.apply(elements(&reducer, &raw const left, 1), elements(&reducer, &raw mut right, 1)) };
    right
}

/// Bytes that are often zeros, infinities, NaNs and ties in every type.
fn awkward_bytes(rng: &mut TestRng, len: usize) -> Vec<u8> {
    let reals = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    let word = |_| {
        let (choice, noise) = (rng.next_u32() as usize, rng.next_u64());
        let [low, high] = [choice >> 8, choice >> 16].map(|pick| u64::from((reals[pick % 7] as f32).to_bits()));
        [reals[(choice >> 8) % 7].to_bits(), high << 32 | low, noise, noise | 0x7ff8_0000_7fc0_0000][choice % 4]
    };
    (0..len.div_ceil(8)).map(word).flat_map(u64::to_ne_bytes).take(len).collect()
}

#[test]
fn every_level_count_alignment_and_aliasing_gives_the_bits_of_single_elements() {
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for (&builtin, &element) in Builtin::ALL.iter().flat_map(|op| Predefined::ALL.iter().map(move |each| (op, each))) {
        let Some(reference) = Kernel::find(builtin, element, Simd::Portable) else { continue };
        let (size, count) = (element.size(), 203);
        let [left, right] = [(); 2].map(|()| [&[0][..], &awkward_bytes(&mut rng, size * count)].concat());
        let (left, right) = (&left[1..], &right[1..]);
        let mut expected = vec![0; size * count];
        for at in (0..count).map(|index| index * size) {
            // SAFETY: one element within each array.
            unsafe { reference.combine(left[at..].as_ptr(), right[at..].as_ptr(), expected[at..].as_mut_ptr(), size) };
        }
        for &level in Simd::ALL {
            let kernel = black_box(Kernel::find(builtin, element, level).unwrap());
            let mut outs = [vec![0; size * count], left.to_vec(), right.to_vec()];
            let [apart, on_left, on_right] = outs.each_mut().map(|out| out.as_mut_ptr());
            // SAFETY: all arrays have `count` elements.
            unsafe {
                kernel.combine(left.as_ptr(), right.as_ptr(), apart, size * count);
                kernel.combine(on_left, right.as_ptr(), on_left, size * count);
                kernel.combine(left.as_ptr(), on_right, on_right, size * count);
            }
            assert!(outs.iter().all(|out| *out == expected), "{builtin:?} on {element:?} at {level:?}");
        }
    }
}

#[test]
fn integers_wrap_and_keep_their_sign() {
    assert_eq!(reduce(Builtin::Sum, Predefined::Int, i32::MAX, 1), i32::MIN);
    assert_eq!(reduce(Builtin::Prod, Predefined::Int8, -100_i8, 3), -44);
    assert_eq!(reduce(Builtin::Max, Predefined::Short, -1_i16, 1), 1);
    assert_eq!(reduce(Builtin::Max, Predefined::UnsignedShort, u16::MAX, 1), u16::MAX);
    assert_eq!(reduce(Builtin::Min, Predefined::Integer16, -1_i128 << 100, 1), -1 << 100);
    assert_eq!(reduce(Builtin::Land, Predefined::Long, 1_i64 << 40, 2), 1);
    assert_eq!(reduce(Builtin::Lxor, Predefined::Logical, 1_i32, -1), 0);
    assert_eq!(reduce(Builtin::Bxor, Predefined::Byte, 0b110_u8, 0b011), 0b101);
}

fn check_real<T: Real>(real: Predefined, complex: Option<Predefined>) {
    let of = T::from_f64;
    let results = [(Builtin::Sum, 1.0), (Builtin::Prod, -3.75), (Builtin::Max, 2.5), (Builtin::Min, -1.5)];
    for (builtin, expected) in results.into_iter().chain([(Builtin::Lor, 1.0), (Builtin::Lxor, 0.0)]) {
        assert!(reduce(builtin, real, of(2.5), of(-1.5)) == of(expected), "{builtin:?} on {real:?}");
    }
    for (left, right) in [(0.0, -0.0), (-0.0, 0.0)] {
        assert!(!reduce(Builtin::Max, real, of(left), of(right)).is_sign_negative());
        assert!(reduce(Builtin::Min, real, of(left), of(right)).is_sign_negative());
    }
    for (left, right) in [(f64::NAN, 1.0), (1.0, f64::NAN)] {
        for builtin in [Builtin::Max, Builtin::Min] {
            assert_eq!(reduce(builtin, real, of(left), of(right)).partial_cmp(&of(1.0)), None);
        }
    }
    if let Some(complex) = complex {
        assert!(reduce(Builtin::Prod, complex, [1.0, 2.0].map(of), [3.0, 4.0].map(of)) == [-5.0, 10.0].map(of));
        assert!(reduce(Builtin::Sum, complex, [1.0, 2.0].map(of), [3.0, 4.0].map(of)) == [4.0, 6.0].map(of));
    }
}

#[test]
fn reals_of_every_width() {
    check_real::<f16>(Predefined::Real2, Some(Predefined::Complex4));
    check_real::<bf16>(Predefined::Bfloat16, None);
    check_real::<f32>(Predefined::Float, Some(Predefined::Complex));
    check_real::<f64>(Predefined::Double, Some(Predefined::CDoubleComplex));
    check_real::<LongDouble>(Predefined::LongDouble, Some(Predefined::CLongDoubleComplex));
    check_real::<Quad>(Predefined::Real16, Some(Predefined::Complex32));
}

#[test]
fn a_tie_goes_to_the_lower_index_and_padding_is_left_alone() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct ShortInt(i16, i16, i32);
    let left = [ShortInt(5, 1, 9), ShortInt(5, 1, 2), ShortInt(-7, 1, 3)];
    for (builtin, last) in [(Builtin::Maxloc, ShortInt(5, 0, 4)), (Builtin::Minloc, ShortInt(-7, 0, 3))] {
        let mut right = [ShortInt(5, 0, 4); 3];
        let reducer = Op::predefined(builtin).reducer(Datatype::predefined(Predefined::ShortInt)).unwrap();
        // SAFETY: both hold three pairs.
        unsafe { reducer.apply(elements(&reducer, left.as_ptr(), 3), elements(&reducer, right.as_mut_ptr(), 3)) };
        assert_eq!(right, [ShortInt(5, 0, 4), ShortInt(5, 0, 2), last]);
    }
    assert_eq!(reduce(Builtin::Minloc, Predefined::TwoReal, [1.0_f32, 8.0], [1.0, -2.0]), [1.0, -2.0]);
}

#[test]
fn scattered_types_combine_into_any_operand() {
    const BLOCKS: usize = 3000;
    let old = Datatype::predefined(Predefined::Int).clone();
    let vector = Recipe::Vector { count: BLOCKS, blocklength: 1, stride: 2, unit: Unit::Extents, old };
    let vector = Datatype::create(vector, false).unwrap();
    let subtract = |input: *const u8, inout: *mut u8, _, _: &Ref<Datatype>| {
        for at in (0..BLOCKS).map(|block| 2 * block) {
            // SAFETY: both hold one vector.
            unsafe { *inout.cast::<i32>().add(at) = *input.cast::<i32>().add(at) - *inout.cast::<i32>().add(at) };
        }
    };
    for (op, factor) in [(Op::predefined(Builtin::Sum).clone(), 7), (Op::user(subtract, false), 3)] {
        for target in 0..3 {
            let mut arrays = [5, 2, 0].map(|scale| (0..2 * BLOCKS as i32).map(|at| scale * at).collect::<Vec<_>>());
            let before = arrays[target].clone();
            let addresses = arrays.each_mut().map(|array| array.as_mut_ptr().cast::<u8>());
            // SAFETY: each holds one vector.
            unsafe {
                let [left, right, out] = [0, 1, target].map(|index| Buffer::new(addresses[index], 1, &vector));
                op.reducer(&vector).unwrap().combine(left, right, out);
            }
            let expected = (0..2 * BLOCKS).map(|at| if at % 2 == 0 { factor * at as i32 } else { before[at] });
            assert_eq!(arrays[target], expected.collect::<Vec<_>>());
        }
    }
}

#[test]
fn operations_that_do_not_apply_are_refused() {
    use Predefined::*;
    let pairs = [(Builtin::Max, Byte), (Builtin::Band, Double), (Builtin::Min, Complex), (Builtin::Maxloc, Int)];
    for (builtin, element) in pairs.into_iter().chain([(Builtin::Sum, TwoInt), (Builtin::Replace, Int)]) {
        let error = Op::predefined(builtin).reducer(Datatype::predefined(element)).err().unwrap();
        assert_eq!(error.class(), Class::Op);
        assert!(error.message().contains(builtin.name()));
    }
}
