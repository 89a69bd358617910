//! Writes into arrays. As in NumPy, the right side is read whole before any element changes.

use super::array::{Array, Place, State, Window};
use super::pending::update;
use super::{Builder, Selection};
use crate::expr::Expr;
use crate::ops::stretch;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::routine::{Source, WindowAxis};
use crate::{Dim, GraphError, Layout, Primitive, Tensor};
use lanevm_isa::{Buf, BufferKind, StmtKind};
use rustc_hash::FxHashSet;

impl Builder {
    /// `selection = value`. The value is given up first, so that it is not stored anywhere else unless a name holds it.
    pub fn write(&mut self, selection: Selection, value: Item) -> Outcome {
        match selection {
            Selection::Element(array, to) => {
                let only = self.only_element(&value, "ValueError: an array cannot be stored in one element")?;
                let stored = self.stored(&only, array.ty())?;
                drop((value, only));
                self.flush()?;
                self.claim(&array)?;
                self.push(StmtKind::Store { to, value: stored });
                Ok(())
            }
            Selection::View(view) => {
                if matches!(&value.object, Object::Array(own) if own.coincides(&view)) {
                    return Ok(());
                }
                self.shape(&view)?;
                let tensor = value.tensor()?;
                drop(value);
                self.fill(&view, &tensor)
            }
            Selection::Listed(view, keys) => {
                self.shape(&view)?;
                let changed =
                    view.elements().tensor().scatter_by("assignment", None, self.subscripts(&keys)?, &value.tensor()?);
                drop((keys, value));
                self.fill(&view, &changed)
            }
        }
    }

    /// Makes sure that `array` may be written.
    fn claim(&mut self, array: &Array) -> Outcome {
        if let Some(reason) = array.frozen {
            return Err(self.refuse(format!("this array cannot be written: {reason}")));
        } else if self.gradients > 0 && !array.storage.is_pending() {
            return Err(self.refuse("a function whose gradient is taken cannot change this array; change a .copy()"));
        } else if array.storage.shape().is_empty() {
            return Err(
                self.refuse("an array of rank 0 is a number here, and cannot be written; give it the shape (1,)")
            );
        }
        self.check_copies(&array.storage)?;
        if let Some(buf) = array.storage.root().buffer()
            && self.routine.draft[buf].kind == BufferKind::In
        {
            self.routine.draft.buffers[buf.0 as usize].kind = BufferKind::InOut;
        }
        Ok(())
    }

    /// Stores `tensor` in all of `target`, converted and broadcast.
    pub fn fill(&mut self, target: &Array, tensor: &Tensor) -> Outcome {
        self.claim(target)?;
        let shape = self.shape(target)?;
        let value = tensor.value.as_ref().map_err(|error| GraphError::clone(error)).and_then(|value| {
            let mut x = value.convert(target.ty())?;
            while x.shape.len() > shape.len() && x.shape[0].equals(1) == Some(true) {
                x = x.reshape(x.shape[1..].iter().cloned().collect());
            }
            stretch(&x, &shape)
        });
        let mut value = value.map_err(|error| self.fault(error))?;
        self.examine(&value)?;
        if let (State::Pending(elements), None) = (&mut *target.storage.state.borrow_mut(), &target.window) {
            *elements = value;
            return Ok(());
        }
        if self.stays_pending(target) {
            return self.fill_pending(target, value);
        }
        let root = self.buffer(target).map(|buf| self.routine.draft.root(buf))?;
        let held: Vec<Expr> = self.held().iter().filter(|own| own.parent.is_none()).map(|own| own.elements()).collect();
        let in_place = target.window.is_none().then(|| target.storage.elements());
        // A graph orders the reads and the writes of one input. It cannot know that two inputs share their memory.
        if self.may_clash(&held, root, in_place.as_ref(), None) {
            self.flush()?;
        }
        if self.may_clash(std::slice::from_ref(&value), root, in_place.as_ref(), Some(target)) {
            let copy = self.described(value)?;
            self.flush()?;
            value = copy.elements();
        }
        let input = in_place.unwrap_or_else(|| self.window_input(target));
        self.flush_with(vec![update(&input, &value)])
    }

