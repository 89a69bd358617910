//! Reads an expression for actual arguments, assuming as little about their sizes and values as it can.
//!
//! Each axis starts with a name of its own. Where the expression shows that two axes must be equal, or needs the value of
//! a length or of a number, it is read again with that written in. Any other decision on sizes leaves a [`Guard`].

use super::context::{Context, Measure, Need, depends_on_data, value_of};
use super::unproved::unproved_equalities;
use super::{Bounds, lexer, read};
use crate::error::check_stop;
use crate::expr::Expr;
use crate::ops::Network;
use crate::tensor::Value;
use crate::{Dim, GraphError, Guard, Tensor, weak_input};
use lanevm_isa::{DType, Scalar};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

/// Lengths of a last axis that are compiled in, so that points and pixels get the vector lanes instead of their parts.
pub const SHORT_AXIS: RangeInclusive<usize> = 2..=4;

/// An argument of an expression.
#[allow(missing_docs)]
pub struct Given<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub form: Form<'a>,
}

/// What is known of an argument beyond its type.
pub enum Form<'a> {
    /// An array's shape.
    Array(&'a [usize]),
    /// The value of a number that is weak, as Python's are.
    Number(Scalar),
}

/// For each length and each number among `arguments`: its value, and whether that is always compiled in.
fn quantities<'a>(arguments: &'a [Given<'_>]) -> impl Iterator<Item = (i128, bool)> + 'a {
    arguments.iter().flat_map(|argument| {
        let (shape, number) = match argument.form {
            Form::Array(shape) => (shape, None),
            Form::Number(number) if number.ty().is_integer() => (&[][..], Some(number.to_i128())),
            Form::Number(number) => (&[][..], Some(number.bits().into())),
        };
        let short = move |axis: usize| axis > 0 && axis + 1 == shape.len() && SHORT_AXIS.contains(&shape[axis]);
        let lengths = shape.iter().enumerate().map(move |(axis, &length)| (length as i128, length == 1 || short(axis)));
        lengths.chain(number.map(|number| (number, false)))
    })
}

/// What is assumed of one quantity.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Free,
    /// It equals this earlier one.
    Like(usize),
    Fixed(i128),
}

/// When the results of [`specialise`] serve other arguments of the same names, types and ranks.
pub struct Assumptions {
    /// For each quantity.
    slots: Vec<Slot>,
    /// The quantity behind each dimension and each number that is not compiled in.
    names: FxHashMap<String, usize>,
    guards: Vec<Guard>,
    /// The order of a contraction shows in its roundings, so it may not depend on which sizes came first.
    orders: Vec<(Network, Vec<(usize, usize)>)>,
}

