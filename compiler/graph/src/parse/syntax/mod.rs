//! Parses Python's syntax into a tree: the statements of an expression, or a whole file.

mod definition;
mod expression;
mod liveness;
mod statement;
mod tree;

pub(super) use liveness::{Liveness, MAX_VARIABLES, Variables};
pub(super) use tree::*;

use super::fault::{Fault, Outcome};
use super::lexer::{Kind, Token};
use super::stack::{self, Stack};
use lanevm_isa::stop;

/// The statements of an expression. There, `and`, `if` and their like are errors, and every other word is a name.
pub(super) fn formula<'a>(source: &'a str, tokens: &[Token<'a>], most_depth: usize) -> Outcome<Block<'a>> {
    let mut parser = Parser::new(source, tokens, most_depth, false);
    let mut statements = Vec::new();
    loop {
        while parser.take(Kind::Separator) {}
        if parser.peek(0) == Kind::End {
            return Ok(statements);
        }
        let start = parser.span().start;
        let action = parser.assignment()?;
        statements.push(parser.numbered(start, action));
        if !parser.ends_statement() {
            return Err(parser.unexpected("an operator"));
        }
    }
}

/// The top-level statements of a file.
pub(super) fn file<'a>(source: &'a str, tokens: &[Token<'a>], most_depth: usize) -> Outcome<Block<'a>> {
    let mut parser = Parser::new(source, tokens, most_depth, true);
    while parser.take(Kind::Separator) {}
    // A text that is indented as a whole, as one inside another language's source is, means the same.
    let statements = parser.lines(parser.indentation())?;
    if parser.peek(0) == Kind::End { Ok(statements) } else { Err(parser.bad_indentation()) }
}

struct Parser<'a, 't> {
    source: &'a str,
    tokens: &'t [Token<'a>],
    next: usize,
    depth: usize,
    most_depth: usize,
    stack: Stack,
    is_file: bool,
    scope: Scope,
}

/// What is known of the function that is being read.
#[derive(Default)]
struct Scope {
    is_function: bool,
    loops: usize,
    statements: usize,
    refusal: Option<(&'static str, Span)>,
}

impl<'a, 't> Parser<'a, 't> {
    fn new(source: &'a str, tokens: &'t [Token<'a>], most_depth: usize, is_file: bool) -> Parser<'a, 't> {
        Parser { source, tokens, next: 0, depth: 0, stack: Stack::here(), most_depth, is_file, scope: Scope::default() }
    }

    fn peek(&self, ahead: usize) -> Kind<'a> {
        self.tokens.get(self.next + ahead).map_or(Kind::End, |token| token.kind)
    }

    fn span(&self) -> Span {
        self.tokens[self.next].span.clone()
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: usize) -> Span {
        start..self.tokens[self.next - 1].span.end
    }

    fn take(&mut self, kind: Kind<'_>) -> bool {
        let found = self.peek(0) == kind;
        self.next += usize::from(found);
        found
    }

    fn at(&self, symbol: &'static str) -> bool {
        self.peek(0) == Kind::Symbol(symbol)
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        self.take(Kind::Symbol(symbol))
    }

    fn expect(&mut self, symbol: &'static str) -> Outcome {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        self.is_file && self.take(Kind::Name(keyword))
    }

    fn name(&mut self) -> Outcome<(&'a str, Span)> {
        let (Kind::Name(name), span) = (self.peek(0), self.span()) else { return Err(self.unexpected("a name")) };
        self.next += 1;
        Ok((name, span))
    }

    fn ends_statement(&self) -> bool {
        matches!(self.peek(0), Kind::Separator | Kind::End)
    }

    /// What `read` gives, one level further in.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        stop::check().map_err(|stopped| Fault::new(self.span(), stopped))?;
        if self.depth > self.most_depth {
            return Err(Fault::new(self.span(), super::too_deep(self.most_depth)));
        } else if self.stack.is_exhausted() {
            return Err(Fault::new(self.span(), stack::EXHAUSTED));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Takes tokens up to the bracket that closes the open one, or else to the end of the statement.
    fn skip_to_close(&mut self) {
        let mut open = 0_usize;
        loop {
            match self.peek(0) {
                Kind::Separator | Kind::End => return,
                Kind::Symbol(")" | "]" | "}") if open == 0 => return,
                Kind::Symbol(")" | "]" | "}") => open -= 1,
                Kind::Symbol("(" | "[" | "{") => open += 1,
                _ => {}
            }
            self.next += 1;
        }
    }

    fn unexpected(&self, wanted: &str) -> Fault {
        let message = match (self.peek(0), self.is_file) {
            (Kind::Name("for"), false) => "there are no loops; broadcast, or reduce along an axis".into(),
            (Kind::Name("and") | Kind::Symbol("&&"), false) => "write `(a) & (b)` or logical_and(a, b)".into(),
            (Kind::Name("or") | Kind::Symbol("||"), false) => "write `(a) | (b)` or logical_or(a, b)".into(),
            (Kind::Name("not") | Kind::Symbol("!"), false) => "write `~(a)` or logical_not(a)".into(),
            (Kind::Name("if"), false) => "write where(condition, a, b) to choose between arrays".into(),
            (Kind::End, false) => format!("expected {wanted}, but the expression ends"),
            (Kind::End, true) => format!("expected {wanted}, but the file ends"),
            (Kind::Separator, _) => format!("expected {wanted}, but the statement ends"),
            _ => format!("expected {wanted}, not `{}`", &self.source[self.span()]),
        };
        Fault::new(self.span(), message)
    }
}
