//! Builds primitive nodes, folding constants. Types and shapes are the caller's to get right.

mod index;
mod order;
mod view;

use crate::{AxisSet, Dim, Effort, GraphError, Node, Primitive, Shape, effort};
use lanevm_isa::{Data, Form, Op, RedOp, Scalar, Type, meaning};
use smallvec::SmallVec;
use std::ops::Deref;
use std::sync::Arc;

/// A shared, immutable node.
#[derive(Clone)]
pub(crate) struct Expr(Arc<Node<Expr>>);

/// A source of a primitive: a node, or a number that takes the type of its neighbour.
pub(crate) trait IntoExpr {
    fn beside(self, neighbour: &Expr) -> Expr;
}

impl IntoExpr for Expr {
    fn beside(self, _: &Expr) -> Expr {
        self
    }
}

impl IntoExpr for &Expr {
    fn beside(self, _: &Expr) -> Expr {
        self.clone()
    }
}

impl IntoExpr for f64 {
    fn beside(self, neighbour: &Expr) -> Expr {
        neighbour.literal(self)
    }
}

impl Expr {
    pub fn new(primitive: Primitive, sources: &[&Expr], ty: Type, shape: Shape) -> Expr {
        effort::count_node(sources.len());
        Expr(Arc::new(Node { primitive, sources: sources.iter().copied().cloned().collect(), ty, shape }))
    }

    pub fn constant(value: Scalar) -> Expr {
        Expr::new(Primitive::Constant(value), &[], value.ty(), Shape::default())
    }

    /// A constant of this node's type.
    pub fn literal(&self, value: f64) -> Expr {
        Expr::constant(Scalar::from_f64(self.ty, value))
    }

    /// An array of `values`, in row-major order. They have the type `ty`, and fill `shape`.
    pub fn array(ty: Type, shape: Shape, values: &[Scalar]) -> Expr {
        if let [only] = values {
            return Expr::constant(*only).broadcast_to(&shape);
        }
        Effort::add_parts(values.len());
        let bytes = values.iter().flat_map(|value| value.bits().to_le_bytes().into_iter().take(ty.bytes()));
        Expr::new(Primitive::Array(Data::from_bytes(&bytes.collect::<Vec<u8>>())), &[], ty, shape)
    }

    /// The value of `dim`, as an `i64`.
    pub fn length(dim: &Dim) -> Expr {
        match dim.as_ref().as_constant().and_then(|value| i64::try_from(value).ok()) {
            Some(value) => Expr::constant(Scalar::from_i64(Type::I64, value)),
            None => Expr::new(Primitive::Length(dim.clone()), &[], Type::I64, Shape::default()).counting([dim]),
        }
    }

    pub fn as_constant(&self) -> Option<Scalar> {
        if let Primitive::Constant(value) = self.primitive { Some(value) } else { None }
    }

    /// The node whose value this is, behind checks and marks.
    pub fn bare(&self) -> &Expr {
        let mut node = self;
        while matches!(node.primitive, Primitive::Check(_) | Primitive::Mark(_)) {
            node = &node.sources[0];
        }
        node
    }

