//! Lays a forest out as the tables that `walk.py` describes, and calls the loops that suit the number of samples.

use super::forest::{Forest, Link};
use crate::error::{Result, ensure, error, fail};
use crate::ops::ml::from_bits;
use crate::ops::{Call, lengths};
use lanevm_graph::{Callee, Tensor, dims, import, ix};
use lanevm_isa::{DType, Scalar, stop};
use rustc_hash::FxHashMap;

/// Up to this many samples, the vector lanes take trees. With more, they take samples, and one tree stays in the cache.
/// Either way a level waits for its gathers, so it pays to have the longer side in the lanes.
fn few_samples(trees: usize) -> usize {
    (2 * trees + 8).min(96)
}

/// With this many features, a block of samples still has positions of 32 bits.
const MAX_FEATURES: usize = 1 << 23;

/// The weights of a leaf are padded to whole vectors of up to this many.
const WEIGHTS_PER_VECTOR: usize = 16;

/// The nodes of all trees, level by level. The two branches of a split are neighbours.
#[derive(Default)]
struct Layout {
    /// Each with the distance to its first branch, which is 0 for a leaf.
    nodes: Vec<(Link, i32)>,
    trees: Vec<Tree>,
    /// Whether some tree has weights for several targets.
    mixes_targets: bool,
}

struct Tree {
    root: usize,
    /// The most splits on the way to a leaf.
    height: u32,
    /// That of one of its weights.
    target: usize,
}

/// The height of each split that a root leads to.
fn heights(forest: &Forest) -> Result<Vec<u32>> {
    const OPEN: u32 = u32::MAX;
    let (mut heights, mut pending) = (vec![0; forest.splits.len()], Vec::new());
    pending.extend(forest.roots.iter().map(|&root| (root, false)));
    while let Some((link, is_done)) = pending.pop() {
        let Link::Split(at) = link else { continue };
        let (at, next) = (at as usize, forest.splits[at as usize].next);
        match heights[at] {
            _ if is_done => heights[at] = 1 + height(&heights, next[0]).max(height(&heights, next[1])),
            OPEN => fail!(Invalid, "the branches of a tree form a cycle"),
            0 => {
                heights[at] = OPEN;
                pending.extend([(link, true), (next[0], false), (next[1], false)]);
            }
            _ => {}
        }
    }
    Ok(heights)
}

fn height(heights: &[u32], link: Link) -> u32 {
    if let Link::Split(at) = link { heights[at as usize] } else { 0 }
}

/// Takes `bytes` from those that the reading may write out, since a small file can ask for large tables.
fn take_room(c: &Call, bytes: usize) -> Result<()> {
    stop::check().map_err(|stopped| error!(Invalid, "{stopped}"))?;
    let room = &c.scope.facts.room;
    ensure!(bytes <= room.get(), TooLarge, "its trees expand to more than the limit on file-size");
    room.set(room.get() - bytes);
    Ok(())
}

impl Layout {
    fn new(c: &Call, forest: &Forest) -> Result<Layout> {
        let (heights, mut layout) = (heights(forest)?, Layout::default());
        // Where the branches of each split were last placed. One that several ways lead to gets them once in each tree.
        let mut branches = vec![0; forest.splits.len()];
        for &link in &forest.roots {
            let (nodes, mut target) = (&mut layout.nodes, None);
            let (root, mut at) = (nodes.len(), nodes.len());
            nodes.push((link, 0));
            while let Some(&(link, _)) = nodes.get(at) {
                match link {
                    Link::Leaf(leaf) => {
                        let mut weights = forest.weights_of(leaf).iter();
                        layout.mixes_targets |= weights.any(|own| *target.get_or_insert(own.0) != own.0);
                    }
                    Link::Split(split) => {
                        let first = &mut branches[split as usize];
                        if *first <= root {
                            *first = nodes.len();
                            nodes.extend(forest.splits[split as usize].next.map(|next| (next, 0)));
                        }
                        nodes[at].1 = first.wrapping_sub(at) as i32;
                    }
                }
                at += 1;
            }
            take_room(c, (nodes.len() - root) * size_of::<u64>())?;
            layout.trees.push(Tree { root, height: height(&heights, link), target: target.unwrap_or(0) as usize });
        }
        Ok(layout)
    }
}

/// What the leaves add to the scores.
struct Leaves<'a> {
    forest: &'a Forest,
    aggregate: &'a str,
    /// The number of weights in each row of the table, or 1 if a leaf holds its one weight itself.
    width: usize,
    /// Forests have many leaves with the same weights, such as those of a single class.
    rows: FxHashMap<Vec<u64>, u64>,
    row: Vec<f64>,
    bits: Vec<u64>,
}

