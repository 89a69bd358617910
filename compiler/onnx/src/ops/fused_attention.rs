//! ONNX Runtime's own operators of attention. Arrays that are *by head* are `[batch, heads, sequence, width]`.

use super::attention::{attend, by_head, in_heads, joined_heads, rotated, scale};
use super::fused::biased;
use super::index::within;
use super::shape::parts;
use super::{Call, Operator, along, iota, lengths, one, oriented, ranked, several, shape_of, typed_as};
use crate::error::{Result, ensure, fail};
use lanevm_graph::import::{self, equal, greater, quotient};
use lanevm_graph::nn::{self, Layout};
use lanevm_graph::{Axes, Dim, Pad, Subscript, Tensor, dims};
use lanevm_isa::{DType, RedOp};

pub(super) const OPERATORS: &[Operator] = &[
    several(
        "Attention",
        2..=7,
        "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale \
         unidirectional",
        |c| {
            let projected = biased(&c[0].matmul(c.stored(&c[1])), c.input(2))?;
            attend_projected(c, &projected, c.input(3), c.input(4), c.input(5))
        },
    ),
    several("MultiHeadAttention", 1..=10, "mask_filter_value num_heads scale unidirectional", multi_head),
    several(
        "GroupQueryAttention",
        7..=12,
        "causal do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale smooth_softmax \
         softcap",
        group_query,
    )
    .leaving_out(&[1, 2, 3, 4]),
    one("RotaryEmbedding", 4..=4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary),
];

/// `Attention` and `QAttention` from their `projected` input on, which has the queries, the keys and the values side by
/// side. It gives their output and their present state.
pub(super) fn attend_projected(
    c: &Call,
    projected: &Tensor,
    mask: Option<&Tensor>,
    past: Option<&Tensor>,
    bias: Option<&Tensor>,
) -> Result<Vec<Tensor>> {
    for name in ["do_rotary", "past_present_share_buffer"] {
        ensure!(!c.flag(name, false)?, Unsupported, "`{name}` is not supported");
    }
    let (heads, [.., width]) = (c.count("num_heads", None)?, lengths::<3>(projected)?);
    let widths = match c.ints("qkv_hidden_sizes")?.filter(|sizes| !sizes.is_empty()) {
        Some(_) => c.counts("qkv_hidden_sizes", 3, 1)?.into_iter().map(Dim::from).collect(),
        None => vec![quotient(width, 3); 3],
    };
    let split = parts(projected, 2, &widths)?;
    let [q, k, v] = [0, 1, 2].map(|part| in_heads(&split[part], heads));
    past.map(lengths::<5>).transpose()?;
    let past = past.map(|past| parts(past, 0, &dims![1, 1])).transpose()?;
    let past = past.map(|both| [both[0].squeeze(0), both[1].squeeze(0)]);
    let [y, keys, values, _] = padded_attention(c, [q?, k?, v?], past, mask, bias)?;
    Ok(vec![y, Tensor::stack([keys, values], 0)])
}

fn multi_head(c: &Call) -> Result<Vec<Tensor>> {
    ensure!(c.input(8).or(c.input(9)).is_none(), Unsupported, "a cache that beams share is not supported");
    let heads = c.count("num_heads", None)?;
    // Packed inputs are `[batch, sequence, heads, parts, width]`.
    let packed = |x: &Tensor, part: usize| lengths::<5>(x).map(|_| along(x, 3, part).swapaxes(1, 2));
    let own = |x: &Tensor| by_head(c, x, "num_heads");
    let [mut q, mut k, mut v] = match (c.input(1), c.input(2)) {
        (None, _) => [packed(&c[0], 0)?, packed(&c[0], 1)?, packed(&c[0], 2)?],
        (Some(both), None) => [own(&c[0])?, packed(both, 0)?, packed(both, 1)?],
        (Some(k), Some(v)) => [own(&c[0])?, own(k)?, own(v)?],
    };
    if let Some(bias) = c.input(3) {
        let widths =
            [&q, &k, &v].map(|x| Ok(&lengths::<4>(x)?[3] * heads)).into_iter().collect::<Result<Vec<Dim>>>()?;
        lengths::<1>(bias)?;
        // Keys and values that come by head are a cache, which has had its bias.
        let count = if c.input(1).and_then(Tensor::shape).is_some_and(|shape| shape.len() == 4) { 1 } else { 3 };
        for (x, bias) in [&mut q, &mut k, &mut v].into_iter().zip(parts(bias, 0, &widths)?).take(count) {
            *x = biased(x, Some(&bias.reshape(dims![heads, 1, -1])))?;
        }
    }
    Ok(padded_attention(c, [q, k, v], past_state(c, 6)?, c.input(4), c.input(5))?.into())
}

