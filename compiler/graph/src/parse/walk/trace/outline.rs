//! A function's control flow as a host gives it, and the syntax tree that this stands for.

use crate::parse::syntax::{Action, Block, Definition, Expression, Header, Statement, Term};
use typed_arena::Arena;

/// A function without its expressions and simple statements, which are [pieces](Piece).
pub struct Outline {
    /// Its name.
    pub name: String,
    /// Its place.
    pub place: u32,
    /// The variables that a call gives values, in order.
    pub parameters: Vec<String>,
    /// The variables that the functions inside it read.
    pub captured: Vec<String>,
    /// Its statements.
    pub body: Vec<Step>,
}

/// Code that the host runs.
pub struct Piece {
    /// The host's number for it.
    pub number: u32,
    /// The variables that it may read.
    pub read: Vec<String>,
}

/// A statement.
pub struct Step {
    /// Its place.
    pub place: u32,
    /// What it does.
    pub act: Act,
}

/// Python's statements. The last block of a loop is that of its `else`.
#[allow(missing_docs)]
pub enum Act {
    /// With the variables that it writes.
    Run(Piece, Vec<String>),
    If(Piece, [Vec<Step>; 2]),
    /// With conditions that must all hold. They are tested in order.
    While(Vec<Piece>, [Vec<Step>; 2]),
    /// With the variable that takes each member. If the piece gives an object of the host's, the loop is unrolled.
    For(String, Piece, [Vec<Step>; 2]),
    Break,
    Continue,
    Return(Piece),
    Raise(Piece),
}

struct Writer<'a> {
    words: &'a Arena<u8>,
    statements: usize,
}

impl<'a> Writer<'a> {
    fn names(&self, names: &[String]) -> Vec<&'a str> {
        names.iter().map(|name| &*self.words.alloc_str(name)).collect()
    }

    fn statement(&mut self, place: u32, action: Action<'a>) -> Statement<'a> {
        self.statements += 1;
        Statement { number: self.statements - 1, span: place as usize..place as usize, action }
    }

    fn block(&mut self, steps: &[Step]) -> Block<'a> {
        steps.iter().map(|step| self.step(step)).collect()
    }

    fn step(&mut self, &Step { place, ref act }: &Step) -> Statement<'a> {
        let (words, at) = (self.words, |term| Expression { term, span: place as usize..place as usize });
        let name = |name: &String| at(Term::Name(words.alloc_str(name)));
        let piece = |piece: &Piece| at(Term::Piece(piece.number, piece.read.iter().map(name).collect()));
        let mut looped = |header, [body, otherwise]: &[Vec<Step>; 2]| Action::Loop {
            header,
            body: self.block(body),
            otherwise: self.block(otherwise),
        };
        let action = match act {
            Act::While(conditions, blocks) if conditions.is_empty() => {
                looped(Header::While(at(Term::Truth(true))), blocks)
            }
            Act::While(conditions, blocks) => {
                let operands = conditions.iter().map(piece).collect();
                looped(Header::While(at(Term::Logic { is_and: true, operands })), blocks)
            }
            Act::For(target, source, blocks) => {
                looped(Header::For { target: name(target), source: piece(source) }, blocks)
            }
            Act::Run(code, written) => Action::Piece(piece(code), self.names(written)),
            Act::If(condition, [then, otherwise]) => {
                Action::If { condition: piece(condition), then: self.block(then), otherwise: self.block(otherwise) }
            }
            Act::Break => Action::Break,
            Act::Continue => Action::Continue,
            Act::Return(value) => Action::Return(piece(value)),
            Act::Raise(error) => Action::Raise(Some(piece(error))),
        };
        self.statement(place, action)
    }
}

impl Outline {
    pub(super) fn definition<'a>(&self, words: &'a Arena<u8>) -> Definition<'a> {
        let mut writer = Writer { words, statements: 0 };
        let mut body = vec![writer.statement(self.place, Action::Capture(writer.names(&self.captured)))];
        body.extend(writer.block(&self.body));
        let (name, span) = (words.alloc_str(&self.name), self.place as usize..self.place as usize);
        Definition::outlined(name, span, &writer.names(&self.parameters), body, writer.statements)
    }
}
