//! Parses declarations: the lines that start with a dot.

use super::Parser;
use crate::text::error::{Outcome, quote};
use crate::text::lexer::{Kind, Token};
use crate::text::parse_literal;
use crate::text::syntax::{Action, Argument, Definition, Elements, Layout, Name, Shaped, SizeExpr, Storage};
use crate::{Data, MAX_RANK, Scalar, Type};
use base64::Engine;

pub(super) const DIRECTIVES: [&str; 10] =
    [".program", ".param", ".size", ".in", ".inout", ".out", ".local", ".const", ".view", ".func"];

impl<'a> Parser<'a> {
    pub(super) fn directive(&mut self, word: Token<'a>) -> Outcome<Action<'a>> {
        let directive = word.text.to_ascii_lowercase();
        let anywhere = matches!(directive.as_str(), ".local" | ".view" | ".const");
        if !DIRECTIVES.contains(&directive.as_str()) {
            let fault = word.span.fault(format!("unknown directive {}", quote(word.text)));
            return Err(fault
                .suggest(word.text, DIRECTIVES)
                .help(format!("the directives are {}", DIRECTIVES.join(", "))));
        }
        if directive == ".program" {
            return Err(word.span.fault("a text holds one program, so `.program` stands only once"));
        }
        if !anywhere && (self.open_blocks > 0 || self.in_function) {
            let fault = word.span.fault(format!("`{directive}` cannot stand inside a block or a function"));
            return Err(fault.help("move it to the top level, or add a missing `END` above it"));
        }
        let name = self.name()?;
        Ok(match directive.as_str() {
            ".param" => {
                let ty = self.ty()?;
                if self.at("[") {
                    return Err(self.token.span.fault("a `.param` is a scalar").help("declare an array with `.in`"));
                }
                let has_default = self.eat("=")?;
                if has_default && self.at_word("random") {
                    if ty != Type::U64 {
                        return Err(self.token.span.fault(format!("only a u64 can be random, but {name} is {ty}")));
                    }
                    self.advance()?;
                    return Ok(Action::Seed(name));
                }
                let default = if has_default { Some(self.typed_literal(ty)?) } else { None };
                Action::Param { name, ty, default }
            }
            ".size" => {
                self.expect("=")?;
                Action::Size { name, value: self.size()? }
            }
            _ => {
                let ty = self.ty()?;
                let mut open = 0;
                let shaped = self.shaped(name, ty, |parser| {
                    let is_open = matches!(directive.as_str(), ".out" | ".local") && parser.eat("?")?;
                    open += usize::from(is_open);
                    if is_open { Ok(SizeExpr::Literal(0)) } else { parser.size() }
                })?;
                let storage = match directive.as_str() {
                    ".in" => Storage::In,
                    ".inout" => Storage::InOut,
                    _ if open > 0 && open == shaped.shape.len() => Storage::Open { is_output: !anywhere },
                    _ if open > 0 => {
                        return Err(name.span.fault(format!("either every size of {name} is `?`, or none is")));
                    }
                    ".out" => Storage::Out,
                    ".local" => Storage::Local,
                    ".const" => Storage::Const(self.elements(ty)?),
                    _ => self.viewed()?,
                };
                Action::Buffer(shaped, storage, if anywhere { Layout::default() } else { self.layout()? })
            }
        })
    }

    fn layout(&mut self) -> Outcome<Layout<'a>> {
        let mut layout = Layout::default();
        if self.at_word("strides") {
            self.advance()?;
            layout.strides = Some(self.list(["(", ")"], Self::size)?);
        }
        if self.at_word("complex") {
            self.advance()?;
            layout.complex = true;
        }
        Ok(layout)
    }