    /// Tells nodes apart for as long as they live.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn elementwise(primitive: Primitive, ty: Type, sources: &[&Expr]) -> Expr {
        let shape = sources.iter().map(|source| &source.shape).max_by_key(|shape| shape.len());
        debug_assert!(sources.iter().all(|source| source.shape.is_empty() || Some(&source.shape) == shape));
        Expr::new(primitive, sources, ty, shape.cloned().unwrap_or_default())
    }

    pub fn map(op: Op, ty: Type, sources: &[&Expr]) -> Expr {
        debug_assert_eq!(op.result_type(&sources.iter().map(|source| source.ty).collect::<Vec<_>>(), ty), Ok(ty));
        match sources.iter().map(|source| source.as_constant()).collect::<Option<SmallVec<[Scalar; 3]>>>() {
            Some(values) => Expr::constant(meaning::evaluate(op, ty, &values)),
            None => Expr::elementwise(Primitive::Map(op), ty, sources),
        }
    }

    pub fn unary(&self, op: Op) -> Expr {
        Expr::map(op, self.ty, &[self])
    }

    pub fn binary(&self, op: Op, other: impl IntoExpr) -> Expr {
        let ty = if op.info().form == Form::Compare { Type::Bool } else { self.ty };
        Expr::map(op, ty, &[self, &other.beside(self)])
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(&self, factor: impl IntoExpr, addend: impl IntoExpr) -> Expr {
        Expr::map(Op::Fma, self.ty, &[self, &factor.beside(self), &addend.beside(self)])
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select(&self, then: &Expr, otherwise: impl IntoExpr) -> Expr {
        Expr::map(Op::Sel, then.ty, &[self, then, &otherwise.beside(then)])
    }

    pub fn cast(&self, ty: Type) -> Expr {
        if ty == self.ty { self.clone() } else { Expr::map(Op::Cvt, ty, &[self]) }
    }

    pub fn bitcast(&self, ty: Type) -> Expr {
        Expr::map(Op::Bitcast, ty, &[self])
    }

    /// The same values in a type that has arithmetic.
    pub fn widen(&self) -> Expr {
        self.cast(if self.ty.is_half() { Type::F32 } else { self.ty })
    }

    /// Folds `axes` away. A sum starts from +0.
    pub fn reduce(&self, op: RedOp, axes: AxisSet) -> Expr {
        let without = |shape: &Shape, gone: AxisSet| {
            shape.iter().enumerate().filter(|&(axis, _)| !gone.contains(axis)).map(|(_, dim)| dim.clone()).collect()
        };
        let units: AxisSet = axes.iter().filter(|&axis| self.shape[axis].is_one()).collect();
        let squeezed = |axis: usize| axis - units.iter().filter(|&unit| unit < axis).count();
        let source = self.rearrange(without(&self.shape, units), squeezed);
        let axes: AxisSet = axes.iter().filter(|&axis| !units.contains(axis)).map(squeezed).collect();
        if axes != AxisSet::default() {
            Expr::new(Primitive::Reduce(op, axes), &[&source], self.ty, without(&source.shape, axes))
        } else if op == RedOp::Add && self.ty.is_float() {
            source + 0.0
        } else {
            source
        }
    }

    /// This node, provided that `condition` holds everywhere. Otherwise it is `error`, now or at launch.
    pub fn checked(&self, condition: &Expr, error: GraphError) -> Result<Expr, GraphError> {
        match condition.as_constant() {
            Some(holds) if holds.bits() == 0 => Err(error),
            Some(_) => Ok(self.clone()),
            None => {
                let everywhere = condition.reduce(RedOp::And, (0..condition.shape.len()).collect());
                Ok(self.check(&everywhere, &error.message))
            }
        }
    }

    /// This node, provided that the lengths are equal. Otherwise it is `error`, now or at launch.
    pub fn provided_equal(&self, a: &Dim, b: &Dim, error: GraphError) -> Result<Expr, GraphError> {
        self.provided(a.equals(b), Op::Eq, [a, b], error)
    }

    /// This node, provided that `a` is at most `b`. Otherwise it is `error`, now or at launch.
    pub fn provided_at_most(&self, a: &Dim, b: &Dim, error: GraphError) -> Result<Expr, GraphError> {
        self.provided(a.at_most(b), Op::Le, [a, b], error)
    }

    fn provided(&self, known: Option<bool>, op: Op, [a, b]: [&Dim; 2], error: GraphError) -> Result<Expr, GraphError> {
        match known {
            Some(true) => Ok(self.clone()),
            Some(false) => Err(error),
            None => self.checked(&Expr::length(a).binary(op, Expr::length(b)), error),
        }
    }

    /// This node, in a graph that has the inputs and the checks of `other`, whose elements are not computed for it.
    pub fn keeping(&self, other: &Expr) -> Expr {
        let always = Expr::constant(Scalar::from_bits(Type::Bool, 1));
        Expr::new(Primitive::Check("".into()), &[self, &always, other], self.ty, self.shape.clone())
    }

    pub fn check(&self, condition: &Expr, message: &str) -> Expr {
        Expr::new(Primitive::Check(message.into()), &[self, condition], self.ty, self.shape.clone())
    }

    fn take_sources(&mut self) -> SmallVec<[Expr; 3]> {
        Arc::get_mut(&mut self.0).map(|node| std::mem::take(&mut node.sources)).unwrap_or_default()
    }
}

impl Deref for Expr {
    type Target = Node<Expr>;

    fn deref(&self) -> &Node<Expr> {
        &self.0
    }
}

impl Drop for Expr {
    /// Unlinks with a list, since a chain of nodes may be longer than the stack is deep.
    fn drop(&mut self) {
        if self.sources.is_empty() || Arc::strong_count(&self.0) > 1 {
            return;
        }
        let mut orphans = self.take_sources();
        while let Some(mut orphan) = orphans.pop() {
            orphans.extend(orphan.take_sources());
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<S: IntoExpr> std::ops::$trait<S> for &Expr {
            type Output = Expr;

            fn $method(self, other: S) -> Expr {
                self.binary(Op::$op, other)
            }
        }

        impl<S: IntoExpr> std::ops::$trait<S> for Expr {
            type Output = Expr;

            fn $method(self, other: S) -> Expr {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    Div div Div,
    BitAnd bitand And,
    BitOr bitor Or,
}
