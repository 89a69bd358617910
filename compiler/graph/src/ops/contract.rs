//! Sums of products over labelled axes, and the order in which to take several factors.

use super::arithmetic::apply;
use super::lengths::check_rank;
use super::narrow::{integer_sources, widened_last};
use crate::expr::Expr;
use crate::{Atom, Dim, Formula, GraphError, Hints, Name, Primitive, Shape};
use lanevm_isa::{MAX_RANK, Op, RedOp, Type};

/// Up to this many factors, every order is weighed, in 3^n steps.
const SEARCHED_FACTORS: usize = 8;

/// What a length that is not known counts for: more than the short fixed axes, whose sums should come first.
const UNKNOWN_LENGTH: i128 = 256;

/// The fewest terms and columns that repay a tiled product. Thinner ones fuse as any reduction does.
pub(crate) const LEAST_TILED: [usize; 2] = [5, 3];

/// The fewest columns that fill the lanes, in the product of one row.
const LEAST_STREAMED: usize = 9;

/// A set of labels, each below 64.
type Labels = u64;

fn members(labels: Labels) -> impl Iterator<Item = usize> + Clone {
    (0..64).filter(move |label| (labels >> label) & 1 != 0)
}

fn set_of(labels: &[usize]) -> Labels {
    labels.iter().fold(0, |set, label| set | (1 << label))
}

/// An array with a label for each axis.
#[derive(Clone)]
pub(crate) struct Factor {
    pub array: Expr,
    pub labels: Vec<usize>,
}

/// The labels of some factors and of their result: all that the order of a contraction depends on.
#[derive(Clone, Debug)]
pub(crate) struct Network {
    factors: Vec<Labels>,
    result: Labels,
    /// For each label.
    lengths: Vec<Dim>,
}

impl Network {
    /// The pairs to multiply, for the fewest multiplications when the names have these values. A product takes the place
    /// of the first of its pair.
    pub fn order(&self, value_of: &dyn Fn(&Name) -> Option<i128>) -> Vec<(usize, usize)> {
        let guess = |dim: &Dim| {
            let value = |name: &Name| Some(value_of(name).unwrap_or(UNKNOWN_LENGTH));
            dim.as_ref().capacity().map_or(UNKNOWN_LENGTH, |most| most.evaluate(&value).unwrap_or(i128::MAX)).max(1)
                as f64
        };
        self.order_for(&self.lengths.iter().map(guess).collect::<Vec<f64>>())
    }

    /// The order for the lengths that the factors were made for.
    pub fn present_order(&self) -> Vec<(usize, usize)> {
        self.order(&|name| Formula::from(Atom::Name(name.clone())).example())
    }

    fn order_for(&self, lengths: &[f64]) -> Vec<(usize, usize)> {
        let size = |labels: Labels| members(labels).map(|label| lengths[label]).product::<f64>();
        let mut left: Vec<(usize, Labels)> = self.factors.iter().copied().enumerate().collect();
        // The labels that the product of the chosen factors has to keep.
        let kept = |left: &[(usize, Labels)], chosen: &dyn Fn(usize) -> bool| {
            let union = |side| (0..left.len()).filter(|&k| chosen(k) == side).fold(0, |all, k| all | left[k].1);
            union(true) & (union(false) | self.result)
        };
        let mut order = Vec::new();
        while left.len() > SEARCHED_FACTORS {
            let growth =
                |&(a, b): &(usize, usize)| size(kept(&left, &|k| k == a || k == b)) - size(left[a].1) - size(left[b].1);
            let pairs = (1..left.len()).flat_map(|b| (0..b).map(move |a| (a, b))).map(|pair| (growth(&pair), pair));
            let (a, b) = pairs.min_by(|x, y| x.0.total_cmp(&y.0)).map_or((0, 1), |(_, pair)| pair);
            left[a].1 = kept(&left, &|k| k == a || k == b);
            order.push((left[a].0, left.remove(b).0));
        }

        // For each subset of what is left: its product's labels, its least cost, and the part that has its first factor.
        let mut best: Vec<(Labels, f64, usize)> = vec![(0, 0.0, 0)];
        for subset in 1..1_usize << left.len() {
            let first = subset & subset.wrapping_neg();
            let parts = (first..subset).filter(|part| part & !subset == 0 && part & first != 0);
            let cost = |part: usize| best[part].1 + best[subset ^ part].1 + size(best[part].0 | best[subset ^ part].0);
            let (cost, part) =
                parts.rev().map(|part| (cost(part), part)).min_by(|x, y| x.0.total_cmp(&y.0)).unwrap_or_default();
            best.push((kept(&left, &|k| (subset >> k) & 1 != 0), cost, part));
        }
        let (mut subsets, searched) = (vec![best.len() - 1], order.len());
        while let Some(subset) = subsets.pop() {
            if !subset.is_power_of_two() {
                let parts = [best[subset].2, subset ^ best[subset].2];
                order.insert(searched, parts.map(|part| left[part.trailing_zeros() as usize].0).into());
                subsets.extend(parts);
            }
        }
        order
    }