impl Leaves<'_> {
    /// A leaf's weight as a value of `dtype`, or else the number of its row.
    fn content(&mut self, c: &Call, leaf: u32, dtype: DType) -> Result<u64> {
        let is_sum = is_sum(self.aggregate);
        self.row.clear();
        self.row.resize(self.width, if is_sum { -0.0 } else { f64::NAN });
        for &(target, weight) in self.forest.weights_of(leaf) {
            let own = &mut self.row[if self.width == 1 { 0 } else { target as usize }];
            *own = match self.aggregate {
                "MIN" => own.min(weight),
                "MAX" => own.min(-weight),
                _ => *own + (weight + 0.0),
            };
        }
        if self.width == 1 {
            return Ok(Scalar::from_f64(dtype.into(), self.row[0]).bits());
        }
        self.bits.clear();
        self.bits.extend(self.row.iter().map(|&weight| Scalar::from_f64(self.forest.dtype.into(), weight).bits()));
        if let Some(&known) = self.rows.get(&self.bits) {
            return Ok(known);
        }
        take_room(c, size_of_val(&self.bits[..]))?;
        let number = self.rows.len() as u64;
        Ok(*self.rows.entry(self.bits.clone()).or_insert(number))
    }

    fn table(self) -> Tensor {
        let mut rows: Vec<(Vec<u64>, u64)> = self.rows.into_iter().collect();
        rows.sort_unstable_by_key(|row| row.1);
        from_bits(self.forest.dtype, &[rows.len(), self.width], rows.into_iter().flat_map(|row| row.0))
    }
}

fn is_sum(aggregate: &str) -> bool {
    matches!(aggregate, "SUM" | "AVERAGE")
}

/// For each sample of `x` and each target, the sum, the least or the greatest of its leaves' weights, in the order of the
/// trees. Without any weight, a sum is -0 and the others are NaN.
pub(super) fn fold(c: &Call, x: &Tensor, forest: &Forest, targets: usize, aggregate: &str) -> Result<Tensor> {
    let ([samples, features], dtype) = (lengths(x)?, forest.dtype);
    let features = c.size(features)?;
    ensure!(features <= MAX_FEATURES, Unsupported, "trees take up to {MAX_FEATURES} features, not {features}");
    if let Some(split) = forest.splits.iter().find(|split| split.feature as usize >= features) {
        fail!(Shape, "a tree tests feature {}, but the input has {features}", split.feature);
    } else if let Some(weight) = forest.weights.iter().find(|weight| weight.0 as usize >= targets) {
        fail!(Invalid, "a leaf has a weight for class or target {}, but there are {targets}", weight.0);
    }
    ensure!(!forest.roots.is_empty(), Invalid, "it has no tree");
    take_room(c, targets * size_of::<u64>() * 2)?;
    let Layout { nodes, mut trees, mixes_targets } = Layout::new(c, forest)?;
    let padded = targets.next_multiple_of(targets.next_power_of_two().min(WEIGHTS_PER_VECTOR));
    let (width, (rows, row, bits)) = (if mixes_targets { padded } else { 1 }, Default::default());
    let mut leaves = Leaves { forest, aggregate, width, rows, row, bits };

    let feature_bits = features.next_power_of_two().ilog2();
    let farthest = nodes.iter().map(|node| node.1.unsigned_abs()).max().unwrap_or(0);
    let is_packed = dtype == DType::F32 && farthest >> (i32::BITS - 2 - feature_bits) == 0;
    let float = if is_packed { DType::F32 } else { DType::F64 };
    let groups = if mixes_targets { 1 } else { targets };
    trees.sort_by_key(|tree| tree.target % groups);
    let (count, mut words) = (trees.len() + nodes.len(), Vec::with_capacity(nodes.len()));
    for &(link, distance) in trees.iter().map(|tree| &nodes[tree.root]).chain(&nodes) {
        let (content, route) = match link {
            Link::Leaf(leaf) => (leaves.content(c, leaf, float)?, 0),
            Link::Split(at) => {
                let split = &forest.splits[at as usize];
                let route =
                    (i64::from(distance) << feature_bits | i64::from(split.feature)) << 1 | i64::from(split.is_negated);
                (Scalar::from_f64(float.into(), split.threshold).bits(), route.cast_unsigned())
            }
        };
        if is_packed { words.push(route << 32 | content) } else { words.extend([content, route]) }
    }
    let nodes = from_bits(DType::I64, &[count, words.len() / count], words);
    let starts = (0..=groups).map(|group| trees.partition_point(|tree| tree.target % groups < group) as u64);
    let arguments = [
        x,
        &nodes,
        &from_bits(DType::I32, &[trees.len()], trees.iter().map(|tree| (trees.len() + tree.root) as u64)),
        &from_bits(DType::I32, &[trees.len()], trees.iter().map(|tree| tree.height.into())),
        &trees.iter().fold(0_i64, |tallest, tree| tallest.max(tree.height.into())).into(),
        &from_bits(DType::I32, &[groups + 1], starts),
        &leaves.table(),
        &i64::from(feature_bits).into(),
        &is_sum(aggregate).into(),
    ];
    let name = if import::is_likely_at_most(samples, few_samples(trees.len())) == Some(true) {
        "across_trees"
    } else {
        "across_samples"
    };
    let folded =
        Callee { source: include_str!("walk.py"), name }.call(&arguments, dtype, &dims![samples, groups * width]);
    let folded = folded.index(ix![.., ..targets]);
    Ok(if aggregate == "MAX" { -folded } else { folded })
}
