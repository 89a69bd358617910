//! Scaled dot-product attention, a block of queries at a time.
//!
//! The blocks are one more axis of the stack of products. Fusion shares the stack's loops between both products and the
//! softmax, so the scores of only one block exist at a time, and memory is linear in the sequences' lengths.

use super::{Dropping, apply, require_floats, shaped};
use crate::expr::Expr;
use crate::ops::{check_rank, matmul, stretch};
use crate::promote::is_real;
use crate::{AxisSet, Dim, GraphError, Hints, Primitive, Shape, Tensor};
use lanevm_isa::{Op, RedOp, Type};

/// The most queries in a block. Each block copies the keys and values into tiles, which this many repay, and their
/// scores for a thousand keys still fit the second-level cache.
const BLOCK_QUERIES: usize = 132;

/// Narrower rows of a cache do not fill a vector.
const LEAST_CACHE_WIDTH: usize = 16;

/// Which keys each query sees, and how its scores are scaled.
#[derive(Clone, Debug, Default)]
pub struct Attending<'a> {
    /// Broadcasts to `[..., queries, keys]`. A `bool` is true where a key is seen; a float is added to the score.
    pub mask: Option<&'a Tensor>,
    /// Query `i` sees only the keys up to `i` plus this.
    pub causal: Option<Dim>,
    /// By default, one over the square root of the queries' width.
    pub scale: Option<f64>,
    /// Applies to the softmax.
    pub dropout: Option<Dropping>,
}

struct Blocks {
    queries: Dim,
    /// The number of blocks, and the queries in each. The last block repeats the last query to fill up.
    lengths: [Dim; 2],
}

impl Blocks {
    fn new(queries: &Dim) -> Blocks {
        let count =
            Dim::from_formula((queries + (BLOCK_QUERIES - 1)).floor_div(BLOCK_QUERIES).as_ref().greatest(&1.into()));
        Blocks { queries: queries.clone(), lengths: [count.clone(), (queries + &count - 1).floor_div(count)] }
    }

    /// The number of the query at each place of `shape`, whose last three axes are blocks, queries and one more.
    fn query(&self, shape: &Shape) -> Expr {
        let block = shape.len() - 3;
        Expr::iota(shape, block) * Expr::length(&self.lengths[1]) + Expr::iota(shape, block + 1)
    }

    /// `x` with its last axis but one, which is along the queries, in blocks.
    fn split(&self, x: &Expr) -> Expr {
        let axis = x.shape.len() - 2;
        let shape: Shape = x.shape[..axis].iter().chain(&self.lengths).chain(&x.shape[axis + 1..]).cloned().collect();
        if Dim::product(&self.lengths) == self.queries {
            return x.reshape(shape);
        }
        let query = self.query(&shape).binary(Op::Min, Expr::length(&(&self.queries - 1)));
        let index =
            |own: usize| if own == axis { query.clone() } else { Expr::iota(&shape, own + usize::from(own > axis)) };
        x.gather(&shape, &(0..x.shape.len()).map(index).collect::<Vec<Expr>>())
    }

    fn join(&self, x: &Expr) -> Expr {
        let axis = x.shape.len() - 3;
        let shape = x.shape[..axis].iter().cloned().chain([Dim::product(&self.lengths), x.shape[axis + 2].clone()]);
        x.reshape(shape.collect()).narrow(axis, &0.into(), 1, &self.queries)
    }

    /// `mask`, which broadcasts to `[..., queries, keys]`, in the `shape` of the blocks' scores.
    fn lay_out(&self, mask: &Expr, shape: &Shape) -> Result<Expr, GraphError> {
        let last = shape.len() - 1;
        let keys = mask.shape.last().filter(|keys| keys.is_one()).unwrap_or(&shape[last]);
        let stretched = stretch(mask, &shape[..last - 2].iter().chain([&self.queries, keys]).cloned().collect())?;
        let blocked = match from_end(mask, 2) {
            Some(queries) if !queries.is_one() => self.split(&stretched),
            Some(_) => mask.insert_axes([mask.shape.len() - 2].into_iter().collect()),
            None => mask.clone(),
        };
        Ok(blocked.broadcast(shape))
    }
}

fn from_end(x: &Expr, axis: usize) -> Option<Dim> {
    x.shape.len().checked_sub(axis).map(|axis| x.shape[axis].clone())
}

