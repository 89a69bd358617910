//! Inlines the program of a [`Primitive::Call`], with the graph's buffers and lengths for its arguments.

use super::Emitter;
use super::signature::Input;
use super::sizes::in_register;
use crate::function::computed_size;
use crate::stage::StageId;
use lanevm_graph::{Callee, NodeId, Primitive};
use lanevm_isa::{Buf, BufferKind, Builder, Decl, Draft, Reg, RegisterKind, Size, Stmt, StmtKind};

/// The callee's registers and buffers as the caller's.
struct Names<'a> {
    callee: &'a Draft,
    regs: Vec<Option<Reg>>,
    bufs: Vec<Option<Buf>>,
}

impl Emitter<'_> {
    pub(super) fn call(&mut self, b: &mut Builder, id: StageId) {
        let (graph, node) = (self.plan.graph, self.plan.stages[id].node);
        let given = graph[node].sources.iter().filter(|&&source| Callee::compiled_in(&graph[source]).is_none());
        let mut arguments: Vec<Buf> = given.map(|&source| self.row_major(b, source, id)).collect();
        let shape = self.exact_sizes(b, node);
        let result = b.buffer("result", graph[node].ty, shape, BufferKind::Local);
        arguments.push(result);

        let callee: &Draft = &self.plan.callees[&node];
        let mut names =
            Names { callee, regs: vec![None; callee.registers.len()], bufs: vec![None; callee.buffers.len()] };
        names.head(b, &arguments);
        names.block(b, &callee.body);
        self.outcomes.insert(node, vec![result]);
    }

    /// The lengths of a node, each as a number or a register.
    fn exact_sizes(&mut self, b: &mut Builder, id: NodeId) -> Vec<Size> {
        let lengths = self.plan.graph[id].shape.iter();
        let size = |length: &lanevm_graph::Dim| match length.size() {
            Some(_) => self.sizes.extent(b, length.as_ref()),
            None => self.sizes.register(b, length.as_ref()).into(),
        };
        lengths.map(size).collect()
    }

    /// A buffer without strides that has the shape and the elements of the node `id`, which the stage `reader` takes.
    fn row_major(&mut self, b: &mut Builder, id: NodeId, reader: StageId) -> Buf {
        let (node, shape) = (&self.plan.graph[id], self.exact_sizes(b, id));
        let found = match &node.primitive {
            Primitive::Array(data) => Input::Buffer(self.table(b, id, data), Default::default()),
            Primitive::Constant(value) => Input::Value(in_register(b, (*value).into())),
            Primitive::Length(dim) => Input::Value(self.sizes.register(b, dim.as_ref())),
            _ => self.captured(b, id, reader),
        };
        match found {
            Input::Buffer(buf, _) if b.draft()[buf].strides.is_none() => match b.draft()[buf].shape == shape {
                true => buf,
                false => b.buffer("argument", node.ty, shape, BufferKind::View { of: buf, offset: Size::Literal(0) }),
            },
            _ => {
                let copy = b.buffer("argument", node.ty, shape, BufferKind::Local);
                fill(b, copy, found, &mut Vec::new());
                copy
            }
        }
    }
}

/// Copies the elements of `from` whose subscripts start with `indices`.
fn fill(b: &mut Builder, copy: Buf, from: Input, indices: &mut Vec<Reg>) {
    let length = match b.draft()[copy].shape.get(indices.len()) {
        Some(&Size::Reg(length)) => lanevm_isa::Index::from(length),
        Some(fixed) => fixed.constant().unwrap_or(0).into(),
        None => {
            let value = match from {
                Input::Buffer(buf, _) => b.load("v", buf, indices.iter().copied()),
                Input::Value(value) => value,
            };
            return b.store(copy, indices.iter().copied(), value);
        }
    };
    b.for_each("i", true, 0, length, 1, |b, index| {
        indices.push(index);
        fill(b, copy, from, indices);
    });
}

impl Names<'_> {
    fn reg(&mut self, b: &mut Builder, old: Reg) -> Reg {
        let own = &self.callee[old];
        *self.regs[old.0 as usize]
            .get_or_insert_with(|| b.draft_mut().add_register(&*own.name, own.ty, own.kind.clone()))
    }

    fn buf(&self, old: Buf) -> Buf {
        self.bufs[old.0 as usize].expect("a buffer is declared before it is used")
    }

    /// `size` over the caller's registers. If those are not all fixed at launch, it is computed here.
    fn size(&mut self, b: &mut Builder, size: &Size) -> Size {
        let mut size = size.clone();
        size.map_regs(&mut |reg| self.reg(b, reg));
        computed_size(b.draft_mut(), size, &mut |draft, kind| draft.body.push(Stmt::new(kind)))
    }

    fn declare(&mut self, b: &mut Builder, old: Buf) {
        let own = &self.callee[old];
        let shape = own.shape.iter().map(|size| self.size(b, size)).collect();
        let kind = match &own.kind {
            BufferKind::View { of, offset } => BufferKind::View { of: self.buf(*of), offset: self.size(b, offset) },
            kind => kind.clone(),
        };
        self.bufs[old.0 as usize] = Some(b.buffer(&own.name, own.ty, shape, kind));
    }

    fn head(&mut self, b: &mut Builder, arguments: &[Buf]) {
        let (callee, mut arguments) = (self.callee, arguments.iter());
        for decl in &callee.decls {
            match *decl {
                Decl::Buf(old) if callee[old].kind.is_argument() => {
                    let new = *arguments.next().expect("the function has a parameter for each argument");
                    self.bufs[old.0 as usize] = Some(new);
                    for sizes in callee[old].shape.iter().zip(&b.draft()[new].shape) {
                        if let (Size::Reg(dimension), Size::Reg(length)) = sizes {
                            self.regs[dimension.0 as usize] = Some(*length);
                        }
                    }
                }
                Decl::Buf(old) => self.declare(b, old),
                Decl::Reg(old) => {
                    let RegisterKind::Size(size) = &callee[old].kind else { unreachable!("numbers are compiled in") };
                    self.regs[old.0 as usize] = Some(match self.size(b, size) {
                        Size::Reg(reg) => reg,
                        size => b.size("size", size),
                    });
                }
            }
        }
    }

    fn block(&mut self, b: &mut Builder, block: &[Stmt]) {
        for old in block {
            if let StmtKind::Declare(buf) = old.kind {
                self.declare(b, buf);
                continue;
            }
            let (mut stmt, bufs) = (Stmt::new(old.kind.clone()), std::mem::take(&mut self.bufs));
            stmt.map_names(&mut |reg| self.reg(b, reg), &mut |buf| bufs[buf.0 as usize].unwrap_or(buf));
            self.bufs = bufs;
            for (inner, original) in stmt.blocks_mut().zip(old.blocks()) {
                *inner = b.block(|b| self.block(b, original)).0;
            }
            b.push(stmt.kind);
        }
    }
}
