//! The names in scope, and the errors for those that are not.

use crate::text::error::{Fault, Outcome, Span};
use crate::text::syntax::Name;
use crate::{Buf, Reg};
use std::collections::HashMap;

/// What a name stands for.
#[derive(Clone, Copy)]
pub(super) enum Entity {
    Reg(Reg),
    Buf(Buf),
    /// A position in the list of functions.
    Function(usize),
}

impl Entity {
    fn noun(self) -> &'static str {
        match self {
            Entity::Reg(_) => "register",
            Entity::Buf(_) => "buffer",
            Entity::Function(_) => "function",
        }
    }
}

#[derive(Clone, Copy)]
struct Binding {
    entity: Entity,
    declared: Span,
}

/// The names of the program's body, or of one run through a function's.
#[derive(Default)]
pub(super) struct Frame<'a> {
    names: HashMap<&'a str, Binding>,
    order: Vec<&'a str>,
    /// Names whose block has ended, kept for error messages.
    ended: HashMap<&'a str, Binding>,
}

pub(super) struct Scope<'a> {
    source: &'a str,
    /// Parameters, dimensions, sizes, constants and functions: what a function sees.
    globals: HashMap<&'a str, Binding>,
    frame: Frame<'a>,
    /// The frames of the callers, starting with the program's.
    callers: Vec<Frame<'a>>,
}

impl<'a> Scope<'a> {
    pub fn new(source: &'a str) -> Scope<'a> {
        Scope { source, globals: HashMap::new(), frame: Frame::default(), callers: Vec::new() }
    }

    pub fn in_function(&self) -> bool {
        !self.callers.is_empty()
    }

    pub fn enter_function(&mut self) {
        self.callers.push(std::mem::take(&mut self.frame));
    }

    pub fn leave_function(&mut self) {
        self.frame = self.callers.pop().unwrap_or_default();
    }

    /// Gives the mark that [`close_block`](Self::close_block) takes.
    pub fn open_block(&self) -> usize {
        self.frame.order.len()
    }

    pub fn close_block(&mut self, mark: usize) {
        let Frame { names, order, ended } = &mut self.frame;
        ended.extend(order.drain(mark..).filter_map(|key| names.remove_entry(key)));
    }

    /// What a new declaration of `name` would clash with. A function's own names hide outer ones.
    fn rival(&self, name: Name) -> Option<&Binding> {
        self.frame.names.get(name.key).or_else(|| self.globals.get(name.key).filter(|_| !self.in_function()))
    }

    /// What a write to `name` changes, or `None` if the write declares it.
    pub fn own(&self, name: Name) -> Option<Entity> {
        self.rival(name).map(|binding| binding.entity)
    }

    pub fn find(&self, name: Name) -> Option<Entity> {
        self.frame.names.get(name.key).or_else(|| self.globals.get(name.key)).map(|binding| binding.entity)
    }

    pub fn check_new(&self, name: Name) -> Outcome {
        self.rival(name).map_or(Ok(()), |Binding { entity, declared }| {
            let earlier = format!("it is the {} from line {}", entity.noun(), declared.line(self.source));
            Err(name.span.fault(format!("{name} is already declared")).help(earlier))
        })
    }

    /// Declares `name` until the end of the current block.
    pub fn declare(&mut self, name: Name<'a>, entity: Entity) -> Outcome {
        self.check_new(name)?;
        self.frame.names.insert(name.key, Binding { entity, declared: name.span });
        self.frame.order.push(name.key);
        Ok(())
    }

    /// Declares `name` for the rest of the text, functions included.
    pub fn declare_global(&mut self, name: Name<'a>, entity: Entity) -> Outcome {
        self.check_new(name)?;
        self.globals.insert(name.key, Binding { entity, declared: name.span });
        Ok(())
    }

    pub fn register(&self, name: Name) -> Outcome<Reg> {
        match self.find(name) {
            Some(Entity::Reg(reg)) => Ok(reg),
            Some(Entity::Buf(_)) => {
                let help = "LDG, STG and RED reach its elements by subscripts: `buffer[i]`, or `buffer[]` at rank 0";
                Err(self.missing(name, "register").help(help))
            }
            _ => Err(self.missing(name, "register")),
        }
    }

    pub fn buffer(&self, name: Name) -> Outcome<Buf> {
        match self.find(name) {
            Some(Entity::Buf(buf)) => Ok(buf),
            _ => Err(self.missing(name, "buffer")),
        }
    }

    /// Only a function can be called, so no register hides one.
    pub fn function(&self, name: Name) -> Outcome<usize> {
        match self.globals.get(name.key) {
            Some(Binding { entity: Entity::Function(position), .. }) => Ok(*position),
            _ => Err(self.missing(name, "function").help("a function is defined above its first call")),
        }
    }

    fn missing(&self, name: Name, noun: &str) -> Box<Fault> {
        if let Some(other) = self.find(name) {
            return name.span.fault(format!("{name} is a {}, not a {noun}", other.noun()));
        }
        if let Some(Binding { entity, declared }) = self.frame.ended.get(name.key) {
            let line = declared.line(self.source);
            let (origin, help) = match entity {
                Entity::Reg(_) => ("first wrote", "to keep a value after a block, write the register before the block"),
                _ => ("declared", "declare it before that block"),
            };
            let message = format!("{name} is used outside the block that {origin} it, on line {line}");
            return name.span.fault(message).help(help);
        }
        if let Some(outer) = self.callers.first().and_then(|program| program.names.get(name.key)) {
            let fault = name.span.fault(format!("a function cannot see the {} {name}", outer.entity.noun()));
            return fault.help("pass it as an argument: a function sees only parameters, dimensions and constants");
        }
        let visible = self.frame.names.iter().chain(&self.globals);
        let candidates = visible.filter(|(_, binding)| binding.entity.noun() == noun).map(|(key, _)| key);
        name.span.fault(format!("unknown {noun} {name}")).suggest(name.key, candidates)
    }
}
