//! Questions about types: `isinstance`, `np.issubdtype`, `np.finfo` and their like. All are answered while compiling.

use super::Walker;
use crate::Tensor;
use crate::parse::build::{FALSE, TRUE};
use crate::parse::fault::Outcome;
use crate::parse::functions;
use crate::parse::object::{Item, Iteration, Object};
use crate::promote::common_type;
use crate::tensor::Value;
use lanevm_isa::{DType, Op, Operand, Scalar, Type};

/// NumPy's abstract types, and the letters of the kinds in each.
const FAMILIES: [(&str, &str); 8] = [
    ("numpy.generic", "biufc"),
    ("numpy.number", "iufc"),
    ("numpy.integer", "iu"),
    ("numpy.signedinteger", "i"),
    ("numpy.unsignedinteger", "u"),
    ("numpy.inexact", "fc"),
    ("numpy.floating", "f"),
    ("numpy.complexfloating", "c"),
];

/// NumPy's `dtype.kind`.
fn kind(dtype: DType) -> char {
    match Type::from(dtype) {
        _ if dtype.is_complex() => 'c',
        Type::Bool => 'b',
        ty if ty.is_signed() => 'i',
        ty if ty.is_unsigned() => 'u',
        _ => 'f',
    }
}

/// The complex type whose parts hold every value of `ty`.
pub(super) fn complex_over(ty: Type) -> DType {
    if crate::promote::least_float(ty) == Type::F64 { DType::C128 } else { DType::C64 }
}

