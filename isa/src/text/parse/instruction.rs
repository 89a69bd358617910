//! Parses instructions: the mnemonic with its suffixes, then the operands.

use super::{Parser, unknown_type};
use crate::text::error::{Fault, Outcome, Span, quote};
use crate::text::lexer::{Kind, Token, unescape};
use crate::text::syntax::{Action, Call, Compute, Product, Sum};
use crate::{Form, Op, RedOp, Type};
use std::collections::BTreeMap;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
enum Mnemonic {
    Compute(Op),
    Reduce(RedOp),
    Load,
    Store,
    Trim,
    Loop { parallel: bool },
    If,
    Else,
    End,
    While,
    Jump { leaves: bool },
    Subscript,
    Assert,
    Call,
}

/// By upper-case spelling.
static MNEMONICS: LazyLock<BTreeMap<String, Mnemonic>> = LazyLock::new(|| {
    let others = [
        ("LDG", Mnemonic::Load),
        ("STG", Mnemonic::Store),
        ("TRIM", Mnemonic::Trim),
        ("LOOP", Mnemonic::Loop { parallel: false }),
        ("LOOP.PAR", Mnemonic::Loop { parallel: true }),
        ("IF", Mnemonic::If),
        ("ELSE", Mnemonic::Else),
        ("END", Mnemonic::End),
        ("WHILE", Mnemonic::While),
        ("BREAK", Mnemonic::Jump { leaves: true }),
        ("CONTINUE", Mnemonic::Jump { leaves: false }),
        ("INDEX", Mnemonic::Subscript),
        ("ASSERT", Mnemonic::Assert),
        ("CALL", Mnemonic::Call),
    ];
    let table = Op::ALL.iter().map(|&op| (op.info().mnemonic, Mnemonic::Compute(op)));
    let reductions = RedOp::ALL.map(|op| (format!("RED.{}", op.op().info().mnemonic), Mnemonic::Reduce(op)));
    table.chain(others).map(|(text, mnemonic)| (text.to_owned(), mnemonic)).chain(reductions).collect()
});

impl Mnemonic {
    fn most_suffixes(self) -> usize {
        match self {
            Mnemonic::Compute(op) if op.info().form == Form::Convert => 2,
            Mnemonic::Compute(_) | Mnemonic::Reduce(_) | Mnemonic::Load | Mnemonic::Store => 1,
            _ => 0,
        }
    }

    /// The mnemonic of `word` and its type suffixes, in order.
    fn split(word: Token) -> Outcome<(Mnemonic, Vec<Type>)> {
        let (mut stem, mut suffixes) = (word.text, Vec::new());
        while let Some((before, Some(ty))) = stem.rsplit_once('.').map(|(before, last)| (before, Type::from_name(last)))
        {
            suffixes.push(ty);
            stem = before;
        }
        suffixes.reverse();
        let mnemonic = *MNEMONICS.get(&stem.to_ascii_uppercase()).ok_or_else(|| Mnemonic::unknown(stem, word.span))?;
        if suffixes.len() > mnemonic.most_suffixes() {
            let most = ["no type suffix", "one type suffix", "two type suffixes at most"][mnemonic.most_suffixes()];
            return Err(word.span.fault(format!("{} takes {most}", quote(stem))));
        }
        Ok((mnemonic, suffixes))
    }

    fn unknown(stem: &str, word: Span) -> Box<Fault> {
        let span = Span { start: word.start, end: word.start + stem.len() };
        let upper = stem.to_ascii_uppercase();
        if let Some((before, last)) = stem.rsplit_once('.')
            && let Some(mnemonic) = MNEMONICS.get(&upper[..before.len()])
            && mnemonic.most_suffixes() > 0
        {
            return unknown_type(last, Span { start: span.end - last.len(), ..span });
        }
        let fault = span.fault(format!("unknown instruction {}", quote(stem)));
        let mut family: Vec<&str> = MNEMONICS.keys().map(String::as_str).collect();
        family.retain(|known| known.split_once('.').is_some_and(|(head, tail)| head == upper || tail == upper));
        if !family.is_empty() {
            return fault.help(format!("write {}", family.join(" or ")));
        }
        fault.suggest(stem, MNEMONICS.keys()).suggest(stem, super::directive::DIRECTIVES)
    }
}

