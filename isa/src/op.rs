//! The table of register-to-register instructions. The parser, printer, encoder, verifier and reference follow it.

use crate::{Scalar, Type};
use serde::{Deserialize, Serialize};

/// How an instruction's result and sources are typed. `T` is the instruction's *operand type*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `T <- T`
    Unary,
    /// `T <- T, T`
    Binary,
    /// `T <- T, T, T`
    Ternary,
    /// `bool <- T, T`
    Compare,
    /// `T <- bool, T, T`
    Select,
    /// `U <- T`, where the suffix names `U`.
    Convert,
}

impl Form {
    /// The number of sources.
    pub const fn arity(self) -> usize {
        match self {
            Form::Unary | Form::Convert => 1,
            Form::Binary | Form::Compare => 2,
            Form::Ternary | Form::Select => 3,
        }
    }
}

/// The operand types that an instruction takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Types {
    /// Every type.
    Any,
    /// Every type but `bool`.
    Sized,
    /// Integers, `f32`, `f64` and `bool`.
    Ordered,
    /// Integers, `f32` and `f64`.
    Number,
    /// `f32` and `f64`.
    Float,
    /// Integers.
    Integer,
    /// Integers and `bool`.
    Logical,
}

impl Types {
    /// Whether `ty` is one of these.
    pub const fn contains(self, ty: Type) -> bool {
        match self {
            Types::Any => true,
            Types::Sized => !matches!(ty, Type::Bool),
            Types::Ordered => !ty.is_half(),
            Types::Number => ty.is_integer() || ty.is_float(),
            Types::Float => ty.is_float(),
            Types::Integer => ty.is_integer(),
            Types::Logical => ty.is_integer() || matches!(ty, Type::Bool),
        }
    }

    /// These types in words, for messages and the reference.
    pub const fn describe(self) -> &'static str {
        match self {
            Types::Any => "any type",
            Types::Sized => "any type but bool",
            Types::Ordered => "integers, f32, f64 or bool",
            Types::Number => "integers, f32 or f64",
            Types::Float => "f32 or f64",
            Types::Integer => "integers",
            Types::Logical => "integers or bool",
        }
    }
}

/// One row of the instruction table.
#[derive(Debug)]
pub struct OpInfo {
    /// The code in the binary form. Never reused or changed.
    pub code: u8,
    /// The spelling in text, upper case.
    pub mnemonic: &'static str,
    /// How the result and sources are typed.
    pub form: Form,
    /// The operand types allowed.
    pub types: Types,
    /// The meaning, over sources `a`, `b` and `c`.
    pub doc: &'static str,
}

macro_rules! instructions {
    ($($code:literal $name:ident $mnemonic:literal $form:ident $types:ident $doc:literal)*) => {
        /// An instruction that computes a register from registers and literals.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Op {
            $(#[doc = $doc] $name,)*
        }

        impl Op {
            /// Every instruction, in table order.
            pub const ALL: &[Op] = &[$(Op::$name),*];

            /// This instruction's row.
            pub const fn info(self) -> &'static OpInfo {
                match self {
                    $(Op::$name => &OpInfo {
                        code: $code,
                        mnemonic: $mnemonic,
                        form: Form::$form,
                        types: Types::$types,
                        doc: $doc,
                    },)*
                }
            }
        }
    };
}

/// Codes from here up belong to the math instructions.
const FIRST_MATH_CODE: u8 = 128;

