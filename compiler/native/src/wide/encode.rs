//! Lays out the frame and the blocks, and encodes the instructions. The constants come first, then the code.
//!
//! ```text
//! rsp, aligned to 64 -> staging area | spill slots | the unaligned rsp | padding | saved registers | return address
//! ```

use super::allocate::{Allocation, SLOT_BYTES, VEX_REGISTERS};
use super::forms::{Kind, evex, form};
use super::machine::{self, Arg, Body, CALLEE_SAVED, Effect, End, RAX, RSP};
use super::{YMM, ZMM};
use crate::emitter::Object;
use crate::{CompileError, MAX_FRAME_BYTES};
use iced_x86::{Code, Encoder, Formatter, Instruction, IntelFormatter, OpKind, Register};
use regalloc2::{Edit, Inst, PReg, ProgPoint};

const PAGE: usize = 4096;

/// Loops start on a boundary of the instruction fetch.
const LOOP_ALIGNMENT: usize = 32;

/// The longest no-operation instruction that every CPU decodes at full speed, and the shorter ones.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

/// An operand with its registers allocated.
#[derive(Clone, Copy)]
enum Operand {
    Register(PReg),
    Memory(PReg, Option<(PReg, u8)>, i32),
    /// An offset from the start of the object.
    Constant(usize),
    Immediate(i64),
    /// The last: a mask, and whether the lanes outside it are cleared.
    Masked(PReg, bool),
}

use Operand::{Immediate, Register as Reg};

fn on_stack(offset: usize) -> Operand {
    Operand::Memory(RSP, None, offset as i32)
}

struct Assembler<'a> {
    body: &'a Body,
    allocation: &'a Allocation<'a>,
    encoder: Encoder,
    position: usize,
    listing: Option<&'a mut String>,
    saved: Vec<PReg>,
    /// Offsets from `rsp`. With no frame, `frame_end` is 0 and `rsp` is left alone.
    slots_start: usize,
    frame_end: usize,
    /// The end of each jump, and the block that it goes to.
    jumps: Vec<(usize, usize)>,
}

pub fn encode(body: &Body, allocation: &Allocation, listing: Option<&mut String>) -> Result<Object, CompileError> {
    let output = allocation.output;
    let moved = output.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    let written: regalloc2::PRegSet = output.allocs.iter().chain(moved).filter_map(|place| place.as_reg()).collect();
    let slots_start = body.staging_bytes.next_multiple_of(ZMM);
    let used = slots_start + output.num_spillslots * SLOT_BYTES;
    let calls = body.blocks.iter().flat_map(|block| &block.instructions).any(|each| each.effect == Effect::Call);
    if used > MAX_FRAME_BYTES as usize {
        return Err(CompileError::TooLarge);
    }
    let mut assembler = Assembler {
        body,
        allocation,
        encoder: Encoder::new(64),
        position: 0,
        listing,
        saved: CALLEE_SAVED.into_iter().filter(|&reg| written.contains(reg)).collect(),
        slots_start,
        frame_end: if used > 0 || calls { used + size_of::<u64>() } else { 0 },
        jumps: Vec::new(),
    };
    assembler.bytes(body.constants.as_flattened());
    assembler.pad(64);
    let entry = assembler.position;
    let starts = assembler.function().map_err(|cause| CompileError::Codegen(cause.to_string()))?;
    let mut bytes = assembler.encoder.take_buffer();
    for (end, to) in assembler.jumps {
        bytes[end - 4..end].copy_from_slice(&(starts[to].wrapping_sub(end) as u32).to_le_bytes());
    }
    Ok(Object { bytes, entry, libcalls: Vec::new() })
}

type Encoded<T = ()> = Result<T, iced_x86::IcedError>;

