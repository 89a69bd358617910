//! The form in which a program is scheduled. Buffers and launch-time registers keep the source's numbers, so that a launch
//! binds once for every plan. Views need no statement, and each `.local` stands just before its first use.

use lanevm_isa::{Buf, BufferKind, Draft, Reg, Register, RegisterKind, Stmt, StmtId, StmtKind};
use rustc_hash::FxHashMap;

/// For each root buffer, the first and last position in `block` of a statement that uses it.
pub(crate) fn uses(code: &Draft, block: &[Stmt]) -> FxHashMap<Buf, (usize, usize)> {
    let mut spans = FxHashMap::default();
    for (position, stmt) in block.iter().enumerate() {
        stmt.walk(&mut |inner| {
            if let Some(access) = inner.access() {
                spans.entry(code.root(access.buf)).or_insert((position, position)).1 = position;
            }
        });
    }
    spans
}

/// Moves each `.local` down to its first use, which shortens its life, and drops those of views and unused locals.
pub(crate) fn sink_declarations(code: &Draft, block: &mut Vec<Stmt>) {
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| sink_declarations(code, inner));
    if !block.iter().any(|stmt| matches!(stmt.kind, StmtKind::Declare(_))) {
        return;
    }
    let spans = uses(code, block);
    let keyed = block.drain(..).enumerate().filter_map(|(position, stmt)| match stmt.kind {
        StmtKind::Declare(buf) => spans.get(&buf).map(|span| ((span.0, 0), stmt)),
        _ => Some(((position, 1), stmt)),
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_by_key(|entry| entry.0);
    block.extend(keyed.into_iter().map(|entry| entry.1));
}

/// `code` with a statement for each view again, as the verifier and the printer want it.
pub(crate) fn with_views_declared(code: &Draft) -> Draft {
    fn declare(views: &mut FxHashMap<Buf, Vec<Stmt>>, block: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(block) {
            stmt.blocks_mut().for_each(|inner| declare(views, inner));
            let own = if let StmtKind::Declare(buf) = stmt.kind { views.remove(&buf) } else { None };
            block.extend([stmt].into_iter().chain(own.unwrap_or_default()));
        }
    }
    let (mut of_locals, mut of_others) = (FxHashMap::<Buf, Vec<Stmt>>::default(), Vec::new());
    for view in (0..code.buffers.len() as u32).map(Buf).filter(|&buf| code.root(buf) != buf) {
        let root = code.root(view);
        let list =
            if code[root].kind == BufferKind::Local { of_locals.entry(root).or_default() } else { &mut of_others };
        list.push(Stmt::new(StmtKind::Declare(view)));
    }
    let mut code = code.clone();
    declare(&mut of_locals, &mut code.body);
    code.body.splice(..0, of_others);
    code
}

/// Numbers statements and registers in text order again, after a rewrite. Returns each statement's old number.
pub(crate) fn renumber(code: &mut Draft) -> Vec<StmtId> {
    let old: Vec<_> = std::mem::take(&mut code.registers).into_iter().map(Some).collect();
    let mut pass = Renumber { numbers: vec![None; old.len()], old, new: Vec::new(), statements: Vec::new() };
    for reg in 0..pass.old.len() {
        if pass.old[reg].as_ref().is_some_and(Register::is_launch_value) {
            pass.reg(Reg(reg as u32));
        }
    }
    for decl in &mut code.decls {
        if let lanevm_isa::Decl::Reg(reg) = decl {
            *reg = pass.reg(*reg);
        }
    }
    for buffer in &mut code.buffers {
        let offset = if let BufferKind::View { offset, .. } = &mut buffer.kind { Some(offset) } else { None };
        buffer.shape.iter_mut().chain(offset).for_each(|size| size.map_regs(&mut |reg| pass.reg(reg)));
    }
    pass.block(&mut code.body);
    code.registers = pass.new;
    pass.statements
}

struct Renumber {
    old: Vec<Option<Register>>,
    numbers: Vec<Option<Reg>>,
    new: Vec<Register>,
    statements: Vec<StmtId>,
}

impl Renumber {
    fn reg(&mut self, reg: Reg) -> Reg {
        if let Some(mut register) = self.old[reg.0 as usize].take() {
            if let RegisterKind::Size(size) = &mut register.kind {
                size.map_regs(&mut |earlier| self.reg(earlier));
            }
            self.numbers[reg.0 as usize] = Some(Reg(self.new.len() as u32));
            self.new.push(register);
        }
        self.numbers[reg.0 as usize].expect("a size names only earlier registers")
    }

    fn block(&mut self, block: &mut [Stmt]) {
        for stmt in block {
            let id = StmtId(self.statements.len() as u32);
            self.statements.push(std::mem::replace(&mut stmt.id, id));
            stmt.first_new = Reg(self.new.len() as u32);
            stmt.map_names(&mut |reg| self.reg(reg), &mut |buf| buf);
            stmt.blocks_mut().for_each(|inner| self.block(inner));
        }
    }
}
