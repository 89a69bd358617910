//! Writes tensors of rank 0 as instructions, so that NumPy's functions of numbers need no graph.

use super::Builder;
use crate::Primitive;
use crate::expr::Expr;
use crate::parse::fault::Outcome;
use crate::routine::Source;
use lanevm_isa::{Access, Form, Operand, StmtKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most nodes that are written this way. It bounds the recursion.
const MAX_NODES: usize = 256;

/// The sources of `x` that its value or its checks need, if it is one instruction or none.
fn needed(x: &Expr) -> Option<&[Expr]> {
    match &x.primitive {
        _ if !x.shape.is_empty() => None,
        Primitive::Length(dim) if dim.depends_on_data() || dim.as_ref().is_excessive() => None,
        Primitive::Mark(_) => Some(&x.sources[..1]),
        Primitive::Check(_) | Primitive::Require(_) => Some(&x.sources[..2]),
        Primitive::Constant(_) | Primitive::Length(_) | Primitive::Input { .. } | Primitive::Map(_) => Some(&x.sources),
        _ => None,
    }
}

/// Whether `x` is a short run of instructions.
pub(super) fn is_scalar(x: &Expr) -> bool {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![x]);
    while let Some(node) = pending.pop() {
        match needed(node) {
            Some(_) if !seen.insert(node.address()) => {}
            Some(sources) if seen.len() <= MAX_NODES => pending.extend(sources),
            _ => return false,
        }
    }
    true
}

impl Builder {
    /// The value of `x`, which [is scalar](is_scalar).
    pub(super) fn scalar(&mut self, x: &Expr) -> Outcome<Operand> {
        self.node(x, &mut FxHashMap::default())
    }

    fn node(&mut self, x: &Expr, done: &mut FxHashMap<usize, Operand>) -> Outcome<Operand> {
        if let Some(&value) = done.get(&x.address()) {
            return Ok(value);
        }
        let sources = needed(x).unwrap_or_default().iter().map(|source| self.node(source, done));
        let sources = sources.collect::<Outcome<smallvec::SmallVec<[Operand; 3]>>>()?;
        let value = match &x.primitive {
            Primitive::Constant(value) => (*value).into(),
            Primitive::Length(dim) => self.operand(dim),
            Primitive::Input { name, .. } => match self.routine.source(name) {
                Some(Source::Register(reg)) => reg.into(),
                Some(Source::Buffer(buf)) => self.load(Access { buf, subscripts: Vec::new() }),
                _ => unreachable!("every input is declared before it is used"),
            },
            Primitive::Map(op) if op.info().form == Form::Convert => self.typed(*op, x.ty, &sources),
            Primitive::Map(op) => self.compute(*op, &sources),
            Primitive::Check(message) | Primitive::Require(message) => {
                self.require(sources[1], &self.spelt(message))?;
                sources[0]
            }
            _ => sources[0],
        };
        done.insert(x.address(), value);
        Ok(value)
    }

    pub(super) fn load(&mut self, from: Access) -> Operand {
        let dst = self.register(self.routine.draft[from.buf].ty);
        self.push(StmtKind::Load { dst, from });
        dst.into()
    }
}
