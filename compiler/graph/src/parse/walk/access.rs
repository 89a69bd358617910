//! Attributes and subscripts, to read and to assign.

use super::Walker;
use super::formula::in_place;
use crate::ops::Binary;
use crate::parse::build::{Selection, TRUE};
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Iteration, Object};
use crate::parse::syntax::Link;
use crate::{Dim, Tensor};
use lanevm_isa::DType;

const LISTS: &str = "lists cannot change here; make an array with np.zeros, of the greatest length that it may need, \
    and slice it at the end";

impl<'a> Walker<'a> {
    pub(super) fn attribute(&mut self, item: Item, name: &str) -> Outcome<Item> {
        self.resolved([item], |this, [item]| match (&item.object, name) {
            (Object::Named(path), _) => Ok(this.named(&format!("{path}.{name}"))),
            (Object::Type(dtype), _) => this.type_attribute(*dtype, name),
            (Object::Sequence(record), _) if let Some(fields) = &record.fields => {
                let position = fields.iter().position(|field| **field == *name);
                position
                    .map(|at| record.items[at].clone())
                    .ok_or_else(|| this.b.refuse(format!("the named tuple has no field `{name}`")))
            }
            (Object::Iterable(Iteration::Range, _) | Object::Slice(_), "start" | "stop" | "step") => {
                let position = ["start", "stop", "step"].iter().position(|own| *own == name);
                Ok(item.parts().unwrap_or_default()[position.unwrap_or_default()].clone())
            }
            (Object::Complex(parts), "real" | "imag") => Ok(parts[usize::from(name == "imag")].clone()),
            (Object::Complex(parts), "dtype") => {
                let dtype = if parts[0].tensor()?.dtype() == Some(DType::F32) { DType::C64 } else { DType::C128 };
                Ok(this.b.item(Object::Type(dtype)))
            }
            (Object::Complex(_), "T" | "mT" | "flat") => item.map(&mut |part| this.attribute(part.clone(), name)),
            (Object::Complex(parts), "itemsize" | "nbytes") => {
                let half = this.attribute(parts[0].clone(), name)?;
                this.binary(Binary::Multiply, half, this.b.constant(2))
            }
            (Object::Complex(parts), _) => this.attribute(parts[0].clone(), name),
            (Object::Tensor(own), "imag") if crate::ops::known(own).is_some() => {
                Ok(this.b.constant(if item.is_whole_number() { 0.into() } else { Tensor::from(0.0) }))
            }
            (Object::Number(own), "imag") if own.is_python == TRUE => {
                Ok(this.b.constant(if own.ty.is_float() { Tensor::from(0.0) } else { 0.into() }))
            }
            _ if !this.in_function() => item.attribute(name, this.b.span.clone()),
            (_, "real") => item.tensor().map(|_| item.clone()),
            (Object::Array(_), "T") => this.numpy_on("transpose", [&item]),
            (Object::Array(_), "mT") => this.numpy_on("matrix_transpose", [&item]),
            (Object::Array(_), "flat") => this.numpy_on("reshape", [&item, &this.b.constant(-1)]),
            (Object::Array(array), "shape" | "size") => {
                let shape = this.b.shape(array)?;
                let lengths: Vec<Item> = shape.iter().map(|dim| this.b.length(dim)).collect();
                if name == "shape" { this.tuple(lengths) } else { Ok(this.b.length(&Dim::product(shape.iter()))) }
            }
            _ => item.attribute(name, this.b.span.clone()).and_then(|value| this.adopted(&value)),
        })
    }

    /// `item`, with the builder's values for its tensors.
    pub(super) fn adopted(&mut self, item: &Item) -> Outcome<Item> {
        item.map(&mut |part| {
            if let Object::Tensor(tensor) = &part.object { self.b.adopt(tensor.clone()) } else { Ok(part.clone()) }
        })
    }

    /// `item`, with tensors for the builder's values.
    pub(super) fn as_tensors(item: &Item) -> Outcome<Item> {
        item.map(&mut |part| match part.object {
            Object::Number(_) | Object::Array(_) | Object::Choice(_) => {
                Item::checked(part.tensor()?, part.span.clone())
            }
            _ => Ok(part.clone()),
        })
    }

