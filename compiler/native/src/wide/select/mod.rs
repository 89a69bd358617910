//! Instruction selection: each IR value becomes virtual registers, and each IR instruction a few of x86's.
//!
//! A scalar integer of 1 or 2 bytes is kept extended to 64 bits, as its type's signedness says. One of 4 bytes takes
//! 32-bit instructions, and the upper half of its register holds anything. With AVX2, every vector operation is
//! 256 bits wide. With AVX-512 it is as long as its value needs, and a mask has [registers of its own](masks). Constants, and
//! loads with one use, become memory operands.

mod convert;
mod float;
mod integer;
mod interleave;
mod logic;
mod masks;
mod memory;
mod operand;
mod permute;
mod scalar;
mod shuffle;

use super::forms::{at_length, form};
use super::machine::{
    ARGUMENTS, Arg, Block, Body, Effect, End, GENERAL, Instruction, MASK, Memory, RAX, VECTOR, vector,
};
use super::{XMM, YMM};
use crate::ir::{self, Address, Exit, Function, Inst, Prim, Ty, Value};
use iced_x86::Code;
use lanevm_isa::{Op, Type};
use lanevm_target::Target;
use regalloc2::{RegClass, VReg};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// The registers that hold one IR value, lowest lanes first. Lanes that a register has to spare hold anything.
type Parts = SmallVec<[VReg; 4]>;

/// Builds an array of operands from anything that converts to one.
macro_rules! args {
    ($($arg:expr),* $(,)?) => { &[$($crate::wide::machine::Arg::from($arg)),*] };
}

use args;

/// Whether it is a scalar integer or truth, which a general register holds.
fn is_general(ty: Ty) -> bool {
    ty.lanes == 1 && !ty.elem.is_float()
}

/// The entry for lanes of this width, in a table for 1, 2, 4 and 8 bytes.
fn by_width<T: Copy>(ty: Ty, table: [T; 4]) -> T {
    table[ty.width.ilog2() as usize]
}

#[derive(Clone, Default)]
struct Known {
    parts: Parts,
    uses: u32,
    /// Uses that are still to be selected.
    uses_left: u32,
    /// The IR block that defines it.
    block: u32,
    /// The loops around that.
    depth: usize,
    /// For a load with one use: where it reads, and how many writes to memory came before.
    source: Option<(Memory, u32)>,
    /// The same for a load that shuffles serve.
    shuffled: Option<(shuffle::Strided, u32)>,
}

struct Selector<'a> {
    function: &'a Function,
    body: Body,
    /// By IR value.
    known: Vec<Known>,
    target: &'a Target,
    /// The bytes in the vectors of the instruction being selected.
    length: usize,
    pool: FxHashMap<SmallVec<[[u8; YMM]; 2]>, usize>,
    /// The transposed tiles that this block has loaded.
    tiles: FxHashMap<Address, Vec<Parts>>,
    /// The windows that strided loads have read into one register, with the bytes in each and the epoch.
    windows: FxHashMap<(SmallVec<[Memory; 2]>, usize, u32), VReg>,
    /// The constants of the instruction being selected that are loaded once for all of its parts.
    held: SmallVec<[(Value, VReg); 2]>,
    /// For the strided loads of this block that differ only in displacement: the least, and the end of the greatest.
    reaches: FxHashMap<(Address, u8), [i32; 2]>,
    /// The strided stores of this block that are written together. All but the last of each group have no channels.
    interleaved: FxHashMap<Value, interleave::Channels>,
    /// Whether the instruction being selected reads only one float from a memory operand.
    scalar_operands: bool,
    /// By IR block: how many edges lead to it.
    predecessors: Vec<u32>,
    /// The blocks that start a loop, each with the last that jumps back to it.
    heads: FxHashMap<ir::BlockId, ir::BlockId>,
    /// The last block of each loop around the current one.
    loops: Vec<ir::BlockId>,
    /// The scalar truths that this block has made into masks, by the width of the lane.
    masks: FxHashMap<(Value, u8), VReg>,
    current: ir::BlockId,
    instructions: Vec<Instruction>,
    /// Counts stores, calls and block boundaries: a load cannot move past any.
    epoch: u32,
}

