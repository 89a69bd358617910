//! How the suite lays out an argument whose buffer is declared with strides.

use crate::values::Values;
use fastrand::Rng;

/// The axes in any order, some reversed and some with gaps. It depends only on the name and the shape, so that the oracle
/// knows the strides too.
pub struct Placement {
    pub shape: Vec<usize>,
    pub start: usize,
    pub strides: Vec<isize>,
    len: usize,
}

impl Placement {
    pub fn of(name: &str, shape: &[usize]) -> Placement {
        let numbers = name.bytes().map(usize::from).chain(shape.iter().copied());
        let mut rng =
            Rng::with_seed(numbers.fold(0, |seed, number| 31_u64.wrapping_mul(seed).wrapping_add(number as u64)));
        let (mut axes, mut strides) = (Vec::from_iter(0..shape.len()), vec![0; shape.len()]);
        rng.shuffle(&mut axes);
        let (mut start, mut len) = (0, 1);
        for axis in axes {
            let (stride, size) = (len * if rng.u32(0..4) == 0 { 2 } else { 1 }, shape[axis].max(1));
            let is_reversed = rng.u32(0..4) == 0;
            strides[axis] = if is_reversed { -(stride as isize) } else { stride as isize };
            start += if is_reversed { stride * (size - 1) } else { 0 };
            len = stride * size;
        }
        Placement { shape: shape.to_vec(), start, strides, len }
    }

    /// Where each element lies, in row-major order.
    fn positions(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.strides).fold(vec![self.start], |outer, (&size, &stride)| {
            let along = |first: usize| (0..size as isize).map(move |index| first.wrapping_add_signed(index * stride));
            outer.into_iter().flat_map(along).collect()
        })
    }

    pub fn spread(&self, values: &Values) -> Values {
        let mut bits = vec![1; self.len];
        self.positions().into_iter().zip(&values.bits).for_each(|(position, &element)| bits[position] = element);
        Values { ty: values.ty, shape: vec![self.len], bits }
    }

    pub fn gather(&self, memory: &Values) -> Values {
        let bits = self.positions().into_iter().map(|position| memory.bits[position]).collect();
        Values { ty: memory.ty, shape: self.shape.clone(), bits }
    }
}
