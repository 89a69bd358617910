//! Reads a model as tensors, assuming as little about the sizes and values of its arguments as it can.
//!
//! Each open axis starts with a name. Where the model shows that two axes must be equal, or needs the value of a length,
//! it is read again with that written in. Any other decision leaves a condition, which the results check at launch.
//!
//! Sizes and branches that depend on data are left to the launch. If the model cannot be read so, as when a rank depends
//! on them, it is read again with the small inputs that they come from compiled in, and with short loops unrolled.

mod facts;
mod idioms;
mod scope;

pub(crate) use facts::Facts;
pub use facts::SMALL_INPUT;
pub(crate) use scope::{Scope, Value};

use crate::error::{Result, ensure, error, fail};
use crate::{Cause, Extent, Model, Port};
use lanevm_graph::{Dim, Examples, Guard, Labels, Tensor, Tuning, import};
use lanevm_isa::DType;
use rustc_hash::{FxHashMap, FxHashSet};

/// The length that open axes are tried with, to learn which must be equal, if there are no arguments.
const TRIAL_LENGTH: usize = 64;

/// Most models show which axes are equal in their first layer, which is within one part in this many of their nodes.
const PARTS_PER_EARLY: usize = 8;

/// An argument of the model.
#[allow(missing_docs)]
pub struct Given<'a> {
    /// The position of its input among the [model's](Model::inputs).
    pub input: usize,
    pub dtype: DType,
    pub shape: &'a [usize],
    /// The elements, little-endian. They may be left out if there are more than [`SMALL_INPUT`].
    pub bytes: &'a [u8],
}

/// A model's outputs as tensors.
pub struct Reading {
    /// They have the outputs' names, depend on all inputs, and check at launch what was assumed.
    pub results: Vec<Tensor>,
    /// The names of the nodes.
    pub labels: Labels,
    /// What was assumed of the arguments' shapes, and of the elements of small ones.
    pub assumptions: Assumptions,
}

/// What is assumed of one axis.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Free,
    /// It is as long as this earlier one.
    Like(usize),
    Fixed(usize),
}

/// When a [`Reading`] serves other arguments.
pub struct Assumptions {
    /// The position, the type and the rank of each input that is given.
    types: Vec<(usize, DType, usize)>,
    /// For each axis of each input.
    slots: Vec<Slot>,
    /// The axis behind each dimension.
    names: FxHashMap<String, usize>,
    guards: Vec<Guard>,
    tuning: Tuning,
    /// The inputs whose elements are compiled in, by position.
    values: Vec<(usize, Vec<u8>)>,
}

impl Assumptions {
    /// Whether the model would be read in the same way for `arguments`.
    pub fn hold(&self, arguments: &[Given<'_>]) -> bool {
        let lengths: Vec<usize> = arguments.iter().flat_map(|argument| argument.shape).copied().collect();
        let suits = |(slot, length): (&Slot, usize)| match *slot {
            Slot::Free => true,
            Slot::Like(other) => lengths[other] == length,
            Slot::Fixed(fixed) => length == fixed,
        };
        let value_of = |name: &str| Some(lengths[*self.names.get(name)?] as i128);
        arguments
            .iter()
            .map(|argument| (argument.input, argument.dtype, argument.shape.len()))
            .eq(self.types.iter().copied())
            && self.slots.iter().zip(lengths.iter().copied()).all(suits)
            && self.guards.iter().all(|guard| guard.holds(value_of))
            && self.tuning.suits(value_of)
            && self.values.iter().all(|(input, bytes)| arguments[*input].bytes == bytes)
    }
}

/// One axis of an input.
struct Axis {
    input: usize,
    declared: Extent,
    /// The length at present, if there is one.
    example: Option<usize>,
}

impl Model {
    /// The outputs for all the sizes that the inputs are declared with. Those that have a default keep it.
    ///
    /// # Errors
    /// The first node that has no meaning, or that needs to know a size or an input's value.
    pub fn read(&self, most_nodes: usize) -> Result<Reading> {
        let taken: Vec<usize> = (0..self.required).collect();
        let axes = |example: Option<usize>| -> Result<Vec<Axis>> {
            let mut axes = Vec::new();
            for (input, port) in self.inputs[..self.required].iter().enumerate() {
                let shape =
                    port.shape.as_ref().ok_or_else(|| error!(Unknown, "`{}` has no declared rank", port.name))?;
                axes.extend(shape.iter().map(|declared| Axis { input, declared: declared.clone(), example }));
            }
            Ok(axes)
        };
        self.settle(&taken, &axes(None)?, None, most_nodes).or_else(|error| {
            let axes = axes(Some(TRIAL_LENGTH))?;
            let open =
                |(axis, slot): (&Axis, &Slot)| matches!((&axis.declared, slot), (Extent::Open(_), Slot::Fixed(_)));
            let general = |reading: &Reading| !axes.iter().zip(&reading.assumptions.slots).any(open);
            (error.cause == Cause::Shape)
                .then(|| self.settle(&taken, &axes, None, most_nodes).ok().filter(general))
                .flatten()
                .ok_or(error)
        })
    }

