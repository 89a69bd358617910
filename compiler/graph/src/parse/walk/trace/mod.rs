//! The second driver of the builder: a host that runs Python itself, on stand-ins for the values that depend on data.
//!
//! The host gives the [`Outline`] of each function that it calls: its branches and loops, between *pieces* that only the host
//! can run. Control flow and variables are then as for a file's function. A piece uses the [`Tracer`] for each operation on a
//! stand-in. The host numbers the places in its code from 1, and those are the lines of the routine.

mod merges;
mod operations;
mod outline;
mod value;

pub use crate::parse::build::{Home, Returned};
pub use crate::parse::object::Foreign;
pub use operations::Operation;
pub use outline::{Act, Outline, Piece, Step};
pub use value::{Content, Description, Value};

use super::{Frame, Module, Scope, Walker};
use crate::parse::build::{Binding, FALSE};
use crate::parse::fault::{Fault, Outcome};
use crate::parse::object::{Item, Object};
use crate::parse::specialise::{Reading, Settled, settle_as_met};
use crate::parse::syntax::{Action, Definition, Expression, Term};
use crate::parse::{Assumptions, Bounds, Given};
use crate::routine::{self, Routine};
use crate::{Cause, Effort, GraphError};
use lanevm_isa::{BufferKind, StmtKind};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use typed_arena::Arena;

/// Runs the code of the function that is traced. An `activation` is what the host has given [`Tracer::call`].
pub trait Host {
    /// Calls the function. It is called again whenever more has to be compiled in, and must then declare the arguments that it
    /// has declared before, first and in the same order.
    fn call(&self, tracer: &mut Tracer) -> Result<Value, Stop>;

    /// Runs a piece on the variables that it reads and then those that are captured, with `None` for one that has no value.
    /// Gives the variables that it writes, or else its one value.
    fn run(
        &self,
        tracer: &mut Tracer,
        activation: &Foreign,
        piece: u32,
        variables: Vec<Option<Value>>,
    ) -> Result<Vec<Option<Value>>, Stop>;

    /// The message of a piece that raises, which must be found without any operation on the variables.
    fn message(&self, activation: &Foreign, piece: u32, variables: Vec<Option<Value>>) -> String;

    /// The next member of an iterator.
    fn next(&self, tracer: &mut Tracer, iterator: &Foreign) -> Result<Option<Value>, Stop>;
}

/// Why tracing does not go on from here.
#[derive(Clone)]
pub struct Stop(Fault);

impl Stop {
    /// The end of the whole trace.
    pub fn refusal(message: &str, place: u32, exception: Option<Rc<dyn Any>>) -> Stop {
        Stop(Fault { exception, ..Fault::new(place as usize..place as usize, message) })
    }

    /// An error for whoever gets here. In a branch or a loop, it fails the launches that do.
    pub fn failure(message: &str, place: u32, exception: Option<Rc<dyn Any>>) -> Stop {
        Stop(Fault { exception, ..Fault::of(place as usize..place as usize, GraphError::types(message)) })
    }

    /// The host's exception, if it has given one.
    pub fn exception(&self) -> Option<&dyn Any> {
        self.0.exception.as_deref()
    }

    /// The class of the error, its message and its place.
    pub fn error(&self) -> (Cause, &str, u32) {
        (self.0.error.cause, &self.0.error.message, self.0.span.start as u32)
    }
}

/// A function that has been traced.
pub struct Trace {
    /// It takes the arguments in the order in which they were declared, but for a weak number whose value is compiled in.
    pub routine: Routine,
    /// What it assumes of all the arguments.
    pub assumptions: Assumptions,
    /// What each way through it returns. If there are several, the first output has the position of the one that was taken.
    pub ways: Vec<Returned>,
}

impl Trace {
    /// Whether the shape of each output follows from the arguments' lengths and integers.
    pub fn has_fixed_outputs(&self) -> bool {
        let trims = |step: &routine::Step| matches!(step, routine::Step::Statement(own) if matches!(own.kind, StmtKind::Trim { .. }));
        !self.routine.blocks.iter().flatten().any(trims)
            && self.routine.draft.buffers.iter().all(|own| own.kind != BufferKind::OpenOut)
    }
}

