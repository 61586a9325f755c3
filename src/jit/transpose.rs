//! Loads and stores of a few adjacent elements at each of several rows: a lane for each row, and a vector for each
//! column. With `convert` the lanes are f32, and otherwise as from [`Asm::load_integers`].

use iced_x86::Code;

use super::assembler::{Address, Asm, Raw};
use super::convert::lane_runs;
use super::opcode;
use super::transfer::{Run, runs};
use super::vector::{Bits, Vector};
use crate::memory::DataType;

/// What makes a byte shuffle write zero.
const NO_BYTE: u8 = 0x80;

/// Every fourth row from `first`, one to a quarter. Where `spills`, a row that the next one follows takes its start too.
fn row_runs(data_type: DataType, rows: &[Address], first: usize, columns: usize, spills: bool) -> Vec<Run> {
    let bits = data_type.bits();
    let elements = |index: usize| {
        let is_followed = rows.get(index + 1) == Some(&(rows[index] + columns * bits / 8));
        let length = if spills && columns == 3 && bits >= 8 && is_followed { 4 } else { columns };
        (0..4).map(move |column| (column < length).then(|| rows[index] + column * bits / 8))
    };
    lane_runs(data_type, (first..rows.len()).step_by(4).flat_map(elements))
}

/// Four rows of bytes at the start of each quarter, and the bytes from one row to the next there.
fn byte_runs(rows: &[Address], columns: usize) -> (Vec<Run>, usize) {
    let pitch = if rows.array_windows().all(|&[row, next]| row + columns == next) { columns } else { 4 };
    let byte = |place: usize| {
        let (row, column) = (place % 16 / pitch, place % 16 % pitch);
        rows.get(place / 16 * 4 + row).filter(|_| row < 4 && column < columns).map(|&start| start + column)
    };
    (runs(1, (0..16 * rows.len().div_ceil(4)).map(byte)), pitch)
}

impl Asm {
    /// Transposes the 4 x 4 matrix whose elements are the quarters of four vectors of 16 lanes.
    fn transpose_across<'a>(&'a self, [a, b, c, d]: [Vector<'a>; 4]) -> [Vector<'a>; 4] {
        let unzip = |low: Vector<'a>, high: Vector<'a>| {
            [0x88, 0xdd].map(|quarters| {
                let result = self.undefined();
                let operands = [self.raw(&result), self.raw(&low), self.raw(&high), Raw::Byte(quarters)];
                self.emit(Code::EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8, &operands);
                result
            })
        };
        let ([even_ab, odd_ab], [even_cd, odd_cd]) = (unzip(a, b), unzip(c, d));
        let ([first, third], [second, fourth]) = (unzip(even_ab, even_cd), unzip(odd_ab, odd_cd));
        [first, second, third, fourth]
    }

    /// Reads each of up to 16 rows once, whole.
    fn load_square(&self, data_type: DataType, rows: &[Address], columns: usize, convert: bool) -> Vec<Vector<'_>> {
        let load = if convert { Self::load } else { Self::load_integers };
        let row = |row: usize| rows.get(row).map_or_else(|| self.zero(), |&at| load(self, data_type, at, columns));
        let four = |first: usize| self.transpose_quarters(std::array::from_fn(|index| row(first + index)));
        let mut fours = [0, 4, 8, 12].map(|first| four(first).into_iter());
        let next = |_| self.transpose_across(fours.each_mut().map(|four| four.next().expect("there are four")));
        let mut across = [0; 4].map(next).map(|four| four.into_iter());
        (0..columns).filter_map(|column| across[column % 4].next()).collect()
    }

    /// More than four columns need a register each.
    pub fn load_transposed(
        &self,
        data_type: DataType,
        rows: &[Address],
        columns: usize,
        convert: bool,
    ) -> Vec<Vector<'_>> {
        if columns > 8 && self.lanes() == 16 {
            return self.load_square(data_type, rows, columns, convert);
        } else if columns > 4 {
            let four = |first: usize| {
                let rows: Vec<Address> = rows.iter().map(|&row| row + data_type.bytes(first)).collect();
                self.load_transposed(data_type, &rows, 4.min(columns - first), convert)
            };
            return (0..columns).step_by(4).flat_map(four).collect();
        } else if data_type.bits() != 8 {
            let load = if convert { Self::load_floats } else { Self::load_codes };
            let quarters =
                [0, 1, 2, 3].map(|first| load(self, data_type, &row_runs(data_type, rows, first, columns, true)));
            return self.transpose_quarters(quarters).into_iter().take(columns).collect();
        }
        let ((runs, pitch), is_signed) = (byte_runs(rows, columns), data_type == DataType::S8);
        let bytes = self.load_runs(&runs);
        let column = |column: usize| {
            let place = |byte: usize| (byte % 4 == 3 * usize::from(is_signed)).then_some(byte / 4 * pitch + column);
            let codes =
                bytes.copy().shuffle_bytes(std::array::from_fn(|byte| place(byte).map_or(NO_BYTE, |at| at as u8)));
            let codes = if is_signed { codes.shift_right_signed(24) } else { codes };
            if convert { codes.decode(data_type) } else { codes }
        };
        (0..columns).map(column).collect()
    }

    pub fn store_transposed<'a>(
        &'a self,
        data_type: DataType,
        rows: &[Address],
        columns: Vec<Vector<'a>>,
        convert: bool,
    ) {
        let count = columns.len();
        let is_pair = data_type.bits() == 16 && count == 2 && !(convert && data_type == DataType::F16);
        let encodes = convert && (is_pair || data_type.bits() == 8);
        let mut columns = columns.into_iter().map(|column| if encodes { column.encode(data_type) } else { column });
        let [a, b, c, d] = std::array::from_fn(|_| columns.next().unwrap_or_else(|| self.undefined()));
        if is_pair {
            let pairs = (a & Bits(0xffff)) | (b << 16);
            self.store_runs(&pairs, &runs(4, rows.iter().copied().map(Some)));
        } else if data_type.bits() == 8 {
            let (runs, pitch) = byte_runs(rows, count);
            a.update(opcode::PACK_TO_S16, b);
            c.update(opcode::PACK_TO_S16, d);
            a.update(if data_type == DataType::S8 { opcode::PACK_TO_S8 } else { opcode::PACK_TO_U8 }, c);
            self.store_runs(
                &a.shuffle_bytes(std::array::from_fn(|byte| (byte % pitch * 4 + byte / pitch) as u8)),
                &runs,
            );
        } else {
            let store = if convert { Vector::store_floats } else { Vector::store_codes };
            for (first, value) in self.transpose_quarters([a, b, c, d]).into_iter().enumerate().take(rows.len()) {
                // What spills is overwritten by the next row, if that is still to come.
                store(value, data_type, &row_runs(data_type, rows, first, count, first < 3));
            }
        }
    }
}
