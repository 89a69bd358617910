//! Complex numbers and arrays, as pairs of real ones.

use super::Walker;
use super::numpy::is_among;
use crate::Tensor;
use crate::ops::{Binary, Unary};
use crate::parse::arguments::Argument;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::promote::is_real;
use lanevm_isa::{DType, Op, Type};
use std::ops::Range;

/// Functions that act on each part alone, with the positions of the arguments that hold their data.
const LINEAR: [(&str, Range<usize>); 4] = [
    (
        "array asarray ascontiguousarray copy astype negative positive sum mean cumsum cumulative_sum diff trace reshape ravel \
        flatten transpose permute_dims matrix_transpose swapaxes moveaxis squeeze expand_dims atleast_1d atleast_2d broadcast_to \
        flip flipud fliplr rot90 tril triu diag diagonal concatenate concat stack vstack hstack dstack column_stack split \
        array_split unstack pad tile repeat roll take take_along_axis round around zeros_like empty_like nan_to_num",
        0..1,
    ),
    ("append full_like linspace", 0..2),
    ("full", 1..2),
    ("where", 1..3),
];

/// Functions whose results have no imaginary part, whatever their type.
const REAL_VALUED: &str = "zeros empty ones ones_like eye identity tri arange";

/// Functions that are linear in each of their first two arguments.
const BILINEAR: &str = "dot matmul inner outer tensordot convolve cross linalg.matmul linalg.outer";

const OPERATORS: [(&str, Binary); 7] = [
    ("add", Binary::Add),
    ("subtract", Binary::Subtract),
    ("multiply", Binary::Multiply),
    ("divide true_divide", Binary::Divide),
    ("power pow", Binary::Power),
    ("equal", Binary::Compare(Op::Eq)),
    ("not_equal", Binary::Compare(Op::Ne)),
];

/// The real part, and the imaginary one if there is any.
fn split(item: &Item) -> (Item, Option<Item>) {
    if let Object::Complex(parts) = &item.object {
        (parts[0].clone(), Some(parts[1].clone()))
    } else {
        (item.clone(), None)
    }
}

impl<'a> Walker<'a> {
    /// A new complex value with these parts, which are converted and broadcast to one float type and one shape.
    fn complex(&mut self, real: Item, imaginary: Item) -> Outcome<Item> {
        let tensors = [real.tensor()?, imaginary.tensor()?];
        let sum = Item::checked(&tensors[0] + &tensors[1], self.b.span.clone())?.tensor()?;
        let (ty, is_weak) =
            (sum.dtype().map_or(Type::F64, Type::from), sum.value.as_ref().is_ok_and(|own| own.is_weak()));
        let dtype = if is_real(ty) && ty != Type::F64 { DType::F32 } else { DType::F64 };
        let mut part = |item: Item, tensor: &Tensor| match &item.object {
            _ if is_weak && self.in_function() => self.b.python_float(&item),
            _ if is_weak => self.lift(tensor * 1.0),
            Object::Number(number)
                if number.ty == dtype.into()
                    && sum.shape() == Some(&[])
                    && !tensor.value.as_ref().is_ok_and(|own| own.is_weak()) =>
            {
                Ok(item)
            }
            _ => self.lift(tensor.astype(dtype).broadcast_to(sum.shape().unwrap_or_default())),
        };
        let parts = [part(real, &tensors[0])?, part(imaginary, &tensors[1])?];
        Ok(self.b.item(Object::Complex(parts.into())))
    }

    /// Python's `complex(real, imaginary)`. It takes arrays too, so that the library can make its results with it.
    pub(super) fn python_complex(&mut self, items: &[Item]) -> Outcome<Item> {
        let (real, imaginary) = match (items, split(&items[0])) {
            ([_], (real, imaginary)) => (real, imaginary.unwrap_or_else(|| self.b.constant(0.0))),
            (_, (real, _)) if !items.iter().any(Item::has_complex) => (real, items[1].clone()),
            _ => return Err(self.b.refuse("complex(a, b) takes real numbers; write a + 1j * b")),
        };
        let is_library = self.current.is_some_and(|frame| self.frames[frame].call_site.is_some());
        if is_library || !self.in_function() || real.rank() + imaginary.rank() > 0 {
            return self.complex(real, imaginary);
        }
        let parts = [self.b.python_float(&real)?, self.b.python_float(&imaginary)?];
        Ok(self.b.item(Object::Complex(parts.into())))
    }

    /// The parts of `value`, in arrays of their own, so that storing one cannot change the other.
    pub(super) fn copied_parts(&mut self, value: Item) -> Outcome<[Item; 2]> {
        let (real, imaginary) = split(&self.as_array(&value)?);
        drop(value);
        Ok(match imaginary {
            Some(imaginary) if imaginary.rank() > 0 => [real, imaginary.tensor().and_then(|own| self.lift(own))?],
            imaginary => [real, imaginary.unwrap_or_else(|| self.b.constant(0.0))],
        })
    }

