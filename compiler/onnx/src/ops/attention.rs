//! Attention, and the rotation that gives it positions.

use super::index::within;
use super::{Call, Operator, along, dtype_of, iota, lengths, one, ranked, several, shape_of, typed_as};
use crate::error::{Result, ensure, error};
use lanevm_graph::import::{self, greater, quotient};
use lanevm_graph::nn::{self, Layout};
use lanevm_graph::{Dim, Pad, Tensor, dims, ix};
use lanevm_isa::{DType, RedOp};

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

/// `x`, which is `[batch, sequence, heads * width]`, as `[batch, heads, sequence, width]`.
pub(super) fn in_heads(x: &Tensor, heads: usize) -> Result<Tensor> {
    let [batch, length, width] = lengths(x)?;
    let divides = width.size().is_none_or(|width| width % heads == 0);
    ensure!(divides, Shape, "a width of {width} does not divide into {heads} heads");
    Ok(x.reshape(dims![batch, length, heads, quotient(width, heads)]).swapaxes(1, 2))
}

/// Undoes [`in_heads`].
pub(super) fn joined_heads(y: &Tensor) -> Result<Tensor> {
    let [batch, heads, length, width] = lengths(y)?;
    Ok(y.swapaxes(1, 2).reshape(dims![batch, length, heads * width]))
}

/// `x` as `[batch, heads, sequence, width]`. If it has rank 3, the attribute `heads` says how to split its last axis.
pub(super) fn by_head(c: &Call, x: &Tensor, heads: &str) -> Result<Tensor> {
    if shape_of(x)?.len() == 3 { in_heads(x, c.count(heads, None)?) } else { lengths::<4>(x).map(|_| x.clone()) }
}

/// `y`, which is by head, with the rank and the type of the first input.
fn as_given(c: &Call, y: &Tensor) -> Result<Tensor> {
    Ok(typed_as(&if c.rank() == 4 { y.clone() } else { joined_heads(y)? }, &c[0]))
}

/// The factor of the scores of `q`. By default it is one over the square root of their width.
pub(super) fn scale(given: Option<f64>, q: &Tensor) -> Result<Tensor> {
    let width = &lengths::<4>(q)?[3];
    Ok(typed_as(&given.map_or_else(|| Tensor::from(width).maximum(1).pow(-0.5), Tensor::from), q))
}

/// As [`nn::attention_with`], for operands by head, of which several heads of queries may share each of keys and values.
pub(crate) fn attend(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    weigh: impl FnOnce(Tensor, &Layout) -> Tensor,
) -> Result<Tensor> {
    let ([batch, heads, length, width], [_, shared, count, _]) = (lengths(q)?, lengths(k)?);
    let group = match heads == shared {
        true => 1.into(),
        false => quotient(
            heads,
            import::pin(shared).ok_or_else(|| error!(Unknown, "the length {shared} must be known"))?.max(1),
        ),
    };
    if length != count {
        // Asking gives a decoder of one sequence its own kernels. They have half the code, and need no second plan for threads.
        _ = import::equal(batch, 1);
    }
    let has_own_rows = |x: &Tensor| x.shape().is_some_and(|shape| shape.starts_with(&dims![batch, shared]));
    if length == count || import::equal(length, 1) != Some(true) || !has_own_rows(k) || !has_own_rows(v) {
        let [k, v] = [k, v].map(|x| if heads == shared { x.clone() } else { x.repeat(&group, 1) });
        return Ok(nn::attention_with(q, &k, &v, weigh));
    }
    // In a step of decoding, the heads of a group are the rows of one product, which reads the cache only once.
    let as_rows = |mask: &Tensor| match mask.shape() {
        Some([outer @ .., own, _, keys]) if own.size() != Some(1) => {
            mask.reshape([outer, &dims![shared, &group, keys]].concat())
        }
        _ => mask.clone(),
    };
    let products = nn::times_cache(&q.reshape(dims![batch, shared, &group, width]), &k.swapaxes(2, 3));
    let shape = shape_of(&products)?;
    let y = nn::times_cache(&weigh(products.clone(), &|mask| as_rows(mask).broadcast_to(shape)), v);
    let [batch, .., width] = lengths::<4>(&y)?;
    Ok(y.reshape(dims![batch, heads, length, width]))
}

