//! The values that an expression can spell, and how a call's arguments meet its parameters.

use crate::ops::known;
use crate::tensor::Value;
use crate::{Axes, GraphError, Tensor};
use lanevm_isa::DType;
use std::ops::Range;

/// An error at some bytes of the source.
pub(super) struct Fault {
    pub span: Range<usize>,
    pub error: GraphError,
}

impl Fault {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Fault {
        Fault { span, error: GraphError::spelling(message) }
    }

    /// `tensor`, unless it carries an error, which is then placed at `span`.
    pub fn check(tensor: Tensor, span: Range<usize>) -> Result<Tensor, Fault> {
        match &tensor.value {
            Ok(_) => Ok(tensor),
            Err(error) => Err(Fault { span, error: GraphError::clone(error) }),
        }
    }
}

/// "; did you mean ...?" with the candidate nearest to `name`, or nothing if none is near.
pub(super) fn suggestion<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let (length, lower) = (name.chars().count(), name.to_lowercase());
    let similar = candidates.filter(|candidate| candidate.len().abs_diff(name.len()) <= 3 && length <= 64);
    let nearest = similar.map(|candidate| (strsim::osa_distance(&lower, &candidate.to_lowercase()), candidate)).min();
    let near = nearest.filter(|&(distance, _)| distance <= length.div_ceil(3) && distance < length);
    near.map(|(_, candidate)| format!("; did you mean `{candidate}`?")).unwrap_or_default()
}

pub(super) enum Object<'a> {
    Tensor(Tensor),
    Tuple(Vec<Item<'a>>),
    Text(&'a str),
    Type(DType),
    None,
}

/// An object and where it was written.
pub(super) struct Item<'a> {
    pub object: Object<'a>,
    pub span: Range<usize>,
}

impl Item<'_> {
    pub fn expected(&self, what: &str) -> Fault {
        Fault::new(self.span.clone(), format!("expected {what}"))
    }

    pub fn tensor(&self) -> Result<Tensor, Fault> {
        let found = match &self.object {
            Object::Tensor(tensor) => return Ok(tensor.clone()),
            Object::Tuple(_) => "a tuple",
            Object::Text(_) => "a string",
            Object::Type(_) => "a type",
            Object::None => "None",
        };
        Err(self.expected(&format!("an array or a number, not {found}")))
    }

    pub fn integer<T: TryFrom<i128>>(&self, what: &str) -> Result<T, Fault> {
        match self.object {
            Object::Tensor(Tensor { value: Ok(Value::Integer(value)), .. }) => T::try_from(value).ok(),
            _ => None,
        }
        .ok_or_else(|| self.expected(what))
    }

    pub fn number(&self, what: &str) -> Result<f64, Fault> {
        self.tensor().ok().and_then(|tensor| known(&tensor)).ok_or_else(|| self.expected(what))
    }

    pub fn axes(&self) -> Result<Axes, Fault> {
        let what = "an axis: a whole number written out, a tuple of them, or None";
        match &self.object {
            Object::None => Ok(Axes::from(..)),
            Object::Tuple(items) => {
                Ok(items.iter().map(|item| item.integer(what)).collect::<Result<Vec<isize>, _>>()?[..].into())
            }
            _ => self.integer::<isize>(what).map(Axes::from),
        }
    }
}

pub(super) struct Argument<'a> {
    pub keyword: Option<(&'a str, Range<usize>)>,
    pub item: Item<'a>,
}

/// A call's arguments, by the position of their parameter.
pub(super) struct Arguments<'a> {
    slots: Vec<Option<Item<'a>>>,
}

impl<'a> Arguments<'a> {
    /// Binds a call of `function`, written at `span`.
    ///
    /// `signature` lists the parameters between spaces. `|` parts the spellings of one, `?` ends an optional one,
    /// and those after `*` are optional and taken by keyword only.
    pub fn bind(
        function: &str,
        span: Range<usize>,
        signature: &str,
        arguments: Vec<Argument<'a>>,
    ) -> Result<Arguments<'a>, Fault> {
        let positional = signature.split(' ').take_while(|&word| word != "*").count();
        let parameters: Vec<&str> = signature.split(' ').filter(|&word| word != "*").collect();
        let spellings = |slot: usize| parameters[slot].trim_end_matches('?').split('|');
        let mut slots: Vec<Option<Item<'a>>> = parameters.iter().map(|_| None).collect();
        let mut by_keyword = false;
        for (position, Argument { keyword, item }) in arguments.into_iter().enumerate() {
            let slot = match keyword {
                Some((keyword, span)) => {
                    by_keyword = true;
                    match (0..slots.len()).find(|&slot| spellings(slot).any(|spelling| spelling == keyword)) {
                        Some(slot) if slots[slot].is_none() => slot,
                        Some(_) => return Err(Fault::new(span, format!("`{keyword}` is given twice"))),
                        None => {
                            let near = suggestion(keyword, (0..slots.len()).flat_map(spellings));
                            return Err(Fault::new(span, format!("{function} has no argument `{keyword}`{near}")));
                        }
                    }
                }
                None if by_keyword => return Err(Fault::new(item.span, "a positional argument follows a keyword")),
                None if position < positional => position,
                None => {
                    let message = format!("{function} takes at most {positional} positional argument(s)");
                    return Err(Fault::new(item.span, message));
                }
            };
            slots[slot] = Some(item);
        }
        if let Some(slot) = (0..positional).find(|&slot| slots[slot].is_none() && !parameters[slot].ends_with('?')) {
            let name = spellings(slot).next().unwrap_or_default();
            return Err(Fault::new(span, format!("{function} needs the argument `{name}`")));
        }
        Ok(Arguments { slots })
    }

    /// The argument, if it was written.
    pub fn written(&self, slot: usize) -> Option<&Item<'a>> {
        self.slots[slot].as_ref()
    }

    /// The argument, if it was written and is not `None`.
    pub fn given(&self, slot: usize) -> Option<&Item<'a>> {
        self.written(slot).filter(|item| !matches!(item.object, Object::None))
    }

    /// The argument of a parameter that is not optional.
    pub fn required(&self, slot: usize) -> &Item<'a> {
        self.written(slot).expect("`bind` has checked the required arguments")
    }

    pub fn tensor(&self, slot: usize) -> Result<Tensor, Fault> {
        self.required(slot).tensor()
    }
}
