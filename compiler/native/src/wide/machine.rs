//! x86 instructions over virtual registers.

use super::YMM;
use super::forms::at_length;
use iced_x86::Code;
use regalloc2::{PReg, RegClass, VReg};
use smallvec::SmallVec;

/// Holds integers and addresses.
pub const GENERAL: RegClass = RegClass::Int;
/// Holds vectors, and scalar floats in the first lane.
pub const VECTOR: RegClass = RegClass::Float;
/// AVX-512's mask registers, which hold a bit for each lane.
pub const MASK: RegClass = RegClass::Vector;

pub const fn general(number: usize) -> PReg {
    PReg::new(number, GENERAL)
}

pub const fn vector(number: usize) -> PReg {
    PReg::new(number, VECTOR)
}

pub const fn mask(number: usize) -> PReg {
    PReg::new(number, MASK)
}

pub const RAX: PReg = general(0);
pub const RDX: PReg = general(2);
pub const RSP: PReg = general(4);
/// Where integer arguments go: `rdi`, `rsi`, `rdx`.
pub const ARGUMENTS: [PReg; 3] = [general(7), general(6), general(2)];
/// `rbx`, `rbp` and `r12` to `r15`.
pub const CALLEE_SAVED: [PReg; 6] = [general(3), general(5), general(12), general(13), general(14), general(15)];

/// `base + (index << shift) + displacement`. Without a base, it is in the frame's staging area.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub base: Option<VReg>,
    pub index: Option<(VReg, u8)>,
    pub displacement: i32,
}

impl Memory {
    pub fn plus(self, bytes: i32) -> Memory {
        Memory { displacement: self.displacement + bytes, ..self }
    }
}

/// An operand. A register gets the width that the instruction has in its place.
#[derive(Clone, Copy, Debug)]
pub enum Arg {
    Def(VReg),
    Use(VReg),
    /// A use that may be read from where the register is spilled.
    UseOrSpill(VReg),
    /// Reads the first and defines the second, in one register.
    Update(VReg, VReg),
    /// The register of the first operand once more, which keeps a running sum in its place.
    Again,
    Memory(Memory),
    /// This entry of the constant pool.
    Constant(usize),
    Immediate(i64),
    /// A use in a fixed register that the instruction does not spell.
    In(VReg, PReg),
    /// A definition in a fixed register that the instruction does not spell.
    Out(VReg, PReg),
    /// After the operands: only the lanes in this mask register are written.
    Merging(VReg),
    /// The same, but the other lanes are cleared.
    Zeroing(VReg),
}

impl From<VReg> for Arg {
    fn from(reg: VReg) -> Arg {
        Arg::Use(reg)
    }
}

impl From<Memory> for Arg {
    fn from(memory: Memory) -> Arg {
        Arg::Memory(memory)
    }
}

impl From<i32> for Arg {
    fn from(value: i32) -> Arg {
        Arg::Immediate(value.into())
    }
}

impl Arg {
    /// The registers that it reads.
    pub fn uses(&self) -> impl Iterator<Item = VReg> {
        let regs = match *self {
            Arg::Use(reg) | Arg::UseOrSpill(reg) | Arg::Update(reg, _) | Arg::In(reg, _) => [Some(reg), None],
            Arg::Merging(reg) | Arg::Zeroing(reg) => [Some(reg), None],
            Arg::Memory(memory) => [memory.base, memory.index.map(|index| index.0)],
            _ => [None, None],
        };
        regs.into_iter().flatten()
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut VReg> {
        let regs = match self {
            Arg::Use(reg) | Arg::UseOrSpill(reg) | Arg::Update(reg, _) | Arg::In(reg, _) => [Some(reg), None],
            Arg::Merging(reg) | Arg::Zeroing(reg) => [Some(reg), None],
            Arg::Memory(memory) => [memory.base.as_mut(), memory.index.as_mut().map(|index| &mut index.0)],
            _ => [None, None],
        };
        regs.into_iter().flatten()
    }

    fn def_mut(&mut self) -> Option<&mut VReg> {
        let (Arg::Def(reg) | Arg::Update(_, reg) | Arg::Out(reg, _)) = self else { return None };
        Some(reg)
    }

    pub fn def(&self) -> Option<VReg> {
        let (Arg::Def(reg) | Arg::Update(_, reg) | Arg::Out(reg, _)) = *self else { return None };
        Some(reg)
    }
}

/// What an instruction does beyond defining registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// It sets the flags for a later instruction. Only moves, which keep those, come between the two.
    SetsFlags,
    ReadsFlags,
    /// It writes memory, or must stay for another reason.
    Kept,
    Call,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    /// `INVALID` encodes nothing.
    pub code: Code,
    pub args: SmallVec<[Arg; 4]>,
    pub effect: Effect,
}