/// The past keys and values, which are the inputs from `first` on.
fn past_state(c: &Call, first: usize) -> Result<Option<[Tensor; 2]>> {
    let (keys, values) = (c.input(first).cloned(), c.input(first + 1).cloned());
    ensure!(keys.is_some() == values.is_some(), Invalid, "past keys and past values go together");
    Ok(keys.zip(values).map(Into::into))
}

/// Which of `count` keys are no padding, in a shape that broadcasts to `[batch, heads, queries, keys]`.
fn unpadded(mask: &Tensor, batch: &Dim, count: &Dim) -> Result<Tensor> {
    let bound = |part: &Tensor| oriented(part, 0, 4);
    Ok(match shape_of(mask)? {
        [length] if equal(length, batch) != Some(false) => iota(count).less(bound(mask)),
        // The lengths are followed by offsets, which only a GPU needs.
        [length] if equal(length, batch * 3 + 2) == Some(true) => iota(count).less(bound(&nn::leading(mask, 0, batch))),
        [_] => {
            let bounds = parts(mask, 0, &dims![batch, batch])?;
            iota(count).less(bound(&bounds[0])) & iota(count).greater_equal(bound(&bounds[1]))
        }
        [_, _] => mask.greater(0).expand_dims([1, 2]),
        [_, _, _] => mask.greater(0).expand_dims(1),
        _ => fail!(Unsupported, "a mask must have rank 1, 2 or 3, not {mask:?}"),
    })
}

/// The output, all the keys, all the values, and the scores. The operands are by head.
fn padded_attention(
    c: &Call,
    [q, k, v]: [Tensor; 3],
    past: Option<[Tensor; 2]>,
    mask: Option<&Tensor>,
    bias: Option<&Tensor>,
) -> Result<[Tensor; 4]> {
    let first = past.as_ref().map_or(Ok(0.into()), |[keys, _]| lengths::<4>(keys).map(|shape| shape[2].clone()))?;
    let [keys, values] = match past {
        Some([keys, values]) => [Tensor::concatenate([keys, k], 2), Tensor::concatenate([values, v], 2)],
        None => [k, v],
    };
    let ([batch, _, queries, _], [_, _, count, _]) = (lengths(&q)?, lengths(&keys)?);
    let (scale, filter) =
        (scale(c.maybe_float("scale")?.filter(|&own| own != 0.0), &q)?, c.float("mask_filter_value", -1e4)?);
    let padding = mask.map(|mask| unpadded(mask, batch, count)).transpose()?;
    let padding = padding.map(|kept| kept.select(typed_as(&0.0.into(), &q), filter));
    // The last query sees every key, even those that did not come as a past.
    let latest = iota(queries).equal(queries - 1).select(count, iota(queries) + first).expand_dims(1);
    let latest = c.flag("unidirectional", false)?.then_some(latest);
    let scores = |products: Tensor, layout: &Layout| {
        let scores = padding.iter().chain(bias).fold(products * &scale, |scores, mask| scores + layout(mask));
        let in_time = latest.as_ref().map(|latest| layout(&iota(count)).less_equal(layout(latest)));
        in_time.map_or(scores.clone(), |in_time| in_time.select(scores, typed_as(&f64::from(f32::MIN).into(), &q)))
    };
    let y = attend(&q, &keys, &values, |products, layout| scores(products, layout).softmax(-1))?;
    let whole = if c.wants(3) { scores(q.matmul(keys.swapaxes(2, 3)), &Tensor::clone) } else { y.clone() };
    Ok([joined_heads(&y)?, keys.clone(), values, whole])
}

/// `x`, which is by head, turned by the rows `places` of the tables that are the inputs from `first` on.
fn at_places(
    c: &Call,
    x: &Tensor,
    places: &Tensor,
    first: usize,
    turned: Option<Dim>,
    interleaved: bool,
) -> Result<Tensor> {
    let (cos, sin) = (c.needed(first)?, c.needed(first + 1)?);
    let turned = turned.unwrap_or(&lengths::<2>(cos)?[1] * 2);
    let [cos, sin] = [cos, sin].map(|table| within(c, places, table, 0).map(|places| table.take(places, 0)));
    rotated(x, [cos?, sin?], &turned, interleaved)
}

