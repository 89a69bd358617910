//! A rule, and what happens once its left side has matched.

use super::pattern::{Kind, Pattern, Variable, literal};
use super::{Range, Terms};
use crate::NodeId;
use lanevm_isa::{Op, Scalar, Type};
use std::ops::{BitOr, Index};

/// How far into a replacement the parts that can fail are looked for.
const DEEPEST_RIGHT_SIDE: u32 = 4;

/// A set of types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeSet(u16);

impl TypeSet {
    /// The set of `types`.
    pub const fn of(types: &[Type]) -> TypeSet {
        match types {
            [] => TypeSet(0),
            [first, rest @ ..] => TypeSet((1 << *first as u16) | TypeSet::of(rest).0),
        }
    }

    /// Whether `ty` is a member.
    #[inline]
    pub fn contains(self, ty: Type) -> bool {
        (self.0 >> ty as u16) & 1 != 0
    }
}

impl BitOr for TypeSet {
    type Output = TypeSet;

    fn bitor(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 | other.0)
    }
}

/// What replaces a node. It must have the node's type, and its shape or rank 0.
#[derive(Clone, Debug)]
pub enum Right {
    /// Built from the nodes that the left side has named. A literal or a cast takes the type of a variable beside it,
    /// or else that of the instruction's result.
    Pattern(Pattern),
    /// `None` declines the match.
    Closure(fn(&mut Match) -> Option<NodeId>),
}

impl<P: Into<Pattern>> From<P> for Right {
    fn from(pattern: P) -> Right {
        Right::Pattern(pattern.into())
    }
}

/// An equation that is applied from left to right. [`rules!`](crate::rules) writes a list of them.
#[derive(Clone, Debug)]
pub struct Rule {
    /// As it was written.
    pub text: &'static str,
    /// What it looks for. Its root is a node or a constant.
    pub left: Pattern,
    /// What it builds.
    pub right: Right,
    /// The types that the root may compute in: those of its sources, for a comparison or a cast.
    pub types: TypeSet,
    /// What else must hold.
    pub guard: Option<fn(&Match) -> bool>,
}

/// A `Vec` of [`Rule`](crate::rewrite::Rule)s, each written `LEFT => RIGHT, TYPES;` or `LEFT => RIGHT, TYPES, if GUARD;`.
#[macro_export]
macro_rules! rules {
    (@guard) => { None };
    (@guard $guard:expr) => { Some($guard) };
    ($($left:expr => $right:expr, $types:expr $(, if $guard:expr)?;)*) => {{
        let mut rules = Vec::new();
        // A function for each rule: one that built them all would take the optimiser many seconds.
        #[allow(clippy::eq_op, clippy::erasing_op, clippy::identity_op, clippy::modulo_one, double_negations)]
        {$($crate::rewrite::Rule::declare(&mut rules, &mut || $crate::rewrite::Rule {
            text: stringify!($left => $right),
            left: $left.into(),
            right: $right.into(),
            types: $types,
            guard: $crate::rules!(@guard $($guard)?),
        });)*}
        rules
    }};
}

impl Rule {
    /// Adds the rule that `make` gives. [`rules!`](crate::rules) calls it.
    #[inline(never)]
    pub fn declare(rules: &mut Vec<Rule>, make: &mut dyn FnMut() -> Rule) {
        rules.push(make());
    }

    /// The replacement for a node that the left side matches, if the rule accepts it.
    #[inline(always)]
    pub(super) fn apply(&self, found: &mut Match) -> Option<NodeId> {
        if self.guard.is_some_and(|guard| !guard(found)) {
            return None;
        }
        let root = *found.terms.cell(found.root);
        let result = match &self.right {
            Right::Pattern(Pattern::Variable(variable)) => found[*variable],
            Right::Pattern(pattern) => found.build(pattern, |_| root.ty)?,
            Right::Closure(closure) => closure(found)?,
        };
        (!root.fallible || found.keeps_failures(&self.left, result)).then_some(result)
    }
}

/// The nodes that a left side has named. Indexing by a variable gives its node.
pub struct Match<'a> {
    /// Where the nodes are, and where new ones go.
    pub terms: &'a mut Terms,
    /// The node that is to be replaced.
    pub root: NodeId,
    pub(super) bindings: [NodeId; Variable::COUNT],
}

impl Index<Variable> for Match<'_> {
    type Output = NodeId;

    #[inline]
    fn index(&self, variable: Variable) -> &NodeId {
        &self.bindings[variable.index()]
    }
}

