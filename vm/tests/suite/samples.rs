//! The sample programs against plain Rust, from no elements to enough for threads.

use crate::case::Case;
use crate::configs::configs;
use crate::files::sources;
use crate::values::Values;
use lanevm::{Array, Element};

/// A launch of a sample, and the result that plain Rust gives for one of its buffers.
pub struct Sample {
    pub case: Case,
    result: &'static str,
    wanted: Values,
    /// The absolute error allowed; 0 asks for the same bits.
    tolerance: f32,
}

fn values<T: Element>(elements: &[T], shape: &[usize]) -> Values {
    Values::from_array(&Array::from_vec(elements.to_vec(), shape).unwrap())
}

fn uniform(seed: u64, len: usize, low: f32, high: f32) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| low + rng.f32() * (high - low)).collect()
}

fn sample(name: &str, inputs: &[(&str, Values)], result: &'static str, wanted: Values, tolerance: f32) -> Sample {
    let text = sources("examples/programs").into_iter().find(|source| source.0 == format!("{name}.lasm")).unwrap().1;
    let inputs = inputs.iter().map(|(name, values)| (name.to_string(), values.clone())).collect();
    Sample { case: Case { name: format!("{name} {:?}", wanted.shape), text, inputs }, result, wanted, tolerance }
}

fn saxpy(n: usize) -> Sample {
    let (x, y) = (uniform(1, n, -4.0, 4.0), uniform(2, n, -4.0, 4.0));
    let wanted: Vec<f32> = x.iter().zip(&y).map(|(x, y)| x.mul_add(1.7, *y)).collect();
    let inputs = [("a", values(&[1.7_f32], &[])), ("x", values(&x, &[n])), ("y", values(&y, &[n]))];
    sample("saxpy", &inputs, "y", values(&wanted, &[n]), 0.0)
}

fn black_scholes(n: usize) -> Sample {
    let [spot, strike, years] = [(1, 5.0, 30.0), (2, 1.0, 100.0), (3, 0.25, 10.0)].map(|(s, a, b)| uniform(s, n, a, b));
    let price = |i: usize| {
        let ([s, k, t], rate, vol) = ([spot[i], strike[i], years[i]].map(f64::from), 0.02, 0.3);
        let normal = |x: f64| 0.5 * libm::erfc(-x / 2_f64.sqrt());
        let d1 = ((s / k).ln() + (rate + vol * vol / 2.0) * t) / (vol * t.sqrt());
        (s * normal(d1) - k * (-rate * t).exp() * normal(d1 - vol * t.sqrt())) as f32
    };
    let wanted: Vec<f32> = (0..n).map(price).collect();
    let inputs = [("spot", &spot), ("strike", &strike), ("years", &years)].map(|(name, x)| (name, values(x, &[n])));
    sample("black_scholes", &inputs, "price", values(&wanted, &[n]), 5e-5)
}

fn histogram(n: usize) -> Sample {
    let (x, mut counts) = (uniform(1, n, -0.2, 1.2), [0_i64; 16]);
    x.iter().filter(|x| (0.0..1.0).contains(*x)).for_each(|x| counts[(x * 16.0) as usize] += 1);
    sample("histogram", &[("x", values(&x, &[n]))], "counts", values(&counts, &[16]), 0.0)
}

fn blur([h, w]: [usize; 2]) -> Sample {
    let image: Vec<u8> = uniform(1, h * w, 0.0, 256.0).into_iter().map(|pixel| pixel as u8).collect();
    let mean = |at: usize| {
        let window = (0..9).map(|k| f32::from(image[(at / (w - 2) + k / 3) * w + at % (w - 2) + k % 3]));
        (window.sum::<f32>() / 9.0).round() as u8
    };
    let wanted: Vec<u8> = (0..(h - 2) * (w - 2)).map(mean).collect();
    sample("blur", &[("image", values(&image, &[h, w]))], "result", values(&wanted, &[h - 2, w - 2]), 0.0)
}

