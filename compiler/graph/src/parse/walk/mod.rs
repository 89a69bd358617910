//! Walks the syntax tree, and tells the builder what each part does.
//!
//! Outside any function, values are tensors, and a statement gives a name a changed copy. Inside one, values are the
//! builder's, and arrays are references.

mod access;
mod builtins;
mod call;
mod complex;
mod expression;
mod flow;
mod formula;
mod iterate;
mod module;
mod numpy;
mod statement;
pub mod trace;
mod types;

use super::Bounds;
use super::build::{Builder, Edge, Mark, Outer, Values};
use super::context::Context;
use super::fault::{Fault, Outcome};
use super::object::{Foreign, Item};
use super::stack::{self, Stack};
use super::syntax::{Definition, Liveness, Span, Variables};
use crate::{Effort, Tensor};
use call::Callable;
use lanevm_isa::stop;
use module::Module;

pub(super) struct Walker<'a> {
    context: &'a Context,
    b: Builder,
    bounds: Bounds,
    effort: Effort,
    stack: Stack,
    depth: usize,
    /// Where each line of the file starts. It is empty for an expression, whose errors cite its listing.
    line_starts: Vec<usize>,
    formula: formula::Names<'a>,
    modules: Vec<Module<'a>>,
    callables: Vec<Callable<'a>>,
    /// Those of the calls that are under way, and of earlier ones that have defined functions.
    frames: Vec<Frame<'a>>,
    /// The frame of the code that is being walked, unless that is the expression.
    current: Option<usize>,
    /// What a host that traces a function has brought. Spans are then the numbers that it gives its places.
    hosting: Option<trace::Hosting<'a>>,
}

/// One call of a function, or the evaluation of one of a file's constants.
#[derive(Default)]
struct Frame<'a> {
    function: Option<(&'a Definition<'a>, &'a Liveness)>,
    scope: Scope,
    caller: Option<usize>,
    /// For the library's code: the place in the user's that has called it.
    call_site: Option<Span>,
    variables: Values,
    /// The branches and loops that are open.
    nesting: usize,
    loops: Vec<OpenLoop>,
    /// The block that early returns leave, once one may occur.
    early: Option<Early>,
    /// What a `return` has given that every way reaches.
    result: Option<Item>,
    has_closures: bool,
    /// What the host knows of the call, if it runs the pieces of this function.
    activation: Option<Foreign>,
}

/// Where a function finds the names that are not its own.
#[derive(Clone, Copy, Default)]
struct Scope {
    /// The frame of the function around it.
    enclosing: Option<usize>,
    module: usize,
}

#[derive(Default)]
struct OpenLoop {
    /// Its line, and the number of registers before it.
    start: (u32, usize),
    /// If its body is written out for each member: the frame's nesting there.
    unrolled_at: Option<usize>,
    /// Whether such an iteration has been ended by `break`, or else by `continue`.
    ended: Option<bool>,
    /// The builder's depth outside it, and inside all of its indices but the last.
    depths: [usize; 2],
    /// The variables that it carries, and those that are live at its head and after it.
    carried: Vec<usize>,
    live: [Variables; 2],
    edges: Vec<Edge>,
    is_left: bool,
}

struct Early {
    mark: Mark,
    outer: Outer,
    depth: usize,
    edges: Vec<Edge>,
}

impl<'a> Walker<'a> {
    pub fn new(context: &'a Context, bounds: Bounds) -> Walker<'a> {
        let (line_starts, formula, modules, callables, frames) = Default::default();
        let (b, effort) = (Builder::new(), Effort::start());
        Walker {
            context,
            b,
            bounds,
            effort,
            depth: 0,
            stack: Stack::here(),
            line_starts,
            formula,
            modules,
            callables,
            frames,
            current: None,
            hosting: None,
        }
    }

    pub fn keeping_types(mut self, keeps_types: bool) -> Self {
        self.b.keeps_types = keeps_types;
        self
    }

    fn in_function(&self) -> bool {
        self.current.is_some()
    }

    fn frame(&mut self) -> &mut Frame<'a> {
        &mut self.frames[self.current.expect("only a function has statements")]
    }

    /// Makes `span` the place of what is built next. Gives that place in the user's source.
    fn at(&mut self, span: &Span) -> Span {
        let span = self.current.and_then(|frame| self.frames[frame].call_site.as_ref()).unwrap_or(span).clone();
        self.b.line = match self.hosting {
            Some(_) if span.start == 0 => return self.b.span.clone(),
            Some(_) => span.start,
            None => self.line_starts.partition_point(|&start| start <= span.start),
        } as u32;
        self.b.span = span.clone();
        span
    }

    /// What `walk` gives, one level further in.
    fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.check_effort()?;
        if self.depth > self.bounds.depth + usize::from(!self.in_function()) * self.bounds.depth {
            return Err(self.b.refuse(super::too_deep(self.bounds.depth)));
        } else if self.stack.is_exhausted() {
            return Err(self.b.refuse(stack::EXHAUSTED));
        }
        self.depth += 1;
        let result = walk(self);
        self.depth -= 1;
        result
    }

    fn check_effort(&self) -> Outcome {
        stop::check().map_err(|stopped| self.b.refuse(stopped))?;
        if self.effort.spent() > self.bounds.nodes {
            return Err(Fault::new(self.b.span.clone(), lanevm_isa::too_large(self.bounds.nodes)));
        }
        Ok(())
    }

    /// The value that a tensor operation has given.
    fn lift(&mut self, tensor: Tensor) -> Outcome<Item> {
        if self.in_function() { self.b.adopt(tensor) } else { Item::checked(tensor, self.b.span.clone()) }
    }

    fn tuple(&self, members: Vec<Item>) -> Outcome<Item> {
        Item::sequence(members, true, self.b.span.clone())
    }
}
