//! The verifier: holds each node to what its [`Primitive`] says of sources, types and shapes.

use crate::expr::Expr;
use crate::{Dim, Graph, Node, NodeId, Primitive, Shape};
use lanevm_isa::{MAX_RANK, Type, stop};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

type Verdict = Result<(), String>;

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(rule.into()) }
}

fn is_scalar<S>(node: &Node<S>, ty: Type) -> bool {
    node.ty == ty && node.shape.is_empty()
}

/// Whether `source` has an element for each place of `shape`.
fn covers<S>(source: &Node<S>, shape: &Shape) -> bool {
    source.shape.is_empty() || source.shape == *shape
}

fn elements(shape: &Shape) -> Option<usize> {
    Dim::product(shape.iter()).size()
}

fn indices<S>(indices: &[&Node<S>], array: &Node<S>, shape: &Shape) -> Verdict {
    require(indices.len() == array.shape.len(), "there must be an index for each axis")?;
    require(indices.iter().all(|index| index.ty == Type::I64 && covers(index, shape)), "an index has the wrong form")
}

/// Whether the shapes have this axis, and one length along every other.
fn agree_but_along(axis: u8, a: &Shape, b: &Shape) -> bool {
    let axis = usize::from(axis);
    axis < a.len() && a.len() == b.len() && (0..a.len()).all(|own| own == axis || a[own] == b[own])
}

fn node<S>(node: &Node<S>, sources: &[&Node<S>]) -> Verdict {
    let Node { primitive, ty, shape, .. } = node;
    require(shape.len() <= MAX_RANK, "the rank is too high")?;
    if primitive.is_elementwise() {
        require(sources.iter().all(|source| covers(source, shape)), "a source has another shape")?;
    }
    let is_like = |source: &Node<S>| (source.ty, &source.shape) == (*ty, shape);
    let is_loop = |source: &Node<S>| matches!(source.primitive, Primitive::Recurrence { .. } | Primitive::Check(_));
    let agrees = match (primitive, sources) {
        (Primitive::Input { by_value, .. }, []) => !by_value || shape.is_empty(),
        (Primitive::Constant(value), []) => is_scalar(node, value.ty()),
        (Primitive::Array(data), []) => elements(shape) == Some(data.size() / ty.bytes()),
        (Primitive::Length(_), []) => is_scalar(node, Type::I64),
        (Primitive::Iota, []) => *ty == Type::I64 && shape.len() == 1,
        (Primitive::Carried { state, .. }, []) => state.is_some() || is_scalar(node, Type::I64),
        (Primitive::Map(op), _) => {
            op.result_type(&sources.iter().map(|source| source.ty).collect::<SmallVec<[Type; 3]>>(), *ty)? == *ty
        }
        (Primitive::IntegerPower, [base, exponent]) => ty.is_integer() && [base.ty, exponent.ty] == [*ty; 2],
        (Primitive::Require(_), [value, holds]) => [value.ty, holds.ty] == [*ty, Type::Bool],
        (Primitive::Bounded(..), [subscript]) => [subscript.ty, *ty] == [Type::I64; 2],
        (Primitive::View(subscripts), [source]) => {
            let mut steps = subscripts.iter().flat_map(|subscript| &subscript.steps);
            require(subscripts.len() == source.shape.len(), "there must be a subscript for each axis")?;
            require(steps.all(|&(axis, step)| usize::from(axis) < shape.len() && step != 0), "a step is malformed")?;
            source.ty == *ty
        }
        (Primitive::Reshape, [source]) => {
            source.ty == *ty && elements(shape).zip(elements(&source.shape)).is_none_or(|(new, old)| new == old)
        }
        (&Primitive::Concatenate(axis), [_, ..]) => {
            let length = |sum: Dim, part: &&Node<S>| sum + &part.shape[usize::from(axis)];
            sources.iter().all(|part| part.ty == *ty && agree_but_along(axis, shape, &part.shape))
                && sources.iter().fold(Dim::from(0), length) == shape[usize::from(axis)]
        }
        (Primitive::Gather, [array, rest @ ..]) => indices(rest, array, shape).map(|()| array.ty == *ty)?,
        (Primitive::Scatter(_), [array, updates, rest @ ..]) => {
            indices(rest, array, &updates.shape).map(|()| is_like(array) && updates.ty == *ty)?
        }
        (Primitive::Reduce(_, axes), [source]) => {
            let kept = source.shape.iter().enumerate().filter(|&(axis, _)| !axes.contains(axis)).map(|kept| kept.1);
            source.ty == *ty && axes.iter().all(|axis| axis < source.shape.len()) && kept.eq(shape.iter())
        }
        (&Primitive::Position(_, axis), [source]) => {
            let kept = source.shape.iter().enumerate().filter(|kept| kept.0 != usize::from(axis)).map(|kept| kept.1);
            *ty == Type::I64 && usize::from(axis) < source.shape.len() && kept.eq(shape.iter())
        }
        (Primitive::Product(_), [left, right, zero_points @ ..]) => {
            let are_typed = match zero_points {
                [] => ty.is_float() && [left.ty, right.ty] == [*ty; 2],
                [_, _] => {
                    [left, right].iter().all(|side| side.ty.is_integer() && side.ty.bytes() <= 2)
                        && zero_points
                            .iter()
                            .all(|zero| (zero.ty, *ty) == (Type::I32, Type::I32) && zero.shape.is_empty())
                }
                _ => false,
            };
            match (&left.shape[..], &right.shape[..]) {
                ([stack @ .., _, terms], [other_stack @ .., other_terms, _]) => {
                    are_typed && (stack, terms) == (other_stack, other_terms)
                }
                _ => false,
            }
        }
        (Primitive::Weights(_), []) => *ty == Type::F32 && shape.len() == 2,
        (&Primitive::Scan(_, axis), [source]) => is_like(source) && usize::from(axis) < shape.len(),
        (Primitive::Sort(sorting), [source]) => {
            *ty == if sorting.positions { Type::I64 } else { source.ty }
                && agree_but_along(sorting.axis, shape, &source.shape)
        }
        (Primitive::Compress, [array, mask]) => {
            [array.ty, mask.ty] == [*ty, Type::Bool]
                && array.shape == mask.shape
                && [shape.len(), mask.shape.len()] == [1; 2]
        }
        (Primitive::Count(_), [total]) => is_scalar(node, Type::Bool) && is_scalar(total, Type::I64),
        (Primitive::Recurrence { .. }, _) => is_scalar(node, Type::Bool),
        (Primitive::Call(_), _) => true,
        (Primitive::Outcome(0), [call]) if matches!(call.primitive, Primitive::Call(_)) => is_like(call),
        (Primitive::Outcome(_), [whole]) | (Primitive::History, [whole, _]) => is_loop(whole),
        (Primitive::Dense, [source]) | (Primitive::Mark(_), [source, ..]) => is_like(source),
        (Primitive::Update, [value, input]) => is_like(value) && is_like(input),
        (Primitive::Check(_), [value, holds, ..]) => is_like(value) && is_scalar(holds, Type::Bool),
        _ => return Err(format!("it cannot have {} sources", sources.len())),
    };
    require(agrees, "its type or shape does not agree with its sources")
}

