//! Parses expressions in Python's syntax, building each tensor as it is read.

mod arguments;
mod functions;
mod lexer;

use crate::ops::{Binary, Unary};
use crate::{GraphError, Tensor};
use arguments::{Argument, Fault, Item, Object};
use lanevm_isa::Op;
use lexer::{Kind, Token};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The deepest nesting of brackets, calls, signs and powers. It bounds the parser's stack.
const MAX_DEPTH: usize = 200;

const COMPARISON: u8 = 1;
const SIGN: u8 = 8;

/// Each binary operator and its precedence.
const OPERATORS: [(&str, u8, Binary); 18] = [
    ("==", COMPARISON, Binary::Compare(Op::Eq)),
    ("!=", COMPARISON, Binary::Compare(Op::Ne)),
    ("<", COMPARISON, Binary::Compare(Op::Lt)),
    ("<=", COMPARISON, Binary::Compare(Op::Le)),
    (">", COMPARISON, Binary::Compare(Op::Gt)),
    (">=", COMPARISON, Binary::Compare(Op::Ge)),
    ("|", 2, Binary::Or),
    ("^", 3, Binary::Xor),
    ("&", 4, Binary::And),
    ("<<", 5, Binary::LeftShift),
    (">>", 5, Binary::RightShift),
    ("+", 6, Binary::Add),
    ("-", 6, Binary::Subtract),
    ("*", 7, Binary::Multiply),
    ("/", 7, Binary::Divide),
    ("//", 7, Binary::FloorDivide),
    ("%", 7, Binary::Remainder),
    ("**", SIGN + 1, Binary::Power),
];

