//! Presents a function to `regalloc2`. A block's instructions are numbered in order, with one more for its end.

use super::forms::{evex, form};
use super::machine::{Arg, Body, CALLEE_SAVED, Effect, End, GENERAL, MASK, RSP, VECTOR, general, mask, vector};
use crate::CompileError;
use crate::spelling::spelling;
use regalloc2::{
    Block, Ctx, Inst, InstRange, MachineEnv, Operand, OperandConstraint, Output, PRegSet, RegClass, RegallocOptions,
    VReg,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::hash_map::Entry;

/// The unit of spill slots.
pub const SLOT_BYTES: usize = 8;

/// The most instructions whose allocations one thread remembers, at about 40 bytes each.
const MAX_REMEMBERED: usize = 40_000;

/// The vector registers that the VEX encoding can name.
pub const VEX_REGISTERS: usize = 16;

pub struct Allocation<'a> {
    pub output: &'a Output,
    /// By block: the number of its first instruction. One more entry closes the last block.
    pub starts: Vec<usize>,
}

/// Only a call has any.
type Clobbers = Option<Box<PRegSet>>;

struct View<'a> {
    body: &'a Body,
    starts: Vec<usize>,
    successors: Vec<SmallVec<[Block; 2]>>,
    predecessors: Vec<SmallVec<[Block; 2]>>,
    operands: Vec<Operand>,
    /// By instruction: where its operands end, its clobbers, and how it ends its block if it does.
    instructions: Vec<(usize, Clobbers, Option<&'a End>)>,
}

/// `k0` is left out, since it cannot mask an instruction.
fn caller_saved(vectors: usize) -> PRegSet {
    let free = (0..16).map(general).filter(|reg| *reg != RSP && !CALLEE_SAVED.contains(reg));
    free.chain((0..vectors).map(vector)).chain((1..8).map(mask)).collect()
}

/// `operand`, for an instruction that has only a VEX encoding.
fn within_vex(operand: Operand) -> Operand {
    match operand.constraint() {
        OperandConstraint::Any | OperandConstraint::Reg if operand.class() == VECTOR => {
            Operand::new(operand.vreg(), OperandConstraint::Limit(VEX_REGISTERS), operand.kind(), operand.pos())
        }
        _ => operand,
    }
}

impl<'a> View<'a> {
    fn new(body: &'a Body, vectors: usize) -> View<'a> {
        let count: usize = body.blocks.iter().map(|block| block.instructions.len() + 1).sum();
        let mut view = View {
            body,
            starts: vec![0],
            successors: Vec::new(),
            predecessors: vec![SmallVec::new(); body.blocks.len()],
            operands: Vec::with_capacity(3 * count),
            instructions: Vec::with_capacity(count),
        };
        for (position, block) in body.blocks.iter().enumerate() {
            for instruction in &block.instructions {
                let first = view.operands.len();
                let mut clobbers = (instruction.effect == Effect::Call).then(|| Box::new(caller_saved(vectors)));
                for arg in &instruction.args {
                    let own = view.operands.len() - first;
                    match *arg {
                        Arg::Def(reg) => view.operands.push(Operand::reg_def(reg)),
                        Arg::UseOrSpill(reg) => view.operands.push(Operand::any_use(reg)),
                        Arg::Update(from, to) => {
                            view.operands.extend([Operand::reg_use(from), Operand::reg_reuse_def(to, own)])
                        }
                        Arg::In(reg, fixed) => view.operands.push(Operand::reg_fixed_use(reg, fixed)),
                        Arg::Out(reg, fixed) => {
                            clobbers.iter_mut().for_each(|set| set.remove(fixed));
                            view.operands.push(Operand::reg_fixed_def(reg, fixed));
                        }
                        _ => view.operands.extend(arg.uses().map(Operand::reg_use)),
                    }
                }
                if vectors > VEX_REGISTERS && form(instruction.code).length > 0 && evex(instruction.code).is_none() {
                    view.operands[first..].iter_mut().for_each(|operand| *operand = within_vex(*operand));
                }
                view.instructions.push((view.operands.len(), clobbers, None));
            }
            view.instructions.push((view.operands.len(), None, Some(&block.end)));
            view.starts.push(view.instructions.len());
            let successors = match &block.end {
                End::Jump(to, _) => std::slice::from_ref(to),
                End::Branch(_, targets) => targets,
                End::Return(_) => &[],
            };
            successors.iter().for_each(|&to| view.predecessors[to].push(Block::new(position)));
            view.successors.push(successors.iter().map(|&to| Block::new(to)).collect());
        }
        view
    }
}

impl regalloc2::Function for View<'_> {
    fn num_insts(&self) -> usize {
        self.instructions.len()
    }

