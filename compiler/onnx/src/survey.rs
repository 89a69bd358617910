//! Finds everything in a model that is not supported, so that one message can list it all.

use crate::error::{Result, error};
use crate::file::{Narrow, dtype, proto};
use crate::model::{Extent, Model, Port, is_standard, label, standard_version};
use crate::ops;
use lanevm_isa::DType;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Write;

/// The most places that a message names for one obstacle.
const PLACES_SHOWN: usize = 4;

/// The domain of the layers that ONNX Runtime lays out for the vectors of the CPU at hand.
const BLOCKED_LAYOUT: &str = "com.microsoft.nchwc";

const STRING_LABELS: &str = "class labels that are strings (export with `options={\"nocl\": True}`, which numbers the \
    classes in the order of `classes_`)";

/// Words that exporters write for any length that they do not know.
const PLACEHOLDERS: [&str; 6] = ["none", "null", "unk", "unknown", "dynamic", "any"];

/// Whether the name of an axis, such as `?`, `-1` or `None`, says nothing about other axes that have it.
fn is_placeholder(name: &str) -> bool {
    !name.contains(char::is_alphabetic) || PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(name))
}

/// What is not supported, each with the places that need it, in the order in which they were met.
#[derive(Default)]
pub(crate) struct Survey {
    obstacles: Vec<(String, Vec<String>)>,
    positions: FxHashMap<String, usize>,
    /// Whether some node may draw random numbers.
    pub is_random: bool,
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

    /// Looks at every node that can be reached: a function that nothing calls may hold anything. Returns the others.
    pub fn nodes(&mut self, model: &Model) -> Result<FxHashSet<*const proto::Function>> {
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
        Ok(called)
    }

    fn node(&mut self, node: &proto::Node) {
        let place = || format!("node `{}`", label(node));
        let Some(operator) = ops::find(node) else {
            if node.domain == BLOCKED_LAYOUT {
                let advice = "save the model at the level ORT_ENABLE_EXTENDED, not ORT_ENABLE_ALL";
                return self.note(format!("the operators of {BLOCKED_LAYOUT}, which suit one CPU ({advice})"), place());
            }
            let domain = if is_standard(&node.domain) { String::new() } else { format!("{}.", node.domain) };
            return self.note(format!("the operator {domain}{}", node.operator), place());
        };
        self.is_random |= is_standard(&node.domain) && ops::is_random(node);
        for attribute in &node.attributes {
            if attribute.name == "classlabels_strings" {
                self.note(STRING_LABELS.into(), place());
            } else if !operator.attributes.split(' ').any(|known| known == attribute.name) {
                self.note(format!("the attribute `{}` of {}", attribute.name, operator.name), place());
            } else if let Some(stored) = &attribute.tensor {
                self.element(stored.header.element, place);
            } else if matches!(&*attribute.name, "to" | "dtype" | "output_dtype") && attribute.int != 0 {
                self.element(attribute.int, place);
            }
        }
    }

    pub fn port(&mut self, role: &str, info: &proto::ValueInfo) -> Port {
        let place = || format!("{role} `{}`", info.name);
        let tensor = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
        // Only `ZipMap` gives a sequence of maps, and here that is a matrix.
        let item = info.ty.as_ref().and_then(|ty| ty.sequence.as_ref()?.item.as_ref());
        let is_zipped = role == "output" && item.is_some_and(|item| item.map.is_some());
        if info.ty.is_some() && tensor.is_none() && !is_zipped {
            self.note("inputs and outputs that are not tensors".into(), place());
        }
        // Some exporters write -1 for a length that is open.
        let extent = |dim: &proto::Dimension| match dim.size.and_then(|size| usize::try_from(size).ok()) {
            Some(size) => Extent::Fixed(size),
            None => Extent::Open(if is_placeholder(&dim.name) { String::new() } else { dim.name.clone() }),
        };
        Port {
            name: info.name.clone(),
            dtype: tensor.filter(|tensor| tensor.element != 0).and_then(|tensor| self.element(tensor.element, place)),
            narrow: tensor.and_then(|tensor| Narrow::of(tensor.element)),
            shape: tensor.and_then(|tensor| tensor.shape.as_ref()).map(|shape| shape.dims.iter().map(extent).collect()),
        }
    }

    pub fn verdict(self) -> Result<()> {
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
