//! Attention, and the rotation that gives it positions.

use super::{Call, Operator, along, dtype_of, iota, lengths, one, ranked, several, shape_of, typed_as, widened};
use crate::error::{Result, ensure};
use lanevm_graph::import::{greater, quotient};
use lanevm_graph::nn::{self, Attending};
use lanevm_graph::{Dim, Pad, Tensor, dims, ix};
use lanevm_isa::DType;

pub(super) const OPERATORS: &[Operator] = &[
    several(
        "Attention",
        3..=7,
        "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
        attention,
    ),
    several("LinearAttention", 3..=6, "chunk_size kv_num_heads q_num_heads scale update_rule", linear),
    one("RotaryEmbedding", 3..=4, "interleaved num_heads rotary_embedding_dim", rotate),
];

/// `x` as `[batch, heads, sequence, width]`. If it has rank 3, the attribute `heads` says how to split its last axis.
fn by_head(c: &Call, x: &Tensor, heads: &str) -> Result<Tensor> {
    let [batch, length, width] = shape_of(x)? else { return lengths::<4>(x).map(|_| x.clone()) };
    let heads = c.count(heads, None)?;
    Ok(x.reshape(dims![batch, length, heads, quotient(width, heads)]).swapaxes(1, 2))
}

/// `y`, which is by head, with the rank and the type of the first input.
fn as_given(c: &Call, y: &Tensor) -> Result<Tensor> {
    let [batch, heads, length, width] = lengths(y)?;
    Ok(typed_as(
        &if c.rank() == 4 { y.clone() } else { y.swapaxes(1, 2).reshape(dims![batch, length, heads * width]) },
        &c[0],
    ))
}

/// What is added to the scores of `keys` keys, apart from causality.
fn bias(c: &Call, keys: &Dim, like: &Tensor) -> Result<Option<Tensor>> {
    let additive = |seen: &Tensor| typed_as(&seen.select(0.0, f64::NEG_INFINITY), like);
    let mut parts = Vec::new();
    if let Some(mask) = c.input(3) {
        let (shape, mask) =
            (ranked(mask, 1)?, if dtype_of(mask)? == DType::Bool { additive(mask) } else { typed_as(mask, like) });
        let missing = if c.since(24) { greater(&(keys - &shape[shape.len() - 1]), 0) } else { 0.into() };
        let widths =
            (1..=shape.len()).map(|axis| dims![0, if axis == shape.len() { missing.clone() } else { 0.into() }]);
        parts.push(mask.pad(widths, Pad::Constant(f64::NEG_INFINITY.into())));
    }
    parts.extend(c.input(6).map(|counts| additive(&iota(keys).less(counts.expand_dims([1, 2, 3])))));
    Ok(parts.into_iter().reduce(|a, b| a + b))
}

fn attention(c: &Call) -> Result<Vec<Tensor>> {
    let q = widened(&by_head(c, &c[0], "q_num_heads")?);
    let cached = |new: usize, past: usize| -> Result<Tensor> {
        let new = by_head(c, &c[new], "kv_num_heads")?;
        Ok(c.input(past).map_or(new.clone(), |past| Tensor::concatenate([past, &new], 2)))
    };
    let (keys, values) = (cached(1, 4)?, cached(2, 5)?);
    let ([_, heads, queries, width], [_, shared, count, _]) = (lengths(&q)?, lengths(&keys)?);
    let group = if heads == shared { 1.into() } else { quotient(heads, c.size(shared)?.max(1)) };
    let [k, v] = [&keys, &values].map(|x| typed_as(&x.repeat(&group, 1), &q));
    let past = c.input(4).map_or(Ok(Dim::from(0)), |past| lengths::<4>(past).map(|shape| shape[2].clone()))?;
    let (mask, causal) = (bias(c, count, &q)?, c.flag("is_causal", false)?.then_some(past));
    let (scale, cap) = (c.maybe_float("scale")?, c.float("softcap", 0.0)?);
    if cap <= 0.0 && !c.wants(3) {
        let y = nn::attention(&q, &k, &v, Attending { mask: mask.as_ref(), causal, scale, dropout: None });
        return Ok(vec![as_given(c, &y)?, keys, values]);
    }

    let scores = q.matmul(k.swapaxes(2, 3)) * scale.map_or_else(|| Tensor::from(width).pow(-0.5), Tensor::from);
    let capped = if cap > 0.0 { (&scores / cap).tanh() * cap } else { scores.clone() };
    let mut masked = mask.map_or(capped.clone(), |mask| &capped + mask);
    if let Some(past) = causal {
        masked = iota(count).less_equal(iota(queries).expand_dims(1) + past).select(masked, f64::NEG_INFINITY);
    }
    let weights = masked.softmax(-1);
    let y = as_given(c, &weights.matmul(v))?;
    let stage = [scores, capped, masked, weights].into_iter().nth(c.int("qk_matmul_output_mode", 0)? as usize);
    Ok([y, keys, values].into_iter().chain(stage.map(|stage| typed_as(&stage, &c[0]))).collect())
}