    /// Whether `values` read the memory of `root` other than through the input `own`, and in a way that writing `target`
    /// at the same time could disturb.
    fn may_clash(&self, values: &[Expr], root: Buf, own: Option<&Expr>, target: Option<&Array>) -> bool {
        let shares = |x: &Expr| match &x.primitive {
            Primitive::Input { name, .. } if own.is_none_or(|own| own.address() != x.address()) => {
                matches!(self.routine.source(name), Some(Source::Buffer(buf)) if self.routine.draft.root(buf) == root)
            }
            _ => false,
        };
        let window = target.and_then(|target| Some((target.window.as_ref()?, target.storage.elements().address())));
        // Each node, and whether its elements are used only at their own places in the result.
        let (mut nodes, mut seen): (Vec<(&Expr, bool)>, _) =
            (values.iter().map(|x| (x, true)).collect(), FxHashSet::default());
        let (mut is_one_pass, mut reads_in_step) = (true, false);
        while let Some((x, is_aligned)) = nodes.pop() {
            match (&x.primitive, window) {
                _ if !seen.insert((x.address(), is_aligned)) => {}
                _ if shares(x) => return true,
                (Primitive::View(read), Some((window, input))) if x.sources[0].address() == input => {
                    let read = Window { shape: x.shape.clone(), places: read.iter().map(Place::from).collect() };
                    if !self.are_apart(&read, window) {
                        reads_in_step = true;
                        if !is_aligned || !run_together(&read, window) {
                            return true;
                        }
                    }
                }
                (Primitive::Check(_), _) => nodes.extend([(&x.sources[0], is_aligned), (&x.sources[1], false)]),
                (Primitive::Mark(_), _) => nodes.push((&x.sources[0], is_aligned)),
                (primitive, _) => {
                    is_one_pass &=
                        primitive.is_elementwise() || x.sources.is_empty() || matches!(primitive, Primitive::View(_));
                    nodes.extend(x.sources.iter().map(|source| (source, is_aligned && primitive.is_elementwise())));
                }
            }
        }
        reads_in_step && !is_one_pass
    }

    /// Whether two windows on one storage are sure to share no element.
    fn are_apart(&self, one: &Window, other: &Window) -> bool {
        let ends = |window: &Window, place: &Place| {
            place.steps.iter().try_fold([place.start.clone(), place.start.clone()], |mut ends, (axis, step)| {
                let end = usize::from(step.as_ref().as_constant()? > 0);
                ends[end] = &ends[end] + step * (&window.shape[*axis] - 1);
                Some(ends)
            })
        };
        one.places.iter().zip(&other.places).any(|(a, b)| {
            let is_below = |a: &[Dim; 2], b: &[Dim; 2]| self.is_natural(&(&b[0] - &a[1] - 1));
            ends(one, a).zip(ends(other, b)).is_some_and(|(a, b)| is_below(&a, &b) || is_below(&b, &a))
        })
    }

    /// An input of a graph that stands for just the elements of `array`, which is in a buffer.
    pub(super) fn window_input(&mut self, array: &Array) -> Expr {
        let (buf, window) = (array.storage.buffer().expect("the array has been computed"), array.window());
        let mut axes = Vec::new();
        for Place { start, steps } in &window.places {
            let step = |(axis, step): &(usize, Dim)| match step.as_ref().as_constant() {
                Some(known) => (*axis, known as i64, None),
                None => (*axis, 1, Some(self.in_register(step))),
            };
            let steps = steps.iter().map(step).collect();
            axes.push(WindowAxis { start: self.index(start), steps });
        }
        let input = self.input(Source::Window(buf, axes), buf, window.shape.clone());
        let name = |x: &Expr| {
            if let Primitive::Input { name, .. } = &x.primitive { name.clone() } else { unreachable!("it is an input") }
        };
        let (outer, order) = (self.layout_of(&array.storage), self.axis_order(array));
        let innermost = outer.order.last().and_then(|&axis| window.places[usize::from(axis)].steps.last());
        let is_unit =
            outer.is_unit && innermost.is_some_and(|(axis, step)| step.is_one() && order.last() == Some(axis));
        self.routine
            .layouts
            .insert(name(&input), Layout { order: order.into_iter().map(|axis| axis as u8).collect(), is_unit });
        input
    }
}

/// Whether two windows of one shape are either the same elements in the same order, or have none in common.
fn run_together(read: &Window, written: &Window) -> bool {
    let moving = |place: &Place| -> Vec<(usize, Dim)> {
        let mut steps: Vec<_> = place.steps.iter().filter(|step| !written.shape[step.0].is_one()).cloned().collect();
        steps.sort_by_key(|step| step.0);
        steps
    };
    let alike = |(a, b): (&Place, &Place)| moving(a) == moving(b) && (moving(a).is_empty() || a.start == b.start);
    read.shape == written.shape && read.places.iter().zip(&written.places).all(alike)
}
