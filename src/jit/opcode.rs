//! Vector instructions in their SSE, AVX and AVX-512 encodings.

use iced_x86::Code::{self, *};

use crate::runtime::Isa;

/// The 128-bit form of an instruction in each encoding. iced-x86 numbers the wider forms right after it.
#[derive(Clone, Copy)]
pub(super) struct Opcode {
    sse: usize,
    avx: usize,
    avx512: usize,
}

impl Opcode {
    const fn new(sse: Code, avx: Code, avx512: Code) -> Self {
        Self { sse: sse as usize, avx: avx as usize, avx512: avx512 as usize }
    }

    /// An instruction whose six forms are numbered in a row.
    const fn all(sse: Code) -> Self {
        Self { sse: sse as usize, avx: sse as usize + 1, avx512: sse as usize + 3 }
    }

    /// An instruction with only 128-bit forms, numbered in a row.
    const fn narrow(sse: Code) -> Self {
        Self { sse: sse as usize, avx: sse as usize + 1, avx512: sse as usize + 2 }
    }

    const fn from_avx(avx: Code) -> Self {
        Self { sse: INVALID as usize, avx: avx as usize, avx512: avx as usize + 2 }
    }

    /// The AVX forms for doubles come between those of a fused multiply-add.
    const fn fused(avx: Code) -> Self {
        Self { avx512: avx as usize + 4, ..Self::from_avx(avx) }
    }

    const fn avx512(code: Code) -> Self {
        Self::new(INVALID, INVALID, code)
    }

    pub fn code(self, isa: Isa, lanes: usize) -> Code {
        let narrowest = match isa {
            Isa::Sse41 => self.sse,
            Isa::Avx2 => self.avx,
            _ => self.avx512,
        };
        let form = |number| Code::try_from(number).unwrap_or(INVALID);
        let code = form(narrowest + lanes / 8);
        // The encoder refuses `INVALID`, so a form that does not exist cannot pass for its neighbour.
        if code.mnemonic() == form(narrowest).mnemonic() { code } else { INVALID }
    }
}

pub(super) const COPY: Opcode = Opcode::all(Movaps_xmm_xmmm128);
pub(super) const LOAD: Opcode = Opcode::all(Movups_xmm_xmmm128);
pub(super) const STORE: Opcode = Opcode::all(Movups_xmmm128_xmm);
pub(super) const STORE_STREAMING: Opcode = Opcode::all(Movntps_m128_xmm);
pub(super) const LOAD_BYTES: Opcode = Opcode::avx512(EVEX_Vmovdqu8_xmm_k1z_xmmm128);
pub(super) const STORE_BYTES: Opcode = Opcode::avx512(EVEX_Vmovdqu8_xmmm128_k1z_xmm);
pub(super) const LOAD_MASKED: Opcode = Opcode::new(INVALID, VEX_Vmaskmovps_xmm_xmm_m128, INVALID);
pub(super) const LOAD_32: Opcode = Opcode::new(Movd_xmm_rm32, VEX_Vmovd_xmm_rm32, EVEX_Vmovd_xmm_rm32);
pub(super) const LOAD_64: Opcode = Opcode::narrow(Movq_xmm_xmmm64);
pub(super) const STORE_32: Opcode = Opcode::new(Movss_xmmm32_xmm, VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm);
pub(super) const STORE_64: Opcode = Opcode::narrow(Movq_xmmm64_xmm);
pub(super) const INSERT_8: Opcode =
    Opcode::new(Pinsrb_xmm_r32m8_imm8, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8);
pub(super) const INSERT_16: Opcode =
    Opcode::new(Pinsrw_xmm_r32m16_imm8, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8);
pub(super) const INSERT_32: Opcode =
    Opcode::new(Pinsrd_xmm_rm32_imm8, VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8);
pub(super) const INSERT_64: Opcode =
    Opcode::new(Pinsrq_xmm_rm64_imm8, VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8);
pub(super) const EXTRACT_8: Opcode =
    Opcode::new(Pextrb_r32m8_xmm_imm8, VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8);
pub(super) const EXTRACT_16: Opcode =
    Opcode::new(Pextrw_r32m16_xmm_imm8, VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8);
pub(super) const EXTRACT_32: Opcode =
    Opcode::new(Pextrd_rm32_xmm_imm8, VEX_Vpextrd_rm32_xmm_imm8, EVEX_Vpextrd_rm32_xmm_imm8);
pub(super) const EXTRACT_64: Opcode =
    Opcode::new(Pextrq_rm64_xmm_imm8, VEX_Vpextrq_rm64_xmm_imm8, EVEX_Vpextrq_rm64_xmm_imm8);
