//! Convolutions of seeded random shapes against naive loops.

use crate::{assert_close, input, numbers, offset, places, random, run, seeds};
use fastrand::Rng;
use lanevm::{Array, DType, Tensor};
use lanevm_graph::nn::{Sliding, conv, conv_transpose};

/// Sizes are for height and width. A convolution along one axis has a height of 1.
#[derive(Debug)]
struct Case {
    dtype: DType,
    axes: usize,
    transposed: bool,
    batch: usize,
    groups: usize,
    /// The input and output channels of each group.
    channels: [usize; 2],
    size: [usize; 2],
    kernel: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    padding: [[usize; 2]; 2],
    output_padding: [usize; 2],
    constant: bool,
    open: Vec<usize>,
}

impl Case {
    fn new(rng: &mut Rng, transposed: bool) -> Case {
        let axes = if rng.u8(..4) == 0 { 1 } else { 2 };
        let (groups, channels) = match rng.u8(..5) {
            0 => (rng.usize(2..20), [1, rng.usize(1..3)]),
            1 => (rng.usize(2..4), [rng.usize(1..10), rng.usize(1..20)]),
            2 => (1, [rng.usize(1..4), rng.usize(1..40)]),
            _ => (1, [rng.usize(4..36), rng.usize(4..36)]),
        };
        // The commonest kernels have paths of their own.
        let square = rng.choice([Some(1), Some(3), None, None]).unwrap();
        let kernel = pair(axes, 1, |_| square.unwrap_or_else(|| rng.usize(1..6)));
        let stride = pair(axes, 1, |_| rng.choice([1, 1, 2, 3]).unwrap());
        let dilation = pair(axes, 1, |_| rng.choice([1, 1, 1, 2]).unwrap());
        let reach = |axis: usize| (kernel[axis] - 1) * dilation[axis] + 1;
        Case {
            dtype: if rng.u8(..5) == 0 { DType::F64 } else { DType::F32 },
            batch: rng.usize(1..3),
            size: pair(axes, 1, |axis| if transposed { rng.usize(2..8) } else { reach(axis) + rng.usize(..13) }),
            padding: pair(axes, [0; 2], |axis| [(); 2].map(|()| rng.usize(..=reach(axis) / 2))),
            output_padding: pair(axes, 0, |axis| rng.usize(..stride[axis])),
            constant: rng.bool(),
            open: rng.choice([vec![], vec![0], vec![0, 2, 3]]).unwrap(),
            axes,
            transposed,
            groups,
            channels,
            kernel,
            stride,
            dilation,
        }
    }

    /// The shapes of the input, the weight and the result.
    fn shapes(&self) -> [[usize; 4]; 3] {
        let [inputs, outputs] = self.channels;
        let [height, width] = [0, 1].map(|axis| {
            let (reach, stride) = ((self.kernel[axis] - 1) * self.dilation[axis] + 1, self.stride[axis]);
            let padding = self.padding[axis][0] + self.padding[axis][1];
            if self.transposed {
                (self.size[axis] - 1) * stride + reach + self.output_padding[axis] - padding
            } else {
                (self.size[axis] + padding - reach) / stride + 1
            }
        });
        let [first, second] = if self.transposed { [inputs, outputs] } else { [outputs, inputs] };
        [
            [self.batch, self.groups * inputs, self.size[0], self.size[1]],
            [self.groups * first, second, self.kernel[0], self.kernel[1]],
            [self.batch, self.groups * outputs, height, width],
        ]
    }

    /// Each weight links a place on the side that windows slide over with a place on the other.
    fn naive(&self, x: &[f64], weight: &[f64], bias: &[f64]) -> Vec<f64> {
        let [x_shape, weight_shape, y_shape] = self.shapes();
        let (slid, other) = if self.transposed { (y_shape, x_shape) } else { (x_shape, y_shape) };
        let mut y: Vec<f64> = places(y_shape).map(|[_, channel, ..]| bias[channel]).collect();
        for (at_other, [n, first, row, column]) in places(other).enumerate() {
            for [second, i, j] in places([weight_shape[1], self.kernel[0], self.kernel[1]]) {
                let along = |axis: usize, window: usize, tap: usize| {
                    let padded = window * self.stride[axis] + tap * self.dilation[axis];
                    padded.checked_sub(self.padding[axis][0]).filter(|&place| place < slid[2 + axis])
                };
                let (Some(row), Some(column)) = (along(0, row, i), along(1, column, j)) else { continue };
                let group = first / (other[1] / self.groups);
                let at_slid = offset(slid, [n, group * weight_shape[1] + second, row, column]);
                let (from, to) = if self.transposed { (at_other, at_slid) } else { (at_slid, at_other) };
                y[to] += x[from] * weight[offset(weight_shape, [first, second, i, j])];
            }
        }
        y
    }
}

