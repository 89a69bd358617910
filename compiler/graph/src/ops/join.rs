//! Joins arrays, and cuts them apart.

use super::index::Slice;
use super::lengths::{check_rank, elements};
use crate::error::check_stop;
use crate::expr::Expr;
use crate::{Axes, Dim, GraphError, Shape, Tensor};

/// The most parts of one split. Each is a node, and as a result a loop.
const MAX_PARTS: usize = 10_000;

/// The most elements of constant rows that are joined into one table. One row may stand there many times.
const MAX_TABLE: usize = 1 << 22;

pub(super) fn concatenate(parts: &[Expr], axis: usize) -> Result<Expr, GraphError> {
    let first = &parts[0].shape;
    let differs = |part: &&Expr| {
        let mut lengths = first.iter().zip(part.shape.iter()).enumerate();
        part.shape.len() != first.len() || lengths.any(|(own, (a, b))| own != axis && a.join(b).is_none())
    };
    let misfit = parts.iter().find(differs);
    let joined = if misfit.is_none() { Expr::concatenate(parts, axis) } else { None };
    joined.ok_or_else(|| {
        let other = &misfit.unwrap_or(&parts[parts.len() - 1]).shape;
        GraphError::shapes(format!("the shapes {first} and {other} may differ only along axis {axis}"))
    })
}

fn stack(parts: &[Expr], axis: isize) -> Result<Expr, GraphError> {
    let first = &parts[0].shape;
    check_rank(first.len() + 1)?;
    let axis = Axes::from(axis).positions(first, 1)?[0];
    let alike =
        |shape: &Shape| shape.len() == first.len() && first.iter().zip(&**shape).all(|(a, b)| a.join(b).is_some());
    if let Some(other) = parts.iter().find(|part| !alike(&part.shape)) {
        return Err(GraphError::shapes(format!("the shapes {first} and {} differ", other.shape)));
    }
    let count = first.iter().try_fold(parts.len(), |count, length| count.checked_mul(length.size()?));
    if axis == 0
        && count.is_some_and(|count| count <= MAX_TABLE)
        && let Some(tables) = parts.iter().map(elements).collect::<Option<Vec<_>>>()
    {
        let shape = [parts.len().into()].into_iter().chain(first.iter().cloned()).collect();
        return Ok(Expr::array(parts[0].ty, shape, &tables.concat()));
    }
    let new = [axis].into_iter().collect();
    let parts = parts.iter().map(|part| check_stop().map(|()| part.insert_axes(new)));
    concatenate(&parts.collect::<Result<Vec<Expr>, GraphError>>()?, axis)
}

impl Tensor {
    /// `parts` end to end along `axis`, in their common type.
    #[doc(alias = "concat")]
    pub fn concatenate(parts: impl IntoIterator<Item: Into<Tensor>>, axis: isize) -> Tensor {
        Tensor::combine_all("concatenate", parts, |parts| concatenate(&parts, parts[0].shape.axis(axis)?))
    }

    /// `parts`, which have one shape, side by side along a new axis.
    pub fn stack(parts: impl IntoIterator<Item: Into<Tensor>>, axis: isize) -> Tensor {
        Tensor::combine_all("stack", parts, |parts| stack(&parts, axis))
    }

    /// The array whose rows are `rows`: numbers, which become a table in the program, or tensors of one shape. Rust's
    /// numbers are weak, so the table is `i64` or `f64` whatever their own type.
    pub fn array(rows: impl IntoIterator<Item: Into<Tensor>>) -> Tensor {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return Tensor::zeros(lanevm_isa::DType::F64, [0]);
        }
        Tensor::combine_all("array", rows, |rows| stack(&rows, 0))
    }

    /// `N` equal parts along `axis`: `let [q, k, v] = x.split(-1)`. For unequal ones, [`index`](Self::index) by ranges.
    pub fn split<const N: usize>(&self, axis: isize) -> [Tensor; N] {
        std::array::from_fn(|part| self.section("split", axis, part, N, true))
    }

    /// All of `count` sections, or one tensor that carries an error.
    pub(crate) fn sections(&self, name: &str, axis: isize, count: usize, equal: bool) -> Vec<Tensor> {
        if !(1..=MAX_PARTS).contains(&count) {
            let error = GraphError::shapes(format!("the number of parts must be from 1 to {MAX_PARTS}, not {count}"));
            return vec![self.transform(name, |_| Err(error))];
        }
        (0..count).map(|part| self.section(name, axis, part, count, equal)).collect()
    }

    /// One of `count` sections. Unless they must be `equal`, the first may be longer by one.
    fn section(&self, name: &str, axis: isize, part: usize, count: usize, equal: bool) -> Tensor {
        self.transform(name, |x| {
            let axis = x.shape.axis(axis)?;
            let (length, each) = (&x.shape[axis], x.shape[axis].floor_div(count));
            if !equal {
                let start = |part: usize| &each * part + (length - &each * count).min(part);
                return Ok(x.narrow(axis, &start(part), 1, &(start(part + 1) - start(part))));
            }
            let message = format!("axis {axis} does not divide into {count} equal parts");
            if length.equals(&each * count) == Some(false) {
                return Err(GraphError::shapes(format!("{message}: the shape is {}", x.shape)));
            }
            let x = x.provided_equal(length, &(&each * count), GraphError::shapes(format!("{name}: {message}")))?;
            Ok(x.narrow(axis, &(&each * part), 1, &each))
        })
    }

    /// The parts before, between and after the positions `cuts` along `axis`.
    pub(crate) fn cut(&self, name: &str, axis: isize, cuts: &[Dim]) -> Vec<Tensor> {
        let part = |part: usize| {
            let (start, stop) = (part.checked_sub(1).map(|before| &cuts[before]), cuts.get(part));
            self.transform(name, |x| {
                let axis = x.shape.axis(axis)?;
                let (x, Slice { first, count }) = Slice::new(x, axis, [start, stop], 1)?;
                Ok(x.narrow(axis, &first, 1, &count))
            })
        };
        (0..=cuts.len()).map(part).collect()
    }
}
