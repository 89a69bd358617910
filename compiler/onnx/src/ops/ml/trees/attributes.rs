//! Reads a forest from a node's parallel lists.

use super::forest::{Forest, Link, Mode, Test};
use crate::error::{Result, ensure, error, fail};
use crate::file::proto::Kind;
use crate::ops::Call;
use crate::ops::ml::{floats, integers, stored};
use lanevm_isa::{DType, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

/// In the order of their codes.
const MODES: [(&str, Mode); 7] = [
    ("BRANCH_LEQ", Mode::AtMost),
    ("BRANCH_LT", Mode::Below),
    ("BRANCH_GTE", Mode::AtLeast),
    ("BRANCH_GT", Mode::Above),
    ("BRANCH_EQ", Mode::Equal),
    ("BRANCH_NEQ", Mode::Unequal),
    ("BRANCH_MEMBER", Mode::Member),
];

/// The most elements of a list. The splits that sets expand to must still have positions of 31 bits.
const MAX_LIST: usize = 1 << 28;

/// The elements of the tensor `name`, which is empty if the node lacks it.
fn tensor(c: &Call, name: &str) -> Result<Vec<f64>> {
    Ok(stored(c, name)?.map_or_else(Vec::new, |found| found.1.map(Scalar::to_f64).collect()))
}

/// The list `name`, or the tensor that stands for it in double precision.
pub(super) fn reals(c: &Call, name: &str) -> Result<Vec<f64>> {
    let mut values = tensor(c, &format!("{name}_as_tensor"))?;
    ensure!(values.is_empty() || floats(c, name)?.is_empty(), Invalid, "it has both `{name}` and `{name}_as_tensor`");
    values.extend(floats(c, name)?.iter().copied().map(f64::from));
    Ok(values)
}

fn check_length(name: &str, length: usize, count: usize) -> Result<()> {
    ensure!(length == count, Invalid, "`{name}` has {length} elements, but the lists beside it have {count}");
    ensure!(length <= MAX_LIST, Unsupported, "`{name}` has more than {MAX_LIST} elements");
    Ok(())
}

/// The lists `PREFIX_NAME`, each of which has `count` elements.
fn lists<'a, const N: usize>(c: &Call<'a>, prefix: &str, names: [&str; N], count: usize) -> Result<[&'a [i64]; N]> {
    let mut all = [&[][..]; N];
    for (list, name) in all.iter_mut().zip(names.map(|name| format!("{prefix}_{name}"))) {
        *list = integers(c, &name)?;
        check_length(&name, list.len(), count)?;
    }
    Ok(all)
}

/// Whether a missing value passes the test of each of `count` nodes.
fn missing_passes<'a>(c: &Call<'a>, count: usize) -> Result<impl Fn(usize) -> bool + use<'a>> {
    let flags = integers(c, "nodes_missing_value_tracks_true")?;
    check_length("nodes_missing_value_tracks_true", flags.len(), if flags.is_empty() { 0 } else { count })?;
    Ok(move |node: usize| flags.get(node).is_some_and(|&flag| flag != 0))
}

fn feature(id: i64) -> Result<u32> {
    id.try_into().map_err(|_| error!(Invalid, "there is no feature {id}"))
}

/// The forest of a `TreeEnsemble`, whose branches give positions in its lists.
pub(super) fn by_position(c: &Call, dtype: DType) -> Result<Forest> {
    let (modes, values, weights) = (tensor(c, "nodes_modes")?, tensor(c, "nodes_splits")?, tensor(c, "leaf_weights")?);
    let names = ["featureids", "falsenodeids", "truenodeids", "falseleafs", "trueleafs"];
    let [features, no, yes, no_is_leaf, yes_is_leaf] = lists(c, "nodes", names, modes.len())?;
    check_length("nodes_splits", values.len(), modes.len())?;
    let ([targets], passes) = (lists(c, "leaf", ["targetids"], weights.len())?, missing_passes(c, modes.len())?);
    let link = |position: i64, is_leaf: bool| match is_leaf {
        true if (position as usize) < weights.len() => Ok(Link::Leaf(position as u32)),
        false if (position as usize) < modes.len() => Ok(Link::Split(position as u32)),
        _ => fail!(Invalid, "there is no {} {position}", if is_leaf { "leaf" } else { "node" }),
    };
    let members = tensor(c, "membership_values")?;
    check_length("membership_values", members.len(), members.len())?;
    let (mut sets, mut forest) = (members.split(|member| member.is_nan()), Forest::new(dtype, modes.len()));
    for (at, &code) in modes.iter().enumerate() {
        let mode = MODES.get(code as usize).ok_or_else(|| error!(Invalid, "there is no mode {code}"))?.1;
        let values = if mode == Mode::Member { sets.next() } else { Some(&values[at..=at]) };
        let values = values.ok_or_else(|| error!(Invalid, "`membership_values` lacks the set of node {at}"))?;
        let next = [link(no[at], no_is_leaf[at] != 0)?, link(yes[at], yes_is_leaf[at] != 0)?];
        forest.set(at, &Test { mode, feature: feature(features[at])?, values, holds_for_missing: passes(at), next });
    }
    forest.roots = integers(c, "tree_roots")?.iter().map(|&root| link(root, false)).collect::<Result<_>>()?;
    forest.leaves = (0..=weights.len() as u32).collect();
    forest.weights = targets.iter().copied().zip(weights).collect();
    Ok(forest)
}

