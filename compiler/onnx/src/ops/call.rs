//! One node as an operator sees it: inputs, attributes, and values that must be known before a launch.

use super::{position, shape_of};
use crate::error::{Result, ensure, error, fail};
use crate::file::proto::{Attribute, Graph, Kind, Node};
use crate::file::{Narrow, dtype};
use crate::model::title;
use crate::read::{Scope, Value};
use lanevm_graph::{Dim, Tensor};
use lanevm_isa::{DType, Data, Scalar};
use std::ops::Index;

/// Above any real count in an attribute, and small enough that a product of two does not overflow.
const MAX_COUNT: i64 = 1 << 30;

/// The operators whose code gains so much from knowing their sizes that small inputs which give those are compiled in.
const BEST_KNOWN: &str = "AffineGrid CenterCropPad Col2Im DFT MaxUnpool MelWeightMatrix Resize SplitToSequence STFT";

pub(crate) struct Call<'a> {
    pub scope: &'a Scope<'a>,
    node: &'a Node,
    pub inputs: Vec<Value>,
    /// The element type that each input has in the model. Half floats may have been [widened](super::half) since.
    pub declared: Vec<Option<DType>>,
}

/// An input that the operator's row requires.
impl Index<usize> for Call<'_> {
    type Output = Tensor;

    fn index(&self, position: usize) -> &Tensor {
        self.input(position).expect("the required inputs are checked before an operator is applied")
    }
}

impl<'a> Call<'a> {
    /// `x` as a weight: written out if it is one number repeated, while there is room.
    pub fn stored(&self, x: &Tensor) -> Tensor {
        lanevm_graph::import::stored(x, &self.scope.facts.room)
    }

    pub fn new(scope: &'a Scope<'a>, node: &'a Node, inputs: Vec<Value>) -> Call<'a> {
        let declared = inputs.iter().map(|input| input.tensor().ok()?.dtype());
        Call { scope, node, declared: declared.collect(), inputs }
    }

    /// The name of its operator.
    pub fn operator(&self) -> &'a str {
        &self.node.operator
    }