fn rotary(c: &Call) -> Result<Tensor> {
    let given = Some(c.int("rotary_embedding_dim", 0)?).filter(|&part| part > 0).map(Dim::from);
    let x = match shape_of(&c[0])? {
        [_, _, width] if c.int("num_heads", 0)? == 0 => {
            in_heads(&c[0], c.size(&quotient(width, c.size(&lengths::<2>(&c[2])?[1])?.max(1) * 2))?.max(1))?
        }
        _ => by_head(c, &c[0], "num_heads")?,
    };
    let [_, _, length, width] = lengths(&x)?;
    // One position is that of the first token.
    let places = if shape_of(&c[1])?.len() < 2 { c[1].reshape([1, 1]) + iota(length) } else { c[1].clone() };
    let y = at_places(c, &x, &places, 2, Some(given.unwrap_or(width.clone())), c.flag("interleaved", false)?)?;
    if c.rank() == 4 { Ok(y) } else { joined_heads(&y) }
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

fn group_query(c: &Call) -> Result<Vec<Tensor>> {
    let ([mut q, mut k, v], past) = (grouped_operands(c)?, past_state(c, 3)?);
    let ([batch, _, length, _], total) = (lengths(&q)?.clone(), c.dim(&c[6])?);
    let stored = past.as_ref().map_or(Ok(0.into()), |[keys, _]| lengths::<4>(keys).map(|shape| shape[2].clone()))?;

    // A first prompt starts at 0, and may end with padding. Otherwise the new tokens are the last of each sequence.
    let ends = c[5].astype(DType::I64).reshape([&batch]) + 1;
    let is_first = Tensor::from(&total - &length).equal(0);
    let starts = is_first.select(0, &ends - &length);
    let message = format!("{}: `seqlens_k` does not suit the past and `total_sequence_length`", c.title());
    let fits = starts.greater_equal(0) & starts.less_equal(&stored) & ends.greater(0) & ends.less_equal(&total);
    let starts = import::required(&starts, &fits, &message);
    let places = starts.expand_dims(1) + iota(&length);
    if c.flag("do_rotary", false)? {
        let given = c.input(9).map(|ids| is_first.select(along(&ids.ravel(), 0, ..1) + iota(&length), ids));
        let (places, interleaved) = (given.as_ref().unwrap_or(&places), c.flag("rotary_interleaved", false)?);
        (q, k) = (at_places(c, &q, places, 7, None, interleaved)?, at_places(c, &k, places, 7, None, interleaved)?);
    }
    let capacity = greater(&total, stored);
    let present = |part: usize, new| appended(past.as_ref().map(|past| &past[part]), new, &starts, &capacity);
    let present = [present(0, &k)?, present(1, &v)?];
    let [keys, values] = present.each_ref().map(|cache| nn::leading(cache, 2, &total));

    let (places, last) = (places.expand_dims([1, 3]), oriented(&ends, 0, 4) - 1);
    let latest = if c.flag("causal", true)? { places.minimum(last) } else { last };
    let window = c.int("local_window_size", -1)?;
    let earliest = (window >= 0).then(|| &latest - (window - 1));
    let bias = c.input(10).map(|bias| ranked(bias, 4).map(|_| nn::leading(bias, 3, &total))).transpose()?;
    let sink = c.input(11).map(|sink| sink.reshape([-1, 1, 1]));
    let sink = sink.or((c.int("smooth_softmax", 0)? == 1).then(|| typed_as(&0.0.into(), &q)));
    let (scale, cap) = (scale(c.maybe_float("scale")?.filter(|&own| own != 0.0), &q)?, c.float("softcap", 0.0)?);
    let stages = |products: Tensor, layout: &Layout| {
        let scores = products * &scale;
        let scores = if cap > 0.0 { (&scores / cap).tanh() * cap } else { scores };
        let scores = bias.as_ref().map_or(scores.clone(), |bias| scores + layout(bias));
        let key = layout(&iota(&total));
        let seen = key.less_equal(layout(&latest));
        let seen = earliest.as_ref().map_or(seen.clone(), |earliest| seen & key.greater_equal(layout(earliest)));
        let masked = seen.select(&scores, f64::NEG_INFINITY);
        let weights = sink.as_ref().map_or_else(|| masked.softmax(-1), |sink| softmax_beside(&masked, &layout(sink)));
        [seen.select(scores, 0.0), weights]
    };
    let y = attend(&q, &keys, &values, |products, layout| stages(products, layout)[1].clone())?;
    let mut results = vec![joined_heads(&y)?];
    results.extend(present);
    if let (true, stage @ 1..=2) = (c.wants(3), c.int("qk_output", 0)?) {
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
