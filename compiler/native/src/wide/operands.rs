//! The kinds of an instruction's operands, read from its name, as in `VEX_Vpinsrd_xmm_xmm_rm32_imm8`.
//!
//! `iced-x86` has a table of them, but building that takes longer than several compilations.

use super::machine::GENERAL;
use iced_x86::{Code, OpKind, Register};
use regalloc2::PReg;
use std::sync::{LazyLock, OnceLock};

/// What an operand is, if it is not in memory.
#[derive(Clone, Copy)]
pub enum Kind {
    Byte,
    Word,
    Double,
    /// A whole integer register, or the low half of a vector register.
    Plain,
    Wide,
    Widest,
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
            Kind::Wide => Register::YMM0 + number,
            Kind::Widest => Register::ZMM0 + number,
            Kind::Plain if reg.class() != GENERAL => Register::XMM0 + number,
            _ => Register::RAX + number,
        }
    }
}

pub fn kinds(code: Code) -> [Kind; 4] {
    static KNOWN: LazyLock<Vec<OnceLock<[Kind; 4]>>> =
        LazyLock::new(|| Code::values().map(|_| OnceLock::new()).collect());
    *KNOWN[code as usize].get_or_init(|| {
        let name = format!("{code:?}");
        let parts = name.trim_start_matches("EVEX_").trim_start_matches("VEX_").split('_').skip(1);
        let mut parts = parts.filter(|part| !part.starts_with("k1"));
        std::array::from_fn(|_| match parts.next().unwrap_or_default() {
            "r8" | "rm8" => Kind::Byte,
            "r16" | "rm16" => Kind::Word,
            "r32" | "rm32" | "r32m8" | "r32m16" => Kind::Double,
            name if name.starts_with("ymm") => Kind::Wide,
            name if name.starts_with("zmm") => Kind::Widest,
            "imm8" => Kind::Immediate(OpKind::Immediate8),
            "imm32" if name.contains("64") => Kind::Immediate(OpKind::Immediate32to64),
            "imm32" => Kind::Immediate(OpKind::Immediate32),
            "imm64" => Kind::Immediate(OpKind::Immediate64),
            _ => Kind::Plain,
        })
    })
}
