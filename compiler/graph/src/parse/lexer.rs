//! Splits an expression into Python's tokens.

use crate::GraphError;
use std::borrow::Cow;
use std::ops::Range;

/// Longer spellings come before their prefixes.
const SYMBOLS: [&str; 45] = [
    "...", "**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=",
    "/=", "%=", "@=", "&=", "|=", "^=", "+", "-", "*", "/", "%", "@", "&", "|", "^", "~", "<", ">", "=", "(", ")", "[",
    "]", ",", ".", ":", "!",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind<'a> {
    /// Without the backticks around it, if it has any. Those inside it are still doubled.
    Name(&'a str),
    Integer(i128),
    /// An integer of more than 128 bits, as the nearest float.
    Long(f64),
    Float(f64),
    Text(&'a str),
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

/// The tokens of `source`; the last is [`Kind::End`].
pub(super) fn tokenise(source: &str) -> Result<Vec<Token<'_>>, GraphError> {
    let mut tokens = Vec::new();
    let (mut start, mut brackets) = (0, 0_usize);
    while let Some(first) = source[start..].chars().next() {
        crate::error::check_stop()?;
        let rest = &source[start..];
        let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let fail = |len: usize, message: String| GraphError::spelling(message).at(source, start..start + len);
        let (kind, len) = match first {
            '#' => (None, run(|c| c != '\n')),
            '\\' if let Some(ending) = ["\\\n", "\\\r\n"].iter().find(|&s| rest.starts_with(s)) => (None, ending.len()),
            ';' => (Some(Kind::Separator), 1),
            '\n' if brackets == 0 => (Some(Kind::Separator), 1),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            '"' | '\'' => {
                let end = rest[1..].find([first, '\n']).filter(|&end| rest[1 + end..].starts_with(first));
                let end = end.ok_or_else(|| fail(1, "this string is never closed".into()))?;
                (Some(Kind::Text(&rest[1..=end])), end + 2)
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
                    '(' | '[' => brackets += 1,
                    ')' | ']' => brackets = brackets.saturating_sub(1),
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
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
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
    match plain.parse() {
        Ok(value) => Ok(Kind::Float(value)),
        Err(_) if plain.ends_with('j') => Err("complex numbers are not supported".into()),
        Err(_) => Err(format!("`{text}` is not a number")),
    }
}
