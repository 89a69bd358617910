//! Finds the values that operators need before a launch, such as shapes and axes, and records what that assumes.

use super::Given;
use crate::error::{Result, ensure, error, fail};
use crate::ops::{dtype_of, shape_of};
use crate::{Model, Port};
use lanevm_graph::import::{self, Known, Leave};
use lanevm_graph::{Counts, Dim, Effort, Examples, Labels, Tensor};
use lanevm_isa::{DType, Scalar, Type};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

/// The most elements of an input that is compiled in.
pub const SMALL_INPUT: usize = 32;

/// The most elements of a result that is computed as soon as it is made.
const SMALL: usize = 32;

/// The most lengths that one tensor of data may give. Each becomes a register.
const MAX_LENGTHS: usize = 1 << 10;

/// The most bytes of repeated numbers that one reading writes out, since a few bytes of a file can ask for any size.
const MAX_STORED_BYTES: usize = 1 << 30;

/// A weight is held up to this many times while it is packed.
const STORED_COPIES: usize = 3;

pub(crate) struct Facts<'a> {
    ports: &'a [&'a Port],
    inputs: &'a [Tensor],
    actual: Option<&'a [Given<'a>]>,
    examples: &'a Examples,
    /// Whether each size and condition that follows from small inputs is compiled in.
    reads_inputs: bool,
    /// Whether one has been left to the launch.
    deferred: Cell<bool>,
    /// The inputs whose elements have been used.
    used: RefCell<BTreeSet<usize>>,
    /// What the host seeds random operators with.
    pub seed: Option<Tensor>,
    /// The lengths that depend on data.
    pub counts: Counts,
    /// What subgraphs have taken from the graphs around them, each with the depth of the graph that has it.
    pub captured: RefCell<Vec<(usize, Tensor)>>,
    nodes: Cell<usize>,
    /// Functions and unrolled loops multiply the nodes of the file.
    most_nodes: usize,
    effort: Effort,
    /// The bytes of repeated numbers that may still be written out as weights.
    pub room: Cell<usize>,
    /// The name of the node behind each result.
    pub labels: RefCell<Labels>,
}