pub fn select(function: &Function, target: &Target) -> Body {
    let mut selector = Selector {
        function,
        body: Body { vector_bytes: XMM, ..Body::default() },
        known: vec![Known::default(); function.values.len()],
        target,
        length: YMM,
        pool: FxHashMap::default(),
        tiles: FxHashMap::default(),
        windows: FxHashMap::default(),
        held: SmallVec::new(),
        reaches: FxHashMap::default(),
        interleaved: FxHashMap::default(),
        scalar_operands: false,
        predecessors: vec![0; function.blocks.len()],
        heads: FxHashMap::default(),
        loops: Vec::new(),
        masks: FxHashMap::default(),
        current: function.order[0],
        instructions: Vec::new(),
        epoch: 0,
    };
    let edges = function.order.iter().flat_map(|&id| function.block(id).exit.edges());
    edges.for_each(|edge| selector.predecessors[edge.to.0 as usize] += 1);
    let (mut positions, mut count) = (vec![0; function.blocks.len()], 0);
    for &id in &function.order {
        let block = function.block(id);
        positions[id.0 as usize] = count;
        count += if selector.splits_edges(&block.exit) { 3 } else { 1 };
        // Only the entry, to which nothing jumps, and blocks that come later are still at position 0.
        let back = block.exit.edges().iter().filter(|edge| positions[edge.to.0 as usize] > 0);
        selector.heads.extend(back.map(|edge| (edge.to, id)));
        let operands = block.body.iter().flat_map(|&value| function.inst(value).operands());
        let passed = block.exit.edges().iter().flat_map(|edge| edge.args.iter().copied());
        for used in operands.chain(passed) {
            let known = &mut selector.known[used.0 as usize];
            (known.uses, known.uses_left) = (known.uses + 1, known.uses + 1);
        }
        for &param in &block.params {
            let ty = function.ty(param);
            let class = selector.class_of(ty);
            selector.known[param.0 as usize].parts =
                (0..selector.part_count(ty)).map(|_| selector.fresh(class)).collect();
        }
        block.params.iter().chain(&block.body).for_each(|value| selector.known[value.0 as usize].block = id.0);
    }
    function.order.iter().for_each(|&id| selector.block(id, &positions));
    selector.body
}

