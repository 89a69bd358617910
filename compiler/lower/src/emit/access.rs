//! Writes a place as subscripts of a buffer, or of a view that has an axis for each loop.

use super::Emitter;
use super::sizes::in_register;
use crate::home::Home;
use crate::place::{Place, Subscript, Variable};
use crate::stage::StageId;
use lanevm_graph::{AxisSet, Formula, NodeId};
use lanevm_isa::{Buf, BufferKind, Builder, Index, MAX_RANK, Size, Stmt, Term};
use rustc_hash::FxHashMap;

/// The views declared in one open block.
#[derive(Default)]
pub(super) struct Views {
    pub by_shape: FxHashMap<(Buf, Vec<Size>), Buf>,
    /// Declarations that go before the loop that is being written.
    pub pending: Vec<Stmt>,
}

/// A buffer that holds elements of `node`.
pub(super) struct Storage {
    pub buf: Buf,
    /// The number of loops around its declaration.
    pub depth: usize,
    pub node: NodeId,
    /// The node's axes that it has.
    pub axes: AxisSet,
}

impl Emitter<'_> {
    pub(super) fn storage(&self, id: StageId) -> Option<Storage> {
        let (buf, depth) = match self.plan.homes[id] {
            Home::Register => return None,
            Home::Output { result, .. } => (self.signature.outputs[result], 0),
            Home::Local { depth } => (self.locals[&id], depth),
        };
        Some(Storage { buf, depth, node: self.plan.stages[id].node, axes: self.plan.stored_axes(id) })
    }

    pub(super) fn index(&mut self, b: &mut Builder, subscript: Subscript) -> Index {
        let linear = &self.plan.subscripts[subscript];
        let mut terms = smallvec::SmallVec::new();
        for (variable, multiple) in &linear.terms {
            let reg = match variable {
                Variable::Index(depth) => {
                    self.open[*depth].index.expect("a merged loop is only ever a whole subscript")
                }
                Variable::Value(value) => in_register(b, self.known[value]),
            };
            terms.push(match multiple.as_constant() {
                Some(scale) => Term { scale: scale as i64, factor: None, reg },
                None => Term { scale: 1, factor: Some(self.sizes.register(b, multiple)), reg },
            });
        }
        let offset = self.sizes.index(b, &linear.offset);
        terms.extend(offset.terms);
        Index { terms, constant: offset.constant }
    }

    pub(super) fn access(&mut self, b: &mut Builder, storage: &Storage, place: &Place) -> (Buf, Vec<Index>) {
        let node = &self.plan.graph[storage.node];
        let joined = |axis: usize| {
            place[axis] == Subscript::JOINED
                || place[axis].as_index().is_some_and(|depth| self.open[depth].index.is_none())
        };
        let merges = storage.axes.iter().any(joined);
        if !merges && storage.axes.iter().all(|axis| self.plan.subscripts[place[axis]].terms.len() < 2) {
            let mut subscripts = Vec::with_capacity(storage.axes.iter().count());
            subscripts.extend(storage.axes.iter().map(|axis| self.index(b, place[axis])));
            return (storage.buf, subscripts);
        }
        let mut axes: Vec<(Subscript, Formula)> = Vec::new();
        // A buffer whose sizes are fixed at launch has the capacity of its first length.
        let is_exact = b.draft().computed_sizes(storage.buf).next().is_some();
        for axis in storage.axes.iter().filter(|&axis| !merges || node.shape[axis].size() != Some(1)) {
            let own = node.shape[axis].as_ref();
            let own = own.capacity().filter(|_| !is_exact).unwrap_or_else(|| own.clone());
            match axes.last_mut().filter(|_| joined(axis)) {
                Some((_, length)) => *length = &*length * &own,
                None => axes.push((place[axis], own)),
            }
        }
        let split: Vec<_> =
            axes.iter().flat_map(|axis| self.digits(axis).unwrap_or_else(|| vec![axis.clone()])).collect();
        let splits = split.len() > axes.len() && split.len() <= MAX_RANK && b.draft()[storage.buf].strides.is_none();
        let axes = if splits { split } else { axes };
        let subscripts = axes.iter().map(|axis| self.index(b, axis.0)).collect();
        if !merges && !splits {
            return (storage.buf, subscripts);
        }
        let shape: Vec<Size> = axes.iter().map(|axis| self.sizes.extent(b, &axis.1)).collect();
        let Views { by_shape, pending } = &mut self.views[storage.depth];
        let view = by_shape.entry((storage.buf, shape.clone())).or_insert_with(|| {
            let name = format!("{}_{}", b.draft()[storage.buf].name, if splits { "split" } else { "flat" });
            let kind = BufferKind::View { of: storage.buf, offset: Size::Literal(0) };
            let (declaration, view) = b.block(|b| b.buffer(&name, node.ty, shape, kind));
            pending.extend(declaration);
            view
        });
        let view = *view;
        if storage.depth == self.open.len() {
            pending.drain(..).for_each(|statement| b.push(statement.kind));
        }
        (view, subscripts)
    }

    /// The loops whose indices are the digits of `subscript`, if together they run over exactly `length` elements.
    fn digits(&self, (subscript, length): &(Subscript, Formula)) -> Option<Vec<(Subscript, Formula)>> {
        let linear = &self.plan.subscripts[*subscript];
        if linear.terms.len() < 2 || linear.offset.as_constant() != Some(0) || length.depends_on_data() {
            return None;
        }
        let (mut left, mut digits, mut stride) = (linear.terms.to_vec(), Vec::new(), Formula::from(1));
        while !left.is_empty() {
            let Variable::Index(depth) = left.remove(left.iter().position(|term| term.1 == stride)?).0 else {
                return None;
            };
            stride = &stride * &self.open[depth].end;
            digits.insert(0, (Subscript::index(depth), self.open[depth].end.clone()));
        }
        (stride == *length).then_some(digits)
    }
}
