//! Parses expressions in Python's syntax, building each tensor as it is read.

mod arguments;
mod context;
mod fault;
mod functions;
mod lexer;
mod names;
mod object;
mod specialise;
mod statement;

pub use names::input_names;
pub use specialise::{Assumptions, Form, Given, SHORT_AXIS, specialise};

use crate::long::Long;
use crate::ops::{Binary, Unary};
use crate::tensor::Value;
use crate::{Effort, GraphError, Tensor};
use arguments::Argument;
use context::Context;
use fault::Fault;
use lanevm_isa::{Op, stop};
use lexer::{Kind, Token};
use object::{Item, Object};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::ops::Range;

/// How large an expression may be.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// Of brackets, calls, signs and powers.
    pub depth: usize,
    /// The most nodes that it may build.
    pub nodes: usize,
}

impl Bounds {
    /// The depth bounds the parser's stack. Python's own parser stops there too.
    pub const WIDEST: Bounds = Bounds { depth: 200, nodes: usize::MAX };
}

const COMPARISON: u8 = 1;
const SIGN: u8 = 8;

/// Each binary operator and its precedence.
const OPERATORS: [(&str, u8, Binary); 19] = [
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
    ("@", 7, Binary::Matmul),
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
    Ok(read(source, &lexer::tokenise(source)?, inputs, &Context::default(), Bounds::WIDEST)?.0)
}

