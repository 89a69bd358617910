//! The store of nodes under rewriting. Each is folded, shared and simplified as it is added.

use super::pattern::Kind;
use super::{Compiled, Matcher, Range};
use crate::{Node, NodeId, Primitive, Shape};
use lanevm_isa::{Op, Scalar, Type, meaning};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::hash_map::Entry;
use std::ops::Index;

/// The most times that rules are tried for one added node, with the nodes that its replacements are made of. It keeps
/// the time linear and the stack shallow, whatever the rules are.
const ATTEMPTS: u32 = 32;

/// What matching reads of a node, in a third of the space.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    /// The first three.
    pub sources: [NodeId; 3],
    /// A [`Kind::code`].
    pub kind: u8,
    pub ty: Type,
    /// The type that it computes in.
    pub operand_type: Type,
    /// Whether computing it can fail a launch.
    pub fallible: bool,
    /// Those of a constant.
    pub bits: u64,
}

impl Cell {
    #[inline]
    pub fn value(&self) -> Scalar {
        Scalar::from_bits(self.ty, self.bits)
    }
}

/// Nodes, each after its sources, and no two alike. The default has no rules, and only folds constants.
#[derive(Default)]
pub struct Terms {
    rules: Option<&'static Compiled>,
    nodes: Vec<Node<NodeId>>,
    cells: Vec<Cell>,
    ranges: Vec<Range>,
    /// Each of these three gives what a node was simplified to. An instruction's shape follows from its sources.
    instructions: FxHashMap<u128, NodeId>,
    constants: FxHashMap<Scalar, NodeId>,
    others: FxHashMap<Node<NodeId>, NodeId>,
    /// Whether a rule is being applied.
    rewriting: bool,
    attempts_left: u32,
}

impl Terms {
    /// A store that applies `rules`.
    pub fn new(rules: &'static Compiled) -> Terms {
        Terms { rules: Some(rules), ..Terms::default() }
    }

    /// Every node so far, with those that were replaced.
    pub fn into_nodes(self) -> Vec<Node<NodeId>> {
        self.nodes
    }

    #[inline]
    pub(super) fn cell(&self, id: NodeId) -> &Cell {
        &self.cells[id.index()]
    }

    /// The values that an integer node can have.
    #[inline]
    pub fn range(&self, id: NodeId) -> Range {
        self.ranges[id.index()]
    }

    /// The simplest node that has the value, type and shape of `node`.
    pub fn add(&mut self, node: Node<NodeId>) -> NodeId {
        let shape = node.shape.clone();
        let simplest = match node.primitive {
            Primitive::Constant(value) => self.constant(value),
            Primitive::Map(op) => self.instruction(op, node.ty, &node.sources),
            Primitive::Bounded(_, ref length)
                if length
                    .size()
                    .is_some_and(|size| self.range(node.sources[0]).within(Range::new(0, size as i128 - 1))) =>
            {
                node.sources[0]
            }
            _ => self.other(node),
        };
        self.spread(simplest, &shape)
    }

    /// The node for a number.
    pub fn constant(&mut self, value: Scalar) -> NodeId {
        if let Some(&known) = self.constants.get(&value) {
            return known;
        }
        let id = self.push(Primitive::Constant(value), &[], value.ty(), Shape::default());
        self.constants.insert(value, id);
        id
    }

