//! The operators, in a table for each family. A row has the name, the number of inputs, the attributes and the meaning.

mod attention;
mod branch;
mod call;
mod carried;
mod control;
mod create;
mod detect;
mod elementwise;
mod fused;
mod fused_attention;
mod grouped_attention;
mod half;
mod index;
mod loss;
mod matrix;
mod ml;
mod narrow;
mod normalise;
mod open_ended;
mod packed;
mod quantised;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod sample;
mod sequence;
mod shape;
mod signal;
mod window;

pub(crate) use attention::attend;
pub(crate) use call::Call;
pub(crate) use fused::factor;
pub(crate) use packed::Packed;
pub(crate) use random::is_random;

use crate::error::{Result, ensure, error};
use crate::file::proto::Node;
use crate::model::is_standard;
use crate::read::Value;
use lanevm_graph::{Axes, Dim, Subscript, Tensor, import};
use lanevm_isa::{DType, Type};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// A heading of the manual's table, and its operators.
type Family = (&'static str, &'static [Operator]);

/// The standard domain has an empty name.
const DOMAINS: [(&str, &[Family]); 3] = [("", STANDARD), ("ai.onnx.ml", ML), ("com.microsoft", MICROSOFT)];

const ML: &[Family] = &[
    ("Trees", ml::TREES),
    ("Linear models", ml::LINEAR),
    ("Support vector machines", ml::SUPPORT_VECTORS),
    ("Features", ml::FEATURES),
];

const MICROSOFT: &[Family] = &[
    ("Fused layers", fused::OPERATORS),
    ("Attention", fused_attention::OPERATORS),
    ("Quantised embeddings", narrow::OPERATORS),
    ("Quantisation", quantised::CONTRIBUTED),
    ("Quantised recurrence", recurrent::QUANTISED),
];

const STANDARD: &[Family] = &[
    ("Arithmetic", elementwise::ARITHMETIC),
    ("Math", elementwise::MATH),
    ("Logic and casts", elementwise::LOGIC),
    ("Activations", elementwise::ACTIVATIONS),
    ("Creation", create::OPERATORS),
    ("Random numbers", random::OPERATORS),
    ("Shapes", shape::OPERATORS),
    ("Indices", index::OPERATORS),
    ("Reductions and order", reduce::OPERATORS),
    ("Matrices", matrix::OPERATORS),
    ("Convolution and pooling", window::OPERATORS),
    ("Normalisation", normalise::OPERATORS),
    ("Attention", attention::OPERATORS),
    ("Recurrent layers", recurrent::OPERATORS),
    ("Resizing", resize::OPERATORS),
    ("Sampling", sample::OPERATORS),
    ("Detection", detect::OPERATORS),
    ("Signals", signal::OPERATORS),
    ("Text", ml::TEXT),
    ("Losses", loss::OPERATORS),
    ("Quantisation", quantised::OPERATORS),
    ("Control flow", control::OPERATORS),
    ("Sequences and optionals", sequence::OPERATORS),
];

/// As the most inputs of an operator: no limit.
const ANY: usize = usize::MAX;

pub(crate) struct Operator {
    pub name: &'static str,
    inputs: RangeInclusive<usize>,
    /// The positions of the inputs that may be left out, though a later one may not.
    optional: &'static [usize],
    /// Those of all its versions, between spaces. A node that has another is refused.
    pub attributes: &'static str,
    meaning: Meaning,
}

enum Meaning {
    One(fn(&Call) -> Result<Tensor>),
    Several(fn(&Call) -> Result<Vec<Tensor>>),
    /// Inputs and results need not be tensors.
    Values(fn(&Call) -> Result<Vec<Value>>),
}

macro_rules! rows {
    ($($constructor:ident: $variant:ident -> $result:ty;)*) => {$(
        const fn $constructor(
            name: &'static str,
            inputs: RangeInclusive<usize>,
            attributes: &'static str,
            meaning: fn(&Call) -> Result<$result>,
        ) -> Operator {
            Operator { name, inputs, optional: &[], attributes, meaning: Meaning::$variant(meaning) }
        }
    )*};
}

rows! {
    one: One -> Tensor;
    several: Several -> Vec<Tensor>;
    values: Values -> Vec<Value>;
}

impl Operator {
    const fn leaving_out(self, optional: &'static [usize]) -> Operator {
        Operator { optional, ..self }
    }

    pub fn apply(&self, mut call: Call) -> Result<Vec<Value>> {
        let (count, least) = (call.inputs.len(), *self.inputs.start());
        ensure!(self.inputs.contains(&count), Invalid, "it cannot have {count} inputs");
        if !matches!(self.meaning, Meaning::Values(_)) {
            let needed = |(position, input): &(usize, &Value)| {
                (*position < least && !self.optional.contains(position)) || !matches!(input, Value::Absent)
            };
            for (position, input) in call.inputs.iter().enumerate().filter(needed) {
                ensure!(!matches!(input, Value::Absent), Invalid, "input {} is missing", position + 1);
                input.tensor()?;
            }
            quantised::check_parameters(self.name, &call)?;
            half::widen_inputs(self, &mut call);
        }
        let typed = |results: Vec<Tensor>| {
            results.into_iter().enumerate().map(|(output, x)| half::result(self, &call, output, x)).collect()
        };
        let results: Vec<Value> = match self.meaning {
            Meaning::One(meaning) => typed(vec![meaning(&call)?]),
            Meaning::Several(meaning) => typed(meaning(&call)?),
            Meaning::Values(meaning) => meaning(&call)?,
        };
        results.into_iter().map(|result| narrow::result(self, &call, result)).collect()
    }
}

