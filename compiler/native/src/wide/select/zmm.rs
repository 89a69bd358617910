//! 512-bit instructions. They are selected as those of 256 bits are, and then translated here.
//!
//! Their values live in `zmm16` to `zmm31`, which no other instruction can name. A mask is a vector there too: `k1` only
//! carries it from one instruction to the next.

use super::{Selector, args};
use crate::ir::Value;
use crate::wide::machine::{Arg, Effect, GENERAL, VECTOR, ZMM};
use iced_x86::Code::{self, *};
use regalloc2::VReg;
use smallvec::SmallVec;

/// The truth table of `first ? second : third`.
const CHOICE: i32 = 0xca;

/// The same instruction on twice the lanes, if that has the same operands.
pub(super) fn doubled(code: Code) -> Option<Code> {
    Some(match code {
        VEX_Vmovups_ymm_ymmm256 => EVEX_Vmovups_zmm_k1z_zmmm512,
        VEX_Vmovups_ymmm256_ymm => EVEX_Vmovups_zmmm512_k1z_zmm,
        VEX_Vmovntps_m256_ymm => EVEX_Vmovntps_m512_zmm,
        VEX_Vbroadcastss_ymm_xmm | VEX_Vbroadcastss_ymm_m32 => EVEX_Vbroadcastss_zmm_k1z_xmmm32,
        VEX_Vbroadcastsd_ymm_xmm | VEX_Vbroadcastsd_ymm_m64 => EVEX_Vbroadcastsd_zmm_k1z_xmmm64,
        VEX_Vaddps_ymm_ymm_ymmm256 => EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vaddpd_ymm_ymm_ymmm256 => EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vsubps_ymm_ymm_ymmm256 => EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vsubpd_ymm_ymm_ymmm256 => EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vmulps_ymm_ymm_ymmm256 => EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vmulpd_ymm_ymm_ymmm256 => EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vdivps_ymm_ymm_ymmm256 => EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vdivpd_ymm_ymm_ymmm256 => EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmadd132ps_ymm_ymm_ymmm256 => EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmadd132pd_ymm_ymm_ymmm256 => EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmadd213ps_ymm_ymm_ymmm256 => EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmadd213pd_ymm_ymm_ymmm256 => EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vfmadd231ps_ymm_ymm_ymmm256 => EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        VEX_Vfmadd231pd_ymm_ymm_ymmm256 => EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        VEX_Vminps_ymm_ymm_ymmm256 => EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vminpd_ymm_ymm_ymmm256 => EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vmaxps_ymm_ymm_ymmm256 => EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae,
        VEX_Vmaxpd_ymm_ymm_ymmm256 => EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
        VEX_Vsqrtps_ymm_ymmm256 => EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er,
        VEX_Vsqrtpd_ymm_ymmm256 => EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
        VEX_Vroundps_ymm_ymmm256_imm8 => EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
        VEX_Vroundpd_ymm_ymmm256_imm8 => EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
        VEX_Vpand_ymm_ymm_ymmm256 | VEX_Vandps_ymm_ymm_ymmm256 => EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpxor_ymm_ymm_ymmm256 | VEX_Vxorps_ymm_ymm_ymmm256 => EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpor_ymm_ymm_ymmm256 => EVEX_Vpord_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpandn_ymm_ymm_ymmm256 => EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpaddd_ymm_ymm_ymmm256 => EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpaddq_ymm_ymm_ymmm256 => EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsubd_ymm_ymm_ymmm256 => EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsubq_ymm_ymm_ymmm256 => EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpmulld_ymm_ymm_ymmm256 => EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmuldq_ymm_ymm_ymmm256 => EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpmuludq_ymm_ymm_ymmm256 => EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpminsd_ymm_ymm_ymmm256 => EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpminud_ymm_ymm_ymmm256 => EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmaxsd_ymm_ymm_ymmm256 => EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpmaxud_ymm_ymm_ymmm256 => EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsllvd_ymm_ymm_ymmm256 => EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsllvq_ymm_ymm_ymmm256 => EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsrlvd_ymm_ymm_ymmm256 => EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpsrlvq_ymm_ymm_ymmm256 => EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64,
        VEX_Vpsravd_ymm_ymm_ymmm256 => EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32,
        VEX_Vpslld_ymm_ymm_imm8 => EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpslld_ymm_ymm_xmmm128 => EVEX_Vpslld_zmm_k1z_zmm_xmmm128,
        VEX_Vpsllq_ymm_ymm_imm8 => EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8,
        VEX_Vpsllq_ymm_ymm_xmmm128 => EVEX_Vpsllq_zmm_k1z_zmm_xmmm128,
        VEX_Vpsrld_ymm_ymm_imm8 => EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsrld_ymm_ymm_xmmm128 => EVEX_Vpsrld_zmm_k1z_zmm_xmmm128,
        VEX_Vpsrlq_ymm_ymm_imm8 => EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8,
        VEX_Vpsrlq_ymm_ymm_xmmm128 => EVEX_Vpsrlq_zmm_k1z_zmm_xmmm128,
        VEX_Vpsrad_ymm_ymm_imm8 => EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8,
        VEX_Vpsrad_ymm_ymm_xmmm128 => EVEX_Vpsrad_zmm_k1z_zmm_xmmm128,
        VEX_Vpabsd_ymm_ymmm256 => EVEX_Vpabsd_zmm_k1z_zmmm512b32,
        VEX_Vcvtdq2ps_ymm_ymmm256 => EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er,
        VEX_Vcvttps2dq_ymm_ymmm256 => EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae,
        VEX_Vcvtdq2pd_ymm_xmmm128 => EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er,
        VEX_Vcvtps2pd_ymm_xmmm128 => EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
        VEX_Vcvtph2ps_ymm_xmmm128 => EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae,
        VEX_Vpmovzxwd_ymm_xmmm128 => EVEX_Vpmovzxwd_zmm_k1z_ymmm256,
        VEX_Vpmovsxwd_ymm_xmmm128 => EVEX_Vpmovsxwd_zmm_k1z_ymmm256,
        VEX_Vpmovzxdq_ymm_xmmm128 => EVEX_Vpmovzxdq_zmm_k1z_ymmm256,
        VEX_Vpmovsxdq_ymm_xmmm128 => EVEX_Vpmovsxdq_zmm_k1z_ymmm256,
        _ => return None,
    })
}