    pub(super) fn subscript(&mut self, item: Item, key: Item) -> Outcome<Item> {
        // A choice among a tuple's members stays open until the member is used.
        if let (Object::Sequence(_), Object::Tensor(_)) = (&item.object, &key.object) {
            return item.subscript(&key, self.b.span.clone(), self.context);
        }
        self.resolved([item, key], |this, [item, key]| match &item.object {
            Object::Complex(_) => {
                // Beside `...`, a mask becomes positions, which both parts share.
                let is_array = matches!(key.object, Object::Tensor(_) | Object::Array(_)) && key.rank() > 0;
                let key = if is_array { this.tuple(vec![key, this.b.item(Object::Ellipsis)])? } else { key };
                item.map(&mut |part| this.subscript(part.clone(), key.clone()))
            }
            _ if !this.in_function() => item.subscript(&key, this.b.span.clone(), this.context),
            Object::Array(array) if item.rank() > 0 => {
                this.b.select(array, &key).and_then(|selection| this.b.read(&selection))
            }
            Object::Sequence(_) if matches!(key.object, Object::Slice(_) | Object::Tensor(_)) => {
                item.subscript(&Self::as_tensors(&key)?, this.b.span.clone(), this.context)
            }
            Object::Sequence(_) | Object::Iterable(Iteration::Range, _) => {
                let (index, length) = (this.b.dim(&key)?, this.length(&item)?);
                let length = this.b.dim(&length)?;
                let position = this.b.located(&index, &length, || item.noun().into());
                let position = this.b.length(&position);
                this.element(&item, &position)
            }
            Object::Named(path) if **path == *"numpy.s_" => Ok(key),
            Object::Named(_) | Object::Text(_) => {
                Err(this.b.refuse(format!("{} takes no subscript here", item.noun())))
            }
            _ if item.tensor().is_ok() && !matches!(key.object, Object::Tensor(_) | Object::Number(_)) => item
                .subscript(&Self::as_tensors(&key)?, this.b.span.clone(), this.context)
                .and_then(|value| this.adopted(&value)),
            _ => Err(this.b.raise(format!("TypeError: {} takes no subscript", item.noun()))),
        })
    }

    /// What `container[key]` refers to: one selection, or one for each part of a complex array.
    fn selections(&mut self, container: &Item, key: &Item) -> Outcome<Vec<Selection>> {
        let parts =
            if let Object::Complex(parts) = &container.object { &parts[..] } else { std::slice::from_ref(container) };
        let select = |part: &Item| match &part.object {
            Object::Array(array) => self.b.select(array, key),
            Object::Sequence(sequence) if !sequence.is_tuple => Err(self.b.refuse(LISTS)),
            _ => Err(self.b.raise(format!("TypeError: {} has no elements that can be assigned", part.noun()))),
        };
        parts.iter().map(select).collect()
    }

    fn write(&mut self, selections: Vec<Selection>, value: Item) -> Outcome {
        if selections.len() == 1 && value.has_complex() {
            return Err(self.b.raise(
                "TypeError: a real array cannot hold complex values; store `.real`, or make the array complex",
            ));
        }
        let parts = if selections.len() == 1 { vec![value] } else { self.copied_parts(value)?.into() };
        selections.into_iter().zip(parts).try_for_each(|(selection, part)| self.b.write(selection, part))
    }

    /// `container[key] = value`.
    pub(super) fn store(&mut self, container: Item, key: Item, value: Item) -> Outcome {
        let stored = self.resolved([container, key, value], |this, [container, key, value]| {
            let selections = this.selections(&container, &key)?;
            drop((container, key));
            this.write(selections, value).map(|()| this.b.item(Object::None))
        });
        stored.map(drop)
    }

    /// `array[...] = value`.
    pub(super) fn fill(&mut self, array: Item, value: Item) -> Outcome {
        self.store(array, self.b.item(Object::Ellipsis), value)
    }

    /// `container[key] += operand` and its like. `release` is called once the operand is known.
    pub(super) fn update_element(
        &mut self,
        container: Item,
        key: Item,
        change: &'a Link<'a, Binary>,
        release: impl Fn(&mut Self),
    ) -> Outcome {
        let place = self.b.span.clone();
        let updated = self.resolved([container, key], |this, [container, key]| {
            let selections = this.selections(&container, &key)?;
            let mut parts =
                selections.iter().map(|selection| this.b.read(selection)).collect::<Outcome<Vec<Item>>>()?;
            let old = if parts.len() == 1 { parts.remove(0) } else { container.with_parts(parts)? };
            let new = this.changed(&old, change)?;
            release(this);
            drop(old);
            this.at(&place);
            if new.choice().is_none() { this.write(selections, new) } else { this.store(container, key, new) }?;
            Ok(this.b.item(Object::None))
        });
        updated.map(drop)
    }

    /// `old + operand` and its like. For an array, the result must suit that array.
    pub(super) fn changed(&mut self, old: &Item, change: &'a Link<'a, Binary>) -> Outcome<Item> {
        let operand = self.expression(&change.operand)?;
        self.at(&change.span);
        self.changed_by(change.operator, old, operand)
    }

    pub(super) fn changed_by(&mut self, op: Binary, old: &Item, operand: Item) -> Outcome<Item> {
        self.resolved([old.clone(), operand], |this, [old, operand]| {
            if matches!(&old.object, Object::Sequence(sequence) if !sequence.is_tuple) {
                return Err(this.b.refuse(LISTS));
            }
            let new = this.binary(op, old.clone(), operand)?;
            if old.rank() > 0 {
                this.by_parts(&old, new.clone(), |_, old, new| in_place(old, new))?;
            }
            Ok(new)
        })
    }

    /// A method of a list, none of which is supported.
    pub(super) fn refuse_list<T>(&self) -> Outcome<T> {
        Err(self.b.refuse(LISTS))
    }

    /// `item` as an array or a number, where it is a list or a tuple of those.
    pub(super) fn as_array(&mut self, item: &Item) -> Outcome<Item> {
        match item.items() {
            Some(_) if item.has_complex() => self.numpy_on("array", [item]),
            Some(_) => item.tensor().and_then(|tensor: Tensor| self.lift(tensor)),
            None => Ok(item.clone()),
        }
    }
}