    /// An instruction that is no conversion. It has rank 0 if all its elements are known to be equal.
    #[inline(always)]
    pub fn map(&mut self, op: Op, sources: &[NodeId]) -> NodeId {
        let ty = if matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge) {
            Type::Bool
        } else {
            self.cell(sources[sources.len() - 1]).ty
        };
        self.instruction(op, ty, sources)
    }

    /// `CVT` or `BITCAST`, with a shape as for [`map`](Self::map).
    pub fn convert(&mut self, op: Op, ty: Type, source: NodeId) -> NodeId {
        self.instruction(op, ty, &[source])
    }

    /// `id`, repeated to fill `shape` if it has rank 0.
    pub fn spread(&mut self, id: NodeId, shape: &Shape) -> NodeId {
        let node = &self[id];
        if node.shape.len() == shape.len() {
            return id;
        }
        debug_assert!(node.shape.is_empty());
        self.other(Node {
            primitive: Primitive::View([].into()),
            sources: [id][..].into(),
            ty: node.ty,
            shape: shape.clone(),
        })
    }

    /// The number that `id` repeats, or else `id`.
    #[inline]
    fn unspread(&self, id: NodeId) -> NodeId {
        let cell = self.cell(id);
        if cell.kind == Kind::View.code() && self[cell.sources[0]].shape.is_empty() { cell.sources[0] } else { id }
    }

    #[inline(always)]
    fn instruction(&mut self, op: Op, ty: Type, given: &[NodeId]) -> NodeId {
        let mut sources = [NodeId(0); 3];
        for (source, &id) in sources.iter_mut().zip(given) {
            *source = self.unspread(id);
        }
        let key = key(op, ty, sources);
        match self.instructions.get(&key) {
            Some(&known) => known,
            None => {
                let simplest = self.new_instruction(op, ty, &sources[..given.len()]);
                *self.instructions.entry(key).or_insert(simplest)
            }
        }
    }

    #[inline(never)]
    fn new_instruction(&mut self, op: Op, ty: Type, sources: &[NodeId]) -> NodeId {
        debug_assert_eq!(op.result_type(&sources.iter().map(|&id| self[id].ty).collect::<Vec<_>>(), ty), Ok(ty));
        let value =
            |&id: &NodeId| Some(self.cell(id)).filter(|cell| cell.kind == Kind::Constant.code()).map(Cell::value);
        if let Some(values) = sources.iter().map(value).collect::<Option<SmallVec<[Scalar; 3]>>>() {
            return self.constant(meaning::evaluate(op, ty, &values));
        }
        let shape = sources.iter().map(|&id| &self[id].shape).max_by_key(|shape| shape.len());
        let id = self.push(Primitive::Map(op), sources, ty, shape.cloned().unwrap_or_default());
        self.simplify(id)
    }

    fn other(&mut self, node: Node<NodeId>) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        match self.others.entry(node.clone()) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(slot) => slot.insert(id),
        };
        self.push(node.primitive.clone(), &node.sources, node.ty, node.shape.clone());
        let simplest = self.simplify(id);
        if simplest != id {
            self.others.insert(node, simplest);
        }
        simplest
    }

    /// The sources of `id` are as simple as they get, and so will be the parts of its replacement.
    fn simplify(&mut self, id: NodeId) -> NodeId {
        let nested = self.rewriting;
        if !nested {
            self.attempts_left = ATTEMPTS;
        }
        let Some(rules) = self.rules.filter(|_| self.attempts_left > 0) else { return id };
        (self.attempts_left, self.rewriting) = (self.attempts_left - 1, true);
        let simplest = rules.rewrite(self, id).map_or(id, |firing| firing.result);
        self.rewriting = nested;
        debug_assert_eq!(self[simplest].ty, self[id].ty);
        simplest
    }

    fn push(&mut self, primitive: Primitive, sources: &[NodeId], ty: Type, shape: Shape) -> NodeId {
        let node = Node { primitive, sources: sources.into(), ty, shape };
        let is_true = |id: NodeId| self[id].primitive == Primitive::Constant(Scalar::from_bits(Type::Bool, 1));
        let tests = matches!(node.primitive, Primitive::Require(_)) && !is_true(self.unspread(sources[1]));
        let tests = tests || matches!(node.primitive, Primitive::Bounded(..));
        let cell = Cell {
            sources: std::array::from_fn(|at| sources.get(at).copied().unwrap_or(NodeId(0))),
            kind: Kind::of(&node.primitive).code(),
            ty,
            operand_type: if let (Primitive::Map(_), [.., last]) = (&node.primitive, sources) {
                self.cell(*last).ty
            } else {
                ty
            },
            fallible: tests || sources.iter().any(|&id| self.cell(id).fallible),
            bits: if let Primitive::Constant(value) = node.primitive { value.bits() } else { 0 },
        };
        self.ranges.push(Range::of(&node, &self.ranges));
        self.cells.push(cell);
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }
}

/// The same for `x + y` and `y + x`, and for `x < y` and `y > x`.
#[inline]
fn key(op: Op, ty: Type, [first, second, third]: [NodeId; 3]) -> u128 {
    let (kind, first, second) = match Kind::Map(op).mirrored() {
        Some(mirrored) if first > second => (mirrored, second, first),
        _ => (Kind::Map(op), first, second),
    };
    let head = u32::from(kind.code()) << 8 | ty as u32;
    [head, first.0, second.0, third.0].into_iter().fold(0, |key, part| key << 32 | u128::from(part))
}

impl Index<NodeId> for Terms {
    type Output = Node<NodeId>;

    #[inline]
    fn index(&self, id: NodeId) -> &Node<NodeId> {
        &self.nodes[id.index()]
    }
}
