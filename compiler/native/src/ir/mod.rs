//! The vector IR: SSA over blocks with parameters, between the vectoriser and the emitters.
//!
//! A value has a number of lanes that owes nothing to the machine. An emitter holds it in as many registers as it
//! takes, or in the low part of one, so interleaving is merely a wider type. The [`Builder`] has already folded, shared
//! and hoisted, and has spelled out every instruction whose ISA meaning no machine has. So an emitter only selects
//! instructions, and none of them traps.

mod arithmetic;
mod bits;
mod builder;
mod convert;
mod divide;
mod dot;
mod fits;
mod float_integer;
mod idioms;
mod narrow;
mod print;
mod prune;
mod range;
mod size;
mod verify;

pub use builder::{Builder, OpenLoop, Scope};

use lanevm_isa::{Op, Type};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub u32);

pub type Values = SmallVec<[Value; 4]>;

/// An element type by a power of two of lanes.
///
/// One `bool` is a byte that is 0 or 1. Several are a *mask*, whose lanes are all ones or all zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ty {
    pub elem: Type,
    pub lanes: u8,
    /// Bytes per lane. A mask may have any width.
    pub width: u8,
}

impl Ty {
    /// Addresses, counts and sets of lanes.
    pub const WORD: Ty = Ty::scalar(Type::I64);

    pub const fn new(elem: Type, lanes: u8) -> Ty {
        Ty { elem, lanes, width: elem.bytes() as u8 }
    }

    pub const fn scalar(elem: Type) -> Ty {
        Ty::new(elem, 1)
    }

    /// The same lanes, of another element type.
    pub const fn of(self, elem: Type) -> Ty {
        Ty::new(elem, self.lanes)
    }

    /// What comparing two such values gives.
    pub const fn mask(self) -> Ty {
        Ty { elem: Type::Bool, lanes: self.lanes, width: if self.lanes == 1 { 1 } else { self.width } }
    }

    pub const fn with_lanes(self, lanes: u8) -> Ty {
        if lanes == 1 { Ty::scalar(self.elem) } else { Ty { lanes, ..self } }
    }

    pub const fn bytes(self) -> usize {
        self.lanes as usize * self.width as usize
    }

    /// The set of all its lanes, a bit for each.
    pub const fn all_lanes(self) -> i64 {
        (u64::MAX >> (u64::BITS - self.lanes as u32)) as i64
    }
}

