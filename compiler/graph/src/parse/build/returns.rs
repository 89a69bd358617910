//! What a traced function returns, as a plan from which its host makes Python's objects after each launch.
//!
//! Unlike the [results](super::results) of a file's function, it keeps which arrays share their memory, and which numbers
//! are Python's own.

use super::array::{Array, Place, Storage};
use super::join::Edge;
use super::{Builder, TRUE};
use crate::Dim;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::parse::trace::Value;
use lanevm_isa::BufferKind;
use std::rc::Rc;

/// The memory of an array that is returned.
#[derive(Clone)]
pub enum Home {
    /// The argument of this name.
    Argument(String),
    /// The output at this position among the outputs.
    Output(usize),
}

/// A value that a traced function returns.
pub enum Returned {
    /// It is known without a launch.
    Constant(Value),
    /// Its members, and whether it is a tuple.
    Sequence(Vec<Returned>, bool),
    /// An output of rank 0, and the `bool` that says whether it is one of Python's own numbers.
    Number(usize, Box<Returned>),
    /// All of an array.
    Array(Home),
    /// What a function of NumPy's such as `reshape` makes of an array: a view or a copy, by its strides. With the lengths.
    Reshaped(&'static str, Box<Returned>, Vec<Returned>),
    /// Some elements of an array.
    View {
        /// That array. If it is complex, its parts count as a last axis.
        home: Home,
        /// Whether `places` has one subscript for that array's elements in a row, and not one for each axis.
        is_flat: bool,
        /// Whether each element is the real part of one of the view's.
        is_complex: bool,
        /// Whether NumPy would let it be written.
        is_writable: bool,
        /// The view's lengths.
        shape: Vec<Returned>,
        /// For each subscript: its start, and its step along each of the view's axes.
        places: Vec<Vec<Returned>>,
    },
}

/// The outputs of one way through the function.
struct Way {
    /// The number of outputs of the earlier ways.
    first: usize,
    values: Vec<Item>,
    /// The storages that several returned arrays lie in, and the output of each once it has one.
    shared: Vec<(Rc<Storage>, Option<usize>)>,
}

impl Way {
    fn output(&mut self, value: Item) -> usize {
        self.values.push(value);
        self.first + self.values.len() - 1
    }
}

/// The storage whose memory `array` has in NumPy, or may have.
fn owner(array: &Array) -> &Rc<Storage> {
    let root = array.storage.root();
    root.original.get().map_or(root, |original| owner(&original.0))
}

impl Builder {
    /// Declares and fills the outputs for each of `edges`. If there are several, the first output tells which was taken.
    pub fn deliver_to_host(&mut self, edges: Vec<Edge>) -> Outcome<Vec<Returned>> {
        let choice = (edges.len() > 1).then(|| self.output("way", &[&self.constant(0)])).transpose()?;
        let (mut count, mut plans) = (usize::from(choice.is_some()), Vec::new());
        for (position, edge) in edges.into_iter().enumerate() {
            plans.push(self.at_edge(edge, |b, mut values| {
                let value = values.remove(0).expect("a return has a value").item;
                let roots: Vec<Rc<Storage>> = value.arrays().iter().map(|own| owner(own).clone()).collect();
                let is_shared = |root: &&Rc<Storage>| roots.iter().filter(|own| Rc::ptr_eq(own, root)).count() > 1;
                let shared = roots.iter().filter(is_shared).map(|root| (root.clone(), None)).collect();
                let mut way = Way { first: count, values: Vec::new(), shared };
                let plan = b.plan(&value, &mut way)?;
                drop((value, roots, way.shared));
                let declare = |(own, at): (&Item, usize)| b.output(&format!("result{at}"), &[own]);
                let mut outputs = way.values.iter().zip(count..).map(declare).collect::<Outcome<Vec<_>>>()?;
                count += outputs.len();
                outputs.extend(choice);
                way.values.extend(choice.map(|_| b.value(b.fresh(super::integer(position as i64), super::FALSE))));
                b.fill_outputs(&outputs, way.values).map(|()| plan)
            })?);
        }
        Ok(plans)
    }

