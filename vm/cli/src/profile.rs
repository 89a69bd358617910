//! The table of `--profile`.

use lanevm::Timing;
use std::fmt::Write;
use std::time::Duration;

/// The least time of each part of a program, over some launches.
#[derive(Default)]
pub struct Profile(Vec<Timing>);

impl Profile {
    pub fn add(&mut self, launch: Vec<Timing>) {
        if self.0.is_empty() {
            self.0 = launch;
        } else {
            self.0
                .iter_mut()
                .zip(launch)
                .filter(|(best, new)| new.time() < best.time())
                .for_each(|(best, new)| *best = new);
        }
    }

    pub fn table(&self) -> String {
        let total: Duration = self.0.iter().map(Timing::time).sum();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let mut text = format!("{:>7} {:>12} {:>6}  nodes\n", "line", "microseconds", "share");
        for part in &self.0 {
            let (time, nodes) = (micros(part.time()), part.nodes().collect::<Vec<&str>>().join(", "));
            let row = format!("{:7} {time:12.1} {:5.1}%  {nodes}", part.line(), 100.0 * time / micros(total).max(1e-3));
            _ = writeln!(text, "{}", row.trim_end());
        }
        text + &format!("{:>7} {:12.1}", "total", micros(total))
    }
}