    fn shape(&self, labels: &[usize]) -> Shape {
        labels.iter().map(|&label| self.lengths[label].clone()).collect()
    }

    /// `factor` with the axes `labels`: repeated along new ones, and on the diagonal of any that it has twice.
    fn spread(&self, factor: &Factor, labels: &[usize]) -> Expr {
        let target = |axis: usize| labels.iter().position(|&label| label == factor.labels[axis]).unwrap_or_default();
        factor.array.rearrange(self.shape(labels), target)
    }

    /// The product of one factor or two, summed over all labels but `kept`.
    fn multiply(&self, factors: &[&Factor], kept: &[usize]) -> Result<Factor, GraphError> {
        check_rank(kept.len())?;
        let sets: Vec<Labels> = factors.iter().map(|factor| set_of(&factor.labels)).collect();
        let summed: Vec<usize> = members(sets.iter().fold(0, |all, set| all | set) & !set_of(kept)).collect();
        if let [a, b] = *factors {
            if let Some(product) = self.multiply_in_tiles([a, b], kept, &summed) {
                return Ok(product);
            } else if kept.len() + summed.len() > MAX_RANK {
                return Ok(self.multiply_merged([a, b], kept, &summed));
            } else if let Some(product) = self.multiply_two_columns([a, b], kept, &summed) {
                return Ok(product);
            } else if let Some(product) = self.multiply_narrow([a, b], kept, &summed) {
                return Ok(product);
            }
        }
        Ok(self.multiply_plainly(factors, kept, &summed))
    }

    fn multiply_plainly(&self, factors: &[&Factor], kept: &[usize], summed: &[usize]) -> Factor {
        let labels = [kept, summed].concat();
        let terms = factors.iter().map(|factor| self.spread(factor, &labels));
        let terms = terms.reduce(|a, b| apply(Op::Mul, &a, &b)).expect("there is a factor");
        Factor { array: sum(&terms, kept.len()), labels: kept.to_vec() }
    }

    /// If `a` comes from narrow integers and `b` is repeated along it, as in a depthwise convolution, `a` stays narrow in
    /// memory. Its zero point is taken off the sums, by way of the sums of `b`.
    fn multiply_narrow(&self, [a, b]: [&Factor; 2], kept: &[usize], summed: &[usize]) -> Option<Factor> {
        let of_b: Vec<usize> = kept.iter().copied().filter(|label| b.labels.contains(label)).collect();
        let (array, zero_point) = widened_last(&a.array).filter(|_| !summed.is_empty() && of_b.len() < kept.len())?;
        let Factor { array, labels } =
            self.multiply_plainly(&[&Factor { array, labels: a.labels.clone() }, b], kept, summed);
        let Some(zero_point) = zero_point else { return Some(Factor { array, labels }) };
        let mut shifts = self.multiply_plainly(&[b], &of_b, summed);
        shifts.array = shifts.array * zero_point;
        Some(Factor { array: array - self.spread(&shifts, kept), labels })
    }

    /// If `b` is a matrix of two long columns that many rows of `a` go along, a copy makes each column contiguous. With the
    /// columns after the terms, one pass over a row gives both of its sums.
    fn multiply_two_columns(&self, [a, b]: [&Factor; 2], kept: &[usize], summed: &[usize]) -> Option<Factor> {
        let (&[term], (&column, rows)) = (summed, kept.split_last()?) else { return None };
        let is_long = |dim: &Dim| dim.is_likely_at_most(LEAST_STREAMED - 1) == Some(false);
        let suits = a.array.ty.is_float()
            && a.labels == [rows, summed].concat()
            && b.labels == [column, term]
            && self.lengths[column].size() == Some(2)
            && has_contiguous_rows(&a.array)
            && is_long(&self.lengths[term])
            && is_long(&Dim::product(self.shape(rows).iter()));
        suits.then(|| {
            let (b, labels) =
                (Factor { array: b.array.dense(), labels: b.labels.clone() }, [rows, &[term, column]].concat());
            let terms = apply(Op::Mul, &self.spread(a, &labels), &self.spread(&b, &labels));
            Factor { array: terms.reduce(RedOp::Add, [rows.len()].into_iter().collect()), labels: kept.to_vec() }
        })
    }

