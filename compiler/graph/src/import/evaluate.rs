//! Computes the elements of small tensors while a graph is built, as numbers or as formulas over lengths.

use crate::expr::Expr;
use crate::{Atom, Dim, Primitive, Tensor};
use lanevm_isa::{MAX_RANK, Op, RedOp, Scalar, Type, meaning};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most elements, of all nodes together, that one evaluation looks at.
const MAX_STEPS: usize = 20_000;

/// The longest chain of nodes that is followed. Each takes stack frames.
const MAX_DEPTH: usize = 100;

/// An element that is known before a launch.
#[derive(Clone, Debug)]
pub enum Known {
    /// A number.
    Number(Scalar),
    /// An integer that is a formula, and not a constant one.
    Length(Dim),
}

impl Known {
    /// The integer as a formula.
    pub fn length(&self) -> Option<Dim> {
        match self {
            Known::Number(number) => number.ty().is_integer().then(|| Dim::signed(number.to_i128())),
            Known::Length(dim) => Some(dim.clone()),
        }
    }

    /// The number, as a `ty` if it is a length, which is [pinned](pin).
    pub fn number(&self, ty: Type) -> Option<Scalar> {
        match self {
            Known::Number(number) => Some(*number),
            Known::Length(dim) => Some(Scalar::from_i64(ty, pin(dim)?)),
        }
    }

    fn of(dim: Dim, ty: Type) -> Known {
        dim.as_ref()
            .as_constant()
            .map_or(Known::Length(dim), |value| Known::Number(Scalar::from_bits(ty, value as u64)))
    }
}

/// What an evaluation may assume.
#[derive(Clone, Copy)]
pub enum Leave<'a> {
    /// Nothing: the elements hold for every launch.
    None,
    /// What the examples of lengths say, and the elements of inputs that this gives for a name and a position.
    Examples(&'a dyn Fn(&str, usize) -> Option<Scalar>),
}

/// The present value of `dim`. From now on, each name in it is assumed to keep its value.
pub fn pin(dim: &Dim) -> Option<i64> {
    let value = dim.as_ref().example()?;
    dim.as_ref().walk(&mut |atom| {
        if let Atom::Name(_) = atom {
            let name = Dim::from_atom(atom.clone());
            name.as_ref().example().map(|value| name.equals(Dim::signed(value)));
        }
    });
    value.try_into().ok()
}

/// The elements of `x` in row-major order, if they can be found under `leave`.
pub fn evaluate(x: &Tensor, leave: Leave<'_>) -> Option<Vec<Known>> {
    let x = x.value.as_ref().ok()?.array().ok()?;
    let mut evaluator = Evaluator { leave, found: FxHashMap::default(), steps: 0, depth: 0 };
    let sizes = evaluator.sizes(&x.shape)?;
    (0..count(&sizes)?).map(|position| evaluator.at(&x, &unflatten(position, &sizes))).collect()
}

type Place = SmallVec<[i64; MAX_RANK]>;

fn count(sizes: &[i64]) -> Option<i64> {
    sizes.iter().try_fold(1_i64, |count, &size| count.checked_mul(size))
}

fn flatten(place: &[i64], sizes: &[i64]) -> Option<i64> {
    place.iter().zip(sizes).try_fold(0_i64, |flat, (&index, &size)| flat.checked_mul(size)?.checked_add(index))
}

fn unflatten(mut position: i64, sizes: &[i64]) -> Place {
    let mut place: Place = sizes.into();
    for index in place.iter_mut().rev() {
        (position, *index) = (position / (*index).max(1), position % (*index).max(1));
    }
    place
}

struct Evaluator<'a> {
    leave: Leave<'a>,
    found: FxHashMap<(usize, Place), Known>,
    steps: usize,
    depth: usize,
}

