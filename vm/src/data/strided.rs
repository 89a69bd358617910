//! Arrays whose elements are not in row-major order.

#[cfg(feature = "tensors")]
use lanevm_graph::Layout;
use lanevm_isa::MAX_RANK;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// The side of the squares that are copied at once where two layouts cross. Both then stay in the first-level cache.
const TILE: usize = 32;

/// For each axis, the elements from one subscript to the next.
pub(crate) type Strides = SmallVec<[isize; MAX_RANK]>;

/// Where the elements of an array lie, from the one whose subscripts are all 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Strided {
    pub shape: SmallVec<[usize; MAX_RANK]>,
    pub strides: Strides,
}

impl Strided {
    /// An array without gaps. It is row-major, except that the axis `innermost` has the stride 1.
    pub fn dense(shape: &[usize], innermost: Option<usize>) -> Strided {
        let (mut strides, mut next) = (Strides::from_elem(0, shape.len()), 1_isize);
        for axis in innermost.into_iter().chain((0..shape.len()).rev().filter(|&axis| Some(axis) != innermost)) {
            (strides[axis], next) = (next, next.saturating_mul(shape[axis].max(1) as isize));
        }
        Strided { shape: shape.into(), strides }
    }

    /// The axes along which there is more than one element.
    fn long_axes(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1)
    }

    pub fn is_row_major(&self) -> bool {
        let step = |next: usize, axis: usize| (self.strides[axis] == next as isize).then(|| next * self.shape[axis]);
        self.shape.contains(&0) || self.long_axes().rev().try_fold(1, step).is_some()
    }

    /// The least and the greatest position of an element, unless one overflows. The array must have an element.
    pub fn reach(&self) -> Option<[isize; 2]> {
        self.long_axes().try_fold([0_isize; 2], |[least, greatest], axis| {
            let span = isize::try_from(self.shape[axis] - 1).ok()?.checked_mul(self.strides[axis])?;
            Some([least.checked_add(span.min(0))?, greatest.checked_add(span.max(0))?])
        })
    }

    /// False if each stride steps over all that the narrower ones reach, as in any slice or transpose of a dense array.
    pub fn may_overlap(&self) -> bool {
        let mut axes: SmallVec<[_; MAX_RANK]> =
            self.long_axes().map(|axis| (self.strides[axis].unsigned_abs(), self.shape[axis] - 1)).collect();
        lanevm_isa::sort::ascending(&mut axes);
        axes.into_iter().try_fold(0, |reach, (stride, last)| (stride > reach).then(|| reach + stride * last)).is_none()
    }

    /// Axes along which the position never changes count as the widest.
    #[cfg(feature = "tensors")]
    pub fn layout(&self) -> Layout {
        let stride = |axis: u8| {
            Some(self.strides[usize::from(axis)]).filter(|&own| own != 0 && self.shape[usize::from(axis)] > 1)
        };
        let mut order: SmallVec<[u8; MAX_RANK]> = (0..self.shape.len().min(u8::MAX.into()) as u8).collect();
        lanevm_isa::sort::by_key(&mut order, |&axis| Reverse(stride(axis).map_or(usize::MAX, isize::unsigned_abs)));
        Layout { is_unit: order.last().is_some_and(|&axis| stride(axis) == Some(1)), order }
    }
}

/// Copies an array of `width`-byte elements between two layouts of one shape.
///
/// Each address must be valid for the elements of its layout, and no element of `to` may overlap another, or one of `from`.
pub(crate) unsafe fn copy(width: usize, from: (*const u8, &Strided), to: (*mut u8, &Strided)) {
    if to.1.shape.contains(&0) {
        return;
    }
    let axis = |axis: usize| Axis { len: to.1.shape[axis], from: from.1.strides[axis], to: to.1.strides[axis] };
    let mut axes: SmallVec<[Axis; MAX_RANK]> = to.1.long_axes().map(axis).collect();
    lanevm_isa::sort::by_key(&mut axes, |axis| Reverse(axis.to.unsigned_abs()));
    let lone = Axis { len: 1, from: 0, to: 0 };
    let columns = axes.pop().unwrap_or(lone);
    let narrowest = (0..axes.len()).min_by_key(|&position| axes[position].from.unsigned_abs());
    let rows = narrowest.map_or(lone, |position| axes.remove(position));
    let copy = [planes::<1>, planes::<2>, planes::<4>, planes::<8>, planes::<16>][width.ilog2() as usize];
    // SAFETY: the caller's promise, and these are the array's axes.
    unsafe { copy(from.0, to.0, &axes, [rows, columns]) }
}

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    from: isize,
    to: isize,
}

/// As [`copy`], for the plane of `rows` and `columns` at each position along the `outer` axes.
unsafe fn planes<const WIDTH: usize>(from: *const u8, to: *mut u8, outer: &[Axis], [rows, columns]: [Axis; 2]) {
    let step = |(from, to): (*const u8, *mut u8), axis: Axis, index: usize| {
        let bytes = (index * WIDTH) as isize;
        (from.wrapping_offset(bytes * axis.from), to.wrapping_offset(bytes * axis.to))
    };
    if let [first, ref rest @ ..] = *outer {
        for (from, to) in (0..first.len).map(|index| step((from, to), first, index)) {
            // SAFETY: the caller's promise holds for each part of the array.
            unsafe { planes::<WIDTH>(from, to, rest, [rows, columns]) };
        }
        return;
    }
    let crosses = rows.len > 1 && rows.from.unsigned_abs() < columns.from.unsigned_abs();
    let run = if crosses { TILE } else { columns.len };
    for first_row in (0..rows.len).step_by(TILE) {
        for first_column in (0..columns.len).step_by(run) {
            for row in (first_row..rows.len.min(first_row + TILE)).map(|row| step((from, to), rows, row)) {
                for (from, to) in (first_column..columns.len.min(first_column + run)).map(|at| step(row, columns, at)) {
                    // SAFETY: both are elements of their arrays.
                    unsafe { to.copy_from_nonoverlapping(from, WIDTH) };
                }
            }
        }
    }
}
