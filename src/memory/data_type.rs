//! The types of a tensor's elements.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DataType {
    #[default]
    Undefined,
    F64,
    F32,
    F16,
    Bf16,
    F8E5M2,
    F8E4M3,
    /// A power of two, for scales.
    E8M0,
    F4E2M1,
    F4E3M0,
    S64,
    S32,
    /// Only kernels use it, for int8 products without VNNI.
    S16,
    S8,
    U8,
    S4,
    U4,
}

impl DataType {
    pub const fn bits(self) -> usize {
        match self {
            Self::Undefined => 0,
            Self::F64 | Self::S64 => 64,
            Self::F32 | Self::S32 => 32,
            Self::F16 | Self::Bf16 | Self::S16 => 16,
            Self::F8E5M2 | Self::F8E4M3 | Self::E8M0 | Self::S8 | Self::U8 => 8,
            Self::F4E2M1 | Self::F4E3M0 | Self::S4 | Self::U4 => 4,
        }
    }

    /// Bytes that `count` adjacent elements occupy.
    pub const fn bytes(self, count: usize) -> usize {
        (count * self.bits()).div_ceil(8)
    }

    /// Bytes of one element, rounded up.
    pub const fn size(self) -> usize {
        self.bytes(1)
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Self::S64 | Self::S32 | Self::S16 | Self::S8 | Self::U8 | Self::S4 | Self::U4)
    }
}
