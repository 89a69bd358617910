//! Stable sorting that shares its code. The standard library's takes 5 to 10 KB for each type and closure.

use std::cmp::Ordering;

/// Up to this length the standard library also sorts by insertion.
const SHORT: usize = 20;

/// Sorts `items` by `compare`, and keeps equal ones in their order.
pub fn by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    if items.len() <= SHORT {
        for end in 1..items.len() {
            let mut at = end;
            while at > 0 && compare(&items[at], &items[at - 1]).is_lt() {
                items.swap(at, at - 1);
                at -= 1;
            }
        }
    } else {
        for (to, from) in swaps(items.len(), &|a, b| compare(&items[a], &items[b])).into_iter().enumerate() {
            items.swap(to, from);
        }
    }
}

/// Sorts `items` by `key`, and keeps equal ones in their order.
pub fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    by(items, |a, b| key(a).cmp(&key(b)));
}

/// Sorts `items` from the least up.
pub fn ascending<T: Ord>(items: &mut [T]) {
    by(items, T::cmp);
}

/// For each position in turn, the one to swap it with so that the items end up sorted.
#[inline(never)]
fn swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut sources: Vec<usize> = (0..len).collect();
    sources.sort_by(|&a, &b| compare(a, b));
    // Where each item lies now, and which item lies at each position.
    let (mut places, mut items): (Vec<usize>, Vec<usize>) = (0..len).map(|at| (at, at)).unzip();
    for (to, source) in sources.iter_mut().enumerate() {
        *source = places[*source];
        (places[items[to]], items[*source]) = (*source, items[to]);
    }
    sources
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_order_is_that_of_a_stable_sort() {
        let mut random = fastrand::Rng::with_seed(0);
        for len in (0..60).chain([1000]) {
            let mut items: Vec<(u8, usize)> = (0..len).map(|position| (random.u8(..16), position)).collect();
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            super::by_key(&mut items, |item| item.0);
            assert_eq!(items, expected);
        }
    }
}