instructions! {
    0   Mov      "MOV"      Unary   Any     "`a`"
    1   Cvt      "CVT"      Convert Any     "`a` converted to the suffix's type"
    2   Bitcast  "BITCAST"  Convert Sized   "the bits of `a` as the suffix's type, which has the same width"
    3   Add      "ADD"      Binary  Number  "`a + b`"
    4   Sub      "SUB"      Binary  Number  "`a - b`"
    5   Mul      "MUL"      Binary  Number  "`a * b`"
    6   Div      "DIV"      Binary  Number  "`a / b`; integers round down, and give 0 if `b` is 0"
    7   Rem      "REM"      Binary  Number  "the remainder with the sign of `b`; integers give 0 if `b` is 0"
    8   Min      "MIN"      Binary  Number  "the lesser; NaN if either is NaN, and -0 is below +0"
    9   Max      "MAX"      Binary  Number  "the greater; NaN if either is NaN, and +0 is above -0"
    10  Neg      "NEG"      Unary   Number  "`-a`"
    11  Abs      "ABS"      Unary   Number  "the magnitude of `a`; the least signed integer stays as it is"
    12  Fma      "FMA"      Ternary Number  "`a * b + c`, rounded once"
    13  Sqrt     "SQRT"     Unary   Float   "the square root, correctly rounded"
    14  Floor    "FLOOR"    Unary   Float   "`a` rounded down"
    15  Ceil     "CEIL"     Unary   Float   "`a` rounded up"
    16  Round    "ROUND"    Unary   Float   "`a` rounded to the nearest whole number, ties to even"
    17  Trunc    "TRUNC"    Unary   Float   "`a` rounded toward zero"
    18  Copysign "COPYSIGN" Binary  Float   "the magnitude of `a` with the sign of `b`"
    19  And      "AND"      Binary  Logical "bitwise and"
    20  Or       "OR"       Binary  Logical "bitwise or"
    21  Xor      "XOR"      Binary  Logical "bitwise exclusive or"
    22  Not      "NOT"      Unary   Logical "bitwise complement"
    23  Shl      "SHL"      Binary  Integer "`a << b`; 0 if `b` is outside the type's width"
    24  Shr      "SHR"      Binary  Integer "`a >> b`, filled with the sign if signed; all fill if `b` is outside the width"
    25  Mulhi    "MULHI"    Binary  Integer "the upper half of the double-width product"
    26  Popcnt   "POPCNT"   Unary   Integer "the number of set bits"
    27  Clz      "CLZ"      Unary   Integer "the number of leading zero bits"
    28  Eq       "SET.EQ"   Compare Ordered "`a == b`"
    29  Ne       "SET.NE"   Compare Ordered "`a != b`; true if either is NaN"
    30  Lt       "SET.LT"   Compare Ordered "`a < b`"
    31  Le       "SET.LE"   Compare Ordered "`a <= b`"
    32  Gt       "SET.GT"   Compare Ordered "`a > b`"
    33  Ge       "SET.GE"   Compare Ordered "`a >= b`"
    34  Sel      "SEL"      Select  Any     "`b` if `a` is true, else `c`"
    35  FitsAdd  "FITS.ADD" Compare Integer "whether `a + b` fits the type, and so does not wrap"
    36  FitsSub  "FITS.SUB" Compare Integer "whether `a - b` fits the type"
    37  FitsMul  "FITS.MUL" Compare Integer "whether `a * b` fits the type"
    128 Exp      "EXP"      Unary   Float   "e to the power `a`"
    129 Exp2     "EXP2"     Unary   Float   "2 to the power `a`"
    130 Expm1    "EXPM1"    Unary   Float   "`exp(a) - 1`, accurate near 0"
    131 Log      "LOG"      Unary   Float   "the natural logarithm"
    132 Log2     "LOG2"     Unary   Float   "the logarithm to base 2"
    133 Log10    "LOG10"    Unary   Float   "the logarithm to base 10"
    134 Log1p    "LOG1P"    Unary   Float   "`log(1 + a)`, accurate near 0"
    135 Pow      "POW"      Binary  Float   "`a` to the power `b`"
    136 Rsqrt    "RSQRT"    Unary   Float   "`1 / sqrt(a)`"
    137 Sin      "SIN"      Unary   Float   "the sine of `a` radians"
    138 Cos      "COS"      Unary   Float   "the cosine of `a` radians"
    139 Tan      "TAN"      Unary   Float   "the tangent of `a` radians"
    140 Asin     "ASIN"     Unary   Float   "the inverse sine"
    141 Acos     "ACOS"     Unary   Float   "the inverse cosine"
    142 Atan2    "ATAN2"    Binary  Float   "the angle of the point `(b, a)`"
    143 Tanh     "TANH"     Unary   Float   "the hyperbolic tangent"
    144 Sigmoid  "SIGMOID"  Unary   Float   "`1 / (1 + exp(-a))`"
    145 Erf      "ERF"      Unary   Float   "the error function"
    146 Erfc     "ERFC"     Unary   Float   "`1 - erf(a)`, accurate for large `a`"
}

