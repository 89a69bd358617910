//! The results of a routine. An array that is returned whole is its output from the start, and is not copied.

use super::array::{Array, Place};
use super::form::common_type;
use super::join::Edge;
use super::pending::is_cleared;
use super::{Builder, FALSE};
use crate::expr::Expr;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::routine::Destination;
use crate::tensor::Value;
use crate::{GraphError, Shape, Tensor, promote};
use lanevm_isa::{Access, Buf, BufferKind, Decl, Op, Size, StmtKind, Type};
use std::rc::Rc;

const ROUNDED: &str = "the result is an integer here and a float elsewhere, and float64 would round it; \
    start its variable as an integer of the same type, such as np.iinfo(np.int64).max";

/// How each way that returns fills one output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filling {
    /// It holds the elements already.
    Nothing,
    /// It holds them, and more.
    Trim,
    Number,
    Graph,
    /// Through a view that gives it its sizes.
    View,
}

/// The members of a tuple and of those in it, or else the value itself. `None` is no result.
fn flattened(item: &Item) -> Vec<Item> {
    match (&item.object, item.tuple_items()) {
        (Object::None, _) => Vec::new(),
        (_, Some(members)) => members.iter().flat_map(flattened).collect(),
        _ => vec![item.clone()],
    }
}

fn is_complex(item: &Item) -> bool {
    matches!(item.object, Object::Complex(_))
}

impl Builder {
    /// The elements of a result, with a last axis for the two parts if it `is_complex`.
    fn elements_of(&self, item: &Item, is_complex: bool) -> Outcome<Expr> {
        let tensor = match &item.object {
            Object::Complex(parts) => Tensor::stack([parts[0].tensor()?, parts[1].tensor()?], -1),
            _ if is_complex => Tensor::stack([item.tensor()?, item.tensor()?.strong().full_like(false)], -1),
            _ => item.tensor()?,
        };
        tensor
            .value
            .map_err(|error| GraphError::clone(&error))
            .and_then(|value| value.array())
            .map_err(|error| self.fault(error))
    }

