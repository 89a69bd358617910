//! Parses statements, and the blocks that indentation makes of them.

use super::expression::{BITWISE_OR, OPERATORS};
use super::{Action, Block, Expression, Header, Link, Parser, Statement, Term, Trailer};
use crate::parse::fault::{Fault, Outcome};
use crate::parse::lexer::Kind;

const TRY: &str = "`try` is not supported; test with `if` before the step that may fail";
const WITH: &str = "`with` is not supported; leave it out, since floating-point errors never warn or raise";
const MATCH: &str = "`match` is not supported; write `if` and `elif`";
const ASYNC: &str = "`async` is not supported; write a plain function";
const OUTER: &str = "a function cannot assign a name outside it; return the value, or write into an array argument";
const DELETE: &str = "`del` is not supported; leave it out, since memory is reused without it";

impl<'a> Parser<'a, '_> {
    pub(super) fn numbered(&mut self, start: usize, action: Action<'a>) -> Statement<'a> {
        self.scope.statements += 1;
        Statement { number: self.scope.statements - 1, span: self.since(start), action }
    }

    /// What stands before the next token, which starts its line.
    pub(super) fn indentation(&self) -> &'a str {
        let before = &self.source[..self.span().start];
        &before[before.trim_end_matches([' ', '\t']).len()..]
    }

    pub(super) fn bad_indentation(&self) -> Fault {
        Fault::new(self.span(), "the indentation matches no block above; use tabs or spaces throughout, and not both")
    }

    /// The statements that follow at this indentation.
    pub(super) fn lines(&mut self, indentation: &str) -> Outcome<Block<'a>> {
        let mut block = Vec::new();
        while self.peek(0) != Kind::End && self.indentation() == indentation {
            match self.compound(indentation)? {
                Some(statement) => block.push(statement),
                None => self.simple_line(&mut block)?,
            }
        }
        if self.peek(0) == Kind::End || indentation.starts_with(self.indentation()) {
            return Ok(block);
        }
        Err(self.bad_indentation())
    }

    /// The `:` and the block of a statement at this indentation.
    pub(super) fn suite(&mut self, outer: &str) -> Outcome<Block<'a>> {
        self.expect(":")?;
        self.nested(|parser| {
            let mut block = Vec::new();
            if !parser.ends_statement() {
                return parser.simple_line(&mut block).map(|()| block);
            }
            while parser.take(Kind::Separator) {}
            match parser.indentation() {
                own if parser.peek(0) == Kind::End || outer.starts_with(own) => {
                    Err(parser.unexpected("an indented block"))
                }
                own if own.starts_with(outer) => parser.lines(own),
                _ => Err(parser.bad_indentation()),
            }
        })
    }

    /// Takes `keyword`, if it goes on with the statement at this indentation.
    fn take_clause(&mut self, keyword: &str, indentation: &str) -> bool {
        self.indentation() == indentation && self.take_keyword(keyword)
    }

    fn otherwise(&mut self, indentation: &str) -> Outcome<Block<'a>> {
        if self.take_clause("else", indentation) { self.suite(indentation) } else { Ok(Vec::new()) }
    }

    /// A statement that has blocks, if one follows.
    fn compound(&mut self, indentation: &str) -> Outcome<Option<Statement<'a>>> {
        let span = self.span();
        let action = match self.peek(0) {
            Kind::Name("if") => self.branches(indentation)?,
            Kind::Name("while" | "for") => self.looped(indentation)?,
            Kind::Name("def" | "class") | Kind::Symbol("@") => Action::Define(self.definition(indentation)?.into()),
            Kind::Name("try") => {
                let body = self.clause(indentation)?;
                while ["except", "else", "finally"].iter().any(|word| self.peek(0) == Kind::Name(word))
                    && self.indentation() == indentation
                {
                    self.clause(indentation)?;
                }
                Action::Unsupported(TRY, body)
            }
            Kind::Name("with") => Action::Unsupported(WITH, self.clause(indentation)?),
            Kind::Name(word @ ("match" | "async")) if self.line_ends_with_colon() => {
                self.skip_statement(indentation);
                Action::Unsupported(if word == "match" { MATCH } else { ASYNC }, Vec::new())
            }
            _ => return Ok(None),
        };
        Ok(Some(Statement { span: span.clone(), ..self.numbered(span.start, action) }))
    }

    fn line_ends_with_colon(&self) -> bool {
        let line =
            self.tokens[self.next..].iter().take_while(|token| !matches!(token.kind, Kind::Separator | Kind::End));
        line.last().is_some_and(|token| token.kind == Kind::Symbol(":"))
    }

    /// Takes this line, and all that are indented further.
    pub(super) fn skip_statement(&mut self, indentation: &str) {
        loop {
            while !self.ends_statement() {
                self.next += 1;
            }
            while self.take(Kind::Separator) {}
            if self.peek(0) == Kind::End || (self.starts_line() && indentation.starts_with(self.indentation())) {
                return;
            }
        }
    }

    /// The block of a clause whose header is of no interest.
    fn clause(&mut self, indentation: &str) -> Outcome<Block<'a>> {
        while !self.at(":") && !self.ends_statement() {
            let opens = matches!(self.peek(0), Kind::Symbol("(" | "[" | "{"));
            self.next += 1;
            if opens {
                self.skip_to_close();
            }
        }
        self.suite(indentation)
    }

    /// From `if` or `elif` on.
    fn branches(&mut self, indentation: &str) -> Outcome<Action<'a>> {
        self.next += 1;
        let (condition, then, span) = (self.expression()?, self.suite(indentation)?, self.span());
        let otherwise = if self.peek(0) == Kind::Name("elif") && self.indentation() == indentation {
            let action = self.nested(|parser| parser.branches(indentation))?;
            vec![Statement { span: span.clone(), ..self.numbered(span.start, action) }]
        } else {
            self.otherwise(indentation)?
        };
        Ok(Action::If { condition, then, otherwise })
    }

    fn looped(&mut self, indentation: &str) -> Outcome<Action<'a>> {
        let header = if self.take_keyword("while") {
            Header::While(self.expression()?)
        } else {
            self.next += 1;
            let target = target(self.bare_tuple(|parser| parser.operation(BITWISE_OR))?)?;
            if !self.take_keyword("in") {
                return Err(self.unexpected("`in`"));
            }
            Header::For { target, source: self.expressions()? }
        };
        self.scope.loops += 1;
        let body = self.suite(indentation)?;
        self.scope.loops -= 1;
        Ok(Action::Loop { header, body, otherwise: self.otherwise(indentation)? })
    }

    fn starts_line(&self) -> bool {
        self.source[self.tokens[self.next - 1].span.clone()] == *"\n"
    }

    /// Appends the statements of one line, which semicolons part.
    fn simple_line(&mut self, block: &mut Block<'a>) -> Outcome {
        loop {
            let (start, action) = (self.span().start, self.simple()?);
            block.push(self.numbered(start, action));
            if !self.ends_statement() {
                return Err(self.unexpected("an operator"));
            }
            while self.take(Kind::Separator) {}
            if self.peek(0) == Kind::End || self.starts_line() {
                return Ok(());
            }
        }
    }

    fn simple(&mut self) -> Outcome<Action<'a>> {
        let (Kind::Name(word), span) = (self.peek(0), self.span()) else { return self.assignment() };
        self.next += 1;
        Ok(match word {
            "break" | "continue" if self.scope.loops == 0 => {
                return Err(Fault::new(span, format!("`{word}` is outside any loop")));
            }
            "return" if !self.scope.is_function => return Err(Fault::new(span, "`return` is outside any function")),
            "pass" => Action::Pass,
            "break" => Action::Break,
            "continue" => Action::Continue,
            "return" if self.ends_statement() => Action::Return(Expression { term: Term::None, span }),
            "return" => Action::Return(self.expressions()?),
            "raise" => {
                let error = (!self.ends_statement()).then(|| self.expression()).transpose()?;
                self.take_keyword("from").then(|| self.expression()).transpose()?;
                Action::Raise(error)
            }
            "assert" => Action::Assert {
                condition: self.expression()?,
                message: self.eat(",").then(|| self.expression()).transpose()?,
            },
            "import" => Action::Import(self.imports(None)?),
            "from" => self.import_from()?,
            "global" | "nonlocal" | "del" => {
                self.expressions()?;
                Action::Unsupported(if word == "del" { DELETE } else { OUTER }, Vec::new())
            }
            _ => {
                self.next -= 1;
                self.assignment()?
            }
        })
    }

    fn dotted(&mut self) -> Outcome<Vec<&'a str>> {
        let mut parts = vec![self.name()?.0];
        while self.eat(".") {
            parts.push(self.name()?.0);
        }
        Ok(parts)
    }

    fn import_from(&mut self) -> Outcome<Action<'a>> {
        let mut module = String::new();
        while self.eat(".") || self.eat("...") {
            module.push('.');
        }
        if self.peek(0) != Kind::Name("import") {
            module += &self.dotted()?.join(".");
        }
        if !self.take_keyword("import") {
            return Err(self.unexpected("`import`"));
        } else if self.eat("*") {
            return Ok(Action::Import(vec![("*", module)]));
        }
        let is_bracketed = self.eat("(");
        let imports = self.imports(Some(&module))?;
        is_bracketed.then(|| self.expect(")")).transpose()?;
        Ok(Action::Import(imports))
    }

    fn imports(&mut self, module: Option<&str>) -> Outcome<Vec<(&'a str, String)>> {
        let mut imports = Vec::new();
        while imports.is_empty() || (self.eat(",") && !self.at(")")) {
            let parts = self.dotted()?;
            let (name, parts) =
                if self.take_keyword("as") { (self.name()?.0, &parts[..]) } else { (parts[0], &parts[..1]) };
            imports.push((name, module.iter().chain(parts).copied().collect::<Vec<&str>>().join(".")));
        }
        Ok(imports)
    }

    /// An assignment of any kind, or an expression on its own.
    pub(super) fn assignment(&mut self) -> Outcome<Action<'a>> {
        let (mut value, span) = (self.expressions()?, self.span());
        let symbol = if let Kind::Symbol(symbol) = self.peek(0) { symbol.strip_suffix('=') } else { None };
        if let Some(&(_, _, operator)) = OPERATORS.iter().find(|(known, ..)| symbol == Some(known)) {
            if matches!(value.term, Term::Sequence { .. }) {
                return Err(Fault::new(value.span, "an operator before `=` takes one name or one subscript"));
            }
            self.next += 1;
            return Ok(Action::Update {
                target: target(value)?,
                change: Link { operator, span, operand: self.expressions()? },
            });
        } else if self.is_file && self.eat(":") {
            self.expression()?;
            if !self.at("=") {
                return Ok(Action::Pass);
            }
        }
        let mut targets = Vec::new();
        while self.eat("=") {
            targets.push(target(std::mem::replace(&mut value, self.expressions()?))?);
        }
        Ok(if targets.is_empty() { Action::Evaluate(value) } else { Action::Assign { targets, value } })
    }
}

/// `expression`, provided that it can be assigned to.
fn target(expression: Expression<'_>) -> Outcome<Expression<'_>> {
    let mut fault = None;
    expression.each_target(&mut |part| {
        let what = match &part.term {
            Term::Name(_) | Term::Quoted(_) => return,
            Term::Trailers(_, trailers) if !matches!(trailers.last(), Some(Trailer::Call(..))) => return,
            Term::Truth(true) => "`True`",
            Term::Truth(false) => "`False`",
            Term::None => "`None`",
            _ => "this",
        };
        fault.get_or_insert(Fault::new(part.span.clone(), format!("{what} cannot be assigned")));
    });
    fault.map_or(Ok(expression), Err)
}