/// A lane-wise operation. Unless it says otherwise, its sources have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Prim {
    /// As in the ISA. The builder leaves only: `ADD SUB MUL NEG ABS AND OR XOR NOT SEL BITCAST`; `SET.EQ .NE .LT .LE`;
    /// `OR` on scalar floats too; `MIN MAX` on integers; `MULHI` on 64 bits and on vectors of 16; `POPCNT CLZ` on scalars,
    /// and with AVX-512 `CLZ` on lanes of 4 or 8 bytes;
    /// `DIV FMA SQRT FLOOR CEIL ROUND TRUNC` on floats; and `CVT` between integers, between masks, between `f32` and
    /// `f64`, and as the target allows. The mask of a `SEL` is as wide as its other sources.
    Isa(Op),
    /// Floats: `if a < b { a } else { b }`.
    Lesser,
    /// Floats: `if a > b { a } else { b }`.
    Greater,
    /// Vectors of floats: `a * 2^b` for a whole `b`. It needs AVX-512.
    Scale,
    /// `a < b`, with both taken as unsigned.
    Below,
    /// Integers, rounding toward zero. It never divides by zero or overflows.
    Quotient,
    /// A float to `i32` or `i64`, rounding toward zero. NaN and all that does not fit give the least integer.
    Truncate,
    /// A vector of `f32` to `i32` in the same way, but rounding to the nearest, with ties to even.
    Nearest,
    /// The count is below the width. It is one scalar for all lanes, unless they have 4 or 8 bytes, or 2 with AVX-512.
    ShiftLeft,
    /// As `ShiftLeft`, filled with the sign if the type is signed.
    ShiftRight,
    /// The number of trailing zero bits.
    TrailingZeros,
    /// Vectors of 1- or 2-byte integers: the sum, or the nearest value that the type holds. This and those below need the
    /// target's [integer idioms](lanevm_target::Target::integer_idioms).
    SaturatingAdd,
    /// The same for the difference.
    SaturatingSub,
    /// Vectors of `u8` or `u16`: `(a + b + 1) / 2`, without overflow.
    Average,
    /// A vector of `i16` or `i32` as the nearest values of a narrower integer type.
    Saturate,
    /// By a constant number of bits: a scalar of 4 or 8 bytes, such lanes with AVX-512, or lanes by whole bytes.
    RotateLeft,
    /// The bytes of an integer vector, as lanes of another width.
    Regroup,
    /// Vectors of `i16` to half as many lanes of `i32`, each with the sum of two neighbouring products.
    SumOfProducts,
    /// Vectors of `u8` to a quarter as many lanes of `i32`, which add up to the absolute differences of all lanes.
    SumOfDifferences,
    /// Adds to each lane of a vector of `i32` the products of four lanes of `u8` and four of `i8`. Unless the target has
    /// [byte products](lanevm_target::Target::byte_products), the sum of two products must fit an `i16`.
    AddByteProducts,
    /// The same for two lanes of `i16` and two more.
    AddProducts,
    /// A mask and a vector of one register: the lanes in the mask, moved to the front. This and `Permute` need AVX-512, and
    /// on lanes of 1 or 2 bytes the target's [byte permutes](lanevm_target::Target::byte_permutes).
    Compress,
    /// Lane numbers and a vector of one register: those lanes of it.
    Permute,
}

/// Where the lanes of an access lie, from its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Spread {
    Contiguous,
    /// This many bytes apart.
    Strided(Value),
    /// Each at its lane of `offsets`, an integer vector, times `scale` bytes.
    Indexed {
        offsets: Value,
        scale: u8,
        /// Unless it is 0, a load may read this many elements from the address, and every lane is one of those.
        table: u8,
    },
}

/// `base + (index << shift) + displacement`, and the lanes from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Value,
    pub index: Option<(Value, u8)>,
    pub displacement: i32,
    pub spread: Spread,
}

impl Address {
    pub fn at(base: Value, displacement: i32) -> Address {
        Address { base, index: None, displacement, spread: Spread::Contiguous }
    }

    fn operands(&self) -> impl Iterator<Item = Value> {
        let spread = match self.spread {
            Spread::Contiguous => None,
            Spread::Strided(value) | Spread::Indexed { offsets: value, .. } => Some(value),
        };
        [Some(self.base), self.index.map(|index| index.0), spread].into_iter().flatten()
    }
}

/// What defines a value. Constants and parameters stand in no block; an emitter makes a constant where it is used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Inst {
    /// A parameter of a block. The entry block has one: the function's context.
    Param,
    /// These [bits](lanevm_isa::Scalar::bits) in every lane.
    Const(u64),
    /// The lane's number times this.
    Ramp(i64),
    /// 1 shifted left by the lane's number.
    LaneBit,
    /// A scalar in every lane.
    Splat(Value),
    Apply(Prim, SmallVec<[Value; 3]>),
    /// The lower or upper half of the lanes.
    Half {
        of: Value,
        upper: bool,
    },
    /// The set of a mask's true lanes, as a word.
    Bits(Value),
    /// The mask of the lanes in such a set. It needs AVX-512.
    Mask(Value),
    /// Whether a mask has any true lane.
    Any(Value),
    /// Reads every lane, or those in a mask of their width: the others give 0, and their memory is not touched.
    /// Never of `bool`.
    Load {
        from: Address,
        mask: Option<Value>,
    },
    /// Each lane of the strided `rows` starts 16 readable bytes. This is element `column` of each: one row of the tile's
    /// transpose. Loading all columns costs little more than loading one.
    Column {
        rows: Address,
        column: u8,
    },
    /// Writes every lane, or those in a mask of their width. It defines no value.
    Store {
        to: Address,
        value: Value,
        mask: Option<Value>,
    },
    /// Stores whole cache lines, from the start of one, without bringing them into the caches.
    Stream {
        to: Address,
        value: Value,
    },
    /// Starts to fetch a cache line. Any address will do.
    Prefetch(Address),
    /// Reads a byte that another thread may write.
    Flag(Value),
    /// Calls a C function of scalars, the first of these values, on the rest.
    Call(SmallVec<[Value; 4]>),
}