/// Traces the function `name` of `host`. No argument may be named `way`, or `n` or `result` and a number.
///
/// # Errors
/// The first thing that is wrong or not supported.
pub fn trace(name: &str, host: &dyn Host, bounds: Bounds) -> Result<Trace, Stop> {
    let is_shown = Cell::new(false);
    let read = |reading: &Reading, keeps_types, splits_types| {
        let (words, definitions) = (Arena::new(), Arena::new());
        let hosting = Hosting { host, reading, words: &words, definitions: &definitions, known: Rc::default() };
        let mut walker = Walker::new(&reading.context, bounds).keeping_types(keeps_types);
        walker.b.splits_types = splits_types;
        walker.modules.push(Module::new(&[], &[], None));
        walker.frames.push(Frame::default());
        (walker.current, walker.hosting) = (Some(0), Some(hosting));
        let mut edges = Vec::new();
        let ways = match host.call(&mut Tracer(&mut walker)).map_err(|stop| stop.0).and_then(|own| walker.used(own)) {
            Ok(value) => walker.b.edges(vec![Some(Binding::of(value))], &mut edges),
            Err(fault) => {
                if fault.is_end {
                    Ok(())
                } else {
                    Err(fault)
                }
            }
        };
        let ways = ways.and_then(|()| walker.b.deliver_to_host(edges));
        walker.b.trace_wanted(walker.context);
        is_shown.set(walker.b.merged.shows());
        match ways {
            Ok(ways) => Ok((walker.b, ways)),
            Err(mut fault) => {
                fault.error.message = walker.b.spelt(&fault.error.message);
                Err(fault)
            }
        }
    };
    let settled = |keeps, splits| settle_as_met("n", |reading| read(reading, keeps, splits)).map_err(Stop);
    let Settled { outcome: (builder, ways), conditions, assumptions } = match settled(false, false) {
        _ if is_shown.get() => settled(true, true),
        Ok(first) if first.outcome.0.drifts() => settled(true, false),
        first => first,
    }?;
    let mut routine = builder.finish(name, "function", &conditions).map_err(Stop)?;
    routine.draft.source = Some(String::new());
    Ok(Trace { routine, assumptions, ways })
}

#[derive(Clone)]
pub(super) struct Hosting<'a> {
    host: &'a dyn Host,
    reading: &'a Reading,
    words: &'a Arena<u8>,
    definitions: &'a Arena<Definition<'a>>,
    /// Each outline and its function, by the outline's address.
    #[allow(clippy::type_complexity)]
    known: Rc<RefCell<FxHashMap<*const Outline, (Arc<Outline>, &'a Definition<'a>)>>>,
}

/// The builder, as a host sees it.
pub struct Tracer<'w, 'a>(&'w mut Walker<'a>);

impl<'a> Tracer<'_, 'a> {
    fn hosting(&self) -> &Hosting<'a> {
        self.0.hosting.as_ref().expect("only a host has a tracer")
    }

    /// The value that `build` gives. An error that it meets first has the present place.
    fn value(&mut self, build: impl FnOnce(&mut Walker<'a>) -> Outcome<Item>) -> Result<Value, Stop> {
        let place = self.0.b.span.clone();
        self.0.nested(build).map(Value::of).map_err(|fault| Stop(Fault { span: place, ..fault }))
    }

    /// Makes `place` that of what is built next.
    pub fn at(&mut self, place: u32) {
        self.0.at(&(place as usize..place as usize));
    }

    /// Declares the next argument, at any point of the trace.
    pub fn argument(&mut self, given: &Given) -> Result<Value, Stop> {
        let input = self.hosting().reading.input(given);
        self.value(|walker| {
            let (outer, gradients) = (walker.b.open_prologue(), std::mem::take(&mut walker.b.gradients));
            let item =
                walker.argument(given, &input).and_then(|item| walker.b.flush().map(|()| walker.b.moderate(item)));
            walker.b.close_prologue(outer);
            walker.b.gradients = gradients;
            item
        })
    }

    /// What the function `outline` returns for these `values` of its parameters.
    pub fn call(&mut self, outline: &Arc<Outline>, activation: Foreign, values: Vec<Value>) -> Result<Value, Stop> {
        let Hosting { words, definitions, known, .. } = self.hosting();
        let define = || (outline.clone(), &*definitions.alloc(outline.definition(words)));
        let definition = known.borrow_mut().entry(Arc::as_ptr(outline)).or_insert_with(define).1;
        let values = values.into_iter().map(|value| self.0.used(value)).collect::<Outcome<_>>().map_err(Stop)?;
        self.0.inline(definition, Scope::default(), Some(activation), values).map(Value::of).map_err(Stop)
    }

    /// What `arm` gives for the truth of `condition`. If that depends on data, it is called for both.
    pub fn either(
        &mut self,
        condition: Value,
        mut arm: impl FnMut(&mut Tracer, bool) -> Result<Value, Stop>,
    ) -> Result<Value, Stop> {
        let truth = self.0.used(condition).and_then(|item| self.0.truth(item)).map_err(Stop)?;
        let value = self.0.either(truth, |walker, holds| {
            arm(&mut Tracer(walker), holds).map_err(|stop| stop.0).and_then(|value| walker.used(value))
        });
        value.map(Value::of).map_err(Stop)
    }

    /// The truth of `first and second()` if `is_and`, or else of `first or second()`.
    pub fn short_circuit(
        &mut self,
        is_and: bool,
        first: Value,
        second: impl FnOnce(&mut Tracer) -> Result<Value, Stop>,
    ) -> Result<Value, Stop> {
        let first = self.0.used(first).and_then(|item| self.0.truth(item)).map_err(Stop)?;
        let truth = self.0.short_circuit(is_and, first, |walker| {
            let second = second(&mut Tracer(walker)).map_err(|stop| stop.0)?;
            walker.used(second).and_then(|item| walker.truth(item))
        });
        Ok(Value::of(self.0.b.truth_value(truth.map_err(Stop)?)))
    }

    /// Tells apart the branches and iterations that depend on data. It is 0 outside them all.
    pub fn region(&self) -> usize {
        self.0.b.region()
    }

    /// The place of the innermost open loop that began before `register` was made.
    fn loop_before(&self, register: usize) -> Option<u32> {
        let frames = std::iter::successors(self.0.current, |&frame| self.0.frames[frame].caller);
        let mut loops = frames.flat_map(|frame| self.0.frames[frame].loops.iter().rev());
        loops.find(|open| open.unrolled_at.is_none() && open.start.1 <= register).map(|open| open.start.0)
    }

    /// The place of the innermost open loop that is not unrolled.
    pub fn innermost_loop(&self) -> Option<u32> {
        self.loop_before(usize::MAX)
    }

    /// Asks for the arguments and lengths behind the number `value` to be compiled in, when the function is called again.
    /// Gives the place of a loop that would have to be unrolled too, or `Err` if the number depends on an array's elements.
    #[allow(clippy::result_unit_err)]
    pub fn want(&mut self, value: &Value) -> Result<Option<u32>, ()> {
        let (mut latest, mut parts) = (None, Vec::new());
        value.item.find(&mut |own| own.parts().is_none().then(|| parts.push(own)).and(None::<()>));
        for part in parts.into_iter().filter(|&part| !Value::of(part.clone()).is_constant()) {
            // An array of rank 0 that is an argument is loaded as any element is.
            part.tensor().iter().for_each(|number| self.0.context.want(number));
            latest = latest.max(self.0.b.latest_variable(part)?);
        }
        Ok(latest.and_then(|register| self.loop_before(register)))
    }
}

