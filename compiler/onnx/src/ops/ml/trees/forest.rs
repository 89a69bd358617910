//! Decision trees in which every test has one form: whether a feature, or its negative, is at most a threshold.
//!
//! A NaN fails that test. So a split that sends missing values the way of the small ones tests the negative, and has its
//! branches exchanged. A test for equality or for a set becomes a binary search of such tests.

use lanevm_isa::DType;

/// Where a branch leads: a position among the splits, or among the leaves.
#[derive(Clone, Copy)]
pub(super) enum Link {
    Split(u32),
    Leaf(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Split {
    pub feature: u32,
    pub is_negated: bool,
    /// A value of the features' type.
    pub threshold: f64,
    /// For a test that fails, and for one that holds.
    pub next: [Link; 2],
}

/// The tests that a file may have, in the order of their codes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    Member,
}

/// A split as a file has it.
pub(super) struct Test<'a> {
    pub mode: Mode,
    pub feature: u32,
    /// One, or else the members of the set.
    pub values: &'a [f64],
    pub holds_for_missing: bool,
    /// As in a [`Split`].
    pub next: [Link; 2],
}

pub(super) struct Forest {
    /// That of the features: `f32` or `f64`.
    pub dtype: DType,
    pub roots: Vec<Link>,
    /// Several branches may lead to one split. Nothing here rules out a cycle.
    pub splits: Vec<Split>,
    /// Where each leaf's weights start, and where the last one's end.
    pub leaves: Vec<u32>,
    /// Each with its target first.
    pub weights: Vec<(i64, f64)>,
}

impl Forest {
    /// A forest with room for `count` tests, each of which must be [set](Self::set).
    pub fn new(dtype: DType, count: usize) -> Forest {
        let unset = Split { feature: 0, is_negated: false, threshold: 0.0, next: [Link::Leaf(0); 2] };
        Forest { dtype, roots: Vec::new(), splits: vec![unset; count], leaves: Vec::new(), weights: Vec::new() }
    }

    pub fn weights_of(&self, leaf: u32) -> &[(i64, f64)] {
        &self.weights[self.leaves[leaf as usize] as usize..self.leaves[leaf as usize + 1] as usize]
    }

    /// ONNX Runtime reads only these where there is one target. The exports that give a sample's leaf rely on that.
    pub fn keep_first_weights(&mut self) {
        let all = std::mem::take(&mut self.weights);
        let mut start = 0;
        for end in &mut self.leaves {
            self.weights.extend(all[start..*end as usize].first());
            start = std::mem::replace(end, self.weights.len() as u32) as usize;
        }
    }

    pub fn set(&mut self, position: usize, test: &Test) {
        let &Test { mode, feature, values, holds_for_missing, next: [no, yes] } = test;
        self.splits[position] = match mode {
            Mode::Equal | Mode::Member | Mode::Unequal => {
                let mut members: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
                members.sort_by(f64::total_cmp);
                let next = if mode == Mode::Unequal { [yes, no] } else { [no, yes] };
                self.search(feature, &members, next, holds_for_missing && mode != Mode::Unequal)
            }
            _ if values[0].is_nan() => self.search(feature, &[], [no, yes], holds_for_missing),
            _ => {
                let (is_negated, is_strict) =
                    (matches!(mode, Mode::AtLeast | Mode::Above), matches!(mode, Mode::Below | Mode::Above));
                match holds_for_missing {
                    true => self.compare(feature, !is_negated, !is_strict, values[0], [yes, no]),
                    false => self.compare(feature, is_negated, is_strict, values[0], [no, yes]),
                }
            }
        };
    }

    /// The split for `feature <= value`, or `>=` if it `is_negated`, and without equality if it `is_strict`.
    fn compare(&self, feature: u32, is_negated: bool, is_strict: bool, value: f64, next: [Link; 2]) -> Split {
        let limit = if is_negated { -value } else { value };
        let (nearest, lower) = match self.dtype {
            DType::F64 => (limit, limit.next_down()),
            _ => (f64::from(limit as f32), f64::from((limit as f32).next_down())),
        };
        let passes = |threshold: f64| threshold < limit || (threshold == limit && !is_strict);
        let threshold = [nearest, lower].into_iter().find(|&own| passes(own)).unwrap_or(f64::NAN);
        Split { feature, is_negated, threshold, next }
    }

    fn add(&mut self, split: Split) -> Link {
        self.splits.push(split);
        Link::Split(self.splits.len() as u32 - 1)
    }

    /// The first split of a search among `members`, which are in order.
    fn search(&mut self, feature: u32, members: &[f64], next @ [no, yes]: [Link; 2], takes_missing: bool) -> Split {
        let (lower, upper) = members.split_at(members.len().div_ceil(2));
        let Some(&middle) = lower.last() else {
            return self.compare(feature, false, false, f64::INFINITY, [if takes_missing { yes } else { no }, no]);
        };
        let below = match lower {
            [_] => self.compare(feature, true, false, middle, next),
            _ => self.search(feature, lower, next, false),
        };
        let above = (takes_missing || !upper.is_empty()).then(|| self.search(feature, upper, next, takes_missing));
        let next = [above.map_or(no, |above| self.add(above)), self.add(below)];
        self.compare(feature, false, false, middle, next)
    }
}
