//! What one cell holds, and numbers in the ways that people write them.

use super::quote;
use lanevm_isa::text::parse_literal;
use lanevm_isa::{DType, Type};

/// How spreadsheets, R, pandas and databases spell a missing value, in any letter case but that of sodium, `Na`.
const MISSING: [&str; 9] = ["", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none"];

/// What may part thousands, besides the mark that is not the decimal one. A plain space may as well part two numbers.
const GROUP_MARKS: [char; 5] = ['\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub const BOTH: [Mark; 2] = [Mark::Point, Mark::Comma];

    pub fn symbol(self) -> char {
        ['.', ','][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    Text,
    /// A number that has no point or comma, or a truth value.
    Plain,
    /// A number only with this decimal mark.
    Only(Mark),
    /// A number, such as `1.250`, in which this may be the decimal mark or part thousands.
    Either(Mark),
}

impl Kind {
    pub fn of(cell: &str) -> Kind {
        match Mark::BOTH.map(|mark| Number::parse(cell, mark)) {
            [Some(number), Some(_)] if number.fraction.is_some() => Kind::Either(Mark::Point),
            [Some(_), Some(number)] if number.fraction.is_some() => Kind::Either(Mark::Comma),
            [Some(_), Some(_)] => Kind::Plain,
            [Some(_), None] => Kind::Only(Mark::Point),
            [None, Some(_)] => Kind::Only(Mark::Comma),
            [None, None] if is_missing(cell) => Kind::Missing,
            [None, None] if word(cell).is_some() => Kind::Plain,
            [None, None] => Kind::Text,
        }
    }
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing)) && cell != "Na"
}

pub(super) fn is_number(cell: &str) -> bool {
    !matches!(Kind::of(cell), Kind::Missing | Kind::Text)
}

pub(super) fn is_whole(cell: &str) -> bool {
    Number::parse(cell, Mark::Point).is_some_and(|number| number.is_spelled_whole())
}

pub(super) fn is_text(cell: &str) -> bool {
    Kind::of(cell) == Kind::Text
}

pub(super) fn has_letter(cell: &str) -> bool {
    cell.contains(char::is_alphabetic)
}

/// Whether it is text in which a letter comes before any digit.
pub(super) fn is_word(cell: &str) -> bool {
    cell.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic) && is_text(cell)
}

/// Whether it is text that starts as a date or a time does.
pub(super) fn is_stamp(cell: &str) -> bool {
    let (digits, rest) = split_digits(cell);
    !digits.is_empty() && rest.starts_with(['-', '/', '.', ':']) && is_text(cell)
}

/// Whether it is a spreadsheet's `#DIV/0!` or the like.
pub(super) fn is_error(cell: &str) -> bool {
    cell.starts_with('#') && cell.ends_with(['!', '?'])
}

pub(super) fn truth(cell: &str) -> Option<bool> {
    ["false", "true"].iter().position(|truth| cell.eq_ignore_ascii_case(truth)).map(|position| position == 1)
}

/// The literal for a number that is spelled as a word.
fn word(cell: &str) -> Option<&'static str> {
    let (negative, unsigned) = split_sign(cell);
    let is_infinite = ["inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word));
    truth(cell)
        .map(|truth| ["0", "1"][usize::from(truth)])
        .or(is_infinite.then_some(["inf", "-inf"][usize::from(negative)]))
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with(['-', '−']), text.strip_prefix(['-', '−', '+']).unwrap_or(text))
}

/// The leading digits, and the rest.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// A number in digits.
struct Number<'a> {
    negative: bool,
    /// With the marks that part its thousands.
    whole: &'a str,
    fraction: Option<&'a str>,
    /// Empty, or from the `e` on.
    exponent: &'a str,
}