impl<'a> Parser<'a> {
    /// The instruction's own line. Its blocks are left empty.
    pub(super) fn instruction(&mut self, word: Token<'a>) -> Outcome<Action<'a>> {
        let (mnemonic, suffixes) = Mnemonic::split(word)?;
        let suffix = suffixes.first().copied();
        Ok(match mnemonic {
            Mnemonic::Compute(op) => Action::Compute(self.compute(word, op, &suffixes)?),
            Mnemonic::Load => {
                let (dst, _, buffer) = (self.name()?, self.expect(",")?, self.name()?);
                Action::Load { suffix, dst, from: self.element(buffer)? }
            }
            Mnemonic::Store => {
                let buffer = self.name()?;
                let (to, _, value) = (self.element(buffer)?, self.expect(",")?, self.value()?);
                Action::Store { op: None, suffix, to, value }
            }
            Mnemonic::Reduce(op) => {
                let target = self.name()?;
                let element = if self.at("[") { Some(self.element(target)?) } else { None };
                self.expect(",")?;
                let value = self.value()?;
                match element {
                    Some(to) => Action::Store { op: Some(op), suffix, to, value },
                    None => Action::Reduce { op, suffix, target, value },
                }
            }
            Mnemonic::Trim => {
                let (buffer, _, len) = (self.name()?, self.expect(",")?, self.sum()?);
                Action::Trim { buffer, len }
            }
            Mnemonic::Loop { parallel } => self.loop_header(parallel)?,
            Mnemonic::If => Action::If { condition: self.value()?, then: Vec::new(), otherwise: Vec::new() },
            Mnemonic::Else => return Err(word.span.fault("this `ELSE` has no `IF`")),
            Mnemonic::End => return Err(word.span.fault("this `END` closes no block")),
            Mnemonic::While => Action::While { condition: self.value()?, body: Vec::new() },
            Mnemonic::Jump { leaves } => Action::Jump { leaves, condition: self.value()?, loops: self.loop_count()? },
            Mnemonic::Subscript => {
                let (dst, _, index, _) = (self.name()?, self.expect(",")?, self.value()?, self.expect(",")?);
                let sources = [index, self.value()?];
                Action::Subscript { dst, sources, what: self.message("INDEX d, i, n, \"the rows of x\"")? }
            }
            Mnemonic::Assert => Action::Assert(self.value()?, self.message("ASSERT p, \"message\"")?),
            Mnemonic::Call => Action::Call(self.call()?),
        })
    }

    /// The string that ends an instruction, which is written as `usage` shows.
    fn message(&mut self, usage: &str) -> Outcome<String> {
        if !self.eat(",")? || self.token.kind != Kind::Text {
            return Err(self.expected("a message").help(format!("write `{usage}`")));
        }
        Ok(unescape(self.advance()?.text))
    }

    fn loop_count(&mut self) -> Outcome<u8> {
        if !self.eat(",")? {
            return Ok(1);
        }
        let (text, span) = self.literal()?;
        text.parse().map_err(|_| span.fault("expected a number of loops, where 1 is the innermost alone"))
    }

    fn compute(&mut self, word: Token<'a>, op: Op, suffixes: &[Type]) -> Outcome<Compute<'a>> {
        let (dst, mut sources) = (self.name()?, Vec::new());
        while self.eat(",")? {
            sources.push(self.value()?);
        }
        if self.at("[") {
            let fault = self.last.fault("an operand cannot be an element of a buffer");
            return Err(fault.help("read it into a register with LDG, or write it with STG"));
        }
        self.end_line()?;
        let (mnemonic, arity) = (op.info().mnemonic, op.info().form.arity());
        if sources.len() != arity {
            let message = format!("{mnemonic} takes a destination and {arity} source(s), not {}", sources.len());
            let usage = format!("write `{mnemonic} d, {}`", ["a", "b", "c"][..arity].join(", "));
            return Err(word.span.to(self.last).fault(message).help(usage));
        }
        Ok(Compute { op, suffix: suffixes.first().copied(), from: suffixes.get(1).copied(), dst, sources })
    }

    fn loop_header(&mut self, parallel: bool) -> Outcome<Action<'a>> {
        let (index, _, first) = (self.name()?, self.expect(",")?, self.sum()?);
        let (lo, hi) = if self.eat(",")? { (first, self.sum()?) } else { (Sum::default(), first) };
        let (mut step, mut step_factor) = (1, None);
        if self.eat(",")? {
            let (start, sum) = (self.token.span, self.sum()?);
            (step, step_factor) = match (&sum.products[..], sum.constant) {
                ([], step) if step != 0 => (step, None),
                ([Product { scale, factor: None, name }], 0) if *scale != 0 => (*scale, Some(*name)),
                _ => {
                    return Err(start
                        .to(self.last)
                        .fault("the step of a loop is a register, or a literal other than 0"));
                }
            };
        }
        Ok(Action::Loop { parallel, index, lo, hi, step, step_factor, body: Vec::new() })
    }

    fn call(&mut self) -> Outcome<Call<'a>> {
        let (mut results, mut function) = (Vec::new(), self.name()?);
        while self.eat(",")? {
            results.push(std::mem::replace(&mut function, self.name()?));
        }
        if !self.at("(") {
            return Err(self.expected("`(`").help("write `CALL results, function(arguments)`"));
        }
        Ok(Call { results, function, arguments: self.list(["(", ")"], Self::value)? })
    }

    /// Fills in the blocks of a loop or an `IF`, up to its `END`.
    pub(super) fn inner_blocks(&mut self, opener: Token<'a>, action: &mut Action<'a>) -> Outcome {
        let (first, second) = match action {
            Action::Loop { body, .. } | Action::While { body, .. } => (body, None),
            Action::If { then, otherwise, .. } => (then, Some(otherwise)),
            _ => return Ok(()),
        };
        self.open_blocks += 1;
        *first = self.block(opener)?;
        if let Some(second) = second
            && self.at_word("ELSE")
        {
            self.advance()?;
            self.end_line()?;
            *second = self.block(opener)?;
        }
        self.open_blocks -= 1;
        self.end_block()
    }
}
