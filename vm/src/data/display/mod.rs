//! Prints an array as NumPy's `print` does with its default options.

mod complex;
mod float;

use crate::data::Array;
use lanevm_isa::{Scalar, Type};
use std::fmt;

/// An array with more elements than this shows only the edges of each axis.
const SUMMARY_THRESHOLD: usize = 1000;

/// The entries shown at each end of a summarised axis.
const EDGE: usize = 3;

const LINE_WIDTH: usize = 75;

/// The text of NumPy's `print`: aligned columns, lines of at most 75 characters, at most 8 decimals, and only the edges
/// of an array of more than 1000 elements.
///
/// ```
/// let a = lanevm::Array::from_vec(vec![1.0_f32, 2.5, -3.0, 40.0], [2, 2])?;
/// assert_eq!(a.to_string(), "[[ 1.   2.5]\n [-3.  40. ]]");
/// # Ok::<(), lanevm::Error>(())
/// ```
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _mode = crate::float_mode::Standard::enter();
        if self.is_empty() {
            return f.write_str("[]");
        } else if self.shape().is_empty() {
            let text = match self.dtype().is_complex() {
                true => complex::lone(number(self, 0), number(self, 1)),
                false => lone(number(self, 0)),
            };
            return f.write_str(&text);
        }
        let summarise = self.len() > SUMMARY_THRESHOLD;
        let positions = self.shape().iter().fold(vec![0], |starts, &size| {
            let rows = starts.into_iter();
            rows.flat_map(|row| shown(size, summarise).flatten().map(move |index| row * size + index)).collect()
        });
        let values =
            |parts, part| Vec::from_iter(positions.iter().map(|position| number(self, position * parts + part)));
        let words = if self.dtype().is_complex() {
            complex::column(&values(2, 0), &values(2, 1))
        } else {
            column(&values(1, 0))
        };
        Layout { shape: self.shape(), summarise, words: words.into_iter() }.axis(0, f)
    }
}

/// An element, where the parts of a complex number count as two.
fn number(array: &Array, position: usize) -> Scalar {
    let (size, mut word) = (array.dtype().real().size(), [0; 8]);
    word[..size].copy_from_slice(&array.as_bytes()[position * size..][..size]);
    Scalar::from_bits(array.dtype().into(), u64::from_ne_bytes(word))
}

/// The indices shown along an axis, with `None` for the gap between its edges.
fn shown(size: usize, summarise: bool) -> impl Iterator<Item = Option<usize>> {
    let (head, tail) = if summarise && size > 2 * EDGE { (EDGE, size - EDGE) } else { (size, size) };
    (0..head).map(Some).chain((head < tail).then_some(None)).chain((tail..size).map(Some))
}

fn lone(value: Scalar) -> String {
    match value.ty() {
        Type::Bool => if value.bits() == 0 { "False" } else { "True" }.into(),
        ty if ty.is_integer() => value.to_i128().to_string(),
        _ => float::lone(value),
    }
}

/// Words of one width for `values`, of which there is at least one.
fn column(values: &[Scalar]) -> Vec<String> {
    let ty = values[0].ty();
    let words = if ty.limits().is_some() { values.iter().copied().map(lone).collect() } else { float::column(values) };
    let width = if ty == Type::Bool { "False".len() } else { words.iter().map(String::len).max().unwrap_or(0) };
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

struct Layout<'a> {
    shape: &'a [usize],
    summarise: bool,
    /// One for each element shown, in row-major order.
    words: std::vec::IntoIter<String>,
}

impl Layout<'_> {
    fn axis(&mut self, axis: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inner_axes = self.shape.len() - axis - 1;
        if inner_axes == 0 {
            return self.row(f);
        }
        f.write_str("[")?;
        for index in shown(self.shape[axis], self.summarise) {
            if index != Some(0) {
                write!(f, "{}{}", "\n".repeat(inner_axes), " ".repeat(axis + 1))?;
            }
            match index {
                Some(_) => self.axis(axis + 1, f)?,
                None => f.write_str("...")?,
            }
        }
        f.write_str("]")
    }

    fn row(&mut self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rank = self.shape.len();
        // Each axis takes a column on either side, for its brackets.
        let room = LINE_WIDTH.saturating_sub(2 * rank);
        let mut line = String::new();
        f.write_str("[")?;
        for index in shown(self.shape[rank - 1], self.summarise) {
            let word = index.and_then(|_| self.words.next()).unwrap_or_else(|| "...".into());
            if !line.is_empty() && line.len() + 1 + word.len() > room {
                write!(f, "{}\n{}", line.trim_end(), " ".repeat(rank))?;
                line.clear();
            } else if !line.is_empty() {
                line.push(' ');
            }
            line += &word;
        }
        write!(f, "{line}]")
    }
}
