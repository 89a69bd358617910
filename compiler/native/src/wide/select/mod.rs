//! Instruction selection: each IR value becomes virtual registers, and each IR instruction a few of x86's.
//!
//! A scalar integer of 1 or 2 bytes is kept extended to 64 bits, as its type's signedness says. One of 4 bytes takes
//! 32-bit instructions, and the upper half of its register holds anything. Every vector operation is 256 bits
//! wide, whatever the value fills, unless it is [promoted](zmm). Constants, and loads with one use, become memory operands.

mod convert;
mod float;
mod integer;
mod interleave;
mod memory;
mod scalar;
mod shuffle;
mod zmm;

use super::machine::{
    ARGUMENTS, Arg, Block, Body, Effect, End, GENERAL, Instruction, Memory, RAX, VECTOR, ZMM, vector,
};
use super::promote::fills_registers;
use super::{REGISTER, ZMM_BYTES};
use crate::ir::{self, Address, Exit, Function, Inst, Prim, Ty, Value};
use iced_x86::Code;
use lanevm_isa::{Op, Scalar, Type};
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

fn class_of(ty: Ty) -> RegClass {
    if ty.lanes > 1 || ty.elem.is_float() { VECTOR } else { GENERAL }
}

fn part_count(ty: Ty) -> usize {
    ty.bytes().div_ceil(REGISTER)
}

/// The entry for lanes of this width, in a table for 1, 2, 4 and 8 bytes.
fn by_width<T: Copy>(ty: Ty, table: [T; 4]) -> T {
    table[ty.width.ilog2() as usize]
}

