//! A decoded model, and the survey that finds everything in it that is not supported.

use crate::error::{Result, ensure, error, fail};
use crate::file::{self, dtype, proto};
use crate::ops;
use lanevm_isa::DType;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;

/// The versions of the standard operator set that the tables follow.
pub(crate) const OPSETS: RangeInclusive<i64> = 7..=27;

/// The most places that a message names for one obstacle.
const PLACES_SHOWN: usize = 4;

/// A model whose operators and types are all supported.
pub struct Model {
    pub(crate) graph: proto::Graph,
    pub(crate) opset: i64,
    /// By domain, name and overload.
    functions: FxHashMap<[String; 3], proto::Function>,
    /// The inputs that have no stored value.
    pub inputs: Vec<Port>,
    /// The outputs, each once.
    pub outputs: Vec<Port>,
}

/// An input or an output, as the model declares it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Port {
    pub name: String,
    /// An output need not declare one.
    pub dtype: Option<DType>,
    /// `None` if even the rank is open.
    pub shape: Option<Vec<Extent>>,
}

/// A declared length.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub fn open(path: &Path) -> Result<Model> {
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        Model::new(file::open(path)?, Some(folder))
    }

    /// Decodes the content of a file that has no external data.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        Model::new(file::decode(bytes)?, None)
    }

    /// The name of the graph, which may be empty.
    pub fn name(&self) -> &str {
        &self.graph.name
    }

    fn new(mut file: proto::Model, folder: Option<&Path>) -> Result<Model> {
        file::complete(&mut file, folder)?;
        let key =
            |function: &proto::Function| [&function.domain, &function.name, &function.overload].map(String::clone);
        let mut model = Model {
            graph: file.graph.unwrap_or_default(),
            opset: standard_version(&file.opsets)?.unwrap_or(*OPSETS.end()),
            functions: file.functions.into_iter().map(|function| (key(&function), function)).collect(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        };
        let mut survey = Survey::default();
        survey.nodes(&model)?;
        let mut seen: FxHashSet<&str> = model.graph.initializers.iter().map(|stored| &*stored.header.name).collect();
        let inputs = model.graph.inputs.iter().filter(|info| seen.insert(&info.name));
        let inputs: Vec<Port> = inputs.map(|info| survey.port("input", info)).collect();
        seen.clear();
        let outputs = model.graph.outputs.iter().filter(|info| seen.insert(&info.name));
        let outputs = outputs.map(|info| survey.port("output", info)).collect();
        survey.verdict()?;
        (model.inputs, model.outputs) = (inputs, outputs);

        ensure!(!model.outputs.is_empty(), Invalid, "the model has no output");
        if let Some(port) = model.inputs.iter().find(|port| port.dtype.is_none()) {
            fail!(Invalid, "the input `{}` has no type", port.name);
        }
        Ok(model)
    }

    /// The function of the model's own that `node` calls. A standard operator goes before one of its name.
    pub(crate) fn function(&self, node: &proto::Node) -> Option<&proto::Function> {
        let key = || [&node.domain, &node.operator, &node.overload].map(String::clone);
        ops::find(node).is_none().then(|| self.functions.get(&key()))?
    }
}

pub(crate) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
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

/// What is not supported, each with the places that need it, in the order in which they were met.
#[derive(Default)]
struct Survey {
    obstacles: Vec<(String, Vec<String>)>,
    positions: FxHashMap<String, usize>,
}

impl Survey {
    fn note(&mut self, obstacle: String, place: String) {
        let position = *self.positions.entry(obstacle.clone()).or_insert(self.obstacles.len());
        if position == self.obstacles.len() {
            self.obstacles.push((obstacle, Vec::new()));
        }
        self.obstacles[position].1.push(place);
    }

    fn element(&mut self, code: impl Into<i64>, place: impl FnOnce() -> String) -> Option<DType> {
        dtype(code).map_err(|error| self.note(error.message.replace(" is not supported", ""), place())).ok()
    }

    fn graph<'a>(&mut self, graph: &'a proto::Graph) -> &'a [proto::Node] {
        for stored in &graph.initializers {
            self.element(stored.header.element, || format!("tensor `{}`", stored.header.name));
        }
        if !graph.sparse_initializers.is_empty() {
            self.note("sparse tensors".into(), format!("graph `{}`", graph.name));
        }
        &graph.nodes
    }

    /// Looks at every node that can be reached: a function that nothing calls may hold anything.
    fn nodes(&mut self, model: &Model) -> Result<()> {
        let (mut lists, mut called) = (vec![self.graph(&model.graph)], FxHashSet::default());
        while let Some(nodes) = lists.pop() {
            for node in nodes {
                let graphs = node.attributes.iter().filter_map(|attribute| attribute.graph.as_deref());
                lists.extend(graphs.map(|graph| self.graph(graph)));
                match model.function(node) {
                    Some(function) if called.insert(std::ptr::from_ref(function)) => {
                        standard_version(&function.opsets)?;
                        lists.push(&function.nodes);
                    }
                    Some(_) => {}
                    None => self.node(node),
                }
            }
        }
        Ok(())
    }

    fn node(&mut self, node: &proto::Node) {
        let place = || format!("node `{}`", label(node));
        let Some(operator) = ops::find(node) else {
            let domain = if is_standard(&node.domain) { String::new() } else { format!("{}.", node.domain) };
            return self.note(format!("the operator {domain}{}", node.operator), place());
        };
        for attribute in &node.attributes {
            if !operator.attributes.split(' ').any(|known| known == attribute.name) {
                self.note(format!("the attribute `{}` of {}", attribute.name, operator.name), place());
            } else if let Some(stored) = &attribute.tensor {
                self.element(stored.header.element, place);
            } else if matches!(&*attribute.name, "to" | "dtype" | "output_dtype") && attribute.int != 0 {
                self.element(attribute.int, place);
            }
        }
    }

    fn port(&mut self, role: &str, info: &proto::ValueInfo) -> Port {
        let place = || format!("{role} `{}`", info.name);
        let tensor = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
        if info.ty.is_some() && tensor.is_none() {
            self.note("inputs and outputs that are not tensors".into(), place());
        }
        // Some exporters write -1 for a length that is open.
        let extent = |dim: &proto::Dimension| match dim.size.and_then(|size| usize::try_from(size).ok()) {
            Some(size) => Extent::Fixed(size),
            None => Extent::Open(dim.name.clone()),
        };
        Port {
            name: info.name.clone(),
            dtype: tensor.filter(|tensor| tensor.element != 0).and_then(|tensor| self.element(tensor.element, place)),
            shape: tensor.and_then(|tensor| tensor.shape.as_ref()).map(|shape| shape.dims.iter().map(extent).collect()),
        }
    }

    fn verdict(self) -> Result<()> {
        let mut list = String::new();
        for (obstacle, places) in &self.obstacles {
            let shown = places.len().min(PLACES_SHOWN);
            _ = write!(list, "\n  {obstacle}: {}", places[..shown].join(", "));
            if places.len() > shown {
                _ = write!(list, " and {} more", places.len() - shown);
            }
        }
        if list.is_empty() { Ok(()) } else { Err(error!(Unsupported, "the model needs what is not supported:{list}")) }
    }
}
