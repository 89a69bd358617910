//! The form of a variable where control flow joins: what all ways agree on, and a slot for each thing that differs.

use super::arithmetic::ANY_COUNT;
use super::array::{Array, Storage, Window};
use super::lengths::length_in;
use super::number::{ANY_INTEGER, Number};
use super::{Builder, FALSE, TRUE};
use crate::Dim;
use crate::parse::object::{Item, Object};
use crate::promote::is_real;
use lanevm_isa::{Operand, Reg, Scalar, Type};
use rustc_hash::FxHashMap;
use std::mem::discriminant;
use std::rc::Rc;

/// For each storage that must be copied to outlive its block: the number of the carry that takes it.
pub(super) type Carried = FxHashMap<*const Storage, usize>;

/// A value on one of the ways, with what is carried there.
pub(super) type Sample<'a> = (Item, &'a Carried);

pub(super) enum Form {
    /// The same on every way, and made before them.
    Same(Item),
    /// Its value is a slot, and so may be whether it is Python's.
    Number(Number),
    Array {
        home: Home,
        window: Option<Window>,
        slots: Vec<Option<Reg>>,
        frozen: Option<&'static str>,
    },
    /// Like this item, with other parts.
    Parts(Item, Vec<Form>),
}

#[derive(Clone)]
pub(super) enum Home {
    Outer(Rc<Storage>),
    Carry(usize),
}

/// What one way writes into a slot.
pub(super) enum Moved {
    Value(Item),
    IsPython(Item),
    Length(Dim),
    Operand(Operand),
}

/// What can be told of a number without computing it.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub ty: Type,
    /// `None` if it depends on the way taken.
    is_python: Option<bool>,
    pub constant: Option<Scalar>,
    is_natural: bool,
    reach: f64,
    /// Whether it may be held in a narrower type.
    adapts: bool,
    /// Whether it may be held in any other type, or beside a number of the other sort.
    merges: bool,
}

impl Kind {
    /// Whether this Python number is as good in `ty`: exactly so, but for the rounding of a constant.
    fn suits(&self, ty: Type) -> bool {
        match (self.constant, ty.limits()) {
            _ if self.ty == ty || self.ty == Type::Bool || ty == Type::F64 => true,
            _ if !self.adapts => false,
            (_, Some(_)) if is_real(self.ty) || ty == Type::Bool => false,
            (Some(known), Some((least, greatest))) => (least..=greatest).contains(&known.to_i128()),
            (None, Some((least, greatest))) => (self.reach as i128) <= greatest && (self.is_natural || least < 0),
            (Some(known), None) => {
                let (exact, rounded) = (known.to_f64(), known.convert(ty).to_f64());
                exact == rounded
                    || exact.is_nan()
                    || (is_real(self.ty) && (rounded / exact - 1.0).abs() < f32::EPSILON.into())
            }
            (None, None) => false,
        }
    }
}

/// The one type in which these numbers behave as they do in their own, if there is one.
pub(super) fn common_type(kinds: &[Kind]) -> Option<Type> {
    let differs = |kind: &Kind| (kind.ty, kind.is_python) != (kinds[0].ty, kinds[0].is_python);
    if kinds.iter().any(|kind| !kind.merges) && kinds.iter().any(differs) {
        return None;
    }
    let (python, numpy): (Vec<&Kind>, Vec<&Kind>) = kinds.iter().partition(|kind| kind.is_python == Some(true));
    let ty = match numpy.first() {
        Some(first) => numpy.iter().all(|kind| kind.ty == first.ty).then_some(first.ty)?,
        None => [Type::F64, Type::I64, Type::Bool].into_iter().find(|&ty| python.iter().any(|kind| kind.ty == ty))?,
    };
    python.iter().all(|kind| kind.suits(ty)).then_some(ty)
}

