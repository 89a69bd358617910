//! The element loops: each instruction's meaning compiled for one scalar and for groups of lanes.
//!
//! Each exists for the build's own target and, on x86-64, for AVX2 with FMA as well.

use crate::mask::{GROUP, Mask};
use lanevm_isa::meaning::{self, Element, Visitor};
use lanevm_isa::{Op, Type};
use std::hint::{black_box, select_unpredictable};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;

/// Where an element loop reads an operand.
#[derive(Clone, Copy)]
pub struct Source {
    /// The element of lane 0; or, if `uniform`, a word with the bits that all lanes share.
    pub start: *const u8,
    /// Whether all lanes have one value.
    pub uniform: bool,
}

impl Source {
    /// An element for each lane, from `start`.
    #[inline]
    pub fn lanes(start: *const u8) -> Source {
        Source { start, uniform: false }
    }

    /// The bits that all lanes share.
    #[inline]
    pub fn word(word: &u64) -> Source {
        Source { start: std::ptr::from_ref(word).cast(), uniform: true }
    }
}

/// One basic instruction on one type. Sources beyond its arity are ignored.
#[derive(Clone, Copy)]
pub struct Kernel {
    scalar: Scalar,
    /// It is also given `scalar`, for [`lane_by_lane`].
    groups: unsafe fn(*mut u8, &[Source; 3], Range<usize>, Scalar),
}

type Scalar = unsafe fn(u64, u64, u64) -> u64;

impl Kernel {
    /// `ty` is the operand type.
    pub fn new(op: Op, ty: Type, result: Type) -> Kernel {
        #[cfg(target_arch = "x86_64")]
        if avx2::is_detected() {
            return meaning::visit(op, ty, result, avx2::Instantiate);
        }
        meaning::visit(op, ty, result, baseline::Instantiate)
    }

    /// `MOV`.
    pub fn copy(ty: Type) -> Kernel {
        Kernel::new(Op::Mov, ty, ty)
    }

    /// Computes one element, from the bits of its sources.
    #[inline(always)]
    pub fn scalar(&self, a: u64, b: u64, c: u64) -> u64 {
        // SAFETY: the function was chosen for this processor, and asks for nothing else.
        unsafe { (self.scalar)(a, b, c) }
    }

    /// Computes every lane of `groups`.
    ///
    /// # Safety
    /// Those lanes must be valid and aligned in each source and in `to`. A lane is read before it is written, so `to` may
    /// be a source whose elements are as wide.
    #[inline(always)]
    pub unsafe fn groups(&self, to: *mut u8, sources: &[Source; 3], groups: Range<usize>) {
        // SAFETY: the function was chosen for this processor, and the caller vouches for the memory.
        unsafe { (self.groups)(to, sources, groups, self.scalar) }
    }
}

/// Copies the lanes of a mask from the second block to the first. Both must be valid over the mask's groups.
pub type Blend = unsafe fn(*mut u8, *const u8, &Mask);