#[derive(Clone, Default)]
struct Known {
    parts: Parts,
    /// For a splat: the 512-bit register that has it too.
    broadcast: Option<VReg>,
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
    promoted: Vec<bool>,
    any_promoted: bool,
    has_mask_registers: bool,
    /// Whether the instruction being selected is promoted.
    zmm: bool,
    /// The parts of vectors that this block has moved to the other kind of register.
    crossings: FxHashMap<(Value, usize), VReg>,
    /// By the 512-bit register of its mask.
    comparisons: FxHashMap<VReg, zmm::Comparison>,
    pool: FxHashMap<SmallVec<[[u8; REGISTER]; 2]>, usize>,
    /// The transposed tiles that this block has loaded.
    tiles: FxHashMap<Address, Vec<Parts>>,
    /// The pairs of 16-byte windows that strided loads have read, with the epoch of each.
    windows: FxHashMap<(SmallVec<[Memory; 2]>, u32), VReg>,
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

pub fn select(function: &Function, promoted: Vec<bool>, has_mask_registers: bool) -> Body {
    let mut selector = Selector {
        function,
        body: Body::default(),
        known: vec![Known::default(); function.values.len()],
        any_promoted: promoted.contains(&true),
        promoted,
        has_mask_registers,
        zmm: false,
        crossings: FxHashMap::default(),
        comparisons: FxHashMap::default(),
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
        operands.chain(passed).for_each(|used| selector.known[used.0 as usize].uses_left += 1);
        for &param in &block.params {
            let ty = function.ty(param);
            selector.zmm = selector.promoted[param.0 as usize];
            let class = if selector.zmm { ZMM } else { class_of(ty) };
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

    /// The bytes in a vector register of the instruction being selected.
    fn register_bytes(&self) -> usize {
        if self.zmm { ZMM_BYTES } else { REGISTER }
    }

    fn part_count(&self, ty: Ty) -> usize {
        ty.bytes().div_ceil(self.register_bytes())
    }

    fn emit(&mut self, code: Code, effect: Effect, args: &[Arg]) {
        let code = zmm::doubled(code).filter(|_| self.zmm).unwrap_or(code);
        self.epoch += u32::from(matches!(effect, Effect::Kept | Effect::Call));
        self.instructions.push(Instruction { code, args: args.into(), effect });
    }

    /// An instruction whose first operand is a new register.
    fn define(&mut self, class: RegClass, code: Code, sources: &[Arg]) -> VReg {
        let result = self.fresh(class);
        let args: SmallVec<[Arg; 4]> = [Arg::Def(result)].into_iter().chain(sources.iter().copied()).collect();
        self.emit(code, Effect::None, &args);
        result
    }

    fn vector(&mut self, code: Code, sources: &[Arg]) -> VReg {
        if self.zmm
            && let Some(result) = self.through_mask(code, sources)
        {
            return result;
        }
        self.define(if self.zmm && zmm::doubled(code).is_some() { ZMM } else { VECTOR }, code, sources)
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

    /// A constant of one or two entries, which is aligned to its size.
    fn pooled(&mut self, entries: &[[u8; REGISTER]]) -> Arg {
        Arg::Constant(*self.pool.entry(entries.into()).or_insert_with(|| {
            let start = self.body.constants.len().next_multiple_of(entries.len());
            self.body.constants.resize(start, [0; REGISTER]);
            self.body.constants.extend(entries);
            start
        }))
    }

    /// A register's worth of lanes of `width` bytes, with the bits that `lane` gives for each.
    fn lanes(&mut self, width: u8, lane: impl Fn(usize) -> u64) -> Arg {
        let width = usize::from(width);
        let entry = |start: usize| std::array::from_fn(|at| lane((start + at) / width).to_le_bytes()[at % width]);
        self.pooled(&(0..self.register_bytes()).step_by(REGISTER).map(entry).collect::<SmallVec<[_; 2]>>())
    }

    fn integer(&mut self, value: i64) -> VReg {
        let code = match value {
            0..=0xffff_ffff => Code::Mov_r32_imm32,
            -0x8000_0000..0 => Code::Mov_rm64_imm32,
            _ => Code::Mov_r64_imm64,
        };
        self.general(code, &[Arg::Immediate(value)])
    }

    /// The value of a scalar integer constant, extended as its register would be.
    fn as_integer(&self, value: Value) -> Option<i64> {
        let (&Inst::Const(bits), ty) = (self.function.inst(value), self.function.ty(value)) else { return None };
        let elem = if ty.width == 4 { Type::I32 } else { ty.elem };
        (class_of(ty) == GENERAL).then(|| Scalar::from_bits(elem, bits).to_i128() as i64)
    }

    fn as_immediate(&self, value: Value) -> Option<i32> {
        self.as_integer(value)?.try_into().ok()
    }

    /// Whether `value` is made in the innermost loop around the current block, and not before it.
    fn is_in_loop(&self, value: Value) -> bool {
        self.known[value.0 as usize].depth >= self.loops.len()
    }

    /// Where `value` can still be loaded from, if it is a load that has no other use.
    fn source(&self, value: Value) -> Option<Memory> {
        self.known[value.0 as usize].source.filter(|source| source.1 == self.epoch).map(|source| source.0)
    }

    /// A part of `value` in a register.
    fn reg(&mut self, value: Value, part: usize) -> VReg {
        if let Some(integer) = self.as_integer(value) {
            return self.integer(integer);
        } else if self.function.constant(value).is_none() {
            return self.own_part(value, part).unwrap_or_else(|| self.crossed(value, part));
        }
        let constant = self.operand(value, part);
        self.loaded(constant)
    }

    /// A part of a computed value, if that is in the kind of register that the instruction being selected takes.
    fn own_part(&self, value: Value, part: usize) -> Option<VReg> {
        let known = &self.known[value.0 as usize];
        let fits = self.promoted[value.0 as usize] == self.zmm || self.function.ty(value).lanes == 1;
        known.broadcast.filter(|_| self.zmm).or_else(|| fits.then(|| known.parts[part]))
    }

    /// A vector operand in a register.
    fn loaded(&mut self, operand: Arg) -> VReg {
        match operand {
            Arg::Use(reg) | Arg::UseOrSpill(reg) => reg,
            _ => self.vector(Code::VEX_Vmovups_ymm_ymmm256, &[operand]),
        }
    }

    /// A part of a vector or scalar float, for the operand that may be in memory.
    fn operand(&mut self, value: Value, part: usize) -> Arg {
        let (ty, start) = (self.function.ty(value), part * self.register_bytes());
        if let Some(reg) = self.holder(value) {
            Arg::Use(reg)
        } else if let Some(bits) = self.function.constant(value) {
            self.lanes(ty.width, |lane| bits(start / usize::from(ty.width) + lane))
        } else if let Some(source) = self.source(value).filter(|_| ty.bytes() >= REGISTER || self.scalar_operands) {
            source.plus(start as i32).into()
        } else if self.known[value.0 as usize].block == self.current.0 {
            Arg::Use(self.reg(value, part))
        } else {
            Arg::UseOrSpill(self.reg(value, part))
        }
    }

    /// Whether `value` is best taken from memory.
    fn is_in_memory(&self, value: Value) -> bool {
        let loaded = self.source(value).is_some() && (self.function.ty(value).lanes > 1 || self.scalar_operands);
        loaded || (self.function.constant(value).is_some() && self.holder(value).is_none())
    }

    fn holder(&self, constant: Value) -> Option<VReg> {
        self.held.iter().find(|held| held.0 == constant && (held.1.class() == ZMM) == self.zmm).map(|held| held.1)
    }

    /// Loads the constants among `sources` that several parts would each read. Polynomials are otherwise bound by loads.
    fn hold_constants(&mut self, sources: &[Value]) {
        for &source in sources {
            if matches!(self.function.inst(source), Inst::Const(_)) && self.part_count(self.function.ty(source)) > 1 {
                let reg = self.reg(source, 0);
                self.held.push((source, reg));
            }
        }
    }

    /// The operands of a commutative instruction: a register, then one that may be in memory.
    fn commuted(&mut self, a: Value, b: Value, part: usize) -> [Arg; 2] {
        let outside = |value: Value| self.known[value.0 as usize].block != self.current.0;
        let swap = !self.is_in_memory(b) && (self.is_in_memory(a) || (outside(a) && !outside(b)));
        let (a, b) = if swap { (b, a) } else { (a, b) };
        [self.reg(a, part).into(), self.operand(b, part)]
    }

    fn parts(&mut self, value: Value) -> Parts {
        (0..self.part_count(self.function.ty(value))).map(|part| self.reg(value, part)).collect()
    }

    fn close_block(&mut self, params: Vec<VReg>, end: End, cold: bool) {
        self.body.blocks.push(Block { params, instructions: std::mem::take(&mut self.instructions), end, cold });
        self.crossings.clear();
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
        (self.current, self.zmm) = (id, false);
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
            self.known[value.0 as usize].parts =
                self.with_zmm(self.promoted[value.0 as usize], |this| this.instruction(value));
        }
        let jump = |this: &mut Self, edge: &ir::Edge| {
            let passed = edge.args.iter().zip(&this.function.block(edge.to).params);
            let regs =
                passed.flat_map(|(&arg, param)| this.with_zmm(this.promoted[param.0 as usize], |own| own.parts(arg)));
            End::Jump(positions[edge.to.0 as usize], regs.collect())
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
            Inst::Splat(scalar) => {
                let wanted = self.any_promoted && fills_registers(ty);
                self.known[value.0 as usize].broadcast =
                    wanted.then(|| self.with_zmm(true, |this| this.splat(*scalar, ty)));
                smallvec![self.splat(*scalar, ty); part_count(ty)]
            }
            Inst::Apply(prim, sources) => {
                self.hold_constants(sources);
                let parts = self.apply(value, *prim, sources);
                self.held.clear();
                parts
            }
            Inst::Half { of, upper } => self.half(*of, *upper),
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
                let (target, result) = (self.reg(sources[0], 0), self.fresh(class_of(ty)));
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
        match prim {
            Prim::Isa(Op::Cvt | Op::Bitcast) | Prim::Truncate => self.convert(prim, sources[0], to),
            Prim::Saturate => self.saturate(sources[0], to),
            _ if to.lanes == 1 && (scalar::is_comparison(prim) || self.unordered(value).is_some()) => {
                smallvec![self.truth(value)]
            }
            _ if class_of(from) == GENERAL => smallvec![self.scalar(prim, from, sources)],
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
