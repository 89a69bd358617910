//! Counts n-grams of integer tokens. The operator is a standard one, though it comes from scikit-learn.

use super::lookup::look_up;
use super::{float_vector, floats, integer_vector, integers, samples};
use crate::error::{Result, ensure, error};
use crate::ops::{Call, Operator, dtype_of, iota, lengths, one, oriented};
use lanevm_graph::{Dim, Tensor, dims, import, ix};
use lanevm_isa::{DType, RedOp, Scalar, Type};
use rustc_hash::FxHashMap;

pub(in crate::ops) const OPERATORS: &[Operator] = &[one(
    "TfIdfVectorizer",
    1..=1,
    "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s weights",
    vectorise,
)];

/// The most tokens in an n-gram. Each takes its own look-ups.
const MAX_LENGTH: usize = 64;

type Dictionary = FxHashMap<i64, i64>;

/// The pool as a trie, whose nodes are numbered from 1 within each level. The root is 0.
#[derive(Default)]
struct Pool {
    /// A number for each token, from 1.
    tokens: Dictionary,
    /// For each length: the node that each edge leads to, and the column of the result that a node counts for.
    levels: Vec<[Dictionary; 2]>,
}

/// The key of the edge from a node by a token. With the token 0, there is no such edge.
const fn edge(node: i64, token: i64) -> i64 {
    node * EDGES_PER_NODE + token
}

const EDGES_PER_NODE: i64 = 1 << 31;

/// The number that `dictionary` has for `key`, which is the next one if it had none.
fn numbered(dictionary: &mut Dictionary, key: i64) -> i64 {
    let next = dictionary.len() as i64 + 1;
    *dictionary.entry(key).or_insert(next)
}

fn read_pool(c: &Call, longest: usize) -> Result<Pool> {
    let (items, starts) = (integers(c, "pool_int64s")?, integers(c, "ngram_counts")?);
    let (mut pool, mut columns) = (Pool::default(), integers(c, "ngram_indexes")?.iter());
    for (length, &start) in (1..=longest).zip(starts) {
        ensure!(length <= MAX_LENGTH, Unsupported, "an n-gram may have up to {MAX_LENGTH} tokens");
        let end = starts.get(length).map_or(items.len(), |&end| end as usize);
        let grams = items.get(start as usize..end).filter(|grams| grams.len() % length == 0);
        let grams = grams.ok_or_else(|| error!(Invalid, "`ngram_counts` does not cut the pool into whole n-grams"))?;
        pool.levels.push(Default::default());
        for gram in grams.chunks(length) {
            let steps = gram.iter().zip(&mut pool.levels);
            let node = steps
                .fold(0, |node, (&token, [edges, _])| numbered(edges, edge(node, numbered(&mut pool.tokens, token))));
            let column =
                columns.next().ok_or_else(|| error!(Invalid, "`ngram_indexes` lacks an n-gram of the pool"))?;
            pool.levels[length - 1][1].insert(node, *column);
        }
    }
    Ok(pool)
}

fn mapped(x: &Tensor, dictionary: &Dictionary, default: i64) -> Tensor {
    let number = |value: i64| Scalar::from_i64(Type::I64, value);
    look_up(x, dictionary.iter().map(|(&key, &value)| (number(key), number(value))).collect(), number(default))
}

/// The axes are rows, distances between the tokens of an n-gram, and places of its first token.
fn vectorise(c: &Call) -> Result<Tensor> {
    ensure!(Type::from(dtype_of(&c[0])?).is_integer(), Type, "{:?} are no tokens", c[0]);
    let (x, indices) = (samples(&c[0])?.astype(DType::I64), integers(c, "ngram_indexes")?);
    let is_column = |index: &i64| (0..EDGES_PER_NODE).contains(index);
    ensure!(!indices.is_empty() && indices.iter().all(is_column), Invalid, "`ngram_indexes` must be positions");
    let ([rows, length], columns) = (lengths(&x)?, indices.iter().max().map_or(0, |last| last + 1));
    let (shortest, pool) = (c.count("min_gram_length", None)?, read_pool(c, c.count("max_gram_length", None)?)?);
    let distances = import::lesser(length, c.int("max_skip_count", 0)?.clamp(0, EDGES_PER_NODE) + 1);

    let tokens = mapped(&x, &pool.tokens, 0);
    // The n-grams that are not in the pool are counted in one more column.
    let mut counts = Tensor::zeros(DType::F32, dims![rows, columns + 1]);
    let mut nodes = Tensor::from(0);
    for (before, [edges, counted]) in pool.levels.iter().enumerate() {
        let distances = if before == 0 { Dim::from(1) } else { distances.clone() };
        let places = iota(length) + (iota(distances).expand_dims(1) + 1) * before as i64;
        let token = places.less(length).select(tokens.take(places.minimum(length - 1), 1), 0);
        nodes = mapped(&(nodes * EDGES_PER_NODE + token), edges, -1);
        if before + 1 >= shortest {
            let subscripts = vec![oriented(&iota(rows), 0, 3), mapped(&nodes, counted, columns)];
            counts = import::scatter(&counts, Some(RedOp::Add), subscripts, &1.0.into());
        }
    }
    let counts = counts.index(ix![.., ..columns]);
    let result = match c.word("mode", &["TF", "IDF", "TFIDF"])? {
        "TF" => counts,
        "IDF" => counts.minimum(1.0) * column_weights(c, indices, columns)?,
        _ => counts * column_weights(c, indices, columns)?,
    };
    Ok(if c.rank() == 1 { result.squeeze(0) } else { result })
}

/// The node lists its weights in the order of the pool.
fn column_weights(c: &Call, indices: &[i64], columns: i64) -> Result<Tensor> {
    let weights = floats(c, "weights")?;
    if weights.is_empty() {
        return Ok(1.0.into());
    }
    ensure!(weights.len() == indices.len(), Shape, "it has {} weights for {} n-grams", weights.len(), indices.len());
    Ok(Tensor::zeros(DType::F32, [columns]).scatter([integer_vector(indices)], float_vector(weights)))
}