impl<'a> Walker<'a> {
    /// The item of `value`, after the test that its variable has been assigned.
    fn used(&mut self, value: Value) -> Outcome<Item> {
        for (is_bound, name) in value.conditions {
            self.b.require(is_bound, &format!("UnboundLocalError: `{name}` has not been assigned"))?;
        }
        Ok(Item { span: self.b.span.clone(), ..value.item })
    }

    /// The host, its activation, and what it gets for a piece that reads these names.
    fn piece_inputs(&mut self, read: &[Expression]) -> (&'a dyn Host, Foreign, Vec<Option<Value>>) {
        let (host, frame) = (self.hosting.as_ref().expect("only a host has pieces").host, &*self.frame());
        let (definition, liveness) = frame.function.expect("only a function has pieces");
        let first = definition.body.iter().flatten().next().map(|own| &own.action);
        let captured = if let Some(Action::Capture(names)) = first { &names[..] } else { &[] };
        let value = |name: &str| {
            let binding = frame.variables[*liveness.numbers.get(name)?].clone();
            binding.filter(|own| own.is_bound != FALSE).map(|own| Value::of_variable(name, own))
        };
        let read = read.iter().filter_map(|own| if let Term::Name(name) = own.term { Some(name) } else { None });
        let variables = read.chain(captured.iter().copied()).map(value).collect();
        (host, frame.activation.clone().expect("a host has called it"), variables)
    }

    fn run_piece(&mut self, piece: &Expression) -> Outcome<Vec<Option<Item>>> {
        let Term::Piece(number, read) = &piece.term else { unreachable!("an outline has only pieces") };
        let (host, activation, mut variables) = self.piece_inputs(read);
        Effort::add_nodes(1);
        self.check_effort()?;
        // No stand-in can put off the test for an object of the host's.
        let is_object = |item: &Item| matches!(item.object, Object::Foreign(_) | Object::None).then_some(());
        for value in variables.iter_mut().flatten().filter(|own| !own.conditions.is_empty()) {
            if value.item.find(&mut |item| is_object(item)).is_some() {
                *value = Value::of(self.used(value.clone())?);
            }
        }
        let values = host.run(&mut Tracer(self), &activation, *number, variables).map_err(|stop| stop.0)?;
        self.at(&piece.span);
        values.into_iter().map(|value| value.map(|value| self.used(value)).transpose()).collect()
    }

    pub(super) fn piece_value(&mut self, piece: &Expression) -> Outcome<Item> {
        self.run_piece(piece)?.pop().flatten().ok_or_else(|| self.b.refuse("the host has given no value"))
    }

    pub(super) fn piece_statement(&mut self, piece: &Expression, written: &[&str]) -> Outcome {
        for (&name, value) in written.iter().zip(self.run_piece(piece)?) {
            match value {
                Some(value) => self.bind(name, value)?,
                None => {
                    let number = self.liveness().numbers[name];
                    self.frame().variables[number] = None;
                }
            }
        }
        Ok(())
    }

    pub(super) fn piece_message(&mut self, piece: u32, read: &[Expression]) -> String {
        let (host, activation, variables) = self.piece_inputs(read);
        host.message(&activation, piece, variables)
    }

    pub(super) fn next_member(&mut self, iterator: &Foreign) -> Outcome<Option<Item>> {
        let host = self.hosting.as_ref().expect("only a host has objects of its own").host;
        let member = host.next(&mut Tracer(self), iterator).map_err(|stop| stop.0)?;
        member.map(|member| self.used(member)).transpose()
    }
}
