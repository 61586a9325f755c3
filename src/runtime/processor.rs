//! What this processor offers, and how much of it the user allows.

use super::Isa;
use super::settings::{self, Setting};
use crate::error::Result;
use crate::{ensure, ensure_served};
use raw_cpuid::{CacheType, CpuId};

/// How many levels of [`Isa::ALL`] are in use.
static LEVELS: Setting = Setting::new(|| {
    let expected = "SSE41, AVX2, AVX512_CORE, AVX512_CORE_VNNI, AVX512_CORE_BF16 or another of oneDNN's names";
    levels_up_to(settings::read("MAX_CPU_ISA", expected, level_named).unwrap_or(Isa::Avx512Bf16))
});
pub(super) static L1_BYTES: Setting = Setting::new(|| cache_bytes(1).unwrap_or(32 << 10));
pub(super) static L2_BYTES: Setting = Setting::new(|| cache_bytes(2).unwrap_or(512 << 10));

impl Isa {
    /// The levels that the processor runs and the user allows, lowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> + Clone {
        Self::ALL.into_iter().take(LEVELS.get())
    }

    /// The highest available level.
    pub fn best() -> Result<Self> {
        ensure_served!(LEVELS.get() > 0, "the processor lacks SSE4.1");
        Ok(Self::ALL[LEVELS.get() - 1])
    }

    /// Allows no level above this one. It overrides the environment, and works only before the first use.
    pub fn set_as_limit(self) -> Result<()> {
        ensure!(LEVELS.set_first(levels_up_to(self)), "the ISA can be limited only once, before its first use");
        Ok(())
    }

    /// Whether kernels of this level may use VPOPCNTDQ, which some processors with VNNI lack.
    pub fn counts_bits(self) -> bool {
        self >= Self::Avx512Vnni && is_x86_feature_detected!("avx512vpopcntdq")
    }

    /// The level's name in oneDNN's implementation names.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sse41 => "sse41",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512_core",
            Self::Avx512Vnni => "avx512_core_vnni",
            Self::Avx512Bf16 => "avx512_core_bf16",
        }
    }
}

/// The highest of our levels within one of oneDNN's.
fn level_named(keyword: &str) -> Option<Isa> {
    Some(match keyword.replace("core", "").as_str() {
        "sse41" | "sse42" | "avx" => Isa::Sse41,
        "avx2" | "avx2vnni" | "avx2vnni2" => Isa::Avx2,
        "avx512" => Isa::Avx512,
        "avx512vnni" => Isa::Avx512Vnni,
        "avx512bf16" | "avx512fp16" | "avx512amx" | "avx512amxfp16" | "all" | "default" => Isa::Avx512Bf16,
        name if name.starts_with("avx10") => Isa::Avx512Bf16,
        _ => return None,
    })
}

fn levels_up_to(limit: Isa) -> usize {
    let cpu = CpuId::new();
    let Some(basic) = cpu.get_feature_info() else { return 0 };
    let Some(extended) = cpu.get_extended_feature_info() else { return basic.has_sse41().into() };
    // SAFETY: OSXSAVE says that the instruction exists and is enabled.
    let saved_state = if basic.has_oxsave() { unsafe { std::arch::x86_64::_xgetbv(0) } } else { 0 };
    let system_saves = |registers: u64| saved_state & registers == registers;
    let runs = |isa: &Isa| match isa {
        Isa::Sse41 => basic.has_sse41(),
        Isa::Avx2 => {
            system_saves(0x06) && extended.has_avx2() && extended.has_bmi2() && basic.has_fma() && basic.has_f16c()
        }
        Isa::Avx512 => {
            system_saves(0xe6)
                && extended.has_avx512f()
                && extended.has_avx512bw()
                && extended.has_avx512dq()
                && extended.has_avx512vl()
        }
        Isa::Avx512Vnni => extended.has_avx512vnni(),
        Isa::Avx512Bf16 => extended.has_avx512_bf16(),
    };
    Isa::ALL.into_iter().take_while(|isa| *isa <= limit && runs(isa)).count()
}

/// Of one data cache at this level, if the processor says.
pub fn cache_bytes(level: u8) -> Option<usize> {
    let mut caches = CpuId::new().get_cache_parameters()?;
    let cache = caches.find(|cache| cache.level() == level && cache.cache_type() != CacheType::Instruction)?;
    Some(cache.associativity() * cache.physical_line_partitions() * cache.coherency_line_size() * cache.sets())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_people_type_them() {
        let level = |text| level_named(&settings::keyword(text));
        assert_eq!(level("sse4.1"), Some(Isa::Sse41));
        assert_eq!(level("avx"), Some(Isa::Sse41));
        assert_eq!(level("avx2_vnni"), Some(Isa::Avx2));
        assert_eq!(level("avx-512 core"), Some(Isa::Avx512));
        assert_eq!(level("avx512_core_amx"), Some(Isa::Avx512Bf16));
        assert_eq!(level("neon"), None);
    }

    #[test]
    fn detection_agrees_with_the_standard_library() {
        assert_eq!(levels_up_to(Isa::Sse41), 1);
        assert_eq!(levels_up_to(Isa::Avx2) == 2, is_x86_feature_detected!("avx2"));
        assert_eq!(levels_up_to(Isa::Avx512) == 3, is_x86_feature_detected!("avx512vl"));
    }
}