impl Evaluator<'_> {
    fn assumes(&self) -> bool {
        !matches!(self.leave, Leave::None)
    }

    fn value(&self, dim: &Dim) -> Option<i64> {
        if self.assumes() { pin(dim) } else { dim.as_ref().as_constant()?.try_into().ok() }
    }

    fn sizes(&self, dims: &[Dim]) -> Option<Place> {
        dims.iter().map(|dim| self.value(dim)).collect()
    }

    fn number(&mut self, x: &Expr, place: &[i64]) -> Option<Scalar> {
        match self.at(x, place)? {
            Known::Number(number) => Some(number),
            Known::Length(dim) => Some(Scalar::from_i64(x.ty, self.value(&dim)?)),
        }
    }

    fn truth(&mut self, x: &Expr, place: &[i64]) -> Option<bool> {
        Some(self.number(x, place)?.bits() != 0)
    }

    fn subscripts(&mut self, indices: &[Expr], place: &[i64]) -> Option<Place> {
        indices.iter().map(|index| Some(self.number(index, place)?.bits() as i64)).collect()
    }

    /// A node of rank 0 has the same element at every place.
    fn at(&mut self, x: &Expr, place: &[i64]) -> Option<Known> {
        let key = (x.address(), Place::from(place.get(..x.shape.len())?));
        self.steps += 1;
        if self.steps > MAX_STEPS || self.depth == MAX_DEPTH {
            return None;
        } else if x.sources.is_empty() {
            return self.compute(x, &key.1);
        } else if let Some(known) = self.found.get(&key) {
            return Some(known.clone());
        }
        self.depth += 1;
        let known = self.compute(x, &key.1);
        self.depth -= 1;
        self.found.insert(key, known.clone()?);
        known
    }

    fn compute(&mut self, x: &Expr, place: &[i64]) -> Option<Known> {
        let sources = &x.sources[..];
        match &x.primitive {
            Primitive::Constant(value) => Some(Known::Number(*value)),
            Primitive::Length(dim) => Some(Known::of(dim.clone(), x.ty)),
            Primitive::Iota => Some(Known::Number(Scalar::from_i64(Type::I64, place[0]))),
            Primitive::Array(data) => {
                let position = usize::try_from(flatten(place, &self.sizes(&x.shape)?)?).ok()?;
                let bytes = data.bytes().chunks(x.ty.bytes()).nth(position)?;
                let bits = bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte));
                Some(Known::Number(Scalar::from_bits(x.ty, bits)))
            }
            Primitive::Input { name, .. } => match (self.leave, place) {
                (Leave::Examples(input), []) => input(name, 0).map(Known::Number),
                (Leave::Examples(input), &[position]) => input(name, position.try_into().ok()?).map(Known::Number),
                _ => None,
            },
            Primitive::Map(op) => self.map(*op, x, place),
            Primitive::Require(_) => self.truth(&sources[1], place)?.then(|| self.at(&sources[0], place))?,
            Primitive::Bounded(_, length) => {
                let index = self.at(&sources[0], place)?.length()?;
                let index = if self.at_most(&0.into(), &index)? { index } else { index + length };
                let inside = self.at_most(&0.into(), &index)? && self.at_most(&(&index + 1), length)?;
                inside.then(|| Known::of(index, x.ty))
            }
            Primitive::Count(_) => Some(Known::Number(Scalar::from_bits(Type::Bool, 1))),
            Primitive::Mark(_) => self.at(&sources[0], place),
            Primitive::Check(_) if self.assumes() => self.at(&sources[0], place),
            Primitive::Check(_) => self.truth(&sources[1], &[])?.then(|| self.at(&sources[0], place))?,
            Primitive::View(subscripts) => {
                let inner = subscripts.iter().map(|subscript| {
                    let moves = subscript.steps.iter().map(|&(axis, step)| step.wrapping_mul(place[usize::from(axis)]));
                    Some(moves.fold(self.value(&subscript.start)?, i64::wrapping_add))
                });
                self.at(&sources[0], &inner.collect::<Option<Place>>()?)
            }
            Primitive::Reshape => {
                let position = flatten(place, &self.sizes(&x.shape)?)?;
                self.at(&sources[0], &unflatten(position, &self.sizes(&sources[0].shape)?))
            }
            &Primitive::Concatenate(axis) => {
                let (axis, mut place) = (usize::from(axis), Place::from(place));
                for part in sources {
                    match self.value(&part.shape[axis])? {
                        length if place[axis] < length => return self.at(part, &place),
                        length => place[axis] -= length,
                    }
                }
                None
            }
            Primitive::Gather => {
                let inner = self.subscripts(&sources[1..], place)?;
                self.at(&sources[0], &inner)
            }
            Primitive::Scatter(None) => {
                let sizes = self.sizes(&sources[1].shape)?;
                for update in (0..count(&sizes)?).rev().map(|position| unflatten(position, &sizes)) {
                    if self.subscripts(&sources[2..], &update)?[..] == *place {
                        return self.at(&sources[1], &update);
                    }
                }
                self.at(&sources[0], place)
            }
            // A launch adds and multiplies floats in an order of its own.
            Primitive::Reduce(op, axes) if !x.ty.is_float() || matches!(op, RedOp::Min | RedOp::Max) => {
                let sizes: Place =
                    axes.iter().map(|axis| self.value(&sources[0].shape[axis])).collect::<Option<_>>()?;
                let mut total = None;
                for position in 0..count(&sizes)? {
                    let mut inner = Place::from(place);
                    axes.iter().zip(unflatten(position, &sizes)).for_each(|(axis, index)| inner.insert(axis, index));
                    let next = self.at(&sources[0], &inner)?;
                    total = Some(match total {
                        Some(total) => self.apply(op.op(), x.ty, x.ty, &[total, next])?,
                        None => next,
                    });
                }
                total
            }
            &Primitive::Position(op, axis) => {
                let axis = usize::from(axis);
                let mut best: Option<(Scalar, i64)> = None;
                for position in 0..self.value(&sources[0].shape[axis])? {
                    let mut inner = Place::from(place);
                    inner.insert(axis, position);
                    let next = self.number(&sources[0], &inner)?;
                    let holds = |op, a, b| meaning::evaluate(op, Type::Bool, &[a, b]).bits() != 0;
                    let stays = if op == RedOp::Min { Op::Ge } else { Op::Le };
                    best = best.filter(|best| holds(stays, next, best.0) || holds(Op::Ne, best.0, best.0));
                    best.get_or_insert((next, position));
                }
                best.map(|(_, position)| Known::Number(Scalar::from_i64(Type::I64, position)))
            }
            _ => None,
        }
    }

    /// An operand that cannot matter is not looked at, so nothing is assumed about it.
    fn map(&mut self, op: Op, x: &Expr, place: &[i64]) -> Option<Known> {
        match op {
            Op::Sel => {
                let chosen = if self.truth(&x.sources[0], place)? { 1 } else { 2 };
                self.at(&x.sources[chosen], place)
            }
            Op::And | Op::Or if x.ty == Type::Bool => {
                let decides = self.truth(&x.sources[0], place)? == (op == Op::Or);
                self.at(&x.sources[usize::from(!decides)], place)
            }
            _ => {
                let operands: Option<Vec<Known>> = x.sources.iter().map(|source| self.at(source, place)).collect();
                self.apply(op, x.sources[0].ty, x.ty, &operands?)
            }
        }
    }

    fn apply(&self, op: Op, from: Type, to: Type, operands: &[Known]) -> Option<Known> {
        if operands.iter().any(|operand| matches!(operand, Known::Length(_)))
            && let Some(dims) = operands.iter().map(Known::length).collect::<Option<Vec<Dim>>>()
            && from.is_signed()
            && let Some(known) = self.on_lengths(op, to, &dims)
        {
            return Some(known);
        }
        let number = |operand: &Known| match operand {
            Known::Number(number) => Some(*number),
            Known::Length(dim) => Some(Scalar::from_i64(from, self.value(dim)?)),
        };
        Some(Known::Number(meaning::evaluate(op, to, &operands.iter().map(number).collect::<Option<Vec<_>>>()?)))
    }

    fn at_most(&self, a: &Dim, b: &Dim) -> Option<bool> {
        match self.leave {
            Leave::Examples(_) => a.at_most(b),
            Leave::None if (b - a).as_ref().is_never_negative() => Some(true),
            Leave::None => (a - b - 1).as_ref().is_never_negative().then_some(false),
        }
    }

    fn equal(&self, a: &Dim, b: &Dim) -> Option<bool> {
        match (self.leave, self.assumes() || a == b) {
            (Leave::Examples(_), _) | (_, true) => a.equals(b),
            _ => [self.at_most(a, b), self.at_most(b, a)].contains(&Some(false)).then_some(false),
        }
    }

    fn on_lengths(&self, op: Op, ty: Type, operands: &[Dim]) -> Option<Known> {
        let truth = |holds: bool| Some(Known::Number(Scalar::from_bits(Type::Bool, holds.into())));
        let positive = |divisor: &Dim| self.at_most(&1.into(), divisor) == Some(true);
        let result = match (op, operands) {
            (Op::Eq | Op::Ne, [a, b]) => return truth(self.equal(a, b)? == (op == Op::Eq)),
            (Op::Le | Op::Gt, [a, b]) => return truth(self.at_most(a, b)? == (op == Op::Le)),
            (Op::Ge | Op::Lt, [a, b]) => return truth(self.at_most(b, a)? == (op == Op::Ge)),
            (Op::Cvt, [a]) if ty == Type::Bool => return truth(!self.equal(a, &0.into())?),
            (Op::Cvt, [a]) => a.clone(),
            (Op::Neg, [a]) => Dim::from(0) - a,
            (Op::Add, [a, b]) => a + b,
            (Op::Sub, [a, b]) => a - b,
            (Op::Mul, [a, b]) => a * b,
            (Op::Div, [a, b]) if positive(b) => a.floor_div(b),
            (Op::Rem, [a, b]) if positive(b) => a - a.floor_div(b) * b,
            (Op::Abs, [a]) if self.assumes() => a.max(Dim::from(0) - a),
            (Op::Min, [a, b]) if self.assumes() => a.min(b),
            (Op::Max, [a, b]) if self.assumes() => a.max(b),
            _ => return None,
        };
        let fits_i32 = || self.assumes() && result.at_most(i32::MAX) != Some(false);
        (ty == Type::I64 || (ty == Type::I32 && fits_i32())).then(|| Known::of(result.clone(), ty))
    }
}
