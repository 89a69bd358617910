//! Parses expressions, by Python's precedence.

use super::{Argument, Expression, Link, Parser, Relation, Term, Trailer};
use crate::ops::{Binary, Unary};
use crate::parse::fault::{Fault, Outcome};
use crate::parse::lexer::Kind;
use lanevm_isa::Op;

const OR: u8 = 1;
const AND: u8 = 2;
const NOT: u8 = 3;
const COMPARISON: u8 = 4;
pub(super) const BITWISE_OR: u8 = 5;
const SIGN: u8 = 11;

const COMPARISONS: [(&str, Op); 6] =
    [("==", Op::Eq), ("!=", Op::Ne), ("<", Op::Lt), ("<=", Op::Le), (">", Op::Gt), (">=", Op::Ge)];

/// Each other binary operator and its precedence.
pub(super) const OPERATORS: [(&str, u8, Binary); 13] = [
    ("|", BITWISE_OR, Binary::Or),
    ("^", 6, Binary::Xor),
    ("&", 7, Binary::And),
    ("<<", 8, Binary::LeftShift),
    (">>", 8, Binary::RightShift),
    ("+", 9, Binary::Add),
    ("-", 9, Binary::Subtract),
    ("*", 10, Binary::Multiply),
    ("@", 10, Binary::Matmul),
    ("/", 10, Binary::Divide),
    ("//", 10, Binary::FloorDivide),
    ("%", 10, Binary::Remainder),
    ("**", SIGN + 1, Binary::Power),
];

/// The words that are no names in a file.
const KEYWORDS: &str = "and as assert async await break class continue def del elif else except finally for from global if \
    import in is lambda nonlocal not or pass raise return try while with yield";

const COMPREHENSION: &str =
    "comprehensions are not supported; fill an array from np.zeros in a loop, or use array functions";
const DICT: &str =
    "dicts and sets are not supported; use an array indexed by the key, or sorted keys and np.searchsorted";
const NAMED: &str = "`:=` is not supported; assign the name in a statement of its own";
const YIELD: &str = "generators are not supported; fill an array and return it";

