//! The operations that a host's stand-ins pass on.

use super::super::numpy::is_among;
use super::{Stop, Tracer, Value, Walker};
use crate::ops::{Binary, Unary};
use crate::parse::arguments::Argument;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::parse::syntax::Relation;
use crate::parse::{functions, library};
use crate::{Tensor, nn};
use lanevm_isa::{DType, Data, Op};

const OPERATORS: [(&str, Binary); 19] = [
    ("+", Binary::Add),
    ("-", Binary::Subtract),
    ("*", Binary::Multiply),
    ("@", Binary::Matmul),
    ("/", Binary::Divide),
    ("//", Binary::FloorDivide),
    ("%", Binary::Remainder),
    ("**", Binary::Power),
    ("<<", Binary::LeftShift),
    (">>", Binary::RightShift),
    ("&", Binary::And),
    ("|", Binary::Or),
    ("^", Binary::Xor),
    ("==", Binary::Compare(Op::Eq)),
    ("!=", Binary::Compare(Op::Ne)),
    ("<", Binary::Compare(Op::Lt)),
    ("<=", Binary::Compare(Op::Le)),
    (">", Binary::Compare(Op::Gt)),
    (">=", Binary::Compare(Op::Ge)),
];

/// The functions and methods whose results are row-major whatever their operands are.
const ROW_MAJOR: &str =
    "copy flatten ravel reshape numpy.ravel numpy.reshape numpy.ascontiguousarray @ dot numpy.dot numpy.matmul";

/// The functions that are neither in NumPy's table nor in the library.
const OTHERS: &str = "numpy.copyto numpy.complex64 numpy.complex128 math.fma";

