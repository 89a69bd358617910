//! Assembly errors: where they point, what they suggest, and how they are shown.

use super::lexer::{Kind, Lexer};
use crate::VerifyError;
use std::fmt::Write;

/// The characters of a source line that are shown on each side of a span's start.
const CONTEXT: usize = 60;

/// The most characters of a name or literal that a message repeats, or that is searched for a near match.
const LONGEST_QUOTE: usize = 64;

/// A range of the source, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn fault(self, message: impl Into<String>) -> Box<Fault> {
        Box::new(Fault { span: self, message: message.into(), help: None })
    }

    /// Takes time in proportion to the source, so it is only for errors.
    pub fn line(self, source: &str) -> usize {
        source[..self.start].matches('\n').count() + 1
    }
}

/// An error whose line and column have not been worked out yet.
#[derive(Debug)]
pub(super) struct Fault {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

pub(super) type Outcome<T = ()> = Result<T, Box<Fault>>;

impl Fault {
    /// Adds advice, unless there is some already.
    pub fn help(mut self: Box<Self>, help: impl Into<String>) -> Box<Fault> {
        self.help.get_or_insert_with(|| help.into());
        self
    }

    /// Suggests the candidate nearest to `wrong`, if one is near.
    pub fn suggest(self: Box<Self>, wrong: &str, candidates: impl IntoIterator<Item: AsRef<str>>) -> Box<Fault> {
        let (wrong, length) = (wrong.to_lowercase(), wrong.chars().count());
        let nearest = candidates
            .into_iter()
            .filter(|candidate| length.max(candidate.as_ref().chars().count()) <= LONGEST_QUOTE)
            .map(|candidate| {
                let distance = strsim::osa_distance(&wrong, &candidate.as_ref().to_lowercase());
                (distance, candidate.as_ref().to_owned())
            })
            .min();
        match nearest {
            Some((distance, name)) if distance < length && distance <= length.div_ceil(3) => {
                self.help(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }

    /// Points at the name that the verifier's message gives, or failing that at the whole statement.
    pub fn from_verifier(source: &str, error: VerifyError) -> Box<Fault> {
        let start = source.split_inclusive('\n').take((error.line as usize).saturating_sub(1)).map(str::len).sum();
        let mut lexer = Lexer::at(source, start);
        let tokens: Vec<_> = std::iter::from_fn(|| lexer.token().ok().filter(|token| !token.ends_line())).collect();
        let name = error.message.split('`').nth(1);
        let named =
            tokens.iter().find(|token| matches!(token.kind, Kind::Word | Kind::Quoted) && Some(token.text) == name);
        let span = match (named.or(tokens.first()), named.or(tokens.last())) {
            (Some(first), Some(last)) => first.span.to(last.span),
            _ => Span { start, end: start },
        };
        span.fault(error.message)
    }
}

/// `text` in backticks, cut short if it is long.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// A mistake in assembly text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct AssembleError {
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
    /// The number of characters at fault: at least 1.
    pub length: u32,
    /// What is wrong.
    pub message: String,
    /// What might put it right.
    pub help: Option<String>,
    /// The whole line, without its ending.
    pub source_line: String,
}

impl AssembleError {
    pub(super) fn new(source: &str, Fault { span, message, help }: Fault) -> AssembleError {
        let start = source[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
        let end = source[start..].find('\n').map_or(source.len(), |newline| start + newline);
        let narrow = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        AssembleError {
            line: narrow(span.line(source)),
            column: narrow(source[start..span.start].chars().count() + 1),
            length: narrow(source[span.start..span.end.min(end)].chars().count().max(1)),
            message,
            help,
            source_line: source[start..end].trim_end_matches('\r').to_owned(),
        }
    }

    /// The error as plain text, without a final newline: position and message, the source line, a caret, and any help.
    pub fn render(&self, file_name: &str) -> String {
        let AssembleError { line, column, message, .. } = self;
        let before = (*column as usize).saturating_sub(1);
        let skipped = before.saturating_sub(CONTEXT);
        let mut shown = String::from(if skipped > 0 { "..." } else { "" });
        let (mut indent, mut carets) = (shown.len(), 0);
        let mut characters = self.source_line.chars().enumerate().skip(skipped);
        for (position, character) in characters.by_ref().take(2 * CONTEXT) {
            let character = if character.is_control() { ' ' } else { character };
            let width = unicode_width::UnicodeWidthChar::width(character).unwrap_or(1);
            shown.push(character);
            match position.checked_sub(before) {
                None => indent += width,
                Some(offset) if offset < self.length as usize => carets += width,
                Some(_) => {}
            }
        }
        shown.extend(characters.next().map(|_| "..."));
        let gutter = " ".repeat(line.to_string().len());
        let mut text = format!("{file_name}:{line}:{column}: {message}\n {line} | {shown}").trim_end().to_owned();
        _ = write!(text, "\n {gutter} | {}{}", " ".repeat(indent), "^".repeat(carets.max(1)));
        if let Some(help) = &self.help {
            _ = write!(text, "\n {gutter} = help: {help}");
        }
        text
    }
}
