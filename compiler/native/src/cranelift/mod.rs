//! The emitter that goes through Cranelift, with 128-bit vectors. It suits every CPU that Cranelift does.

mod convert;
mod cpu;
mod memory;
mod ops;

pub use cpu::Cpu;

use crate::ir::{self, Exit, Function, Inst, Ty};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, AbiParam, BlockArg, Endianness, InstBuilder, MemFlagsData, Value, types};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use lanevm_isa::{Op, Type};
use smallvec::{SmallVec, smallvec};

/// Bytes in a vector register.
const REGISTER: usize = 16;

/// The registers that hold one IR value, lowest lanes first. Lanes that a register has to spare hold anything.
type Parts = SmallVec<[Value; 4]>;

/// Cranelift's type for one lane. Masks and half-precision floats are integers to it.
fn lane_type(ty: Ty) -> clif::Type {
    match ty.elem {
        Type::F32 => types::F32,
        Type::F64 => types::F64,
        _ => integer(ty.width.into()),
    }
}

fn integer(bytes: usize) -> clif::Type {
    [types::I8, types::I16, types::I32, types::I64][bytes.ilog2() as usize]
}

/// A whole register of such lanes.
fn vector_of(lane: clif::Type) -> clif::Type {
    lane.by(REGISTER as u32 / lane.bytes()).expect("every lane type has a 128-bit vector")
}

/// Cranelift's type for each of a value's parts.
fn part_type(ty: Ty) -> clif::Type {
    if ty.lanes == 1 { lane_type(ty) } else { vector_of(lane_type(ty)) }
}

fn part_count(ty: Ty) -> usize {
    ty.bytes().div_ceil(REGISTER)
}

struct Emitter<'a> {
    function: &'a Function,
    /// Whether the CPU has x86's blend by the top bit of each byte.
    has_blend: bool,
    /// Whether it is x86 without AVX, where an instruction faults on a vector operand in unaligned memory.
    needs_alignment: bool,
    b: FunctionBuilder<'a>,
    /// By IR value.
    parts: Vec<Parts>,
    /// By IR block.
    blocks: Vec<clif::Block>,
}

/// Translates `function` into `output`, which must be empty.
fn translate(function: &Function, cpu: &Cpu, output: &mut clif::Function, context: &mut FunctionBuilderContext) {
    let isa: &dyn TargetIsa = &*cpu.isa;
    output.signature = clif::Signature::new(isa.default_call_conv());
    output.signature.params.push(AbiParam::new(types::I64));
    output.signature.returns.push(AbiParam::new(types::I32));
    let mut b = FunctionBuilder::new(output, context);
    let blocks = function.blocks.iter().map(|_| b.create_block()).collect();
    let parts = vec![Parts::new(); function.values.len()];
    let (has_blend, needs_alignment) = (cpu.has("has_sse41"), isa.name() == "x64" && !cpu.has("has_avx"));
    let mut emitter = Emitter { function, has_blend, needs_alignment, b, parts, blocks };
    for (block, &id) in function.blocks.iter().zip(&emitter.blocks) {
        for &param in &block.params {
            let ty = function.ty(param);
            let parts = (0..part_count(ty)).map(|_| emitter.b.append_block_param(id, part_type(ty)));
            emitter.parts[param.0 as usize] = parts.collect();
        }
    }
    function.order.iter().for_each(|&id| emitter.block(id));
    emitter.b.seal_all_blocks();
    emitter.b.finalize(isa.frontend_config());
}

