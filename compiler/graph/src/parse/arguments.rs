//! How a call's arguments meet its parameters, and become Rust values.

use super::context::{Context, reads_data, reads_registers};
use super::fault::{Fault, suggestion};
use super::functions;
use super::object::{Item, Object};
use crate::import::{Leave, evaluate};
use crate::ops::known;
use crate::tensor::Value;
use crate::{Axes, Dim, Tensor};
use lanevm_isa::DType;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone)]
pub(super) struct Argument<'a> {
    pub keyword: Option<(&'a str, Range<usize>)>,
    pub item: Item,
}

pub(super) struct Parameter {
    /// Its keywords.
    pub names: &'static [&'static str],
    /// Whether it takes all further positional arguments, as a tuple.
    pub gathers: bool,
}

/// A call, with its arguments in the order of its parameters.
pub(super) struct Call<'a> {
    pub name: &'a str,
    pub span: Range<usize>,
    pub context: &'a Context,
    parameters: &'static [Parameter],
    slots: Vec<Option<Item>>,
    next: usize,
}

impl<'a> Call<'a> {
    /// Binds a call of `name`, written at `span`. The parameters after the first `positional` need their keywords.
    pub fn bind(
        (name, span): (&'a str, Range<usize>),
        (parameters, positional): (&'static [Parameter], usize),
        arguments: Vec<Argument<'_>>,
        context: &'a Context,
    ) -> Result<Call<'a>, Fault> {
        let gatherer = parameters.iter().position(|parameter| parameter.gathers);
        let (mut slots, mut gathered, mut by_keyword) = (vec![None; parameters.len()], Vec::new(), false);
        for (position, Argument { keyword, item }) in arguments.into_iter().enumerate() {
            let slot = match keyword {
                Some((keyword, span)) => {
                    by_keyword = true;
                    match parameters.iter().position(|parameter| parameter.names.contains(&keyword)) {
                        Some(slot) if slots[slot].is_none() && (Some(slot) != gatherer || gathered.is_empty()) => slot,
                        Some(_) => return Err(Fault::new(span, format!("`{keyword}` is given twice"))),
                        None => {
                            let near = suggestion(keyword, parameters.iter().flat_map(|own| own.names).copied());
                            return Err(Fault::new(span, format!("{name} has no argument `{keyword}`{near}")));
                        }
                    }
                }
                None if by_keyword => return Err(Fault::new(item.span, "a positional argument follows a keyword")),
                None if gatherer.is_some_and(|slot| position >= slot) => {
                    gathered.push(item);
                    continue;
                }
                None if position < positional => position,
                None => {
                    let message = format!("{name} takes at most {positional} positional argument(s)");
                    return Err(Fault::new(item.span, message));
                }
            };
            slots[slot] = Some(item);
        }
        if let Some(slot) = gatherer.filter(|&slot| slots[slot].is_none()) {
            slots[slot] = Some(Item::sequence(gathered, true, span.clone())?);
        }
        Ok(Call { name, span, context, parameters, slots, next: 0 })
    }

    /// The next parameter's argument, or else `default`.
    pub fn take<T: Read>(&mut self, default: Option<T>) -> Result<T, Fault> {
        let (name, item) = (self.parameters[self.next].names[0], self.slots[self.next].as_ref());
        self.next += 1;
        match item {
            Some(item) => T::read(item, self.context),
            None => default
                .ok_or_else(|| Fault::new(self.span.clone(), format!("{} needs the argument `{name}`", self.name))),
        }
    }

    /// An error at the function's name.
    pub fn fail<T>(&self, message: &str) -> Result<T, Fault> {
        Err(Fault::new(self.span.clone(), format!("{}: {message}", self.name)))
    }

    /// `value`, which a function has worked out, read as an argument would be.
    pub fn read<T: Read>(&self, value: impl Into<Tensor>) -> Result<T, Fault> {
        T::read(&Item::checked(value.into(), self.span.clone())?, self.context)
    }

    /// What `word` stands for among `choices`.
    pub fn choose<T>(&self, word: &str, choices: impl IntoIterator<Item = (&'static str, T)>) -> Result<T, Fault> {
        let mut words = Vec::new();
        for (known, choice) in choices {
            if known == word {
                return Ok(choice);
            }
            words.push(format!("{known:?}"));
        }
        self.fail(&format!("expected {}, not {word:?}", words.join(" or ")))
    }
}

/// The type of a parameter.
pub(super) trait Read: Sized {
    const GATHERS: bool = false;

    fn read(item: &Item, context: &Context) -> Result<Self, Fault>;
}

/// All further positional arguments.
pub(super) struct Rest(pub Item);

impl Rest {
    /// The arguments, or the only one if that is a sequence or `None`: `x.reshape(2, 3)` or `x.reshape((2, 3))`.
    pub fn packed(&self) -> &Item {
        match self.0.items() {
            Some([only]) if matches!(only.object, Object::Sequence(_) | Object::None) => only,
            _ => &self.0,
        }
    }
}

impl Read for Rest {
    const GATHERS: bool = true;

    fn read(item: &Item, _: &Context) -> Result<Rest, Fault> {
        Ok(Rest(item.clone()))
    }
}

/// The members of a sequence, or the rows of an array.
pub(super) struct Arrays(pub Vec<Tensor>);

/// A number whose value is compiled in. One that is an argument or a length is asked for, and the expression read again.
fn compiled_in<T>(item: &Item, context: &Context, what: &str, value: fn(&Tensor) -> Option<T>) -> Result<T, Fault> {
    let Object::Tensor(number) = &item.object else { return Err(item.expected(what)) };
    if let Some(value) = value(number) {
        return Ok(value);
    }
    context.want(number);
    match context.constant(number) {
        Some(constant) => value(&constant).ok_or_else(|| item.expected(what)),
        None if number.shape() == Some(&[]) && (reads_data(number) || reads_registers(number)) => Err(Fault::new(
            item.span.clone(),
            "this number depends on data, but must be known before the launch; compute it first, and pass it as an argument",
        )),
        None => Err(item.expected(what)),
    }
}

fn integer<T: TryFrom<i128>>(item: &Item, context: &Context, what: &str) -> Result<T, Fault> {
    compiled_in(item, context, what, |number| match number.value {
        Ok(Value::Integer(value)) => T::try_from(value).ok(),
        _ => None,
    })
}

/// The integer `number` as a count, if it comes from data. Arithmetic on lengths and numbers alone is compiled in.
fn length_from_data(number: &Tensor, context: &Context) -> Option<Dim> {
    number.shape().filter(|shape| shape.is_empty() && reads_data(number))?;
    let known = || evaluate(number, Leave::None)?.first()?.length();
    known().or_else(|| context.counts.number(number))
}

macro_rules! readers {
    ($item:ident, $context:ident; $($ty:ty => $body:expr;)*) => {$(
        impl Read for $ty {
            #[allow(unused_variables)]
            fn read($item: &Item, $context: &Context) -> Result<$ty, Fault> {
                $body
            }
        }
    )*};
}

readers! {
    item, context;
    Item => Ok(item.clone());
    Tensor => item.tensor();
    Arrays => item.members(context)?.iter().map(Item::tensor).collect::<Result<_, _>>().map(Arrays);
    i32 => integer(item, context, "a whole number");
    i64 => integer(item, context, "a whole number");
    isize => integer(item, context, "a whole number");
    usize => integer(item, context, "a whole number that is not negative");
    f64 => compiled_in(item, context, "a number", known);
    bool => compiled_in(item, context, "True or False", |number| Some(known(number)? != 0.0));
    Dim => match &item.object {
        Object::Tensor(number) if let Some(dim) = context.formula(number) => Ok(dim),
        Object::Tensor(number) if let Some(dim) = length_from_data(number, context) => Ok(dim),
        _ => integer::<i128>(item, context, "a whole number").map(Dim::signed),
    };
    Axes => {
        let axis = |item| integer(item, context, "an axis: a whole number, a tuple of them, or None");
        match item.items() {
            Some(items) => Ok(items.iter().map(axis).collect::<Result<Vec<isize>, Fault>>()?[..].into()),
            None if matches!(item.object, Object::None) => Ok(Axes::from(..)),
            None => axis(item).map(Axes::from),
        }
    };
    Rc<str> => if let Object::Text(text) = &item.object { Ok(text.clone()) } else { Err(item.expected("a string")) };
    DType => match &item.object {
        Object::Type(dtype) => Ok(*dtype),
        Object::Text(name) if let Some(dtype) = functions::dtype(name) => Ok(dtype),
        _ => Err(item.expected("a type, such as float32")),
    };
}

impl<T: Read> Read for Option<T> {
    fn read(item: &Item, context: &Context) -> Result<Option<T>, Fault> {
        if matches!(item.object, Object::None) { Ok(None) } else { T::read(item, context).map(Some) }
    }
}

/// A sequence, or one value that stands for a sequence of itself.
impl<T: Read> Read for Vec<T> {
    fn read(item: &Item, context: &Context) -> Result<Vec<T>, Fault> {
        item.items().unwrap_or(std::slice::from_ref(item)).iter().map(|item| T::read(item, context)).collect()
    }
}