    /// The outputs for arguments like these, which are in the order of the inputs and leave out only some with a default.
    ///
    /// # Errors
    /// If an argument is not as declared, or else the first node that has no meaning for them.
    pub fn read_for(&self, arguments: &[Given<'_>], most_nodes: usize) -> Result<Reading> {
        let mut axes = Vec::new();
        for (input, argument) in arguments.iter().enumerate() {
            let declared = fit(&self.inputs[argument.input], argument)?.into_iter().zip(argument.shape);
            axes.extend(declared.map(|(declared, &length)| Axis { input, declared, example: Some(length) }));
        }
        let taken: Vec<usize> = arguments.iter().map(|argument| argument.input).collect();
        self.settle(&taken, &axes, Some(arguments), most_nodes).map_err(|error| match error.cause {
            Cause::Unknown => error!(Unsupported, "{error}, but it depends on data; make it an input or a constant"),
            _ => error,
        })
    }

    /// Reads the model with the inputs at the positions `taken`, whose `axes` these are.
    fn settle(
        &self,
        taken: &[usize],
        axes: &[Axis],
        actual: Option<&[Given<'_>]>,
        most_nodes: usize,
    ) -> Result<Reading> {
        // Exporters reuse a name for lengths that differ, and other runtimes let them.
        let firsts: FxHashMap<_, _> =
            axes.iter().enumerate().rev().map(|(at, own)| ((&own.declared, own.example), at)).collect();
        let twin = |axis: &Axis| firsts.get(&(&axis.declared, axis.example)).copied();
        let start = |(position, axis): (usize, &Axis)| match (&axis.declared, twin(axis)) {
            (Extent::Fixed(size), _) => Slot::Fixed(*size),
            (Extent::Open(name), Some(first)) if !name.is_empty() && first < position => Slot::Like(first),
            _ => Slot::Free,
        };
        let mut slots: Vec<Slot> = axes.iter().enumerate().map(start).collect();
        let ports: Vec<&Port> = taken.iter().map(|&input| &self.inputs[input]).collect();
        let mut reads_inputs = false;
        loop {
            let examples = Examples::default();
            let (inputs, names) = self.declare(&ports, axes, &slots, &examples);
            let facts = Facts::new(self, &ports, &inputs, actual, &examples, reads_inputs, most_nodes);
            let revised = || {
                let mut revised = slots.clone();
                for (one, other) in examples.guards().iter().filter_map(Guard::equated) {
                    equate(&mut revised, axes, names[one], other.map(|other| names[other]));
                }
                Some(revised).filter(|revised| *revised != slots)
            };
            let outcome = self.outputs_from(&ports, &inputs, &facts, &|| revised().is_some());
            if let Some(revised) = revised() {
                slots = revised;
                continue;
            }
            let guards = examples.guards();
            if outcome.is_err() && facts.may_read_more() {
                reads_inputs = true;
                continue;
            }
            let (mut results, values) = (outcome?, facts.values());
            let sizes = guards.iter().map(|guard| (import::holds(guard), format!("sizes with {guard}")));
            let check = |result: Tensor, (condition, assumed): (Tensor, String)| {
                let message = format!("the model was compiled for {assumed}; compile it again for these arguments");
                import::provided(&result, &condition, &message)
            };
            results[0] = sizes.chain(facts.conditions()).fold(facts.with_inputs(&results[0]), check);
            let results = results.iter().zip(&self.outputs).map(|(result, port)| result.named(&port.name)).collect();
            let typed = |(&position, input): (&usize, &Tensor)| Some((position, input.dtype()?, input.shape()?.len()));
            let types = taken.iter().zip(&inputs).filter_map(typed).collect();
            let guards = [guards, examples.preferences()].concat();
            return Ok(Reading {
                results,
                labels: facts.labels.take(),
                assumptions: Assumptions { types, slots, names, guards, tuning: examples.tuning(), values },
            });
        }
    }

    /// The inputs under `slots`, and the axis behind each name that they have.
    fn declare(
        &self,
        ports: &[&Port],
        axes: &[Axis],
        slots: &[Slot],
        examples: &Examples,
    ) -> (Vec<Tensor>, FxHashMap<String, usize>) {
        let reserved = ports.iter().copied().chain(&self.outputs).map(|port| &port.name).chain(&self.seed);
        let reserved: FxHashSet<&str> = reserved.map(String::as_str).collect();
        let (mut names, mut dims) = (FxHashMap::default(), Vec::<Dim>::new());
        for (position, (axis, slot)) in axes.iter().zip(slots).enumerate() {
            dims.push(match *slot {
                Slot::Fixed(size) => size.into(),
                Slot::Like(other) => dims[other].clone(),
                Slot::Free => {
                    let mut name = axis.declared.to_string();
                    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                        name = format!("n{position}");
                    }
                    while reserved.contains(&*name) || names.contains_key(&name) {
                        name.push('_');
                    }
                    names.insert(name.clone(), position);
                    axis.example.map_or_else(|| name.as_str().into(), |length| examples.dim(&name, length))
                }
            });
        }
        let input = |(input, port): (usize, &Port)| {
            let [start, end] = [input, input + 1].map(|input| axes.partition_point(|axis| axis.input < input));
            Some(Tensor::input(&port.name, port.dtype?, &dims[start..end]))
        };
        (ports.iter().copied().enumerate().filter_map(input).collect(), names)
    }

    /// It gives up early if the reading `is_outdated`, so that it has to start again anyway.
    fn outputs_from(
        &self,
        ports: &[&Port],
        inputs: &[Tensor],
        facts: &Facts<'_>,
        is_outdated: &dyn Fn() -> bool,
    ) -> Result<Vec<Tensor>> {
        let mut scope = Scope::new(self, facts);
        for (port, input) in ports.iter().zip(inputs) {
            let narrow = port.narrow.map(|ty| Value::Narrow { bytes: ty.wrapped(input), ty, packed: None });
            scope.define(&port.name, narrow.unwrap_or(input.clone().into()))?;
        }
        // Some exporters put all their constants first.
        let nodes = &self.graph.nodes;
        let constants = nodes.iter().take_while(|node| node.inputs.is_empty()).count();
        let early = constants + (nodes.len() - constants) / PARTS_PER_EARLY;
        scope.define_stored(&self.graph)?;
        scope.nodes(&nodes[..early], 0)?;
        ensure!(!is_outdated(), Invalid, "the model has to be read again");
        scope.nodes(&nodes[early..], early)?;
        let output = |port: &Port| -> Result<Tensor> {
            let result = scope.get(&port.name)?.tensor()?.clone();
            if let (Some(declared), Some(computed)) = (port.dtype, result.dtype()) {
                ensure!(declared == computed, Type, "it is declared as {declared}, but its node gives {computed}");
            }
            Ok(result)
        };
        self.outputs
            .iter()
            .map(|port| output(port).map_err(|error| error.within(format!("output `{}`", port.name))))
            .collect()
    }
}

/// The declared length of each axis of `argument`, provided that it suits `port`.
fn fit(port: &Port, argument: &Given<'_>) -> Result<Vec<Extent>> {
    let (name, shape) = (&port.name, argument.shape);
    if let Some(dtype) = port.dtype {
        ensure!(dtype == argument.dtype, Type, "`{name}` must be {dtype}, not {}", argument.dtype);
    }
    let declared = port.shape.clone().unwrap_or_else(|| vec![Extent::Open(String::new()); shape.len()]);
    let differs = |(extent, length): (&Extent, &usize)| matches!(extent, Extent::Fixed(size) if size != length);
    if declared.len() != shape.len() || declared.iter().zip(shape).any(differs) {
        let declared: Vec<String> = declared.iter().map(Extent::to_string).collect();
        fail!(Shape, "`{name}` must have the shape [{}], not {shape:?}", declared.join(", "));
    }
    Ok(declared)
}

/// Writes into `slots` that an axis is as long as another, or else keeps its length.
fn equate(slots: &mut [Slot], axes: &[Axis], one: usize, other: Option<usize>) {
    let root = |mut slot: usize| loop {
        let Slot::Like(earlier) = slots[slot] else { break slot };
        slot = earlier;
    };
    match (root(one), other.map(root)) {
        (one, Some(other)) if one == other => {}
        (one, Some(other)) if [slots[one], slots[other]] == [Slot::Free; 2] => {
            slots[one.max(other)] = Slot::Like(one.min(other));
        }
        (one, other) => {
            for slot in [one].into_iter().chain(other) {
                slots[slot] = axes[slot].example.map_or(slots[slot], Slot::Fixed);
            }
        }
    }
}
