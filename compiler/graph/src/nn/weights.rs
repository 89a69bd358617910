//! The product of floats with a matrix of quantised weights, which stay as small as they are stored.

use crate::expr::Expr;
use crate::{Dim, GraphError, Hints, Primitive, Shape, Tensor};
use lanevm_isa::{Data, Type};

/// A matrix whose elements are `(code - zero point) * scale`. Each column is cut into *blocks* of terms, which share their
/// zero point and their scale. Every table must hold all that its steps reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weights {
    /// Its rows, which is 1 at least.
    pub terms: usize,
    /// Likewise.
    pub columns: usize,
    /// In a code: 2, 4 or 8.
    pub bits: usize,
    /// The terms in a block, which fill a multiple of 32 bits. The last block may reach past the last term.
    pub block: usize,
    /// Each byte holds its first code in its lowest bits.
    pub codes: Data,
    /// The codes from one term to the next, and from one column to the next.
    pub steps: [usize; 2],
    /// Whether the top bit of each stored code is to be inverted, which makes a signed code an unsigned one.
    pub inverts: bool,
    /// Floats of up to four bytes.
    pub scales: PerBlock,
    /// Those of the unsigned codes.
    pub zero_points: ZeroPoints,
    /// Whether each block of a row of the left operand is rounded to bytes, of which the greatest in magnitude is 127. The
    /// zero points are then integers.
    pub rounds_left: bool,
}

/// A number for each block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct PerBlock {
    pub data: Data,
    pub ty: Type,
    /// The elements from one block to the next, and from one column to the next.
    pub steps: [usize; 2],
}

/// The codes that stand for 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum ZeroPoints {
    One(u8),
    /// Of `u8`, or floats of up to four bytes.
    Each(PerBlock),
}

/// `x @ weights`, in `f32`.
pub fn times_weights(x: &Tensor, weights: Weights) -> Tensor {
    x.transform("matmul", |x| {
        let (terms, padded) = (Dim::from(weights.terms), weights.terms.next_multiple_of(weights.block));
        let Some((_, stack)) = x.shape.split_last().filter(|(last, _)| last.join(&terms).is_some()) else {
            return Err(GraphError::shapes(format!("the weights have {terms} rows, but the input is {}", x.shape)));
        };
        if x.widen().ty != Type::F32 {
            return Err(GraphError::types(format!("quantised weights take floats of up to 32 bits, not {}", x.ty)));
        }
        let (rows, columns) = (Dim::product(stack), Dim::from(weights.columns));
        let matrix = |sides: [&Dim; 2]| sides.into_iter().cloned().collect::<Shape>();
        let mut left = x.widen().fit(&x.shape.with(stack.len(), &terms)).reshape(matrix([&rows, &terms]));
        if padded > weights.terms {
            let zeros = left.literal(0.0).broadcast_to(&matrix([&rows, &(padded - weights.terms).into()]));
            left = Expr::concatenate(&[left, zeros], 1).ok_or_else(|| GraphError::shapes("compiling was stopped"))?;
        }
        let right = Expr::new(Primitive::Weights(weights.into()), &[], Type::F32, matrix([&padded.into(), &columns]));
        let product = Primitive::Product(Hints::for_panels(&rows, &columns));
        Ok(Expr::new(product, &[&left, &right], Type::F32, x.shape.with(stack.len(), &columns)))
    })
}