/// The parts of `item` as a value like `model`. A real number is a complex one too.
fn parts_like(item: &Item, model: &Item) -> Option<Vec<Item>> {
    let is_alike = match (&item.object, &model.object) {
        (Object::Sequence(a), Object::Sequence(b)) => (a.is_tuple, &a.fields) == (b.is_tuple, &b.fields),
        (Object::Iterable(a, _), Object::Iterable(b, _)) => a == b,
        (Object::Tensor(_) | Object::Number(_), Object::Complex(_)) if model.rank() == 0 => {
            return Some(vec![item.clone(), Item { object: Object::Tensor(0.0.into()), ..item.clone() }]);
        }
        (a, b) => discriminant(a) == discriminant(b),
    };
    item.parts().filter(|parts| is_alike && Some(parts.len()) == model.parts().map(<[Item]>::len)).map(<[Item]>::to_vec)
}

fn home_of(array: &Array, carried: &Carried) -> Home {
    carried
        .get(&Rc::as_ptr(&array.storage))
        .map_or_else(|| Home::Outer(array.storage.clone()), |&carry| Home::Carry(carry))
}

impl PartialEq for Home {
    fn eq(&self, other: &Home) -> bool {
        match (self, other) {
            (Home::Outer(a), Home::Outer(b)) => Rc::ptr_eq(a, b),
            (Home::Carry(a), Home::Carry(b)) => a == b,
            _ => false,
        }
    }
}

/// Whether two windows differ in their lengths, starts and steps at most.
fn have_one_pattern(a: &Window, b: &Window) -> bool {
    a.map(|_| 0.into()) == b.map(|_| 0.into())
}

/// Makes forms, for ways that all start after some registers were made.
pub(super) struct Former<'b> {
    pub b: &'b mut Builder,
    /// The first register of the ways themselves.
    pub first_inner: Reg,
    /// Whether the ways lead to the head of a loop.
    pub repeats: bool,
    pub slots: Vec<Reg>,
}