pub(super) const BROADCAST_16: Opcode = Opcode::from_avx(VEX_Vpbroadcastw_xmm_xmmm16);
pub(super) const BROADCAST_32: Opcode = Opcode::from_avx(VEX_Vbroadcastss_xmm_m32);
pub(super) const BROADCAST_LANE: Opcode = Opcode::from_avx(VEX_Vpbroadcastd_xmm_xmmm32);

pub(super) const ADD: Opcode = Opcode::all(Addps_xmm_xmmm128);
pub(super) const SUBTRACT: Opcode = Opcode::all(Subps_xmm_xmmm128);
pub(super) const MULTIPLY: Opcode = Opcode::all(Mulps_xmm_xmmm128);
pub(super) const DIVIDE: Opcode = Opcode::all(Divps_xmm_xmmm128);
pub(super) const MAXIMUM: Opcode = Opcode::all(Maxps_xmm_xmmm128);
pub(super) const MINIMUM: Opcode = Opcode::all(Minps_xmm_xmmm128);
pub(super) const SQUARE_ROOT: Opcode = Opcode::all(Sqrtps_xmm_xmmm128);
pub(super) const ESTIMATE_INVERSE_ROOT: Opcode =
    Opcode::new(Rsqrtps_xmm_xmmm128, VEX_Vrsqrtps_xmm_xmmm128, EVEX_Vrsqrt14ps_xmm_k1z_xmmm128b32);
pub(super) const ROUND: Opcode =
    Opcode::new(Roundps_xmm_xmmm128_imm8, VEX_Vroundps_xmm_xmmm128_imm8, EVEX_Vrndscaleps_xmm_k1z_xmmm128b32_imm8);
pub(super) const MULTIPLY_ADD_213: Opcode = Opcode::fused(VEX_Vfmadd213ps_xmm_xmm_xmmm128);
pub(super) const MULTIPLY_ADD_132: Opcode = Opcode::fused(VEX_Vfmadd132ps_xmm_xmm_xmmm128);
pub(super) const MULTIPLY_ADD_231: Opcode = Opcode::fused(VEX_Vfmadd231ps_xmm_xmm_xmmm128);
pub(super) const MULTIPLY_SUBTRACT_231: Opcode = Opcode::fused(VEX_Vfnmadd231ps_xmm_xmm_xmmm128);
pub(super) const COMPARE: Opcode = Opcode::all(Cmpps_xmm_xmmm128_imm8);
pub(super) const BLEND: Opcode =
    Opcode::new(INVALID, VEX_Vblendvps_xmm_xmm_xmmm128_xmm, EVEX_Vblendmps_xmm_k1z_xmm_xmmm128b32);

pub(super) const AND: Opcode = Opcode::all(Andps_xmm_xmmm128);
pub(super) const AND_NOT: Opcode = Opcode::all(Andnps_xmm_xmmm128);
pub(super) const OR: Opcode = Opcode::all(Orps_xmm_xmmm128);
pub(super) const XOR: Opcode = Opcode::all(Xorps_xmm_xmmm128);

pub(super) const INTEGER_ADD: Opcode = Opcode::all(Paddd_xmm_xmmm128);
pub(super) const BYTES_ADD: Opcode = Opcode::all(Paddb_xmm_xmmm128);
pub(super) const COUNT_BITS: Opcode = Opcode::avx512(EVEX_Vpopcntd_xmm_k1z_xmmm128b32);
pub(super) const INTEGER_SUBTRACT: Opcode = Opcode::all(Psubd_xmm_xmmm128);
pub(super) const INTEGER_MULTIPLY: Opcode = Opcode::all(Pmulld_xmm_xmmm128);
pub(super) const WIDE_MULTIPLY: Opcode = Opcode::all(Pmuludq_xmm_xmmm128);
pub(super) const INTEGER_MAXIMUM: Opcode = Opcode::all(Pmaxsd_xmm_xmmm128);
pub(super) const S8_MAXIMUM: Opcode = Opcode::all(Pmaxsb_xmm_xmmm128);
pub(super) const U8_MAXIMUM: Opcode = Opcode::all(Pmaxub_xmm_xmmm128);
pub(super) const INTEGER_MINIMUM: Opcode = Opcode::all(Pminsd_xmm_xmmm128);
pub(super) const INTEGER_EQUAL: Opcode = Opcode::all(Pcmpeqd_xmm_xmmm128);
pub(super) const INTEGER_GREATER: Opcode = Opcode::all(Pcmpgtd_xmm_xmmm128);
pub(super) const SHIFT_LEFT: Opcode = Opcode::all(Pslld_xmm_imm8);
pub(super) const SHIFT_RIGHT: Opcode = Opcode::all(Psrld_xmm_imm8);
pub(super) const SHIFT_RIGHT_SIGNED: Opcode = Opcode::all(Psrad_xmm_imm8);
pub(super) const HALVES_SHIFT_LEFT: Opcode = Opcode::all(Psllw_xmm_imm8);
pub(super) const HALVES_SHIFT_RIGHT_SIGNED: Opcode = Opcode::all(Psraw_xmm_imm8);
pub(super) const MULTIPLY_PAIRS: Opcode = Opcode::all(Pmaddwd_xmm_xmmm128);
pub(super) const MULTIPLY_BYTE_PAIRS: Opcode = Opcode::all(Pmaddubsw_xmm_xmmm128);
pub(super) const DOT_PAIRS: Opcode = Opcode::avx512(EVEX_Vpdpwssd_xmm_k1z_xmm_xmmm128b32);
pub(super) const DOT_QUADS: Opcode = Opcode::avx512(EVEX_Vpdpbusd_xmm_k1z_xmm_xmmm128b32);
pub(super) const DOT_BF16: Opcode = Opcode::avx512(EVEX_Vdpbf16ps_xmm_k1z_xmm_xmmm128b32);

