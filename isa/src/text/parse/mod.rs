//! The parser: its cursor over the tokens, and the block structure.

mod directive;
mod expression;
mod instruction;

use super::error::{Fault, Outcome, Span, quote};
use super::lexer::{Kind, Lexer, Token, is_reserved};
use super::syntax::{Item, Name, Statement, Value};
use crate::{MAX_NESTING, Type, too_large};

pub(super) struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The next token.
    token: Token<'a>,
    /// The line of the next token.
    line: u32,
    /// The token before it.
    last: Span,
    open_blocks: usize,
    in_function: bool,
    statements: usize,
    most_statements: usize,
}

fn unknown_type(text: &str, span: Span) -> Box<Fault> {
    let names = Type::ALL.map(Type::name);
    let fault = span.fault(format!("unknown type {}", quote(text)));
    fault.suggest(text, names).help(format!("the types are {}", names.join(", ")))
}

impl<'a> Parser<'a> {
    /// Reads as far as the `.program` line, and gives the program's name.
    pub fn start(source: &'a str, most_statements: usize) -> Outcome<(Parser<'a>, String)> {
        let mut lexer = Lexer::at(source, 0);
        let token = lexer.token()?;
        let mut parser = Parser {
            lexer,
            token,
            line: 1,
            last: token.span,
            open_blocks: 0,
            in_function: false,
            statements: 0,
            most_statements,
        };
        parser.skip_newlines()?;
        if !parser.at_word(".program") {
            let fault = parser.expected("`.program`").suggest(parser.token.text, [".program"]);
            return Err(fault.help("a program starts with `.program NAME`"));
        }
        parser.token = parser.lexer.loose_token()?;
        if !matches!(parser.token.kind, Kind::Word | Kind::Quoted) {
            return Err(parser.expected("the program's name"));
        }
        let Token { text, span, .. } = parser.advance()?;
        parser.end_line()?;
        Ok((parser, Name { key: text, span }.text()))
    }

    /// The next top-level statement, with the blocks inside it.
    pub fn item(&mut self) -> Outcome<Option<Item<'a>>> {
        self.skip_newlines()?;
        Ok(match self.token.kind {
            Kind::End => None,
            _ if self.at_word(".func") => Some(Item::Function(self.function()?)),
            _ => Some(Item::Statement(self.statement()?)),
        })
    }

    fn statement(&mut self) -> Outcome<Statement<'a>> {
        if self.token.kind != Kind::Word {
            return Err(self.expected("an instruction or a directive"));
        }
        let (line, word) = (self.line, self.advance()?);
        crate::stop::check().map_err(|stopped| word.span.fault(stopped))?;
        self.statements += 1;
        if self.statements > self.most_statements {
            return Err(word.span.fault(too_large(self.most_statements)));
        }
        let mut action = if word.text.starts_with('.') { self.directive(word)? } else { self.instruction(word)? };
        let span = word.span.to(self.last);
        self.end_line()?;
        self.inner_blocks(word, &mut action)?;
        Ok(Statement { line, span, action })
    }

    /// The statements before the next `END` or `ELSE`.
    fn block(&mut self, opener: Token<'a>) -> Outcome<Vec<Statement<'a>>> {
        if self.open_blocks > MAX_NESTING {
            return Err(opener.span.fault(format!("blocks nest more than {MAX_NESTING} deep")));
        }
        let mut block = Vec::new();
        loop {
            self.skip_newlines()?;
            if self.token.kind == Kind::End {
                return Err(opener.span.fault(format!("this {} has no `END`", quote(opener.text))));
            }
            if self.at_word("END") || self.at_word("ELSE") {
                return Ok(block);
            }
            block.push(self.statement()?);
        }
    }

    fn end_block(&mut self) -> Outcome {
        if !self.at_word("END") {
            return Err(self.expected("`END`").help("`ELSE` stands once in an `IF`, outside any block within it"));
        }
        self.advance()?;
        self.end_line()
    }

    fn advance(&mut self) -> Outcome<Token<'a>> {
        let token = std::mem::replace(&mut self.token, self.lexer.token()?);
        self.line = self.line.saturating_add(u32::from(token.kind == Kind::Newline));
        self.last = token.span;
        Ok(token)
    }

    fn skip_newlines(&mut self) -> Outcome {
        while self.token.kind == Kind::Newline {
            self.advance()?;
        }
        Ok(())
    }

    fn end_line(&self) -> Outcome {
        match self.token.kind {
            Kind::Newline | Kind::End => Ok(()),
            Kind::Symbol => Err(self.expected("the end of the line")),
            _ => Err(self.expected("`,` or the end of the line")),
        }
    }

    fn expected(&self, what: &str) -> Box<Fault> {
        self.token.span.fault(format!("expected {what}, found {}", self.token.describe()))
    }

    fn at_word(&self, word: &str) -> bool {
        self.token.kind == Kind::Word && self.token.text.eq_ignore_ascii_case(word)
    }

    fn at(&self, symbol: &str) -> bool {
        self.token.kind == Kind::Symbol && self.token.text == symbol
    }

    fn eat(&mut self, symbol: &str) -> Outcome<bool> {
        let found = self.at(symbol);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, symbol: &str) -> Outcome {
        if self.eat(symbol)? { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// Items separated by commas, between two brackets.
    fn list<T>(&mut self, [open, close]: [&str; 2], mut item: impl FnMut(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close)? {
            items.push(item(self)?);
            if !self.eat(",")? && !self.at(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn at_name(&self) -> bool {
        match self.token.kind {
            Kind::Word => !is_reserved(self.token.text) && !self.token.text.starts_with('.'),
            kind => kind == Kind::Quoted,
        }
    }

    fn name(&mut self) -> Outcome<Name<'a>> {
        if self.at_name() {
            return self.advance().map(|token| Name { key: token.text, span: token.span });
        }
        let fault = self.expected("a name");
        Err(if is_reserved(self.token.text) {
            fault.help("this is a literal; as a name it needs backticks")
        } else {
            fault
        })
    }

    fn ty(&mut self) -> Outcome<Type> {
        if self.token.kind != Kind::Word {
            return Err(self.expected("a type"));
        }
        let Token { text, span, .. } = self.advance()?;
        Type::from_name(text).ok_or_else(|| unknown_type(text, span))
    }

    /// The text of a literal, with its sign.
    fn literal(&mut self) -> Outcome<(String, Span)> {
        let start = self.token.span;
        let sign = if self.at("-") || self.at("+") { self.advance()?.text } else { "" };
        if !matches!(self.token.kind, Kind::Number | Kind::Word) {
            return Err(self.expected("a literal"));
        }
        let token = self.advance()?;
        Ok(([sign, token.text].concat(), start.to(token.span)))
    }

    fn value(&mut self) -> Outcome<Value<'a>> {
        if self.at_name() {
            return self.name().map(Value::Name);
        }
        if !matches!(self.token.kind, Kind::Number | Kind::Word) && !self.at("-") && !self.at("+") {
            return Err(self.expected("a register or a literal"));
        }
        let (text, span) = self.literal()?;
        if super::literal::natural_type(&text).is_none() {
            let fault = span.fault(format!("{} is not a literal", quote(&text)));
            return Err(fault.help("an operand is one register or one literal, such as 7, 0xff, -1.5e3 or inf"));
        }
        Ok(Value::Literal(text, span))
    }
}