/// The results, and the inputs that were used.
fn read<'a>(
    source: &str,
    tokens: &[Token<'_>],
    inputs: impl IntoIterator<Item = (&'a str, Tensor)>,
    context: &Context,
    bounds: Bounds,
) -> Result<(Vec<Tensor>, Vec<Tensor>), GraphError> {
    let inputs = inputs.into_iter().map(|(name, input)| (name, (input, false))).collect();
    let ((variables, results), points) = (Default::default(), statement::points(tokens));
    let mut parser = Parser {
        source,
        tokens,
        next: 0,
        depth: 0,
        effort: Effort::start(),
        bounds,
        context,
        inputs,
        variables,
        results,
        points,
    };
    let results = parser.statements().map_err(|fault| fault.error.at(source, fault.span))?;
    Ok((results, parser.inputs.into_values().filter_map(|(input, used)| used.then_some(input)).collect()))
}

struct Parser<'a> {
    source: &'a str,
    tokens: &'a [Token<'a>],
    next: usize,
    depth: usize,
    effort: Effort,
    bounds: Bounds,
    context: &'a Context,
    /// Each with whether it has been used.
    inputs: FxHashMap<&'a str, (Tensor, bool)>,
    /// The names that have been assigned, which hide inputs.
    variables: FxHashMap<&'a str, Item>,
    /// Those of them that are results, in order.
    results: Vec<&'a str>,
    /// The names that a gradient is taken by.
    points: FxHashSet<&'a str>,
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
            Kind::Name("for") => "there are no loops; broadcast, or reduce along an axis".into(),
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

    fn check_effort(&self) -> Result<(), Fault> {
        stop::check().map_err(|stopped| Fault::new(self.span(), stopped))?;
        if self.effort.spent() > self.bounds.nodes {
            return Err(Fault::new(self.span(), lanevm_isa::too_large(self.bounds.nodes)));
        }
        Ok(())
    }

    /// One expression, or the tuple of several that commas part.
    fn expressions(&mut self) -> Result<Item, Fault> {
        let (start, mut items) = (self.span().start, vec![self.expression(COMPARISON)?]);
        if self.peek(0) != Kind::Symbol(",") {
            return Ok(items.remove(0));
        }
        while self.take(Kind::Symbol(",")) && !matches!(self.peek(0), Kind::Separator | Kind::End) {
            items.push(self.expression(COMPARISON)?);
        }
        Item::sequence(items, true, self.since(start))
    }

    /// An expression whose operators have at least the precedence `least`.
    fn expression(&mut self, least: u8) -> Result<Item, Fault> {
        if self.depth > self.bounds.depth {
            let message =
                format!("the expression nests more than {} deep, the limit on expression-depth", self.bounds.depth);
            return Err(Fault::new(self.span(), message));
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
            left = Item { span: self.since(start), ..left.operate(op, &right, symbol, self.context)? };
        }
        self.depth -= 1;
        Ok(left)
    }

    /// A signed operand, or an atom and its attributes, methods and subscripts.
    fn operand(&mut self) -> Result<Item, Fault> {
        let first = self.span();
        let signs = [("-", Unary::Negative), ("+", Unary::Positive), ("~", Unary::Invert)];
        if let Some((_, op)) = signs.into_iter().find(|&(symbol, _)| self.take(Kind::Symbol(symbol))) {
            let result = Item::checked(op.operator(&self.expression(SIGN)?.tensor()?), first.clone())?;
            return Ok(Item { span: self.since(first.start), ..result });
        }
        let mut item = self.atom()?;
        loop {
            self.check_effort()?;
            item = Item { span: self.since(first.start), ..item };
            let start = self.span().start;
            item = if self.peek(0) == Kind::Symbol("[") {
                item.subscript(&self.key()?, self.since(start), self.context)?
            } else if self.take(Kind::Symbol(".")) {
                let (name, span) = self.name()?;
                if self.peek(0) == Kind::Symbol("(") {
                    self.call(name, span, Some(item), false)?
                } else {
                    item.attribute(name, span)?
                }
            } else {
                return Ok(item);
            };
        }
    }

    fn name(&mut self) -> Result<(&'a str, Range<usize>), Fault> {
        let (Kind::Name(name), span) = (self.peek(0), self.span()) else { return Err(self.unexpected("a name")) };
        self.next += 1;
        Ok((name, span))
    }

    fn atom(&mut self) -> Result<Item, Fault> {
        let object = match self.peek(0) {
            Kind::Integer(value) => Object::Tensor(value.into()),
            Kind::Long(value) => {
                Object::Tensor(Tensor { value: Ok(Value::Long(Long::near(value).into())), name: None })
            }
            Kind::Float(value) => Object::Tensor(value.into()),
            Kind::Text(text) => Object::Text(text.into()),
            // In backticks, a name is never a keyword, a constant or a function.
            Kind::Name(name) if self.source[self.span()].starts_with('`') => {
                let span = self.name()?.1;
                if !self.is_variable(name) {
                    let known = self.variables.keys().chain(self.inputs.keys()).copied();
                    return Err(Fault::new(span, functions::unknown(&lexer::unescaped(name), known)));
                }
                return self.variable(name, span);
            }
            Kind::Name("True") => Object::Tensor(true.into()),
            Kind::Name("False") => Object::Tensor(false.into()),
            Kind::Name("None") => Object::None,
            Kind::Symbol("...") => Object::Ellipsis,
            Kind::Name(name) if name != "not" => return self.named(),
            Kind::Symbol("(") => return self.bracketed(")", true, |parser| parser.expression(COMPARISON)),
            Kind::Symbol("[") => return self.bracketed("]", false, |parser| parser.expression(COMPARISON)),
            _ => return Err(self.unexpected("a value")),
        };
        self.next += 1;
        Ok(Item { object, span: self.tokens[self.next - 1].span.clone() })
    }

    fn is_variable(&self, name: &str) -> bool {
        self.variables.contains_key(name) || self.inputs.contains_key(&*lexer::unescaped(name))
    }

    /// Takes a name such as `x`, `np.pi` or `np.linalg.norm`. Gives it without `np.`, and says whether it had that.
    fn path(&mut self) -> Result<(Cow<'a, str>, Range<usize>, bool), Fault> {
        let prefixed = matches!((self.peek(0), self.peek(1)), (Kind::Name(module @ ("np" | "numpy")), Kind::Symbol("."))
            if !self.is_variable(module));
        self.next += if prefixed { 2 } else { 0 };
        let (name, span) = self.name()?;
        if functions::PREFIXES.contains(&name) && (prefixed || !self.is_variable(name)) && self.take(Kind::Symbol("."))
        {
            return Ok((format!("{name}.{}", self.name()?.0).into(), self.since(span.start), true));
        }
        Ok((name.into(), span, prefixed))
    }

    /// A variable, a constant, a type or a call. Functions have a namespace of their own.
    fn named(&mut self) -> Result<Item, Fault> {
        let (name, span, prefixed) = self.path()?;
        match self.peek(0) {
            Kind::Symbol("(") => self.call(&name, span, None, !prefixed),
            Kind::Symbol("[") if name == "s_" && (prefixed || !self.is_variable(&name)) => self.key(),
            _ if prefixed => self.constant(&name, span),
            _ => self.variable(&name, span),
        }
    }

    fn variable(&mut self, name: &str, span: Range<usize>) -> Result<Item, Fault> {
        if let Some(item) = self.variables.get(name) {
            return Ok(Item { span, ..item.clone() });
        }
        let Some((input, used)) = self.inputs.get_mut(&*lexer::unescaped(name)) else {
            return self.constant(name, span);
        };
        *used = true;
        Item::checked(input.clone(), span)
    }

    fn constant(&self, name: &str, span: Range<usize>) -> Result<Item, Fault> {
        match functions::constant(name, self.variables.keys().chain(self.inputs.keys()).copied()) {
            Ok(object) => Ok(Item { object, span }),
            Err(message) => Err(Fault::new(span, message)),
        }
    }

    /// Reads what follows an opening bracket, up to `close`. Says whether it held a comma.
    fn list(
        &mut self,
        close: &'static str,
        mut element: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        self.next += 1;
        let mut comma = false;
        while !self.take(Kind::Symbol(close)) {
            element(self)?;
            self.check_effort()?;
            if self.take(Kind::Symbol(",")) {
                comma = true;
            } else if self.peek(0) != Kind::Symbol(close) {
                return Err(self.unexpected(&format!("`{close}`")));
            }
        }
        Ok(comma)
    }

    /// The members of `*SEQUENCE`, if that follows.
    fn starred(&mut self) -> Result<Option<Vec<Item>>, Fault> {
        self.take(Kind::Symbol("*")).then(|| self.expression(COMPARISON)?.members(self.context)).transpose()
    }

    /// A list or a tuple of what `member` reads. One member without a comma is no tuple, but itself.
    fn bracketed(
        &mut self,
        close: &'static str,
        is_tuple: bool,
        member: fn(&mut Self) -> Result<Item, Fault>,
    ) -> Result<Item, Fault> {
        let (start, mut items, mut starred) = (self.span().start, Vec::new(), false);
        let comma = self.list(close, |parser| {
            let members = parser.starred()?;
            starred |= members.is_some();
            match members {
                Some(members) => items.extend(members),
                None => items.push(member(parser)?),
            }
            Ok(())
        })?;
        if is_tuple && items.len() == 1 && !comma && !starred {
            return Ok(items.remove(0));
        }
        Item::sequence(items, is_tuple, self.since(start))
    }

    /// What stands between the square brackets of a subscript.
    fn key(&mut self) -> Result<Item, Fault> {
        if self.peek(1) == Kind::Symbol("]") {
            self.next += 1;
            return Err(self.unexpected("a subscript"));
        }
        self.bracketed("]", true, |parser| {
            let start = parser.span().start;
            let part = |parser: &mut Self| match parser.peek(0) {
                Kind::Symbol(":" | "," | "]") => Ok(Item { object: Object::None, span: parser.span() }),
                _ => parser.expression(COMPARISON),
            };
            let first =
                if parser.peek(0) == Kind::Symbol(":") { part(parser)? } else { parser.expression(COMPARISON)? };
            if !parser.take(Kind::Symbol(":")) {
                return Ok(first);
            }
            let stop = part(parser)?;
            let step = if parser.take(Kind::Symbol(":")) {
                part(parser)?
            } else {
                Item { object: Object::None, ..stop.clone() }
            };
            let parts = [first, stop, step];
            // Only numbers, so that slices never nest.
            if let Some(wrong) = parts.iter().find(|part| !matches!(part.object, Object::Tensor(_) | Object::None)) {
                return Err(wrong.expected("a whole number"));
            }
            Ok(Item { object: Object::Slice(parts.into()), span: parser.since(start) })
        })
    }

    /// A name that `is_bare` may be that of one of Python's own functions.
    fn call(&mut self, name: &str, span: Range<usize>, receiver: Option<Item>, is_bare: bool) -> Result<Item, Fault> {
        let function = functions::find(name).map_err(|message| Fault::new(span.clone(), message))?;
        let positional = |item| Argument { keyword: None, item };
        let mut arguments: Vec<_> = receiver.into_iter().map(positional).collect();
        self.list(")", |parser| {
            match parser.starred()? {
                Some(members) => arguments.extend(members.into_iter().map(positional)),
                None => {
                    arguments.push(Argument { keyword: parser.take_binding(), item: parser.expression(COMPARISON)? })
                }
            }
            Ok(())
        })?;
        match (name, &arguments[..]) {
            ("int" | "abs", [Argument { keyword: None, item }]) if is_bare && item.is_whole_number() => {
                let number = item.tensor()?;
                let is_negative = Binary::Compare(Op::Lt).operator(&number, &0.into());
                Item::checked(if name == "abs" { number * (1 - is_negative * 2) } else { number }, span)
            }
            _ => function.call(name, span, arguments, self.context),
        }
    }
}