/// Each lane's bit in a group of a mask.
static LANE_BITS: [u32; GROUP] = {
    let (mut bits, mut lane) = ([0; GROUP], 0);
    while lane < GROUP {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// Evaluates `$body` with `$T` naming the unsigned integer that is as wide as the type `$ty`.
#[macro_export]
macro_rules! with_width {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::with_width!($ty, $T => $body, 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($ty:expr, $T:ident => $body:expr, $($bytes:literal $rust:ty),*) => {
        match $ty.bytes() {
            $($bytes => {
                type $T = $rust;
                $body
            })*
            _ => unreachable!("elements have 1, 2, 4 or 8 bytes"),
        }
    };
}

/// The [`Blend`] for elements of `ty`.
pub fn blend(ty: Type) -> Blend {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_detected() {
        return with_width!(ty, T => avx2::blend::<T>);
    }
    with_width!(ty, T => baseline::blend::<T>)
}

/// A copy of the function that a visitor was given, which lets a plain pointer stand for a loop over it.
#[inline(always)]
fn recall<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: `F` has no bytes, and a value of it has existed that could have been copied.
    unsafe { NonNull::dangling().read() }
}

/// Reads a source group by group. A uniform one is a single group that is read again and again, so that one loop
/// serves every mix of uniform and varying operands.
struct Stream<T> {
    next: *const T,
    step: usize,
}

impl<T: Element> Stream<T> {
    #[inline(always)]
    unsafe fn new(source: Source, group: usize, room: &mut MaybeUninit<[T; GROUP]>) -> Stream<T> {
        if source.uniform {
            // SAFETY: a uniform source points to a word.
            let value = T::from_word(unsafe { source.start.cast::<u64>().read() });
            Stream { next: room.write([value; GROUP]).as_ptr(), step: 0 }
        } else {
            Stream { next: source.start.cast::<T>().wrapping_add(group * GROUP), step: GROUP }
        }
    }

    #[inline(always)]
    fn advance(&mut self) -> *const T {
        let current = self.next;
        self.next = current.wrapping_add(self.step);
        current
    }
}

/// A group loop that serves every instruction on such types, slowly.
unsafe fn lane_by_lane<const ARITY: usize, P: Element, A: Element, R: Element>(
    to: *mut u8,
    sources: &[Source; 3],
    groups: Range<usize>,
    scalar: Scalar,
) {
    for lane in groups.start * GROUP..groups.end * GROUP {
        // SAFETY: as `Kernel::groups` requires.
        unsafe {
            let read = |position: usize| match sources[position] {
                _ if position >= ARITY => 0,
                Source { start, uniform: true } => start.cast::<u64>().read(),
                Source { start, .. } if position == 0 => start.cast::<P>().add(lane).read().to_word(),
                Source { start, .. } => start.cast::<A>().add(lane).read().to_word(),
            };
            to.cast::<R>().add(lane).write(R::from_word(scalar(read(0), read(1), read(2))));
        }
    }
}

/// Defines the loops, with the given attributes. `$in_vectors` says whether each instruction has a group loop of its own.
macro_rules! versions {
    ($in_vectors:expr $(, #[$attribute:meta])*) => {
        use super::*;

        pub(super) struct Instantiate;

        impl Visitor for Instantiate {
            type Output = Kernel;

            fn unary<A: Element, R: Element>(self, f: impl Fn(A) -> R + Copy) -> Kernel {
                instantiate::<1, A, A, R, _>(move |a, _, _| f(a))
            }

            fn binary<A: Element, R: Element>(self, f: impl Fn(A, A) -> R + Copy) -> Kernel {
                instantiate::<2, A, A, R, _>(move |a, b, _| f(a, b))
            }

            fn ternary<P: Element, A: Element>(self, f: impl Fn(P, A, A) -> A + Copy) -> Kernel {
                instantiate::<3, P, A, A, _>(f)
            }
        }

        fn instantiate<const ARITY: usize, P: Element, A: Element, R: Element, F>(_: F) -> Kernel
        where
            F: Fn(P, A, A) -> R + Copy,
        {
            // Only `FMA`, roundings and bit counts have newer instructions for scalars.
            let scalar = if const { ARITY == 2 || A::TYPE as u8 != R::TYPE as u8 } {
                baseline::scalar::<P, A, R, F>
            } else {
                scalar::<P, A, R, F>
            };
            let groups = if const { $in_vectors } { groups::<ARITY, P, A, R, F> } else { lane_by_lane::<ARITY, P, A, R> };
            Kernel { scalar, groups }
        }

        $(#[$attribute])*
        pub unsafe fn scalar<P: Element, A: Element, R: Element, F>(a: u64, b: u64, c: u64) -> u64
        where
            F: Fn(P, A, A) -> R + Copy,
        {
            recall::<F>()(P::from_word(a), A::from_word(b), A::from_word(c)).to_word()
        }

        $(#[$attribute])*
        pub unsafe fn groups<const ARITY: usize, P: Element, A: Element, R: Element, F>(
            to: *mut u8,
            sources: &[Source; 3],
            groups: Range<usize>,
            _: Scalar,
        ) where
            F: Fn(P, A, A) -> R + Copy,
        {
            let mut rooms = (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
            // SAFETY: as `Kernel::groups` requires. Below an arity of 3, `P` is `A`, so the first source can stand in
            // for those that are missing.
            unsafe {
                let mut a = Stream::<P>::new(sources[0], groups.start, &mut rooms.0);
                let missing = || Stream::<A> { next: a.next.cast(), step: a.step };
                let mut b = if ARITY > 1 { Stream::new(sources[1], groups.start, &mut rooms.1) } else { missing() };
                let mut c = if ARITY > 2 { Stream::new(sources[2], groups.start, &mut rooms.2) } else { missing() };
                for group in groups {
                    let (a, b, c) = (a.advance(), b.advance(), c.advance());
                    let mut results = MaybeUninit::<[R; GROUP]>::uninit();
                    for lane in 0..GROUP {
                        let result = recall::<F>()(*a.add(lane), *b.add(lane), *c.add(lane));
                        results.as_mut_ptr().cast::<R>().add(lane).write(result);
                    }
                    to.cast::<[R; GROUP]>().add(group).write(results.assume_init());
                }
            }
        }

        $(#[$attribute])*
        pub unsafe fn blend<T: Element>(to: *mut u8, from: *const u8, mask: &Mask) {
            // If the optimiser saw through these, it would use shifts and masked stores, which are slower.
            let (lane_bits, old) = (*black_box(&LANE_BITS), black_box(to.cast_const()));
            for group in mask.groups() {
                // SAFETY: as `Blend` requires.
                unsafe {
                    let mut merged = old.cast::<[T; GROUP]>().add(group).read();
                    let from = from.cast::<[T; GROUP]>().add(group).read();
                    let bits = mask.bits(group);
                    for lane in 0..GROUP {
                        merged[lane] = select_unpredictable(bits & lane_bits[lane] != 0, from[lane], merged[lane]);
                    }
                    to.cast::<[T; GROUP]>().add(group).write(merged);
                }
            }
        }
    };
}

mod baseline {
    versions!(cfg!(any(feature = "sse2", not(target_arch = "x86_64"))));
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    versions!(true, #[target_feature(enable = "avx2,fma")]);

    #[inline(never)]
    pub fn is_detected() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
    }
}
