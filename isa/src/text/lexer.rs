//! Splits assembly text into tokens.

use super::error::{Outcome, Span, quote};
use unicode_ident::{is_xid_continue, is_xid_start};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A plain name, a mnemonic, a directive or a type, with any dots in it.
    Word,
    /// A name in backticks.
    Quoted,
    /// An unsigned numeric literal, not yet checked.
    Number,
    /// Text in double quotes.
    Text,
    Symbol,
    Newline,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// Without the quotes around it, but with its escapes.
    pub text: &'a str,
    pub span: Span,
}

impl Token<'_> {
    pub fn ends_line(&self) -> bool {
        matches!(self.kind, Kind::Newline | Kind::End)
    }

    pub fn describe(&self) -> String {
        match self.kind {
            Kind::Newline => "the end of the line".into(),
            Kind::End => "the end of the text".into(),
            Kind::Text => "a string".into(),
            _ => quote(self.text),
        }
    }
}

fn starts_name(character: char) -> bool {
    character == '_' || is_xid_start(character)
}

fn continues_name(character: char) -> bool {
    character == '.' || is_xid_continue(character)
}

/// Whether a word is a literal wherever it stands, so that it cannot be a plain name.
pub(super) fn is_reserved(word: &str) -> bool {
    matches!(word, "inf" | "nan" | "true" | "false")
}

/// Whether `name` can be written without backticks.
pub(super) fn is_plain(name: &str) -> bool {
    name.starts_with(starts_name) && name.chars().all(continues_name) && !is_reserved(name)
}

/// The length in bytes of the run of characters that `accept` takes.
fn run(text: &str, mut accept: impl FnMut(char) -> bool) -> usize {
    text.find(|character| !accept(character)).unwrap_or(text.len())
}

fn number_length(text: &str) -> usize {
    let hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    let mut last = ' ';
    run(text, |character| {
        let in_exponent = !hexadecimal && matches!((last, character), ('e' | 'E', '+' | '-'));
        last = character;
        in_exponent || continues_name(character)
    })
}

/// The length, with both quotes, of the string or quoted name that opens `text`, if it closes on its line.
fn quoted_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 1;
    loop {
        at += match (bytes[0], *bytes.get(at)?, bytes.get(at + 1)) {
            (_, b'\n', _) => return None,
            (b'"', b'\\', Some(b'"' | b'\\')) | (b'`', b'`', Some(b'`')) => 2,
            (open, byte, _) if byte == open => return Some(at + 1),
            _ => 1,
        };
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    source: &'a str,
    position: usize,
}

impl<'a> Lexer<'a> {
    pub fn at(source: &'a str, position: usize) -> Lexer<'a> {
        Lexer { source, position }
    }

    fn rest(&self) -> &'a str {
        &self.source[self.position..]
    }

    fn skip_blanks(&mut self) {
        self.position += run(self.rest(), |character| character != '\n' && character.is_whitespace());
    }

    fn take(&mut self, kind: Kind, length: usize) -> Token<'a> {
        let span = Span { start: self.position, end: self.position + length };
        let quotes = usize::from(matches!(kind, Kind::Quoted | Kind::Text));
        self.position = span.end;
        Token { kind, text: &self.source[span.start + quotes..span.end - quotes], span }
    }

    /// Like [`token`](Self::token), but any run of visible characters is a word, as in `.program 3x3-blur`.
    pub fn loose_token(&mut self) -> Outcome<Token<'a>> {
        self.skip_blanks();
        match run(self.rest(), |c| !c.is_whitespace() && !c.is_control() && !matches!(c, ';' | '`' | '"')) {
            0 => self.token(),
            length => Ok(self.take(Kind::Word, length)),
        }
    }

    pub fn token(&mut self) -> Outcome<Token<'a>> {
        self.skip_blanks();
        let rest = self.rest();
        let mut characters = rest.chars();
        let (first, second) = (characters.next().unwrap_or(';'), characters.next().unwrap_or(' '));
        let here = Span { start: self.position, end: self.position + first.len_utf8() };
        let (kind, length) = match first {
            ';' | '\n' => {
                // An error at the end of a line points just past its last token.
                let start = self.source[..self.position].trim_end_matches([' ', '\t', '\r']).len();
                let newline = rest.find('\n');
                self.position += newline.map_or(rest.len(), |newline| newline + 1);
                let kind = if newline.is_some() { Kind::Newline } else { Kind::End };
                return Ok(Token { kind, text: "", span: Span { start, end: start } });
            }
            '"' => (Kind::Text, quoted_length(rest).ok_or_else(|| here.fault("this string is not closed"))?),
            '`' => (Kind::Quoted, quoted_length(rest).ok_or_else(|| here.fault("this quoted name is not closed"))?),
            '0'..='9' => (Kind::Number, number_length(rest)),
            '.' if second.is_ascii_digit() => (Kind::Number, number_length(rest)),
            'n' if rest.starts_with("nan(") => {
                let open = 4 + run(&rest[4..], continues_name);
                (Kind::Number, open + usize::from(rest[open..].starts_with(')')))
            }
            '-' if second == '>' => (Kind::Symbol, 2),
            ',' | '[' | ']' | '(' | ')' | '=' | '+' | '-' | '*' | '/' | '?' => (Kind::Symbol, 1),
            _ if first == '.' || starts_name(first) => (Kind::Word, run(rest, continues_name)),
            '#' => return Err(here.fault("unexpected character '#'").help("a comment starts with `;`")),
            _ => return Err(here.fault(format!("unexpected character {first:?}"))),
        };
        let token = self.take(kind, length);
        if kind == Kind::Quoted && (token.text.is_empty() || token.text.contains(char::is_control)) {
            return Err(token.span.fault("a name cannot be empty or hold a control character"));
        }
        Ok(token)
    }
}

/// The value of a [`Kind::Text`] token. A backslash that starts no escape stands for itself.
pub(super) fn unescape(mut text: &str) -> String {
    let mut value = String::new();
    while let Some((plain, after)) = text.split_once('\\') {
        let (character, length) = match after.bytes().next() {
            Some(b'n') => ('\n', 1),
            Some(b'r') => ('\r', 1),
            Some(b't') => ('\t', 1),
            Some(byte @ (b'"' | b'\\')) => (char::from(byte), 1),
            _ => unicode_escape(after).unwrap_or(('\\', 0)),
        };
        value.push_str(plain);
        value.push(character);
        text = &after[length..];
    }
    value + text
}

/// The character that `u{...}` at the start of `text` names, and the length of that spelling.
fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let inner = text.strip_prefix("u{")?;
    let (digits, after) = inner.split_at(run(inner, |character| character.is_ascii_hexdigit()));
    let character = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
    after.starts_with('}').then_some((character, digits.len() + 3))
}
