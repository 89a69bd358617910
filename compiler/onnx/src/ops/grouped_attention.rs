//! `GroupQueryAttention`, which also keeps a decoder's cache. Arrays are `[batch, heads, sequence, width]`.

use super::attention::{attend, in_heads, joined_heads, scale};
use super::fused_attention::{at_places, past_state};
use super::shape::parts;
use super::{Call, along, iota, lengths, oriented, ranked, typed_as};
use crate::error::{Result, ensure, error};
use lanevm_graph::import::{self, greater};
use lanevm_graph::nn::{self, Layout};
use lanevm_graph::{Axes, Dim, Pad, Subscript, Tensor, dims};
use lanevm_isa::{DType, RedOp};

pub(super) const ATTRIBUTES: &str = "causal do_rotary k_quant_type kv_num_heads local_window_size num_heads qk_norm_epsilon \
    qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type";

/// The positions of the new tokens in each sequence of the batch.
struct Step {
    starts: Tensor,
    ends: Tensor,
}

/// The keys and the values.
struct Cache {
    /// Those that the next step gets.
    present: [Tensor; 2],
    /// Those that this step attends to.
    attended: [Tensor; 2],
    /// The position in its sequence of each of those, along the last axis. One that is not filled is beyond the end.
    places: Tensor,
}

impl Cache {
    /// A cache with a row for each position, of which the longest sequence has `total`.
    fn whole(past: Option<[Tensor; 2]>, new: [&Tensor; 2], step: &Step, total: &Dim, stored: &Dim) -> Result<Cache> {
        let capacity = greater(total, stored);
        let present = |part: usize| appended(past.as_ref().map(|past| &past[part]), new[part], &step.starts, &capacity);
        let present = [present(0)?, present(1)?];
        Ok(Cache { attended: present.each_ref().map(|all| nn::leading(all, 2, total)), present, places: iota(total) })
    }

    /// A cache that keeps its size. When it is full, it drops all that a later `window` cannot reach.
    fn sliding(c: &Call, past: [Tensor; 2], new: [&Tensor; 2], step: &Step, window: i64) -> Result<Cache> {
        ensure!(
            window > 0 && c.input(10).is_none(),
            Unsupported,
            "a sliding cache needs a window, and can have no bias"
        );
        let (capacity, length) = (&lengths::<4>(&past[0])?[2], &lengths::<4>(new[0])?[2]);
        let dropped = Tensor::from(capacity) - (window - 1);
        let dropped = c.provided(&dropped.maximum(1), &dropped.greater(0), "the cache is shorter than the window");
        let first_kept =
            |count: &Tensor| ((count - capacity).maximum(0) + &dropped - 1).floor_divide(&dropped) * &dropped;
        let [starts, ends] = [&step.starts, &step.ends].map(|bounds| bounds.expand_dims(1));
        let (before, after) = (first_kept(&starts) + iota(capacity), first_kept(&ends) + iota(capacity));
        let is_filled = before.less(&starts);
        let attended = [0, 1]
            .map(|part| Tensor::concatenate([&is_filled.expand_dims([1, 3]).select(&past[part], 0.0), new[part]], 2));
        let rows = after.less(&starts).select(&after - first_kept(&starts), &after - &starts + capacity);
        let [rows, is_kept] = [rows.clip(0, capacity + length - 1), after.less(&ends)].map(|x| x.expand_dims([1, 3]));
        let present = attended.each_ref().map(|all| is_kept.select(all.take_along_axis(&rows, 2), 0.0));
        let places = Tensor::concatenate([is_filled.select(before, &ends), starts + iota(length)], 1);
        Ok(Cache { present, attended, places: places.expand_dims([1, 2]) })
    }
}

/// A cache of `capacity` positions, with the past of each batch up to its `starts`, then `new`, and then zeros.
fn appended(past: Option<&Tensor>, new: &Tensor, starts: &Tensor, capacity: &Dim) -> Result<Tensor> {
    let [batch, heads, length, width] = lengths(new)?;
    let shape = dims![batch, heads, capacity, width];
    let kept = match past {
        Some(past) => {
            let widths = [dims![0, 0], dims![0, 0], dims![0, capacity - &lengths::<4>(past)?[2]], dims![0, 0]];
            let padded = import::fit(&past.pad(widths, Pad::Constant(0.into())), &shape);
            oriented(&iota(capacity), 2, 4).less(oriented(starts, 0, 4)).select(padded, 0.0)
        }
        None => typed_as(&0.0.into(), new).broadcast_to(shape),
    };
    let place = |length: &Dim, axis: usize| oriented(&iota(length), axis, 3);
    let places = [place(batch, 0), place(heads, 1), oriented(starts, 0, 3) + place(length, 2)];
    Ok(kept.scatter(places.map(Subscript::from), new))
}

/// The queries, keys and values of `GroupQueryAttention` by head. Its first input may have them all.
fn grouped_operands(c: &Call) -> Result<[Tensor; 3]> {
    let (heads, shared) = (c.count("num_heads", None)?, c.count("kv_num_heads", None)?);
    ensure!(heads % shared == 0, Shape, "{heads} heads of queries cannot share {shared} of keys");
    if let Some(k) = c.input(1) {
        return Ok([in_heads(&c[0], heads)?, in_heads(k, shared)?, in_heads(c.needed(2)?, shared)?]);
    }
    let all = parts(&in_heads(&c[0], heads + 2 * shared)?, 1, &dims![heads, shared, shared])?;
    Ok([0, 1, 2].map(|part| all[part].clone()))
}