/// Which keys each query sees. Each part broadcasts to `[batch, heads, queries, keys]`.
struct Masks {
    /// The position of each key.
    keys: Tensor,
    /// What the mask adds to the scores.
    bias: Option<Tensor>,
    /// The last key that causality lets each query see.
    latest: Option<Tensor>,
    /// How many keys of a static cache are filled.
    filled: Option<Tensor>,
}

/// What a `bool` mask adds to scores such as `like`.
fn additive(seen: &Tensor, like: &Tensor) -> Tensor {
    seen.select(typed_as(&0.0.into(), like), f64::NEG_INFINITY)
}

impl Masks {
    fn new(c: &Call, q: &Tensor, count: &Dim) -> Result<Masks> {
        ensure!(c.input(4).is_none() || c.input(6).is_none(), Invalid, "`past_key` excludes `nonpad_kv_seqlen`");
        let bias = |mask: &Tensor| -> Result<Tensor> {
            let shape = ranked(mask, 1)?;
            let mask = if dtype_of(mask)? == DType::Bool { additive(mask, q) } else { typed_as(mask, q) };
            let missing = if c.since(24) { greater(&(count - &shape[shape.len() - 1]), 0) } else { 0.into() };
            let widths =
                (1..=shape.len()).map(|axis| dims![0, if axis == shape.len() { missing.clone() } else { 0.into() }]);
            Ok(mask.pad(widths, Pad::Constant(f64::NEG_INFINITY.into())))
        };
        let filled = c.input(6).map(|filled| {
            let fits = filled.greater_equal(0) & filled.less_equal(count);
            c.provided(filled, &fits, "`nonpad_kv_seqlen` must be from 0 to the number of keys").expand_dims([1, 2, 3])
        });
        // The queries are the last of the filled keys, or else follow the past ones.
        let queries = &lengths::<4>(q)?[2];
        let past = c.input(4).map_or(Ok(Dim::from(0)), |past| lengths::<4>(past).map(|shape| shape[2].clone()))?;
        let first = filled.as_ref().map_or_else(|| past.into(), |filled| filled - queries);
        let latest = c.flag("is_causal", false)?.then(|| iota(queries).expand_dims(1) + first);
        Ok(Masks { keys: iota(count), bias: c.input(3).map(bias).transpose()?, latest, filled })
    }

    /// Masks are added, so a NaN shows through them. In a static cache, the score of a key that is not filled or comes
    /// too late is replaced instead, as in ONNX Runtime.
    fn apply(&self, scores: Tensor, layout: &Layout) -> Tensor {
        let scores = self.bias.as_ref().map_or(scores.clone(), |bias| scores + layout(bias));
        let in_time = self.latest.as_ref().map(|latest| layout(&self.keys).less_equal(layout(latest)));
        match (in_time, &self.filled) {
            (None, None) => scores,
            (Some(in_time), None) => additive(&in_time, &scores) + scores,
            (Some(in_time), Some(_)) => in_time.select(scores, f64::NEG_INFINITY),
            (None, Some(filled)) => layout(&self.keys.less(filled)).select(scores, f64::NEG_INFINITY),
        }
    }

    /// Whether each query sees no key, if that can be.
    fn hide_all(&self, count: &Dim) -> Option<Tensor> {
        let first_seen = self.bias.as_ref().map(|bias| {
            let seen = bias.equal(f64::NEG_INFINITY).select(count, &self.keys);
            import::extreme(&seen, RedOp::Min, &[seen.shape().map_or(0, |shape| shape.len() - 1)])
        });
        let first_seen = first_seen.or_else(|| self.filled.as_ref().map(|_| 0.into()))?;
        let end = self.filled.clone().unwrap_or_else(|| count.into());
        Some(first_seen.greater_equal(self.latest.as_ref().map_or(end.clone(), |latest| (latest + 1).minimum(end))))
    }
}