    fn plan(&mut self, item: &Item, way: &mut Way) -> Outcome<Returned> {
        let first = if let Object::Complex(parts) = &item.object { &parts[0] } else { item };
        Ok(match &first.object {
            _ if Value::of(item.clone()).is_constant() => Returned::Constant(Value::of(item.clone())),
            Object::Sequence(own) => Returned::Sequence(
                own.items.iter().map(|own| self.plan(own, way)).collect::<Outcome<_>>()?,
                own.is_tuple,
            ),
            Object::Array(array) if item.rank() > 0 => self.plan_array(item, array, way)?,
            Object::Array(_) | Object::Number(_) | Object::Tensor(_) => {
                if let Object::Number(own) = &first.object {
                    self.merged.show(own.value, super::Whole::Sometimes);
                }
                let is_python = match &first.object {
                    Object::Number(own) => self.truth_value(own.is_python),
                    own => self.constant(matches!(own, Object::Tensor(_))),
                };
                Returned::Number(way.output(item.clone()), self.plan(&is_python, way)?.into())
            }
            _ => {
                return Err(
                    self.refuse(format!("{} with computed bounds cannot be returned; return those", item.noun()))
                );
            }
        })
    }

    /// `array` is `item`, or its real part.
    fn plan_array(&mut self, item: &Item, array: &Rc<Array>, way: &mut Way) -> Outcome<Returned> {
        let (root, is_complex) = (owner(array), matches!(item.object, Object::Complex(_)));
        let buffer = root.buffer().map(|buf| &self.routine.draft[buf]);
        let argument = buffer.filter(|own| matches!(own.kind, BufferKind::In | BufferKind::InOut));
        let home = match (argument, way.shared.iter().position(|own| Rc::ptr_eq(&own.0, root))) {
            (Some(argument), _) => Home::Argument(argument.name.clone()),
            (None, None) => return Ok(Returned::Array(Home::Output(way.output(item.clone())))),
            _ if is_complex => {
                return Err(self.refuse("a complex array cannot be returned beside a view of it; return a .copy()"));
            }
            (None, Some(at)) => {
                let whole = self.item(Object::Array(Array::whole(root.clone()).into()));
                let output = way.shared[at].1.unwrap_or_else(|| way.output(whole));
                Home::Output(*way.shared[at].1.insert(output))
            }
        };
        if let Some((original, method)) = array.storage.root().original.get() {
            let is_whole = array.window.is_none() && array.storage.parent.is_none() && original.has_known_layout();
            let Some(method) = method.filter(|_| is_whole) else {
                return Err(self.refuse("NumPy may give a view or a copy for what is returned here; return a .copy()"));
            };
            let (original, shape) = (self.plan_array(item, &original.clone().into(), way)?, array.shape());
            return Ok(Returned::Reshaped(method, original.into(), self.plan_integers(shape.iter().cloned(), way)?));
        }
        let is_flat = array.storage.parent.is_some();
        if array.window.is_none() && !is_flat && array.frozen.is_none() {
            return Ok(Returned::Array(home));
        }
        let (shape, mut places) = (array.shape(), Vec::new());
        for Place { start, steps } in if is_flat { vec![self.flat_place(array)] } else { array.window().places } {
            let step = |axis: usize| steps.iter().find(|own| own.0 == axis).map_or(0.into(), |own| own.1.clone());
            places.push(self.plan_integers([start].into_iter().chain((0..shape.len()).map(step)), way)?);
        }
        let (shape, is_writable) = (self.plan_integers(shape.iter().cloned(), way)?, array.frozen.is_none());
        Ok(Returned::View { home, is_flat, is_complex, is_writable, shape, places })
    }

    fn plan_integers(&mut self, dims: impl Iterator<Item = Dim>, way: &mut Way) -> Outcome<Vec<Returned>> {
        let plan = |dim: Dim| {
            let operand = self.operand(&dim);
            self.plan(&self.value(self.fresh(operand, TRUE)), way)
        };
        dims.map(plan).collect()
    }
}