impl Walker<'_> {
    /// The element type that `item` names, as `np.float32`, `float` and `"float32"` do.
    pub(super) fn as_type(&self, item: &Item) -> Option<DType> {
        match &item.object {
            Object::Type(dtype) => Some(*dtype),
            Object::Named(path) => functions::dtype(path.strip_prefix("builtins.")?),
            Object::Text(name) => functions::dtype(name),
            _ => None,
        }
    }

    /// The element type that `item` names or has.
    fn type_of(&mut self, item: &Item) -> Outcome<DType> {
        if let Some(dtype) = self.as_type(item) {
            return Ok(dtype);
        }
        let dtype = self.as_array(item).and_then(|array| self.attribute(array, "dtype"))?;
        self.as_type(&dtype).ok_or_else(|| item.expected("a type"))
    }

    pub(super) fn type_attribute(&mut self, dtype: DType, name: &str) -> Outcome<Item> {
        match name {
            "type" => Ok(self.b.item(Object::Type(dtype))),
            "kind" => Ok(self.b.item(Object::Text(kind(dtype).to_string().into()))),
            "itemsize" => Ok(self.b.constant(dtype.size())),
            _ => Err(self.b.refuse(format!("a type has no attribute `{name}`; it has `kind`, `itemsize` and `type`"))),
        }
    }

    fn is_subtype(&self, dtype: DType, class: &Item) -> bool {
        let family = FAMILIES.iter().find(|own| matches!(&class.object, Object::Named(path) if **path == *own.0));
        family.map_or(self.as_type(class) == Some(dtype), |family| family.1.contains(kind(dtype)))
    }

    pub(super) fn is_instance(&mut self, item: &Item, class: &Item) -> Outcome<Operand> {
        if let Some(classes) = class.tuple_items() {
            return classes.iter().try_fold(FALSE, |any, class| {
                self.is_instance(item, class).map(|own| self.b.compute(Op::Or, &[any, own]))
            });
        }
        let path = match &class.object {
            Object::Named(path) if path.starts_with("builtins.") || path.starts_with("numpy.") => &**path,
            Object::Type(_) => "",
            _ => return Err(self.b.refuse("isinstance takes Python's and NumPy's own types only")),
        };
        let known = |truth: bool| Ok(if truth { TRUE } else { FALSE });
        let part = if let Object::Complex(parts) = &item.object { &parts[0] } else { item };
        let is_python = match &part.object {
            _ if item.rank() > 0 => return known(path == "numpy.ndarray"),
            Object::Sequence(sequence) => {
                return known(path == if sequence.is_tuple { "builtins.tuple" } else { "builtins.list" });
            }
            Object::Text(_) => return known(path == "builtins.str"),
            Object::Slice(_) => return known(path == "builtins.slice"),
            Object::Iterable(Iteration::Range | Iteration::ParallelRange, _) => return known(path == "builtins.range"),
            Object::Tensor(_) => TRUE,
            Object::Number(number) => number.is_python,
            Object::Array(_) => FALSE,
            _ => return known(false),
        };
        let dtype = self.type_of(item)?;
        let (as_python, as_numpy) = match path.strip_prefix("builtins.") {
            Some("int") => ("biu".contains(kind(dtype)), false),
            Some("bool") => (dtype == DType::Bool, false),
            Some("float") => (kind(dtype) == 'f', dtype == DType::F64),
            Some("complex") => (kind(dtype) == 'c', dtype == DType::C128),
            Some(_) => (false, false),
            None => (false, self.is_subtype(dtype, class)),
        };
        Ok(self.b.compute(Op::Sel, &[is_python, known(as_python)?, known(as_numpy)?]))
    }

    /// NumPy's function `name`, if it is one about types.
    pub(super) fn type_function(&mut self, name: &str, items: &[&Item]) -> Outcome<Option<Item>> {
        Ok(Some(match (name, items) {
            ("dtype", [item]) => self.type_of(item).map(|dtype| self.b.item(Object::Type(dtype)))?,
            ("issubdtype", [item, class]) => {
                self.type_of(item).map(|dtype| self.b.constant(self.is_subtype(dtype, class)))?
            }
            ("iscomplexobj" | "isrealobj", [item]) => self.b.constant(item.has_complex() == (name == "iscomplexobj")),
            ("isscalar", [item]) => {
                self.b.constant(item.rank() == 0 && item.items().is_none() && !matches!(item.object, Object::None))
            }
            ("result_type" | "promote_types", [_, ..]) => self.result_type(items)?,
            ("finfo" | "iinfo", [item]) => {
                self.type_of(item).and_then(|dtype| self.limits(dtype.into(), name == "finfo"))?
            }
            _ => return Ok(None),
        }))
    }

    fn result_type(&mut self, items: &[&Item]) -> Outcome<Item> {
        let (mut values, mut is_complex) = (Vec::new(), false);
        for &item in items {
            let (dtype, part) =
                (self.type_of(item)?, if let Object::Complex(parts) = &item.object { &parts[0] } else { item });
            let weak = part.tensor().ok().and_then(|own| own.value.ok()).filter(Value::is_weak);
            values.push(
                weak.unwrap_or_else(|| Value::Array(crate::expr::Expr::constant(Scalar::from_bits(dtype.into(), 0)))),
            );
            is_complex |= dtype.is_complex();
        }
        let ty = common_type(&values.iter().collect::<Vec<&Value>>());
        Ok(self.b.item(Object::Type(if is_complex { complex_over(ty) } else { ty.into() })))
    }

    /// `np.finfo` or `np.iinfo`, as a named tuple.
    fn limits(&mut self, ty: Type, is_float: bool) -> Outcome<Item> {
        let mut fields: Vec<(&str, Tensor)> = vec![("bits", ty.bits().into())];
        match (ty.limits(), is_float) {
            (Some((least, greatest)), false) if ty != Type::Bool => {
                fields.extend([("min", least.into()), ("max", greatest.into())])
            }
            (None, true) => {
                let [one, infinity] = [1.0, f64::INFINITY].map(|value| Scalar::from_f64(ty, value).bits());
                let [above_one, greatest] = [one + 1, infinity - 1].map(|bits| Scalar::from_bits(ty, bits).to_f64());
                let tiny = Scalar::from_bits(ty, 1 << infinity.trailing_zeros()).to_f64();
                let all = [
                    ("eps", above_one - 1.0),
                    ("max", greatest),
                    ("min", -greatest),
                    ("tiny", tiny),
                    ("smallest_normal", tiny),
                ];
                fields.extend(all.map(|(name, value)| (name, Tensor::from(value).astype(ty.into()))));
            }
            _ => {
                return Err(self
                    .b
                    .raise(format!("ValueError: {ty} is not {}", if is_float { "a float" } else { "an integer" })));
            }
        }
        let names = fields.iter().map(|field| field.0.into()).collect();
        let members = fields.into_iter().map(|field| self.lift(field.1)).collect::<Outcome<_>>()?;
        Item::record(members, Some(names), self.b.span.clone())
    }
}
