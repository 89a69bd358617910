//! Finds the bytes or 16-bit integers behind an operand of an integer product, so that tiles can multiply those.
//!
//! `(a.astype(i32) - zero) @ b.astype(i32)` is a product of `a` and `b`, also if `a` has been padded or viewed since.

use crate::expr::Expr;
use crate::{Dim, Primitive};
use lanevm_isa::{Op, Scalar, Type};

/// The most nodes that are looked at for one operand.
const MAX_NODES: usize = 64;

/// `elements - zero_point`, where the first has one or two bytes and the second has rank 0.
struct Narrow {
    elements: Expr,
    zero_point: Option<Expr>,
}

/// The sources of a [`Primitive::Product`] whose result, converted to the type of `operands`, is their product. Each of its
/// sums has so many `terms`.
pub(super) fn integer_sources(operands: [&Expr; 2], terms: &Dim) -> Option<[Expr; 4]> {
    let ty = operands[0].ty;
    let [left, right] = operands.map(|operand| narrow(operand, &mut { MAX_NODES }));
    let mut sides = [left?, right?];
    if ty.bytes() == 8 && !sums_fit(&sides, terms) {
        return None;
    }
    // Where the result is no wider than an operand, its sign changes nothing. These are the signs that tiles have.
    for (side, byte) in sides.iter_mut().zip([Type::U8, Type::I8]) {
        let wanted = if ty.bytes() == 1 { byte } else { Type::I16 };
        if side.elements.ty.bytes() == ty.bytes() && !side.elements.is_table() {
            side.elements = side.elements.cast(wanted);
        }
    }
    let zero = || Expr::constant(Scalar::from_i64(Type::I32, 0));
    let [p, q] = sides.each_ref().map(|side| side.zero_point.as_ref().map_or_else(zero, |own| own.cast(Type::I32)));
    let [left, right] = sides.map(|side| side.elements);
    Some([left, right, p, q])
}

/// `x` as narrow integers that are widened only once they have been padded and viewed, and its zero point.
pub(super) fn widened_last(x: &Expr) -> Option<(Expr, Option<Expr>)> {
    let Narrow { elements, zero_point } = narrow(x, &mut { MAX_NODES }).filter(|_| x.ty.bytes() > 2)?;
    Some((elements.cast(x.ty), zero_point))
}

/// Whether no sum can leave the range of an `i32`.
fn sums_fit(sides: &[Narrow; 2], terms: &Dim) -> bool {
    let magnitude = |side: &Narrow| side.elements.ty.limits().map_or(1, |(least, most)| most.max(-least));
    let most_terms = i128::from(i32::MAX) / (magnitude(&sides[0]) * magnitude(&sides[1]));
    sides.iter().all(|side| side.zero_point.is_none())
        && most_terms > 1
        && terms.is_likely_at_most(most_terms as usize) == Some(true)
        && terms.at_most(most_terms as usize) == Some(true)
}

/// `x` as narrow integers, with arithmetic that wraps in the type of `x`.
fn narrow(x: &Expr, nodes_left: &mut usize) -> Option<Narrow> {
    x.ty.is_integer().then_some(())?;
    let plain = |elements: Expr| Narrow { elements, zero_point: None };
    *nodes_left = nodes_left.checked_sub(1)?;
    let behind = match (&x.primitive, &x.sources[..]) {
        _ if x.ty.bytes() == 1 => None,
        (Primitive::Map(Op::Cvt), [source]) if source.ty == Type::Bool => Some(plain(source.cast(Type::U8))),
        (Primitive::Map(Op::Cvt), [source]) if source.ty.is_integer() && source.ty.bytes() < x.ty.bytes().min(4) => {
            Some(plain(source.clone()))
        }
        (Primitive::Map(Op::Sub), [source, zero]) if zero.shape.is_empty() && !source.shape.is_empty() => {
            let inner = narrow(source, nodes_left).filter(|inner| inner.zero_point.is_none());
            inner.map(|inner| Narrow { zero_point: Some(zero.clone()), ..inner })
        }
        (Primitive::View(_) | Primitive::Reshape | Primitive::Dense | Primitive::Check(_), [source, others @ ..]) => {
            narrow(source, nodes_left).map(|inner| {
                let sources: Vec<&Expr> = [&inner.elements].into_iter().chain(others).collect();
                Narrow { elements: like(x, &sources), ..inner }
            })
        }
        (Primitive::Concatenate(_), _) => joined(x, nodes_left),
        _ => None,
    };
    behind.or_else(|| (x.ty.bytes() <= 2).then(|| plain(x.clone())))
}

/// The node `x` on other sources, with the type of the first.
fn like(x: &Expr, sources: &[&Expr]) -> Expr {
    Expr::new(x.primitive.clone(), sources, sources[0].ty, x.shape.clone())
}

/// The concatenation `x`. Its parts of zeros, as in a padding, are filled with the zero point of the others.
fn joined(x: &Expr, nodes_left: &mut usize) -> Option<Narrow> {
    let is_zeros = |part: &Expr| {
        matches!(part.primitive, Primitive::View(_)) && part.sources[0].as_constant().is_some_and(|own| own.bits() == 0)
    };
    let parts =
        x.sources.iter().map(|part| if is_zeros(part) { Some(None) } else { narrow(part, nodes_left).map(Some) });
    let parts: Vec<Option<Narrow>> = parts.collect::<Option<_>>()?;
    let kind = |part: &Narrow| (part.elements.ty, part.zero_point.as_ref().map(Expr::address));
    let first =
        parts.iter().flatten().next().filter(|first| parts.iter().flatten().all(|own| kind(own) == kind(first)))?;
    let ty = first.elements.ty;
    let fill = match &first.zero_point {
        None => first.elements.literal(0.0),
        Some(zero) if zero.as_constant().is_some_and(|own| own.convert(ty).convert(zero.ty) == own) => zero.cast(ty),
        Some(zero) => {
            zero.sources.first().filter(|own| zero.primitive == Primitive::Map(Op::Cvt) && own.ty == ty)?.clone()
        }
    };
    let filled = parts.iter().zip(&x.sources).map(|(part, whole)| match part {
        Some(part) => part.elements.clone(),
        None => fill.broadcast_to(&whole.shape),
    });
    let filled: Vec<Expr> = filled.collect();
    Some(Narrow { elements: like(x, &filled.iter().collect::<Vec<&Expr>>()), zero_point: first.zero_point.clone() })
}