fn softmax([rows, cols]: [usize; 2]) -> Sample {
    let x = uniform(1, rows * cols, 90.0, 100.0);
    let mut wanted = Vec::new();
    for row in x.chunks(cols.max(1)) {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        wanted.extend(row.iter().map(|&x| (f64::from(x).exp() / total) as f32));
    }
    sample("softmax", &[("x", values(&x, &[rows, cols]))], "y", values(&wanted, &[rows, cols]), 3e-7)
}

fn mandelbrot(size: usize) -> Sample {
    const LIMIT: i32 = 60;
    let escape = |at: usize| {
        let pitch = 3.0 / size as f32;
        let (cr, ci) = (((at % size) as f32).mul_add(pitch, -2.0), ((at / size) as f32).mul_add(pitch, -1.5));
        let next = |&(r, i): &(f32, f32)| Some((r * r - i * i + cr, (r + r).mul_add(i, ci)));
        let orbit = std::iter::successors(Some((0.0, 0.0)), next).take(LIMIT as usize);
        orbit.take_while(|(r, i)| r * r + i * i <= 4.0).count() as i32
    };
    let wanted: Vec<i32> = (0..size * size).map(escape).collect();
    let inputs = [("size", values(&[size as i64], &[])), ("limit", values(&[i64::from(LIMIT)], &[]))];
    sample("mandelbrot", &inputs, "count", values(&wanted, &[size, size]), 0.0)
}

fn matmul(name: &str, [m, k, n]: [usize; 3]) -> Sample {
    let (a, b) = (uniform(1, m * k, -1.0, 1.0), uniform(2, k * n, -1.0, 1.0));
    let dot = |at: usize| (0..k).fold(0.0, |sum, p| a[at / n * k + p].mul_add(b[p * n + at % n], sum));
    let wanted: Vec<f32> = (0..m * n).map(dot).collect();
    let inputs = [("a", values(&a, &[m, k])), ("b", values(&b, &[k, n]))];
    sample(name, &inputs, "c", values(&wanted, &[m, n]), 0.0)
}

pub fn samples() -> Vec<Sample> {
    let mut all = Vec::new();
    all.extend([0, 1, 7, 64, 1001, 300_001].map(saxpy));
    all.extend([0, 1, 7, 64, 1001, 10_001].map(black_scholes));
    all.extend([0, 1, 7, 64, 1001, 100_001].map(histogram));
    all.extend([[2, 2], [2, 9], [3, 3], [5, 70], [70, 5], [161, 203]].map(blur));
    all.extend([[0, 4], [4, 0], [1, 1], [3, 1100], [500, 3], [101, 333]].map(softmax));
    all.extend([0, 1, 5, 33, 101].map(mandelbrot));
    all.extend(
        [[0, 3, 3], [7, 0, 5], [6, 3, 0], [1, 1, 1], [5, 4, 3], [13, 9, 35], [75, 64, 83]].map(|s| matmul("matmul", s)),
    );
    all.extend([[0, 3, 3], [7, 0, 5], [1, 1, 1], [13, 9, 35], [7, 259, 275]].map(|s| matmul("matmul_packed", s)));
    all
}

#[test]
fn the_samples_agree_with_plain_rust_on_every_engine() {
    let configs = configs();
    for Sample { case, result, wanted, tolerance } in samples() {
        let results = case.check(&configs).result.unwrap();
        let got = &results.iter().find(|entry| entry.0 == result).unwrap().1;
        if tolerance == 0.0 {
            assert_eq!(got.check(result, &wanted), Ok(()), "{}", case.name);
            continue;
        }
        assert_eq!(got.shape, wanted.shape);
        for (&got, &wanted) in got.bits.iter().zip(&wanted.bits) {
            let [got, wanted] = [got, wanted].map(|bits| f32::from_bits(bits as u32));
            assert!((got - wanted).abs() <= tolerance, "{}: {got}, not {wanted}", case.name);
        }
    }
}