impl Emitter<'_> {
    fn block(&mut self, id: ir::BlockId) {
        let (block, own) = (self.function.block(id), self.blocks[id.0 as usize]);
        self.b.switch_to_block(own);
        if block.cold {
            self.b.set_cold_block(own);
        }
        for &value in &block.body {
            self.parts[value.0 as usize] = self.instruction(self.function.inst(value), self.function.ty(value));
        }
        match &block.exit {
            Exit::Jump(edge) => {
                let (to, args) = self.edge(edge);
                self.b.ins().jump(to, &args);
            }
            Exit::Branch(condition, [first, second]) => {
                let (mut condition, mut edges) = (*condition, [self.edge(first), self.edge(second)]);
                if let Inst::Apply(ir::Prim::Isa(Op::Not), sources) = self.function.inst(condition) {
                    condition = sources[0];
                    edges.reverse();
                }
                let condition = self.scalar(condition);
                self.b.ins().brif(condition, edges[0].0, &edges[0].1, edges[1].0, &edges[1].1);
            }
            Exit::Return(status) => {
                let status = self.b.ins().iconst(types::I32, i64::from(*status));
                self.b.ins().return_(&[status]);
            }
        }
    }

    fn edge(&mut self, edge: &ir::Edge) -> (clif::Block, Vec<BlockArg>) {
        (
            self.blocks[edge.to.0 as usize],
            edge.args.iter().flat_map(|&arg| self.get(arg)).map(BlockArg::Value).collect(),
        )
    }

    /// The parts of `value`. A constant is made afresh at each use, so it becomes a memory operand and never spills.
    fn get(&mut self, value: ir::Value) -> Parts {
        let ty = self.function.ty(value);
        match self.function.constant(value) {
            Some(bits) if ty.lanes == 1 => smallvec![self.scalar_constant(lane_type(ty), bits(0))],
            Some(bits) => self.vector_constant(ty, bits),
            None => self.parts[value.0 as usize].clone(),
        }
    }

    fn scalar(&mut self, value: ir::Value) -> Value {
        self.get(value)[0]
    }

    fn scalar_constant(&mut self, ty: clif::Type, bits: u64) -> Value {
        match ty {
            types::F32 => self.b.ins().f32const(clif::immediates::Ieee32::with_bits(bits as u32)),
            types::F64 => self.b.ins().f64const(clif::immediates::Ieee64::with_bits(bits)),
            _ => self.b.ins().iconst(ty, bits as i64),
        }
    }

    fn vector_constant(&mut self, ty: Ty, bits_of_lane: impl Fn(usize) -> u64) -> Parts {
        let width = usize::from(ty.width);
        let mut previous: Option<([u8; REGISTER], Value)> = None;
        let parts = (0..part_count(ty)).map(|part| {
            let byte = |at: usize| bits_of_lane((part * REGISTER + at) / width).to_le_bytes()[at % width];
            let bytes: [u8; REGISTER] = std::array::from_fn(byte);
            let value =
                previous.filter(|previous| previous.0 == bytes).map(|previous| previous.1).unwrap_or_else(|| {
                    let constant = self.b.func.dfg.constants.insert(bytes[..].into());
                    self.b.ins().vconst(part_type(ty), constant)
                });
            previous = Some((bytes, value));
            value
        });
        parts.collect()
    }

    fn type_of(&self, value: Value) -> clif::Type {
        self.b.func.dfg.value_type(value)
    }

    /// The same bits as another type of the same size.
    fn cast(&mut self, value: Value, to: clif::Type) -> Value {
        let little = MemFlagsData::new().with_endianness(Endianness::Little);
        if self.type_of(value) == to { value } else { self.b.ins().bitcast(to, little, value) }
    }

    fn instruction(&mut self, inst: &Inst, ty: Ty) -> Parts {
        match inst {
            Inst::Splat(scalar) => {
                let mut lane = self.scalar(*scalar);
                if ty.elem == Type::Bool {
                    lane = self.b.ins().bmask(lane_type(ty), lane);
                }
                smallvec![self.b.ins().splat(part_type(ty), lane); part_count(ty)]
            }
            Inst::Apply(prim, sources) => self.apply(*prim, ty, sources),
            Inst::Half { of, upper } => self.half(*of, *upper),
            Inst::Bits(mask) => smallvec![self.bits(*mask)],
            Inst::Any(mask) if self.function.ty(*mask).bytes() < REGISTER => {
                let bits = self.bits(*mask);
                smallvec![self.b.ins().icmp_imm_s(IntCC::NotEqual, bits, 0)]
            }
            Inst::Any(mask) => {
                let parts = self.get(*mask);
                let merged = parts[1..].iter().fold(parts[0], |merged, &part| self.b.ins().bor(merged, part));
                smallvec![self.b.ins().vany_true(merged)]
            }
            Inst::Load { from, mask: None } => self.load(from, ty),
            Inst::Store { to, value, mask: None } => {
                self.store(to, *value);
                Parts::new()
            }
            Inst::Flag(address) => {
                let address = self.scalar(*address);
                smallvec![self.b.ins().atomic_load(types::I8, MemFlagsData::trusted(), address)]
            }
            Inst::Call(sources) => {
                let sources: Parts = sources.iter().map(|&source| self.scalar(source)).collect();
                let mut signature = clif::Signature::new(self.b.func.signature.call_conv);
                signature.params.extend(sources[1..].iter().map(|&source| AbiParam::new(self.type_of(source))));
                signature.returns.push(AbiParam::new(lane_type(ty)));
                let signature = self.b.import_signature(signature);
                let call = self.b.ins().call_indirect(signature, sources[0], &sources[1..]);
                Parts::from_slice(self.b.inst_results(call))
            }
            _ => unreachable!("{inst:?} stands in no block, or needs a feature that this emitter does not claim"),
        }
    }
}