impl Former<'_> {
    pub fn slot(&mut self, ty: Type) -> Reg {
        let reg = self.b.register(ty);
        self.b.slots.insert(reg);
        self.slots.push(reg);
        reg
    }

    pub fn is_outer(&self, dim: &Dim) -> bool {
        self.b.is_over(dim, |reg| reg < self.first_inner)
    }

    /// The form that takes each of `samples`, if there is one.
    pub fn form(&mut self, samples: &[Sample]) -> Option<Form> {
        let first = &samples[0].0;
        if let Some((model, _)) = samples.iter().find(|sample| sample.0.parts().is_some()) {
            let parts =
                samples.iter().map(|sample| parts_like(&sample.0, model)).collect::<Option<Vec<Vec<Item>>>>()?;
            let column =
                |part: usize| parts.iter().zip(samples).map(|(own, sample)| (own[part].clone(), sample.1)).collect();
            let forms =
                (0..parts[0].len()).map(column).map(|column: Vec<Sample>| self.form(&column)).collect::<Option<_>>()?;
            let emptied = vec![self.b.item(Object::None); parts[0].len()];
            return Some(Form::Parts(model.with_parts(emptied).ok()?, forms));
        }
        let is_outer = |operand| !matches!(operand, Operand::Reg(reg) if reg >= self.first_inner || self.repeats);
        let may_stay = match &first.object {
            Object::Number(own) => {
                is_outer(own.value) && is_outer(own.is_python) && own.dim.as_ref().is_none_or(|dim| self.is_outer(dim))
            }
            _ => true,
        };
        if may_stay && samples.iter().all(|sample| is_same(first, &sample.0)) {
            return Some(Form::Same(first.clone()));
        }
        match samples.iter().map(|sample| self.b.kind(&sample.0)).collect::<Option<Vec<Kind>>>() {
            Some(kinds) => self.number(&kinds).map(Form::Number),
            None => self.array(samples),
        }
    }

    fn number(&mut self, kinds: &[Kind]) -> Option<Number> {
        let ty = common_type(kinds)?;
        let value = self.slot(ty);
        let is_python = match kinds[0].is_python.filter(|&first| kinds.iter().all(|kind| kind.is_python == Some(first)))
        {
            Some(true) => TRUE,
            Some(false) => FALSE,
            None => self.slot(Type::Bool).into(),
        };
        let reach = kinds.iter().map(|kind| kind.reach).fold(0.0, f64::max);
        let reach = if !self.repeats {
            reach
        } else if reach <= ANY_COUNT {
            ANY_COUNT
        } else {
            ANY_INTEGER
        };
        let dim = (ty == Type::I64).then(|| length_in(value, kinds.iter().all(|kind| kind.is_natural)));
        Some(Number { value: value.into(), ty, is_python, dim, reach })
    }

    fn array(&mut self, samples: &[Sample]) -> Option<Form> {
        let array = |(item, carried): &Sample| match &item.object {
            Object::Array(array) if item.rank() > 0 => Some((array.clone(), home_of(array, carried))),
            _ => None,
        };
        let (arrays, homes): (Vec<Rc<Array>>, Vec<Home>) = samples.iter().map(array).collect::<Option<_>>()?;
        let (windows, frozen): (Vec<Window>, _) = (arrays.iter().map(|own| own.window()).collect(), arrays[0].frozen);
        let is_alike = |own: usize| {
            homes[own] == homes[0] && arrays[own].frozen == frozen && have_one_pattern(&windows[own], &windows[0])
        };
        (0..arrays.len()).all(is_alike).then_some(())?;
        let (home, mut slots) = (homes[0].clone(), Vec::new());
        if arrays.iter().all(|own| own.window.is_none()) {
            return Some(Form::Array { home, window: None, slots, frozen });
        }
        let dims: Vec<Vec<&Dim>> = windows.iter().map(|window| window.dims().collect()).collect();
        let window = windows[0].map(|dim| {
            let stays = self.is_outer(dim) && dims.iter().all(|own| own[slots.len()] == dim);
            let (is_length, slot) = (slots.len() < windows[0].shape.len(), (!stays).then(|| self.slot(Type::I64)));
            slots.push(slot);
            slot.map_or_else(|| dim.clone(), |slot| length_in(slot, is_length))
        });
        Some(Form::Array { home, window: Some(window), slots, frozen })
    }
}

/// Whether two values that have no parts are one, as `is` would have it for all but arrays.
pub(in crate::parse) fn is_same(a: &Item, b: &Item) -> bool {
    let constant = |x: &crate::Tensor| match x.value.as_ref().ok()? {
        crate::tensor::Value::Integer(value) => Some((*value, None)),
        value => value
            .convert(if value.ty().is_integer() { Type::F64 } else { value.ty() })
            .ok()?
            .as_constant()
            .map(|own| (0, Some((own, value.ty())))),
    };
    match (&a.object, &b.object) {
        (Object::Tensor(a), Object::Tensor(b)) => constant(a) == constant(b),
        (Object::Number(a), Object::Number(b)) => (a.value, a.is_python) == (b.value, b.is_python),
        (Object::Text(a), Object::Text(b)) | (Object::Named(a), Object::Named(b)) => a == b,
        (Object::Type(a), Object::Type(b)) => a == b,
        (Object::Defined(a), Object::Defined(b)) => a == b,
        (Object::Foreign(a), Object::Foreign(b)) => a.identity == b.identity,
        (Object::None, Object::None) | (Object::Ellipsis, Object::Ellipsis) => true,
        _ => false,
    }
}

