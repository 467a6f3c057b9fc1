//! C's `long double` and the 128-bit real, as Rust types whose arithmetic is done in `wide.c`.

use std::cmp::Ordering;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::{Add, Mul, Sub};

use super::function::Real;

macro_rules! wide {
    ($type:ident, $name:literal) => {
        /// Sixteen bytes, of which some may be padding. A computed value has zeros there.
        #[derive(Clone, Copy)]
        #[repr(C, align(16))]
        pub(super) struct $type(MaybeUninit<[u8; 16]>);

        const _: () = {
            unsafe extern "C" {
                #[link_name = concat!("skein_", $name, "_add")]
                safe fn add(a: &$type, b: &$type, out: &mut $type);
                #[link_name = concat!("skein_", $name, "_sub")]
                safe fn sub(a: &$type, b: &$type, out: &mut $type);
                #[link_name = concat!("skein_", $name, "_mul")]
                safe fn mul(a: &$type, b: &$type, out: &mut $type);
                #[link_name = concat!("skein_", $name, "_compare")]
                safe fn compare(a: &$type, b: &$type) -> c_int;
                #[link_name = concat!("skein_", $name, "_is_negative")]
                safe fn is_negative(a: &$type) -> c_int;
                #[link_name = concat!("skein_", $name, "_from_double")]
                safe fn from_double(a: f64, out: &mut $type);
            }

            fn computed(compute: impl FnOnce(&mut $type)) -> $type {
                let mut out = $type(MaybeUninit::zeroed());
                compute(&mut out);
                out
            }

    wide!(@operator $type, Add add);
    wide!(@operator $type, Sub sub);
    wide!(@operator $type, Mul mul);

            impl PartialEq for $type {
                fn eq(&self, other: &Self) -> bool {
                    compare(self, other) == 0
                }
            }

            impl PartialOrd for $type {
                fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                    Some(compare(self, other)).filter(|&order| order != UNORDERED).map(|order| order.cmp(&0))
                }
            }

            impl Real for $type {
                fn from_f64(value: f64) -> Self {
                    computed(|out| from_double(value, out))
                }

                fn is_sign_negative(self) -> bool {
                    is_negative(&self) != 0
                }
            }
        };
    };
    (@operator $type:ident, $trait:ident $method:ident) => {
        impl $trait for $type {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                computed(|out| $method(&self, &other, out))
            }
        }
    };
}

/// What the C comparison returns if either side is a NaN.
const UNORDERED: c_int = 2;

wide!(LongDouble, "long_double");
wide!(Quad, "quad");
