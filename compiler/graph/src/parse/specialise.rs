//! Reads an expression for actual arguments, assuming as little about their sizes and values as it can.
//!
//! Each axis starts with a name of its own. Where the expression shows that two axes must be equal, or needs the value of
//! a length or of a number, it is read again with that written in. Any other decision on sizes leaves a [`Guard`].

use super::context::{Context, value_of};
use super::fault::Fault;
use super::walk::Walker;
use super::{Bounds, lexer, syntax};
use crate::error::check_stop;
use crate::expr::Expr;
use crate::ops::Network;
use crate::routine::Routine;
use crate::tensor::Value;
use crate::{Dim, GraphError, Guard, Layout, Tensor, import, weak_input};
use lanevm_isa::{DType, Op, Scalar, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::ops::RangeInclusive;

/// Lengths of a last axis that are compiled in, so that points and pixels get the vector lanes instead of their parts.
pub const SHORT_AXIS: RangeInclusive<usize> = 2..=4;

/// An argument of an expression.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Given<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub form: Form<'a>,
    /// That of an array that is not row-major.
    pub layout: Option<Layout>,
}

/// What is known of an argument beyond its type.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// An array's shape.
    Array(&'a [usize]),
    /// The value of an array of rank 0. It is compiled in only where it has to be, as for an axis.
    Element(Scalar),
    /// The value of a number that is weak, as Python's are.
    Number(Scalar),
    /// A complex number that is weak. It is passed as an array of its two parts.
    Complex,
}

