//! Reads at each call all that a traced function has read from outside, and checks that it is what the kernel was made for.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyString, PyTuple};
use smallvec::SmallVec;

/// The values that have been read: the positional arguments, the keywords or `None`, and then one for each step that reads.
pub struct Values<'a, 'py> {
    pub py: Python<'py>,
    all: SmallVec<[Borrowed<'a, 'py, PyAny>; 32]>,
    /// Keeps alive those that neither the arguments' tuple nor a step does.
    owned: SmallVec<[Bound<'py, PyAny>; 16]>,
}

impl<'a, 'py> Values<'a, 'py> {
    #[inline(always)]
    pub fn new(py: Python<'py>) -> Self {
        Values { py, all: SmallVec::new(), owned: SmallVec::new() }
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> Borrowed<'_, 'py, PyAny> {
        self.all[position]
    }

    #[inline(always)]
    fn keep(&mut self, value: Bound<'py, PyAny>) -> Borrowed<'a, 'py, PyAny> {
        // SAFETY: `owned` holds it for as long as `get` can lend it.
        let borrowed = unsafe { Borrowed::from_ptr(self.py, value.as_ptr()) };
        self.owned.push(value);
        borrowed
    }
}

#[derive(Clone, Copy)]
enum Action {
    /// Reads the step's own object.
    Object,
    /// These read the attribute or the item that the step's object names, or else `missing`.
    Attribute,
    Item,
    /// Reads a positional argument.
    Argument(usize),
    /// Reads the result of a call of the step's object.
    Call,
    Is,
    HasType,
    /// Has the same type and value, to the bit for a float.
    Equals,
    HasLength(usize),
    Same,
    Distinct,
    /// Is the first member of the step's object, or else one for which the second gives what is equal to the third.
    IsLike,
}

struct Step {
    action: Action,
    /// The positions of the values that it works on.
    sources: SmallVec<[usize; 2]>,
    object: Py<PyAny>,
}

pub struct Guards {
    steps: Vec<Step>,
    missing: Py<PyAny>,
    none: Py<PyAny>,
}

fn equals(value: &Bound<PyAny>, wanted: &Bound<PyAny>) -> bool {
    let bits = |float: &Bound<PyAny>| float.cast_exact::<PyFloat>().ok().map(|own| own.value().to_bits());
    let is_equal = || bits(wanted).map_or_else(|| value.eq(wanted).unwrap_or(false), |own| bits(value) == Some(own));
    value.is(wanted) || (value.get_type_ptr() == wanted.get_type_ptr() && is_equal())
}

impl Guards {
    /// From the steps of a `lanevm._tracing.guards.Guards`.
    pub fn new(guards: &Bound<PyAny>) -> PyResult<Guards> {
        let step = |step: PyResult<Bound<PyAny>>| {
            let (name, sources, object): (String, Vec<usize>, Bound<PyAny>) = step?.extract()?;
            let action = match &*name {
                "object" => Action::Object,
                "attribute" => Action::Attribute,
                "item" if sources == [0] => Action::Argument(object.extract()?),
                "item" => Action::Item,
                "like" => Action::IsLike,
                "call" => Action::Call,
                "is" => Action::Is,
                "type" => Action::HasType,
                "equals" => Action::Equals,
                "length" => Action::HasLength(object.extract()?),
                "same" => Action::Same,
                _ => Action::Distinct,
            };
            Ok(Step { action, sources: sources.into(), object: object.unbind() })
        };
        let steps = guards.getattr("steps")?.try_iter()?.map(step).collect::<PyResult<_>>()?;
        Ok(Guards { steps, none: guards.py().None(), missing: guards.getattr("missing")?.unbind() })
    }

    pub fn objects(&self) -> impl Iterator<Item = &Py<PyAny>> {
        self.steps.iter().map(|step| &step.object).chain([&self.missing])
    }

    /// Whether all hold for a call with these arguments. What is read is added to `values`.
    #[inline]
    pub fn hold<'a, 'py>(
        &'a self,
        args: &'a Bound<'py, PyTuple>,
        keywords: Option<&'a Bound<'py, PyDict>>,
        values: &mut Values<'a, 'py>,
    ) -> bool {
        let py = args.py();
        values.all.push(args.as_any().as_borrowed());
        let keywords = keywords.filter(|own| !own.is_empty()).map(|own| own.as_any().as_borrowed());
        values.all.push(keywords.unwrap_or(self.none.bind_borrowed(py)));
        self.steps.iter().all(|Step { action, sources, object }| {
            let (object, source) = (object.bind_borrowed(py), |position: usize| values.all[sources[position]]);
            let read = match *action {
                Action::Is => return source(0).is(object),
                Action::HasType => return source(0).get_type_ptr().cast() == object.as_ptr(),
                Action::Equals => return equals(&source(0), &object),
                Action::HasLength(length) => return source(0).len().is_ok_and(|own| own == length),
                Action::Same => return source(0).is(source(1)),
                Action::Distinct => {
                    return (0..sources.len()).all(|at| (0..at).all(|other| !source(at).is(source(other))));
                }
                Action::IsLike => return is_like(&source(0), &object).unwrap_or(false),
                Action::Object => {
                    values.all.push(object);
                    return true;
                }
                Action::Argument(position) => {
                    return args.get_borrowed_item(position).map(|own| values.all.push(own)).is_ok();
                }
                Action::Attribute => object.cast::<PyString>().ok().and_then(|name| source(0).getattr(name).ok()),
                Action::Item => match source(0).cast_exact::<PyDict>() {
                    Ok(dict) => dict.get_item(object).ok().flatten(),
                    Err(_) => source(0).get_item(object).ok(),
                },
                Action::Call if sources.is_empty() => object.call0().ok(),
                Action::Call => PyTuple::new(py, (0..sources.len()).map(source)).and_then(|all| object.call1(all)).ok(),
            };
            let read = read.map_or(self.missing.bind_borrowed(py), |own| values.keep(own));
            values.all.push(read);
            true
        })
    }
}

fn is_like(value: &Bound<PyAny>, detail: &Bound<PyAny>) -> PyResult<bool> {
    let detail = detail.cast_exact::<PyTuple>()?;
    Ok(value.is(detail.get_borrowed_item(0)?) || detail.get_item(1)?.call1((value,))?.eq(detail.get_item(2)?)?)
}
