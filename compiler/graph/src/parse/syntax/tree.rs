//! The syntax tree. Runs of operators and of trailers are lists, so a tree is no deeper than its brackets and blocks.

use super::liveness::Liveness;
use crate::ops::{Binary, Unary};
use std::ops::Range;
use std::sync::OnceLock;

pub type Span = Range<usize>;

pub struct Expression<'a> {
    pub term: Term<'a>,
    pub span: Span,
}

pub enum Term<'a> {
    Integer(i128),
    /// An integer of more than 128 bits, as the nearest float.
    Long(f64),
    Float(f64),
    Imaginary(f64),
    Text(String),
    Truth(bool),
    None,
    Ellipsis,
    Name(&'a str),
    /// A name in backticks, which is never a constant or a function.
    Quoted(&'a str),
    Sequence {
        members: Vec<Expression<'a>>,
        is_tuple: bool,
    },
    Starred(Box<Expression<'a>>),
    /// `start:stop:step`, with `None` for what is left out.
    Slice(Box<[Expression<'a>; 3]>),
    Unary(Unary, Box<Expression<'a>>),
    Not(Box<Expression<'a>>),
    /// Applied from the left.
    Operations(Box<Expression<'a>>, Vec<Link<'a, Binary>>),
    Comparisons(Box<Expression<'a>>, Vec<Link<'a, Relation>>),
    Logic {
        is_and: bool,
        operands: Vec<Expression<'a>>,
    },
    /// The condition, the value if it holds, and the value otherwise.
    Conditional(Box<[Expression<'a>; 3]>),
    Trailers(Box<Expression<'a>>, Vec<Trailer<'a>>),
    Lambda(Box<Definition<'a>>),
    /// Python that is refused when it is reached, with the reason and a way round.
    Unsupported(&'static str),
    /// Code that a host runs, by its number, with the names that it reads.
    Piece(u32, Vec<Expression<'a>>),
}

/// An operator, where it is written, and the operand on its right.
pub struct Link<'a, Operator> {
    pub operator: Operator,
    pub span: Span,
    pub operand: Expression<'a>,
}

#[derive(Clone, Copy)]
pub enum Relation {
    Order(Binary),
    Is { negated: bool },
    In { negated: bool },
}

pub enum Trailer<'a> {
    Attribute(&'a str, Span),
    /// With the place of its brackets.
    Subscript(Expression<'a>, Span),
    Call(Vec<Argument<'a>>, Span),
}

pub struct Argument<'a> {
    pub keyword: Option<(&'a str, Span)>,
    pub value: Expression<'a>,
}

pub struct Statement<'a> {
    /// Counts the statements of one function.
    pub number: usize,
    /// Without the blocks inside it.
    pub span: Span,
    pub action: Action<'a>,
}

pub type Block<'a> = Vec<Statement<'a>>;

pub enum Action<'a> {
    Evaluate(Expression<'a>),
    Assign {
        targets: Vec<Expression<'a>>,
        value: Expression<'a>,
    },
    /// `target += value` and its like.
    Update {
        target: Expression<'a>,
        change: Link<'a, Binary>,
    },
    If {
        condition: Expression<'a>,
        then: Block<'a>,
        otherwise: Block<'a>,
    },
    /// The block after `else` runs unless a `break` ends the loop.
    Loop {
        header: Header<'a>,
        body: Block<'a>,
        otherwise: Block<'a>,
    },
    Break,
    Continue,
    Return(Expression<'a>),
    Raise(Option<Expression<'a>>),
    Assert {
        condition: Expression<'a>,
        message: Option<Expression<'a>>,
    },
    /// A `def`, or the `class` of a named tuple.
    Define(Box<Definition<'a>>),
    /// Each name, and the dotted path that it stands for.
    Import(Vec<(&'a str, String)>),
    Pass,
    /// A [piece](Term::Piece) that gives these names their values.
    Piece(Expression<'a>, Vec<&'a str>),
    /// Keeps these variables to the end, for functions that a host has defined. Each of its pieces gets them too.
    Capture(Vec<&'a str>),
    /// With the blocks inside it, one after the other.
    Unsupported(&'static str, Block<'a>),
}

pub enum Header<'a> {
    While(Expression<'a>),
    For { target: Expression<'a>, source: Expression<'a> },
}

pub struct Definition<'a> {
    pub name: &'a str,
    pub span: Span,
    pub parameters: Vec<Parameter<'a>>,
    /// `None` for a named tuple, whose fields are the parameters.
    pub body: Option<Block<'a>>,
    /// Why it cannot be called, and where that shows.
    pub refusal: Option<(&'static str, Span)>,
    pub(super) statements: usize,
    pub(super) liveness: OnceLock<Option<Liveness>>,
}

pub struct Parameter<'a> {
    pub name: &'a str,
    pub default: Option<Expression<'a>>,
    pub passing: Passing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    Either,
    /// `*name`
    Gathered,
    KeywordOnly,
}

impl<'a> Expression<'a> {
    /// Calls `visit` on this and on all inside it, but not on the bodies of lambdas.
    pub fn walk<'s>(&'s self, visit: &mut impl FnMut(&'s Expression<'a>)) {
        visit(self);
        let mut inner = |inner: &'s Expression<'a>| inner.walk(visit);
        match &self.term {
            Term::Sequence { members: all, .. } | Term::Logic { operands: all, .. } | Term::Piece(_, all) => {
                all.iter().for_each(inner)
            }
            Term::Starred(only) | Term::Unary(_, only) | Term::Not(only) => inner(only),
            Term::Slice(all) | Term::Conditional(all) => all.iter().for_each(inner),
            Term::Operations(first, links) => {
                [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).for_each(inner)
            }
            Term::Comparisons(first, links) => {
                [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).for_each(inner)
            }
            Term::Trailers(first, trailers) => {
                inner(first);
                for trailer in trailers {
                    match trailer {
                        Trailer::Attribute(..) => {}
                        Trailer::Subscript(key, _) => inner(key),
                        Trailer::Call(arguments, _) => arguments.iter().for_each(|argument| inner(&argument.value)),
                    }
                }
            }
            Term::Lambda(lambda) => lambda.defaults().for_each(inner),
            _ => {}
        }
    }

    /// Of the target of an assignment: calls `visit` on each part that is not unpacked further.
    pub fn each_target<'s>(&'s self, visit: &mut impl FnMut(&'s Expression<'a>)) {
        match &self.term {
            Term::Sequence { members, .. } => members.iter().for_each(|member| member.each_target(visit)),
            Term::Starred(inner) => inner.each_target(visit),
            _ => visit(self),
        }
    }
}

impl<'a> Definition<'a> {
    /// A function that a host has outlined, whose `body` has so many `statements` in all.
    pub fn outlined(name: &'a str, span: Span, parameters: &[&'a str], body: Block<'a>, statements: usize) -> Self {
        let parameters = parameters.iter().map(|&name| Parameter { name, default: None, passing: Passing::Either });
        let (parameters, liveness) = (parameters.collect(), OnceLock::new());
        Definition { name, span, parameters, body: Some(body), refusal: None, statements, liveness }
    }

    pub fn defaults(&self) -> impl Iterator<Item = &Expression<'a>> {
        self.parameters.iter().filter_map(|parameter| parameter.default.as_ref())
    }
}

impl<'a> Statement<'a> {
    pub fn blocks(&self) -> [&[Statement<'a>]; 2] {
        match &self.action {
            Action::If { then: first, otherwise, .. } | Action::Loop { body: first, otherwise, .. } => {
                [first, otherwise]
            }
            Action::Unsupported(_, inner) => [inner, &[]],
            _ => [&[], &[]],
        }
    }

    /// Calls `visit` on this and on all inside it, but not on the bodies of functions.
    pub fn walk<'s>(&'s self, visit: &mut impl FnMut(&'s Statement<'a>)) {
        visit(self);
        self.blocks().into_iter().flatten().for_each(|inner| inner.walk(visit));
    }

    pub fn targets(&self) -> &[Expression<'a>] {
        match &self.action {
            Action::Assign { targets, .. } => targets,
            Action::Update { target, .. } | Action::Loop { header: Header::For { target, .. }, .. } => {
                std::slice::from_ref(target)
            }
            _ => &[],
        }
    }

    /// The names that this statement itself binds.
    pub fn bound(&self) -> Vec<&'a str> {
        let mut names = match &self.action {
            Action::Define(definition) => vec![definition.name],
            Action::Import(imports) => imports.iter().map(|import| import.0).collect(),
            Action::Piece(_, written) => written.clone(),
            _ => Vec::new(),
        };
        for target in self.targets() {
            target.each_target(&mut |part| {
                names.extend(if let Term::Name(name) = part.term { Some(name) } else { None })
            });
        }
        names
    }

    /// The expressions that this statement itself evaluates.
    pub fn evaluated(&self) -> Vec<&Expression<'a>> {
        let mut all = match &self.action {
            Action::Evaluate(only)
            | Action::Assign { value: only, .. }
            | Action::If { condition: only, .. }
            | Action::Loop { header: Header::While(only) | Header::For { source: only, .. }, .. }
            | Action::Return(only)
            | Action::Piece(only, _)
            | Action::Raise(Some(only)) => vec![only],
            Action::Update { target, change } => return vec![target, &change.operand],
            Action::Assert { condition, message } => [condition].into_iter().chain(message).collect(),
            Action::Define(definition) => definition.defaults().collect(),
            _ => Vec::new(),
        };
        for target in self.targets() {
            target.each_target(&mut |part| all.extend((!matches!(part.term, Term::Name(_))).then_some(part)));
        }
        all
    }
}
