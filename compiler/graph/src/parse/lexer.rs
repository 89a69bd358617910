//! Splits an expression or a file into Python's tokens.

use super::fault::{Fault, Outcome};
use crate::GraphError;
use std::borrow::Cow;
use std::ops::Range;

/// Longer spellings come before their prefixes.
const SYMBOLS: [&str; 49] = [
    "...", "->", ":=", "**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=", "*=", "/=", "%=", "@=", "&=", "|=", "^=", "+", "-", "*", "/", "%", "@", "&", "|", "^", "~", "<", ">", "=",
    "(", ")", "[", "]", "{", "}", ",", ".", ":", "!",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind<'a> {
    /// Without the backticks around it, if it has any. Those inside it are still doubled.
    Name(&'a str),
    Integer(i128),
    /// An integer of more than 128 bits, as the nearest float.
    Long(f64),
    Float(f64),
    Imaginary(f64),
    /// What stands between the quotes, with its escapes.
    Text(&'a str),
    /// The same of an f-string.
    Formatted(&'a str),
    Symbol(&'static str),
    /// `;`, or a line break outside brackets.
    Separator,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind<'a>,
    pub span: Range<usize>,
}

/// The [`tokens`] of an expression.
pub(super) fn tokenise(source: &str) -> Result<Vec<Token<'_>>, GraphError> {
    tokens(source).map_err(|fault| fault.error.at(source, fault.span))
}

/// The tokens of `source`; the last is [`Kind::End`].
pub(super) fn tokens(source: &str) -> Outcome<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let (mut start, mut brackets) = (0, 0_usize);
    while let Some(first) = source[start..].chars().next() {
        crate::error::check_stop()?;
        let rest = &source[start..];
        let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let fail = |len: usize, message: String| Fault::new(start..start + len, message);
        let (kind, len) = match first {
            '#' => (None, run(|c| c != '\n')),
            '\\' if let Some(ending) = ["\\\n", "\\\r\n"].iter().find(|&s| rest.starts_with(s)) => (None, ending.len()),
            ';' => (Some(Kind::Separator), 1),
            '\n' if brackets == 0 => (Some(Kind::Separator), 1),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            _ if let Some(prefix) = string_prefix(rest) => {
                let is_formatted = prefix.contains(['f', 'F']);
                let quoted = quoted_text(&rest[prefix.len()..], is_formatted);
                let (text, len) = quoted.ok_or_else(|| fail(1, "this string is never closed".into()))?;
                (Some(if is_formatted { Kind::Formatted(text) } else { Kind::Text(text) }), prefix.len() + len)
            }
            '`' => {
                let len = quoted_len(rest).ok_or_else(|| fail(1, "this name is never closed by a backtick".into()))?;
                if len == 2 {
                    return Err(fail(len, "a name cannot be empty".into()));
                }
                (Some(Kind::Name(&rest[1..len - 1])), len)
            }
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                let len = number_len(rest);
                (Some(number(&rest[..len]).map_err(|message| fail(len, message))?), len)
            }
            _ if first.is_alphabetic() || first == '_' => {
                let len = run(|c| c.is_alphanumeric() || c == '_');
                (Some(Kind::Name(&rest[..len])), len)
            }
            _ => {
                let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
                let symbol = symbol.ok_or_else(|| fail(first.len_utf8(), format!("unexpected character {first:?}")))?;
                match first {
                    '(' | '[' | '{' => brackets += 1,
                    ')' | ']' | '}' => brackets = brackets.saturating_sub(1),
                    _ => {}
                }
                (Some(Kind::Symbol(symbol)), symbol.len())
            }
        };
        tokens.extend(kind.map(|kind| Token { kind, span: start..start + len }));
        start += len;
    }
    let end = source.trim_end().len();
    tokens.push(Token { kind: Kind::End, span: end..end });
    Ok(tokens)
}

/// The letters before the opening quote, if `text` starts with a string.
fn string_prefix(text: &str) -> Option<&str> {
    let letters = text.bytes().take(3).position(|byte| !b"rbufRBUF".contains(&byte))?;
    text[letters..].starts_with(['"', '\'']).then(|| &text[..letters])
}

/// The contents of the string that opens `text`, and its length with the quotes, if it closes.
fn quoted_text(text: &str, is_formatted: bool) -> Option<(&str, usize)> {
    let bytes = text.as_bytes();
    let quotes = if bytes.starts_with(&[bytes[0]; 3]) { 3 } else { 1 };
    // The fields of an f-string may hold strings in the same quotes.
    let (mut at, mut fields) = (quotes, 0_usize);
    while fields > 0 || !bytes.get(at..)?.starts_with(&bytes[..quotes]) {
        match *bytes.get(at)? {
            b'\\' => at += 1,
            b'\n' if quotes == 1 && fields == 0 => return None,
            b'{' if fields == 0 && bytes.get(at + 1) == Some(&b'{') => at += 1,
            b'{' if is_formatted => fields += 1,
            b'}' => fields = fields.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    Some((&text[quotes..at], at + quotes))
}

/// The length, with both backticks, of the name that opens `text`, if it closes before any control character.
fn quoted_len(text: &str) -> Option<usize> {
    let mut len = 0;
    while text[len..].starts_with('`') {
        len += 1 + text[len + 1..].find(|c: char| c == '`' || c.is_control())?;
        len += text[len..].starts_with('`').then_some(1)?;
    }
    Some(len)
}

/// The name that a [`Kind::Name`] spells.
pub(super) fn unescaped(name: &str) -> Cow<'_, str> {
    if name.contains('`') { name.replace("``", "`").into() } else { name.into() }
}

/// The length of what was meant as one number, well formed or not.
fn number_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let hexadecimal = matches!(bytes, [b'0', b'x' | b'X', ..]);
    let belongs = |at: usize| match bytes[at] {
        b'+' | b'-' => !hexadecimal && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
        // A second point that a letter follows begins an attribute, as in `0.5.real`.
        b'.' => !bytes[..at].contains(&b'.') || !bytes.get(at + 1).is_some_and(u8::is_ascii_alphabetic),
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    (1..bytes.len()).find(|&at| !belongs(at)).unwrap_or(bytes.len())
}

fn number(text: &str) -> Result<Kind<'static>, String> {
    let plain = text.replace('_', "").to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| plain.starts_with(prefix));
    let (digits, radix) = prefixed.map_or((&plain[..], 10), |(_, radix)| (&plain[2..], radix));
    if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
        let near = digits.parse().ok().filter(|_| radix == 10).map(Kind::Long);
        let too_large = || "the integer needs more than 128 bits; write it in decimal".into();
        return i128::from_str_radix(digits, radix).ok().map(Kind::Integer).or(near).ok_or_else(too_large);
    }
    let value = match plain.strip_suffix('j') {
        Some(size) => size.parse().map(Kind::Imaginary),
        None => plain.parse().map(Kind::Float),
    };
    value.map_err(|_| format!("`{text}` is not a number"))
}
