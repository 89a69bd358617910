//! A loop that carries states from one step to the next.

use super::shaped;
use crate::expr::Expr;
use crate::ops::check_rank;
use crate::tensor::Value;
use crate::{Count, Dim, GraphError, Primitive, Shape, Tensor};
use lanevm_isa::Type;
use std::sync::atomic::{AtomicU64, Ordering};

/// The arrays of `tensors`, or the first error among them.
fn arrays(tensors: &[Tensor]) -> Result<Vec<Expr>, GraphError> {
    tensors.iter().map(|tensor| tensor.value.as_ref().map_err(|error| GraphError::clone(error))?.array()).collect()
}

/// A loop whose body is being described. It is made before any loop that its body holds.
pub struct Looping {
    pub(crate) serial: u64,
    /// Whether it ends before any step at which its first state is false.
    stops: bool,
    /// The counts from this serial number on are made in its body.
    first_count: u64,
}

impl Looping {
    /// A loop with no body yet.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Looping {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        Looping { serial: OPENED.fetch_add(1, Ordering::Relaxed), stops: false, first_count: Count::next_serial() }
    }

    /// The step's number.
    pub(crate) fn step(&self) -> Expr {
        Expr::new(Primitive::Carried { serial: self.serial, state: None }, &[], Type::I64, Shape::default())
    }

    /// The present value of the state at `position`, whose first value is `first`.
    pub(crate) fn state(&self, position: u32, first: &Expr) -> Expr {
        Expr::new(Primitive::Carried { serial: self.serial, state: Some(position) }, &[], first.ty, first.shape.clone())
    }

    /// The last states and the stacked outputs, from the first states, the next ones and a step's outputs.
    pub(crate) fn close(&self, count: &Dim, [states, next, outputs]: [&[Expr]; 3]) -> Result<Vec<Expr>, GraphError> {
        let mut next = next.to_vec();
        if next.len() != states.len() {
            return Err(GraphError::shapes(format!("a step makes {} states from {}", next.len(), states.len())));
        }
        for (state, next) in states.iter().zip(&mut next) {
            if state.ty != next.ty {
                return Err(GraphError::types(format!("a step turns a state of {} into {}", state.ty, next.ty)));
            }
            *next = shaped(next, "next state", &state.shape)?;
        }
        let sources: Vec<&Expr> = states.iter().chain(&next).chain(outputs).collect();
        let mut counts = outputs.iter().flat_map(|output| output.shape.iter()).flat_map(|dim| dim.as_ref().counts());
        if counts.any(|count| count.serial >= self.first_count) {
            return Err(GraphError::shapes("no length of a step's output may depend on the data of that step"));
        }
        let Looping { serial, stops, .. } = *self;
        let primitive =
            Primitive::Recurrence { serial, count: count.clone(), states: states.len() as u32, resized: 0, stops };
        let whole = Expr::new(primitive, &sources, Type::Bool, Shape::default()).counting([count]);
        let whole = whole.provided_at_most(&0.into(), count, GraphError::shapes("the number of steps is negative"))?;
        let outcome = |(position, like): (usize, &Expr)| {
            let steps = (position >= states.len()).then_some(count);
            let shape: Shape = steps.into_iter().chain(like.shape.iter()).cloned().collect();
            check_rank(shape.len())?;
            Ok(Expr::new(Primitive::Outcome(position as u32), &[&whole], like.ty, shape))
        };
        states.iter().chain(outputs).enumerate().map(outcome).collect()
    }
}

/// Runs `body` `count` times, as a `LOOP`. It takes the step's `i64` number and the states, and gives the next states
/// and some outputs. It may use any other tensor; what does not change from step to step is computed once.
///
/// Gives the last states, and each output stacked along a new first axis.
pub fn recur(
    count: &Dim,
    states: &[Tensor],
    body: impl FnOnce(&Tensor, &[Tensor]) -> (Vec<Tensor>, Vec<Tensor>),
) -> (Vec<Tensor>, Vec<Tensor>) {
    run(&Looping::new(), count, states, body)
}

