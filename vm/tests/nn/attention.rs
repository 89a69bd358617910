//! Attention of seeded random shapes against naive loops.

use crate::{CONFIGS, assert_close, input, numbers, places, random, run, seeds};
use fastrand::Rng;
use lanevm::nn::{Mask, attention};
use lanevm::{Array, DType, Dim, Tensor, dims};

#[test]
fn attention_matches_naive_loops() {
    for seed in seeds(18) {
        let rng = &mut Rng::with_seed(seed);
        let dtype = if rng.u8(..5) == 0 { DType::F64 } else { DType::F32 };
        let (heads, causal, open) = (rng.usize(1..4), rng.bool(), rng.bool());
        let [queries, keys] = [(); 2].map(|()| 300_f64.powf(rng.f64()) as usize);
        let [depth, width] = [(); 2].map(|()| rng.usize(1..40));
        let scale = rng.bool().then_some(0.7);
        let [q, k, v] =
            [[queries, depth], [keys, depth], [keys, width]].map(|[t, d]| random(rng, dtype, &[heads, t, d]));
        // Every query sees the first key.
        let seen = places([queries, keys]).map(|[_, key]| key == 0 || rng.bool()).collect();
        let array = [None, Array::from_vec(seen, [queries, keys]).ok(), Some(random(rng, dtype, &[queries, keys]))];
        let array = &array[seed as usize % 3];

        let [l, s] = if open { ["l", "s"].map(Dim::from) } else { [queries, keys].map(Dim::from) };
        let mut mask = if causal { Mask::causal() } else { Mask::none() };
        let mut arguments = vec![("q", &q), ("k", &k), ("v", &v)];
        if let Some(array) = array {
            mask = mask.and(&Tensor::input("mask", array.dtype(), [&l, &s]));
            arguments.push(("mask", array));
        }
        let operand = |name, length: &Dim, depth: usize| Tensor::input(name, dtype, dims![heads, length, depth]);
        let y = attention(&operand("q", &l, depth), &operand("k", &s, depth), &operand("v", &s, width), &mask, scale);
        let case = format!("seed {seed}, {q:?} {k:?} {v:?} {mask:?}");
        let found = run(&case, &[y], &arguments);

        let ([q, k, v], mut wanted) = ([&q, &k, &v].map(numbers), Vec::new());
        let added = array.as_ref().map_or(vec![0.0; queries * keys], |array| {
            numbers(array)
                .into_iter()
                .map(|value| if array.dtype() == DType::Bool { value.ln() } else { value })
                .collect()
        });
        for [head, query] in places([heads, queries]) {
            let weight = |key: usize| {
                let (q, k) = (&q[(head * queries + query) * depth..], &k[(head * keys + key) * depth..]);
                let score: f64 = (0..depth).map(|d| q[d] * k[d]).sum();
                (score * scale.unwrap_or((depth as f64).powf(-0.5)) + added[query * keys + key]).exp()
            };
            let weights: Vec<f64> = (0..if causal { keys.min(query + 1) } else { keys }).map(weight).collect();
            let total: f64 = weights.iter().sum();
            let term = |key: usize, d: usize| weights[key] / total * v[(head * keys + key) * width + d];
            wanted.extend((0..width).map(|d| (0..weights.len()).map(|key| term(key, d)).sum::<f64>()));
        }
        assert_close(&case, &found[0], &[heads, queries, width], &wanted);
    }
}

#[test]
fn memory_is_linear_in_the_length() {
    let workspace = |length: usize| {
        let x = random(&mut Rng::with_seed(0), DType::F32, &[length, 8]);
        let t = input("x", &x, &[0]);
        let kernel = CONFIGS.last().unwrap().vm.compile(&[attention(&t, &t, &t, &Mask::causal(), None)]).unwrap();
        kernel.run((&x,)).unwrap().workspace_bytes()
    };
    let (short, long) = (workspace(1024), workspace(4096));
    assert!(long <= 5 * short, "{short} bytes grew to {long}");
}

/// A causal mask spares the scores that it hides, and an array of the same values does not.
#[test]
fn a_causal_mask_gives_the_bits_of_its_array() {
    let rng = &mut Rng::with_seed(0);
    for (length, open) in [(7, false), (140, true), (301, false), (264, true)] {
        let [q, k, v] = [(); 3].map(|()| {
            let mut values = numbers(&random(rng, DType::F32, &[3, length, 9]));
            (values[length * 9 - 1], values[length * 14]) = (f64::INFINITY, f64::NAN);
            Array::from_vec(values, [3, length, 9]).unwrap().cast(DType::F32).unwrap()
        });
        let queries = if open { Dim::from("l") } else { length.into() };
        let [x, y, z] = ["q", "k", "v"].map(|name| Tensor::input(name, DType::F32, dims![3, &queries, 9]));
        let seen =
            Array::from_vec(places([length; 2]).map(|[query, key]| key <= query).collect(), [length; 2]).unwrap();
        let masks = [Mask::causal(), Mask::none().and(&Tensor::input("seen", DType::Bool, [&queries, &queries]))];
        let results = masks.map(|mask| crate::with_one_nan(&attention(&x, &y, &z, &mask, None)));
        let found = run("causal", &results, &[("q", &q), ("k", &k), ("v", &v), ("seen", &seen)]);
        assert!(found[0].as_bytes() == found[1].as_bytes(), "{length}");
    }
}