pub(super) fn group_query(c: &Call) -> Result<Vec<Tensor>> {
    for name in ["k_quant_type", "v_quant_type"] {
        c.word(name, &["NONE"])?;
    }
    let (slides, window) = (c.flag("sliding_window_cache", false)?, c.int("local_window_size", -1)?);
    let ([mut q, mut k, v], past) = (grouped_operands(c)?, past_state(c, 3)?);
    let ([batch, _, length, _], total) = (lengths(&q)?.clone(), c.dim(&c[6])?);
    let stored = past.as_ref().map_or(Ok(0.into()), |[keys, _]| lengths::<4>(keys).map(|shape| shape[2].clone()))?;

    // A first prompt starts at 0, and may end with padding. Otherwise the new tokens are the last of each sequence.
    let ends = c[5].astype(DType::I64).reshape([&batch]) + 1;
    let is_first = Tensor::from(&total - &length).equal(0);
    let starts = is_first.select(0, &ends - &length);
    let message = format!("{}: `seqlens_k` does not suit the past and `total_sequence_length`", c.title());
    let fits =
        starts.greater_equal(0) & (starts.less_equal(&stored) | slides) & ends.greater(0) & ends.less_equal(&total);
    let starts = import::required(&starts, &fits, &message);
    let places = starts.expand_dims(1) + iota(&length);
    if c.flag("do_rotary", false)? {
        let given = c.input(9).map(|ids| is_first.select(along(&ids.ravel(), 0, ..1) + iota(&length), ids));
        let (places, interleaved) = (given.as_ref().unwrap_or(&places), c.flag("rotary_interleaved", false)?);
        (q, k) = (at_places(c, &q, places, 7, None, interleaved)?, at_places(c, &k, places, 7, None, interleaved)?);
    }
    let (places, last) = (places.expand_dims([1, 3]), oriented(&ends, 0, 4) - 1);
    let step = Step { starts, ends };
    let Cache { present, attended: [keys, values], places: key_places } = if slides {
        Cache::sliding(
            c,
            past.ok_or_else(|| error!(Invalid, "a sliding cache needs a past"))?,
            [&k, &v],
            &step,
            window,
        )?
    } else {
        Cache::whole(past, [&k, &v], &step, &total, &stored)?
    };

    let latest = if c.flag("causal", true)? { places.minimum(last) } else { last };
    let earliest = (window >= 0).then(|| &latest - (window - 1));
    let bias = c.input(10).map(|bias| ranked(bias, 4).map(|_| nn::leading(bias, 3, &total))).transpose()?;
    let sink = c.input(11).map(|sink| sink.reshape([-1, 1, 1]));
    let sink = sink.or((c.int("smooth_softmax", 0)? == 1).then(|| typed_as(&0.0.into(), &q)));
    let (scale, cap) = (scale(c.maybe_float("scale")?.filter(|&own| own != 0.0), &q)?, c.float("softcap", 0.0)?);
    let stages = |products: Tensor, layout: &Layout| {
        let scores = products * &scale;
        let scores = if cap > 0.0 { (&scores / cap).tanh() * cap } else { scores };
        let scores = bias.as_ref().map_or(scores.clone(), |bias| scores + layout(bias));
        let key = layout(&key_places);
        let seen = key.less_equal(layout(&latest));
        let seen = earliest.as_ref().map_or(seen.clone(), |earliest| seen & key.greater_equal(layout(earliest)));
        let masked = seen.select(&scores, f64::NEG_INFINITY);
        let weights = sink.as_ref().map_or_else(|| masked.softmax(-1), |sink| softmax_beside(&masked, &layout(sink)));
        [seen.select(scores, 0.0), weights]
    };
    let y = attend(&q, &keys, &values, |products, layout| stages(products, layout)[1].clone())?;
    let mut results = vec![joined_heads(&y)?];
    results.extend(present);
    if let (true, stage @ 1..=2) = (c.wants(3) && !slides, c.int("qk_output", 0)?) {
        let group = c.count("num_heads", None)? / c.count("kv_num_heads", None)?;
        let products = q.matmul(keys.repeat(group, 1).swapaxes(2, 3));
        results.push(stages(products, &Tensor::clone)[stage as usize - 1].clone());
    }
    Ok(results)
}

/// The softmax of `scores` and one more score, `sink`, whose own weight is dropped.
fn softmax_beside(scores: &Tensor, sink: &Tensor) -> Tensor {
    let Some(shape) = scores.shape() else { return scores.clone() };
    let last = shape.len() - 1;
    let sink = import::extreme(&sink.broadcast_to(shape), RedOp::Max, &[last]);
    let peak = import::extreme(scores, RedOp::Max, &[last]).maximum(&sink);
    let weights = (scores - &peak).exp();
    &weights / (weights.sum(Axes::keep(-1)) + (sink - peak).exp())
}
