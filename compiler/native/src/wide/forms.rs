//! The forms of an instruction: the kinds of its operands, its vector lengths, and its VEX and EVEX encodings.
//!
//! They are read from names such as `VEX_Vpinsrd_xmm_xmm_rm32_imm8`. `iced-x86` has a table of them, but building that
//! takes longer than several compilations. It numbers the forms of one opcode together: first VEX, then EVEX, each from
//! the shortest vector up.

use super::machine::{GENERAL, MASK};
use super::{XMM, YMM, ZMM};
use iced_x86::{Code, Mnemonic, OpKind, Register};
use regalloc2::PReg;
use smallvec::SmallVec;
use std::sync::{LazyLock, OnceLock};

/// The most numbers from a VEX form to its EVEX form.
const FAMILY: usize = 10;

/// What an operand is, if it is not in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Byte,
    Word,
    Double,
    Quad,
    /// A vector register, of this many bytes.
    Vector(usize),
    Mask,
    Immediate(OpKind),
}

impl Kind {
    /// The name of `reg` in an operand of this kind.
    pub fn register(self, reg: PReg) -> Register {
        let number = reg.hw_enc() as u32;
        match self {
            // The four high-byte registers are numbered in between.
            Kind::Byte => Register::AL + if number < 4 { number } else { number + 4 },
            Kind::Word => Register::AX + number,
            Kind::Double => Register::EAX + number,
            Kind::Vector(YMM) => Register::YMM0 + number,
            Kind::Vector(ZMM) => Register::ZMM0 + number,
            _ if reg.class() == GENERAL => Register::RAX + number,
            _ if reg.class() == MASK => Register::K0 + number,
            _ => Register::XMM0 + number,
        }
    }
}

pub struct Form {
    pub kinds: SmallVec<[Kind; 4]>,
    /// Whether it needs AVX-512.
    pub is_evex: bool,
    /// The bytes in its longest vector operand, or 0.
    pub length: usize,
    evex: OnceLock<Option<Code>>,
}

pub fn form(code: Code) -> &'static Form {
    static KNOWN: LazyLock<Vec<OnceLock<Box<Form>>>> =
        LazyLock::new(|| Code::values().map(|_| OnceLock::new()).collect());
    KNOWN[code as usize].get_or_init(|| {
        let name = format!("{code:?}");
        let parts = name.trim_start_matches("EVEX_").trim_start_matches("VEX_").split('_').skip(1);
        let operands = parts.filter(|part| !matches!(*part, "k1" | "k1z" | "er" | "sae"));
        let kinds = operands.map(|part| match part {
            "r8" | "rm8" => Kind::Byte,
            "r16" | "rm16" => Kind::Word,
            "r32" | "rm32" | "r32m8" | "r32m16" => Kind::Double,
            _ if part.starts_with("xmm") => Kind::Vector(XMM),
            _ if part.starts_with("ymm") => Kind::Vector(YMM),
            _ if part.starts_with("zmm") => Kind::Vector(ZMM),
            _ if part.starts_with('k') => Kind::Mask,
            "imm8" => Kind::Immediate(OpKind::Immediate8),
            "imm32" if name.contains("64") => Kind::Immediate(OpKind::Immediate32to64),
            "imm32" => Kind::Immediate(OpKind::Immediate32),
            "imm64" => Kind::Immediate(OpKind::Immediate64),
            _ => Kind::Quad,
        });
        let kinds: SmallVec<[Kind; 4]> = kinds.collect();
        let lengths = kinds.iter().map(|kind| if let Kind::Vector(bytes) = kind { *bytes } else { 0 });
        let length = lengths.max().unwrap_or(0);
        Box::new(Form { kinds, is_evex: name.starts_with("EVEX_"), length, evex: OnceLock::new() })
    })
}

/// The form that is `offset` numbers from `code`, if it is the same operation.
fn relative(code: Code, offset: isize, mnemonic: Mnemonic) -> Option<Code> {
    Code::try_from((code as usize).checked_add_signed(offset)?).ok().filter(|other| other.mnemonic() == mnemonic)
}

/// The same instruction in the encoding that takes a mask, and names the registers from 16 on. Those that give or take a
/// mask in a vector register have none.
pub fn evex(code: Code) -> Option<Code> {
    use Mnemonic::*;
    let own = form(code);
    *own.evex.get_or_init(|| {
        let mnemonic = match code.mnemonic() {
            Vpand => Vpandd,
            Vpandn => Vpandnd,
            Vpor => Vpord,
            Vpxor => Vpxord,
            Vroundps => Vrndscaleps,
            Vroundpd => Vrndscalepd,
            Vroundss => Vrndscaless,
            Vroundsd => Vrndscalesd,
            Vinserti128 => Vinserti32x4,
            Vextracti128 => Vextracti32x4,
            same => same,
        };
        let mut family = (0..=FAMILY as isize).filter_map(|offset| relative(code, offset, mnemonic));
        family.find(|&other| form(other).is_evex && form(other).kinds == own.kinds)
    })
}

/// `code` for vectors of `bytes`. An instruction on scalars or on 128 bits has no other length.
pub fn at_length(code: Code, bytes: usize) -> Code {
    let own = form(code).length;
    if own <= XMM || own == bytes {
        return code;
    }
    let from = if bytes == ZMM { evex(code) } else { Some(code) };
    let resized = from.and_then(|from| relative(from, bytes.ilog2() as isize - own.ilog2() as isize, from.mnemonic()));
    resized
        .filter(|&other| form(other).length == bytes)
        .unwrap_or_else(|| unreachable!("{code:?} has no form of {bytes} bytes"))
}