/// A comparison into `k1`, which a selection repeats rather than read the mask from a vector.
#[derive(Clone)]
pub(super) struct Comparison {
    code: Code,
    args: SmallVec<[Arg; 4]>,
    /// Whether its lanes have 8 bytes, and not 4.
    long: bool,
    epoch: u32,
}

impl Selector<'_> {
    /// What `select` gives, with vectors in registers of 512 bits or of 256.
    pub(super) fn with_zmm<R>(&mut self, zmm: bool, select: impl FnOnce(&mut Self) -> R) -> R {
        let before = std::mem::replace(&mut self.zmm, zmm);
        let result = select(self);
        self.zmm = before;
        result
    }

    /// A part of a vector that was computed in the other kind of register.
    pub(super) fn crossed(&mut self, value: Value, part: usize) -> VReg {
        if let Some(&known) = self.crossings.get(&(value, part)) {
            return known;
        }
        let own = self.known[value.0 as usize].parts.clone();
        let reg = match (self.zmm, part % 2) {
            (true, _) => {
                self.define(ZMM, EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8, args![own[2 * part], own[2 * part + 1], 1])
            }
            (false, 0) => self.define(VECTOR, EVEX_Vmovups_ymm_k1z_ymmm256, args![own[part / 2]]),
            (false, _) => self.define(VECTOR, EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8, args![own[part / 2], 1]),
        };
        *self.crossings.entry((value, part)).or_insert(reg)
    }

    /// The instructions in place of `code`, if it makes or takes a mask.
    pub(super) fn through_mask(&mut self, code: Code, sources: &[Arg]) -> Option<VReg> {
        let (code, long, predicate) = match code {
            VEX_Vcmpps_ymm_ymm_ymmm256_imm8 => (EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, false, None),
            VEX_Vcmppd_ymm_ymm_ymmm256_imm8 => (EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae, true, None),
            VEX_Vpcmpeqd_ymm_ymm_ymmm256 => (EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, false, Some(0)),
            VEX_Vpcmpeqq_ymm_ymm_ymmm256 => (EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8, true, Some(0)),
            VEX_Vpcmpgtd_ymm_ymm_ymmm256 => (EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, false, Some(6)),
            VEX_Vpcmpgtq_ymm_ymm_ymmm256 => (EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8, true, Some(6)),
            VEX_Vblendvps_ymm_ymm_ymmm256_ymm | VEX_Vpblendvb_ymm_ymm_ymmm256_ymm => {
                return Some(self.blend_by_vector(sources));
            }
            // Only the sign of each lane counts.
            VEX_Vblendvpd_ymm_ymm_ymmm256_ymm => {
                self.emit(EVEX_Vpmovq2m_kr_zmm, Effect::SetsFlags, &[Arg::Mask, sources[2]]);
                return Some(self.blend_by_mask(true, sources));
            }
            _ => return None,
        };
        let args = [Arg::Mask].into_iter().chain(sources.iter().copied()).chain(predicate.map(Arg::from)).collect();
        let comparison = Comparison { code, args, long, epoch: self.epoch };
        self.emit(code, Effect::SetsFlags, &comparison.args);
        let mask = self.fresh(ZMM);
        let expand = if long { EVEX_Vpmovm2q_zmm_kr } else { EVEX_Vpmovm2d_zmm_kr };
        self.emit(expand, Effect::ReadsFlags, &[Arg::Def(mask), Arg::Mask]);
        self.comparisons.insert(mask, comparison);
        Some(mask)
    }

    /// The second of `sources` where the third, a mask, is true, else the first.
    fn blend_by_vector(&mut self, sources: &[Arg]) -> VReg {
        let mask = self.loaded(sources[2]);
        match self.comparisons.get(&mask).filter(|known| known.epoch == self.epoch).cloned() {
            Some(Comparison { code, args, long, .. }) => {
                self.emit(code, Effect::SetsFlags, &args);
                self.blend_by_mask(long, sources)
            }
            None => {
                let if_true = self.loaded(sources[1]);
                self.update(EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8, mask, args![if_true, sources[0], CHOICE])
            }
        }
    }

    fn blend_by_mask(&mut self, long: bool, sources: &[Arg]) -> VReg {
        let code = if long { EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64 } else { EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32 };
        let result = self.fresh(ZMM);
        self.emit(code, Effect::ReadsFlags, &[Arg::Def(result), sources[0], sources[1], Arg::Masked]);
        result
    }

    /// A word that is zero only if all of `mask` is.
    pub(super) fn nonzero_lanes(&mut self, mask: VReg) -> VReg {
        self.emit(EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, Effect::SetsFlags, &[Arg::Mask, mask.into(), mask.into()]);
        let set = self.fresh(GENERAL);
        self.emit(VEX_Kmovw_r32_kr, Effect::ReadsFlags, &[Arg::Def(set), Arg::Mask]);
        set
    }
}