    /// Declares the outputs, and fills them at each of `edges`, whose one value is what is returned there.
    ///
    /// The outputs have `names`, or else `out` for one value, and `out0`, `out1` and so on for a tuple.
    pub fn deliver(&mut self, edges: Vec<Edge>, names: Option<Vec<String>>) -> Outcome {
        let returned = |edge: &Edge| edge.values[0].as_ref().expect("a return has a value").item.clone();
        let members =
            |item: Item| if names.is_some() { item.items().unwrap_or_default().to_vec() } else { flattened(&item) };
        let is_tuple = edges.iter().any(|edge| returned(edge).tuple_items().is_some());
        let values: Vec<Vec<Item>> = edges.iter().map(returned).map(members).collect();
        let count = values.iter().map(Vec::len).max().unwrap_or(0);
        let names = names
            .unwrap_or_else(|| (0..count).map(|at| if is_tuple { format!("out{at}") } else { "out".into() }).collect());
        let mut outputs = Vec::new();
        for (at, name) in names.iter().enumerate() {
            let column: Vec<&Item> = values.iter().filter(|own| own.len() == count).map(|own| &own[at]).collect();
            self.span = column[0].span.clone();
            outputs.push(self.output(name, &column)?);
        }
        for (edge, values) in edges.into_iter().zip(values) {
            self.at_edge(edge, |b, returned| {
                drop(returned);
                if values.len() == count {
                    return b.fill_outputs(&outputs, values);
                }
                let what = if values.is_empty() { "None".into() } else { format!("{} value(s)", values.len()) };
                _ = b.require(FALSE, &format!("the function returns {what} here, but {count} value(s) elsewhere; return the same number on every way"));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The array that every way returns, if there is one, and whether they return only its first rows.
    fn sole_array<'v>(&self, column: &[&'v Item]) -> Option<(&'v Array, bool)> {
        let array = |item: &&'v Item| if let Object::Array(array) = &item.object { Some(&**array) } else { None };
        let arrays: Vec<&Array> = column.iter().map(array).collect::<Option<_>>()?;
        let whole = arrays[0].storage.shape();
        let is_start = |own: &&Array| {
            let window = own.window();
            let is_straight = window.places.iter().enumerate().all(|(axis, place)| *place == Place::along(axis));
            Rc::ptr_eq(&own.storage, &arrays[0].storage) && is_straight && window.shape.get(1..) == whole.get(1..)
        };
        (arrays.iter().all(is_start) && !whole.is_empty())
            .then(|| (arrays[0], arrays.iter().any(|own| own.window.is_some())))
    }

    /// Declares the output `label`, which gets one of `column`.
    pub(super) fn output(&mut self, label: &str, column: &[&Item]) -> Outcome<(Buf, Filling)> {
        let draft = &self.routine.draft;
        let name_of = |decl: &Decl| match *decl {
            Decl::Reg(reg) => (&draft[reg].name, None),
            Decl::Buf(buf) => (&draft[buf].name, Some(buf).filter(|&buf| draft[buf].kind == BufferKind::InOut)),
        };
        let changed = draft.decls.iter().map(name_of).find(|own| own.0 == label).and_then(|own| own.1);
        let mut name = label.to_owned();
        while draft.decls.iter().any(|decl| *name_of(decl).0 == name) {
            name.push_str("_out");
        }
        let sole = self
            .sole_array(column)
            .and_then(|(array, is_cut)| Some((array.storage.buffer()?, array.storage.shape(), is_cut)));
        if let Some((buf, _, false)) = sole.clone().filter(|own| Some(own.0) == changed) {
            return Ok((buf, Filling::Nothing));
        }
        self.routine.labels.push(if changed.is_some() { name.clone() } else { label.into() });
        let local = sole
            .filter(|own| self.declared_once.contains(&own.0) && self.routine.draft[own.0].kind == BufferKind::Local);
        if let Some((buf, _, is_cut)) =
            local.clone().filter(|own| self.routine.draft.computed_sizes(own.0).next().is_none())
        {
            let buffer = &mut self.routine.draft.buffers[buf.0 as usize];
            (buffer.name, buffer.kind) = (name, BufferKind::Out);
            self.routine.draft.decls.push(Decl::Buf(buf));
            return Ok((buf, if is_cut { Filling::Trim } else { Filling::Nothing }));
        }
        let complex = column.iter().copied().any(is_complex);
        let (ty, rank, shape) = self.output_type(column, complex)?;
        let sizes = shape.as_ref().map_or(vec![Size::Literal(0); rank], |shape| {
            shape.iter().map(|dim| self.fixed_size(dim.as_ref())).collect()
        });
        let buf = self.routine.draft.add_buffer(
            name,
            ty,
            sizes,
            if shape.is_some() { BufferKind::Out } else { BufferKind::OpenOut },
        );
        self.routine.draft.buffers[buf.0 as usize].complex = complex;
        self.routine.draft.decls.push(Decl::Buf(buf));
        if let Some((local, _, false)) = local {
            self.routine.draft.buffers[local.0 as usize].kind = BufferKind::View { of: buf, offset: 0.into() };
            return Ok((buf, Filling::Nothing));
        }
        Ok((
            buf,
            if rank == 0 {
                Filling::Number
            } else if shape.is_some() {
                Filling::Graph
            } else {
                Filling::View
            },
        ))
    }

    /// The type and the rank of an output, and its shape if that is known at launch.
    fn output_type(&self, column: &[&Item], is_complex: bool) -> Outcome<(Type, usize, Option<Shape>)> {
        let all = column.iter().map(|item| self.elements_of(item, is_complex)).collect::<Outcome<Vec<Expr>>>()?;
        let shape = all[0].shape.clone();
        if let Some(other) = all.iter().find(|own| own.shape.len() != shape.len()) {
            let (one, other) = (shape.len() - usize::from(is_complex), other.shape.len() - usize::from(is_complex));
            return Err(
                self.refuse(format!("a result has rank {one} on one way through the function and {other} on another; give it one, as by starting a sum of rows with np.zeros"))
            );
        }
        let values: Vec<Value> = all.iter().cloned().map(Value::Array).collect();
        let kinds: Option<Vec<_>> = column.iter().map(|item| self.kind(item)).collect();
        let ty = kinds
            .and_then(|kinds| common_type(&kinds))
            .unwrap_or_else(|| promote::common_type(&values.iter().collect::<Vec<_>>()));
        let is_fixed = all.iter().all(|own| own.shape == shape)
            && shape.iter().all(|dim| self.is_fixed(dim) && self.is_brief(dim));
        Ok((ty, shape.len(), is_fixed.then_some(shape)))
    }

    pub(super) fn fill_outputs(&mut self, outputs: &[(Buf, Filling)], values: Vec<Item>) -> Outcome {
        let (mut results, mut numbers) = (Vec::new(), Vec::new());
        for (&(buf, filling), value) in outputs.iter().zip(values) {
            let (ty, complex) = (self.routine.draft[buf].ty, self.routine.draft[buf].complex);
            if filling == Filling::Nothing {
                continue;
            }
            if let (Filling::Number, Object::Number(number)) = (filling, &value.object) {
                let converted = self.convert(number.value, ty);
                if matches!((number.ty, ty), (Type::I64 | Type::U64, Type::F64)) {
                    let back = self.convert(converted, number.ty);
                    let is_exact = self.compute(Op::Eq, &[back, number.value]);
                    self.require(is_exact, ROUNDED)?;
                }
                numbers.push((buf, Ok(converted)));
                continue;
            }
            let x = self.elements_of(&value, complex)?.cast(ty);
            match filling {
                Filling::Trim => {
                    let len = self.index(&x.shape[0]);
                    numbers.push((buf, Err(len)));
                }
                Filling::Number if super::scalar::is_scalar(&x) => numbers.push((buf, Ok(self.scalar(&x)?))),
                _ => {
                    let kind = BufferKind::View { of: buf, offset: 0.into() };
                    let target = if filling == Filling::View { self.declare(None, ty, &x.shape, kind) } else { buf };
                    results.extend((!is_cleared(&x)).then(|| (x.tensor(), Destination::Buffer(target))));
                }
            }
        }
        self.flush_with(results)?;
        for (buf, last) in numbers {
            self.push(match last {
                Ok(value) => StmtKind::Store { to: Access { buf, subscripts: Vec::new() }, value },
                Err(len) => StmtKind::Trim { buf, len },
            });
        }
        Ok(())
    }
}
