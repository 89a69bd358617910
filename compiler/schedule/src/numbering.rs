//! The form in which a program is scheduled. Buffers and launch-time registers keep the source's numbers, so that a launch
//! binds once for every plan. Views need no statement, and each `.local` stands just before its first use.
//! Only the declarations of [dynamic](Draft::is_dynamic) buffers stay where the source has them, since they can fail.

use lanevm_isa::{Buf, BufferKind, Decl, Draft, Reg, Register, RegisterKind, Size, Stmt, StmtId, StmtKind};
use rustc_hash::FxHashMap;

/// For each root buffer, the first and last position in `block` of a statement that uses it.
pub(crate) fn uses(code: &Draft, block: &[Stmt]) -> FxHashMap<Buf, (usize, usize)> {
    let mut spans = FxHashMap::default();
    for (position, stmt) in block.iter().enumerate() {
        stmt.walk(&mut |inner| {
            let declared = if let StmtKind::Declare(buf) = inner.kind { Some(buf) } else { None };
            if let Some(buf) = declared.filter(|&buf| code.is_dynamic(buf)).or(inner.access().map(|access| access.buf))
            {
                spans.entry(code.root(buf)).or_insert((position, position)).1 = position;
            }
        });
    }
    spans
}

/// Moves each `.local` down to its first use, which shortens its life, and drops those of views and unused locals.
pub(crate) fn sink_declarations(code: &mut Draft) {
    let mut body = std::mem::take(&mut code.body);
    sink(code, &mut body);
    code.body = body;
}

fn sink(code: &Draft, block: &mut Vec<Stmt>) {
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| sink(code, inner));
    sink_within(code, block);
}

/// The same for the declarations of `block` itself.
pub(crate) fn sink_within(code: &Draft, block: &mut Vec<Stmt>) {
    if !block.iter().any(|stmt| matches!(stmt.kind, StmtKind::Declare(_))) {
        return;
    }
    let spans = uses(code, block);
    let keyed = block.drain(..).enumerate().filter_map(|(position, stmt)| match stmt.kind {
        StmtKind::Declare(buf) if !code.is_dynamic(buf) => spans.get(&buf).map(|span| ((span.0, 0), stmt)),
        _ => Some(((position, 1), stmt)),
    });
    let mut keyed: Vec<_> = keyed.collect();
    lanevm_isa::sort::by_key(&mut keyed, |entry| entry.0);
    block.extend(keyed.into_iter().map(|entry| entry.1));
}

/// `code` with a statement for each view again, as the verifier and the printer want it.
pub(crate) fn with_views_declared(mut code: Draft) -> Draft {
    fn declare(views: &mut FxHashMap<Buf, Vec<Stmt>>, block: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(block) {
            stmt.blocks_mut().for_each(|inner| declare(views, inner));
            let own = if let StmtKind::Declare(buf) = stmt.kind { views.remove(&buf) } else { None };
            block.extend([stmt].into_iter().chain(own.unwrap_or_default()));
        }
    }
    let (mut of_locals, mut of_others) = (FxHashMap::<Buf, Vec<Stmt>>::default(), Vec::new());
    for view in (0..code.buffers.len() as u32).map(Buf).filter(|&buf| code.root(buf) != buf && !code.is_dynamic(buf)) {
        let root = code.root(view);
        let list =
            if code[root].kind == BufferKind::Local { of_locals.entry(root).or_default() } else { &mut of_others };
        list.push(Stmt::new(StmtKind::Declare(view)));
    }
    declare(&mut of_locals, &mut code.body);
    code.body.splice(..0, of_others);
    code
}

