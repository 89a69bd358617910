//! A decoded model.

use crate::error::{Result, ensure, fail};
use crate::file::{self, Room, proto};
use crate::ops;
use crate::survey::Survey;
use lanevm_isa::DType;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

/// The versions of the standard operator set that the tables follow.
const OPSETS: RangeInclusive<i64> = 7..=27;

/// A model whose operators and types are all supported.
pub struct Model {
    pub(crate) graph: proto::Graph,
    pub(crate) opset: i64,
    /// The bytes that the limit on files has left.
    pub(crate) room: usize,
    /// By domain, name and overload.
    functions: FxHashMap<[String; 3], proto::Function>,
    /// The file without its graph and its functions.
    header: proto::Model,
    /// The inputs that must be given, and then those that have a stored value as their default.
    pub inputs: Vec<Port>,
    /// How many of the inputs must be given.
    pub required: usize,
    /// The outputs, each once.
    pub outputs: Vec<Port>,
    /// The name of the argument that seeds its random operators, if it has any.
    pub seed: Option<String>,
}

/// An input or an output, as the model declares it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Port {
    pub name: String,
    /// An output need not declare one.
    pub dtype: Option<DType>,
    pub(crate) narrow: Option<file::Narrow>,
    /// `None` if even the rank is open.
    pub shape: Option<Vec<Extent>>,
}

/// A declared length.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    /// A number.
    Fixed(usize),
    /// Any length. The name may be empty.
    Open(String),
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Extent::Fixed(size) => size.fmt(f),
            Extent::Open(name) => f.write_str(if name.is_empty() { "?" } else { name }),
        }
    }
}

impl Model {
    /// Reads a file, and any external data beside it.
    ///
    /// # Errors
    /// If a file cannot be read or is damaged, or else a list of all that is not supported.
    pub fn open(path: &Path, mut room: Room) -> Result<Model> {
        Model::new(file::open(path, &mut room)?, Some(path), room)
    }

    /// Decodes the content of a file that has no external data.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn from_bytes(bytes: &[u8], mut room: Room) -> Result<Model> {
        room.take(bytes.len())?;
        Model::new(file::decode(bytes)?, None, room)
    }

    /// The name of the graph, which may be empty.
    pub fn name(&self) -> &str {
        &self.graph.name
    }

    /// The number of nodes in the main graph.
    pub fn size(&self) -> usize {
        self.graph.nodes.len()
    }

    /// The entries of `metadata_props`, in order. Bytes that are not UTF-8 are replaced.
    pub fn metadata(&self) -> impl Iterator<Item = (String, String)> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        self.header.metadata.iter().map(move |entry| (text(&entry.key), text(&entry.value)))
    }

    /// A file that is read as this model again, with all of its weights.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_unstable_by_key(|(key, _)| *key);
        let functions = functions.into_iter().map(|(_, function)| function.clone()).collect();
        proto::Model { graph: Some(self.graph.clone()), functions, ..self.header.clone() }.encode_to_vec()
    }

    fn new(mut file: proto::Model, path: Option<&Path>, mut room: Room) -> Result<Model> {
        file::complete(&mut file, path, &mut room)?;
        let key =
            |function: &proto::Function| [&function.domain, &function.name, &function.overload].map(String::clone);
        let mut model = Model {
            graph: file.graph.take().unwrap_or_default(),
            opset: standard_version(&file.opsets)?.unwrap_or(*OPSETS.end()),
            room: room.left(),
            functions: file.functions.drain(..).map(|function| (key(&function), function)).collect(),
            header: file,
            inputs: Vec::new(),
            required: 0,
            outputs: Vec::new(),
            seed: None,
        };
        let mut survey = Survey::default();
        let called = survey.nodes(&model)?;
        let defaults: FxHashMap<&str, &proto::Stored> =
            model.graph.initializers.iter().map(|stored| (&*stored.header.name, stored)).collect();
        let mut seen: FxHashSet<&str> = FxHashSet::default();
        let distinct = model.graph.inputs.iter().filter(|info| seen.insert(&info.name));
        let (mut inputs, mut optional) = (Vec::new(), Vec::new());
        for port in distinct.map(|info| survey.port("input", info)) {
            match defaults.get(&*port.name) {
                Some(stored) => optional.push(Port { dtype: stored.dtype().ok(), ..port }),
                None => inputs.push(port),
            }
        }
        seen.clear();
        let outputs = model.graph.outputs.iter().filter(|info| seen.insert(&info.name));
        let outputs = outputs.map(|info| survey.port("output", info)).collect();
        let is_random = survey.is_random;
        survey.verdict()?;
        (model.required, model.inputs, model.outputs) = (inputs.len(), [inputs, optional].concat(), outputs);
        let is_free = |name: &String| model.inputs.iter().chain(&model.outputs).all(|port| port.name != *name);
        model.seed = is_random.then(|| (0..).map(|marks| format!("seed{}", "_".repeat(marks))).find(is_free)).flatten();

        file::sort_graph(&mut model.graph)?;
        for function in model.functions.values_mut().filter(|function| called.contains(&std::ptr::from_ref(*function)))
        {
            file::sort_function(function).map_err(|error| error.within(format!("function `{}`", function.name)))?;
        }

        ensure!(!model.outputs.is_empty(), Invalid, "the model has no output");
        if let Some(port) = model.inputs.iter().find(|port| port.dtype.is_none()) {
            fail!(Invalid, "the input `{}` has no type", port.name);
        }
        Ok(model)
    }

    /// The function of the model's own that `node` calls. A standard operator goes before one of its name.
    pub(crate) fn function(&self, node: &proto::Node) -> Option<&proto::Function> {
        let key = || [&node.domain, &node.operator, &node.overload].map(String::clone);
        (!self.functions.is_empty() && ops::find(node).is_none()).then(|| self.functions.get(&key()))?
    }
}

pub(crate) fn is_standard(domain: &str) -> bool {
    domain.is_empty() || domain == "ai.onnx"
}

/// The version of the standard operators among `opsets`, if they are there.
pub(crate) fn standard_version(opsets: &[proto::Opset]) -> Result<Option<i64>> {
    let version = opsets.iter().filter(|opset| is_standard(&opset.domain)).map(|opset| opset.version).max();
    if let Some(version) = version.filter(|version| !OPSETS.contains(version)) {
        let (first, last) = OPSETS.into_inner();
        fail!(
            Unsupported,
            "opset {version} is not supported, only {first} to {last}; `onnx.version_converter` may help"
        );
    }
    Ok(version)
}

/// A node's name, or else that of its first result.
pub(crate) fn label(node: &proto::Node) -> &str {
    [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty()).map_or("", String::as_str)
}

/// How an error names a node.
pub(crate) fn title(node: &proto::Node) -> String {
    format!("node `{}` ({})", label(node), node.operator)
}
