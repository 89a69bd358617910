//! The head of a lowered program: its arguments and dimensions.

use super::sizes::{Sizes, capacity, number};
use super::value::assert;
use crate::Plan;
use crate::stage::lengths;
use lanevm_graph::{Atom, AxisSet, Dim, Formula, Layout, Name, NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Op, Reg, RegisterKind, Scalar, Size, Type};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy)]
pub(super) enum Input {
    /// With the node's axes that it has.
    Buffer(Buf, AxisSet),
    Value(Reg),
}

impl Input {
    pub fn whole(b: &Builder, buf: Buf) -> Input {
        Input::Buffer(buf, (0..b.draft()[buf].shape.len()).collect())
    }
}

#[derive(Default)]
pub(super) struct Signature {
    pub inputs: FxHashMap<NodeId, Input>,
    /// For each result, and then for each update.
    pub outputs: Vec<Buf>,
}

fn as_name(atom: &Atom) -> Option<&Name> {
    if let Atom::Name(name) = atom { Some(name) } else { None }
}

/// The names in `dims`, and in the bounds of their counts.
fn names<'a>(dims: impl Iterator<Item = &'a Dim>) -> Vec<&'a Name> {
    let mut names = Vec::new();
    for dim in dims {
        let bounds = dim.as_ref().counts().into_iter().filter_map(|count| count.bound.as_ref());
        bounds.chain([dim.as_ref()]).for_each(|formula| formula.walk(&mut |atom| names.extend(as_name(atom))));
    }
    names
}

/// The names in the lengths of a plan's nodes, and in those of its loops.
fn used_names<'a>(plan: &Plan<'a>) -> Vec<&'a Name> {
    let (graph, mut used) = (plan.graph, Vec::new());
    let has_lengths = |node: &Primitive| !node.is_elementwise() || matches!(node, Primitive::Bounded(..));
    for id in (0..graph.nodes.len() as u32).map(NodeId).filter(|&id| has_lengths(&graph[id].primitive)) {
        if !plan.budget.spend(0) {
            break;
        }
        used.extend(names(lengths(graph, id)));
        if let Primitive::Recurrence { serial, .. } = graph[id].primitive {
            used.extend(plan.loops[&serial].1.iter().flat_map(used_names));
        }
    }
    used
}

/// Whether a result of these `lengths` gets its sizes while the program runs. Any other is fixed at launch, or else has
/// room for all the rows that masks could select.
pub(crate) fn is_open(lengths: &[&Formula]) -> bool {
    lengths
        .first()
        .is_some_and(|first| capacity(lengths).is_none() || first.counts().iter().any(|count| !count.is_of_mask))
}

/// The strides of the input `name`, which a launch binds.
fn strides(b: &mut Builder, name: &str, layout: &Layout) -> Vec<Size> {
    let stride = |axis: u8| match layout.is_unit && layout.order.last() == Some(&axis) {
        true => Size::Literal(1),
        false => b.draft_mut().add_register(format!("{name}_stride{axis}"), Type::I64, RegisterKind::Stride).into(),
    };
    (0..layout.order.len() as u8).map(stride).collect()
}

impl Signature {
    /// Declares the inputs, then a parameter for each name that none of them binds, then the results, then the seed.
    pub fn declare(b: &mut Builder, plan: &Plan, sizes: &mut Sizes) -> Result<Signature, String> {
        let (graph, mut signature) = (plan.graph, Signature::default());
        let mut updated: FxHashMap<NodeId, Option<Buf>> = graph.updates.iter().map(|update| (update.0, None)).collect();
        let alone = |id: NodeId| graph[id].shape.iter().filter_map(|dim| as_name(dim.as_ref().as_atom()?));
        let bound: FxHashSet<&Name> =
            graph.inputs.iter().filter(|_| !graph.takes_lengths).flat_map(|&(_, id)| alone(id)).collect();
        let mut values: FxHashMap<&str, Reg> = FxHashMap::default();
        let unbound = |b: &mut Builder, sizes: &mut Sizes, values: &FxHashMap<&str, Reg>, name: &Name| {
            let given = values.get(name.as_str()).copied().filter(|_| name.is_parameter());
            let reg = given.unwrap_or_else(|| b.param(name.as_str(), Type::I64, None));
            let wide = if b.draft()[reg].ty == Type::I64 { reg } else { b.size("size", reg.into()) };
            if !name.is_parameter() && !graph.takes_lengths {
                let natural = b.compute("natural", Op::Ge, &[wide.into(), number(0)]);
                assert(b, natural.into(), &format!("the length `{}` is negative", name.as_str()));
            }
            sizes.names.insert(name.clone(), wide);
        };
        let (seed, inputs): (Vec<_>, Vec<_>) = graph.inputs.iter().partition(|own| graph.seed.as_ref() == Some(&own.0));
        for (name, id) in inputs {
            let node = &graph[*id];
            if matches!(node.primitive, Primitive::Input { by_value: true, .. }) {
                let reg = *values.entry(name).or_insert(b.param(name, node.ty, None));
                signature.inputs.insert(*id, Input::Value(reg));
                continue;
            }
            let mut shape = Vec::new();
            for dim in node.shape.iter() {
                if dim.as_ref().depends_on_data() {
                    return Err(format!("the shape {} of the input `{name}` depends on data", node.shape));
                }
                for used in names([dim].into_iter()) {
                    if sizes.names.contains_key(used) {
                        continue;
                    } else if dim.name().is_some() && !graph.takes_lengths {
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
            let kind = if updated.contains_key(id) { BufferKind::InOut } else { BufferKind::In };
            let buf = b.buffer(name, node.ty, shape, kind);
            if let Some(layout) = graph.layout(*id) {
                b.draft_mut().buffers[buf.0 as usize].strides = Some(strides(b, name, layout));
            }
            updated.entry(*id).and_modify(|own| *own = Some(buf));
            signature.inputs.insert(*id, Input::whole(b, buf));
        }
        let used = used_names(plan);
        plan.budget.check().map_err(|error| error.message)?;
        for name in used {
            if !sizes.names.contains_key(name) {
                unbound(b, sizes, &values, name);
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
            let lengths: Vec<&Formula> = node.shape.iter().map(AsRef::as_ref).collect();
            let (shape, kind) = match is_open(&lengths) {
                true => (vec![Size::Literal(0); lengths.len()], BufferKind::OpenOut),
                false => (sizes.extents(b, lengths), BufferKind::Out),
            };
            signature.outputs.push(b.buffer(&unique, node.ty, shape, kind));
        }
        signature.outputs.extend(graph.updates.iter().filter_map(|update| updated[&update.0]));
        for (name, id) in seed {
            // Drawing one makes a launch check its arguments anew.
            let is_read = graph.nodes.iter().any(|node| node.sources.contains(id));
            let reg = b.param(name, Type::U64, Some(Scalar::from_bits(Type::U64, 0)));
            if is_read {
                b.draft_mut().registers[reg.0 as usize].kind = RegisterKind::Seed;
            }
            signature.inputs.insert(*id, Input::Value(reg));
        }
        Ok(signature)
    }
}
