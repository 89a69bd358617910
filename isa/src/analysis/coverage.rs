//! Finds the buffers whose every element is written before any is read, which need no clearing.

use super::symbolic::{Poly, Symbols};
use super::{breaks, regions};
use crate::{Buf, Draft, Op, Operand, Reg, RegisterKind, Stmt, StmtId, StmtKind, Type, walk};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// Where each buffer is used, so that judging one takes no walk over the statements that use others.
#[derive(Default)]
pub struct Uses<'a> {
    /// For each root, its accesses in order. Each has its number among all accesses, and the name that it goes by.
    by_root: FxHashMap<Buf, Vec<(usize, Buf, &'a Stmt)>>,
    /// The numbers of the accesses in each statement, by its address: a nest that runs twice has the same numbers both times.
    numbers: FxHashMap<*const Stmt, Range<usize>>,
    count: usize,
    /// The open buffers, whose length changes with each view.
    open: FxHashSet<Buf>,
    /// The loops that have a `BREAK`.
    pub breaking: FxHashSet<StmtId>,
}

impl<'a> Uses<'a> {
    /// The uses in `code`.
    pub fn new(code: &'a Draft) -> Uses<'a> {
        let open = (0..).map(Buf).zip(&code.buffers).filter(|(_, buffer)| buffer.kind.is_open());
        let mut uses = Uses { open: open.map(|(buf, _)| buf).collect(), ..Uses::default() };
        uses.add(code, &code.body);
        uses
    }

    fn add(&mut self, code: &Draft, block: &'a [Stmt]) {
        for stmt in block {
            let start = self.count;
            if let Some(access) = stmt.access() {
                self.by_root.entry(code.root(access.buf)).or_default().push((start, access.buf, stmt));
                self.count += 1;
            }
            self.breaking.extend(stmt.as_loop().filter(|looped| breaks(&looped.body)).map(|_| stmt.id));
            stmt.blocks().for_each(|inner| self.add(code, inner));
            self.numbers.insert(stmt, start..self.count);
        }
    }

    fn numbers(&self, stmt: &Stmt) -> &Range<usize> {
        &self.numbers[&std::ptr::from_ref(stmt)]
    }

    /// The accesses to `root` in `block`.
    fn within(&self, root: Buf, block: &[Stmt]) -> &[(usize, Buf, &'a Stmt)] {
        let (Some(all), Some(first), Some(last)) = (self.by_root.get(&root), block.first(), block.last()) else {
            return &[];
        };
        let position = |number: usize| all.partition_point(|access| access.0 < number);
        &all[position(self.numbers(first).start)..position(self.numbers(last).end)]
    }

    /// The statements of `block` that access `root`, at any depth.
    pub fn accessing<'b>(&self, root: Buf, mut block: &'b [Stmt]) -> impl Iterator<Item = &'b Stmt> {
        std::iter::from_fn(move || {
            let number = self.within(root, block).first()?.0;
            let found = block.partition_point(|stmt| self.numbers(stmt).end <= number);
            block = &block[found..];
            block.split_off_first()
        })
    }

    /// Whether `block` stores all of `root`, and reads only what it stored.
    pub fn is_covered(&self, symbols: &Symbols, root: Buf, block: &[Stmt]) -> bool {
        let Some(&(_, buf, _)) = self.within(root, block).first() else { return false };
        // A view lies inside its root, so one of the same length is all of it.
        if buf != root && (self.open.contains(&root) || !symbols.len(buf).same(&symbols.len(root))) {
            return false;
        }
        let sizes = &symbols.shapes[buf.0 as usize];
        if (Coverage { uses: self, symbols, root, buf, sizes }).holds(block) {
            return true;
        }
        let accesses = self.within(root, block);
        let read = accesses.iter().find(|access| !matches!(access.2.kind, StmtKind::Store { .. }));
        let position = |number: usize| block.partition_point(|stmt| self.numbers(stmt).end <= number);
        let end = read.map_or(position(accesses[accesses.len() - 1].0) + 1, |read| position(read.0));
        regions::fills(self, symbols, [root, buf], &block[position(accesses[0].0)..end])
    }

    /// Whether the program stores all that `trim`, a `TRIM` outside any block, keeps of its buffer, and reads none of that.
    pub fn fills_kept(&self, code: &Draft, symbols: &Symbols, trim: &Stmt) -> bool {
        let StmtKind::Trim { buf: root, ref len } = trim.kind else { return false };
        let accesses = self.within(root, &code.body);
        let (Some(&(_, buf, _)), Some(kept)) = (accesses.first(), symbols.subscripts.get(&trim.id)) else {
            return false;
        };
        let ([first, rest @ ..], [whole, ..]) =
            (&symbols.shapes[buf.0 as usize][..], &symbols.shapes[root.0 as usize][..])
        else {
            return false;
        };
        let sizes = &[kept, rest].concat();
        let is_swept = || {
            first.same(whole)
                && symbols.len(buf).same(&symbols.len(root))
                && Coverage { uses: self, symbols, root, buf, sizes }.holds(&code.body)
        };
        accesses.iter().all(|access| matches!(access.2.kind, StmtKind::Store { .. }))
            && (len.as_reg().is_some_and(|count| is_appended(code, root, count)) || is_swept())
    }
}

