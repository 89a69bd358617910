//! Walks the nodes of a graph or a function, giving each name its value.

use super::{Facts, facts, idioms};
use crate::Model;
use crate::error::{Result, ensure, error, fail};
use crate::file::Narrow;
use crate::file::proto::{Attribute, Function, Graph, Node, ValueInfo};
use crate::model::{label, standard_version, title};
use crate::ops::{self, Call, Packed, shape_of};
use lanevm_graph::{Tensor, import};
use lanevm_isa::{DType, Data};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How deep subgraphs and calls of functions may nest. Each level takes stack frames.
const MAX_DEPTH: usize = 32;

/// What a name stands for.
#[derive(Clone)]
pub(crate) enum Value {
    Tensor(Tensor),
    /// Half floats that a node has computed in `f32`. Later nodes go on from the `wide` ones.
    Half {
        rounded: Tensor,
        wide: Tensor,
    },
    /// Integers of under 8 bits, each in a byte. A stored tensor also has them as they are `packed` in the file.
    Narrow {
        bytes: Tensor,
        ty: Narrow,
        packed: Option<Data>,
    },
    Sequence(Rc<[Tensor]>),
    /// A sequence whose length only a launch can tell.
    Packed(Packed),
    /// An input that is left out, or an optional that is empty.
    Absent,
}

impl Value {
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Value::Tensor(tensor) | Value::Half { rounded: tensor, .. } | Value::Narrow { bytes: tensor, .. } => {
                Ok(tensor)
            }
            Value::Sequence(_) | Value::Packed(_) => fail!(Type, "a tensor is needed, not a sequence"),
            Value::Absent => fail!(Invalid, "a tensor is missing"),
        }
    }

    /// All that it holds.
    fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        let (all, wide) = match self {
            Value::Tensor(tensor) | Value::Narrow { bytes: tensor, .. } => (std::slice::from_ref(tensor), None),
            Value::Half { rounded, wide } => (std::slice::from_ref(rounded), Some(wide)),
            Value::Sequence(items) => (&items[..], None),
            Value::Packed(packed) => (&packed.arrays[..], None),
            Value::Absent => (&[][..], None),
        };
        lanevm_graph::Effort::add_parts(all.len());
        all.iter().chain(wide)
    }

    pub fn sequence(&self) -> Result<&[Tensor]> {
        if let Value::Sequence(items) = self { Ok(items) } else { fail!(Type, "a sequence is needed") }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Value {
        Value::Tensor(tensor)
    }
}

pub(crate) struct Scope<'a> {
    model: &'a Model,
    pub facts: &'a Facts<'a>,
    pub opset: i64,
    /// The graph around this one, whose names it sees.
    outer: Option<&'a Scope<'a>>,
    /// In a function, the attributes of its call and then its defaults.
    arguments: &'a [(&'a str, &'a Attribute)],
    depth: usize,
    /// The position of the present node, after that of each node which it is inside.
    path: Vec<usize>,
    /// The number of the present step of each loop that it is inside.
    steps: Vec<Tensor>,
    /// Whether a node has taken a name of an outer graph, so that the name has had two values here.
    pub shadows: bool,
    /// Each value, with the node that made it.
    values: FxHashMap<&'a str, (Value, Option<&'a Node>)>,
}

impl<'a> Scope<'a> {
    pub fn new(model: &'a Model, facts: &'a Facts<'a>) -> Scope<'a> {
        let (opset, (path, steps, values)) = (model.opset, Default::default());
        Scope { model, facts, opset, outer: None, arguments: &[], depth: 0, path, steps, shadows: false, values }
    }

    fn inner(&self) -> Result<Scope<'_>> {
        ensure!(self.depth < MAX_DEPTH, Unsupported, "functions and subgraphs nest more than {MAX_DEPTH} deep");
        let (path, steps, values) = (self.path.clone(), self.steps.clone(), FxHashMap::default());
        Ok(Scope { outer: Some(self), depth: self.depth + 1, path, steps, shadows: false, values, ..*self })
    }

    /// The `u64` from which the present node draws: one for each node, call and step. A node's `own` seed takes the place
    /// of the host's seed and of the node's position.
    pub fn random_key(&self, own: Option<u64>) -> Tensor {
        let word = |value: u64| Tensor::full(DType::U64, [0; 0], value);
        let key = match (own, &self.facts.seed) {
            (None, Some(seed)) => {
                let place = self.path.iter().fold(word(0), |key, &at| import::split_key(&key, &word(at as u64)));
                import::split_key(seed, &place)
            }
            (own, _) => word(own.unwrap_or(0)),
        };
        self.steps.iter().fold(key, |key, step| import::split_key(&key, step))
    }

    pub fn define(&mut self, name: &'a str, value: Value) -> Result<()> {
        self.insert(name, value, None)
    }

    fn insert(&mut self, name: &'a str, value: Value, node: Option<&'a Node>) -> Result<()> {
        match &value {
            Value::Tensor(tensor) | Value::Half { rounded: tensor, .. } | Value::Narrow { bytes: tensor, .. } => {
                shape_of(tensor).map(drop)?
            }
            Value::Packed(packed) => packed.arrays.iter().try_for_each(|array| shape_of(array).map(drop))?,
            Value::Sequence(_) | Value::Absent => {}
        }
        self.shadows |= node.is_some() && self.outer.is_some_and(|outer| outer.sees(name));
        ensure!(self.values.insert(name, (value, node)).is_none(), Invalid, "`{name}` is defined twice");
        Ok(())
    }

    fn sees(&self, name: &str) -> bool {
        self.values.contains_key(name) || self.outer.is_some_and(|outer| outer.sees(name))
    }