/// The results of `source`, named and in order. `inputs` gives the names that it may use.
///
/// # Errors
/// The first syntax, name, type or shape error, with its place in `source`.
pub fn parse<'a>(
    source: &'a str,
    inputs: impl IntoIterator<Item = (&'a str, Tensor)>,
) -> Result<Vec<Tensor>, GraphError> {
    let tokens = lexer::tokenise(source)?;
    let mut parser = Parser { source, tokens, next: 0, depth: 0, variables: inputs.into_iter().collect() };
    parser.statements().map_err(|fault| fault.error.at(source, fault.span))
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
    variables: FxHashMap<&'a str, Tensor>,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Kind<'a> {
        self.tokens.get(self.next + ahead).map_or(Kind::End, |token| token.kind)
    }

    fn span(&self) -> Range<usize> {
        self.tokens[self.next].span.clone()
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: usize) -> Range<usize> {
        start..self.tokens[self.next - 1].span.end
    }

    fn take(&mut self, kind: Kind<'_>) -> bool {
        let found = self.peek(0) == kind;
        self.next += usize::from(found);
        found
    }

    /// Takes `NAME =`.
    fn take_binding(&mut self) -> Option<(&'a str, Range<usize>)> {
        let (Kind::Name(name), Kind::Symbol("=")) = (self.peek(0), self.peek(1)) else { return None };
        let span = self.span();
        self.next += 2;
        Some((name, span))
    }

    fn unexpected(&self, wanted: &str) -> Fault {
        let message = match self.peek(0) {
            Kind::Symbol("@") => "matrix multiplication (`@`) is not supported".into(),
            Kind::Symbol("[") => "indexing, slices and lists are not supported".into(),
            Kind::Name("and") | Kind::Symbol("&&") => "write `(a) & (b)` or logical_and(a, b)".into(),
            Kind::Name("or") | Kind::Symbol("||") => "write `(a) | (b)` or logical_or(a, b)".into(),
            Kind::Name("not") | Kind::Symbol("!") => "write `~(a)` or logical_not(a)".into(),
            Kind::Name("if") => "write where(condition, a, b) to choose between arrays".into(),
            Kind::End => format!("expected {wanted}, but the expression ends"),
            Kind::Separator => format!("expected {wanted}, but the statement ends"),
            _ => format!("expected {wanted}, not `{}`", &self.source[self.span()]),
        };
        Fault::new(self.span(), message)
    }

    fn statements(&mut self) -> Result<Vec<Tensor>, Fault> {
        let (mut results, mut assigned) = (Vec::new(), FxHashSet::default());
        let mut lone: Option<Range<usize>> = None;
        loop {
            while self.take(Kind::Separator) {}
            if self.peek(0) == Kind::End {
                break;
            }
            if let Some(span) = lone {
                return Err(Fault::new(span, "only the last statement may go without a name; write `NAME = ...`"));
            }
            let binding = self.take_binding();
            let item = self.expression(COMPARISON)?;
            if !matches!(self.peek(0), Kind::Separator | Kind::End) {
                return Err(self.unexpected("an operator"));
            }
            let name = match binding {
                Some((name @ ("True" | "False" | "None"), span)) => {
                    return Err(Fault::new(span, format!("`{name}` cannot be assigned")));
                }
                Some((name, _)) => name,
                None if assigned.contains("out") => {
                    return Err(Fault::new(item.span, "this result needs a name, since `out` is taken"));
                }
                None => {
                    lone = Some(item.span.clone());
                    "out"
                }
            };
            self.variables.insert(name, item.tensor()?);
            if !name.starts_with('_') && assigned.insert(name) {
                results.push(name);
            }
        }
        if results.is_empty() {
            return Err(Fault::new(self.span(), "there is no result: write an expression, or a name without `_`"));
        }
        Ok(results.into_iter().map(|name| self.variables[name].named(name)).collect())
    }

    /// An expression whose operators have at least the precedence `least`.
    fn expression(&mut self, least: u8) -> Result<Item<'a>, Fault> {
        if self.depth > MAX_DEPTH {
            return Err(Fault::new(self.span(), format!("the expression nests more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let start = self.span().start;
        let mut left = self.operand()?;
        let mut compared = false;
        while let Some(&(_, precedence, op)) = OPERATORS
            .iter()
            .find(|&&(symbol, precedence, _)| self.peek(0) == Kind::Symbol(symbol) && precedence >= least)
        {
            let symbol = self.span();
            if precedence == COMPARISON && std::mem::replace(&mut compared, true) {
                return Err(Fault::new(symbol, "comparisons of arrays do not chain; write `(a < b) & (b < c)`"));
            }
            self.next += 1;
            let right = self.expression(if op == Binary::Power { SIGN } else { precedence + 1 })?;
            let result = Fault::check(op.operator(&left.tensor()?, &right.tensor()?), symbol)?;
            left = Item { object: Object::Tensor(result), span: self.since(start) };
        }
        self.depth -= 1;
        Ok(left)
    }

    /// A signed operand, or an atom and the methods called on it.
    fn operand(&mut self) -> Result<Item<'a>, Fault> {
        let first = self.span();
        let signs = [("-", Unary::Negative), ("+", Unary::Positive), ("~", Unary::Invert)];
        if let Some((_, op)) = signs.into_iter().find(|&(symbol, _)| self.take(Kind::Symbol(symbol))) {
            let result = Fault::check(op.operator(&self.expression(SIGN)?.tensor()?), first.clone())?;
            return Ok(Item { object: Object::Tensor(result), span: self.since(first.start) });
        }
        let mut item = Item { object: self.atom()?, span: self.since(first.start) };
        while self.take(Kind::Symbol(".")) {
            let (name, span) = self.name()?;
            if self.peek(0) != Kind::Symbol("(") {
                return Err(Fault::new(span, format!("the attribute `.{name}` is not supported")));
            }
            item = Item { object: self.call(name, span, Some(item))?, span: self.since(first.start) };
        }
        Ok(item)
    }

    fn name(&mut self) -> Result<(&'a str, Range<usize>), Fault> {
        let (Kind::Name(name), span) = (self.peek(0), self.span()) else { return Err(self.unexpected("a name")) };
        self.next += 1;
        Ok((name, span))
    }

    fn atom(&mut self) -> Result<Object<'a>, Fault> {
        let object = match self.peek(0) {
            Kind::Integer(value) => Object::Tensor(value.into()),
            Kind::Float(value) => Object::Tensor(value.into()),
            Kind::Text(text) => Object::Text(text),
            Kind::Name("True") => Object::Tensor(true.into()),
            Kind::Name("False") => Object::Tensor(false.into()),
            Kind::Name("None") => Object::None,
            Kind::Name(name) if name != "not" => return self.named(),
            Kind::Symbol("(") => return self.parenthesised(),
            _ => return Err(self.unexpected("a value")),
        };
        self.next += 1;
        Ok(object)
    }

    /// A variable, a constant, a type or a call. Functions have a namespace of their own.
    fn named(&mut self) -> Result<Object<'a>, Fault> {
        let prefixed = matches!((self.peek(0), self.peek(1)), (Kind::Name(module @ ("np" | "numpy")), Kind::Symbol("."))
            if !self.variables.contains_key(module));
        self.next += if prefixed { 2 } else { 0 };
        let (name, span) = self.name()?;
        if self.peek(0) == Kind::Symbol("(") {
            return self.call(name, span, None);
        }
        match self.variables.get(name).filter(|_| !prefixed) {
            Some(tensor) => Fault::check(tensor.clone(), span).map(Object::Tensor),
            None => functions::constant(name, self.variables.keys().copied()).map_err(|why| Fault::new(span, why)),
        }
    }

    /// Reads what follows `(`, to the `)`. Says whether it held a comma.
    fn list(&mut self, mut element: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<bool, Fault> {
        self.next += 1;
        let mut comma = false;
        while !self.take(Kind::Symbol(")")) {
            element(self)?;
            if self.take(Kind::Symbol(",")) {
                comma = true;
            } else if self.peek(0) != Kind::Symbol(")") {
                return Err(self.unexpected("`)`"));
            }
        }
        Ok(comma)
    }

    fn parenthesised(&mut self) -> Result<Object<'a>, Fault> {
        let mut items = Vec::new();
        let comma = self.list(|parser| parser.expression(COMPARISON).map(|item| items.push(item)))?;
        Ok(if items.len() == 1 && !comma { items.remove(0).object } else { Object::Tuple(items) })
    }

    fn call(&mut self, name: &str, span: Range<usize>, receiver: Option<Item<'a>>) -> Result<Object<'a>, Fault> {
        let function = functions::find(name).map_err(|message| Fault::new(span.clone(), message))?;
        let mut arguments: Vec<_> = receiver.into_iter().map(|item| Argument { keyword: None, item }).collect();
        self.list(|parser| {
            let keyword = parser.take_binding();
            parser.expression(COMPARISON).map(|item| arguments.push(Argument { keyword, item }))
        })?;
        function.call(name, span, arguments).map(Object::Tensor)
    }
}