    /// As a [`Primitive::Product`], unless the matrices are known to be too thin for its tiles.
    fn multiply_in_tiles(&self, [a, b]: [&Factor; 2], kept: &[usize], summed: &[usize]) -> Option<Factor> {
        // The result's last axis should be the columns.
        let [a, b] = if kept.last().is_some_and(|last| !b.labels.contains(last)) { [b, a] } else { [a, b] };
        let ([stack, rows, columns], ty) = (roles([a, b], kept), a.array.ty);
        let [m, k, n] = [&rows, summed, &columns].map(|group| Dim::product(self.shape(group).iter()));
        let short = |dim: &Dim, least: usize| dim.size().is_some_and(|size| size < least);
        let thin = m.size() == Some(0) || short(&k, LEAST_TILED[0]) || short(&n, LEAST_TILED[1]);
        if ty == Type::Bool || thin {
            return None;
        }
        let matrices = |factor: &Factor, groups: [&[usize]; 2], sides: [&Dim; 2]| {
            let shape = self.shape(&stack).iter().chain(sides).cloned().collect();
            self.spread(factor, &[&stack, groups[0], groups[1]].concat()).reshape(shape)
        };
        let sources = [&matrices(a, [&rows, summed], [&m, &k]), &matrices(b, [summed, &columns], [&k, &n])];
        // One row's products with the columns of a transposed matrix are plain sums, unless it is packed beforehand.
        let streams = ty.is_float() && !short(&n, LEAST_STREAMED) && has_contiguous_rows(sources[1]);
        if m.is_one() && !sources[1].is_table() && !streams {
            return None;
        }
        let labels = [&stack[..], &rows, &columns].concat();
        let count = Dim::product(self.shape(&stack).iter());
        let array = if ty.is_float() {
            let hints = Hints::for_sizes(ty, [&count, &m, &k, &n], sources[1].is_table());
            Expr::new(Primitive::Product(hints), &sources, ty, self.shape(&labels))
        } else {
            let (sources, product) = (integer_sources(sources, &k)?, Primitive::Product(Hints::for_panels(&m, &n)));
            Expr::new(product, &sources.each_ref(), Type::I32, self.shape(&labels)).cast(ty)
        };
        Some(Factor { array, labels })
    }

    /// For more labels than an array has axes: merges those that play one part, and multiplies stacks of matrices.
    fn multiply_merged(&self, [a, b]: [&Factor; 2], kept: &[usize], summed: &[usize]) -> Factor {
        let [stack, rows, columns] = roles([a, b], kept);
        let groups = [stack, rows, columns, summed.to_vec()];
        let shape: Shape = groups.iter().map(|group| Dim::product(self.shape(group).iter())).collect();
        let merged = |factor: &Factor, own: [usize; 3]| {
            let array = self.spread(factor, &own.map(|group| &groups[group][..]).concat());
            array
                .reshape(own.iter().map(|&group| shape[group].clone()).collect())
                .rearrange(shape.clone(), |axis| own[axis])
        };
        let (terms, labels) = (apply(Op::Mul, &merged(a, [0, 1, 3]), &merged(b, [0, 2, 3])), groups[..3].concat());
        Factor { array: sum(&terms, 3).reshape(self.shape(&labels)), labels }
    }
}

/// Whether no view keeps the last axis of `x` from being that of the array behind it.
fn has_contiguous_rows(mut x: &Expr) -> bool {
    loop {
        match &x.primitive {
            Primitive::View(view)
                if view.last().is_none_or(|last| last.steps[..] != [(x.shape.len() as u8 - 1, 1)]) =>
            {
                return false;
            }
            Primitive::View(_)
            | Primitive::Reshape
            | Primitive::Check(_)
            | Primitive::Mark(_)
            | Primitive::Map(Op::Cvt) => x = &x.sources[0],
            _ => return true,
        }
    }
}