/// The blocks of `q`, their products with the keys, and the values with an axis for the blocks.
fn products([q, k, v]: &[Expr; 3]) -> Result<(Blocks, Expr, Expr), GraphError> {
    require_floats(q)?;
    let agree = |a: Option<Dim>, b: Option<Dim>| a.zip(b).is_some_and(|(a, b)| a.join(&b).is_some());
    if q.shape.len() < 2 || !agree(from_end(q, 1), from_end(k, 1)) || !agree(from_end(k, 2), from_end(v, 2)) {
        let (q, k, v) = (&q.shape, &k.shape, &v.shape);
        return Err(GraphError::shapes(format!("queries {q}, keys {k} and values {v} do not fit together")));
    }
    check_rank(1 + q.shape.len().max(k.shape.len()).max(v.shape.len()))?;
    let blocks = Blocks::new(&q.shape[q.shape.len() - 2]);
    let [k, v] = [k, v].map(|x| x.insert_axes([x.shape.len() - 2].into_iter().collect()));
    let rank = k.shape.len();
    let k = k.permute(&(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<usize>>());
    let products = matmul(&[blocks.split(q), k])?;
    Ok((blocks, products, v))
}

fn attend(
    operands: [Expr; 3],
    mask: Option<Expr>,
    Attending { causal, scale, dropout, .. }: Attending,
) -> Result<Expr, GraphError> {
    let ((blocks, products, v), q) = (products(&operands)?, &operands[0]);
    let last_diagonal = causal.as_ref().and_then(|offset| offset.as_ref().as_constant()?.try_into().ok());
    let products = match products.primitive {
        Primitive::Product(hints) if products.sources[0].shape.len() == products.shape.len() => {
            let sources: Vec<&Expr> = products.sources.iter().collect();
            Expr::new(
                Primitive::Product(Hints { last_diagonal, ..hints }),
                &sources,
                products.ty,
                products.shape.clone(),
            )
        }
        _ => products,
    };
    let width = &q.shape[q.shape.len() - 1];
    let usual = || (Expr::length(width).cast(Type::F64).binary(Op::Max, 1.0).binary(Op::Pow, -0.5)).cast(q.ty);
    let mut scores = products * scale.map_or_else(usual, |scale| q.literal(scale));
    let (shape, last) = (scores.shape.clone(), scores.shape.len() - 1);
    if let Some(mask) = mask {
        let mask = blocks.lay_out(&mask, &shape)?;
        scores = match mask.ty {
            Type::Bool => mask.select(&scores, f64::NEG_INFINITY),
            ty if is_real(ty) => scores + mask.cast(q.ty),
            ty => return Err(GraphError::types(format!("a mask must be of bool or floats, not {ty}"))),
        };
    }
    if let Some(offset) = causal {
        let seen = Expr::iota(&shape, last).binary(Op::Le, blocks.query(&shape) + Expr::length(&offset));
        scores = seen.select(&scores, f64::NEG_INFINITY);
    }

    // A query that sees no key gets zeros, as in PyTorch.
    let keys: AxisSet = [last].into_iter().collect();
    let peak = scores.reduce(RedOp::Max, keys);
    let shift = peak.binary(Op::Ne, f64::NEG_INFINITY).select(&peak, 0.0).frozen();
    let weights = (&scores - shift.insert_axes(keys).broadcast(&shape)).unary(Op::Exp);
    let total = weights.reduce(RedOp::Add, keys);
    let share = total.binary(Op::Ne, 0.0).select(&(total.literal(1.0) / &total), 0.0);
    let share = share.with_slope(&total, |_, share| (share * share).unary(Op::Neg));
    let mixed = matmul(&[dropout.map_or(Ok(weights.clone()), |dropout| dropout.apply(&weights))?, v])?;
    Ok(blocks.join(&(&mixed * share.insert_axes(keys).broadcast(&mixed.shape))))
}

/// `softmax(q @ k.mT * scale + mask) @ v`, for stacks that broadcast.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, attending: Attending) -> Tensor {
    if let Some(failed) = attending.mask.filter(|mask| mask.value.is_err()) {
        return failed.clone();
    }
    apply("attention", [q, k, v], [], |operands, []| {
        let mask = attending.mask.and_then(|mask| mask.value.as_ref().ok()).map(|mask| mask.array()).transpose()?;
        attend(operands, mask, attending)
    })
}

/// Lays a tensor that broadcasts to `[..., queries, keys]` out as the scores are.
pub type Layout<'a> = dyn Fn(&Tensor) -> Tensor + 'a;

/// `weigh(q @ k.mT) @ v`, for stacks that broadcast. It is for an importer, whose format says what a mask means.
///
/// `weigh` gets the products in blocks, with the keys along the last axis, and must treat each query by itself. Every
/// mask that it uses goes through the [`Layout`] first.
pub fn attention_with(q: &Tensor, k: &Tensor, v: &Tensor, weigh: impl FnOnce(Tensor, &Layout) -> Tensor) -> Tensor {
    apply("attention", [q, k, v], [], |operands, []| {
        let (blocks, products, v) = products(&operands)?;
        let layout = |mask: &Tensor| mask.transform("attention", |mask| blocks.lay_out(&mask, &products.shape));
        let weights = weigh(Tensor::combine("attention", [], |[]| Ok(products.clone())), &layout);
        let weights = weights.value.map_err(|error| GraphError::clone(&error))?.array()?;
        Ok(blocks.join(&matmul(&[weights, v])?))
    })
}

/// `few @ cache`, for stacks of one shape, where `few` has a few rows and one side of `cache` grows with each call. Its loops
/// are tuned for a long cache, whatever the length at hand, so that no later length compiles another kernel.
pub fn times_cache(few: &Tensor, cache: &Tensor) -> Tensor {
    apply("attention", [few, cache], [], |[few, cache], []| {
        let is_wide = |side: &Dim| side.size().is_none_or(|size| size >= LEAST_CACHE_WIDTH);
        let grows = |sides: &[Dim; 2]| sides.iter().all(is_wide) && sides.iter().any(|side| side.size().is_none());
        let (Some((stack, [rows, terms])), Some(sides)) =
            (few.shape.split_last_chunk(), cache.shape.last_chunk().filter(|sides| grows(sides)))
        else {
            return matmul(&[few, cache]);
        };
        if few.ty != cache.ty || !few.ty.is_float() || (rows.is_one() && sides[1].size().is_none()) {
            // One row's products with the keys are plain sums.
            return matmul(&[few.clone(), cache.cast(few.ty)]);
        }
        let with = |first: &Dim| stack.iter().chain([first, &sides[1]]).cloned().collect::<Shape>();
        let hints = Hints { several_rows: !rows.is_one(), thin_left: true, thin_right: true, ..Hints::default() };
        Ok(Expr::new(Primitive::Product(hints), &[&few, &shaped(&cache, "cache", &with(terms))?], few.ty, with(rows)))
    })
}