/// What is done to some operands.
#[derive(Clone, Copy)]
pub enum Operation<'o> {
    /// One of Python's operators by its symbol, with `not`, `is`, `in`, `[]`, and `[]=` of a container, a key and a value.
    Operator(&'o str),
    /// The operator with this symbol and `=`. It gives the variable's new value.
    Update(&'o str),
    /// An attribute.
    Attribute(&'o str),
    /// A method of the first operand.
    Method(&'o str),
    /// The function at a dotted path, such as `numpy.linalg.norm` or `builtins.range`.
    Function(&'o str),
    /// A view of a vector, by its offset and then by a length and a step for each axis.
    Strided,
    /// The read-only view of an array's sliding windows, by an axis and their length along that.
    Windows,
    /// A copy that neither it nor the second operand may be written beside, since NumPy gives a view of that.
    CopyForView,
    /// A value to differentiate by. It opens a gradient, in which every array stays pending.
    Variable,
    /// The gradients of the first operand by each of the others, as a tuple. It closes what those have opened.
    Gradients,
}

impl<'a> Tracer<'_, 'a> {
    /// Whether [`Operation::Function`] has NumPy's, SciPy's or `math`'s function at `path`.
    pub fn knows(path: &str) -> bool {
        let is_in_table = path.strip_prefix("numpy.").is_some_and(|name| functions::find(name).is_ok());
        is_in_table || is_among(OTHERS, path) || library::find(path).is_some()
    }

    /// A new array or NumPy number with these elements. The type is real.
    ///
    /// # Errors
    /// If the bytes do not fill the shape.
    pub fn table(&mut self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Value, Stop> {
        self.value(|walker| walker.b.adopt(nn::constant(dtype, shape, Data::from_bytes(bytes))))
    }

    /// The result of `operation`. The last operands have the `keywords`.
    ///
    /// # Errors
    /// If Python would raise, or the operation is not supported for these operands.
    pub fn apply(&mut self, operation: Operation, operands: Vec<Value>, keywords: &[&str]) -> Result<Value, Stop> {
        let words = self.hosting().words;
        let keywords: Vec<&'a str> = keywords.iter().map(|&keyword| &*words.alloc_str(keyword)).collect();
        self.value(|walker| {
            let items = operands.into_iter().map(|value| walker.used(value)).collect::<Outcome<Vec<Item>>>()?;
            let keeps_layout = !matches!(
                operation,
                Operation::Operator(name) | Operation::Method(name) | Operation::Function(name) if is_among(ROW_MAJOR, name)
            );
            let before = walker.b.before_operation(&items).filter(|_| keeps_layout);
            let result = walker.apply(operation, items.clone(), &keywords);
            walker.note_merges(operation, &items, result.as_ref().ok());
            let result = result?;
            walker.b.inherit_layout(before, &result);
            Ok(result)
        })
    }
}

impl<'a> Walker<'a> {
    fn apply(&mut self, operation: Operation, mut items: Vec<Item>, keywords: &[&'a str]) -> Outcome<Item> {
        let operator = |symbol: &str| OPERATORS.iter().find(|own| own.0 == symbol).map(|own| own.1);
        let (span, none) = (self.b.span.clone(), self.b.item(Object::None));
        let arguments = |items: Vec<Item>| {
            let keywords = std::iter::repeat_n(None, items.len() - keywords.len()).chain(keywords.iter().map(Some));
            let argument =
                |(item, name): (_, Option<&&'a str>)| Argument { keyword: name.map(|&own| (own, span.clone())), item };
            items.into_iter().zip(keywords).map(argument).collect()
        };
        match (operation, &items[..]) {
            (Operation::Function(path), _) => self.call_named(path, arguments(items)),
            (Operation::Method(name), [_, ..]) => {
                let receiver = items.remove(0);
                self.method(receiver, name, arguments(items))
            }
            (Operation::Attribute(name), [item]) => self.attribute(item.clone(), name),
            (Operation::Operator("-"), [item]) => self.unary(Unary::Negative, item.clone()),
            (Operation::Operator("+"), [item]) => self.unary(Unary::Positive, item.clone()),
            (Operation::Operator("~"), [item]) => self.unary(Unary::Invert, item.clone()),
            (Operation::Operator("not"), [item]) => {
                let fails = self.truth(item.clone()).map(|truth| self.b.compute(Op::Not, &[truth]))?;
                Ok(self.b.truth_value(fails))
            }
            (Operation::Operator("is"), [a, b]) => self.relation(Relation::Is { negated: false }, a.clone(), b.clone()),
            (Operation::Operator("in"), [a, b]) => self.relation(Relation::In { negated: false }, a.clone(), b.clone()),
            (Operation::Operator("[]"), [item, key]) => self.subscript(item.clone(), key.clone()),
            (Operation::Operator("[]="), [item, key, value]) => {
                self.store(item.clone(), key.clone(), value.clone()).map(|()| none)
            }
            (Operation::Operator(symbol), [a, b]) if let Some(op) = operator(symbol) => {
                self.binary(op, a.clone(), b.clone())
            }
            (Operation::Update(symbol), [old, operand]) if let Some(op) = operator(symbol) => {
                self.resolved([old.clone()], |this, [old]| {
                    let new = this.changed_by(op, &old, operand.clone())?;
                    if old.rank() == 0 { Ok(new) } else { this.fill(old.clone(), new).map(|()| old) }
                })
            }
            (Operation::Strided, [vector, numbers @ ..]) => {
                let dims = numbers.iter().map(|number| self.b.dim(number)).collect::<Outcome<Vec<_>>>()?;
                vector.map(&mut |part| match (&part.object, dims.split_first()) {
                    (Object::Array(array), Some((offset, axes))) if part.rank() == 1 => {
                        let view = self.b.strided(array, offset.clone(), axes.as_chunks().0.to_vec());
                        Ok(self.b.item(Object::Array(view.into())))
                    }
                    _ => Err(part.expected("a vector")),
                })
            }
            (Operation::Windows, [array, axis, length]) => {
                let (axis, length) = (self.b.dim(axis)?.size().unwrap_or_default(), self.b.dim(length)?);
                array.map(&mut |part| match &part.object {
                    Object::Array(own) if axis < part.rank() => {
                        self.b.windows(own, axis, &length).map(|view| self.b.item(Object::Array(view.into())))
                    }
                    _ => Err(part.expected("an array with this axis")),
                })
            }
            (Operation::CopyForView, [copy, original]) => copy.map(&mut |part| match original.arrays().first() {
                Some(array) if let Object::Array(own) = &part.object => {
                    self.b.doubtful_copy(array, own.elements(), None).map(|own| self.b.item(Object::Array(own.into())))
                }
                _ => Ok(part.clone()),
            }),
            (Operation::Variable, [item]) => {
                self.b.gradients += 1;
                let variable = self.b.adopt(item.tensor()?.strong().point())?;
                Ok(self.b.read_only(&variable, "a gradient is taken by it; change a .copy()"))
            }
            (Operation::Gradients, [loss, variables @ ..]) => {
                let variables = variables.iter().map(Item::tensor).collect::<Outcome<Vec<Tensor>>>()?;
                let gradients = self.adopted(&Item::tuple(loss.tensor()?.strong().grads(&variables), span)?);
                self.b.gradients = self.b.gradients.saturating_sub(variables.len());
                gradients
            }
            _ => Err(self.b.refuse("this operation is not supported for these operands")),
        }
    }
}
