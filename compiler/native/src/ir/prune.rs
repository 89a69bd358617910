//! Removes the instructions and block parameters that nothing needs.

use super::{Exit, Function, Value};
use smallvec::SmallVec;

impl Function {
    pub(super) fn prune(&mut self) {
        let mut incoming = vec![SmallVec::<[Value; 2]>::new(); self.values.len()];
        let mut pending = self.block(self.order[0]).params.to_vec();
        for block in &self.blocks {
            let effects = block.body.iter().filter(|&&value| self.inst(value).has_effect());
            pending.extend(effects);
            if let Exit::Branch(condition, _) = block.exit {
                pending.push(condition);
            }
            for edge in block.exit.edges() {
                for (param, &arg) in self.block(edge.to).params.iter().zip(&edge.args) {
                    incoming[param.0 as usize].push(arg);
                }
            }
        }
        let mut live = vec![false; self.values.len()];
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut live[value.0 as usize], true) {
                pending.extend(self.inst(value).operands());
                pending.extend_from_slice(&incoming[value.0 as usize]);
            }
        }
        let params: Vec<_> = self.blocks.iter().map(|block| block.params.clone()).collect();
        for block in &mut self.blocks {
            block.params.retain(|param| live[param.0 as usize]);
            block.body.retain(|value| live[value.0 as usize]);
            let edges = match &mut block.exit {
                Exit::Jump(edge) => std::slice::from_mut(edge),
                Exit::Branch(_, edges) => edges,
                Exit::Return(_) => &mut [],
            };
            for edge in edges {
                let kept =
                    edge.args.iter().zip(&params[edge.to.0 as usize]).filter(|(_, param)| live[param.0 as usize]);
                edge.args = kept.map(|(&arg, _)| arg).collect();
            }
        }
    }
}