impl Selector<'_> {
    fn fresh(&mut self, class: RegClass) -> VReg {
        self.body.registers += 1;
        // Past the limit the function is refused, so the numbers need only be legal.
        VReg::new((self.body.registers - 1).min(VReg::MAX - 1), class)
    }

    fn class_of(&self, ty: Ty) -> RegClass {
        match ty.elem {
            _ if is_general(ty) => GENERAL,
            Type::Bool if self.target.avx512 => MASK,
            _ => VECTOR,
        }
    }

    /// The bytes in each part of a vector, and in the instructions that work on it.
    fn length_of(&self, ty: Ty) -> usize {
        if self.target.avx512 { ty.bytes().clamp(XMM, self.function.vector_bytes.max(YMM)) } else { YMM }
    }

    fn part_count(&self, ty: Ty) -> usize {
        ty.bytes().div_ceil(self.length_of(ty))
    }

    /// What `select` gives with vectors of `length` bytes.
    fn at<R>(&mut self, length: usize, select: impl FnOnce(&mut Self) -> R) -> R {
        let before = std::mem::replace(&mut self.length, length);
        let result = select(self);
        self.length = before;
        result
    }

    /// Whether the target has this instruction.
    fn has(&self, code: Code) -> bool {
        code != Code::INVALID && (self.target.avx512 || !form(code).is_evex)
    }

    /// A `code` of 256 or 512 bits stands for its form of the current length.
    fn emit(&mut self, code: Code, effect: Effect, args: &[Arg]) {
        let code = at_length(code, self.length);
        self.body.vector_bytes = self.body.vector_bytes.max(form(code).length);
        self.epoch += u32::from(matches!(effect, Effect::Kept | Effect::Call));
        self.instructions.push(Instruction { code, args: SmallVec::from_slice(args), effect });
    }

    /// An instruction whose first operand is a new register.
    fn define(&mut self, class: RegClass, code: Code, sources: &[Arg]) -> VReg {
        let result = self.fresh(class);
        let args: SmallVec<[Arg; 4]> = [Arg::Def(result)].into_iter().chain(sources.iter().copied()).collect();
        self.emit(code, Effect::None, &args);
        result
    }

    fn vector(&mut self, code: Code, sources: &[Arg]) -> VReg {
        self.define(VECTOR, code, sources)
    }

    fn general(&mut self, code: Code, sources: &[Arg]) -> VReg {
        self.define(GENERAL, code, sources)
    }

    /// An instruction that overwrites its first operand.
    fn update(&mut self, code: Code, first: VReg, rest: &[Arg]) -> VReg {
        let result = self.fresh(first.class());
        let args: SmallVec<[Arg; 4]> = [Arg::Update(first, result)].into_iter().chain(rest.iter().copied()).collect();
        self.emit(code, Effect::None, &args);
        result
    }

    fn close_block(&mut self, params: Vec<VReg>, end: End, cold: bool) {
        self.body.blocks.push(Block { params, instructions: std::mem::take(&mut self.instructions), end, cold });
        self.masks.clear();
        self.epoch += 1;
    }

    /// Whether it is a branch whose two edges each need a block, as a place for the allocator's moves.
    fn splits_edges(&self, exit: &Exit) -> bool {
        let is_critical = |edge: &ir::Edge| !edge.args.is_empty() || self.predecessors[edge.to.0 as usize] > 1;
        matches!(exit, Exit::Branch(_, edges) if edges.iter().any(is_critical))
    }

    fn block(&mut self, id: ir::BlockId, positions: &[usize]) {
        let block = self.function.block(id);
        let mut params: Vec<VReg> =
            block.params.iter().flat_map(|param| self.known[param.0 as usize].parts.clone()).collect();
        self.current = id;
        self.loops.extend(self.heads.get(&id));
        block.params.iter().chain(&block.body).for_each(|value| self.known[value.0 as usize].depth = self.loops.len());
        self.tiles.clear();
        self.survey_strided_loads(block);
        self.survey_strided_stores(block);
        if self.body.blocks.is_empty() {
            let context: Vec<Arg> = params.drain(..).map(|reg| Arg::Out(reg, ARGUMENTS[0])).collect();
            self.emit(Code::INVALID, Effect::Kept, &context);
        }
        for &value in &block.body {
            self.function.inst(value).operands().iter().for_each(|used| self.known[used.0 as usize].uses_left -= 1);
            self.length = self.length_of(self.function.ty(value));
            self.known[value.0 as usize].parts = self.instruction(value);
        }
        let jump = |this: &mut Self, edge: &ir::Edge| {
            End::Jump(positions[edge.to.0 as usize], edge.args.iter().flat_map(|&arg| this.parts(arg)).collect())
        };
        match &block.exit {
            Exit::Return(status) => self.close_block(params, End::Return(*status), block.cold),
            Exit::Jump(edge) => {
                let end = jump(self, edge);
                self.close_block(params, end, block.cold);
            }
            Exit::Branch(condition, edges) if !self.splits_edges(&block.exit) => {
                let (code, targets) = (self.test(*condition).jump(), edges.each_ref().map(|edge| edge.to.0 as usize));
                self.close_block(params, End::Branch(code, targets.map(|to| positions[to])), block.cold);
            }
            Exit::Branch(condition, edges) => {
                let (code, first) = (self.test(*condition).jump(), self.body.blocks.len() + 1);
                self.close_block(params, End::Branch(code, [first, first + 1]), block.cold);
                // Moving the way round a loop out of line saves a jump on the way into it.
                let guards = matches!(&self.function.block(edges[0].to).exit, Exit::Jump(edge) if self.heads.contains_key(&edge.to));
                for (edge, skips) in edges.iter().zip([false, guards && !edges[1].args.is_empty()]) {
                    let end = jump(self, edge);
                    self.close_block(Vec::new(), end, block.cold || skips || self.function.block(edge.to).cold);
                }
            }
        }
        self.loops.retain(|&last| last != id);
    }

    fn instruction(&mut self, value: Value) -> Parts {
        let (inst, ty) = (self.function.inst(value), self.function.ty(value));
        match inst {
            Inst::Param | Inst::Const(_) | Inst::Ramp(_) | Inst::LaneBit => unreachable!("{inst:?} stands in no block"),
            Inst::Splat(scalar) => smallvec![self.splat(*scalar, ty); self.part_count(ty)],
            Inst::Mask(set) => self.mask_of_set(*set, ty),
            Inst::Apply(prim, sources) => {
                self.hold_constants(sources);
                let parts = self.apply(value, *prim, sources);
                self.held.clear();
                parts
            }
            Inst::Half { of, upper } if self.class_of(self.function.ty(*of)) == MASK => self.half_of_mask(*of, *upper),
            Inst::Half { of, upper } => self.half(*of, *upper),
            Inst::Bits(mask) if self.target.avx512 => smallvec![self.set_of_mask(*mask)],
            Inst::Bits(mask) => smallvec![self.bits(*mask)],
            Inst::Any(_) => smallvec![self.truth(value)],
            Inst::Load { from, mask } => self.load(value, from, *mask),
            Inst::Column { rows, column } => self.column(rows, *column, ty),
            Inst::Store { .. } if let Some(channels) = self.interleaved.remove(&value) => {
                self.store_interleaved(&channels);
                Parts::new()
            }
            Inst::Store { to, value, mask } => {
                self.store(to, *value, *mask);
                Parts::new()
            }
            Inst::Stream { to, value } => {
                self.stream(to, *value);
                Parts::new()
            }
            Inst::Prefetch(address) => {
                let line = self.address(address);
                // It writes nothing, so loads may move past it.
                self.instructions.push(Instruction {
                    code: Code::Prefetcht0_m8,
                    args: smallvec![line.into()],
                    effect: Effect::Kept,
                });
                Parts::new()
            }
            Inst::Flag(address) => {
                let base = Some(self.reg(*address, 0));
                smallvec![self.load_scalar(Memory { base, index: None, displacement: 0 }, ty)]
            }
            Inst::Call(sources) => {
                let (target, result) = (self.reg(sources[0], 0), self.fresh(self.class_of(ty)));
                // A call's arguments are all integers, or all floats.
                let place = |reg: VReg, number| if reg.class() == VECTOR { vector(number) } else { ARGUMENTS[number] };
                let mut args =
                    vec![Arg::Use(target), Arg::Out(result, if result.class() == VECTOR { vector(0) } else { RAX })];
                for (number, &source) in sources[1..].iter().enumerate() {
                    let reg = self.reg(source, 0);
                    args.push(Arg::In(reg, place(reg, number)));
                }
                self.emit(Code::Call_rm64, Effect::Call, &args);
                smallvec![result]
            }
        }
    }

    fn apply(&mut self, value: Value, prim: Prim, sources: &[Value]) -> Parts {
        let to = self.function.ty(value);
        let from = if prim == Prim::Isa(Op::Sel) { to } else { self.function.ty(sources[0]) };
        self.length = self.length_of(from);
        match prim {
            _ if self.class_of(to) == MASK => self.mask(prim, to, sources),
            Prim::Isa(Op::Cvt | Op::Bitcast) | Prim::Truncate => self.convert(prim, sources[0], to),
            Prim::Nearest => {
                let parts = self.parts(sources[0]);
                parts.into_iter().map(|part| self.vector(Code::VEX_Vcvtps2dq_ymm_ymmm256, args![part])).collect()
            }
            Prim::Regroup => self.parts(sources[0]),
            Prim::Compress | Prim::Permute => smallvec![self.move_lanes(prim, to, sources)],
            Prim::Saturate => self.saturate(sources[0], to),
            _ if to.lanes == 1 && (scalar::is_comparison(prim) || self.unordered(value).is_some()) => {
                smallvec![self.truth(value)]
            }
            _ if is_general(from) => smallvec![self.scalar(prim, from, sources)],
            Prim::Quotient | Prim::Isa(Op::Mulhi) if from.width != 2 || prim == Prim::Quotient => {
                self.by_lane(to, sources, |this, lanes| {
                    this.divide_or_multiply(prim, from.with_lanes(1), lanes[0], lanes[1])
                })
            }
            Prim::Isa(Op::Sel) => (0..self.part_count(to)).map(|part| self.blend(sources, part)).collect(),
            _ if from.elem.is_float() => {
                self.scalar_operands = from.lanes == 1;
                let parts = (0..self.part_count(from)).map(|part| self.float(prim, from, sources, part)).collect();
                self.scalar_operands = false;
                parts
            }
            _ => (0..self.part_count(from)).map(|part| self.integers(prim, from, sources, part)).collect(),
        }
    }
}