    pub fn get(&self, name: &str) -> Result<&Value> {
        if name.is_empty() {
            return Ok(&Value::Absent);
        }
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let Some((depth, (value, _))) = scopes.find_map(|scope| Some((scope.depth, scope.values.get(name)?))) else {
            fail!(Invalid, "`{name}` is no input, and no node gives it");
        };
        if depth < self.depth {
            self.facts.captured.borrow_mut().extend(value.tensors().map(|tensor| (depth, tensor.clone())));
        }
        Ok(value)
    }

    /// What `read` gives, and the tensors that its subgraphs take from this graph and from those around it.
    pub fn capturing<R>(&self, read: impl FnOnce() -> R) -> (R, Vec<Tensor>) {
        let start = self.facts.captured.borrow().len();
        let result = read();
        let captured = self.facts.captured.borrow();
        (result, captured[start..].iter().filter(|own| own.0 <= self.depth).map(|own| own.1.clone()).collect())
    }

    /// The node of this scope that gave `name` its value.
    pub fn maker(&self, name: &str) -> Option<&'a Node> {
        self.values.get(name)?.1
    }

    /// The attribute of `node` that has this name. In a function it may stand for one of the call's.
    pub fn attribute(&self, node: &'a Node, name: &str) -> Option<&'a Attribute> {
        let own = node.attributes.iter().find(|attribute| attribute.name == name)?;
        if own.reference.is_empty() {
            return Some(own);
        }
        self.arguments.iter().find(|(name, _)| *name == own.reference).map(|&(_, attribute)| attribute)
    }

    /// Defines the stored tensors of `graph`.
    pub fn define_stored(&mut self, graph: &'a Graph) -> Result<()> {
        for stored in &graph.initializers {
            let name = &stored.header.name;
            if !self.values.contains_key(&**name) {
                let defined = stored.value().and_then(|value| self.define(name, value));
                defined.map_err(|error| error.within(format!("tensor `{name}`")))?;
            }
        }
        Ok(())
    }

    /// The outputs of a subgraph for `inputs`. If it is the body of some loops, `steps` are the numbers of their steps.
    pub fn apply(&self, graph: &Graph, steps: &[Tensor], inputs: Vec<Value>) -> Result<Vec<Value>> {
        let is_stored = |info: &&ValueInfo| graph.initializers.iter().any(|stored| stored.header.name == info.name);
        let (taken, given) = (graph.inputs.len(), inputs.len());
        let defaults = graph.inputs.iter().skip(given).filter(is_stored).count();
        ensure!(taken == given + defaults, Invalid, "its subgraph takes {taken} inputs, but is given {given}");
        self.facts.count_node()?;
        let mut scope = self.inner()?;
        scope.steps.extend_from_slice(steps);
        graph.inputs.iter().zip(inputs).try_for_each(|(info, value)| scope.define(&info.name, value))?;
        scope.define_stored(graph)?;
        scope.nodes(&graph.nodes, 0)?;
        graph.outputs.iter().map(|info| scope.get(&info.name).cloned()).collect()
    }

    /// Defines the results of `nodes`, which have the positions from `first` on.
    pub fn nodes(&mut self, nodes: &'a [Node], first: usize) -> Result<()> {
        self.path.resize(self.depth + 1, 0);
        (first..).zip(nodes).try_for_each(|(position, node)| {
            self.path[self.depth] = position;
            self.node(node).map_err(|error| error.within(title(node)))
        })
    }

    fn node(&mut self, node: &'a Node) -> Result<()> {
        self.facts.count_node()?;
        let inputs = node.inputs.iter().map(|name| self.get(name).cloned()).collect::<Result<Vec<Value>>>()?;
        let results = match (ops::find(node), self.model.function(node)) {
            (Some(operator), _) => operator.apply(Call::new(self, node, inputs))?,
            (None, Some(function)) => self.expand(function, node, inputs)?,
            (None, None) => fail!(Unsupported, "the operator is not supported"),
        };
        let mut results = results.into_iter();
        for (position, name) in node.outputs.iter().enumerate() {
            let result = results.next();
            if name.is_empty() {
                continue;
            }
            let result = match result.ok_or_else(|| error!(Unsupported, "output {} is not supported", position + 1))? {
                Value::Tensor(x) => facts::folded(&x).or_else(|| idioms::recognise(self, node, &x)).unwrap_or(x).into(),
                Value::Half { rounded, wide } => {
                    let [rounded, wide] = [rounded, wide].map(|x| facts::folded(&x).unwrap_or(x));
                    Value::Half { rounded, wide }
                }
                other => other,
            };
            if let Value::Tensor(x) | Value::Half { wide: x, .. } = &result {
                self.facts.labels.borrow_mut().add(x, label(node));
            }
            self.insert(name, result, Some(node))?;
        }
        Ok(())
    }

    fn expand(&self, function: &Function, node: &'a Node, inputs: Vec<Value>) -> Result<Vec<Value>> {
        ensure!(inputs.len() <= function.inputs.len(), Invalid, "the function takes {} inputs", function.inputs.len());
        let given = node.attributes.iter().filter_map(|own| Some((&*own.name, self.attribute(node, &own.name)?)));
        let arguments: Vec<_> = given.chain(function.defaults.iter().map(|own| (&*own.name, own))).collect();
        let opset = standard_version(&function.opsets)?.unwrap_or(self.opset);
        let mut scope = Scope { opset, outer: None, arguments: &arguments, ..self.inner()? };
        let inputs = inputs.into_iter().chain(std::iter::repeat(Value::Absent));
        function.inputs.iter().zip(inputs).try_for_each(|(name, value)| scope.define(name, value))?;
        scope.nodes(&function.nodes, 0)?;
        function.outputs.iter().map(|name| scope.get(name).cloned()).collect()
    }
}