impl Builder {
    pub(super) fn kind(&self, item: &Item) -> Option<Kind> {
        match &item.object {
            Object::Tensor(x) => {
                let known = x.value.as_ref().ok()?.array().ok()?.as_constant()?;
                let (ty, value) = (known.ty(), known.to_f64());
                let reach = if is_real(ty) { 0.0 } else { value.abs() };
                Some(Kind {
                    ty,
                    is_python: Some(true),
                    constant: Some(known),
                    is_natural: value >= 0.0,
                    reach,
                    adapts: !self.keeps_types,
                    merges: !self.splits_types,
                })
            }
            Object::Number(number) => Some(self.kind_of(number)),
            Object::Array(array) if item.rank() == 0 => Some(Kind {
                ty: array.ty(),
                is_python: Some(false),
                constant: None,
                is_natural: false,
                reach: 0.0,
                adapts: false,
                merges: !self.splits_types,
            }),
            _ => None,
        }
    }

    fn kind_of(&self, number: &Number) -> Kind {
        let is_python = if let Operand::Literal(truth) = number.is_python { Some(truth.bits() != 0) } else { None };
        let is_natural = number.dim.as_ref().map_or(number.ty == Type::Bool, |dim| self.is_natural(dim));
        let reach = if is_python == Some(false) { 0.0 } else { number.reach };
        Kind {
            ty: number.ty,
            is_python,
            constant: number.literal(),
            is_natural,
            reach,
            adapts: !self.keeps_types,
            merges: !self.splits_types,
        }
    }

    /// Whether `form` takes `sample`. If so, what its slots get is added to `moves`.
    pub(super) fn fits(&self, form: &Form, (item, carried): &Sample, moves: &mut Vec<(Reg, Moved)>) -> bool {
        match (form, &item.object) {
            (Form::Same(own), _) => is_same(own, item),
            (Form::Parts(model, forms), _) => parts_like(item, model).is_some_and(|parts| {
                forms.iter().zip(parts).all(|(form, part)| self.fits(form, &(part, carried), moves))
            }),
            (Form::Number(slot), _) => {
                let (Some(kind), own) = (self.kind(item), self.kind_of(slot)) else { return false };
                for (operand, moved) in
                    [(slot.value, Moved::Value(item.clone())), (slot.is_python, Moved::IsPython(item.clone()))]
                {
                    moves.extend(if let Operand::Reg(reg) = operand { Some((reg, moved)) } else { None });
                }
                common_type(&[own, kind]) == Some(slot.ty)
                    && (own.is_python.is_none() || own.is_python == kind.is_python)
                    && (slot.ty != Type::I64 || ((kind.is_natural || !own.is_natural) && kind.reach <= slot.reach))
            }
            (Form::Array { home, window, slots, frozen }, Object::Array(array)) => {
                let own = array.window();
                let takes = |((dim, slot), given): ((&Dim, &Option<Reg>), &Dim)| {
                    moves.extend(slot.map(|slot| (slot, Moved::Length(given.clone()))));
                    slot.is_some() || dim == given
                };
                (*home == home_of(array, carried) && *frozen == array.frozen)
                    && window.as_ref().map_or(array.window.is_none(), |window| {
                        have_one_pattern(window, &own) && window.dims().zip(slots).zip(own.dims()).all(takes)
                    })
            }
            _ => false,
        }
    }

    /// The value that `form` stands for, where the carries are these storages.
    pub(super) fn formed(&self, form: &Form, carries: &[Rc<Storage>]) -> Item {
        match form {
            Form::Same(item) => item.clone(),
            Form::Number(number) => self.value(number.clone()),
            Form::Array { home, window, frozen, .. } => {
                let storage = match home {
                    Home::Outer(storage) => storage.clone(),
                    Home::Carry(carry) => carries[*carry].clone(),
                };
                self.item(Object::Array(Array { storage, window: window.clone(), frozen: *frozen }.into()))
            }
            Form::Parts(model, forms) => {
                let parts = forms.iter().map(|form| self.formed(form, carries)).collect();
                model.with_parts(parts).unwrap_or_else(|_| unreachable!("it is no larger than its samples"))
            }
        }
    }
}
