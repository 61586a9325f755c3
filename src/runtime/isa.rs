//! The instruction sets that kernels are generated for.

/// Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    Sse41,
    /// With FMA, F16C and BMI2.
    Avx2,
    /// F, BW, DQ and VL.
    Avx512,
    Avx512Vnni,
    Avx512Bf16,
}

impl Isa {
    pub const ALL: [Self; 5] = [Self::Sse41, Self::Avx2, Self::Avx512, Self::Avx512Vnni, Self::Avx512Bf16];

    /// 32-bit lanes in the widest vector.
    pub const fn lanes(self) -> usize {
        match self {
            Self::Sse41 => 4,
            Self::Avx2 => 8,
            _ => 16,
        }
    }

    /// Vector registers.
    pub const fn registers(self) -> usize {
        match self {
            Self::Sse41 | Self::Avx2 => 16,
            _ => 32,
        }
    }
}