/// Whether the variable `count` only ever becomes 0, or moves past an element of the vector `buf` that has just been stored.
fn is_appended(code: &Draft, buf: Buf, count: Reg) -> bool {
    let (mut blocks, mut wide) = (vec![&code.body[..]], FxHashSet::default());
    walk(&code.body, &mut |stmt| {
        blocks.extend(stmt.blocks());
        let is_truth = |source: &Operand| code.type_of(*source) == Type::Bool;
        if !matches!(&stmt.kind, StmtKind::Compute { op: Op::Cvt, sources, .. } if is_truth(&sources[0])) {
            wide.extend(stmt.written());
        }
    });
    let is_variable = |reg: Reg| code[reg].kind == RegisterKind::Variable;
    let is_step = |step: Operand| match step {
        Operand::Literal(value) => value.to_i128() == 1,
        Operand::Reg(reg) => is_variable(reg) && !wide.contains(&reg),
    };
    let keeps_pace = |block: &[Stmt]| {
        let mut is_stored = false;
        block.iter().all(|stmt| {
            let was_stored = is_stored;
            is_stored = match &stmt.kind {
                StmtKind::Store { to, .. } if to.buf == buf => {
                    matches!(&to.subscripts[..], [at] if at.as_reg() == Some(count))
                }
                _ => was_stored && stmt.written() != Some(count) && stmt.blocks().next().is_none(),
            };
            match &stmt.kind {
                _ if stmt.written() != Some(count) => true,
                StmtKind::Compute { op: Op::Mov, sources, .. } => {
                    matches!(sources[0], Operand::Literal(value) if value.bits() == 0)
                }
                StmtKind::Compute { op: Op::Add, sources, .. } => {
                    was_stored && sources[0] == count.into() && is_step(sources[1])
                }
                _ => false,
            }
        })
    };
    is_variable(count) && blocks.into_iter().all(keeps_pace)
}

struct Coverage<'a> {
    uses: &'a Uses<'a>,
    symbols: &'a Symbols,
    root: Buf,
    buf: Buf,
    /// The part of `buf` that is to be covered.
    sizes: &'a [Poly],
}

impl Coverage<'_> {
    fn holds(&self, block: &[Stmt]) -> bool {
        let open = (0..self.sizes.len()).filter(|&axis| self.sizes[axis].as_constant() != Some(1));
        self.block(block, &open.collect::<Vec<_>>())
    }

    /// Whether every access to the memory in `stmt` is by the one name and passes `test`.
    fn all_accesses(&self, stmt: &Stmt, test: impl Fn(&Stmt) -> bool) -> bool {
        self.uses
            .within(self.root, std::slice::from_ref(stmt))
            .iter()
            .all(|&(_, buf, access)| buf == self.buf && test(access))
    }

    /// Whether `block` covers the slice that the enclosing loops select. Its axes are `open`.
    fn block(&self, block: &[Stmt], open: &[usize]) -> bool {
        let Some(&(number, ..)) = self.uses.within(self.root, block).first() else { return false };
        let first = block.partition_point(|stmt| self.uses.numbers(stmt).end <= number);
        let stmt = &block[first];
        match &stmt.kind {
            // A subscript on an axis of size 1 is 0, or the launch fails.
            StmtKind::Store { to, .. } => open.is_empty() && to.buf == self.buf,
            StmtKind::If { then, otherwise, .. } => self.block(then, open) && self.block(otherwise, open),
            StmtKind::Loop(looped) if !self.uses.breaking.contains(&stmt.id) => {
                let runs = self.symbols.loops[&stmt.id].span.as_constant().is_some_and(|span| span > 0);
                match open.iter().find_map(|&axis| Some((axis, self.sweep(&block[first..], axis)?))) {
                    Some((axis, bodies)) => {
                        let rest: Vec<usize> = open.iter().copied().filter(|&other| other != axis).collect();
                        bodies.iter().all(|body| self.block(body, &rest))
                    }
                    None => runs && self.block(&looped.body, open),
                }
            }
            _ => false,
        }
    }

    /// The bodies of the loops at the start of `block`, if they run along all of `axis`, each from where the last ends.
    fn sweep<'b>(&self, block: &'b [Stmt], axis: usize) -> Option<Vec<&'b [Stmt]>> {
        let (mut bodies, mut reached) = (Vec::new(), Poly::default());
        for stmt in block.iter().filter(|stmt| !matches!(stmt.kind, StmtKind::Compute { .. } | StmtKind::Declare(_))) {
            let looped = stmt.as_loop().filter(|looped| looped.step == 1 && !self.uses.breaking.contains(&stmt.id))?;
            let facts = &self.symbols.loops[&stmt.id];
            let index = Poly::from(facts.iteration) + &facts.lo;
            if !facts.lo.same(&reached)
                || !self.all_accesses(stmt, |inner| self.symbols.subscripts[&inner.id][axis].same(&index))
            {
                return None;
            }
            bodies.push(&looped.body[..]);
            reached = reached + &facts.span;
            if reached.same(&self.sizes[axis]) {
                return Some(bodies);
            }
        }
        None
    }
}
