//! Shares the functions of a large program out among threads.

use parking_lot::Mutex;
use std::thread;

/// Starting a thread costs about as much as compiling a small function, so a kernel of a few starts none.
const LEAST_PER_THREAD: usize = 8;

/// `work` of each item, in order, on up to `threads` threads with this one. If the system refuses one, the rest do more.
/// Each thread has an `S` of its own.
pub(crate) fn map<T: Send, S: Default, R: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T, &mut S) -> R + Sync,
) -> Vec<R> {
    let threads = threads.min(items.len() / LEAST_PER_THREAD);
    if threads <= 1 {
        let mut own = S::default();
        return items.into_iter().map(|item| work(item, &mut own)).collect();
    }
    let (queue, done) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let take_turns = || {
        let mut own = S::default();
        for (position, item) in std::iter::from_fn(|| queue.lock().next()) {
            let result = work(item, &mut own);
            done.lock().push((position, result));
        }
    };
    thread::scope(|scope| {
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, take_turns)));
        take_turns();
    });
    let mut done = done.into_inner();
    done.sort_unstable_by_key(|entry| entry.0);
    done.into_iter().map(|entry| entry.1).collect()
}
