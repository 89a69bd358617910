//! Keeps recursion from overflowing the stack in an unoptimised build, whose frames are many times as large.
//!
//! In an optimised build the limit on depth always comes first.

/// Half of what a thread of Rust's has.
const MAX_BYTES: usize = 1 << 20;

pub(super) const EXHAUSTED: &str = "this nests too deep for the stack of an unoptimised build of LaneVM";

/// Where the stack stood when some recursion began.
#[derive(Clone, Copy)]
pub(super) struct Stack(usize);

impl Stack {
    #[inline(never)]
    pub fn here() -> Stack {
        let marker = 0_u8;
        Stack(std::ptr::from_ref(std::hint::black_box(&marker)).addr())
    }

    pub fn is_exhausted(self) -> bool {
        self.0.abs_diff(Stack::here().0) > MAX_BYTES
    }
}