fn attention(c: &Call) -> Result<Vec<Tensor>> {
    let q = by_head(c, &c[0], "q_num_heads")?;
    let cached = |new: usize, past: usize| -> Result<Tensor> {
        let new = by_head(c, &c[new], "kv_num_heads")?;
        Ok(c.input(past).map_or(new.clone(), |past| Tensor::concatenate([past, &new], 2)))
    };
    let (keys, values) = (cached(1, 4)?, cached(2, 5)?);
    let ([_, heads, ..], [_, shared, count, _]) = (lengths::<4>(&q)?, lengths(&keys)?);
    let (masks, cap) = (Masks::new(c, &q, count)?, c.float("softcap", 0.0)?);
    let ([k, v], scale) = ([&keys, &values].map(|x| typed_as(x, &q)), scale(c.maybe_float("scale")?, &q)?);

    // In the order of `qk_matmul_output_mode`. A query that sees no key gives zeros.
    let stages = |products: Tensor, layout: &Layout| {
        let scores = products * &scale;
        let capped = if cap > 0.0 { (&scores / cap).tanh() * cap } else { scores.clone() };
        let masked = masks.apply(capped.clone(), layout);
        let weights = masked.softmax(-1);
        let weights = masks.hide_all(count).map_or(weights.clone(), |hidden| layout(&hidden).select(0.0, weights));
        [scores, capped, masked, weights]
    };
    if !c.wants(3) {
        let y = attend(&q, &k, &v, |products, layout| stages(products, layout)[3].clone())?;
        return Ok(vec![as_given(c, &y)?, keys, values]);
    }
    let group = if heads == shared { 1.into() } else { quotient(heads, c.size(shared)?.max(1)) };
    let [k, v] = [k, v].map(|x| x.repeat(&group, 1));
    let products = q.matmul(k.swapaxes(2, 3));
    let shape = shape_of(&products)?;
    let stages = stages(products.clone(), &|mask| mask.broadcast_to(shape));
    let stage = stages.get(c.int("qk_matmul_output_mode", 0)? as usize).cloned();
    Ok([as_given(c, &stages[3].matmul(v))?, keys, values].into_iter().chain(stage).collect())
}

fn linear(c: &Call) -> Result<Vec<Tensor>> {
    let rule = c.word("update_rule", &["gated_delta", "linear", "gated", "delta"])?;
    let (heads, shared) = (c.count("q_num_heads", None)?, c.count("kv_num_heads", None)?);
    ensure!(heads % shared == 0, Shape, "{heads} heads of queries cannot share {shared} of keys");
    let [batch, length, _] = lengths(&c[0])?;
    let split = |x: &Tensor, rows: usize| -> Result<Tensor> {
        let width = quotient(&lengths::<3>(x)?[2], shared * rows);
        Ok(x.reshape(dims![batch, length, shared, rows, width]))
    };
    let (q, k, v) = (split(&c[0], heads / shared)?, split(&c[1], 1)?, split(&c[2], 1)?);
    let decay = rule.contains("gated").then(|| split(c.needed(4)?, 1)).transpose()?;
    let rate = rule.contains("delta").then(|| c.needed(5).map(|rate| rate.expand_dims([3, 4]))).transpose()?;
    let (key_width, value_width) = (&lengths::<5>(&k)?[4], &lengths::<5>(&v)?[4]);
    let zeros = Tensor::zeros(dtype_of(&q)?, dims![batch, shared, key_width, value_width]);
    let (last, outputs) = nn::recur(length, &[c.input(3).cloned().unwrap_or(zeros)], |t, state| {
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
    let x = by_head(c, &c[0], "num_heads")?;
    let width = &lengths::<4>(&x)?[3];
    let turned = Some(c.int("rotary_embedding_dim", 0)?).filter(|&part| part > 0).map_or(width.clone(), Dim::from);
    let places = c.input(3).map(|places| within(c, places, &c[1], 0)).transpose()?;
    let tables = [1, 2].map(|input| places.as_ref().map_or(c[input].clone(), |places| c[input].take(places, 0)));
    as_given(c, &rotated(&x, tables, &turned, c.flag("interleaved", false)?)?)
}

/// `x`, which is by head, with the first `turned` elements of each row rotated in pairs. The cosines and the sines are
/// `[batch, sequence, pairs]`.
pub(super) fn rotated(x: &Tensor, tables: [Tensor; 2], turned: &Dim, interleaved: bool) -> Result<Tensor> {
    let ([batch, heads, length, _], half) = (lengths(x)?, quotient(turned, 2));
    let [cos, sin] = tables.map(|table| table.index(ix![.., None, .., ..&half]));
    let (a, b) = match interleaved {
        true => (x.index(ix![..., ..turned;2]), x.index(ix![..., Dim::from(1)..turned.clone();2])),
        false => (along(x, 3, ..&half), along(x, 3, &half..turned)),
    };
    let parts = [&cos * &a - &sin * &b, sin * a + cos * b];
    let rotated = Tensor::stack(parts, if interleaved { 4 } else { 3 }).reshape(dims![batch, heads, length, turned]);
    super::shape::concatenate(&[&rotated, &along(x, 3, turned.clone()..)], 3)
}