/// Finds nodes by the id of their tree and their own.
struct Ids<'a> {
    trees: &'a [i64],
    nodes: &'a [i64],
    /// The position of each tree's first node.
    firsts: FxHashMap<i64, usize>,
    /// Made only if some tree does not list its nodes in the order of their ids.
    all: OnceCell<FxHashMap<(i64, i64), usize>>,
}

impl Ids<'_> {
    fn position(&self, tree: i64, node: i64) -> Result<usize> {
        let guess = self.firsts.get(&tree).map(|first| first.wrapping_add(node as usize));
        let guess = guess.filter(|&at| self.trees.get(at) == Some(&tree) && self.nodes[at] == node);
        let all =
            || self.all.get_or_init(|| self.trees.iter().copied().zip(self.nodes.iter().copied()).zip(0..).collect());
        let found = guess.or_else(|| all().get(&(tree, node)).copied());
        found.ok_or_else(|| error!(Invalid, "tree {tree} has no node {node}"))
    }
}

/// The forest of a classifier or a regressor, whose branches give ids. The names of its lists of weights start with
/// `prefix`. A tree's root is the first of its nodes.
pub(super) fn by_id(c: &Call, prefix: &str, dtype: DType) -> Result<Forest> {
    let modes = c.attribute("nodes_modes", Kind::Strings)?.map_or(&[][..], |found| &found.texts);
    let names = ["treeids", "nodeids", "featureids", "falsenodeids", "truenodeids"];
    let [trees, nodes, features, no, yes] = lists(c, "nodes", names, modes.len())?;
    let (values, passes) = (reals(c, "nodes_values")?, missing_passes(c, modes.len())?);
    check_length("nodes_values", values.len(), modes.len())?;

    let (mut splits, mut leaves) = (0.., 0..);
    let link =
        |mode: &Vec<u8>| if mode == b"LEAF" { leaves.next().map(Link::Leaf) } else { splits.next().map(Link::Split) };
    let links: Vec<Link> = modes.iter().filter_map(link).collect();
    let (mut forest, mut seen) = (Forest::new(dtype, splits.start as usize), FxHashSet::default());
    let firsts = (0..trees.len()).filter(|&at| (at == 0 || trees[at] != trees[at - 1]) && seen.insert(trees[at]));
    let firsts = firsts.inspect(|&at| forest.roots.push(links[at])).map(|at| (trees[at], at)).collect();
    let ids = Ids { trees, nodes, firsts, all: OnceCell::new() };
    for (at, name) in modes.iter().enumerate() {
        let Link::Split(position) = links[at] else { continue };
        let Some(&(_, mode)) = MODES.iter().find(|own| own.0.as_bytes() == name && own.1 != Mode::Member) else {
            fail!(Invalid, "there is no mode `{}`", String::from_utf8_lossy(name));
        };
        let next = [links[ids.position(trees[at], no[at])?], links[ids.position(trees[at], yes[at])?]];
        let (feature, values) = (feature(features[at])?, &values[at..=at]);
        forest.set(position as usize, &Test { mode, feature, values, holds_for_missing: passes(at), next });
    }

    let weights = reals(c, &format!("{prefix}_weights"))?;
    let [trees, nodes, targets] = lists(c, prefix, ["treeids", "nodeids", "ids"], weights.len())?;
    // Old exporters give weights to splits too, which count for nothing.
    let mut owned: Vec<(u32, u32)> = Vec::with_capacity(weights.len());
    for at in 0..weights.len() {
        if let Link::Leaf(leaf) = links[ids.position(trees[at], nodes[at])?] {
            owned.push((leaf, at as u32));
        }
    }
    owned.sort_unstable();
    forest.leaves = vec![0; leaves.start as usize + 1];
    owned.iter().for_each(|own| forest.leaves[own.0 as usize + 1] += 1);
    (1..forest.leaves.len()).for_each(|leaf| forest.leaves[leaf] += forest.leaves[leaf - 1]);
    forest.weights = owned.iter().map(|own| (targets[own.1 as usize], weights[own.1 as usize])).collect();
    Ok(forest)
}