    /// What `change` gives for `old` and `new`, or for each of their parts if `old` is complex.
    pub(super) fn by_parts(
        &mut self,
        old: &Item,
        new: Item,
        mut change: impl FnMut(&mut Self, &Item, Item) -> Outcome<Item>,
    ) -> Outcome<Item> {
        let Object::Complex(parts) = &old.object else {
            return match (new.has_complex(), old.rank()) {
                (true, 0) => Ok(new),
                (true, _) => Err(self.b.raise("the result is complex, which does not suit a real array")),
                _ => change(self, old, new),
            };
        };
        let (real, imaginary) = split(&self.as_array(&new)?);
        let imaginary = imaginary.unwrap_or_else(|| self.b.constant(0.0));
        old.with_parts(vec![change(self, &parts[0], real)?, change(self, &parts[1], imaginary)?])
    }

    /// An operator of which at least one operand is complex.
    pub(super) fn complex_binary(&mut self, op: Binary, left: &Item, right: &Item) -> Outcome<Item> {
        let (left, right) = (self.as_array(left)?, self.as_array(right)?);
        let ((a, b), (c, d)) = (split(&left), split(&right));
        let (real, imaginary) = match (op, b, d) {
            (Binary::Add | Binary::Subtract, b, d) => {
                let imaginary = match (b, d) {
                    (Some(b), Some(d)) => self.binary(op, b, d)?,
                    (None, Some(d)) if op == Binary::Subtract => self.binary(op, self.b.constant(0.0), d)?,
                    (b, d) => b.or(d).expect("an operand is complex"),
                };
                (self.binary(op, a, c)?, imaginary)
            }
            (Binary::Multiply | Binary::Matmul, ..) => {
                return self.bilinear(&left, &right, |this, x, y| this.binary(op, x, y));
            }
            (Binary::Divide, Some(b), None) => (self.binary(op, a, c.clone())?, self.binary(op, b, c)?),
            (Binary::Divide, ..) => return self.library_call("complex._quotient", [&left, &right]),
            (Binary::Power, ..) => return self.complex_power(&left, &right),
            (Binary::Compare(Op::Eq | Op::Ne), b, d) => {
                let [b, d] = [b, d].map(|part| part.unwrap_or_else(|| self.b.constant(0.0)));
                let (real, imaginary) = (self.binary(op, a, c)?, self.binary(op, b, d)?);
                return self.binary(
                    if op == Binary::Compare(Op::Eq) { Binary::And } else { Binary::Or },
                    real,
                    imaginary,
                );
            }
            _ => return Err(self.b.raise("TypeError: this operator does not take complex numbers")),
        };
        self.complex(real, imaginary)
    }

    /// A small whole exponent multiplies out, as it does in Python and in NumPy.
    fn complex_power(&mut self, base: &Item, exponent: &Item) -> Outcome<Item> {
        let known = if let Object::Tensor(own) = &exponent.object { crate::ops::known(own) } else { None };
        let Some(count) = known.filter(|own| own.fract() == 0.0 && (1.0..=100.0).contains(&own.abs())) else {
            return self.library_call("complex._power", [base, exponent]);
        };
        let mut power = self.unary(Unary::Positive, base.clone())?;
        for bit in (0..(count.abs() as u32).ilog2()).rev() {
            power = self.binary(Binary::Multiply, power.clone(), power)?;
            if (count.abs() as u32 >> bit) & 1 == 1 {
                power = self.binary(Binary::Multiply, power, base.clone())?;
            }
        }
        if count < 0.0 { self.binary(Binary::Divide, self.b.constant(1.0), power) } else { Ok(power) }
    }

    /// The complex form of the real `product`.
    fn bilinear(
        &mut self,
        left: &Item,
        right: &Item,
        mut product: impl FnMut(&mut Self, Item, Item) -> Outcome<Item>,
    ) -> Outcome<Item> {
        let ((a, b), (c, d)) = (split(left), split(right));
        let mut term = |this: &mut Self, x: Option<&Item>, y: Option<&Item>| {
            x.zip(y).map(|(x, y)| product(this, x.clone(), y.clone())).transpose()
        };
        let [ac, bd, ad, bc] =
            [(Some(&a), Some(&c)), (b.as_ref(), d.as_ref()), (Some(&a), d.as_ref()), (b.as_ref(), Some(&c))]
                .map(|(x, y)| term(self, x, y));
        let mut joined = |op, first: Option<Item>, second: Option<Item>| match (first, second) {
            (Some(first), Some(second)) => self.binary(op, first, second),
            (first, second) => Ok(first.or(second).expect("an operand is complex")),
        };
        let (real, imaginary) = (joined(Binary::Subtract, ac?, bd?)?, joined(Binary::Add, ad?, bc?)?);
        self.complex(real, imaginary)
    }

