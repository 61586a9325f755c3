//! Every data type's encoding, written from its definition and apart from the library's.

use dnnl::memory::DataType;

/// A floating-point type narrower than `f32`.
struct Format {
    exponent_bits: u32,
    mantissa_bits: u32,
    /// The code of the largest finite value.
    largest: u64,
    /// The code of what lies beyond it.
    overflow: u64,
    nan: Option<u64>,
}

fn format(data_type: DataType) -> Option<Format> {
    let (exponent_bits, mantissa_bits, largest, overflow, nan) = match data_type {
        DataType::Bf16 => (8, 7, 0x7f7f, 0x7f80, Some(0x7fc0)),
        DataType::F16 => (5, 10, 0x7bff, 0x7c00, Some(0x7e00)),
        DataType::F8E5M2 => (5, 2, 0x7b, 0x7c, Some(0x7e)),
        DataType::F8E4M3 => (4, 3, 0x7e, 0x7f, Some(0x7f)),
        DataType::F4E2M1 => (2, 1, 7, 7, None),
        DataType::F4E3M0 => (3, 0, 7, 7, None),
        _ => return None,
    };
    Some(Format { exponent_bits, mantissa_bits, largest, overflow, nan })
}

fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    fn sign(&self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The exponent of the denormals and of the smallest normal numbers.
    fn least_exponent(&self) -> i64 {
        2 - (1 << (self.exponent_bits - 1))
    }

    fn encode(&self, value: f64) -> u64 {
        if value.is_nan() {
            return self.nan.unwrap_or(self.largest);
        }
        let exponent = ((value.abs().to_bits() >> 52) as i64 - 1023).clamp(self.least_exponent(), 200);
        let steps = value.abs() / power_of_two(exponent - i64::from(self.mantissa_bits));
        let base = ((exponent - self.least_exponent()) << self.mantissa_bits) as f64;
        let code = ((base + steps).round_ties_even() as u64).min(self.overflow);
        code | if value.is_sign_negative() { self.sign() } else { 0 }
    }

    fn decode(&self, bits: u64) -> f64 {
        let code = bits & (self.sign() - 1);
        let binade = (code >> self.mantissa_bits).saturating_sub(1);
        let step = power_of_two(binade as i64 + self.least_exponent() - i64::from(self.mantissa_bits));
        let magnitude = match code {
            _ if code <= self.largest => (code - (binade << self.mantissa_bits)) as f64 * step,
            _ if code == self.overflow && self.nan != Some(code) => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }
}

fn is_signed(data_type: DataType) -> bool {
    !matches!(data_type, DataType::U8 | DataType::U4)
}

/// Rounds to nearest, ties to even. Integers saturate, and take NaN as zero.
pub fn encode(data_type: DataType, value: f64) -> u64 {
    let bits = data_type.bits();
    match (data_type, format(data_type)) {
        (_, Some(format)) => format.encode(value),
        (DataType::F64, _) => value.to_bits(),
        (DataType::F32, _) => (value as f32).to_bits().into(),
        (DataType::E8M0, _) => u64::from((value as f32).to_bits() >> 23 & 0xff),
        _ => {
            let least = if is_signed(data_type) { -1_i128 << (bits - 1) } else { 0 };
            (value.round_ties_even() as i128).clamp(least, least + (1 << bits) - 1) as u64 & u64::MAX >> (64 - bits)
        }
    }
}

pub fn decode(data_type: DataType, bits: u64) -> f64 {
    let unused = 64 - data_type.bits();
    match (data_type, format(data_type)) {
        (_, Some(format)) => format.decode(bits),
        (DataType::F64, _) => f64::from_bits(bits),
        (DataType::F32, _) => f32::from_bits(bits as u32).into(),
        (DataType::E8M0, _) if bits == 0xff => f64::NAN,
        (DataType::E8M0, _) => power_of_two(bits as i64 - 127),
        _ if is_signed(data_type) => ((bits as i64) << unused >> unused) as f64,
        _ => bits as f64,
    }
}

/// What a tensor of this type holds after `value` is stored in it.
pub fn round_to(data_type: DataType, value: f64) -> f64 {
    decode(data_type, encode(data_type, value))
}

#[test]
fn narrow_floats_agree_with_the_half_crate() {
    let same = |ours: f64, theirs: f64| ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan();
    for value in (0..=u32::MAX).step_by(0x7000).map(f32::from_bits) {
        assert!(same(round_to(DataType::F16, value.into()), half::f16::from_f32(value).into()), "{value}");
        assert!(same(round_to(DataType::Bf16, value.into()), half::bf16::from_f32(value).into()), "{value}");
    }
}

#[test]
fn small_types_have_their_documented_ranges() {
    use DataType::*;
    let cases = [(F8E4M3, 450.0, 448.0), (F8E5M2, 6e4, 57344.0), (F4E2M1, -9.0, -6.0), (F4E2M1, 0.6, 0.5)];
    let more = [(F4E3M0, 99.0, 16.0), (E8M0, 0.25, 0.25), (S4, -9.0, -8.0), (U4, 16.0, 15.0), (S8, -2.5, -2.0)];
    for (data_type, value, stored) in cases.into_iter().chain(more) {
        assert_eq!(round_to(data_type, value), stored, "{data_type:?}");
    }
}
