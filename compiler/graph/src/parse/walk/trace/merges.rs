//! Tells the builder where the type of a number shows, if that depends on the way taken.

use super::super::numpy::is_among;
use super::{Operation, Tracer, Value, Walker};
use crate::parse::build::{Number, Whole};
use crate::parse::object::{Item, Object};
use lanevm_isa::{Operand, Type};

/// The operators and functions that give an `int` for `int`s.
const CLOSED: &str = "+ - * // % ** builtins.abs";

/// Those that give the same for an `int` and for the float that equals it, or that the builder follows itself.
const BLIND: &str = "/ == != < <= > >= not is in []= item builtins.min builtins.max builtins.float builtins.int builtins.bool \
    builtins.complex numpy.astype numpy.sqrt numpy.exp numpy.log numpy.sin numpy.cos numpy.isnan numpy.isinf numpy.isfinite";

fn numbers(items: &[Item]) -> Vec<&Number> {
    let mut numbers = Vec::new();
    for item in items {
        item.find(&mut |own| {
            numbers.extend(if let Object::Number(number) = &own.object { Some(&**number) } else { None });
            None::<()>
        });
    }
    numbers
}

impl Walker<'_> {
    /// Notes what `operation` does to the types of the numbers among `operands`.
    pub(super) fn note_merges(&mut self, operation: Operation, operands: &[Item], result: Option<&Item>) {
        let name = match operation {
            Operation::Operator(name) | Operation::Update(name) | Operation::Function(name) => name,
            Operation::Method(name @ "item") => name,
            _ => "",
        };
        let arrays = || operands.iter().flat_map(Item::arrays).map(|own| own.ty());
        let is_arithmetic = is_among(CLOSED, name);
        let typed = |item: &Item| match &item.object {
            Object::Number(own) => Some((own.value, own.ty)),
            _ => item.is_whole_number().then_some((crate::parse::build::TRUE, Type::I64)),
        };
        if let (true, Some(Object::Number(result))) = (is_arithmetic, result.map(|own| &own.object))
            && let (None, Some(sources)) = (result.ty.limits(), operands.iter().map(typed).collect::<Option<Vec<_>>>())
        {
            self.b.merged.note(result.value, &sources, Whole::Sometimes);
        }
        let has_floats = arrays().any(|ty| ty.limits().is_none());
        let is_blind = is_among(BLIND, name)
            || name.starts_with("math.")
            || has_floats
            || (is_arithmetic && arrays().next().is_none());
        for number in numbers(operands) {
            // Beside a narrower array, it shows whether a number is Python's.
            let is_narrower =
                |ty: Type| ty.bits() < number.ty.bits() && ty.limits().is_some() == number.ty.limits().is_some();
            let widens = !matches!(name, "[]" | "[]=")
                && !matches!(operation, Operation::Update(_))
                && arrays().any(is_narrower);
            self.b.merged.is_certain |= matches!(number.is_python, Operand::Reg(_)) && widens;
            if !is_blind {
                self.b.merged.show(number.value, Whole::ThroughLoop);
            }
        }
    }
}

impl Tracer<'_, '_> {
    /// Notes that the host is about to ask for the class of `value`.
    pub fn show_class(&mut self, value: &Value) {
        for number in numbers(std::slice::from_ref(&value.item)) {
            self.0.b.merged.is_certain |= matches!(number.is_python, Operand::Reg(_));
            self.0.b.merged.show(number.value, Whole::ThroughLoop);
        }
    }
}