    /// NumPy's function `name`, where an argument is complex or a complex type.
    pub(super) fn complex_call(&mut self, name: &str, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        let operator = OPERATORS.iter().find(|own| is_among(own.0, name));
        match (&arguments[..], LINEAR.iter().find(|own| is_among(own.0, name))) {
            ([a, b], _) if let Some(&(_, op)) = operator => self.complex_binary(op, &a.item, &b.item),
            ([a, b, rest @ ..], _) if is_among(BILINEAR, name) && !rest.iter().any(|own| own.item.has_complex()) => {
                let (a, b) = (self.as_array(&a.item)?, self.as_array(&b.item)?);
                self.bilinear(&a, &b, |this, x, y| {
                    this.real_call(name, super::call::positional([&x, &y]).into_iter().chain(rest.to_vec()).collect())
                })
            }
            (_, Some((_, data))) => self.linear(name, arguments, data.clone()),
            _ if is_among(REAL_VALUED, name) => self.linear(name, arguments, 0..usize::from(name == "ones_like")),
            _ => {
                let own = self.library_function(&format!("complex.{}", name.replace('.', "_")))?;
                let shared =
                    library_takes_complex(name).then(|| self.library_function(&format!("numpy.{name}"))).transpose()?;
                self.check_known(name)?;
                let function = own.or(shared.flatten());
                let function = function.ok_or_else(|| {
                    self.b.refuse(format!(
                        "`{name}` does not take complex values; write it with `.real`, `.imag` and `abs`"
                    ))
                })?;
                self.numpy_library(function, name, arguments)
            }
        }
    }

    /// `name` of the real parts of the arguments at `data`, and of their imaginary parts.
    fn linear(&mut self, name: &str, arguments: Vec<Argument<'a>>, data: Range<usize>) -> Outcome<Item> {
        let is_type = |own: &&Argument| matches!(own.item.object, Object::Type(_));
        let is_real = arguments.iter().find(is_type).is_some_and(|own| !own.item.has_complex());
        let is_other_data = |(at, own): (usize, &Argument)| {
            let is_filler = matches!(
                own.keyword,
                Some(("constant_values" | "prepend" | "append" | "nan" | "posinf" | "neginf", _))
            );
            !data.contains(&at) && (is_filler || (own.item.has_complex() && !is_type(&own)))
        };
        if arguments.iter().enumerate().any(is_other_data) {
            return Err(self.b.refuse(format!(
                "`{name}` does not take complex values in this form; write it with `.real`, `.imag` and `abs`"
            )));
        }
        let part = |this: &mut Self, part: usize| {
            let mut own = arguments.clone();
            for (at, Argument { item, .. }) in own.iter_mut().enumerate() {
                match item.object {
                    Object::Type(dtype) => item.object = Object::Type(dtype.real()),
                    _ if data.contains(&at) => *item = this.part_of(item, part)?,
                    _ => {}
                }
            }
            this.real_call(name, own)
        };
        let real = part(self, 0)?;
        if is_real {
            return Ok(real);
        }
        let imaginary = if is_among(REAL_VALUED, name) { self.part_of(&real, 1)? } else { part(self, 1)? };
        match real.items().zip(imaginary.items()) {
            Some((reals, imaginaries)) => {
                let pair = |(real, imaginary): (&Item, &Item)| {
                    self.b.item(Object::Complex([real.clone(), imaginary.clone()].into()))
                };
                real.with_parts(reals.iter().zip(imaginaries).map(pair).collect())
            }
            // Parts that agree already may be views, and must stay so.
            None if real.tensor()?.dtype() == imaginary.tensor()?.dtype()
                && real.rank() > 0
                && real.rank() == imaginary.rank() =>
            {
                Ok(self.b.item(Object::Complex([real, imaginary].into())))
            }
            None => self.complex(real, imaginary),
        }
    }

    /// `item`, with the real or the imaginary `part` for each number and array in it.
    fn part_of(&mut self, item: &Item, part: usize) -> Outcome<Item> {
        match &item.object {
            Object::Complex(parts) => Ok(parts[part].clone()),
            Object::Sequence(members) => {
                let members = members.items.iter().map(|member| self.part_of(member, part)).collect::<Outcome<_>>()?;
                item.with_parts(members)
            }
            _ if part == 0 => Ok(item.clone()),
            _ => {
                let tensor = item.tensor()?;
                self.lift(if tensor.value.as_ref().is_ok_and(|own| own.is_weak()) {
                    0.0.into()
                } else {
                    tensor.full_like(false)
                })
            }
        }
    }
}

/// Whether the library's function `name` is written for complex values too.
fn library_takes_complex(name: &str) -> bool {
    name.starts_with("fft.")
        || is_among(
            "polyval array_equal fill_diagonal gradient trapezoid angle correlate linalg.solve linalg.inv linalg.det \
            linalg.slogdet linalg.cholesky",
            name,
        )
}
