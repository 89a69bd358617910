//! Matrix products and Einstein sums.

use super::contract::{Factor, Network, contract};
use super::lengths::check_rank;
use super::reshape::ravel;
use crate::expr::Expr;
use crate::{Axes, GraphError, Tensor};
use lanevm_isa::MAX_RANK;

/// The most operands of one `einsum`.
const MAX_OPERANDS: usize = 64;

/// The first label for the axes under `...`, after those of the letters.
const UNNAMED: usize = 52;

/// `a` and `b`, of which the axes `summed` have one length pair by pair, without broadcasting.
fn matched(a: &Expr, b: &Expr, summed: impl IntoIterator<Item = (usize, usize)>) -> Result<[Expr; 2], GraphError> {
    summed.into_iter().try_fold([a.clone(), b.clone()], |[left, right], (i, j)| {
        let length = a.shape[i].join(&b.shape[j]).ok_or_else(|| {
            let (a, b) = (&a.shape, &b.shape);
            GraphError::shapes(format!(
                "the shapes {a} and {b} do not fit: axis {i} of the first must be as long as axis {j} of the second"
            ))
        })?;
        Ok([left.fit(&left.shape.with(i, &length)), right.fit(&right.shape.with(j, &length))])
    })
}

/// The contraction of two stacks that broadcast. `cores` label their last axes and the result's; label 0 is summed.
fn stacked(pair: &[Expr], cores: [&[usize]; 3]) -> Result<Expr, GraphError> {
    let (a, b) = (&pair[0], &pair[1]);
    let (Some(first), Some(second)) =
        (a.shape.len().checked_sub(cores[0].len()), b.shape.len().checked_sub(cores[1].len()))
    else {
        return Err(GraphError::shapes(format!(
            "needs arrays, not the shapes {} and {}; to scale, use `*`",
            a.shape, b.shape
        )));
    };
    let summed = |core: &[usize]| core.iter().position(|&label| label == 0).unwrap_or_default();
    let [a, b] = matched(a, b, [(first + summed(cores[0]), second + summed(cores[1]))])?;
    let labels = |stack: usize, core: &[usize]| unnamed(stack).chain(core.iter().copied()).collect::<Vec<usize>>();
    let factors = vec![
        Factor { array: a, labels: labels(first, cores[0]) },
        Factor { array: b, labels: labels(second, cores[1]) },
    ];
    Ok(contract(factors, &labels(first.max(second), cores[2]))?.0)
}

/// NumPy's `@`, on two arrays of one type.
pub(crate) fn matmul(pair: &[Expr]) -> Result<Expr, GraphError> {
    let [rows, columns] = [&pair[0], &pair[1]].map(|operand| usize::from(operand.shape.len() > 1));
    stacked(pair, [&[1, 0][1 - rows..], &[0, 2][..=columns], &[1, 2][1 - rows..=columns]])
}

/// The labels of `count` axes that broadcast from the right.
fn unnamed(count: usize) -> impl Iterator<Item = usize> {
    UNNAMED + MAX_RANK - count..UNNAMED + MAX_RANK
}

fn tensordot(a: &Expr, b: &Expr, first: &[usize], second: &[usize]) -> Result<Expr, GraphError> {
    if first.len() != second.len() {
        return Err(GraphError::shapes(format!("{} axes cannot be paired with {}", first.len(), second.len())));
    }
    let [a, b] = matched(a, b, first.iter().copied().zip(second.iter().copied()))?;
    let label = |axis: usize| second.iter().position(|&own| own == axis).map_or(MAX_RANK + axis, |pair| first[pair]);
    let factors = vec![
        Factor { labels: (0..a.shape.len()).collect(), array: a },
        Factor { labels: (0..b.shape.len()).map(label).collect(), array: b },
    ];
    let result = factors.iter().flat_map(|factor| factor.labels.clone()).filter(|label| !first.contains(label));
    let result: Vec<usize> = result.collect();
    Ok(contract(factors, &result)?.0)
}

/// The labels of one term of `einsum`. `rest` gives the number of axes under `...`, from the number of letters.
fn labels(term: &str, rest: impl FnOnce(usize) -> usize) -> Result<Vec<usize>, GraphError> {
    let letters = |text: &str| {
        let label = |letter: char| match letter {
            'A'..='Z' => Ok(letter as usize - 'A' as usize),
            'a'..='z' => Ok(letter as usize - 'a' as usize + 26),
            _ => Err(GraphError::spelling(format!("`{term}` may hold only letters and one `...`"))),
        };
        text.chars().map(label).collect::<Result<Vec<usize>, GraphError>>()
    };
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let (before, after) = (letters(before)?, letters(after)?);
    let between: Vec<usize> = unnamed(rest(before.len() + after.len())).collect();
    Ok([before, between, after].concat())
}

