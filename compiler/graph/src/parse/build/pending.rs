//! Arrays that are described but not yet computed, and the graph that computes them together.

use super::array::{Array, State, Storage};
use super::lengths::length_in;
use super::number::Number;
use super::scalar::is_scalar;
use super::{Builder, FALSE, TRUE, UNNAMED};
use crate::expr::Expr;
use crate::ops::known;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::promote::is_real;
use crate::routine::{Destination, Source, Step};
use crate::tensor::Value;
use crate::{Dim, GraphError, Primitive, Shape, Tensor};
use lanevm_isa::{Buf, BufferKind, Decl, Reg, Size, Stmt, StmtKind, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

/// The tensors of one graph, and where they go.
pub(super) type Results = Vec<(Tensor, Destination)>;

pub(super) fn is_counted(shape: &Shape) -> bool {
    shape.iter().any(Dim::depends_on_data)
}

/// Whether `x` is all zeros, as a new buffer is.
pub(super) fn is_cleared(x: &Expr) -> bool {
    let mut node = x.bare();
    while matches!(node.primitive, Primitive::View(_) | Primitive::Reshape) {
        node = node.sources[0].bare();
    }
    node.as_constant().is_some_and(|value| value.bits() == 0)
}

/// The result that stores `value` in `input`.
pub(super) fn update(input: &Expr, value: &Expr) -> (Tensor, Destination) {
    (Expr::new(Primitive::Update, &[value, input], input.ty, input.shape.clone()).tensor(), Destination::Input)
}

impl Builder {
    pub(super) fn storage(&mut self, ty: Type, state: State, parent: Option<Rc<Array>>) -> Rc<Storage> {
        self.storages += 1;
        let (serial, name, original) = (Cell::new(self.storages), OnceCell::new(), OnceCell::new());
        let (state, (may_be_permuted, is_read)) = (RefCell::new(state), Default::default());
        let storage = Rc::new(Storage { serial, ty, name, state, parent, original, may_be_permuted, is_read });
        self.cursor.pending.extend(storage.is_pending().then(|| Rc::downgrade(&storage)));
        storage
    }

    /// The input that stands for `source` in graphs.
    pub(super) fn input(&mut self, source: Source, buf: Buf, shape: Shape) -> Expr {
        let (buffer, serial) = (&self.routine.draft[buf], self.routine.sources.len() as u64);
        let name: Arc<str> = format!("{}@{serial}", buffer.name).into();
        let input = Expr::new(Primitive::Input { name: name.clone(), serial, by_value: false }, &[], buffer.ty, shape);
        self.routine.sources.insert(name, source);
        input
    }

    /// The one input that stands for all of `buf`, which has this shape.
    pub(super) fn input_of(&mut self, buf: Buf, shape: Shape) -> Expr {
        let input = self.inputs.get(&buf).cloned().unwrap_or_else(|| self.input(Source::Buffer(buf), buf, shape));
        self.inputs.entry(buf).or_insert(input).clone()
    }

    /// The state of a storage whose elements are those of `buf`.
    pub(super) fn held_in(&mut self, buf: Buf, shape: Shape) -> State {
        State::Buffer(buf, self.input_of(buf, shape))
    }

    /// Declares a local or a view here.
    pub(super) fn declare(&mut self, name: Option<&String>, ty: Type, shape: &[Dim], kind: BufferKind) -> Buf {
        let sizes = shape.iter().map(|dim| self.size(dim)).collect();
        let buf = self.routine.draft.add_buffer(name.map_or(UNNAMED, String::as_str), ty, sizes, kind);
        self.declared_once.extend((self.cursor.repeats == 0).then_some(buf));
        self.push(StmtKind::Declare(buf));
        buf
    }

    /// The value that an operation has given: a new array, or a number.
    pub fn adopt(&mut self, tensor: Tensor) -> Outcome<Item> {
        let value = tensor.value.as_ref().map_err(|error| self.fault(GraphError::clone(error)))?;
        if known(&tensor).is_some() {
            return Ok(self.constant(tensor));
        }
        let x = value.array().map_err(|error| self.fault(error))?;
        let is_python = if value.is_weak() { TRUE } else { FALSE };
        if !is_scalar(&x) || (self.gradients > 0 && is_real(x.ty) && !value.is_weak()) {
            let array = self.described(x)?;
            let item = self.item(Object::Array(array.into()));
            return if value.is_weak() { self.python_number(&item) } else { Ok(item) };
        }
        let operand = self.scalar(&x)?;
        let number = match &x.bare().primitive {
            Primitive::Length(dim) => self.whole(operand, Some(dim.clone()), false, f64::INFINITY),
            _ => self.fresh(operand, is_python),
        };
        Ok(self.value(Number { is_python, ..number }))
    }

    pub(super) fn described(&mut self, x: Expr) -> Outcome<Array> {
        self.examine(&x)?;
        Ok(Array::whole(self.storage(x.ty, State::Pending(x), None)))
    }

    /// As [`adopt`](Self::adopt), for a value that will only be read. An input then serves as it is.
    pub fn borrow(&mut self, tensor: Tensor) -> Outcome<Item> {
        if let Ok(Value::Array(x)) = &tensor.value
            && let (Primitive::Input { name, .. }, false) = (&x.primitive, x.shape.is_empty())
            && let Some(Source::Buffer(buf)) = self.routine.source(name)
        {
            let array = Array::whole(self.storage(x.ty, State::Buffer(buf, x.clone()), None));
            _ = array.storage.name.set(self.routine.draft[buf].name.clone());
            array.storage.serial.set(0);
            return Ok(self.item(Object::Array(array.into())));
        }
        self.adopt(tensor)
    }

    /// Writes the checks on lengths that the new nodes under `x` make, and notes whether any other can fail.
    pub(super) fn examine(&mut self, x: &Expr) -> Outcome {
        let mut nodes = vec![x];
        while let Some(node) = nodes.pop() {
            if self.examined.insert(node.address(), node.clone()).is_some() {
                continue;
            }
            nodes.extend(&node.sources);
            match &node.primitive {
                Primitive::Check(message) if is_scalar(&node.sources[1]) => {
                    let condition = self.scalar(&node.sources[1])?;
                    self.require(condition, &self.spelt(message))?;
                }
                Primitive::Check(_) if matches!(node.sources[1].primitive, Primitive::Count(_)) => {}
                Primitive::Check(_) | Primitive::Require(_) | Primitive::Bounded(..) => self.cursor.may_fail = true,
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends a statement. An array that may fail is computed now, so that its error has this line and comes in order.
    pub fn settle(&mut self) -> Outcome {
        if self.cursor.may_fail && self.gradients == 0 { self.flush() } else { Ok(()) }
    }

    /// Computes every pending array that is still held.
    pub fn flush(&mut self) -> Outcome {
        self.flush_with(Vec::new())
    }

    pub(super) fn held(&self) -> Vec<Rc<Storage>> {
        self.cursor.pending.iter().filter_map(Weak::upgrade).collect()
    }

    /// The same, in one graph with `results`.
    pub(super) fn flush_with(&mut self, mut results: Results) -> Outcome {
        let held = self.held();
        if self.gradients > 0 && !(held.is_empty() && results.is_empty()) {
            return Err(self.refuse(super::gradient::NOT_STRAIGHT));
        }
        let mut lengths = FxHashMap::default();
        for storage in held.iter().filter(|storage| storage.parent.is_none()) {
            let state = self.place(storage, &mut results, &mut lengths);
            storage.state.replace(state);
        }
        if !results.is_empty() {
            self.step(Step::Graph(self.line, results));
        }
        held.iter().filter(|storage| storage.parent.is_some()).for_each(|storage| self.declare_reshaped(storage));
        (self.cursor.pending, self.cursor.may_fail) = (Vec::new(), false);
        self.examined.clear();
        Ok(())
    }

    /// Makes room for a pending storage, and adds what fills that to `results`. `lengths` has the registers of the
    /// graph's lengths that depend on data.
    fn place(&mut self, storage: &Storage, results: &mut Results, lengths: &mut FxHashMap<Dim, Reg>) -> State {
        let x = storage.elements();
        if x.shape.is_empty() {
            let reg = self.register(x.ty);
            results.push((x.tensor(), Destination::Register(reg)));
            return State::Number(self.fresh(reg.into(), FALSE).into());
        } else if !is_counted(&x.shape) {
            let (buf, shape) = (self.declare(storage.name.get(), x.ty, &x.shape, BufferKind::Local), x.shape.clone());
            results.extend((!is_cleared(&x)).then(|| (x.tensor(), Destination::Buffer(buf))));
            storage.is_read.set(self.cursor.may_fail);
            self.spills.push((buf, storage.is_read.clone()));
            return self.held_in(buf, shape);
        }
        let (mut shape, mut sizes) = (Vec::new(), Vec::<Size>::new());
        for dim in x.shape.iter() {
            if !dim.depends_on_data() {
                sizes.push(self.size(dim));
                shape.push(dim.clone());
                continue;
            }
            let reg = *lengths.entry(dim.clone()).or_insert_with(|| {
                let reg = self.register(Type::I64);
                results.push((Expr::length(dim).tensor(), Destination::Register(reg)));
                reg
            });
            sizes.push(reg.into());
            shape.push(length_in(reg, true));
        }
        let view = self.routine.draft.add_buffer(
            storage.name.get().map_or(UNNAMED, String::as_str),
            x.ty,
            sizes,
            BufferKind::Local,
        );
        results.push((x.tensor(), Destination::View(view)));
        self.held_in(view, shape.into_iter().collect())
    }

    /// Leaves out the arrays that were computed for nothing. Python holds each temporary until its statement ends.
    pub(super) fn drop_unread(&mut self) {
        let unread: FxHashSet<Buf> = self.spills.iter().filter(|own| !own.1.get()).map(|own| own.0).collect();
        for block in self.routine.blocks.iter_mut().filter(|_| !unread.is_empty()) {
            block.retain_mut(|step| match step {
                Step::Statement(Stmt { kind: StmtKind::Declare(buf), .. }) => !unread.contains(buf),
                Step::Graph(_, results) => {
                    results.retain(|result| !matches!(result.1, Destination::Buffer(buf) if unread.contains(&buf)));
                    !results.is_empty()
                }
                _ => true,
            });
        }
    }

    /// The lengths of `array`, which is computed if they depend on its data.
    pub fn shape(&mut self, array: &Array) -> Outcome<Shape> {
        if is_counted(&array.shape()) {
            self.flush()?;
        }
        Ok(array.shape())
    }

    /// The buffer behind `array`, which is computed for that.
    pub(super) fn buffer(&mut self, array: &Array) -> Outcome<Buf> {
        if array.storage.is_pending() {
            self.flush()?;
        }
        Ok(array.storage.buffer().expect("an array with axes is in a buffer"))
    }

    /// Makes `array` one that is there from the start, and that nothing writes. A table becomes a `.const`.
    pub fn make_constant(&mut self, array: &Array) {
        array.storage.ancestry().for_each(|storage| storage.serial.set(0));
        let x = array.storage.elements();
        let sizes: Option<Vec<Size>> = x.shape.iter().map(|dim| Some((dim.size()? as i64).into())).collect();
        if let (Primitive::Array(data), Some(sizes), true) = (&x.primitive, sizes, array.storage.is_pending()) {
            let name = array.storage.name.get().map_or("table", String::as_str);
            let buf = self.routine.draft.add_buffer(name, x.ty, sizes, BufferKind::Const(data.clone()));
            self.routine.draft.decls.push(Decl::Buf(buf));
            self.cursor.pending.retain(|own| own.as_ptr() != Rc::as_ptr(&array.storage));
            let state = self.held_in(buf, x.shape.clone());
            array.storage.state.replace(state);
        }
    }
}