/// How a block ends. Blocks are named by position.
#[derive(Clone, Debug)]
pub enum End {
    Jump(usize, Vec<VReg>),
    /// To the first block if this conditional jump is taken. Each has no other predecessor, and no parameters.
    Branch(Code, [usize; 2]),
    Return(u32),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub params: Vec<VReg>,
    pub instructions: Vec<Instruction>,
    pub end: End,
    pub cold: bool,
}

/// A function. Each block comes after those that dominate it.
#[derive(Debug, Default)]
pub struct Body {
    pub blocks: Vec<Block>,
    pub registers: usize,
    /// The bytes in the longest vector that any instruction names, and so in a move or a spill slot.
    pub vector_bytes: usize,
    pub constants: Vec<[u8; YMM]>,
    pub staging_bytes: usize,
    /// Whether it has stores that other cores may see late, unless a fence follows.
    pub streams: bool,
}

impl Body {
    /// The instruction that copies a register or memory to a register of `class`, and the one that copies it to memory.
    pub fn moves(&self, class: RegClass) -> [Code; 2] {
        match class {
            GENERAL => [Code::Mov_r64_rm64, Code::Mov_rm64_r64],
            VECTOR => [Code::VEX_Vmovups_ymm_ymmm256, Code::VEX_Vmovups_ymmm256_ymm]
                .map(|code| at_length(code, self.vector_bytes)),
            MASK => [Code::VEX_Kmovq_kr_km64, Code::VEX_Kmovq_m64_kr],
        }
    }

    /// Closes the gaps that dead code has left in the registers' numbers.
    pub fn renumber(&mut self) {
        let mut numbers = vec![0; self.registers];
        for block in &self.blocks {
            let defined = block.instructions.iter().flat_map(|each| &each.args).filter_map(Arg::def);
            defined.chain(block.params.iter().copied()).for_each(|reg| numbers[reg.vreg()] = 1);
        }
        self.registers = numbers.iter_mut().fold(0, |count, number| count + std::mem::replace(number, count));
        let rename = |reg: &mut VReg| *reg = VReg::new(numbers[reg.vreg()], reg.class());
        for block in &mut self.blocks {
            for arg in block.instructions.iter_mut().flat_map(|each| &mut each.args) {
                arg.uses_mut().for_each(rename);
                arg.def_mut().into_iter().for_each(rename);
            }
            block.params.iter_mut().for_each(rename);
            if let End::Jump(_, args) = &mut block.end {
                args.iter_mut().for_each(rename);
            }
        }
    }

    /// Removes what is left unused once loads have become memory operands and comparisons have joined their branches.
    pub fn remove_dead_code(&mut self) {
        let mut used = vec![false; self.registers];
        for block in self.blocks.iter_mut().rev() {
            let mut flags_wanted = matches!(block.end, End::Branch(..));
            if let End::Jump(_, args) = &block.end {
                args.iter().for_each(|reg| used[reg.vreg()] = true);
            }
            block.instructions.reverse();
            block.instructions.retain(|Instruction { args, effect, .. }| {
                let live = match effect {
                    Effect::Kept | Effect::Call => true,
                    Effect::SetsFlags => std::mem::take(&mut flags_wanted),
                    Effect::None | Effect::ReadsFlags => args.iter().filter_map(Arg::def).any(|reg| used[reg.vreg()]),
                };
                flags_wanted |= live && *effect == Effect::ReadsFlags;
                args.iter().filter(|_| live).flat_map(Arg::uses).for_each(|reg| used[reg.vreg()] = true);
                live
            });
            block.instructions.reverse();
        }
    }
}
