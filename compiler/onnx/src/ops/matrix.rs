//! Products of matrices, and determinants.

use super::quantised::matrix_product;
use super::{ANY, Call, Operator, iota, lengths, one, ranked, shape_of, typed_as};
use crate::error::{Result, ensure};
use crate::file::proto::Kind;
use lanevm_graph::{Axes, Tensor, import, ix, nn};

pub(super) const OPERATORS: &[Operator] = &[
    one("MatMul", 2..=2, "", |c| {
        let pair = c.alike(0)?;
        Ok(matrix_product(c)?.unwrap_or_else(|| pair[0].matmul(c.stored(pair[1]))))
    }),
    one("Gemm", 2..=3, "alpha beta transA transB", gemm),
    one("Einsum", 1..=ANY, "equation", |c| {
        let equation = Call::required("equation", c.attribute("equation", Kind::String)?)?;
        Ok(typed_as(&Tensor::einsum(&String::from_utf8_lossy(&equation.text), c.alike(0)?), &c[0]))
    }),
    one("Det", 1..=1, "", determinant),
];

pub(super) fn gemm(c: &Call) -> Result<Tensor> {
    let factor = |x: &Tensor, flag: &str| -> Result<Tensor> {
        lengths::<2>(x)?;
        Ok(if c.flag(flag, false)? { x.transpose(..) } else { x.clone() })
    };
    let (left, right) = (factor(&c[0], "transA")?, factor(&c.stored(&c[1]), "transB")?);
    matrix_product(c)?.map_or_else(|| scaled_with_bias(c, left.matmul(right)), Ok)
}

/// What the `Gemm` `c` makes of its `product`.
pub(super) fn scaled_with_bias(c: &Call, product: Tensor) -> Result<Tensor> {
    let scaled = |x: Tensor, by: f64| if by == 1.0 { x } else { x * by };
    let (mut result, beta) = (scaled(product, c.float("alpha", 1.0)?), c.float("beta", 1.0)?);
    if let Some(bias) = c.input(2).filter(|_| beta != 0.0) {
        result = &result + scaled(c.stored(bias), beta).broadcast_to(shape_of(&result)?);
    }
    Ok(typed_as(&result, &c[0]))
}

/// Gaussian elimination with partial pivoting.
fn determinant(c: &Call) -> Result<Tensor> {
    let (stack, sides) = ranked(&c[0], 2)?.split_at(c.rank() - 2);
    ensure!(import::equal(&sides[0], &sides[1]) != Some(false), Shape, "the matrices of {:?} are not square", c[0]);
    let (matrices, rows) = (&c[0], iota(&sides[0]).expand_dims(1));
    let start = [matrices.clone(), typed_as(&Tensor::from(1), matrices).broadcast_to(stack)];
    let (last, _) = nn::recur(&sides[0], &start, |k, state| {
        let column = |x: &Tensor| x.take(k, -1).expand_dims(-1);
        let best = rows.less(k).select(-1.0, column(&state[0]).abs()).argmax(Axes::keep(-2));
        let order = rows.equal(k).select(&best, rows.equal(&best).select(k, &rows));
        let swapped = state[0].take_along_axis(order, -2);
        let top = swapped.take(k, -2).expand_dims(-2);
        let pivot = column(&top);
        let multiples = (rows.greater(k) & pivot.not_equal(0)).select(column(&swapped) / &pivot, 0);
        let factor = best.equal(k).select(&pivot, -&pivot).index(ix![..., 0, 0]);
        (vec![swapped - multiples * top, &state[1] * factor], vec![])
    });
    Ok(typed_as(&last[1], &c[0]))
}