fn einsum(subscripts: &str, operands: Vec<Expr>) -> Result<(Expr, Network), GraphError> {
    let subscripts = subscripts.replace(' ', "");
    let (inputs, output) =
        subscripts.split_once("->").map_or((&*subscripts, None), |(inputs, output)| (inputs, Some(output)));
    let terms: Vec<&str> = inputs.split(',').collect();
    if terms.len() != operands.len() || terms.len() > MAX_OPERANDS {
        let (terms, operands) = (terms.len(), operands.len());
        return Err(GraphError::spelling(format!(
            "has {terms} terms and {operands} operands; they must be as many, up to {MAX_OPERANDS}"
        )));
    }
    let factor = |(term, array): (&str, Expr)| {
        let labels = labels(term, |letters| array.shape.len().saturating_sub(letters))?;
        if labels.len() != array.shape.len() {
            return Err(GraphError::shapes(format!("`{term}` does not suit the shape {}", array.shape)));
        }
        let first = |axis: usize| labels.iter().position(|&label| label == labels[axis]).unwrap_or(axis);
        if (0..labels.len()).any(|axis| array.shape[axis].join(&array.shape[first(axis)]).is_none()) {
            return Err(GraphError::shapes(format!("`{term}` takes a diagonal, but the shape is {}", array.shape)));
        }
        Ok(Factor { array, labels })
    };
    let factors = terms.into_iter().zip(operands).map(factor).collect::<Result<Vec<Factor>, GraphError>>()?;

    let uses = |label: usize| factors.iter().flat_map(|factor| &factor.labels).filter(|&&own| own == label).count();
    let stack = unnamed(MAX_RANK).filter(|&label| uses(label) > 0).count();
    let result = match output {
        None => unnamed(stack).chain((0..UNNAMED).filter(|&label| uses(label) == 1)).collect(),
        Some(output) if stack > 0 && !output.contains("...") => {
            return Err(GraphError::spelling("the result needs `...`, for the axes that the operands have under it"));
        }
        Some(output) => labels(output, |_| stack)?,
    };
    check_rank(result.len())?;
    if (0..result.len()).any(|axis| uses(result[axis]) == 0 || result[..axis].contains(&result[axis])) {
        return Err(GraphError::spelling("each letter of the result must be in an operand, and in the result once"));
    }
    contract(factors, &result)
}

impl Tensor {
    /// NumPy's `@`: the product of matrices, or of stacks of them that broadcast. A vector is a row on the left and a
    /// column on the right, and its axis of length 1 leaves the result.
    pub fn matmul(&self, other: impl Into<Tensor>) -> Tensor {
        Tensor::combine_all("matmul", [self, &other.into()], |pair| matmul(&pair))
    }

    /// The sum of products along the last axes. The others broadcast.
    pub(crate) fn vecdot(&self, other: &Tensor) -> Tensor {
        Tensor::combine_all("vecdot", [self, other], |pair| stacked(&pair, [&[0], &[0], &[]]))
    }

    /// The sum of products along this tensor's last axis and the last but one of `other`, or its only one.
    pub fn dot(&self, other: impl Into<Tensor>) -> Tensor {
        self.along_last("dot", &other.into(), 2)
    }

    /// Sums along the last axis, and that of `other` which is `from_end` from its end. A number only scales.
    pub(crate) fn along_last(&self, name: &str, other: &Tensor, from_end: usize) -> Tensor {
        Tensor::combine_all(name, [self, other], |pair| match [pair[0].shape.len(), pair[1].shape.len()] {
            [0, _] | [_, 0] => tensordot(&pair[0], &pair[1], &[], &[]),
            [first, second] => tensordot(&pair[0], &pair[1], &[first - 1], &[second.saturating_sub(from_end)]),
        })
    }

    /// The matrix of the products of each element with each of `other`.
    pub fn outer(&self, other: impl Into<Tensor>) -> Tensor {
        Tensor::combine_all("outer", [self, &other.into()], |pair| {
            tensordot(&ravel(&pair[0]), &ravel(&pair[1]), &[], &[])
        })
    }

    /// The sum of products along pairs of axes.
    pub(crate) fn tensordot(&self, other: &Tensor, [first, second]: [Axes; 2]) -> Tensor {
        Tensor::combine_all("tensordot", [self, other], |pair| {
            tensordot(&pair[0], &pair[1], &first.positions(&pair[0].shape, 0)?, &second.positions(&pair[1].shape, 0)?)
        })
    }

    /// NumPy's `einsum`, such as `"bij,bjk->bik"`. Three operands or more are multiplied in the cheapest order, for
    /// which a named length counts as 256.
    pub fn einsum(subscripts: &str, operands: impl IntoIterator<Item: Into<Tensor>>) -> Tensor {
        Tensor::einsum_noting(subscripts, operands, drop)
    }

    /// `note` gets what the order was chosen from.
    pub(crate) fn einsum_noting(
        subscripts: &str,
        operands: impl IntoIterator<Item: Into<Tensor>>,
        note: impl FnOnce(Network),
    ) -> Tensor {
        Tensor::combine_all("einsum", operands, |operands| {
            let (result, network) = einsum(subscripts, operands)?;
            note(network);
            Ok(result)
        })
    }
}
