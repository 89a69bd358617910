//! The layers into which ONNX Runtime's optimiser joins several operators. They are spelled out again, and fusion does the rest.

use super::elementwise::ACTIVATIONS;
use super::index::within;
use super::matrix::gemm;
use super::reduce::kept;
use super::window::convolve;
use super::{Call, Operator, axes, iota, lengths, one, several, shape_of};
use crate::error::{Result, ensure, error};
use crate::file::proto::{Attribute, Kind, Node};
use crate::read::Value;
use lanevm_graph::{Tensor, import, nn};
use lanevm_isa::DType;

pub(super) const OPERATORS: &[Operator] = &[
    one("Gelu", 1..=1, "", |c| Ok(c[0].gelu())),
    one("BiasGelu", 2..=2, "", |c| Ok(biased(&c[0], c.input(1))?.gelu())),
    one("FastGelu", 1..=2, "", |c| Ok(biased(&c[0], c.input(1))?.gelu_tanh())),
    one("QuickGelu", 1..=1, "alpha", |c| Ok(&c[0] * (&c[0] * c.float("alpha", 1.702)?).sigmoid())),
    one("FusedMatMul", 2..=2, "alpha transA transB transBatchA transBatchB", product),
    one("TransposeMatMul", 2..=2, "alpha transA transB", product),
    one(
        "FusedGemm",
        2..=3,
        "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
        fused_gemm,
    ),
    one(
        "FusedConv",
        2..=4,
        "activation activation_params auto_pad dilations group kernel_shape pads strides",
        fused_conv,
    ),
    several("SkipLayerNormalization", 3..=5, "epsilon", |c| skip_norm(c, true)),
    several("SkipSimplifiedLayerNormalization", 3..=4, "epsilon", |c| skip_norm(c, false)),
    several("EmbedLayerNormalization", 7..=9, "epsilon mask_index_type", |c| embed(c, c.input(8), |_, x| Ok(x)))
        .leaving_out(&[1, 4]),
];

/// The default of the norms here.
const EPSILON: f32 = 1e-12;

/// `x` plus `addend`, which must broadcast to it.
pub(super) fn biased(x: &Tensor, addend: Option<&Tensor>) -> Result<Tensor> {
    let shape = shape_of(x)?;
    Ok(addend.map_or(x.clone(), |addend| x + addend.broadcast_to(shape)))
}

/// A factor of `FusedMatMul`. With `batch`, its first axis moves behind the others of its stack. Its matrices are then
/// transposed if they are to be `turned`.
pub(crate) fn factor(x: &Tensor, batch: bool, turned: bool) -> Tensor {
    let rank = x.shape().map_or(0, <[_]>::len);
    let x = if batch && rank > 2 { x.transpose(axes((1..rank - 1).chain([0, rank - 1]))) } else { x.clone() };
    if turned && rank > 1 { x.swapaxes(-1, -2) } else { x }
}

fn product(c: &Call) -> Result<Tensor> {
    let pair = c.alike(0)?;
    let a = factor(pair[0], c.flag("transBatchA", false)?, c.flag("transA", false)?);
    let b = factor(&c.stored(pair[1]), c.flag("transBatchB", false)?, c.flag("transB", false)?);
    Ok(a.matmul(b) * c.float("alpha", 1.0)?)
}

/// `x` under the standard operator that the attribute `activation` names, with these attributes.
fn activated(c: &Call, x: Tensor, parameters: &[(&str, f64)]) -> Result<Tensor> {
    let Some(name) = c.attribute("activation", Kind::String)? else { return Ok(x) };
    let name = String::from_utf8_lossy(&name.text);
    match (&*name, parameters) {
        ("Tanh", _) => return Ok(x.tanh()),
        ("Clip", &[(_, least), (_, greatest)]) => return Ok(x.clip(least, greatest)),
        ("Clip", _) => return Err(error!(Invalid, "the activation `Clip` needs its two limits as parameters")),
        _ => {}
    }
    let operator = ACTIVATIONS.iter().find(|operator| operator.name == name);
    let operator = operator.ok_or_else(|| error!(Unsupported, "the activation `{name}` is not supported"))?;
    let attribute = |&(name, value): &(&str, f64)| Attribute {
        name: name.into(),
        float: Some(value as f32),
        ..Attribute::default()
    };
    let node = Node { attributes: parameters.iter().map(attribute).collect(), ..Node::default() };
    operator.apply(Call::new(c.scope, &node, vec![Value::from(x)]))?[0].tensor().cloned()
}

fn fused_gemm(c: &Call) -> Result<Tensor> {
    let mut parameters = Vec::new();
    for name in ["alpha", "beta", "gamma"] {
        parameters.extend(c.maybe_float(&format!("activation_{name}"))?.map(|value| (name, value)));
    }
    activated(c, gemm(c)?, &parameters)
}

fn fused_conv(c: &Call) -> Result<Tensor> {
    let sum = biased(&convolve(c, &c[0], &c.stored(&c[1]), c.input(2))?, c.input(3))?;
    let parameters = ["alpha", "beta"].into_iter().zip(c.floats("activation_params")?.unwrap_or_default());
    activated(c, sum, &parameters.collect::<Vec<_>>())
}

/// The norm of a sum, its mean, its inverse deviation, and the sum. Only a `centred` norm has a shift.
fn skip_norm(c: &Call, centred: bool) -> Result<Vec<Tensor>> {
    let sum = biased(&biased(&c[0], c.input(1))?, c.input(3 + usize::from(centred)))?;
    let (epsilon, last) = (c.float("epsilon", EPSILON)?, kept(&[c.axis(-1)?]));
    let (y, mean, spread) = if centred {
        (nn::layer_norm(&sum, 1, c.input(2), c.input(3), epsilon), sum.mean(last.clone()), sum.var(last, 0))
    } else {
        let spread = sum.square().mean(last);
        (nn::rms_norm(&sum, 1, c.input(2), epsilon), Tensor::zeros(DType::F32, shape_of(&spread)?), spread)
    };
    Ok(vec![y, mean, (spread + epsilon).rsqrt(), sum])
}

/// The norm of the embeddings' sum, the number of tokens in each row of the mask, and the sum. `real` gives the
/// numbers that elements of the input at a position stand for.
pub(super) fn embed(
    c: &Call,
    places: Option<&Tensor>,
    real: impl Fn(usize, Tensor) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let [batch, length] = lengths(&c[0])?;
    ensure!(c.input(1).is_some() == c.input(4).is_some(), Invalid, "segment ids and their embeddings go together");
    let rows = |ids: &Tensor, table: usize| -> Result<Tensor> {
        lengths::<2>(&c[table])?;
        real(table, c[table].take(within(c, ids, &c[table], 0)?, 0))
    };
    let places = places.cloned().unwrap_or_else(|| iota(length));
    let segments = c.input(1).map(|ids| rows(ids, 4)).transpose()?;
    let sum = biased(&biased(&rows(&c[0], 2)?, Some(&rows(&places, 3)?))?, segments.as_ref())?;
    let counts = match c.input(7) {
        Some(mask) => import::fit(mask, lengths::<2>(mask).map(|_| c.shape())?).equal(1).sum(1).astype(DType::I32),
        None => Tensor::zeros(DType::I32, [batch]),
    };
    let (weight, bias) = (real(5, c[5].clone())?, real(6, c[6].clone())?);
    Ok(vec![nn::layer_norm(&sum, 1, Some(&weight), Some(&bias), c.float("epsilon", EPSILON)?), counts, sum])
}