/// Numbers statements and registers in text order again, after a rewrite. Returns each statement's old number.
///
/// A rewrite renames the computed sizes of a buffer in the [`sizes`](Stmt::sizes) of its declaration. The buffer and its
/// accesses get them from there.
pub(crate) fn renumber(code: &mut Draft) -> Vec<StmtId> {
    let undeclared = (0..code.buffers.len() as u32).map(Buf).map(|buf| code.is_dynamic(buf)).collect();
    let old: Vec<_> = std::mem::take(&mut code.registers).into_iter().map(Some).collect();
    let computed = old.iter().flatten().map(|register| !register.is_launch_value()).collect();
    let (mut body, numbers) = (std::mem::take(&mut code.body), vec![None; old.len()]);
    let mut pass = Renumber { code, numbers, old, computed, undeclared, statements: Vec::new() };
    for reg in 0..pass.old.len() {
        if !pass.computed[reg] {
            pass.reg(Reg(reg as u32));
        }
    }
    for position in 0..pass.code.decls.len() {
        match pass.code.decls[position] {
            Decl::Reg(reg) => pass.code.decls[position] = Decl::Reg(pass.reg(reg)),
            Decl::Buf(buf) => pass.undeclared[buf.0 as usize] = false,
        }
    }
    for buf in 0..pass.code.buffers.len() {
        if !pass.undeclared[buf] {
            pass.rename_sizes(Buf(buf as u32), &[]);
        }
    }
    pass.block(&mut body);
    // The declarations of these were in dead code, and their sizes are gone with it.
    for (buffer, _) in pass.code.buffers.iter_mut().zip(pass.undeclared).filter(|pair| pair.1) {
        buffer.kind = BufferKind::Local;
        buffer.shape.fill(0.into());
    }
    pass.code.body = body;
    pass.statements
}

struct Renumber<'a> {
    /// Its registers are the new ones.
    code: &'a mut Draft,
    old: Vec<Option<Register>>,
    numbers: Vec<Option<Reg>>,
    /// By old register: whether it is not fixed at launch.
    computed: Vec<bool>,
    /// By buffer: whether it is dynamic, and its declaration has not been met.
    undeclared: Vec<bool>,
    statements: Vec<StmtId>,
}

impl Renumber<'_> {
    fn reg(&mut self, reg: Reg) -> Reg {
        if let Some(mut register) = self.old[reg.0 as usize].take() {
            if let RegisterKind::Size(size) = &mut register.kind {
                size.map_regs(&mut |earlier| self.reg(earlier));
            }
            self.numbers[reg.0 as usize] = Some(Reg(self.code.registers.len() as u32));
            self.code.registers.push(register);
        }
        self.numbers[reg.0 as usize].expect("a size names only earlier registers")
    }

    /// `computed` starts with the new numbers of the buffer's own computed sizes.
    fn rename_sizes(&mut self, buf: Buf, computed: &[Reg]) {
        let mut computed = computed.iter();
        for size in self.code.buffers[buf.0 as usize].sizes_mut() {
            match size {
                Size::Reg(reg) if self.computed[reg.0 as usize] => {
                    *reg = *computed.next().expect("a declaration has its buffer's computed sizes")
                }
                _ => size.map_regs(&mut |reg| self.numbers[reg.0 as usize].expect("it is fixed at launch")),
            }
        }
    }

    fn block(&mut self, block: &mut [Stmt]) {
        for stmt in block {
            let id = StmtId(self.statements.len() as u32);
            self.statements.push(std::mem::replace(&mut stmt.id, id));
            stmt.first_new = Reg(self.code.registers.len() as u32);
            let declared = if let StmtKind::Declare(buf) = stmt.kind { Some(buf) } else { None };
            if declared.is_none() {
                stmt.sizes = Box::default();
            }
            stmt.map_names(&mut |reg| self.reg(reg), &mut |buf| buf);
            if let Some(buf) = declared.filter(|buf| std::mem::take(&mut self.undeclared[buf.0 as usize])) {
                self.rename_sizes(buf, &stmt.sizes);
            } else if let Some(access) = stmt.access() {
                stmt.sizes = self.code.computed_sizes(access.buf).collect();
            }
            stmt.blocks_mut().for_each(|inner| self.block(inner));
        }
    }
}