/// For each length and each number among `arguments`: its value, and whether that is always compiled in.
fn quantities<'a>(arguments: &'a [Given<'_>]) -> impl Iterator<Item = (i128, bool)> + 'a {
    arguments.iter().flat_map(|argument| {
        let (shape, number) = match argument.form {
            Form::Array(shape) => (shape, None),
            Form::Complex => (&[][..], None),
            Form::Element(number) | Form::Number(number) if number.ty().is_integer() => {
                (&[][..], Some(number.to_i128()))
            }
            Form::Element(number) | Form::Number(number) => (&[][..], Some(number.bits().into())),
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

/// When the results of [`specialise`] serve other arguments of the same names, types, ranks and layouts.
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
    /// Whether the value of some float among `arguments`, which it was made for, is compiled in.
    pub fn fixes_a_float(&self, arguments: &[Given<'_>]) -> bool {
        let is_float =
            |given: &Given| !matches!(given.form, Form::Array(_)) && Type::from(given.dtype).limits().is_none();
        let kinds = arguments.iter().flat_map(|own| quantities(std::slice::from_ref(own)).map(|_| is_float(own)));
        kinds.zip(&self.slots).any(|(is_float, slot)| is_float && *slot != Slot::Free)
    }

    /// Whether the expression would be read in the same way for `arguments`.
    pub fn hold(&self, arguments: &[Given<'_>]) -> bool {
        let actual: SmallVec<[(i128, bool); 16]> = quantities(arguments).collect();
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

/// Whether `x` is `value`, even if that is a NaN.
fn same_bits(x: &Expr, value: Scalar) -> Expr {
    let bits = |x: &Expr| if x.ty.limits().is_some() { x.clone() } else { x.cast(Type::F64).bitcast(Type::I64) };
    bits(x).binary(Op::Eq, bits(&Expr::constant(value)))
}

/// One reading of a source, with the inputs that it has been given so far.
#[derive(Default)]
pub(crate) struct Reading {
    pub context: Context,
    inputs: RefCell<Inputs>,
}

#[derive(Default)]
struct Inputs {
    /// For each quantity that this or an earlier reading has met: what is assumed of it, and its value.
    slots: Vec<Slot>,
    values: Vec<i128>,
    /// For each that this reading has met.
    dims: Vec<Dim>,
    /// What the names of dimensions start with, and their number.
    prefix: String,
    named: usize,
    /// The quantity behind each name.
    names: FxHashMap<String, usize>,
    /// What a launch must check of the arrays whose values are compiled in.
    conditions: Vec<(Expr, String)>,
}

impl Reading {
    /// The input for the next argument. Every reading takes its arguments in one order.
    pub fn input(&self, given: &Given) -> Tensor {
        let Inputs { slots, values, dims, prefix, named, names, conditions } = &mut *self.inputs.borrow_mut();
        if slots.len() == dims.len() {
            for (value, compiled_in) in quantities(std::slice::from_ref(given)) {
                slots.push(if compiled_in { Slot::Fixed(value) } else { Slot::Free });
                values.push(value);
            }
        }
        let &Given { name, dtype, form, .. } = given;
        match form {
            Form::Array(shape) => {
                for &length in shape {
                    dims.push(match slots[dims.len()] {
                        Slot::Fixed(_) => length.into(),
                        Slot::Like(other) => dims[other].clone(),
                        Slot::Free => {
                            let name = format!("{prefix}{named}");
                            *named += 1;
                            names.insert(name.clone(), dims.len());
                            self.context.examples.dim(&name, length)
                        }
                    });
                }
                let parts = dtype.is_complex().then(|| Dim::from(2));
                Tensor::input(name, dtype.real(), dims[dims.len() - shape.len()..].iter().chain(&parts))
            }
            Form::Complex => Tensor::input(name, dtype.real(), [2]),
            Form::Element(number) => {
                dims.push(0.into());
                let input = Tensor::scalar_input(name, dtype);
                if slots[dims.len() - 1] == Slot::Free {
                    names.insert(name.into(), dims.len() - 1);
                    return input;
                }
                let same = input.transform("input", |x| Ok(same_bits(&x, number))).value.ok();
                let same = same.and_then(|same| same.array().ok());
                conditions.extend(same.map(|same| (same, format!("another value of `{name}`"))));
                import::table(dtype, &[], &[number])
            }
            Form::Number(number) => {
                dims.push(0.into());
                if slots[dims.len() - 1] != Slot::Free {
                    return value_of(number);
                }
                names.insert(name.into(), dims.len() - 1);
                let integer = number.ty().is_integer().then(|| (name.into(), number.to_i128()));
                self.context.integers.borrow_mut().extend(integer);
                weak_input(name, dtype)
            }
        }
    }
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

/// What was read for some arguments, once that no longer changed what is assumed of them.
pub(crate) struct Settled<T> {
    pub outcome: T,
    /// What a launch must check: each a `bool` of rank 0, with words for what was assumed.
    pub conditions: Vec<(Expr, String)>,
    pub assumptions: Assumptions,
}

/// What an expression becomes.
pub enum Translation {
    /// Its results, named and in order.
    Graph(Vec<Tensor>),
    /// It calls a library function that has loops, or it has complex values.
    Routine(Box<Routine>),
}

/// `source` for `arguments`, as NumPy would have it, and what that assumes.
///
/// The translation checks those assumptions at launch. It takes each argument that the expression uses, but for a weak
/// number whose value is compiled in.
///
/// # Errors
/// The first syntax, name, type or shape error, with its place in `source`.
pub fn specialise(
    source: &str,
    arguments: &[Given<'_>],
    bounds: Bounds,
) -> Result<(Translation, Assumptions), GraphError> {
    let (tokens, place) = (lexer::tokenise(source)?, |fault: Fault| fault.error.at(source, fault.span));
    let statements = syntax::formula(source, &tokens, bounds.depth).map_err(place)?;
    let Settled { outcome, conditions, assumptions } = settle(arguments, |context, inputs| {
        Walker::new(context, bounds).translate_formula(&statements, &tokens, arguments, inputs).map_err(place)
    })?;
    let translation = match outcome {
        Ok((mut results, used)) => {
            results[0] = guarded(&results[0], &used, conditions);
            Translation::Graph(results)
        }
        Err(builder) => {
            Translation::Routine(builder.finish("expression", "expression", &conditions).map_err(place)?.into())
        }
    };
    Ok((translation, assumptions))
}

/// Calls `read` on an input for each of `arguments`, and again whenever that shows that more has to be compiled in. Only
/// the last call's error counts.
pub(crate) fn settle<T, E: From<GraphError>>(
    arguments: &[Given<'_>],
    mut read: impl FnMut(&Context, &[Tensor]) -> Result<T, E>,
) -> Result<Settled<T>, E> {
    let mut prefix = String::from("n");
    let numbered =
        |name: &str, prefix: &str| name.strip_prefix(prefix).is_some_and(|rest| rest.parse::<usize>().is_ok());
    while arguments.iter().any(|argument| numbered(argument.name, &prefix)) {
        prefix.push('_');
    }
    settle_as_met(&prefix, |reading| {
        read(&reading.context, &arguments.iter().map(|given| reading.input(given)).collect::<Vec<Tensor>>())
    })
}

/// The same where `read` asks for the inputs. No argument's name is `prefix` and a number.
pub(crate) fn settle_as_met<T, E: From<GraphError>>(
    prefix: &str,
    mut read: impl FnMut(&Reading) -> Result<T, E>,
) -> Result<Settled<T>, E> {
    let mut next = Inputs::default();
    loop {
        check_stop()?;
        let reading = Reading { inputs: Inputs { prefix: prefix.into(), ..next }.into(), ..Reading::default() };
        let outcome = read(&reading);
        let (context, Inputs { mut slots, values, names, mut conditions, .. }) =
            (reading.context, reading.inputs.into_inner());

        let before = slots.clone();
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
            next = Inputs { slots, values, ..Inputs::default() };
            continue;
        }
        conditions.extend(guards.iter().map(|guard| (guard.condition(), format!("arguments with {guard}"))));
        let guards = [guards, context.examples.all_preferences()].concat();
        let order = |network: Network| (network.clone(), network.present_order());
        let orders = context.networks.take().into_iter().map(order).collect();
        return Ok(Settled {
            outcome: outcome?,
            conditions,
            assumptions: Assumptions { slots, names, guards, orders },
        });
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
