//! Arguments that have the types that their values have, for an expression or a Python function.

use crate::inputs::{Inputs, Value};
use anyhow::{Context, Result};
use lanevm::{Arg, Array, Complex64, DType};
use std::collections::HashSet;

pub struct Operand {
    pub name: String,
    pub array: Array,
    /// Whether it is a bare number, which adapts to the other operand's type as a Python number does.
    weak: bool,
    /// Whether it was given as `NAME=VALUE`.
    pub named: bool,
}

impl Operand {
    pub fn arg(&self) -> Result<Arg<'_>> {
        let Operand { name, array, .. } = self;
        Ok(match array.dtype() {
            _ if !self.weak => Arg::named(name, array),
            DType::Bool => Arg::named(name, array.as_slice::<bool>()?[0]),
            DType::I64 => Arg::named(name, array.as_slice::<i64>()?[0]),
            DType::U64 => Arg::named(name, array.as_slice::<u64>()?[0]),
            DType::C128 => Arg::named(name, array.as_slice::<Complex64>()?[0]),
            _ => Arg::named(name, array.as_slice::<f64>()?[0]),
        })
    }
}

/// The arguments, of which those that are among `variables` or are given by name are read.
pub fn read(variables: &[String], inputs: &mut Inputs) -> Result<Vec<Operand>> {
    let named = inputs.names().map(|name| (name.to_owned(), true));
    let loose = variables.iter().map(String::as_str).filter(|word| inputs.offers(word));
    let mut names: Vec<_> = named.chain(inputs.offered().chain(loose).map(|name| (name.to_owned(), false))).collect();
    let (mut seen, variables) = (HashSet::new(), HashSet::<&String>::from_iter(variables));
    names.retain(|(name, _)| seen.insert(name.clone()));
    let operands = names.into_iter().map(|(name, named)| {
        let value = if named || variables.contains(&name) { inputs.read(&name, None)? } else { None };
        let (array, weak) = match value {
            Some(Value::Text(text)) => {
                let array: Array = text.parse().with_context(|| format!("`{name}`"))?;
                let is_number = array.shape().is_empty();
                (array, is_number)
            }
            Some(Value::Stored(array)) => (array, false),
            // The array stays unread. The compiler needs only its name, to propose it for a misspelling.
            None => (Array::zeros(DType::Bool, [])?, false),
        };
        Ok(Operand { name, array, weak, named })
    });
    operands.collect()
}
