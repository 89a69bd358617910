//! Gives each innermost loop registers of its own, by copying what it reads on the way in and what it leaves on the way out.
//!
//! The allocator weighs a value by its uses over its whole life. An address or an accumulator that also lives long
//! outside the hottest loop would lose to shorter lives, and be reloaded in every iteration. A copy that lives only as
//! long as the loop does not.

use super::machine::{Arg, Body, Effect, End, GENERAL, Instruction, MASK, VECTOR};
use iced_x86::Code;
use regalloc2::VReg;
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

impl Body {
    /// The blocks of each hot loop that holds no other. The block before the first jumps into the loop.
    fn innermost_loops(&self) -> Vec<RangeInclusive<usize>> {
        let mut ends = vec![None; self.blocks.len()];
        for (position, block) in self.blocks.iter().enumerate().filter(|(_, block)| !block.cold) {
            if let End::Jump(head, _) = block.end
                && head <= position
            {
                ends[head] = Some(position);
            }
        }
        let loops: Vec<_> = ends.iter().enumerate().filter_map(|(head, end)| Some(head..=(*end)?)).collect();
        let holds_next =
            |position: usize| loops.get(position + 1).is_some_and(|next| next.start() < loops[position].end());
        (0..loops.len()).filter(|&position| !holds_next(position)).map(|position| loops[position].clone()).collect()
    }

    pub fn isolate_loops(&mut self) {
        let mut homes = vec![0; self.registers];
        for (position, block) in self.blocks.iter().enumerate() {
            let defined = block.instructions.iter().flat_map(|instruction| &instruction.args).filter_map(Arg::def);
            defined.chain(block.params.iter().copied()).for_each(|reg| homes[reg.vreg()] = position);
        }
        let moves = [GENERAL, VECTOR, MASK].map(|class| self.moves(class)[0]);
        for blocks in self.innermost_loops() {
            let (head, last) = blocks.clone().into_inner();
            let (mut copies, mut made) = (FxHashMap::default(), Vec::new());
            let hot = self.blocks[blocks].iter_mut().filter(|block| !block.cold);
            let args = hot.flat_map(|block| &mut block.instructions).flat_map(|each| &mut each.args);
            for reg in args.flat_map(Arg::uses_mut).filter(|reg| homes.get(reg.vreg()).is_some_and(|&home| home < head))
            {
                *reg = *copies.entry(*reg).or_insert_with(|| copy(*reg, moves, &mut self.registers, &mut made));
            }
            self.blocks[head - 1].instructions.append(&mut made);
            // The edge that leaves from the loop's last branch has the block after that of its back edge.
            for (position, block) in self.blocks.iter_mut().enumerate().take(last + 2).skip(head - 1) {
                if let End::Jump(to, args) = &mut block.end
                    && (position < head || *to > last + 1)
                {
                    args.iter_mut()
                        .for_each(|reg| *reg = copy(*reg, moves, &mut self.registers, &mut block.instructions));
                }
            }
        }
    }
}

/// Appends a move of `reg` to a new register, of which there are `count`. `moves` has the instruction for each class.
fn copy(reg: VReg, moves: [Code; 3], count: &mut usize, instructions: &mut Vec<Instruction>) -> VReg {
    let copy = VReg::new((*count).min(VReg::MAX - 1), reg.class());
    *count += 1;
    instructions.push(Instruction {
        code: moves[reg.class() as usize],
        args: [Arg::Def(copy), Arg::UseOrSpill(reg)][..].into(),
        effect: Effect::None,
    });
    copy
}
