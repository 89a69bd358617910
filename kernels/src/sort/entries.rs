//! The scratch that the parts of a sort work on.

use crate::code::Code;
use lanevm_isa::{Buf, BufferKind, Builder, Index, Op, Reg, Size, Term, Type};

/// Keys, and if positions are wanted, where each came from.
#[derive(Clone, Copy)]
pub(super) struct Entries {
    pub keys: Buf,
    pub origins: Option<Buf>,
}

/// One of [`Entries`].
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub key: Reg,
    pub origin: Option<Reg>,
}

impl Entries {
    /// Locals for keys and origins of these types.
    pub fn declare(b: &mut Builder, [key, origin]: [Type; 2], has_origins: bool, shape: &[Size]) -> Entries {
        Entries {
            keys: b.buffer("keys", key, shape.to_vec(), BufferKind::Local),
            origins: has_origins.then(|| b.buffer("origins", origin, shape.to_vec(), BufferKind::Local)),
        }
    }

    /// Locals of the same types, with room for `count` entries.
    pub fn spare(self, b: &mut Builder, count: Size) -> Entries {
        Entries::declare(b, [self.key_type(b), Type::U32], self.origins.is_some(), &[count])
    }

    pub fn view(self, b: &mut Builder, offset: Size, shape: &[Size]) -> Entries {
        let mut view = |name, of: Buf| {
            b.buffer(name, b.draft()[of].ty, shape.to_vec(), BufferKind::View { of, offset: offset.clone() })
        };
        Entries { keys: view("keys", self.keys), origins: self.origins.map(|of| view("origins", of)) }
    }

    pub fn key_type(self, b: &Builder) -> Type {
        b.draft()[self.keys].ty
    }

    pub fn load<const N: usize>(self, b: &mut Builder, at: [impl Into<Index>; N]) -> Entry {
        let at = at.map(Into::into);
        Entry { key: b.load("key", self.keys, at.clone()), origin: self.origins.map(|buf| b.load("origin", buf, at)) }
    }

    pub fn store<const N: usize>(self, b: &mut Builder, at: [impl Into<Index>; N], entry: Entry) {
        let at = at.map(Into::into);
        b.store(self.keys, at.clone(), entry.key);
        if let Some((origins, origin)) = self.origins.zip(entry.origin) {
            b.store(origins, at, origin);
        }
    }
}

/// A local of rank 1, which starts as zeros.
pub(super) fn scratch(b: &mut Builder, name: &str, ty: Type, size: impl Into<Size>) -> Buf {
    b.buffer(name, ty, vec![size.into()], BufferKind::Local)
}

/// Counts one more at `at`, and gives the count before.
pub(super) fn take(b: &mut Builder, counts: Buf, at: Reg) -> Reg {
    let before = b.load("before", counts, [at]);
    let after = b.binary("after", Op::Add, before, 1);
    b.store(counts, [at], after);
    before
}

/// The number of bits up to the highest that is set, as an `i64`.
pub(super) fn bit_length(b: &mut Builder, name: &str, value: Reg) -> Reg {
    let (bits, zeros) = (b.draft()[value].ty.bits(), b.compute("zeros", Op::Clz, &[value.into()]));
    let (length, zeros) = (b.variable(name, Type::I64, i64::from(bits)), b.cast(Type::I64, zeros));
    b.update(length, Op::Sub, zeros);
    length
}

/// The subscript `count - 1 - at`.
pub(super) fn from_end(count: Reg, at: Reg) -> Index {
    let mut index = Index { constant: -1, ..count.into() };
    index.terms.push(Term { scale: -1, factor: None, reg: at });
    index
}