/// As [`recur`] without outputs, for up to `most` steps. The first state is a `bool` of rank 0, and the loop ends before
/// any step at which that is false.
///
/// If `most` is 1, this is a branch. What is first needed by its step, and not by its states' first values, is then
/// computed and checked only if the step is taken.
pub fn recur_while(most: &Dim, states: &[Tensor], body: impl FnOnce(&Tensor, &[Tensor]) -> Vec<Tensor>) -> Vec<Tensor> {
    run(&Looping { stops: true, ..Looping::new() }, most, states, |step, states| (body(step, states), Vec::new())).0
}

/// As [`recur_while`], where the states `resized` may have another shape in each step.
///
/// `shapes` gives their shapes from the values of the `plain` states, which therefore carry their lengths. `body` takes
/// and gives all states, the plain ones first. A state that a step only extends along its first long axis grows in place.
///
/// # Errors
/// The first that a state carries, or that of a next state which has another type or rank.
pub fn recur_resizing(
    looping: &Looping,
    most: &Dim,
    [plain, resized]: [&[Tensor]; 2],
    shapes: impl Fn(&[Tensor]) -> Vec<Vec<Dim>>,
    body: impl FnOnce(&Tensor, &[Tensor]) -> Vec<Tensor>,
) -> Result<Vec<Tensor>, GraphError> {
    let first = arrays(&[plain, resized].concat())?;
    let states = |node: &dyn Fn(u32, Type, Shape) -> Expr| -> Vec<Tensor> {
        let same = (0..).zip(&first[..plain.len()]).map(|(at, x)| node(at, x.ty, x.shape.clone()).tensor());
        let mut all: Vec<Tensor> = same.collect();
        for shape in shapes(&all) {
            let own = node(all.len() as u32, first[all.len()].ty, shape.iter().cloned().collect());
            all.push(own.counting(&shape).tensor());
        }
        all
    };
    let serial = looping.serial;
    let present = states(&|at, ty, shape| Expr::new(Primitive::Carried { serial, state: Some(at) }, &[], ty, shape));
    let mut next = arrays(&body(&looping.step().tensor(), &present))?;
    let form = |x: &Expr| (x.ty, x.shape.len());
    if !next.iter().map(form).eq(first.iter().map(form)) {
        return Err(GraphError::types("a step changes the number, the type or the rank of the states"));
    }
    for (state, next) in first[..plain.len()].iter().zip(&mut next) {
        *next = shaped(next, "next state", &state.shape)?;
    }
    let stops = ![&first[0], &next[0]].iter().all(|x| x.bare().as_constant().is_some_and(|truth| truth.bits() != 0));
    let (count, resized) = (first.len() as u32, resized.len() as u32);
    let primitive = Primitive::Recurrence { serial, count: most.clone(), states: count, resized, stops };
    let sources: Vec<&Expr> = first.iter().chain(&next).collect();
    let whole = Expr::new(primitive, &sources, Type::Bool, Shape::default()).counting([most]);
    Ok(states(&|at, ty, shape| Expr::new(Primitive::Outcome(at), &[&whole], ty, shape)))
}

fn run(
    looping: &Looping,
    count: &Dim,
    states: &[Tensor],
    body: impl FnOnce(&Tensor, &[Tensor]) -> (Vec<Tensor>, Vec<Tensor>),
) -> (Vec<Tensor>, Vec<Tensor>) {
    let step = Tensor::combine("recur", [], |[]| Ok(looping.step()));
    let present = |(at, state): (u32, &Tensor)| state.transform("recur", |x| Ok(looping.state(at, &x)));
    let (next, outputs) = body(&step, &(0..).zip(states).map(present).collect::<Vec<Tensor>>());

    let failed = states.iter().chain(&next).chain(&outputs).find(|tensor| tensor.value.is_err());
    let all = arrays(states).and_then(|states| looping.close(count, [&states, &arrays(&next)?, &arrays(&outputs)?]));
    let outcome = |at: usize| {
        let own =
            || Tensor::derive("recur", [], |[]| Ok(Value::Array(all.as_ref().map_err(Clone::clone)?[at].clone())));
        failed.cloned().unwrap_or_else(own)
    };
    ((0..states.len()).map(outcome).collect(), (states.len()..states.len() + outputs.len()).map(outcome).collect())
}
