//! NumPy's spelling of complex numbers.

use super::float;
use lanevm_isa::Scalar;

fn signed(word: String) -> String {
    if word.starts_with('-') { word } else { format!("+{word}") }
}

/// A number of rank 0, as Python prints one.
pub(super) fn lone(real: Scalar, imaginary: Scalar) -> String {
    let [first, second] = [real, imaginary].map(|part| float::lone(part).trim_end_matches(".0").to_owned());
    if real.bits() == 0 { format!("{second}j") } else { format!("({first}{}j)", signed(second)) }
}

/// Words of one width, in which the points of each part line up.
pub(super) fn column(real: &[Scalar], imaginary: &[Scalar]) -> Vec<String> {
    let imaginary: Vec<String> = float::column(imaginary).into_iter().map(signed).collect();
    let width = imaginary.iter().map(String::len).max().unwrap_or(0);
    let join = |(real, imaginary): (String, String)| {
        let (digits, padding) = imaginary.split_at(imaginary.trim_end().len());
        format!("{real}{:>1$}j{padding}", digits, width - padding.len())
    };
    super::column(real).into_iter().zip(imaginary).map(join).collect()
}