impl Assembler<'_> {
    fn bytes(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.encoder.write_u8(byte));
        self.position += bytes.len();
    }

    fn pad(&mut self, alignment: usize) {
        while let gap @ 1.. = self.position.wrapping_neg() % alignment {
            self.bytes(NOPS[gap.min(NOPS.len()) - 1]);
        }
    }

    fn note(&mut self, line: std::fmt::Arguments) {
        self.listing.iter_mut().for_each(|listing| listing.push_str(&format!("{line}\n")));
    }

    fn emit(&mut self, code: Code, operands: &[Operand]) -> Encoded {
        let mut instruction = Instruction::new();
        let needs_evex = operands.iter().any(|operand| match operand {
            Reg(reg) => reg.hw_enc() >= VEX_REGISTERS,
            other => matches!(other, Operand::Masked(..)),
        });
        instruction.set_code(if needs_evex { evex(code).unwrap_or(code) } else { code });
        let kinds = form(code).kinds.iter().copied().chain([Kind::Mask]);
        for (position, (&operand, kind)) in (0..).zip(operands.iter().zip(kinds)) {
            match operand {
                Reg(reg) => {
                    instruction.set_op_kind(position, OpKind::Register);
                    instruction.set_op_register(position, kind.register(reg));
                }
                Operand::Memory(base, index, displacement) => {
                    instruction.set_op_kind(position, OpKind::Memory);
                    instruction.set_memory_base(Kind::Quad.register(base));
                    instruction.set_memory_index(index.map_or(Register::None, |index| Kind::Quad.register(index.0)));
                    instruction.set_memory_index_scale(index.map_or(1, |index| 1 << index.1));
                    instruction.set_memory_displacement64(i64::from(displacement) as u64);
                    instruction.set_memory_displ_size((displacement != 0).into());
                }
                Operand::Constant(offset) => {
                    instruction.set_op_kind(position, OpKind::Memory);
                    instruction.set_memory_base(Register::RIP);
                    instruction.set_memory_displacement64(offset as u64);
                    instruction.set_memory_displ_size(8);
                }
                Operand::Masked(mask, zeroing) => {
                    instruction.set_op_mask(kind.register(mask));
                    instruction.set_zeroing_masking(zeroing);
                }
                Immediate(value) => {
                    let Kind::Immediate(kind) = kind else { unreachable!("{code:?} has no immediate there") };
                    instruction.set_op_kind(position, kind);
                    instruction.set_immediate_i64(position, value);
                }
            }
        }
        self.position += self.encoder.encode(&instruction, self.position as u64)?;
        if self.listing.is_some() {
            let mut text = String::new();
            IntelFormatter::new().format(&instruction, &mut text);
            let constant =
                operands.iter().find_map(|operand| if let Operand::Constant(at) = operand { Some(at) } else { None });
            if let Some(first) = constant.and_then(|at| self.body.constants[at / YMM].first_chunk()) {
                text += &format!(" ; {:#018x}", u64::from_le_bytes(*first));
            }
            self.note(format_args!("    {text}"));
        }
        Ok(())
    }

    /// A jump whose distance is filled in at the end.
    fn jump(&mut self, code: Code, to: usize) -> Encoded {
        let instruction = Instruction::with_branch(code, self.position as u64)?;
        self.position += self.encoder.encode(&instruction, self.position as u64)?;
        self.jumps.push((self.position, to));
        if self.listing.is_some() {
            self.note(format_args!("    {} block{to}", format!("{:?}", code.mnemonic()).to_lowercase()));
        }
        Ok(())
    }

    /// The moves that the allocator wants from `start` up to `end`.
    fn moves(&self, start: ProgPoint, end: ProgPoint) -> std::ops::Range<usize> {
        let edits = &self.allocation.output.edits;
        edits.partition_point(|edit| edit.0 < start)..edits.partition_point(|edit| edit.0 < end)
    }

    /// The block that `block` jumps to without doing anything, if it does.
    fn forwards(&self, block: usize) -> Option<usize> {
        let End::Jump(to, _) = self.body.blocks[block].end else { return None };
        let [first, next] = [block, block + 1].map(|block| ProgPoint::before(Inst::new(self.allocation.starts[block])));
        (self.body.blocks[block].instructions.is_empty() && self.moves(first, next).is_empty()).then_some(to)
    }

    /// Every cycle holds a branch, so this ends.
    fn destination(&self, block: usize) -> usize {
        std::iter::successors(Some(block), |&block| self.forwards(block)).last().unwrap_or(block)
    }

    /// Returns where each block starts.
    fn function(&mut self) -> Encoded<Vec<usize>> {
        let blocks = &self.body.blocks;
        let mut order: Vec<usize> = (0..blocks.len()).filter(|&block| self.forwards(block).is_none()).collect();
        order.sort_by_key(|&block| blocks[block].cold);
        let mut heads = vec![false; blocks.len()];
        for (position, block) in blocks.iter().enumerate() {
            if let End::Jump(to, _) = block.end {
                heads[self.destination(to)] |= to <= position && !block.cold;
            }
        }
        self.prologue()?;
        let mut starts = vec![0; blocks.len()];
        for (place, &block) in order.iter().enumerate() {
            if heads[block] {
                self.pad(LOOP_ALIGNMENT);
            }
            starts[block] = self.position;
            self.note(format_args!("block{block}:{}", if blocks[block].cold { " ; cold" } else { "" }));
            self.block(block, order.get(place + 1).copied())?;
        }
        Ok(starts)
    }

    fn prologue(&mut self) -> Encoded {
        self.saved.clone().into_iter().try_for_each(|reg| self.emit(Code::Push_r64, &[Reg(reg)]))?;
        if self.frame_end == 0 {
            return Ok(());
        }
        self.emit(Code::Mov_r64_rm64, &[Reg(RAX), Reg(RSP)])?;
        self.emit(Code::And_rm64_imm32, &[Reg(RSP), Immediate(-(ZMM as i64))])?;
        // Each page is touched in turn, so that the stack's guard page cannot be stepped over.
        let mut left = self.frame_end.next_multiple_of(ZMM);
        while let step @ 1.. = left.min(PAGE - ZMM) {
            self.emit(Code::Sub_rm64_imm32, &[Reg(RSP), Immediate(step as i64)])?;
            self.emit(Code::Mov_rm64_r64, &[on_stack(0), Reg(RAX)])?;
            left -= step;
        }
        self.emit(Code::Mov_rm64_r64, &[on_stack(self.frame_end - size_of::<u64>()), Reg(RAX)])
    }

    fn epilogue(&mut self, status: u32) -> Encoded {
        if self.body.streams {
            self.emit(Code::Sfence, &[])?;
        }
        self.emit(Code::Mov_r32_imm32, &[Reg(RAX), Immediate(status.into())])?;
        if self.frame_end > 0 {
            self.emit(Code::Mov_r64_rm64, &[Reg(RSP), on_stack(self.frame_end - size_of::<u64>())])?;
        }
        self.saved.clone().into_iter().rev().try_for_each(|reg| self.emit(Code::Pop_r64, &[Reg(reg)]))?;
        self.emit(Code::VEX_Vzeroupper, &[])?;
        self.emit(Code::Retnq, &[])
    }

    fn place(&self, place: regalloc2::Allocation) -> Operand {
        let slot = || on_stack(self.slots_start + place.as_stack().map_or(0, |slot| slot.index()) * SLOT_BYTES);
        place.as_reg().map_or_else(slot, Reg)
    }

    fn edits(&mut self, at: ProgPoint) -> Encoded {
        for (_, Edit::Move { from, to }) in &self.allocation.output.edits[self.moves(at, at.next())] {
            let reg = from.as_reg().or(to.as_reg()).expect("the allocator moves nothing from memory to memory");
            let code = self.body.moves(reg.class())[usize::from(!to.is_reg())];
            self.emit(code, &[self.place(*to), self.place(*from)])?;
        }
        Ok(())
    }

    fn instruction(&mut self, instruction: &machine::Instruction, number: Inst) -> Encoded {
        let mut places = self.allocation.output.inst_allocs(number).iter().map(|&place| self.place(place));
        let mut operands = smallvec::SmallVec::<[Operand; 5]>::new();
        for arg in &instruction.args {
            let mut register = || {
                if let Some(Reg(reg)) = places.next() {
                    reg
                } else {
                    unreachable!("addresses and masks are in registers")
                }
            };
            let operand = match *arg {
                Arg::Memory(memory) => {
                    let base = memory.base.map_or(RSP, |_| register());
                    Some(Operand::Memory(base, memory.index.map(|index| (register(), index.1)), memory.displacement))
                }
                Arg::Def(_) | Arg::Use(_) | Arg::UseOrSpill(_) => places.next(),
                Arg::Update(..) => places.nth(1),
                Arg::Again => operands.first().copied(),
                Arg::In(..) | Arg::Out(..) => places.next().filter(|_| false),
                Arg::Constant(entry) => Some(Operand::Constant(entry * YMM)),
                Arg::Immediate(value) => Some(Immediate(value)),
                Arg::Merging(_) | Arg::Zeroing(_) => Some(Operand::Masked(register(), matches!(arg, Arg::Zeroing(_)))),
            };
            operands.extend(operand);
        }
        if instruction.effect == Effect::Call {
            self.emit(Code::VEX_Vzeroupper, &[])?;
        }
        let idle = matches!(operands[..], [Reg(to), Reg(from)] if to == from && instruction.code == self.body.moves(to.class())[0]);
        if instruction.code == Code::INVALID || idle { Ok(()) } else { self.emit(instruction.code, &operands) }
    }

    fn block(&mut self, position: usize, next: Option<usize>) -> Encoded {
        let (block, first) = (&self.body.blocks[position], self.allocation.starts[position]);
        for (number, instruction) in (first..).map(Inst::new).zip(&block.instructions) {
            self.edits(ProgPoint::before(number))?;
            self.instruction(instruction, number)?;
            self.edits(ProgPoint::after(number))?;
        }
        self.edits(ProgPoint::before(Inst::new(first + block.instructions.len())))?;
        let otherwise = match block.end {
            End::Return(status) => return self.epilogue(status),
            End::Jump(to, _) => self.destination(to),
            End::Branch(mut code, targets) => {
                let mut targets = targets.map(|to| self.destination(to));
                if Some(targets[0]) == next || (Some(targets[1]) != next && targets[1] < targets[0]) {
                    code = code.negate_condition_code();
                    targets.reverse();
                }
                self.jump(code, targets[0])?;
                targets[1]
            }
        };
        if Some(otherwise) == next { Ok(()) } else { self.jump(Code::Jmp_rel32_64, otherwise) }
    }
}