/// The cotangent of the operand at `side` of a [`Primitive::Product`], from `g`, that of `product`. It is computed in the
/// order in which the operand is stored, so that the update of a transposed weight reads it as it lies.
pub(crate) fn product_cotangent(product: &Expr, side: usize, g: &Expr) -> Result<Expr, GraphError> {
    let (left, right) = (&product.sources[0].shape, &product.sources[1].shape);
    let stack = left.len() - 2;
    let labels = |sides: [usize; 2]| (0..stack).chain(sides.map(|side| stack + side)).collect::<Vec<usize>>();
    let g = g.reshape(left.with(stack + 1, &right[stack + 1]));
    let other = Factor { array: product.sources[1 - side].clone(), labels: labels([1 - side, 2 - side]) };
    let order = if has_contiguous_rows(&product.sources[side]) { [0, 1] } else { [1, 0] };
    let factors = vec![Factor { array: g, labels: labels([0, 2]) }, other];
    Ok(contract(factors, &labels(order.map(|axis| side + axis)))?.0.permute(&labels(order)))
}

/// Those of the labels `kept` that both factors have, that only the first has, and that only the second has.
fn roles([a, b]: [&Factor; 2], kept: &[usize]) -> [Vec<usize>; 3] {
    [(true, true), (true, false), (false, true)].map(|role| {
        kept.iter().copied().filter(|label| (a.labels.contains(label), b.labels.contains(label)) == role).collect()
    })
}

/// The sum over all axes but the first `kept`.
fn sum(terms: &Expr, kept: usize) -> Expr {
    if kept == terms.shape.len() {
        return terms.clone();
    }
    terms.reduce(if terms.ty == Type::Bool { RedOp::Or } else { RedOp::Add }, (kept..terms.shape.len()).collect())
}

/// The product of `factors`, which have one type, summed over all labels but `result`. Axes of one label broadcast.
pub(crate) fn contract(mut factors: Vec<Factor>, result: &[usize]) -> Result<(Expr, Network), GraphError> {
    let ty = factors[0].array.ty;
    let mut lengths: Vec<Option<(Shape, &Shape)>> = vec![None; 64];
    for Factor { array, labels } in &factors {
        for (dim, &label) in array.shape.iter().zip(labels) {
            let own: Shape = [dim.clone()].into_iter().collect();
            let (known, first) = lengths[label].clone().unwrap_or((own.clone(), &array.shape));
            let misfit = || GraphError::shapes(format!("the shapes {first} and {} do not fit together", array.shape));
            lengths[label] =
                Some((known.broadcast(&own).ok_or_else(misfit)?, if known[0].is_one() { &array.shape } else { first }));
        }
    }
    let lengths = lengths.into_iter().map(|known| known.map_or(1.into(), |(length, _)| length[0].clone())).collect();
    let network = Network {
        factors: factors.iter().map(|factor| set_of(&factor.labels)).collect(),
        result: set_of(result),
        lengths,
    };

    let mut sets = network.factors.clone();
    let needed = |sets: &[Labels], own: [usize; 2]| -> Vec<usize> {
        let others = (0..sets.len()).filter(|k| !own.contains(k)).fold(0, |all, k| all | sets[k]);
        let wanted = result.iter().copied().chain(members(others & !network.result));
        wanted.filter(|label| ((sets[own[0]] | sets[own[1]]) >> label) & 1 != 0).collect()
    };
    for (k, factor) in factors.iter_mut().enumerate() {
        factor.array = factor.array.widen().broadcast_to(&network.shape(&factor.labels));
        *factor = network.multiply(&[factor], &needed(&sets, [k, k]))?;
    }
    sets = factors.iter().map(|factor| set_of(&factor.labels)).collect();
    for (a, b) in network.present_order() {
        factors[a] = network.multiply(&[&factors[a], &factors[b]], &needed(&sets, [a, b]))?;
        (sets[a], sets[b]) = (set_of(&factors[a].labels), 0);
    }
    Ok((network.spread(&factors[0], result).cast(ty), network))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order for a chain of matrices with these lengths.
    fn chain(lengths: &[usize]) -> Vec<(usize, usize)> {
        let last = lengths.len() - 1;
        let factors = (0..last).map(|first| 0b11 << first).collect();
        Network { factors, result: 1 | 1 << last, lengths: lengths.iter().map(Dim::from).collect() }.present_order()
    }

    #[test]
    fn chains_take_the_cheapest_order() {
        assert_eq!(chain(&[100, 100, 100, 2]), [(1, 2), (0, 1)]);
        assert_eq!(chain(&[2, 100, 100, 100]), [(0, 1), (0, 2)]);
        assert_eq!(chain(&[30, 35, 15, 5, 10, 20, 25]), [(1, 2), (0, 1), (3, 4), (3, 5), (0, 3)]);
        assert_eq!(chain(&[9; 13]).len(), 11);
    }
}