impl<'a> Number<'a> {
    fn parse(cell: &'a str, mark: Mark) -> Option<Number<'a>> {
        let (negative, unsigned) = split_sign(cell);
        let (first, mut rest) = split_digits(unsigned);
        let group =
            rest.chars().next().filter(|&next| next == [',', '.'][mark as usize] || GROUP_MARKS.contains(&next));
        if let Some(group) = group.filter(|_| (1..=3).contains(&first.len()) && !first.starts_with('0')) {
            while let Some((digits, after)) = rest.strip_prefix(group).map(split_digits) {
                rest = (digits.len() == 3).then_some(after)?;
            }
        }
        let whole = &unsigned[..unsigned.len() - rest.len()];
        let (fraction, exponent) = match rest.strip_prefix(mark.symbol()).map(split_digits) {
            Some((digits, after)) => (Some(digits), after),
            None => (None, rest),
        };
        let power = exponent.strip_prefix(['e', 'E']).map(|power| power.strip_prefix(['-', '+']).unwrap_or(power));
        let is_power = power.map(split_digits).is_some_and(|(digits, after)| !digits.is_empty() && after.is_empty());
        let has_digits = !first.is_empty() || fraction.is_some_and(|digits| !digits.is_empty());
        let is_sound = has_digits && (exponent.is_empty() || (is_power && group.is_none()));
        is_sound.then_some(Number { negative, whole, fraction, exponent })
    }

    fn is_spelled_whole(&self) -> bool {
        self.fraction.is_none() && self.exponent.is_empty()
    }

    /// Replaces `literal` with the number as Rust and the assembler spell it.
    fn spell(&self, literal: &mut String) {
        literal.clear();
        literal.extend(self.negative.then_some('-'));
        literal.extend(self.whole.bytes().filter(u8::is_ascii_digit).map(char::from));
        if let Some(fraction) = self.fraction {
            literal.push('.');
            literal.push_str(fraction);
        }
        literal.push_str(self.exponent);
    }
}

/// Reads cells as one type.
pub(super) struct Parser {
    pub dtype: DType,
    /// Whether the type is a guess. A cell must then be spelled as that type, and an integer must not be rounded.
    by_spelling: bool,
    literal: String,
}

impl Parser {
    pub fn new(dtype: DType, by_spelling: bool) -> Parser {
        Parser { dtype, by_spelling, literal: String::new() }
    }

    /// The bits of the cell's value, or why it has none.
    pub fn bits(&mut self, cell: &str, mark: Mark) -> Result<u64, String> {
        let (ty, number) = (Type::from(self.dtype), Number::parse(cell, mark));
        let is_whole = number.as_ref().is_some_and(Number::is_spelled_whole);
        if self.by_spelling && !ty.is_float() && !(if ty == Type::Bool { truth(cell).is_some() } else { is_whole }) {
            return Err(String::new());
        }
        number.iter().for_each(|number| number.spell(&mut self.literal));
        let literal = match number.map(|_| &self.literal[..]).or_else(|| word(cell)) {
            Some(literal) => literal,
            None if is_number(cell) => {
                return Err(format!("{} is not a number where the decimal mark is `{}`", quote(cell), mark.symbol()));
            }
            None if !is_missing(cell) => return Err(format!("{} is not a number", quote(cell))),
            None if ty.is_float() => "nan",
            None => return Err(format!("the value is missing, and {ty} has no NaN")),
        };
        let is_rounded = |x: f64| format!("{:.0}", x.abs()) != literal.trim_start_matches(['-', '0']);
        let is_long = self.by_spelling && is_whole && ty.is_float() && literal.len() > f64::DIGITS as usize;
        if is_long && literal.parse().is_ok_and(|x| x != 0.0 && is_rounded(x)) {
            return Err(format!("{} would be rounded, as a gap or a fraction makes floats of all", quote(cell)));
        }
        // The assembler's reading is exact for every type, but ten times slower than these.
        let quick = match ty {
            Type::F64 => literal.parse().ok().map(f64::to_bits),
            Type::F32 => literal.parse().ok().map(|value: f32| value.to_bits().into()),
            _ => (literal.parse::<i64>().ok().zip(ty.limits()))
                .and_then(|(value, (least, most))| (least..=most).contains(&value.into()).then_some(value as u64)),
        };
        quick.map_or_else(|| parse_literal(literal, ty).map(|value| value.bits()), Ok)
    }
}

/// The value, unless it is missing, for guesses about a table's layout.
pub(super) fn value(cell: &str, mark: Mark) -> Option<f64> {
    Parser::new(DType::F64, false).bits(cell, mark).ok().map(f64::from_bits).filter(|value| !value.is_nan())
}

/// The same under whichever decimal mark reads it.
pub(super) fn rough_value(cell: &str) -> Option<f64> {
    Mark::BOTH.into_iter().find_map(|mark| value(cell, mark))
}