impl Inst {
    /// Whether it must run even if nothing uses its value.
    pub fn has_effect(&self) -> bool {
        matches!(self, Inst::Store { .. } | Inst::Stream { .. } | Inst::Prefetch(_) | Inst::Call(_))
    }

    pub fn defines_value(&self) -> bool {
        !self.has_effect() || matches!(self, Inst::Call(_))
    }

    pub fn operands(&self) -> Values {
        match self {
            Inst::Param | Inst::Const(_) | Inst::Ramp(_) | Inst::LaneBit => Values::new(),
            Inst::Splat(one) | Inst::Half { of: one, .. } | Inst::Flag(one) => Values::from_slice(&[*one]),
            Inst::Bits(one) | Inst::Mask(one) | Inst::Any(one) => Values::from_slice(&[*one]),
            Inst::Apply(_, sources) => Values::from_slice(sources),
            Inst::Call(sources) => sources.clone(),
            Inst::Load { from, mask } => from.operands().chain(*mask).collect(),
            Inst::Column { rows: address, .. } | Inst::Prefetch(address) => address.operands().collect(),
            Inst::Stream { to, value } => to.operands().chain([*value]).collect(),
            Inst::Store { to, value, mask } => to.operands().chain([*value]).chain(*mask).collect(),
        }
    }
}

/// A jump to a block, with a value for each of its parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub to: BlockId,
    pub args: Values,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    Jump(Edge),
    /// The first edge if the scalar `bool` is true, else the second.
    Branch(Value, [Edge; 2]),
    /// Returns a [status](crate::Status).
    Return(u32),
}

impl Exit {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Exit::Jump(edge) => std::slice::from_ref(edge),
            Exit::Branch(_, edges) => edges,
            Exit::Return(_) => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub params: Values,
    pub body: Vec<Value>,
    pub exit: Exit,
    /// Whether it seldom runs.
    pub cold: bool,
}

/// A function of one pointer. Two that are equal compile to the same code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// By value.
    pub values: Vec<(Inst, Ty)>,
    /// By block.
    pub blocks: Vec<Block>,
    /// Each block after those that dominate it, with a loop's blocks together. The first is the entry.
    pub order: Vec<BlockId>,
    /// The loads of memory that the function never writes, in order.
    pub steady: Vec<Value>,
    /// The bytes in the registers that the plan gives its deepest loops.
    pub vector_bytes: usize,
}

impl Function {
    pub fn inst(&self, value: Value) -> &Inst {
        &self.values[value.0 as usize].0
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.values[value.0 as usize].1
    }

    /// The bits of each lane, if `value` is a constant. A true lane of a mask is all ones.
    pub fn constant(&self, value: Value) -> Option<impl Fn(usize) -> u64 + use<>> {
        let (inst, ty) = self.values[value.0 as usize].clone();
        matches!(inst, Inst::Const(_) | Inst::Ramp(_) | Inst::LaneBit).then_some(move |lane: usize| match inst {
            Inst::Const(bits) if ty.elem == Type::Bool && ty.lanes > 1 => bits.wrapping_neg(),
            Inst::Const(bits) => bits,
            Inst::Ramp(step) => (step as u64).wrapping_mul(lane as u64),
            _ => 1 << lane,
        })
    }

    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.0 as usize]
    }
}
