//! Turns parsed text into a verified program: resolves names, types literals and inlines calls.
//!
//! What is needed to carry on (names and types) is checked here, where each operand's position is known. The other
//! rules are left to the verifier.

mod call;
mod declaration;
mod function;
mod instruction;
mod scope;

use super::error::{Fault, Outcome};
use super::parse::Parser;
use super::syntax::{Action, Item, Statement};
use crate::{Buf, Decl, Draft, Loop, Program, Reg, RegisterKind, Stmt, StmtKind, Type, verify};
use function::Functions;
use scope::{Entity, Scope};
use std::collections::HashMap;

struct Lowerer<'a> {
    /// Its `body` is the innermost open block.
    draft: Draft,
    scope: Scope<'a>,
    functions: Functions<'a>,
    /// The values of the named sizes that depend on nothing given at launch.
    known_sizes: HashMap<Reg, i64>,
    /// Each `.const` by its position in the source, so that all calls of a function share its tables.
    constants: HashMap<usize, Buf>,
    line: u32,
    open_blocks: usize,
    most_statements: usize,
}

pub(super) fn lower(source: &str, most_statements: usize) -> Outcome<Program> {
    let (mut parser, name) = Parser::start(source, most_statements)?;
    let mut lowerer = Lowerer {
        draft: Draft { name, ..Draft::default() },
        scope: Scope::new(source),
        functions: Functions::default(),
        known_sizes: HashMap::new(),
        constants: HashMap::new(),
        line: 0,
        open_blocks: 0,
        most_statements,
    };
    while let Some(item) = parser.item()? {
        match item {
            Item::Statement(statement) => lowerer.statement(&statement)?,
            Item::Function(definition) => lowerer.define(definition)?,
        }
    }
    let Lowerer { mut draft, functions, .. } = lowerer;
    let (trial_decls, trial_body) = functions.into_trials();
    if !trial_body.is_empty() {
        // One pass verifies every function, called or not, as if their bodies were the program's.
        let (decls, body) = (draft.decls.len(), std::mem::replace(&mut draft.body, trial_body));
        draft.decls.extend(trial_decls.into_iter().map(Decl::Reg));
        verify::verify(&draft).map_err(|error| Fault::from_verifier(source, error))?;
        draft.decls.truncate(decls);
        draft.body = body;
    }
    Program::new(draft).map_err(|error| Fault::from_verifier(source, error))
}

impl<'a> Lowerer<'a> {
    fn emit(&mut self, kind: StmtKind) {
        self.draft.body.push(Stmt { line: self.line, ..Stmt::new(kind) });
    }

    fn block(&mut self, statements: &[Statement<'a>]) -> Outcome<Vec<Stmt>> {
        let (outer, mark, line) = (std::mem::take(&mut self.draft.body), self.scope.open_block(), self.line);
        self.open_blocks += 1;
        statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.open_blocks -= 1;
        self.scope.close_block(mark);
        self.line = line;
        Ok(std::mem::replace(&mut self.draft.body, outer))
    }

    fn loop_body(&mut self, statements: &[Statement<'a>]) -> Outcome<Vec<Stmt>> {
        self.functions.count_loops(1);
        let body = self.block(statements)?;
        self.functions.count_loops(-1);
        Ok(body)
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Outcome {
        crate::stop::check().map_err(|stopped| statement.span.fault(stopped))?;
        let &Statement { line, span, ref action } = statement;
        self.line = line;
        self.functions.count(span, self.open_blocks);
        let kind = match action {
            Action::Param { name, ty, default } => return self.param(*name, *ty, RegisterKind::Param(*default)),
            Action::Seed(name) => return self.param(*name, Type::U64, RegisterKind::Seed),
            Action::Size { name, value } => return self.named_size(*name, value),
            Action::Buffer(shaped, storage, layout) => return self.buffer(shaped, storage, layout),
            Action::Call(call) => return self.call(call, span),
            Action::Compute(compute) => self.compute(compute, span)?,
            Action::Load { suffix, dst, from } => self.load(*suffix, *dst, from)?,
            Action::Store { op, suffix, to, value } => self.store(*op, *suffix, to, value)?,
            Action::Reduce { op, suffix, target, value } => self.reduce(*op, *suffix, *target, value)?,
            Action::Trim { buffer, len } => {
                let (buf, len) = (self.scope.buffer(*buffer)?, self.index(len)?);
                if self.functions.defer_trim(buf) {
                    return Ok(());
                }
                StmtKind::Trim { buf, len }
            }
            Action::Loop { parallel, index: name, lo, hi, step, step_factor, body } => {
                let step_factor = step_factor.map(|factor| self.scope.register(factor)).transpose()?;
                let (lo, hi, mark) = (self.index(lo)?, self.index(hi)?, self.scope.open_block());
                let index = self.draft.add_register(name.text(), Type::I64, RegisterKind::Index);
                self.scope.declare(*name, Entity::Reg(index))?;
                let body = self.loop_body(body)?;
                self.scope.close_block(mark);
                StmtKind::Loop(Loop { parallel: *parallel, index, lo, hi, step: *step, step_factor, body })
            }
            Action::While { condition, body } => {
                StmtKind::While { condition: self.condition(condition)?, body: self.loop_body(body)? }
            }
            Action::If { condition, then, otherwise } => {
                let condition = self.condition(condition)?;
                StmtKind::If { condition, then: self.block(then)?, otherwise: self.block(otherwise)? }
            }
            &Action::Jump { leaves, ref condition, loops } => {
                self.functions.check_jump(if leaves { "BREAK" } else { "CONTINUE" }, loops, span)?;
                let condition = self.condition(condition)?;
                if leaves { StmtKind::Break { condition, loops } } else { StmtKind::Continue { condition, loops } }
            }
            Action::Subscript { dst, sources: [index, size], what } => {
                let source = |value| self.typed(self.source(value)?, Type::I64, || "INDEX takes i64".into());
                let sources = [source(index)?, source(size)?];
                StmtKind::Subscript { dst: self.destination(*dst, Type::I64)?, sources, what: what.clone() }
            }
            Action::Assert(condition, message) => {
                StmtKind::Assert { condition: self.condition(condition)?, message: message.clone() }
            }
        };
        self.emit(kind);
        Ok(())
    }
}
