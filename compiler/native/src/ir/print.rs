//! The text form of a function, for people to read.

use super::{Address, Edge, Exit, Function, Inst, Prim, Spread, Ty, Value};
use lanevm_isa::{Scalar, text};
use std::fmt;

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.elem),
            lanes if usize::from(self.width) == self.elem.bytes() => write!(f, "{}x{lanes}", self.elem),
            lanes => write!(f, "{}{}x{lanes}", self.elem, 8 * self.width),
        }
    }
}

impl Function {
    /// A constant is spelled where it is used.
    fn name(&self, value: Value) -> String {
        match *self.inst(value) {
            Inst::Const(bits) => text::print_literal(Scalar::from_bits(self.ty(value).elem, bits)),
            Inst::Ramp(step) => format!("ramp({step})"),
            Inst::LaneBit => "lane_bit".into(),
            _ => format!("v{}", value.0),
        }
    }

    fn names(&self, values: impl IntoIterator<Item = Value>) -> String {
        values.into_iter().map(|value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn place(&self, Address { base, index, displacement, spread }: &Address) -> String {
        let index = index.map(|(index, shift)| format!(" + {}*{}", 1_u64 << shift, self.name(index)));
        let displacement = (*displacement != 0)
            .then(|| format!(" {} {}", if *displacement < 0 { '-' } else { '+' }, displacement.unsigned_abs()));
        let spread = match *spread {
            Spread::Contiguous => String::new(),
            Spread::Strided(stride) => format!(", stride {}", self.name(stride)),
            Spread::Indexed { offsets, scale, table: 0 } => format!(", offsets {scale}*{}", self.name(offsets)),
            Spread::Indexed { offsets, scale, table } => {
                format!(", offsets {scale}*{} below {table}", self.name(offsets))
            }
        };
        format!("[{}{}{}{spread}]", self.name(*base), index.unwrap_or_default(), displacement.unwrap_or_default())
    }

    fn instruction(&self, inst: &Inst) -> String {
        let masked = |mask: &Option<Value>| mask.map(|mask| format!(", mask {}", self.name(mask))).unwrap_or_default();
        let word = match inst {
            Inst::Load { from, mask } => return format!("load {}{}", self.place(from), masked(mask)),
            Inst::Column { rows, column } => return format!("column {column} of {}", self.place(rows)),
            Inst::Store { to, value, mask } => {
                return format!("store {}, {}{}", self.place(to), self.name(*value), masked(mask));
            }
            Inst::Stream { to, value } => return format!("stream {}, {}", self.place(to), self.name(*value)),
            Inst::Prefetch(address) => return format!("prefetch {}", self.place(address)),
            Inst::Apply(Prim::Isa(op), _) => op.info().mnemonic.into(),
            Inst::Apply(prim, _) => format!("{prim:?}"),
            Inst::Half { upper, .. } => if *upper { "upper" } else { "lower" }.into(),
            other => format!("{other:?}").split('(').next().unwrap_or_default().to_owned(),
        };
        format!("{} {}", word.to_lowercase(), self.names(inst.operands()))
    }

    fn edge(&self, Edge { to, args }: &Edge) -> String {
        format!("block{}({})", to.0, self.names(args.iter().copied()))
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &id in &self.order {
            let block = self.block(id);
            let params: Vec<String> = block.params.iter().map(|&own| format!("v{}: {}", own.0, self.ty(own))).collect();
            writeln!(f, "block{}({}):{}", id.0, params.join(", "), if block.cold { " ; cold" } else { "" })?;
            for &value in &block.body {
                match self.inst(value) {
                    inst if inst.defines_value() => {
                        writeln!(f, "    v{}: {} = {}", value.0, self.ty(value), self.instruction(inst))
                    }
                    inst => writeln!(f, "    {}", self.instruction(inst)),
                }?;
            }
            match &block.exit {
                Exit::Jump(edge) => writeln!(f, "    jump {}", self.edge(edge)),
                Exit::Branch(condition, [then, otherwise]) => {
                    writeln!(f, "    branch {}, {}, {}", self.name(*condition), self.edge(then), self.edge(otherwise))
                }
                Exit::Return(status) => writeln!(f, "    return {status}"),
            }?;
        }
        Ok(())
    }
}
