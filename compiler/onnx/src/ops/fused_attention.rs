//! ONNX Runtime's own operators of attention. Arrays that are *by head* are `[batch, heads, sequence, width]`.

use super::attention::{attend, by_head, in_heads, joined_heads, rotated, scale};
use super::fused::biased;
use super::index::within;
use super::shape::parts;
use super::{Call, Operator, along, grouped_attention, iota, lengths, one, oriented, several, shape_of, typed_as};
use crate::error::{Result, ensure, fail};
use lanevm_graph::import::{equal, quotient};
use lanevm_graph::nn::{self, Layout};
use lanevm_graph::{Dim, Tensor, dims};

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
    several("GroupQueryAttention", 7..=14, grouped_attention::ATTRIBUTES, grouped_attention::group_query)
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
pub(super) fn past_state(c: &Call, first: usize) -> Result<Option<[Tensor; 2]>> {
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
pub(super) fn at_places(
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