    /// The call whose first result is the input at `position`, if that is an operator of the same graph.
    pub fn maker(&self, position: usize) -> Option<Call<'a>> {
        let name = self.node.inputs.get(position).filter(|_| !self.scope.shadows)?;
        let node = self.scope.maker(name).filter(|node| node.outputs[0] == *name && super::find(node).is_some())?;
        let inputs = node.inputs.iter().map(|name| self.scope.get(name).ok().cloned()).collect::<Option<_>>()?;
        Some(Call::new(self.scope, node, inputs))
    }

    /// Its first result, were `x` its input at `position`.
    pub fn again(&self, position: usize, x: &Tensor) -> Result<Tensor> {
        let mut inputs = self.inputs.clone();
        inputs[position] = x.clone().into();
        self.first_result(super::find(self.node), inputs)
    }

    /// The first result of the standard operator `name` for the input `x`, with this node's attributes.
    pub fn as_standard(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        self.first_result(super::named("", name), vec![x.clone().into()])
    }

    fn first_result(&self, operator: Option<&super::Operator>, inputs: Vec<Value>) -> Result<Tensor> {
        let results = Call::required("the operator", operator)?.apply(Call::new(self.scope, self.node, inputs))?;
        Call::required("a result", results.first())?.tensor().cloned()
    }

    /// The input at `position` as the model has it, which for half floats is before they are [widened](super::half).
    pub fn stored_input(&self, position: usize) -> Option<Tensor> {
        self.scope.get(self.node.inputs.get(position)?).ok()?.tensor().ok().cloned()
    }

    /// How an error names this node.
    pub fn title(&self) -> String {
        title(self.node)
    }

    /// `x`, provided that `condition` holds everywhere. Otherwise the error has this node's name and `message`.
    pub fn provided(&self, x: &Tensor, condition: &Tensor, message: &str) -> Tensor {
        lanevm_graph::import::provided(x, condition, &format!("{}: {message}", title(self.node)))
    }

    /// Whether the operator set is this version or a later one.
    pub fn since(&self, opset: i64) -> bool {
        self.scope.opset >= opset
    }

    pub fn outputs(&self) -> usize {
        self.node.outputs.len()
    }

    /// Whether the node uses this result.
    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn input(&self, position: usize) -> Option<&Tensor> {
        match self.inputs.get(position)? {
            Value::Tensor(tensor) | Value::Half { rounded: tensor, .. } | Value::Narrow { bytes: tensor, .. } => {
                Some(tensor)
            }
            Value::Sequence(_) | Value::Packed(_) | Value::Absent => None,
        }
    }

    /// The type of an input of under 8 bits, and its packed bytes if it is stored in the file.
    pub fn narrow(&self, position: usize) -> Option<(Narrow, Option<&Data>)> {
        if let Value::Narrow { ty, packed, .. } = self.inputs.get(position)? {
            Some((*ty, packed.as_ref()))
        } else {
            None
        }
    }

    pub fn needed(&self, position: usize) -> Result<&Tensor> {
        self.input(position).ok_or_else(|| error!(Invalid, "input {} is missing", position + 1))
    }

    /// The inputs from this one on, which have one type: ONNX does not promote.
    pub fn alike(&self, first: usize) -> Result<Vec<&Tensor>> {
        let all = self.inputs[first..].iter().map(Value::tensor).collect::<Result<Vec<&Tensor>>>()?;
        if let Some([Some(one), Some(other)]) = self.declared[first..].windows(2).find(|pair| pair[0] != pair[1]) {
            fail!(Type, "its inputs must have one type, not {one} and {other}");
        }
        Ok(all)
    }

    /// The shape of the first input.
    pub fn shape(&self) -> &[Dim] {
        self[0].shape().unwrap_or_default()
    }

    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// Old exporters do not say of which kind an attribute is.
    pub fn attribute(&self, name: &str, kind: Kind) -> Result<Option<&'a Attribute>> {
        let found = self.scope.attribute(self.node, name);
        let suits = found.is_none_or(|found| [0, kind as i32].contains(&found.kind));
        ensure!(suits, Invalid, "the attribute `{name}` must be of the kind {kind:?}");
        Ok(found)
    }

    /// `found`, which is the attribute `name` and has no default.
    pub fn required<T>(name: &str, found: Option<T>) -> Result<T> {
        found.ok_or_else(|| error!(Invalid, "`{name}` is missing"))
    }

    pub fn maybe_int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, Kind::Int)?.map(|found| found.int))
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.maybe_int(name)?.unwrap_or(default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// An attribute that is at least 1. Without a default it is required.
    pub fn count(&self, name: &str, default: Option<i64>) -> Result<usize> {
        counted(name, Call::required(name, self.maybe_int(name)?.or(default))?, 1)
    }

    /// A list of `length` numbers that are at least `least`, which is also their default.
    pub fn counts(&self, name: &str, length: usize, least: i64) -> Result<Vec<usize>> {
        let given = self.ints(name)?.filter(|given| !given.is_empty()).unwrap_or_else(|| vec![least; length]);
        ensure!(given.len() == length, Shape, "`{name}` must have {length} elements, not {}", given.len());
        given.into_iter().map(|number| counted(name, number, least)).collect()
    }

    pub fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.attribute(name, Kind::Ints)?.map(|found| found.ints.clone()))
    }

    pub fn maybe_float(&self, name: &str) -> Result<Option<f64>> {
        Ok(self.attribute(name, Kind::Float)?.map(|found| found.float().into()))
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.maybe_float(name)?.unwrap_or(default.into()))
    }

    pub fn floats(&self, name: &str) -> Result<Option<Vec<f64>>> {
        Ok(self.attribute(name, Kind::Floats)?.map(|found| found.floats.iter().copied().map(f64::from).collect()))
    }

    /// An attribute that is one of `words`, of which the first is the default.
    pub fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let Some(found) = self.attribute(name, Kind::String)? else { return Ok(words[0]) };
        let given = String::from_utf8_lossy(&found.text);
        let word = words.iter().copied().find(|word| *word == given);
        word.ok_or_else(|| error!(Unsupported, "`{name}` may be {}, but not `{given}`", words.join(", ")))
    }

    pub fn graph(&self, name: &str) -> Result<&'a Graph> {
        Call::required(name, self.attribute(name, Kind::Graph)?.and_then(|found| found.graph.as_deref()))
    }

    /// An attribute that names an element type.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.maybe_int(name)?.filter(|&code| code != 0).map(dtype).transpose()
    }

    /// The attribute `axis`, as a position in the shape of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        position(self.int("axis", default)?, self.rank())
    }

    /// The elements of `x`, which stay formulas where they are lengths or depend on data.
    pub fn dims(&self, x: &Tensor) -> Result<Vec<Dim>> {
        self.scope.facts.lengths(x, BEST_KNOWN.split(' ').any(|name| name == self.node.operator))
    }

    /// The one element of `x`, likewise.
    pub fn dim(&self, x: &Tensor) -> Result<Dim> {
        only(self.dims(x)?)
    }

    pub fn integers(&self, x: &Tensor) -> Result<Vec<i64>> {
        self.scope.facts.lengths(x, true)?.iter().map(|dim| self.scope.facts.pinned(dim)).collect()
    }

    pub fn integer(&self, x: &Tensor) -> Result<i64> {
        only(self.integers(x)?)
    }

    pub fn reals(&self, x: &Tensor) -> Result<Vec<f64>> {
        Ok(self.scope.facts.numbers(x)?.into_iter().map(Scalar::to_f64).collect())
    }

    /// The value of a length, which is compiled in.
    pub fn size(&self, dim: &Dim) -> Result<usize> {
        counted("a length", self.scope.facts.pinned(dim)?, 0)
    }

    /// A list that is the attribute `name` in early versions of the operator, and an input in later ones.
    pub fn list(&self, name: &str, position: usize) -> Result<Option<Vec<Dim>>> {
        match self.input(position) {
            Some(x) => self.dims(x).map(Some),
            None => Ok(self.ints(name)?.map(|list| list.into_iter().map(Dim::from).collect())),
        }
    }

    /// The same as numbers.
    pub fn fixed_list(&self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        self.input(position).map_or_else(|| self.ints(name), |x| self.integers(x).map(Some))
    }

    /// An optional input that has one element, with rank 0.
    pub fn scalar(&self, position: usize) -> Result<Option<Tensor>> {
        let scalar = self.input(position).map(|x| x.reshape([0; 0]));
        scalar.iter().try_for_each(|scalar| shape_of(scalar).map(drop))?;
        Ok(scalar)
    }
}

fn counted(name: &str, number: i64, least: i64) -> Result<usize> {
    ensure!((least..=MAX_COUNT).contains(&number), Shape, "{name} must be from {least} to {MAX_COUNT}, not {number}");
    Ok(number as usize)
}

fn only<T>(mut elements: Vec<T>) -> Result<T> {
    let count = elements.len();
    elements.pop().filter(|_| count == 1).ok_or_else(|| error!(Shape, "one number is needed, not {count}"))
}
