//! Finds the values that operators need before a launch, such as shapes and axes, and records what that assumes.

use super::{Given, Measure};
use crate::error::{Result, ensure, error, fail};
use crate::ops::{dtype_of, shape_of};
use crate::{Model, Port};
use lanevm_graph::import::{self, Known, Leave};
use lanevm_graph::{Dim, Effort, Labels, Tensor};
use lanevm_isa::{DType, Scalar, Type};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

/// The most elements of an input that is compiled in, and of a result that is computed as soon as it is made.
const SMALL: usize = 32;

/// The most elements of a value that an operator may need to know.
const MAX_NEEDED: usize = 1 << 16;

/// The most values that one reading measures. Each compiles and runs all that leads to it.
const MAX_MEASURED: usize = 64;

/// The most bytes of repeated numbers that one reading writes out, since a few bytes of a file can ask for any size.
const MAX_STORED_BYTES: usize = 1 << 30;

/// A weight is held up to this many times while it is packed.
const STORED_COPIES: usize = 3;

pub(crate) struct Facts<'a> {
    ports: &'a [&'a Port],
    inputs: &'a [Tensor],
    actual: Option<(&'a [Given<'a>], &'a Measure<'a>)>,
    /// The inputs whose elements have been used.
    used: RefCell<BTreeSet<usize>>,
    /// For each measured value, the condition that it is still the same.
    measured: RefCell<Vec<Tensor>>,
    /// Whether nodes are read as the body of a `LOOP`, where a tensor has no single value to measure.
    pub in_loop: Cell<bool>,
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
        actual: Option<(&'a [Given<'a>], &'a Measure<'a>)>,
        most_nodes: usize,
    ) -> Self {
        let (used, measured, in_loop, nodes, labels) = Default::default();
        let (effort, room) = (Effort::start(), Cell::new(MAX_STORED_BYTES.min(model.room / STORED_COPIES)));
        Facts { ports, effort, room, inputs, actual, used, measured, in_loop, nodes, most_nodes, labels }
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

    /// The elements of `x`.
    pub fn elements(&self, x: &Tensor) -> Result<Vec<Known>> {
        self.find(x, |_| true)
    }

    /// The one element of a condition. Numbers that it tests are not compiled in: many give the same answer.
    pub fn truth(&self, x: &Tensor) -> Result<bool> {
        match &self.find(x, |dtype| dtype == DType::Bool)?[..] {
            [Known::Number(truth)] if truth.ty() == Type::Bool => Ok(truth.bits() != 0),
            _ => fail!(Type, "a condition must be one bool, not {x:?}"),
        }
    }

    /// The elements of `x` as numbers.
    pub fn numbers(&self, x: &Tensor) -> Result<Vec<Scalar>> {
        let ty = dtype_of(x)?.into();
        let number = |known: &Known| match known {
            Known::Number(number) => Ok(*number),
            Known::Length(dim) => Ok(Scalar::from_i64(ty, self.pinned(dim)?)),
        };
        self.elements(x)?.iter().map(number).collect()
    }

    /// The value of `dim`, which is compiled in.
    pub fn pinned(&self, dim: &Dim) -> Result<i64> {
        import::pin(dim).ok_or_else(|| error!(Unknown, "the length {dim} must be known"))
    }

    /// The number of elements of `mask` that are true.
    pub fn count(&self, mask: &Tensor) -> Result<usize> {
        Ok(self.find(&mask.sum(..), |_| false)?.iter().filter_map(|count| count.length()?.size()).sum())
    }

    fn find(&self, x: &Tensor, compiles_in: impl Fn(DType) -> bool) -> Result<Vec<Known>> {
        let shape = shape_of(x)?;
        let touched = RefCell::new(Vec::new());
        let element = |name: &str, position: usize| {
            let input = self.ports.iter().position(|port| port.name == name)?;
            let given = &self.actual?.0[input];
            touched.borrow_mut().push(input);
            (compiles_in(given.dtype) && given.bytes.len() <= SMALL * given.dtype.size()).then_some(())?;
            scalars(given).nth(position)
        };
        if let Some(elements) = import::evaluate(x, Leave::Examples(&element)) {
            for input in touched.take() {
                shape_of(&self.inputs[input])?.iter().try_for_each(|dim| self.pinned(dim).map(drop))?;
                self.used.borrow_mut().insert(input);
            }
            return Ok(elements);
        }
        let Some((_, measure)) = self.actual.filter(|_| !self.in_loop.get()) else {
            fail!(Unknown, "a value that depends on the inputs must be known");
        };
        let sizes = shape.iter().map(|dim| Ok(self.pinned(dim)?.into())).collect::<Result<Vec<Dim>>>()?;
        ensure!(import::at_most(import::product(&sizes), MAX_NEEDED) == Some(true), Shape, "{x:?} is too large here");
        ensure!(
            self.measured.borrow().len() < MAX_MEASURED,
            Unsupported,
            "more than {MAX_MEASURED} shapes and conditions depend on data"
        );
        let values = measure(&self.with_inputs(x)).ok_or_else(|| error!(Unknown, "a value cannot be computed"))?;
        self.measured.borrow_mut().push(same_bits(x, &import::table(dtype_of(x)?, &sizes, &values)));
        Ok(values.into_iter().map(Known::Number).collect())
    }

    /// `x`, in a graph that takes all the model's inputs.
    pub fn with_inputs(&self, x: &Tensor) -> Tensor {
        self.inputs.iter().fold(x.clone(), |x, input| import::keeping(&x, input))
    }

    fn compiled_in(&self) -> Vec<(usize, &Given<'a>)> {
        self.used.borrow().iter().filter_map(|&input| Some((input, &self.actual?.0[input]))).collect()
    }

    /// The bytes of each input that is compiled in.
    pub fn values(&self) -> Vec<(usize, Vec<u8>)> {
        self.compiled_in().into_iter().map(|(input, given)| (input, given.bytes.to_vec())).collect()
    }

    /// Whether all that was measured is still the same.
    pub fn probe(&self) -> Option<Tensor> {
        self.measured.borrow().iter().cloned().reduce(|all, next| all & next).map(|all| self.with_inputs(&all))
    }

    /// What a launch must check, each with words for what was assumed.
    pub fn conditions(&self) -> Vec<(Tensor, String)> {
        let unchanged = |(input, given): (usize, &Given<'_>)| {
            let shape: Vec<Dim> = given.shape.iter().map(Dim::from).collect();
            let known = import::table(given.dtype, &shape, &scalars(given).collect::<Vec<Scalar>>());
            (same_bits(&self.inputs[input], &known), format!("another value of `{}`", self.ports[input].name))
        };
        let measured = self.probe().map(|same| (same, "data that gave other shapes or branches".into()));
        self.compiled_in().into_iter().map(unchanged).chain(measured).collect()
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
