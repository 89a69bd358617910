//! The state that a plain `LOOP` carries from one element to the next: a running fold, or a count of those kept.

use crate::code::Code;
use lanevm_isa::{Buf, Builder, Op, Operand, RedOp, Reg, Type};

/// A running fold. It goes in order, so that a float's bits are NumPy's.
#[derive(Clone, Copy)]
pub struct Scanner {
    op: RedOp,
    total: Reg,
}

impl Scanner {
    /// Starts one, before the loop.
    pub fn begin(b: &mut Builder, op: RedOp, ty: Type) -> Scanner {
        Scanner { op, total: b.compute("running", Op::Mov, &[op.identity(ty).into()]) }
    }

    /// Folds `value` in, and gives the total so far.
    pub fn step(self, b: &mut Builder, value: Operand) -> Reg {
        b.assign(self.total, self.op.op(), &[self.total.into(), value]);
        self.total
    }
}

/// Packs chosen elements at the start of a buffer, which has room for all.
#[derive(Clone, Copy)]
pub struct Compressor {
    buf: Buf,
    kept: Reg,
}

impl Compressor {
    /// Starts filling `buf`, before the loop.
    pub fn begin(b: &mut Builder, buf: Buf) -> Compressor {
        Compressor { buf, kept: b.variable("kept", Type::I64, 0) }
    }

    /// The number of elements so far.
    pub fn count(self) -> Reg {
        self.kept
    }

    /// Appends `value` if `keep` is true. It is stored either way, since a mask is seldom predictable.
    pub fn step(self, b: &mut Builder, value: Operand, keep: Operand) {
        b.store(self.buf, [self.kept], value);
        let advance = b.convert("advance", Op::Cvt, Type::I64, keep);
        b.update(self.kept, Op::Add, advance);
    }
}