    fn num_blocks(&self) -> usize {
        self.body.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        InstRange::new(Inst::new(self.starts[block.index()]), Inst::new(self.starts[block.index() + 1]))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.body.blocks[block.index()].params
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.instructions[inst.index()].2, Some(End::Return(_)))
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(self.instructions[inst.index()].2, Some(End::Jump(..) | End::Branch(..)))
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        if let End::Jump(_, args) = &self.body.blocks[block.index()].end { args } else { &[] }
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        let start = inst.index().checked_sub(1).map_or(0, |before| self.instructions[before].0);
        &self.operands[start..self.instructions[inst.index()].0]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.instructions[inst.index()].1.as_deref().copied().unwrap_or_default()
    }

    fn num_vregs(&self) -> usize {
        self.body.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTOR { self.body.vector_bytes / SLOT_BYTES } else { 1 }
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.body.blocks[block.index()].cold
    }
}

impl View<'_> {
    /// All that an allocation follows from. It has no opcode, constant or displacement.
    fn outline(&self) -> Box<[u8]> {
        let ends = self.body.blocks.iter().map(|block| match &block.end {
            End::Jump(_, args) => (block.cold, &block.params, &args[..]),
            _ => (block.cold, &block.params, &[][..]),
        });
        let instructions = self
            .instructions
            .iter()
            .scan(0, |start, (end, clobbers, _)| Some((end - std::mem::replace(start, *end), clobbers.is_some())));
        let operands = Vec::from_iter(self.operands.iter().map(|operand| operand.bits()));
        let blocks = (&self.starts, &self.successors, Vec::from_iter(ends));
        spelling(&(self.body.vector_bytes, blocks, Vec::from_iter(instructions), operands))
    }
}

/// Allocates registers, and remembers the results. Layers that differ only in their sizes mostly have the same outline.
#[derive(Default)]
pub struct Allocator {
    context: Ctx,
    known: FxHashMap<Box<[u8]>, Output>,
    /// The instructions of those functions.
    remembered: usize,
}

/// Allocates for a machine with this many vector registers, which is the same whenever `allocator` is.
pub fn allocate<'a>(body: &Body, vectors: usize, allocator: &'a mut Allocator) -> Result<Allocation<'a>, CompileError> {
    // The upper vector registers need the longer encoding.
    let of_class = |class| caller_saved(VEX_REGISTERS).into_iter().filter(|reg| reg.class() == class).collect();
    let upper = (VEX_REGISTERS..vectors).map(vector).collect();
    let registers = MachineEnv {
        preferred_regs_by_class: [GENERAL, VECTOR, MASK].map(of_class),
        non_preferred_regs_by_class: [CALLEE_SAVED.into_iter().collect(), upper, PRegSet::empty()],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let view = View::new(body, vectors);
    let options = RegallocOptions { validate_ssa: cfg!(debug_assertions), ..RegallocOptions::default() };
    let Allocator { context, known, remembered } = allocator;
    if *remembered > MAX_REMEMBERED {
        (*known, *remembered) = Default::default();
    }
    let output = match known.entry(view.outline()) {
        Entry::Occupied(found) => found.into_mut(),
        Entry::Vacant(place) => {
            let made = regalloc2::run_with_ctx(&view, &registers, &options, context);
            *remembered += view.instructions.len();
            place.insert(made.map_err(|cause| CompileError::Codegen(cause.to_string()))?.clone())
        }
    };
    Ok(Allocation { output, starts: view.starts })
}
