//! The head of a lowered program: its arguments, dimensions and named sizes.

use lanevm_graph::{Dim, Graph, NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Reg, Size, SizeOp};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy)]
pub(crate) enum Input {
    Buffer(Buf),
    Value(Reg),
}

#[derive(Default)]
pub(crate) struct Signature {
    pub inputs: FxHashMap<NodeId, Input>,
    /// For each result.
    pub outputs: Vec<Buf>,
    /// The register that holds the product of some dimensions.
    lengths: FxHashMap<Vec<Dim>, Reg>,
}

impl Signature {
    pub fn declare(b: &mut Builder, graph: &Graph) -> Signature {
        let mut signature = Signature::default();
        for (name, id) in &graph.inputs {
            let node = &graph[*id];
            let input = if matches!(node.primitive, Primitive::Input { by_value: true, .. }) {
                Input::Value(b.param(name, node.ty, None))
            } else {
                let shape = signature.sizes(b, node.shape.iter());
                Input::Buffer(b.buffer(name, node.ty, shape, BufferKind::In))
            };
            signature.inputs.insert(*id, input);
        }
        let inputs: FxHashSet<&str> = graph.inputs.iter().map(|(name, _)| &**name).collect();
        let mut taken: FxHashSet<String> =
            graph.inputs.iter().chain(&graph.results).map(|(name, _)| name.to_string()).collect();
        for (name, id) in &graph.results {
            let mut unique = name.to_string();
            while inputs.contains(&**name) && !taken.insert(unique.clone()) {
                unique.push_str("_out");
            }
            let shape = signature.sizes(b, graph[*id].shape.iter());
            signature.outputs.push(b.buffer(&unique, graph[*id].ty, shape, BufferKind::Out));
        }
        signature
    }

    pub fn sizes<'a>(&mut self, b: &mut Builder, dims: impl Iterator<Item = &'a Dim>) -> Vec<Size> {
        dims.map(|dim| self.product(b, std::slice::from_ref(dim))).collect()
    }

    /// The product of `dims`, as a literal or a register.
    pub fn product(&mut self, b: &mut Builder, dims: &[Dim]) -> Size {
        let fixed = dims.iter().try_fold(1_i64, |product, dim| product.checked_mul(dim.size()?.try_into().ok()?));
        fixed.map_or_else(|| self.register(b, dims).into(), Size::Literal)
    }

    /// The register for a product of `dims` that is only known at launch.
    pub fn register(&mut self, b: &mut Builder, dims: &[Dim]) -> Reg {
        if let Some(&reg) = self.lengths.get(dims) {
            return reg;
        }
        let reg = match dims {
            [dim] => b.dimension(&dim.to_string()),
            _ => {
                let factors = self.sizes(b, dims.iter()).into_iter();
                let product = factors.reduce(|a, b| Size::binary(SizeOp::Mul, a, b)).unwrap_or(Size::Literal(1));
                let names: Vec<String> = dims.iter().map(Dim::to_string).collect();
                b.size(&format!("size_{}", names.join("_")), product)
            }
        };
        *self.lengths.entry(dims.to_vec()).or_insert(reg)
    }
}
