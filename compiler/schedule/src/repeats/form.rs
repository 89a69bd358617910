//! The form of a top-level loop nest: all that a schedule may depend on. Nests of one form can share their code.

use crate::edit::walk_mut;
use lanevm_isa::{
    Buf, BufferKind, Draft, Operand, Reg, RegisterKind, Size, Stmt, StmtId, StmtKind, Target, Type, walk,
};
use rustc_hash::FxHashMap;
use std::mem::{Discriminant, discriminant};

/// Which registers outside the nests keep one value, and which of those are equal.
pub(super) struct Values {
    /// By register: how many statements write it.
    writes: Vec<u32>,
    /// By register: the first that is sure to be equal to it.
    first: Vec<Reg>,
}

impl Values {
    pub fn of(code: &Draft) -> Values {
        let count = code.registers.len();
        let mut values = Values { writes: vec![0; count], first: (0..count as u32).map(Reg).collect() };
        walk(&code.body, &mut |stmt| stmt.written().into_iter().for_each(|reg| values.writes[reg.0 as usize] += 1));
        let (mut sizes, mut results) = (FxHashMap::default(), FxHashMap::default());
        for (reg, register) in (0..).map(Reg).zip(&code.registers) {
            if let RegisterKind::Size(size) = &register.kind {
                values.first[reg.0 as usize] = *sizes.entry(values.size(size)).or_insert(reg);
            }
        }
        for stmt in &code.body {
            if let StmtKind::Compute { op, dst, sources } = &stmt.kind
                && stmt.reads().chain([*dst]).all(|reg| values.is_steady(reg))
            {
                let first = |source: &Operand| match *source {
                    Operand::Reg(reg) => values.first(reg).into(),
                    literal => literal,
                };
                let key = (*op, code[*dst].ty, Vec::from_iter(sources.iter().map(first)));
                values.first[dst.0 as usize] = *results.entry(key).or_insert(*dst);
            }
        }
        values
    }

    /// Whether a register that top-level statements can see never changes.
    pub fn is_steady(&self, reg: Reg) -> bool {
        self.writes[reg.0 as usize] <= 1
    }

    pub fn first(&self, reg: Reg) -> Reg {
        self.first[reg.0 as usize]
    }

    fn size(&self, size: &Size) -> Size {
        let mut size = size.clone();
        size.map_regs(&mut |reg| self.first(reg));
        size
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Form {
    /// Without lines. Buffers and registers are numbered as they are first named, but for registers that may be sizes.
    nest: Stmt,
    /// Of the numbered registers, each with whether the nest declares it.
    types: Vec<(Type, bool)>,
    buffers: Vec<Memory>,
}

/// A buffer without its name and its contents.
#[derive(PartialEq, Eq, Hash)]
struct Memory {
    ty: Type,
    kind: Discriminant<BufferKind>,
    shape: Vec<Size>,
    strides: Option<Vec<Size>>,
    viewed: Option<(Buf, Size)>,
}

/// What the numbers of a form stand for in one nest.
#[derive(Default)]
pub(super) struct Names {
    pub buffers: Vec<Buf>,
    /// The variables from outside that are not `i64`, such as a scale or a running maximum.
    pub data: Vec<Reg>,
}

/// `None` unless `top` is a loop whose code could run again in another's place.
pub(super) fn form(code: &Draft, values: &Values, top: &Stmt) -> Option<(Form, Names)> {
    top.as_loop().filter(|looped| !looped.body.is_empty())?;
    let mut form = Form { nest: top.clone(), types: Vec::new(), buffers: Vec::new() };
    let (mut names, mut registers, mut buffers) = (Names::default(), FxHashMap::default(), FxHashMap::default());
    let (mut suits, mut has_fixed_sizes) = (true, true);
    let mut register = |reg: Reg| {
        let is_inner = reg >= top.first_new;
        if !is_inner && (code[reg].ty == Type::I64 || code[reg].is_launch_value()) {
            has_fixed_sizes &= values.is_steady(reg);
            return values.first(reg);
        }
        *registers.entry(reg).or_insert_with(|| {
            names.data.extend((!is_inner).then_some(reg));
            form.types.push((code[reg].ty, is_inner));
            Reg((code.registers.len() + form.types.len()) as u32)
        })
    };
    let mut buffer = |buf: Buf| {
        *buffers.entry(buf).or_insert_with(|| {
            names.buffers.push(buf);
            Buf(names.buffers.len() as u32 - 1)
        })
    };
    walk_mut(std::slice::from_mut(&mut form.nest), &mut |stmt| {
        suits &= match &stmt.kind {
            // The runtime gives each thread a copy of such a buffer, which it knows by name.
            StmtKind::Reduce { target: Target::Element(to), .. } => code[to.buf].ty.is_float(),
            StmtKind::Trim { .. } => false,
            _ => !code.declares_dynamic(stmt),
        };
        (stmt.id, stmt.first_new, stmt.line) = (StmtId(0), Reg(0), 0);
        stmt.map_names(&mut register, &mut buffer);
    });
    while let Some(&buf) = names.buffers.get(form.buffers.len()) {
        let (own, sizes) = (&code[buf], |sizes: &Vec<Size>| sizes.iter().map(|size| values.size(size)).collect());
        let viewed = if let BufferKind::View { of, offset } = &own.kind { Some((*of, offset)) } else { None };
        let viewed = viewed.map(|(of, offset)| {
            let number = *buffers.entry(of).or_insert_with(|| {
                names.buffers.push(of);
                Buf(names.buffers.len() as u32 - 1)
            });
            (number, values.size(offset))
        });
        suits &= !own.kind.is_open() && code.computed_sizes(buf).all(|reg| values.is_steady(reg));
        let (shape, strides) = (sizes(&own.shape), own.strides.as_ref().map(sizes));
        form.buffers.push(Memory { ty: own.ty, kind: discriminant(&own.kind), shape, strides, viewed });
    }
    (suits && has_fixed_sizes).then_some((form, names))
}
