//! Lays a report out as text: the program on the left, and the notes on the right.

use super::Report;
use super::gather::clearing;
use std::fmt;

/// The notes of a longer statement than this start on the next line.
const MAX_WIDTH: usize = 48;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.statements.iter().map(|row| row.place.line.to_string().len()).max().unwrap_or(0);
        let signature = self.signature.iter().map(|argument| {
            (argument.text.clone(), argument.cleared.map(|cleared| clearing(cleared).into()).into_iter().collect())
        });
        let statements = self.statements.iter().map(|row| {
            (format!("{:digits$}  {}{}", row.place.line, "  ".repeat(row.depth), row.place.text), row.notes.clone())
        });
        let sections: [Vec<(String, Vec<String>)>; 2] = [signature.collect(), statements.collect()];
        let widths = sections.iter().flatten().map(|(left, _)| left.chars().count());
        let width = widths.filter(|&width| width <= MAX_WIDTH).max().unwrap_or(MAX_WIDTH);

        write!(f, "{}, on the {} engine", self.program, self.engine)?;
        for section in sections.iter().filter(|section| !section.is_empty()) {
            f.write_str("\n")?;
            for (left, notes) in section {
                write!(f, "\n{left}")?;
                let mut gap = width.checked_sub(left.chars().count());
                for note in notes {
                    match gap.take() {
                        Some(gap) => write!(f, "{:gap$}  {note}", "")?,
                        None => write!(f, "\n{:width$}  {note}", "")?,
                    }
                }
            }
        }
        if !self.steps.is_empty() {
            f.write_str("\n\nsteps")?;
        }
        for step in &self.steps {
            write!(f, "\n{:digits$}  {}", step.line, step.text)?;
            step.reason.iter().try_for_each(|reason| write!(f, ": not legal, since {reason}"))?;
        }
        Ok(())
    }
}
