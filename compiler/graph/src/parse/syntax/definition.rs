//! Parses functions, lambdas and the classes of named tuples.

use super::{Action, Block, Definition, Expression, Parameter, Parser, Passing, Scope, Span, Term, Trailer};
use crate::parse::fault::{Fault, Outcome};
use crate::parse::lexer::Kind;

/// The last names of the decorators that leave a function's meaning as it is.
const TRANSPARENT: [&str; 5] = ["jit", "njit", "register_jitable", "cache", "lru_cache"];

const DECORATOR: &str = "this decorator is not supported, since it may change what the function does; \
    leave it out, and for `vectorize` or `stencil` call the function in a loop";
const CLASS: &str = "classes are not supported; pass arrays and numbers, or a named tuple of them";
const KEYWORDS: &str = "`**` parameters are not supported; name each parameter";

/// The last name in `a.b.c` or `a.b.c(...)`.
fn last_name<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    match &expression.term {
        Term::Name(name) => Some(name),
        Term::Trailers(first, trailers) => {
            let attribute =
                |trailer: &Trailer<'a>| if let Trailer::Attribute(name, _) = trailer { Some(*name) } else { None };
            trailers.iter().rev().find_map(attribute).or_else(|| last_name(first))
        }
        _ => None,
    }
}

impl<'a> Parser<'a, '_> {
    /// From the first decorator, `def` or `class` on.
    pub(super) fn definition(&mut self, indentation: &str) -> Outcome<Definition<'a>> {
        let mut refusal = None;
        while self.eat("@") {
            let decorator = self.expression()?;
            if !last_name(&decorator).is_some_and(|name| TRANSPARENT.contains(&name)) {
                refusal = Some((DECORATOR, decorator.span));
            }
            while self.take(Kind::Separator) {}
        }
        let is_class = self.take_keyword("class");
        if !is_class && !self.take_keyword("def") {
            return Err(self.unexpected("`def`"));
        }
        let name = self.name()?;
        let definition = self
            .scoped(name, |parser| if is_class { parser.class(indentation) } else { parser.function(indentation) })?;
        Ok(Definition { refusal: refusal.or(definition.refusal.clone()), ..definition })
    }

    pub(super) fn lambda(&mut self) -> Outcome<Term<'a>> {
        let lambda = self.scoped(("lambda", self.span()), |parser| {
            let parameters = parser.parameters(":")?;
            let value = parser.nested(Self::expression)?;
            Ok((parameters, Some(vec![parser.numbered(value.span.start, Action::Return(value))])))
        });
        Ok(Term::Lambda(lambda?.into()))
    }

    fn scoped(
        &mut self,
        (name, span): (&'a str, Span),
        read: impl FnOnce(&mut Self) -> Outcome<(Vec<Parameter<'a>>, Option<Block<'a>>)>,
    ) -> Outcome<Definition<'a>> {
        let outer = std::mem::replace(&mut self.scope, Scope { is_function: true, ..Scope::default() });
        let (parameters, body) = self.nested(read)?;
        let Scope { statements, refusal, .. } = std::mem::replace(&mut self.scope, outer);
        Ok(Definition { name, span, parameters, body, refusal, statements, liveness: Default::default() })
    }

    fn function(&mut self, indentation: &str) -> Outcome<(Vec<Parameter<'a>>, Option<Block<'a>>)> {
        if !self.at("(") {
            return Err(self.unexpected("`(`"));
        }
        let parameters = self.parameters(")")?;
        self.eat("->").then(|| self.expression()).transpose()?;
        Ok((parameters, Some(self.suite(indentation)?)))
    }

    fn parameters(&mut self, close: &'static str) -> Outcome<Vec<Parameter<'a>>> {
        let (mut parameters, mut usual) = (Vec::<Parameter>::new(), Passing::Either);
        let mut names = rustc_hash::FxHashSet::default();
        self.list(close, |parser| {
            if parser.at("**") {
                parser.scope.refusal = Some((KEYWORDS, parser.span()));
            }
            let is_starred = parser.eat("*") || parser.eat("**");
            let passing = if is_starred { Passing::Gathered } else { usual };
            if is_starred {
                usual = Passing::KeywordOnly;
            }
            if parser.eat("/") || (is_starred && parser.at(",")) {
                return Ok(());
            }
            let (name, span) = parser.name()?;
            if !names.insert(name) {
                return Err(Fault::new(span, format!("two parameters are named `{name}`")));
            }
            (close != ":" && parser.eat(":")).then(|| parser.expression()).transpose()?;
            let default = parser.eat("=").then(|| parser.expression()).transpose()?;
            parameters.push(Parameter { name, default, passing });
            Ok(())
        })?;
        Ok(parameters)
    }

    /// The fields of a class, if it is a `NamedTuple`. All else in it is passed over.
    fn class(&mut self, indentation: &str) -> Outcome<(Vec<Parameter<'a>>, Option<Block<'a>>)> {
        let span = self.tokens[self.next - 1].span.clone();
        let bases = if self.at("(") { self.list(")", Self::argument)?.0 } else { Vec::new() };
        let mut fields = Vec::new();
        if !matches!(&bases[..], [base] if last_name(&base.value) == Some("NamedTuple")) {
            self.scope.refusal = Some((CLASS, span));
            self.skip_statement(indentation);
            return Ok((fields, None));
        }
        self.expect(":")?;
        while self.take(Kind::Separator) {}
        let inner = self.indentation();
        while self.peek(0) != Kind::End && self.indentation() == inner && inner != indentation {
            if let (Kind::Name(name), Kind::Symbol(":")) = (self.peek(0), self.peek(1)) {
                self.next += 2;
                self.expression()?;
                let default = self.eat("=").then(|| self.expression()).transpose()?;
                fields.push(Parameter { name, default, passing: Passing::Either });
            }
            self.skip_statement(inner);
        }
        Ok((fields, None))
    }
}
