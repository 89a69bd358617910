//! Reads at each call all that a traced function has read from outside, and checks that it is what the kernel was made for.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyTuple};
use smallvec::SmallVec;

/// The values that have been read: the positional arguments, the keywords or `None`, and then one for each step that reads.
pub type Values<'py> = SmallVec<[Bound<'py, PyAny>; 32]>;

#[derive(Clone, Copy)]
enum Action {
    /// Reads the step's own object.
    Object,
    /// These read the attribute or the item that the step's object names, or else `missing`.
    Attribute,
    Item,
    /// Reads the result of a call of the step's object.
    Call,
    Is,
    HasType,
    /// Has the same type and value, to the bit for a float.
    Equals,
    HasLength(usize),
    Same,
    Distinct,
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
                "item" => Action::Item,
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
        Ok(Guards { steps, missing: guards.getattr("missing")?.unbind() })
    }

    pub fn objects(&self) -> impl Iterator<Item = &Py<PyAny>> {
        self.steps.iter().map(|step| &step.object).chain([&self.missing])
    }

    /// Whether all hold, given the first two `values`. The others are added.
    #[inline]
    pub fn hold<'py>(&self, py: Python<'py>, values: &mut Values<'py>) -> bool {
        self.steps.iter().all(|Step { action, sources, object }| {
            let (object, source) = (object.bind(py), |position: usize| &values[sources[position]]);
            let read = match *action {
                Action::Is => return source(0).is(object),
                Action::HasType => return source(0).get_type_ptr().cast() == object.as_ptr(),
                Action::Equals => return equals(source(0), object),
                Action::HasLength(length) => return source(0).len().is_ok_and(|own| own == length),
                Action::Same => return source(0).is(source(1)),
                Action::Distinct => return !source(0).is(source(1)),
                Action::Object => Some(object.clone()),
                Action::Attribute => {
                    object.cast().ok().and_then(|name: &Bound<pyo3::types::PyString>| source(0).getattr(name).ok())
                }
                Action::Item => match source(0).cast_exact::<PyDict>() {
                    Ok(dict) => dict.get_item(object).ok().flatten(),
                    Err(_) => source(0).get_item(object).ok(),
                },
                Action::Call => PyTuple::new(py, (0..sources.len()).map(source)).and_then(|all| object.call1(all)).ok(),
            };
            values.push(read.unwrap_or_else(|| self.missing.bind(py).clone()));
            true
        })
    }
}