fn pair<T: Copy>(axes: usize, absent: T, mut draw: impl FnMut(usize) -> T) -> [T; 2] {
    [if axes == 2 { draw(0) } else { absent }, draw(1)]
}

fn check(seed: u64, transposed: bool) {
    let rng = &mut Rng::with_seed(seed);
    let case = Case::new(rng, transposed);
    let skipped = 2 - case.axes;
    let [x_shape, weight_shape, y_shape] = case.shapes().map(|shape| [&shape[..2], &shape[2 + skipped..]].concat());
    let [x, weight, bias] = [&x_shape[..], &weight_shape, &y_shape[1..2]].map(|shape| random(rng, case.dtype, shape));
    let parameter = |name, array: &Array| if case.constant { Tensor::from(array) } else { input(name, array, &[]) };
    let window = |axis: usize| Sliding {
        size: case.kernel[axis],
        stride: case.stride[axis],
        dilation: case.dilation[axis],
        padding: case.padding[axis].map(Into::into),
        ceil: false,
    };
    let windows: Vec<Sliding> = (skipped..2).map(window).collect();
    let (image, w, b) = (input("x", &x, &case.open), parameter("w", &weight), parameter("b", &bias));
    let y = if transposed {
        conv_transpose(&image, &w, Some(&b), &windows, &case.output_padding[skipped..], case.groups)
    } else {
        conv(&image, &w, Some(&b), &windows, case.groups)
    };
    let (name, arguments) = (format!("seed {seed}, {case:?}"), [("x", &x), ("w", &weight), ("b", &bias)]);
    let found = run(&name, &[y], &arguments[..if case.constant { 1 } else { 3 }]);
    assert_close(&name, &found[0], &y_shape, &case.naive(&numbers(&x), &numbers(&weight), &numbers(&bias)));
}

#[test]
fn convolutions_match_naive_loops() {
    seeds(32).for_each(|seed| check(seed, false));
}

#[test]
fn transposed_convolutions_match_naive_loops() {
    seeds(12).for_each(|seed| check(seed, true));
}

/// An input keeps its channels first, and a view of one gets them last.
#[test]
fn depthwise_filters_give_the_same_bits_in_either_layout() {
    let rng = &mut Rng::with_seed(0);
    for (sizes, stride, dilation, padding) in
        [(&[3, 3][..], 1, 1, 1), (&[5, 5], 2, 1, 2), (&[2, 7], 1, 2, 0), (&[31], 1, 1, 0), (&[3, 2, 3], 1, 1, 1)]
    {
        let sliding =
            |&size| Sliding { size, stride, dilation, padding: [padding; 2].map(lanevm::Dim::from), ceil: false };
        let axes: Vec<Sliding> = sizes.iter().map(sliding).collect();
        let x = random(rng, DType::F32, &[&[2, 5], &vec![6; sizes.len() - 1][..], &[53]].concat());
        let (w, b) = (random(rng, DType::F32, &[&[5, 1], sizes].concat()), random(rng, DType::F32, &[5]));
        let (image, weight, bias) = (input("x", &x, &[0]), input("w", &w, &[]), input("b", &b, &[]));
        let filter = |image: &Tensor| conv(image, &weight, Some(&bias), &axes, 5);
        let results = [filter(&image), filter(&image.flip(0)).flip(0)].map(|y| [(&y * &y).sum(..).grad(&image), y]);
        let found = run("depthwise", results.as_flattened(), &[("x", &x), ("w", &w), ("b", &b)]);
        assert!((0..2).all(|at| found[at].as_bytes() == found[2 + at].as_bytes()), "{sizes:?}");
        // Alone, the result is not turned at all.
        let alone = run("depthwise", &[filter(&image)], &[("x", &x), ("w", &w), ("b", &b)]);
        assert!(alone[0].as_bytes() == found[3].as_bytes(), "{sizes:?}");
        // A sum follows the order in memory, which has the channels last either way.
        let reversed = run("reversed", &[image.flip(0)], &[("x", &x)]).remove(0);
        let [direct, turned] = [(filter(&image), &x), (filter(&image.flip(0)), &reversed)]
            .map(|(y, x)| run("sum", &[y.sum(..)], &[("x", x), ("w", &w), ("b", &b)]).remove(0));
        assert!(direct.as_bytes() == turned.as_bytes(), "{sizes:?}");
    }
}
