//! Where the values of weights are kept: in constants of the graph, or in arrays that training changes.

use crate::data::Array;
use crate::error::Result;
use lanevm_graph::Tensor;
use lanevm_isa::{DType, Data};
use parking_lot::Mutex;
use std::collections::BTreeMap;

/// The `u64` input from which all that is random in a step of training follows.
pub(crate) const SEED: &str = "trainer.seed";

/// The names of an optimizer's arrays start with this, in a step and in a checkpoint.
pub(crate) const STATE: &str = "optimizer.";

pub(super) struct Store {
    /// With one, a weight is made when it is first asked for.
    pub seed: Option<u64>,
    pub trainable: bool,
    pub weights: Mutex<BTreeMap<String, Weight>>,
    /// How many seeds each scope has given out.
    pub draws: Mutex<BTreeMap<String, u64>>,
}

pub(crate) enum Values {
    Constant(Data),
    Variable(Array),
}

pub(crate) struct Weight {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub values: Values,
    /// A constant, or an input of the weight's full name. It is made once, so that a weight is one node of the graph
    /// however many layers use it.
    pub tensor: Tensor,
}

impl Weight {
    pub fn constant(array: &Array) -> Weight {
        let (dtype, shape, data) = (array.dtype(), array.shape().to_vec(), Data::from_bytes(array.as_bytes()));
        let tensor = lanevm_graph::nn::constant(dtype, &shape, data.clone());
        Weight { tensor, dtype, shape, values: Values::Constant(data) }
    }

    /// Half floats are widened, since a step is often too small to change one.
    pub fn variable(name: &str, array: Array) -> Result<Weight> {
        let array = if array.dtype().is_float() && array.dtype().size() == 2 { array.cast(DType::F32)? } else { array };
        let (dtype, shape) = (array.dtype(), array.shape().to_vec());
        Ok(Weight { tensor: Tensor::input(name, dtype, &shape), dtype, shape, values: Values::Variable(array) })
    }

    /// A copy of the values.
    pub fn array(&self) -> Result<Array> {
        match &self.values {
            Values::Constant(data) => data.read(|bytes| Array::from_bytes(self.dtype, &self.shape, bytes)),
            Values::Variable(array) => Array::from_bytes(self.dtype, &self.shape, array.as_bytes()),
        }
    }
}

impl Store {
    pub fn new(seed: Option<u64>, trainable: bool) -> Store {
        Store { seed, trainable, weights: Mutex::default(), draws: Mutex::default() }
    }

    /// A weight of this store's kind.
    pub fn weight(&self, name: &str, array: Array) -> Result<Weight> {
        if self.trainable { Weight::variable(name, array) } else { Ok(Weight::constant(&array)) }
    }
}
