//! Reads an array from text: a number, or nested lists of numbers.

use super::Array;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::float_mode;
use lanevm_isa::text::parse_literal;
use lanevm_isa::{DType, Type};
use std::str::FromStr;

/// NumPy's limit on the rank.
pub(crate) const MAX_AXES: usize = 64;

impl Array {
    /// Reads a number, or nested lists such as `[[1, 2], [3, 4]]`, as the given type. Integers are read exactly, and
    /// floats are rounded once. `nan`, `inf`, `true` and `false` may have any letter case. A complex number is written
    /// as in Python, without spaces: `2j`, `1-2j` or `(1-2j)`.
    ///
    /// ```
    /// use lanevm::{Array, DType};
    ///
    /// let a = Array::parse("[[1, 2, 3], [4, 5, 6]]", DType::U8)?;
    /// assert_eq!(a.shape(), [2, 3]);
    /// assert_eq!("[1, 2.5]".parse::<Array>()?.dtype(), DType::F64);
    /// # Ok::<(), lanevm::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the text is malformed, the lists are ragged, or an integer type cannot hold a value exactly.
    pub fn parse(text: &str, dtype: DType) -> Result<Array> {
        Lists::read(text)?.into_array(dtype)
    }
}

/// As [`Array::parse`], with the type that the spelling suggests: `bool`, `i64`, `u64` for integers that need it,
/// `f64` if the list is empty or any number is spelled as a float, or `c128` if any has an imaginary part.
impl FromStr for Array {
    type Err = Error;

    fn from_str(text: &str) -> Result<Array> {
        let mut lists = Lists::read(text)?;
        let truth = |word: &str| ["false", "true"].iter().position(|truth| word.eq_ignore_ascii_case(truth));
        if !lists.words.is_empty() && lists.words.iter().all(|word| truth(word).is_some()) {
            return lists.into_array(DType::Bool);
        }
        lists.words.iter_mut().for_each(|word| *word = truth(word).map_or(*word, |truth| ["0", "1"][truth]));
        let all_fit = |ty| lists.words.iter().all(|word| parse_literal(word, ty).is_ok());
        let dtype = if lists.words.iter().any(|word| complex_parts(word).is_some()) {
            DType::C128
        } else if lists.words.is_empty() || !lists.words.iter().all(|word| is_spelled_as_integer(word)) {
            DType::F64
        } else if !all_fit(Type::I64) && all_fit(Type::U64) {
            DType::U64
        } else {
            DType::I64
        };
        lists.into_array(dtype)
    }
}

fn is_spelled_as_integer(word: &str) -> bool {
    let digits = word.trim_start_matches(['-', '+']);
    digits.starts_with("0x") || digits.starts_with("0X") || digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// The real and the imaginary part, if `word` has the latter.
fn complex_parts(word: &str) -> Option<[&str; 2]> {
    let word =
        word.strip_prefix('(').and_then(|word| word.strip_suffix(')')).unwrap_or(word).strip_suffix(['j', 'J'])?;
    let mut signs = word.rmatch_indices(['+', '-']).map(|sign| sign.0);
    let split = signs.find(|&at| at > 0 && !word[..at].ends_with(['e', 'E']));
    Some(split.map_or(["0", word], |at| [&word[..at], &word[at..]]))
}

struct Lists<'a> {
    text: &'a str,
    /// What is still to be read, without leading space.
    rest: &'a str,
    /// By depth, the length of the first list that has ended there.
    sizes: Vec<Option<usize>>,
    words: Vec<&'a str>,
}

impl<'a> Lists<'a> {
    fn read(text: &'a str) -> Result<Lists<'a>> {
        let rank = text.chars().filter(|c| !c.is_whitespace()).take_while(|&c| c == '[').count();
        if rank > MAX_AXES {
            fail!(Shape, "the lists are nested more than {MAX_AXES} deep");
        }
        let mut lists = Lists { text, rest: text.trim_start(), sizes: vec![None; rank], words: Vec::new() };
        lists.item(0)?;
        if lists.rest.is_empty() { Ok(lists) } else { Err(lists.expected("the end")) }
    }

    fn column(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].chars().count() + 1
    }

    fn expected(&self, what: &str) -> Error {
        let message = match self.rest.chars().next() {
            Some(found) => format!("expected {what} at character {}, but found `{found}`", self.column()),
            None => format!("expected {what}, but the text ends"),
        };
        Error::new(ErrorKind::Argument, message)
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn item(&mut self, depth: usize) -> Result<()> {
        let end = self.rest.find(|c: char| c.is_whitespace() || "[],".contains(c)).unwrap_or(self.rest.len());
        let is_list = self.rest.starts_with('[');
        if end == 0 && !is_list {
            return Err(self.expected("a number or a list"));
        } else if is_list != (depth < self.sizes.len()) {
            fail!(Shape, "the list is ragged: numbers and lists are mixed, at character {}", self.column());
        } else if is_list {
            return self.list(depth);
        }
        self.words.push(&self.rest[..end]);
        self.rest = self.rest[end..].trim_start();
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<()> {
        let (start, mut len) = (self.rest, 0);
        self.eat('[');
        while !self.eat(']') {
            self.item(depth + 1)?;
            len += 1;
            if !self.eat(',') && !self.rest.starts_with(']') {
                return Err(self.expected("`,` or `]`"));
            }
        }
        let first = *self.sizes[depth].get_or_insert(len);
        if len != first {
            self.rest = start;
            fail!(Shape, "the list is ragged: the row at character {} has length {len}, not {first}", self.column());
        }
        Ok(())
    }

    fn into_array(self, dtype: DType) -> Result<Array> {
        let _mode = float_mode::Standard::enter();
        let mut bytes = Vec::new();
        let parts = self.words.into_iter().flat_map(|word| match dtype.is_complex() {
            true => complex_parts(word).unwrap_or([word, "0"]).map(Some),
            false => [Some(word), None],
        });
        for word in parts.flatten() {
            // JSON writers spell infinity out.
            let is_infinity = word.trim_start_matches(['-', '+']).eq_ignore_ascii_case("infinity");
            let word = if is_infinity { &word[..word.len() - "inity".len()] } else { word };
            let value = parse_literal(word, dtype.into()).map_err(|cause| Error::new(ErrorKind::Type, cause))?;
            bytes.extend_from_slice(&value.bits().to_ne_bytes()[..dtype.real().size()]);
        }
        Array::from_bytes(dtype, self.sizes.into_iter().flatten().collect::<Vec<_>>(), &bytes)
    }
}