    fn shaped(
        &mut self,
        name: Name<'a>,
        ty: Type,
        size: impl FnMut(&mut Self) -> Outcome<SizeExpr<'a>>,
    ) -> Outcome<Shaped<'a>> {
        if !self.at("[") {
            return Err(self
                .expected("`[`")
                .help(format!("a buffer has sizes, as in `{ty}[n]`, or `{ty}[]` for rank 0")));
        }
        let (start, shape) = (self.token.span, self.list(["[", "]"], size)?);
        if shape.len() > MAX_RANK {
            return Err(start.to(self.last).fault(format!("{name} has rank {}; the most is {MAX_RANK}", shape.len())));
        }
        Ok(Shaped { name, ty, shape })
    }

    fn viewed(&mut self) -> Outcome<Storage<'a>> {
        self.expect("=")?;
        let of = self.name()?;
        let offset = if self.eat(",")? { self.size()? } else { SizeExpr::Literal(0) };
        Ok(Storage::View { of, offset })
    }

    fn typed_literal(&mut self, ty: Type) -> Outcome<Scalar> {
        let (text, span) = self.literal()?;
        parse_literal(&text, ty).map_err(|message| span.fault(message))
    }

    fn elements(&mut self, ty: Type) -> Outcome<Elements> {
        self.expect("=")?;
        let start = self.token.span;
        let (mut bytes, mut nesting) = (Vec::new(), Vec::new());
        if self.at_word("base64") {
            bytes = self.base64(ty)?;
        } else {
            nesting = self.nested_list(ty, &mut bytes, 0)?;
        }
        if nesting.len() == 1 {
            nesting.clear();
        }
        Ok(Elements { data: Data::from_bytes(&bytes), nesting, span: start.to(self.last) })
    }

    fn base64(&mut self, ty: Type) -> Outcome<Vec<u8>> {
        self.advance()?;
        if self.token.kind != Kind::Text {
            return Err(self.expected("a string"));
        }
        let Token { text, span, .. } = self.advance()?;
        let decoded = base64::engine::general_purpose::STANDARD.decode(text);
        let bytes = decoded.map_err(|error| span.fault(format!("this is not base64: {error}")))?;
        if !bytes.len().is_multiple_of(ty.bytes()) {
            return Err(span.fault(format!("{} byte(s) are not a whole number of {ty} elements", bytes.len())));
        }
        if ty == Type::Bool && bytes.iter().any(|&byte| byte > 1) {
            return Err(span.fault("each byte of bool data must be 0 or 1"));
        }
        Ok(bytes)
    }

    /// Appends a literal, or a list that may span lines, to `bytes`. Gives its shape.
    fn nested_list(&mut self, ty: Type, bytes: &mut Vec<u8>, depth: usize) -> Outcome<Vec<usize>> {
        if !self.eat("[")? {
            bytes.extend_from_slice(&self.typed_literal(ty)?.bits().to_le_bytes()[..ty.bytes()]);
            return Ok(Vec::new());
        }
        if depth == MAX_RANK {
            return Err(self.last.fault(format!("lists nest more than {MAX_RANK} deep")));
        }
        let (mut count, mut inner) = (0, None);
        self.skip_newlines()?;
        while !self.eat("]")? {
            let start = self.token.span;
            let shape = self.nested_list(ty, bytes, depth + 1)?;
            if inner.as_ref().is_some_and(|first| *first != shape) {
                return Err(start.to(self.last).fault("this item differs in shape from the first of its list"));
            }
            (count, inner) = (count + 1, Some(shape));
            let missing = self.token.span;
            self.skip_newlines()?;
            if !self.eat(",")? && !self.at("]") {
                return Err(missing.fault("expected `,` or `]` in this list"));
            }
            self.skip_newlines()?;
        }
        Ok([count].into_iter().chain(inner.into_iter().flatten()).collect())
    }

    pub(super) fn function(&mut self) -> Outcome<Definition<'a>> {
        let (line, word) = (self.line, self.advance()?);
        let name = self.name()?;
        let arguments = self.list(["(", ")"], |parser| {
            let (name, ty) = (parser.name()?, parser.ty()?);
            Ok(if parser.at("[") {
                Argument::Buffer(parser.shaped(name, ty, Self::size)?)
            } else {
                Argument::Scalar(name, ty)
            })
        })?;
        let mut results = Vec::new();
        while self.eat(if results.is_empty() { "->" } else { "," })? {
            results.push(self.name()?);
        }
        let span = word.span.to(self.last);
        self.end_line()?;
        self.in_function = true;
        let body = self.block(word)?;
        self.in_function = false;
        self.end_block()?;
        Ok(Definition { line, span, name, arguments, results, body })
    }
}