pub(crate) fn find(node: &Node) -> Option<&'static Operator> {
    named(if is_standard(&node.domain) { "" } else { &node.domain }, &node.operator)
}

fn named(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<(usize, &str), &Operator>> = LazyLock::new(|| {
        let rows = |(number, (_, families)): (usize, (_, &'static [Family]))| {
            families.iter().flat_map(|family| family.1).map(move |row| ((number, row.name), row))
        };
        DOMAINS.into_iter().enumerate().flat_map(rows).collect()
    });
    // The standard domain's empty name is not compared: at its dangling address, `memcmp` takes a hundred times as long.
    let number = if domain.is_empty() { 0 } else { DOMAINS.iter().position(|own| own.0 == domain)? };
    BY_NAME.get(&(number, name)).copied()
}

/// Each family, with its domain.
fn families() -> impl Iterator<Item = (&'static str, &'static Family)> {
    DOMAINS.into_iter().flat_map(|(domain, families)| families.iter().map(move |family| (domain, family)))
}

/// The supported operators, as a Markdown table.
pub fn reference() -> String {
    let row = |(domain, (family, operators)): (&str, &Family)| {
        let mut names: Vec<&str> = operators.iter().map(|operator| operator.name).collect();
        names.sort_unstable();
        let domain = if domain.is_empty() { String::new() } else { format!(" (`{domain}`)") };
        format!("| {family}{domain} | {} |\n", names.join(", "))
    };
    ["| Family | Operators |\n|---|---|\n".into()].into_iter().chain(families().map(row)).collect()
}

/// The lengths of `x`, or the error that it carries.
pub(crate) fn shape_of(x: &Tensor) -> Result<&[Dim]> {
    import::error(x).map_or(Ok(x.shape().unwrap_or_default()), |error| Err(error.into()))
}

/// The element type of `x`, or the error that it carries.
pub(crate) fn dtype_of(x: &Tensor) -> Result<DType> {
    shape_of(x).map(|_| x.dtype().unwrap_or(DType::Bool))
}

/// The lengths of `x`, which must have rank `N`.
fn lengths<const N: usize>(x: &Tensor) -> Result<&[Dim; N]> {
    shape_of(x)?.try_into().map_err(|_| error!(Shape, "rank {N} is needed, not {x:?}"))
}

/// The lengths of `x`, which must have at least this rank.
fn ranked(x: &Tensor, rank: usize) -> Result<&[Dim]> {
    let shape = shape_of(x)?;
    ensure!(shape.len() >= rank, Shape, "rank {rank} or more is needed, not {x:?}");
    Ok(shape)
}

/// The position of `axis`, which counts from the end if it is negative.
fn position(axis: i64, rank: usize) -> Result<usize> {
    let found = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&found| found < rank);
    found.ok_or_else(|| error!(Shape, "axis {axis} is out of range for rank {rank}"))
}

/// The positions of `axes`, which must differ.
fn positions(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    ensure!(axes.len() <= lanevm_isa::MAX_RANK, Shape, "{} axes are more than a tensor has", axes.len());
    let found = axes.iter().map(|&axis| position(axis, rank)).collect::<Result<Vec<usize>>>()?;
    ensure!((0..found.len()).all(|at| !found[..at].contains(&found[at])), Shape, "the axes {axes:?} repeat");
    Ok(found)
}

fn axes(list: impl IntoIterator<Item = usize>) -> Axes {
    list.into_iter().map(usize::cast_signed).collect::<Vec<isize>>()[..].into()
}

/// `x` under one subscript along `axis`.
fn along(x: &Tensor, axis: usize, subscript: impl Into<Subscript>) -> Tensor {
    x.index(std::iter::repeat_n(Subscript::from(..), axis).chain([subscript.into()]))
}

/// The vector `x` along `axis` of a shape of this rank, for broadcasting.
fn oriented(x: &Tensor, axis: usize, rank: usize) -> Tensor {
    x.expand_dims(axes((0..rank).filter(|&own| own != axis)))
}

/// 0, 1, 2 and so on below `length`.
fn iota(length: impl Into<Dim>) -> Tensor {
    Tensor::arange(0, length.into(), 1)
}

fn is_real(dtype: DType) -> bool {
    Type::from(dtype).is_float() || Type::from(dtype).is_half()
}

/// `x` in the type of `model`.
fn typed_as(x: &Tensor, model: &Tensor) -> Tensor {
    model.dtype().map_or_else(|| model.clone(), |dtype| x.astype(dtype))
}
