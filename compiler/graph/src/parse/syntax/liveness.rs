//! Finds a function's local variables, and where each may still be read.
//!
//! A variable that nothing will read is not joined after a branch, and an array in it is never stored.

use super::{Action, Definition, Header, Statement, Term};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

/// The most local variables of one function. Each statement has a few sets of them.
pub const MAX_VARIABLES: usize = 1024;

/// Variables by their numbers.
pub type Variables = FixedBitSet;

pub struct Liveness {
    /// The number of each parameter, in order, and of each other variable.
    pub numbers: FxHashMap<Box<str>, usize>,
    /// The variables that inner functions read. They are live everywhere.
    pub captured: Variables,
    /// By the statements' numbers.
    pub statements: Vec<Usage>,
}

#[derive(Clone, Default)]
pub struct Usage {
    /// By the statement, or by any inside it.
    pub read: Variables,
    pub written: Variables,
    pub live_after: Variables,
    /// Of a loop: at the start of an iteration.
    pub live_at_head: Variables,
}

/// What is live where `break` and `continue` lead.
struct Exits<'s> {
    after: &'s Variables,
    head: &'s Variables,
}

impl<'a> Definition<'a> {
    /// `None` if it has too many variables.
    pub fn liveness(&self) -> Option<&Liveness> {
        self.liveness.get_or_init(|| Liveness::of(self)).as_ref()
    }

    /// Calls `visit` on each name that it or a function inside it reads, and does not bind.
    fn each_free_name(&self, visit: &mut dyn FnMut(&'a str)) {
        let own = self.liveness().map(|liveness| &liveness.numbers);
        let mut visit = |name: &'a str| {
            if !own.is_some_and(|own| own.contains_key(name)) {
                visit(name)
            }
        };
        for statement in self.body.iter().flatten() {
            statement.walk(&mut |statement| each_name(statement, &mut |name, _| visit(name)));
        }
    }
}

/// Calls `visit` on each name that the statement itself reads, and says whether a function that it defines does so.
fn each_name<'a>(statement: &Statement<'a>, visit: &mut impl FnMut(&'a str, bool)) {
    for expression in statement.evaluated() {
        expression.walk(&mut |inner| match &inner.term {
            Term::Name(name) => visit(name, false),
            Term::Lambda(lambda) => lambda.each_free_name(&mut |name| visit(name, true)),
            _ => {}
        });
    }
    match &statement.action {
        Action::Define(inner) => inner.each_free_name(&mut |name| visit(name, true)),
        Action::Capture(names) => names.iter().for_each(|name| visit(name, true)),
        _ => {}
    }
}

impl Liveness {
    fn of(definition: &Definition) -> Option<Liveness> {
        let (body, mut numbers) = (definition.body.as_deref().unwrap_or_default(), FxHashMap::default());
        let mut add = |name: &str| {
            let next = numbers.len();
            numbers.entry(name.into()).or_insert(next);
        };
        definition.parameters.iter().for_each(|parameter| add(parameter.name));
        body.iter().for_each(|statement| statement.walk(&mut |inner| inner.bound().into_iter().for_each(&mut add)));
        let none = (numbers.len() <= MAX_VARIABLES).then(|| Variables::with_capacity(numbers.len()))?;
        let statements = vec![Usage::default(); definition.statements];
        let mut liveness = Liveness { numbers, captured: none.clone(), statements };
        let mut own = vec![[none.clone(), none.clone()]; definition.statements];
        body.iter().for_each(|statement| liveness.collect(statement, &mut own));
        let captured = liveness.captured.clone();
        liveness.live_before(body, captured, &Exits { after: &none, head: &none }, &own, true);
        Some(liveness)
    }

    /// Fills in what is read and written. `own` gets the same without the statements inside.
    fn collect(&mut self, statement: &Statement, own: &mut [[Variables; 2]]) {
        let [read, written] = &mut own[statement.number];
        written.extend(statement.bound().into_iter().map(|name| self.numbers[name]));
        each_name(statement, &mut |name, is_captured| {
            let number = self.numbers.get(name).copied();
            read.extend(number);
            self.captured.extend(number.filter(|_| is_captured));
        });
        let mut usage = Usage { read: read.clone(), written: written.clone(), ..Usage::default() };
        for inner in statement.blocks().into_iter().flatten() {
            self.collect(inner, own);
            usage.read.union_with(&self.statements[inner.number].read);
            usage.written.union_with(&self.statements[inner.number].written);
        }
        self.statements[statement.number] = usage;
    }

    /// What is live before `block`. One pass finds that; only a pass that `records` walks a loop's body again.
    fn live_before(
        &mut self,
        block: &[Statement],
        mut live: Variables,
        exits: &Exits,
        own: &[[Variables; 2]],
        records: bool,
    ) -> Variables {
        for statement in block.iter().rev() {
            let [read, written] = &own[statement.number];
            if records {
                self.statements[statement.number].live_after = live.clone();
            }
            match &statement.action {
                Action::If { then, otherwise, .. } => {
                    let other = self.live_before(otherwise, live.clone(), exits, own, records);
                    live = self.live_before(then, live, exits, own, records);
                    live.union_with(&other);
                }
                Action::Loop { header, body, otherwise } => {
                    let mut head = self.live_before(otherwise, live.clone(), exits, own, records);
                    match header {
                        Header::While(condition)
                            if matches!(condition.term, Term::Truth(true) | Term::Integer(1..)) =>
                        {
                            head.clear()
                        }
                        Header::While(_) => head.union_with(read),
                        Header::For { .. } => {}
                    }
                    head.union_with(&self.captured);
                    let inner = Exits { after: &live, head: &head };
                    let mut exposed = self.live_before(body, head.clone(), &inner, own, false);
                    exposed.difference_with(written);
                    head.union_with(&exposed);
                    // The target of a `for` may be an element, whose subscripts are read in each iteration.
                    if let Header::For { target, .. } = header {
                        target.each_target(&mut |part| {
                            if !matches!(part.term, Term::Name(_)) {
                                head.union_with(read)
                            }
                        });
                    }
                    if records {
                        self.live_before(body, head.clone(), &Exits { after: &live, head: &head }, own, true);
                        self.statements[statement.number].live_at_head = head.clone();
                    }
                    live = head;
                }
                Action::Break => live.clone_from(exits.after),
                Action::Continue => live.clone_from(exits.head),
                Action::Return(_) | Action::Raise(_) => live.clear(),
                _ => live.difference_with(written),
            }
            live.union_with(read);
            live.union_with(&self.captured);
        }
        live
    }
}