impl<'a> Parser<'a, '_> {
    fn made(&self, start: usize, term: Term<'a>) -> Expression<'a> {
        Expression { term, span: self.since(start) }
    }

    /// One expression, or the tuple of several that commas part.
    pub(super) fn expressions(&mut self) -> Outcome<Expression<'a>> {
        self.bare_tuple(Self::expression)
    }

    pub(super) fn bare_tuple(&mut self, member: fn(&mut Self) -> Outcome<Expression<'a>>) -> Outcome<Expression<'a>> {
        let (start, mut members) = (self.span().start, vec![self.maybe_starred(member)?]);
        if !self.at(",") {
            return Ok(members.remove(0));
        }
        let ends = |parser: &Self| matches!(parser.peek(0), Kind::Symbol("=" | ":") | Kind::Name("in"));
        while self.eat(",") && !self.ends_statement() && !ends(self) {
            members.push(self.maybe_starred(member)?);
        }
        Ok(self.made(start, Term::Sequence { members, is_tuple: true }))
    }

    fn maybe_starred(&mut self, member: fn(&mut Self) -> Outcome<Expression<'a>>) -> Outcome<Expression<'a>> {
        let start = self.span().start;
        if !self.eat("*") {
            return member(self);
        }
        let inner = self.operation(BITWISE_OR)?;
        Ok(self.made(start, Term::Starred(inner.into())))
    }

    pub(super) fn expression(&mut self) -> Outcome<Expression<'a>> {
        let value = self.operation(OR)?;
        if self.is_file { self.conditional(value) } else { Ok(value) }
    }

    /// `value`, and any `if` and `else` that follow it.
    fn conditional(&mut self, value: Expression<'a>) -> Outcome<Expression<'a>> {
        let start = value.span.start;
        if self.eat(":=") {
            self.nested(Self::expression)?;
            return Ok(self.made(start, Term::Unsupported(NAMED)));
        } else if !self.take_keyword("if") {
            return Ok(value);
        }
        let condition = self.operation(OR)?;
        if !self.take_keyword("else") {
            return Err(self.unexpected("`else`"));
        }
        let otherwise = self.nested(Self::expression)?;
        Ok(self.made(start, Term::Conditional([condition, value, otherwise].into())))
    }

    /// An expression whose operators have at least the precedence `least`.
    pub(super) fn operation(&mut self, least: u8) -> Outcome<Expression<'a>> {
        self.nested(|parser| {
            let first = parser.operand(least)?;
            parser.operators(first, least)
        })
    }

    fn operators(&mut self, mut left: Expression<'a>, least: u8) -> Outcome<Expression<'a>> {
        let (start, mut links) = (left.span.start, Vec::new());
        while let Some(&(_, precedence, operator)) =
            OPERATORS.iter().find(|&&(symbol, precedence, _)| self.at(symbol) && precedence >= least)
        {
            let span = self.span();
            self.next += 1;
            let operand = self.operation(if operator == Binary::Power { SIGN } else { precedence + 1 })?;
            links.push(Link { operator, span, operand });
        }
        if !links.is_empty() {
            left = self.made(start, Term::Operations(left.into(), links));
        }
        if least <= COMPARISON {
            left = self.comparisons(left)?;
        }
        for (keyword, precedence) in [("and", AND), ("or", OR)] {
            if least <= precedence && self.is_file && self.peek(0) == Kind::Name(keyword) {
                let mut operands = vec![left];
                while self.take_keyword(keyword) {
                    operands.push(self.operation(precedence + 1)?);
                }
                left = self.made(start, Term::Logic { is_and: precedence == AND, operands });
            }
        }
        Ok(left)
    }

    fn comparisons(&mut self, first: Expression<'a>) -> Outcome<Expression<'a>> {
        let mut links = Vec::new();
        loop {
            let start = self.span().start;
            let operator = if let Some(&(_, op)) = COMPARISONS.iter().find(|(symbol, _)| self.eat(symbol)) {
                Relation::Order(Binary::Compare(op))
            } else if self.take_keyword("is") {
                Relation::Is { negated: self.take_keyword("not") }
            } else if self.take_keyword("in") {
                Relation::In { negated: false }
            } else if self.peek(1) == Kind::Name("in") && self.take_keyword("not") && self.take_keyword("in") {
                Relation::In { negated: true }
            } else if links.is_empty() {
                return Ok(first);
            } else {
                return Ok(self.made(first.span.start, Term::Comparisons(first.into(), links)));
            };
            let span = self.since(start);
            if !self.is_file && !links.is_empty() {
                return Err(Fault::new(span, "comparisons of arrays do not chain; write `(a < b) & (b < c)`"));
            }
            links.push(Link { operator, span, operand: self.operation(BITWISE_OR)? });
        }
    }

    /// A signed or negated operand, or an atom and its trailers.
    fn operand(&mut self, least: u8) -> Outcome<Expression<'a>> {
        let (start, signs) =
            (self.span().start, [("-", Unary::Negative), ("+", Unary::Positive), ("~", Unary::Invert)]);
        let term = if let Some((_, op)) = signs.into_iter().find(|&(symbol, _)| self.eat(symbol)) {
            Term::Unary(op, self.operation(SIGN)?.into())
        } else if least <= NOT && self.take_keyword("not") {
            Term::Not(self.operation(NOT)?.into())
        } else {
            let (atom, mut trailers) = (self.atom()?, Vec::new());
            while let Some(trailer) = self.trailer()? {
                trailers.push(trailer);
            }
            if trailers.is_empty() {
                return Ok(atom);
            }
            Term::Trailers(atom.into(), trailers)
        };
        Ok(self.made(start, term))
    }

    fn trailer(&mut self) -> Outcome<Option<Trailer<'a>>> {
        let start = self.span().start;
        Ok(Some(match self.peek(0) {
            Kind::Symbol(".") => {
                self.next += 1;
                let (name, span) = self.name()?;
                Trailer::Attribute(name, span)
            }
            Kind::Symbol("[") if self.peek(1) == Kind::Symbol("]") => {
                self.next += 1;
                return Err(self.unexpected("a subscript"));
            }
            Kind::Symbol("[") => Trailer::Subscript(self.bracketed("]", true, Self::subscript)?, self.since(start)),
            Kind::Symbol("(") => Trailer::Call(self.list(")", Self::argument)?.0, self.since(start)),
            _ => return Ok(None),
        }))
    }

    pub(super) fn argument(&mut self) -> Outcome<Argument<'a>> {
        let span = self.span();
        if self.is_file && self.eat("**") {
            self.expression()?;
            return Ok(Argument { keyword: None, value: self.made(span.start, Term::Unsupported(DICT)) });
        }
        let keyword =
            if let (Kind::Name(name), Kind::Symbol("=")) = (self.peek(0), self.peek(1)) { Some(name) } else { None };
        self.next += 2 * usize::from(keyword.is_some());
        Ok(Argument { keyword: keyword.map(|name| (name, span)), value: self.member(Self::expression)? })
    }

    /// One of the things between brackets.
    fn member(&mut self, read: fn(&mut Self) -> Outcome<Expression<'a>>) -> Outcome<Expression<'a>> {
        let member = self.maybe_starred(read)?;
        if !self.take_keyword("for") {
            return Ok(member);
        }
        self.skip_to_close();
        Ok(self.made(member.span.start, Term::Unsupported(COMPREHENSION)))
    }

    fn atom(&mut self) -> Outcome<Expression<'a>> {
        let start = self.span().start;
        let term = match self.peek(0) {
            Kind::Symbol("(") => return self.bracketed(")", true, Self::expression),
            Kind::Symbol("[") => return self.bracketed("]", false, Self::expression),
            _ => self.word()?,
        };
        Ok(self.made(start, term))
    }

    /// An atom that is no list and no tuple.
    fn word(&mut self) -> Outcome<Term<'a>> {
        let is_keyword = |name| if self.is_file { KEYWORDS.split(' ').any(|own| own == name) } else { name == "not" };
        let term = match self.peek(0) {
            Kind::Integer(value) => Term::Integer(value),
            Kind::Long(value) => Term::Long(value),
            Kind::Float(value) => Term::Float(value),
            Kind::Imaginary(value) => Term::Imaginary(value),
            Kind::Text(_) | Kind::Formatted(_) => return Ok(self.text()),
            Kind::Name(name) if !self.is_file && self.source[self.span()].starts_with('`') => Term::Quoted(name),
            Kind::Name(name @ ("True" | "False")) => Term::Truth(name == "True"),
            Kind::Name("None") => Term::None,
            Kind::Name("lambda") if self.is_file => return self.lambda(),
            Kind::Name("yield") if self.is_file => {
                self.scope.refusal = Some((YIELD, self.span()));
                self.skip_to_close();
                return Ok(Term::Unsupported(YIELD));
            }
            Kind::Name(name) if !is_keyword(name) => Term::Name(name),
            Kind::Symbol("...") => Term::Ellipsis,
            Kind::Symbol("{") => {
                self.next += 1;
                self.skip_to_close();
                return self.expect("}").map(|()| Term::Unsupported(DICT));
            }
            _ => return Err(self.unexpected("a value")),
        };
        self.next += 1;
        Ok(term)
    }

    /// Strings that follow one another. The fields of an f-string stay as they are written.
    fn text(&mut self) -> Term<'a> {
        let mut text = String::new();
        while let Kind::Text(part) | Kind::Formatted(part) = self.peek(0) {
            let mut characters = part.chars();
            while let Some(character) = characters.next() {
                match (character == '\\').then(|| characters.next()).flatten() {
                    None => text.push(character),
                    Some('\n') => {}
                    Some('n') => text.push('\n'),
                    Some('t') => text.push('\t'),
                    Some(quoted @ ('\\' | '"' | '\'')) => text.push(quoted),
                    Some(other) => text.extend([character, other]),
                }
            }
            self.next += 1;
        }
        Term::Text(text)
    }

    /// Reads what follows an opening bracket, up to `close`. Says whether it held a comma.
    pub(super) fn list<T>(
        &mut self,
        close: &'static str,
        mut read: impl FnMut(&mut Self) -> Outcome<T>,
    ) -> Outcome<(Vec<T>, bool)> {
        self.next += 1;
        let (mut all, mut comma) = (Vec::new(), false);
        while !self.eat(close) {
            all.push(read(self)?);
            if self.eat(",") {
                comma = true;
            } else if !self.at(close) {
                return Err(self.unexpected(&format!("`{close}`")));
            }
        }
        Ok((all, comma))
    }

    /// A list or a tuple of what `read` reads. One member without a comma is no tuple, but itself.
    fn bracketed(
        &mut self,
        close: &'static str,
        is_tuple: bool,
        read: fn(&mut Self) -> Outcome<Expression<'a>>,
    ) -> Outcome<Expression<'a>> {
        let start = self.span().start;
        let (mut members, comma) = self.list(close, |parser| parser.member(read))?;
        Ok(match &members[..] {
            [only] if is_tuple && !comma && !matches!(only.term, Term::Starred(_)) => {
                let only = members.remove(0);
                if close == ")" { self.made(start, only.term) } else { only }
            }
            _ => self.made(start, Term::Sequence { members, is_tuple }),
        })
    }

    fn subscript(&mut self) -> Outcome<Expression<'a>> {
        let start = self.span().start;
        let absent = |parser: &Self| Expression { term: Term::None, span: parser.span() };
        let first = if self.at(":") { absent(self) } else { self.expression()? };
        if !self.eat(":") {
            return Ok(first);
        }
        let part = |parser: &mut Self| match parser.peek(0) {
            Kind::Symbol(":" | "," | "]") => Ok(absent(parser)),
            _ => parser.expression(),
        };
        let stop = part(self)?;
        let step = if self.eat(":") { part(self)? } else { absent(self) };
        Ok(self.made(start, Term::Slice([first, stop, step].into())))
    }
}
