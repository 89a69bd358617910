//! Shows on a terminal what a command is busy with, once that has taken a while.

use indicatif::{ProgressBar, ProgressStyle};
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

/// Shorter work would only make the line flicker.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

struct Task {
    title: String,
    start: Instant,
    /// From 0 to 1. A single launch cannot tell how far it is.
    share: Option<f64>,
    bar: Option<ProgressBar>,
}

fn current() -> MutexGuard<'static, Option<Task>> {
    static CURRENT: Mutex<Option<Task>> = Mutex::new(None);
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` under a title, and leaves the terminal as it was.
pub fn during<R>(title: impl Into<String>, work: impl FnOnce() -> R) -> R {
    static TICKER: Once = Once::new();
    if !std::io::stderr().is_terminal() {
        return work();
    }
    // Without the thread, nothing is shown.
    TICKER.call_once(|| _ = std::thread::Builder::new().name("progress".into()).spawn(tick));
    *current() = Some(Task { title: title.into(), start: Instant::now(), share: None, bar: None });
    let result = work();
    current().take().and_then(|task| task.bar).iter().for_each(ProgressBar::finish_and_clear);
    result
}

/// Says how far the present work is.
pub fn report(share: f64) {
    current().iter_mut().for_each(|task| task.share = Some(share));
}

/// Prints a line to standard error, above any bar.
pub fn warn(message: &str) {
    let print = || _ = writeln!(std::io::stderr(), "warning: {message}");
    current().as_ref().and_then(|task| task.bar.as_ref()).map_or_else(print, |bar| bar.suspend(print));
}

fn tick() {
    loop {
        std::thread::sleep(TICK);
        let mut current = current();
        let Some(Task { title, start, share, bar }) = current.as_mut().filter(|task| task.start.elapsed() > DELAY)
        else {
            continue;
        };
        let bar = bar
            .get_or_insert_with(|| ProgressBar::new(STEPS).with_message(title.clone()).with_elapsed(start.elapsed()));
        let template =
            if share.is_some() { "{msg} {wide_bar} {percent}% {elapsed}" } else { "{msg} {spinner} {elapsed}" };
        ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
        bar.set_position((share.unwrap_or(0.0) * STEPS as f64) as u64);
        bar.tick();
    }
}