fn linear(c: &Call) -> Result<Vec<Tensor>> {
    let rule = c.word("update_rule", &["gated_delta", "linear", "gated", "delta"])?;
    let (heads, shared) = (c.count("q_num_heads", None)?, c.count("kv_num_heads", None)?);
    ensure!(heads % shared == 0, Shape, "{heads} heads of queries cannot share {shared} of keys");
    let [batch, length, _] = lengths(&c[0])?;
    let split = |x: &Tensor, rows: usize| -> Result<Tensor> {
        let width = quotient(&lengths::<3>(x)?[2], shared * rows);
        Ok(widened(x).reshape(dims![batch, length, shared, rows, width]))
    };
    let (q, k, v) = (split(&c[0], heads / shared)?, split(&c[1], 1)?, split(&c[2], 1)?);
    let decay = rule.contains("gated").then(|| split(c.needed(4)?, 1)).transpose()?;
    let rate = rule.contains("delta").then(|| c.needed(5).map(|rate| widened(rate).expand_dims([3, 4]))).transpose()?;
    let (key_width, value_width) = (&lengths::<5>(&k)?[4], &lengths::<5>(&v)?[4]);
    let zeros = Tensor::zeros(dtype_of(&q)?, dims![batch, shared, key_width, value_width]);
    let (last, outputs) = nn::recur(length, &[c.input(3).map_or(zeros, widened)], |t, state| {
        let at = |x: &Tensor| x.take(t, 1);
        let state = decay.as_ref().map_or(state[0].clone(), |decay| &state[0] * at(decay).exp().swapaxes(2, 3));
        let value = rate.as_ref().map_or(at(&v), |rate| at(rate) * (at(&v) - at(&k).matmul(&state)));
        let state = state + at(&k).swapaxes(2, 3) * value;
        (vec![state.clone()], vec![at(&q).matmul(state)])
    });
    let scale = Some(c.float("scale", 0.0)?).filter(|&scale| scale != 0.0);
    let y = &outputs[0] * scale.map_or_else(|| Tensor::from(key_width).pow(-0.5), Tensor::from);
    let y = y.swapaxes(0, 1).reshape(dims![batch, length, value_width * heads]);
    Ok(vec![typed_as(&y, &c[0]), typed_as(&last[0], c.input(3).unwrap_or(&c[0]))])
}

fn rotate(c: &Call) -> Result<Tensor> {
    let x = widened(&by_head(c, &c[0], "num_heads")?);
    let [batch, heads, length, width] = lengths(&x)?;
    let turned = Some(c.int("rotary_embedding_dim", 0)?).filter(|&part| part > 0).map_or(width.clone(), Dim::from);
    let half = quotient(&turned, 2);
    let [cos, sin] = [1, 2].map(|input| {
        let table = c.input(3).map_or(c[input].clone(), |places| c[input].take(places, 0));
        table.index(ix![.., None, .., ..&half])
    });
    let interleaved = c.flag("interleaved", false)?;
    let (a, b) = match interleaved {
        true => (x.index(ix![..., ..&turned;2]), x.index(ix![..., Dim::from(1)..turned.clone();2])),
        false => (along(&x, 3, ..&half), along(&x, 3, &half..&turned)),
    };
    let parts = [&cos * &a - &sin * &b, sin * a + cos * b];
    let rotated = Tensor::stack(parts, if interleaved { 4 } else { 3 }).reshape(dims![batch, heads, length, &turned]);
    as_given(c, &super::shape::concatenate(&[&rotated, &along(&x, 3, turned..)], 3)?)
}
