//! Models in the ONNX format.
//!
//! ```
//! use lanevm::onnx::Model;
//! use lanevm::{Arg, Vm};
//!
//! let (vm, model) = (Vm::new(), Model::open("examples/models/classifier.onnx")?);
//! let outputs = vm.run_model(&model, (("x", Arg::shaped(&[3.0_f32, 1.0], [1, 2])),))?;
//! assert_eq!(outputs["scores"].shape(), [1, 3]);
//! # Ok::<(), lanevm::Error>(())
//! ```

mod compile;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::{Limit, Limits};
use lanevm_isa::DType;
use lanevm_onnx::{Cause, Room};
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A model whose operators are all supported. It belongs to no [`Vm`](crate::Vm), and is cheap to clone.
///
/// It holds its weights, and does not look at its files again. It also remembers the programs that were made from it.
#[derive(Clone)]
pub struct Model(Arc<Inner>);

struct Inner {
    source: lanevm_onnx::Model,
    /// The required ones, and then the optional ones.
    inputs: Vec<Input>,
    metadata: BTreeMap<String, String>,
    programs: compile::Programs,
}

/// An input of a [`Model`], as it is declared. `Display` gives its name, type and shape.
#[derive(Clone, Debug)]
pub struct Input {
    name: String,
    dtype: DType,
    shape: Option<Vec<String>>,
}

impl Model {
    /// Reads an `.onnx` file. Weights that it keeps in other files must be in its folder or below it, or else be linked
    /// from there as in a Hugging Face cache.
    ///
    /// # Errors
    /// [`ErrorKind::File`] if a file cannot be read, or is damaged. [`ErrorKind::Unsupported`] lists every operator and
    /// type that is not supported, with the nodes that need it.
    pub fn open(path: impl AsRef<Path>) -> Result<Model> {
        Model::open_within(path, &Limits::new())
    }

    /// As [`open`](Self::open), with another [`Limit::FileSize`] than the default.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn open_within(path: impl AsRef<Path>, limits: &Limits) -> Result<Model> {
        let (path, room) = (path.as_ref(), Room::new(limits.get(Limit::FileSize)));
        let named = |error: Error| Error::new(error.kind(), format!("cannot read {}: {error}", path.display()));
        lanevm_onnx::Model::open(path, room).map(Model::new).map_err(from_onnx).map_err(named)
    }

    /// Decodes the content of an `.onnx` file that has no external data.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        Model::from_bytes_within(bytes, &Limits::new())
    }

    /// As [`from_bytes`](Self::from_bytes), with another [`Limit::FileSize`] than the default.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn from_bytes_within(bytes: &[u8], limits: &Limits) -> Result<Model> {
        lanevm_onnx::Model::from_bytes(bytes, Room::new(limits.get(Limit::FileSize))).map(Model::new).map_err(from_onnx)
    }

    fn new(source: lanevm_onnx::Model) -> Model {
        let input = |port: &lanevm_onnx::Port| {
            let shape = port.shape.as_ref().map(|shape| shape.iter().map(ToString::to_string).collect());
            Some(Input { name: port.name.clone(), dtype: port.dtype?, shape })
        };
        let inputs = source.inputs.iter().filter_map(input).collect();
        Model(Arc::new(Inner {
            metadata: source.metadata().collect(),
            source,
            inputs,
            programs: compile::Programs::default(),
        }))
    }

    /// The inputs that must be given, in the order in which arguments are passed.
    pub fn inputs(&self) -> &[Input] {
        &self.0.inputs[..self.0.source.required]
    }

    /// The inputs that the file has a default for. By position they follow [`inputs`](Self::inputs), and precede the
    /// outputs. One that is left out is a constant of the kernel.
    pub fn optional_inputs(&self) -> &[Input] {
        &self.0.inputs[self.0.source.required..]
    }

    /// The file's `metadata_props`, where exporters put such things as class names and sample rates.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.0.metadata
    }

    /// Bytes from which [`from_bytes`](Self::from_bytes) makes this model again. They include any external data, and leave
    /// out what LaneVM does not read, such as doc strings.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.source.to_bytes()
    }

    /// If the model has random operators, the name of the `u64` argument that seeds them: `seed`, with an underscore
    /// added for as long as an input or an output has that name. A run that is not given it draws a seed of its own.
    pub fn seed_name(&self) -> Option<&str> {
        self.0.source.seed.as_deref()
    }

    /// The names of the outputs, in order.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.0.source.outputs.iter().map(|port| port.name.as_str())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("inputs", &self.inputs()).finish_non_exhaustive()
    }
}

impl Input {
    /// The name by which an argument is bound to it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Each size: a number, a name such as `batch`, or `?` for an open size without one. `None` if the rank is open.
    pub fn shape(&self) -> Option<&[String]> {
        self.shape.as_deref()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}[{}]", self.name, self.dtype, self.shape().map_or("...".into(), |shape| shape.join(", ")))
    }
}

fn from_onnx(error: lanevm_onnx::Error) -> Error {
    let kind = match error.cause {
        Cause::File => ErrorKind::File,
        Cause::TooLarge => ErrorKind::Memory,
        Cause::Invalid => ErrorKind::Program,
        Cause::Unsupported => ErrorKind::Unsupported,
        Cause::Type => ErrorKind::Type,
        Cause::Shape => ErrorKind::Shape,
        Cause::Unknown => {
            return Error::new(ErrorKind::Argument, format!("{error}, so it compiles only for given inputs"));
        }
    };
    Error::new(kind, error.to_string())
}
