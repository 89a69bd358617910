//! Tiled products of narrow integers are exact, and wrap as NumPy's do.

use super::vms;
use fastrand::Rng;
use lanevm::{Array, DType, Dim, Tensor};
use lanevm_isa::Type;

/// Half of its elements are at the ends of the type.
fn random(rng: &mut Rng, dtype: DType, shape: [usize; 2]) -> (Vec<i64>, Array) {
    let (least, most) = Type::from(dtype).limits().unwrap();
    let mut draw = |_| [least, most, rng.i128(least..=most), rng.i128(least..=most)][rng.usize(..4)] as i64;
    let values: Vec<i64> = (0..shape[0] * shape[1]).map(&mut draw).collect();
    (values.clone(), Array::from_vec(values, &shape[..]).unwrap().cast(dtype).unwrap())
}

#[test]
fn every_pair_of_types_gives_the_exact_product() {
    use DType::{I8, I16, I32, I64, U8, U16};
    // The operands, the type that they are multiplied in, their zero points, and whether the right one is a constant.
    let kinds = [
        ([I8, I8], I8, [0, 0], false),
        ([U8, I8], I32, [131, 0], true),
        ([I8, U8], I32, [-7, 200], false),
        ([U8, U8], I32, [0, 3], true),
        ([I16, I16], I16, [0, 0], false),
        ([U16, I8], I32, [40_000, -1], false),
        ([U8, U16], I32, [0, 0], true),
        ([I8, I8], I64, [0, 0], false),
    ];
    let mut rng = Rng::with_seed(0);
    for (types, wide, zeros, is_constant) in kinds {
        let sizes: &[_] =
            if is_constant { &[[1, 37, 45], [13, 37, 45]] } else { &[[7, 0, 5], [1, 9, 70], [11, 131, 49]] };
        for (&[m, k, n], vm) in
            sizes.iter().zip(vms().iter().rev().cycle()).chain(sizes.iter().zip(vms().iter().cycle()))
        {
            let ((left, a), (right, b)) = (random(&mut rng, types[0], [m, k]), random(&mut rng, types[1], [k, n]));
            let term = |at: usize, p: usize| (left[at / n * k + p] - zeros[0]) * (right[p * n + at % n] - zeros[1]);
            let sums: Vec<i64> = (0..m * n).map(|at| (0..k).map(|p| term(at, p)).sum()).collect();
            let expected = Array::from_vec(sums, &[m, n][..]).unwrap().cast(wide).unwrap();

            let centred = |x: Tensor, zero: i64| if zero == 0 { x.astype(wide) } else { x.astype(wide) - zero };
            let second = if is_constant { Tensor::from(&b) } else { Tensor::input("b", types[1], ["k", "n"]) };
            let terms = if is_constant { Dim::from(k) } else { Dim::from("k") };
            let product = centred(Tensor::input("a", types[0], [Dim::from("m"), terms]), zeros[0])
                .matmul(centred(second, zeros[1]));
            let kernel = vm.compile(&[product]).unwrap();
            let found = if is_constant { kernel.run((&a,)) } else { kernel.run((("a", &a), ("b", &b))) };
            let found = found.unwrap().into_single().unwrap();
            assert!(found.as_bytes() == expected.as_bytes(), "{types:?} in {wide}, {m}x{k}x{n}, {kernel:?}");
        }
    }
}