impl Op {
    /// The instruction with this binary code.
    pub fn from_code(code: u8) -> Option<Op> {
        Op::ALL.iter().copied().find(|op| op.info().code == code)
    }

    /// Whether the instruction is defined by a [recipe](crate::math) of basic ones.
    pub const fn is_math(self) -> bool {
        self.info().code >= FIRST_MATH_CODE
    }

    /// The result type for these source types. `target` is the suffix of a conversion, and is otherwise unused.
    ///
    /// # Errors
    /// Says which typing rule the sources break.
    pub fn result_type(self, sources: &[Type], target: Type) -> Result<Type, String> {
        let OpInfo { mnemonic, form, types, .. } = *self.info();
        if sources.len() != form.arity() {
            return Err(format!("{mnemonic} takes {} source(s), not {}", form.arity(), sources.len()));
        }
        let data = match (form, sources[0]) {
            (Form::Select, Type::Bool) => &sources[1..],
            (Form::Select, other) => return Err(format!("the condition of {mnemonic} must be bool, not {other}")),
            _ => sources,
        };
        let ty = data[0];
        if let Some(other) = data.iter().find(|&&other| other != ty) {
            return Err(format!("{mnemonic} mixes {ty} and {other}; convert one with CVT"));
        }
        let result = if form == Form::Convert { target } else { ty };
        if let Some(wrong) = [ty, result].into_iter().find(|&ty| !types.contains(ty)) {
            return Err(format!("{mnemonic} takes {}, not {wrong}", types.describe()));
        }
        if self == Op::Bitcast && ty.bits() != target.bits() {
            return Err(format!("{mnemonic} needs equal widths, but {ty} and {target} differ"));
        }
        Ok(if form == Form::Compare { Type::Bool } else { result })
    }
}

/// The operator of a `RED`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum RedOp {
    Add,
    Mul,
    Min,
    Max,
    And,
    Or,
    Xor,
}

impl RedOp {
    /// Every operator. The binary form stores the code of its [`op`](Self::op).
    pub const ALL: [RedOp; 7] = [RedOp::Add, RedOp::Mul, RedOp::Min, RedOp::Max, RedOp::And, RedOp::Or, RedOp::Xor];

    /// The plain instruction, which also gives the spelling and the types allowed.
    pub const fn op(self) -> Op {
        [Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor][self as usize]
    }

    /// The value that changes nothing when folded in.
    pub fn identity(self, ty: Type) -> Scalar {
        let (float, integer) = match (self, ty.limits().unwrap_or_default()) {
            (RedOp::Add | RedOp::Or | RedOp::Xor, _) => (-0.0, 0),
            (RedOp::Mul, _) => (1.0, 1),
            (RedOp::Min, (_, greatest)) => (f64::INFINITY, greatest),
            (RedOp::Max, (least, _)) => (f64::NEG_INFINITY, least),
            (RedOp::And, _) => (0.0, -1),
        };
        if ty.is_float() { Scalar::from_f64(ty, float) } else { Scalar::from_bits(ty, integer as u64) }
    }

    /// Whether the order of folding can change the result, so that the specified order must be kept.
    pub const fn is_ordered(self, ty: Type) -> bool {
        ty.is_float() && matches!(self, RedOp::Add | RedOp::Mul)
    }
}