/// In a debug build, verifies all that `roots` depend on, which `stage` has built.
pub(crate) fn debug_verify<'a>(roots: impl IntoIterator<Item = &'a Expr>, stage: &str) {
    let mut pending: Vec<&Expr> = roots.into_iter().filter(|_| cfg!(debug_assertions)).collect();
    let mut seen = FxHashSet::default();
    while let Some(own) = pending.pop().filter(|_| stop::check().is_ok()) {
        if seen.insert(own.address()) {
            let sources: SmallVec<[&Node<Expr>; 3]> = own.sources.iter().map(|source| &**source).collect();
            if let Err(rule) = node(own, &sources) {
                panic!("after {stage}, {:?} of {}{} is invalid: {rule}", own.primitive, own.ty, own.shape);
            }
            pending.extend(&own.sources);
        }
    }
}

impl Graph {
    /// Checks every node, their order, and the lists that name them.
    ///
    /// # Errors
    /// The first rule that is broken, with the node as it is printed.
    pub fn verify(&self) -> Result<(), String> {
        for (position, own) in self.nodes.iter().enumerate() {
            stop::check()?;
            let verdict = match own.primitive {
                Primitive::Check(_) | Primitive::Update | Primitive::Mark(_) | Primitive::History => {
                    Err("a graph has no such node".into())
                }
                _ if own.sources.iter().any(|source| source.index() >= position) => Err("a source comes later".into()),
                _ => node(own, &own.sources.iter().map(|&source| &self[source]).collect::<SmallVec<[_; 3]>>()),
            };
            verdict.map_err(|rule| format!("%{position}: {rule}"))?;
        }
        let find = |id: NodeId| self.nodes.get(id.index());
        let is_input = |id: NodeId| find(id).is_some_and(|own| matches!(own.primitive, Primitive::Input { .. }));
        let form = |id: NodeId| find(id).map(|own| (own.ty, &own.shape));
        let is_condition = |id: NodeId| find(id).is_some_and(|own| is_scalar(own, Type::Bool));
        require(self.inputs.iter().all(|input| is_input(input.1)), "an input is another kind of node")?;
        require(self.results.iter().all(|result| find(result.1).is_some()), "a result is no node")?;
        require(
            self.updates.iter().all(|&(old, new)| is_input(old) && form(old) == form(new)),
            "an update does not fit",
        )?;
        require(self.checks.iter().all(|check| is_condition(check.1)), "a check is no bool of rank 0")?;
        require([0, self.nodes.len()].contains(&self.labels.len()), "the labels do not match the nodes")
    }

    /// The same graph, which `stage` has made.
    ///
    /// # Panics
    /// In a debug build, if it does not [verify](Self::verify).
    #[must_use]
    pub fn debug_verified(self, stage: &str) -> Graph {
        if cfg!(debug_assertions)
            && let Err(fault) = self.verify()
        {
            assert!(stop::check().is_err(), "after {stage}, the graph is invalid: {fault}\n{self}");
        }
        self
    }
}