pub(super) const TO_INTEGER: Opcode = Opcode::all(Cvtps2dq_xmm_xmmm128);
pub(super) const TO_UNSIGNED: Opcode = Opcode::avx512(EVEX_Vcvtps2udq_xmm_k1z_xmmm128b32);
pub(super) const TO_FLOAT: Opcode = Opcode::all(Cvtdq2ps_xmm_xmmm128);
pub(super) const FROM_F16: Opcode = Opcode::from_avx(VEX_Vcvtph2ps_xmm_xmmm64);
pub(super) const TO_F16: Opcode = Opcode::from_avx(VEX_Vcvtps2ph_xmmm64_xmm_imm8);
pub(super) const TO_BF16: Opcode = Opcode::avx512(EVEX_Vcvtneps2bf16_xmm_k1z_xmmm128b32);
pub(super) const FROM_U8: Opcode = Opcode::all(Pmovzxbd_xmm_xmmm32);
pub(super) const FROM_S8: Opcode = Opcode::all(Pmovsxbd_xmm_xmmm32);
pub(super) const FROM_U16: Opcode = Opcode::all(Pmovzxwd_xmm_xmmm64);
pub(super) const FROM_S16: Opcode = Opcode::all(Pmovsxwd_xmm_xmmm64);
pub(super) const HALVES_FROM_S8: Opcode = Opcode::all(Pmovsxbw_xmm_xmmm64);
pub(super) const PACK_TO_S16: Opcode = Opcode::all(Packssdw_xmm_xmmm128);
pub(super) const PACK_TO_U16: Opcode = Opcode::all(Packusdw_xmm_xmmm128);
pub(super) const PACK_TO_S8: Opcode = Opcode::all(Packsswb_xmm_xmmm128);
pub(super) const PACK_TO_U8: Opcode = Opcode::all(Packuswb_xmm_xmmm128);
pub(super) const NARROW_TO_16: Opcode = Opcode::avx512(EVEX_Vpmovdw_xmmm64_k1z_xmm);
pub(super) const NARROW_TO_S8: Opcode = Opcode::avx512(EVEX_Vpmovsdb_xmmm32_k1z_xmm);
pub(super) const NARROW_TO_U8: Opcode = Opcode::avx512(EVEX_Vpmovusdb_xmmm32_k1z_xmm);

pub(super) const SHUFFLE: Opcode = Opcode::all(Shufps_xmm_xmmm128_imm8);
pub(super) const SHUFFLE_ONE: Opcode = Opcode::all(Pshufd_xmm_xmmm128_imm8);
pub(super) const SHUFFLE_BYTES: Opcode = Opcode::all(Pshufb_xmm_xmmm128);
pub(super) const ZIP_LOW: Opcode = Opcode::all(Unpcklps_xmm_xmmm128);
pub(super) const ZIP_HIGH: Opcode = Opcode::all(Unpckhps_xmm_xmmm128);
pub(super) const ZIP_LOW_BYTES: Opcode = Opcode::all(Punpcklbw_xmm_xmmm128);
pub(super) const ZIP_HIGH_BYTES: Opcode = Opcode::all(Punpckhbw_xmm_xmmm128);
pub(super) const ZIP_LOW_HALVES: Opcode = Opcode::all(Punpcklwd_xmm_xmmm128);
pub(super) const ZIP_HIGH_HALVES: Opcode = Opcode::all(Punpckhwd_xmm_xmmm128);
