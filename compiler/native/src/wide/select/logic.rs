//! Any nest of `AND`, `OR`, `XOR` and `NOT` on three vectors is one `vpternlog`, whose literal is its truth table.

use super::{Selector, args};
use crate::ir::{Inst, Prim, Value};
use iced_x86::Code::EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8;
use lanevm_isa::Op;
use regalloc2::VReg;
use smallvec::SmallVec;

/// The truth table of each operand by itself.
const COLUMNS: [u8; 3] = [0xf0, 0xcc, 0xaa];

/// The most levels of instructions that are looked for below the last.
const MAX_DEPTH: u32 = 3;

/// The values that a nest reads, and how many instructions it stands for.
#[derive(Default)]
struct Nest {
    leaves: SmallVec<[Value; 3]>,
    instructions: usize,
}

fn logic(prim: Prim) -> Option<Op> {
    if let Prim::Isa(op @ (Op::And | Op::Or | Op::Xor | Op::Not)) = prim { Some(op) } else { None }
}

impl Selector<'_> {
    /// The truth table of `op`, with the instructions down to `depth` taken in. `None` if that reads a fourth value.
    fn truth_table(&self, op: Op, sources: &[Value], depth: u32, nest: &mut Nest) -> Option<u8> {
        nest.instructions += 1;
        let mut tables = SmallVec::<[u8; 2]>::new();
        for &source in sources {
            tables.push(match self.absorbable(source) {
                Some((prim, inner))
                    if depth > 0
                        && let Some(op) = logic(prim) =>
                {
                    self.truth_table(op, &inner, depth - 1, nest)?
                }
                _ => {
                    if !nest.leaves.contains(&source) {
                        nest.leaves.push(source);
                    }
                    *COLUMNS.get(nest.leaves.iter().position(|&leaf| leaf == source)?)?
                }
            });
        }
        Some(match op {
            Op::And => tables[0] & tables[1],
            Op::Or => tables[0] | tables[1],
            Op::Xor => tables[0] ^ tables[1],
            _ => !tables[0],
        })
    }

    /// `prim` and the logic before it as one instruction, if there are several.
    pub(super) fn ternary_logic(&mut self, prim: Prim, sources: &[Value], part: usize) -> Option<VReg> {
        let op = logic(prim).filter(|_| self.target.avx512)?;
        let (depth, mut nest) = (1..=MAX_DEPTH).rev().find_map(|depth| {
            let mut nest = Nest::default();
            self.truth_table(op, sources, depth, &mut nest).filter(|_| nest.instructions > 1).map(|_| (depth, nest))
        })?;
        // The first operand is overwritten, and only the last may be in memory.
        nest.leaves.sort_by_key(|&leaf| {
            (self.is_in_memory(leaf), matches!(self.function.inst(leaf), Inst::Const(_)), !self.dies(leaf))
        });
        nest.leaves.insert_many(0, std::iter::repeat_n(nest.leaves[0], COLUMNS.len() - nest.leaves.len()));
        let table = self.truth_table(op, sources, depth, &mut nest)?;
        let [first, second] = [0, 1].map(|position| self.reg(nest.leaves[position], part));
        let third = self.operand(nest.leaves[2], part);
        Some(self.update(EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8, first, args![second, third, i32::from(table)]))
    }
}