impl<'a> Facts<'a> {
    pub fn new(
        model: &Model,
        ports: &'a [&'a Port],
        inputs: &'a [Tensor],
        actual: Option<&'a [Given<'a>]>,
        examples: &'a Examples,
        reads_inputs: bool,
        most_nodes: usize,
    ) -> Self {
        let (deferred, used, counts, captured, nodes, labels) = Default::default();
        let (effort, room) = (Effort::start(), Cell::new(MAX_STORED_BYTES.min(model.room / STORED_COPIES)));
        Facts {
            ports,
            inputs,
            actual,
            examples,
            reads_inputs,
            deferred,
            used,
            seed: model.seed.as_ref().map(|name| Tensor::scalar_input(name, DType::U64)),
            counts,
            captured,
            nodes,
            most_nodes,
            effort,
            room,
            labels,
        }
    }

    /// Whether a reading that compiles small inputs in, and unrolls short loops, might know more than this one.
    pub fn may_read_more(&self) -> bool {
        !self.reads_inputs && self.deferred.get()
    }

    /// Whether this is such a reading.
    pub fn wants_sizes_known(&self) -> bool {
        self.reads_inputs
    }

    /// Notes that a size which such a reading might know is left to the launch.
    pub fn defer(&self) {
        self.deferred.set(true);
    }

    /// Whether no other reading could know more.
    pub fn knows_most(&self) -> bool {
        self.actual.is_some() && self.reads_inputs
    }

    /// What `attempt` gives, which may be thrown away. If it fails, nothing stays of what it has assumed about lengths.
    pub fn tentatively<T>(&self, attempt: impl FnOnce() -> Result<T>) -> Result<T> {
        self.counts.apart(|_| self.examples.tentatively(attempt))
    }

    pub fn count_node(&self) -> Result<()> {
        lanevm_isa::stop::check().map_err(|stopped| error!(Invalid, "{stopped}"))?;
        self.nodes.set(self.nodes.get() + 1);
        let most = self.most_nodes;
        ensure!(
            self.nodes.get().max(self.effort.spent()) <= most,
            Invalid,
            "the model expands to more than {most} nodes, the limit on statements"
        );
        Ok(())
    }

    /// The elements of the integers `x` as formulas. One that depends on data is a count, unless it follows from small
    /// inputs and those are `best_known`.
    pub fn lengths(&self, x: &Tensor, best_known: bool) -> Result<Vec<Dim>> {
        let known = |x: &Tensor| self.find(x, |_| best_known || self.reads_inputs);
        let no_integers = || error!(Type, "integers are needed, not {x:?}");
        if let Ok(elements) = known(x) {
            return elements.iter().map(|element| element.length().ok_or_else(no_integers)).collect();
        }
        self.deferred.set(true);
        let count = self.pinned(&import::product(shape_of(x)?))?;
        ensure!(count <= MAX_LENGTHS as i64, Shape, "{x:?} is too large here");
        let length = |position: i64| {
            let element = x.ravel().index([position]);
            known(&element).map_or_else(|_| self.counts.number(&element), |known| known[0].length())
        };
        (0..count).map(|position| length(position).ok_or_else(no_integers)).collect()
    }

    /// The value of `length`, an `i64` of rank 0 that is not negative, as a count.
    pub fn length(&self, length: &Tensor) -> Result<Dim> {
        self.deferred.set(true);
        shape_of(length)?;
        self.counts.length(length).ok_or_else(|| error!(Type, "a length is needed, not {length:?}"))
    }

    /// The one element of a condition. Numbers that it tests are best not compiled in: many give the same answer.
    pub fn truth(&self, x: &Tensor) -> Result<bool> {
        let found = self.find(x, |dtype| dtype == DType::Bool || self.reads_inputs);
        match &found.inspect_err(|_| self.deferred.set(true))?[..] {
            [Known::Number(truth)] if truth.ty() == Type::Bool => Ok(truth.bits() != 0),
            _ => fail!(Type, "a condition must be one bool, not {x:?}"),
        }
    }

    /// The elements of `x` as numbers.
    pub fn numbers(&self, x: &Tensor) -> Result<Vec<Scalar>> {
        self.numbers_if(x, true)
    }

    /// The same, unless that would compile an input in which this reading leaves to the launch.
    pub fn constants(&self, x: &Tensor) -> Result<Vec<Scalar>> {
        self.numbers_if(x, self.reads_inputs)
    }

    fn numbers_if(&self, x: &Tensor, reads_inputs: bool) -> Result<Vec<Scalar>> {
        let ty = dtype_of(x)?.into();
        let number = |known: &Known| match known {
            Known::Number(number) => Ok(*number),
            Known::Length(dim) => Ok(Scalar::from_i64(ty, self.pinned(dim)?)),
        };
        self.find(x, |_| reads_inputs)?.iter().map(number).collect()
    }

    /// The value of `dim`, which is compiled in.
    pub fn pinned(&self, dim: &Dim) -> Result<i64> {
        import::pin(dim).ok_or_else(|| error!(Unknown, "the length {dim} must be known"))
    }

    /// The elements of `x`, which may come from small inputs of the types that it `compiles_in`.
    fn find(&self, x: &Tensor, compiles_in: impl Fn(DType) -> bool) -> Result<Vec<Known>> {
        shape_of(x)?;
        let touched = RefCell::new(Vec::new());
        let element = |name: &str, position: usize| {
            let input = self.ports.iter().position(|port| port.name == name)?;
            let given = &self.actual?[input];
            touched.borrow_mut().push(input);
            (compiles_in(given.dtype) && given.bytes.len() <= SMALL_INPUT * given.dtype.size()).then_some(())?;
            scalars(given).nth(position)
        };
        let unknown = || error!(Unknown, "a value must be known before the launch");
        let elements =
            self.examples.tentatively(|| import::evaluate(x, Leave::Examples(&element)).ok_or_else(unknown))?;
        for input in touched.take() {
            shape_of(&self.inputs[input])?.iter().try_for_each(|dim| self.pinned(dim).map(drop))?;
            self.used.borrow_mut().insert(input);
        }
        Ok(elements)
    }

    /// `x`, in a graph that takes all the model's inputs.
    pub fn with_inputs(&self, x: &Tensor) -> Tensor {
        self.inputs.iter().chain(&self.seed).fold(x.clone(), |x, input| import::keeping(&x, input))
    }

    fn compiled_in(&self) -> Vec<(usize, &Given<'a>)> {
        self.used.borrow().iter().filter_map(|&input| Some((input, &self.actual?[input]))).collect()
    }

    /// The bytes of each input that is compiled in.
    pub fn values(&self) -> Vec<(usize, Vec<u8>)> {
        self.compiled_in().into_iter().map(|(input, given)| (input, given.bytes.to_vec())).collect()
    }

    /// What a launch must check, each with words for what was assumed.
    pub fn conditions(&self) -> Vec<(Tensor, String)> {
        let unchanged = |(input, given): (usize, &Given<'_>)| {
            let shape: Vec<Dim> = given.shape.iter().map(Dim::from).collect();
            let known = import::table(given.dtype, &shape, &scalars(given).collect::<Vec<Scalar>>());
            (same_bits(&self.inputs[input], &known), format!("another value of `{}`", self.ports[input].name))
        };
        self.compiled_in().into_iter().map(unchanged).collect()
    }
}

fn scalars<'a>(given: &'a Given<'_>) -> impl Iterator<Item = Scalar> + 'a {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte));
    given.bytes.chunks(given.dtype.size()).map(move |bytes| Scalar::from_bits(given.dtype.into(), word(bytes)))
}

/// Compares bits, since a NaN does not equal itself.
fn same_bits(a: &Tensor, b: &Tensor) -> Tensor {
    let bits = |x: &Tensor| match x.dtype().map(DType::size) {
        Some(2) => import::bitcast(x, DType::I16),
        Some(4) => import::bitcast(x, DType::I32),
        Some(8) => import::bitcast(x, DType::I64),
        _ => x.clone(),
    };
    bits(a).equal(bits(b)).all(..)
}

/// `x` as a table of numbers and lengths, if it is small and the same in every launch.
pub(super) fn folded(x: &Tensor) -> Option<Tensor> {
    let (dtype, shape) = (x.dtype()?, x.shape()?);
    import::product(shape).size().filter(|size| (1..=SMALL).contains(size))?;
    let elements = import::evaluate(x, Leave::None)?;
    let number = |known: &Known| if let Known::Number(number) = known { Some(*number) } else { None };
    if let Some(numbers) = elements.iter().map(number).collect::<Option<Vec<Scalar>>>() {
        return Some(import::table(dtype, shape, &numbers));
    }
    let lengths = elements.iter().map(Known::length).collect::<Option<Vec<Dim>>>()?;
    Some(Tensor::array(lengths).astype(dtype).reshape(shape))
}