impl Assumptions {
    /// Whether the expression would be read in the same way for `arguments`.
    pub fn hold(&self, arguments: &[Given<'_>]) -> bool {
        let actual: Vec<(i128, bool)> = quantities(arguments).collect();
        let suits = |(slot, &(value, compiled_in)): (&Slot, &(i128, bool))| match *slot {
            Slot::Free => !compiled_in,
            Slot::Like(other) => !compiled_in && value == actual[other].0,
            Slot::Fixed(fixed) => value == fixed,
        };
        let value_of = |name: &str| Some(actual[*self.names.get(name)?].0);
        self.slots.iter().zip(&actual).all(suits)
            && self.guards.iter().all(|guard| guard.holds(value_of))
            && self.orders.iter().all(|(network, order)| network.order(&|name| value_of(name.as_str())) == *order)
    }
}

/// The inputs for `arguments` under `slots`, and the quantity behind each name that they have.
fn inputs(arguments: &[Given<'_>], slots: &[Slot], context: &mut Context) -> (Vec<Tensor>, FxHashMap<String, usize>) {
    let mut names: FxHashMap<String, usize> = FxHashMap::default();
    let mut prefix = String::from("n");
    let numbered =
        |name: &str, prefix: &str| name.strip_prefix(prefix).is_some_and(|rest| rest.parse::<usize>().is_ok());
    while arguments.iter().any(|argument| numbered(argument.name, &prefix)) {
        prefix.push('_');
    }
    let (mut dims, mut named): (Vec<Dim>, usize) = (Vec::with_capacity(slots.len()), 0);
    let input = |&Given { name, dtype, ref form }: &Given<'_>| match *form {
        Form::Array(shape) => {
            for &length in shape {
                dims.push(match slots[dims.len()] {
                    Slot::Fixed(_) => length.into(),
                    Slot::Like(other) => dims[other].clone(),
                    Slot::Free => {
                        let name = format!("{prefix}{named}");
                        named += 1;
                        names.insert(name.clone(), dims.len());
                        context.examples.dim(&name, length)
                    }
                });
            }
            Tensor::input(name, dtype, &dims[dims.len() - shape.len()..])
        }
        Form::Number(number) => {
            dims.push(0.into());
            if slots[dims.len() - 1] != Slot::Free {
                return value_of(number);
            }
            names.insert(name.into(), dims.len() - 1);
            context.integers.extend(number.ty().is_integer().then(|| (name.into(), number.to_i128())));
            weak_input(name, dtype)
        }
    };
    (arguments.iter().map(input).collect(), names)
}

/// Writes into `slots` that a quantity equals another, or else keeps its value.
fn equate(slots: &mut [Slot], values: &[i128], one: usize, other: Option<usize>) {
    let root = |mut slot: usize| loop {
        let Slot::Like(earlier) = slots[slot] else { break slot };
        slot = earlier;
    };
    let (one, other) = (root(one), other.map(root));
    match other {
        Some(other) if one == other => {}
        Some(other) if slots[one] == Slot::Free && slots[other] == Slot::Free => {
            slots[one.max(other)] = Slot::Like(one.min(other))
        }
        _ => [one].into_iter().chain(other).for_each(|slot| slots[slot] = Slot::Fixed(values[slot])),
    }
}

/// The results of `source` for `arguments`, as NumPy would have them, and what they assume.
///
/// The results check those assumptions at launch. They depend on each argument that the expression uses, but for a
/// number whose value is compiled in.
///
/// An expression that has no program unless sizes that depend on data are known is read again with `measure`. Whether
/// results that needed it serve other arguments cannot be told from their sizes, so they come without assumptions.
///
/// # Errors
/// The first syntax, name, type or shape error, with its place in `source`.
pub fn specialise(
    source: &str,
    arguments: &[Given<'_>],
    measure: &Measure<'_>,
    bounds: Bounds,
) -> Result<(Vec<Tensor>, Option<Assumptions>), GraphError> {
    let tokens = lexer::tokenise(source)?;
    let values: Vec<i128> = quantities(arguments).map(|(value, _)| value).collect();
    let start = |(value, compiled_in)| if compiled_in { Slot::Fixed(value) } else { Slot::Free };
    let (mut slots, mut measuring): (Vec<Slot>, bool) = (quantities(arguments).map(start).collect(), false);
    loop {
        check_stop()?;
        let (mut context, before) = (Context::default(), slots.clone());
        let (inputs, names) = inputs(arguments, &slots, &mut context);
        let measure = |number: &Tensor, need| measure(&guarded(number, &inputs, []), need);
        let context = Context { measure: measuring.then_some(&measure), ..context };
        let named = arguments.iter().map(|argument| argument.name).zip(inputs.iter().cloned());
        let outcome = read(source, &tokens, named, &context, bounds);

        let guards = context.examples.guards();
        for (one, other) in guards.iter().filter_map(Guard::equated) {
            equate(&mut slots, &values, names[one], other.map(|other| names[other]));
        }
        for &wanted in context.wanted.take().iter().filter_map(|name| names.get(name)) {
            equate(&mut slots, &values, wanted, None);
        }
        for slot in 0..slots.len() {
            match slots[slot] {
                Slot::Like(other) if slots[other] != Slot::Free => slots[slot] = slots[other],
                _ => {}
            }
        }
        if slots != before {
            continue;
        }
        // A program can shorten only the first axis of a result.
        let ragged = |result: &Tensor| result.shape().unwrap_or_default().iter().skip(1).any(depends_on_data);
        let mut asked_data = measuring;
        if !measuring && context.met_data.get() {
            // A mask's count that differs from the length beside it is either 1, and stretches, or an error.
            let mut holds = |condition: Tensor| {
                asked_data = true;
                measure(&condition, Need::Optional).is_some_and(|truth| truth.bits() != 0)
            };
            let mut serves =
                |results: &[Tensor]| !results.iter().any(ragged) && unproved_equalities(results).is_none_or(&mut holds);
            measuring = !outcome.as_ref().is_ok_and(|(results, _)| serves(results));
            if measuring {
                continue;
            }
        }

        let (mut results, used) = outcome?;
        let sizes = guards.iter().map(|guard| (guard.condition(), format!("arguments with {guard}")));
        let data = context.measured.take().into_iter().map(|same| (same, "data that gave other sizes".into()));
        results[0] = guarded(&results[0], &used, sizes.chain(data));
        let order = |network: Network| (network.clone(), network.present_order());
        let orders = context.networks.take().into_iter().map(order).collect();
        return Ok((results, (!asked_data).then_some(Assumptions { slots, names, guards, orders })));
    }
}

/// `result`, provided that `conditions` hold at launch. It keeps `inputs` among the arguments, if only for their lengths.
fn guarded(result: &Tensor, inputs: &[Tensor], conditions: impl IntoIterator<Item = (Expr, String)>) -> Tensor {
    let guarded = Tensor::derive("result", [result], |[value]| {
        let inputs = inputs.iter().filter_map(|input| input.value.as_ref().ok()?.array().ok());
        let kept = inputs.fold(value.array()?, |result, input| result.keeping(&input));
        let checked = conditions.into_iter().try_fold(kept, |result, (condition, assumed)| {
            let message = format!("the expression was compiled for {assumed}; compile it again for these");
            result.checked(&condition, GraphError::shapes(message))
        });
        checked.map(Value::Array)
    });
    Tensor { name: result.name.clone(), ..guarded }
}
