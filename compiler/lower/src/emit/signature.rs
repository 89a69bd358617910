//! The head of a lowered program: its arguments and dimensions.

use super::sizes::Sizes;
use crate::stage::lengths;
use lanevm_graph::{Atom, Dim, Graph, Name, NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Reg, Type};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy)]
pub(super) enum Input {
    Buffer(Buf),
    Value(Reg),
}

#[derive(Default)]
pub(super) struct Signature {
    pub inputs: FxHashMap<NodeId, Input>,
    /// For each result.
    pub outputs: Vec<Buf>,
}

fn as_name(atom: &Atom) -> Option<&Name> {
    if let Atom::Name(name) = atom { Some(name) } else { None }
}

/// The names in `dims`, and in the bounds of their counts.
fn names<'a>(dims: impl Iterator<Item = &'a Dim>) -> Vec<&'a Name> {
    let mut names = Vec::new();
    for dim in dims {
        let bounds = dim.as_ref().counts().into_iter().map(|count| &count.bound);
        bounds.chain([dim.as_ref()]).for_each(|formula| formula.walk(&mut |atom| names.extend(as_name(atom))));
    }
    names
}

impl Signature {
    /// Declares the inputs, then a parameter for each name that none of them binds, then the results.
    pub fn declare(b: &mut Builder, graph: &Graph, sizes: &mut Sizes) -> Result<Signature, String> {
        let mut signature = Signature::default();
        let alone = |id: NodeId| graph[id].shape.iter().filter_map(|dim| as_name(dim.as_ref().as_atom()?));
        let bound: FxHashSet<&Name> = graph.inputs.iter().flat_map(|&(_, id)| alone(id)).collect();
        let mut values: FxHashMap<&str, Reg> = FxHashMap::default();
        let unbound = |b: &mut Builder, sizes: &mut Sizes, values: &FxHashMap<&str, Reg>, name: &Name| {
            let given = values.get(name.as_str()).copied().filter(|_| name.is_parameter());
            let reg = given.unwrap_or_else(|| b.param(name.as_str(), Type::I64, None));
            let wide = if b.draft()[reg].ty == Type::I64 { reg } else { b.size("size", reg.into()) };
            sizes.names.insert(name.clone(), wide);
        };
        for (name, id) in &graph.inputs {
            let node = &graph[*id];
            if matches!(node.primitive, Primitive::Input { by_value: true, .. }) {
                let reg = *values.entry(name).or_insert(b.param(name, node.ty, None));
                signature.inputs.insert(*id, Input::Value(reg));
                continue;
            }
            let mut shape = Vec::new();
            for dim in node.shape.iter() {
                if !dim.as_ref().counts().is_empty() {
                    return Err(format!("the shape {} of the input `{name}` depends on data", node.shape));
                }
                for used in names([dim].into_iter()) {
                    if sizes.names.contains_key(used) {
                        continue;
                    } else if dim.name().is_some() {
                        sizes.names.insert(used.clone(), b.dimension(used.as_str()));
                    } else if bound.contains(used) {
                        let used = used.as_str();
                        return Err(format!(
                            "the input `{name}` has the length {dim}, so it must come after one that has the length {used}"
                        ));
                    } else {
                        unbound(b, sizes, &values, used);
                    }
                }
                shape.push(sizes.size(b, dim.as_ref()));
            }
            signature.inputs.insert(*id, Input::Buffer(b.buffer(name, node.ty, shape, BufferKind::In)));
        }
        for id in (0..graph.nodes.len() as u32).map(NodeId).filter(|&id| !graph[id].primitive.is_elementwise()) {
            for name in names(lengths(graph, id)) {
                if !sizes.names.contains_key(name) {
                    unbound(b, sizes, &values, name);
                }
            }
        }

        let inputs: FxHashSet<&str> = graph.inputs.iter().map(|(name, _)| &**name).collect();
        let mut taken: FxHashSet<String> =
            graph.inputs.iter().chain(&graph.results).map(|(name, _)| name.to_string()).collect();
        for (name, id) in &graph.results {
            let mut unique = name.to_string();
            while inputs.contains(&**name) && !taken.insert(unique.clone()) {
                unique.push_str("_out");
            }
            let node = &graph[*id];
            if let Some(axis) = (1..node.shape.len()).find(|&axis| !node.shape[axis].as_ref().counts().is_empty()) {
                return Err(format!(
                    "the length of `{name}` along axis {axis} depends on data, which in a result only the first may: transpose it"
                ));
            }
            let shape = node.shape.iter().map(|dim| sizes.capacity(b, dim.as_ref())).collect();
            signature.outputs.push(b.buffer(&unique, node.ty, shape, BufferKind::Out));
        }
        Ok(signature)
    }
}
