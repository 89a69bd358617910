//! Pooling of seeded random shapes against naive loops.

use crate::{assert_close, input, numbers, offset, places, random, run, seeds};
use fastrand::Rng;
use lanevm::nn::{AdaptiveAvgPool2d, AdaptiveMaxPool2d, AvgPool2d, MaxPool2d, Weights};
use lanevm::{Array, DType, Tensor};

/// Along one axis, the places of each window's elements, with `None` for padding.
type Windows = Vec<Vec<Option<usize>>>;

fn sliding(length: usize, [size, stride, padding, dilation]: [usize; 4], ceil: bool) -> Windows {
    let room = length + 2 * padding - ((size - 1) * dilation + 1);
    let starts = (0..=if ceil { room.div_ceil(stride) } else { room / stride }).map(|window| window * stride);
    let window = |start: usize| {
        let taps = (0..size).map(|tap| start + tap * dilation).filter(|&place| place < length + 2 * padding);
        taps.map(|place| place.checked_sub(padding).filter(|&place| place < length)).collect()
    };
    starts.filter(|&start| start < length + padding).map(window).collect()
}

fn adaptive(length: usize, count: usize) -> Windows {
    (0..count).map(|k| (k * length / count..((k + 1) * length).div_ceil(count)).map(Some).collect()).collect()
}

fn greatest(window: Vec<Option<f64>>) -> f64 {
    window.into_iter().flatten().fold(f64::NEG_INFINITY, f64::max)
}

fn mean(window: Vec<Option<f64>>, count_padding: bool) -> f64 {
    let count = window.iter().filter(|value| count_padding || value.is_some()).count();
    window.into_iter().flatten().sum::<f64>() / count as f64
}

fn check(case: &str, x: &Array, y: Tensor, [rows, columns]: [Windows; 2], fold: impl Fn(Vec<Option<f64>>) -> f64) {
    let (shape, values): ([usize; 4], _) = (x.shape().try_into().unwrap(), numbers(x));
    let y_shape = [shape[0], shape[1], rows.len(), columns.len()];
    let wanted = places(y_shape).map(|[n, channel, i, j]| {
        let taps = places([rows[i].len(), columns[j].len()]);
        fold(taps.map(|[a, b]| Some(values[offset(shape, [n, channel, rows[i][a]?, columns[j][b]?])])).collect())
    });
    assert_close(case, &run(case, &[y], &[("x", x)])[0], &y_shape, &wanted.collect::<Vec<f64>>());
}

#[test]
fn pools_match_naive_loops() -> lanevm::Result<()> {
    let scope = &Weights::seeded(0);
    for seed in seeds(24) {
        let rng = &mut Rng::with_seed(seed);
        let kernel = [(); 2].map(|()| rng.usize(1..5));
        let stride = [(); 2].map(|()| rng.usize(1..4));
        let padding = kernel.map(|size| rng.usize(..=size / 2));
        let dilation = [(); 2].map(|()| if seed % 4 == 0 { rng.usize(1..3) } else { 1 });
        let size = [0, 1].map(|axis| kernel[axis] * dilation[axis] + rng.usize(..20));
        let (ceil, count_padding, count) = (rng.bool(), rng.bool(), [(); 2].map(|()| rng.usize(1..8)));
        let shape = [rng.usize(1..3), rng.usize(1..20), size[0], size[1]];
        let x = random(rng, DType::F32, &shape);
        let image = input("x", &x, &rng.choice([vec![], vec![0], vec![0, 2, 3]]).unwrap());

        let case = &format!(
            "seed {seed}, {image:?} {shape:?}, {kernel:?} {stride:?} {padding:?} {dilation:?} {ceil} {count:?}"
        );
        let slid = [0, 1].map(|k| sliding(size[k], [kernel[k], stride[k], padding[k], dilation[k]], ceil));
        let adapted = [0, 1].map(|axis| adaptive(size[axis], count[axis]));
        match seed % 4 {
            0 => {
                let pool =
                    MaxPool2d::builder(kernel).stride(stride).padding(padding).dilation(dilation).ceil_mode(ceil);
                check(case, &x, pool.build(scope)?.forward(&image), slid, greatest);
            }
            1 => {
                let pool = AvgPool2d::builder(kernel).stride(stride).padding(padding).ceil_mode(ceil);
                let y = pool.count_include_pad(count_padding).build(scope)?.forward(&image);
                check(case, &x, y, slid, |window| mean(window, count_padding));
            }
            2 => check(case, &x, AdaptiveMaxPool2d::new(scope, count)?.forward(&image), adapted, greatest),
            _ => check(case, &x, AdaptiveAvgPool2d::new(scope, count)?.forward(&image), adapted, |all| mean(all, true)),
        }
    }
    Ok(())
}

/// An input is pooled down its columns first, and a view of one window by window.
#[test]
fn wide_images_give_the_maxima_and_gradients_of_their_windows() -> lanevm::Result<()> {
    let rng = &mut Rng::with_seed(0);
    for (kernel, stride, padding, height) in [(3, 2, 1, 9), (3, 1, 1, 1), (5, 3, 2, 4), (4, 2, 1, 10)] {
        let shape = [2, 3, height, 67];
        let mut values: Vec<f32> =
            places(shape).map(|_| [-0.0, 0.0, -1.0, -2.0, -3.0, f32::NEG_INFINITY][rng.usize(..6)]).collect();
        values[100] = f32::NAN;
        let x = Array::from_vec(values, shape)?;
        let pool = MaxPool2d::builder(kernel).stride(stride).padding(padding).build(&Weights::seeded(0))?;
        let image = input("x", &x, if stride == 2 { &[0, 3] } else { &[] });
        let [direct, turned] = [pool.forward(&image), pool.forward(&image.flip(1)).flip(1)];
        let results = [&direct, &turned].map(|y| [crate::with_one_nan(y), y.sum(..).grad(&image)]);
        let found = run("wide", results.as_flattened(), &[("x", &x)]);
        assert!((0..2).all(|at| found[at].as_bytes() == found[2 + at].as_bytes()), "{kernel}, {stride}");
    }
    Ok(())
}