impl Match<'_> {
    /// The type of the root.
    #[inline]
    pub fn result_type(&self) -> Type {
        self.terms.cell(self.root).ty
    }

    /// The type of a named node.
    #[inline]
    pub fn ty(&self, variable: Variable) -> Type {
        self.terms.cell(self[variable]).ty
    }

    /// The value of a named constant.
    #[inline]
    pub fn value(&self, constant: Variable) -> Scalar {
        self.terms.cell(self[constant]).value()
    }

    /// The values that a named integer can have.
    #[inline]
    pub fn range(&self, variable: Variable) -> Range {
        self.terms.range(self[variable])
    }

    /// Whether `result` still computes each part of `left` that can fail: `x[i] * 0` must report a bad `i`.
    #[cold]
    fn keeps_failures(&self, left: &Pattern, result: NodeId) -> bool {
        match left {
            Pattern::Variable(variable) if self.terms.cell(self[*variable]).fallible => {
                self.reaches(result, self[*variable], DEEPEST_RIGHT_SIDE)
            }
            Pattern::Variable(_) | Pattern::Literal(_) => true,
            Pattern::Node(_, sources) => sources.iter().all(|source| self.keeps_failures(source, result)),
            Pattern::Named(_, pattern) => self.keeps_failures(pattern, result),
        }
    }

    fn reaches(&self, from: NodeId, wanted: NodeId, steps: u32) -> bool {
        let mut sources = self.terms[from].sources.iter().take(3);
        from == wanted || (steps > 0 && sources.any(|&source| self.reaches(source, wanted, steps - 1)))
    }

    /// `pattern` as a node. `ty` gives its type, unless a variable in it says otherwise.
    #[inline(always)]
    fn build(&mut self, pattern: &Pattern, ty: impl FnOnce(&Self) -> Type) -> Option<NodeId> {
        match pattern {
            Pattern::Variable(variable) => Some(self[*variable]),
            Pattern::Literal(value) => Some(self.terms.constant(literal(*value, ty(self))?)),
            Pattern::Node(Kind::Map(op), sources) => match &sources[..] {
                // The commonest node of a right side needs no call, and no search for a type.
                [Pattern::Variable(first), Pattern::Variable(second)] => {
                    Some(self.terms.map(*op, &[self[*first], self[*second]]))
                }
                [first, second] => self.binary(*op, first, second, ty(self)),
                _ => self.instruction(*op, sources, ty(self)),
            },
            Pattern::Named(variable, source) => self.rebuild(self[*variable], source),
            Pattern::Node(kind, _) => unreachable!("a {kind:?} on the right of a rule is spelled with `over`"),
        }
    }

    /// Two sources that have one type: that of a variable among them, or else `ty`.
    #[inline(always)]
    fn pair(&mut self, first: &Pattern, second: &Pattern, ty: Type) -> Option<[NodeId; 2]> {
        let first = self.build(first, |m| if let Pattern::Variable(name) = second { m.ty(*name) } else { ty })?;
        Some([first, self.build(second, |m| m.terms.cell(first).ty)?])
    }

    fn binary(&mut self, op: Op, first: &Pattern, second: &Pattern, ty: Type) -> Option<NodeId> {
        let sources = self.pair(first, second, ty)?;
        Some(self.terms.map(op, &sources))
    }

    fn instruction(&mut self, op: Op, sources: &[Pattern], ty: Type) -> Option<NodeId> {
        if let [first, second, third] = sources {
            let [second, third] = self.pair(second, third, ty)?;
            let first = self.build(first, |m| if op == Op::Sel { Type::Bool } else { m.terms.cell(second).ty })?;
            return Some(self.terms.map(op, &[first, second, third]));
        }
        let only = self.build(&sources[0], |_| ty)?;
        Some(if matches!(op, Op::Cvt | Op::Bitcast) {
            self.terms.convert(op, ty, only)
        } else {
            self.terms.map(op, &[only])
        })
    }

    fn rebuild(&mut self, model: NodeId, source: &Pattern) -> Option<NodeId> {
        let mut node = self.terms[model].clone();
        let (source, shape) = (self.build(source, |_| node.ty)?, self.terms[node.sources[0]].shape.clone());
        node.sources[0] = self.terms.spread(source, &shape);
        node.ty = self.terms.cell(source).ty;
        Some(self.terms.add(node))
    }
}
