//! The assembler's moves, conversions, lane operations and loops, on every ISA.

use dnnl::jit::{Address, Asm, Comparison, Kernel, Relation, Rounding, Vector};
use dnnl::memory::DataType::{self, *};
use dnnl::runtime::Isa;

use crate::support::scalar::{decode, encode};
use crate::support::{Edge, Guarded, Random, UNTOUCHED};

const TYPES: [DataType; 14] = [F32, S32, Bf16, F16, S16, S8, U8, F8E5M2, F8E4M3, E8M0, F4E2M1, F4E3M0, S4, U4];

fn pack(data_type: DataType, codes: &[u64]) -> Vec<u8> {
    match data_type.bits() {
        4 => codes.chunks(2).map(|pair| (pair[0] | pair.get(1).unwrap_or(&0) << 4) as u8).collect(),
        _ => codes.iter().flat_map(|code| code.to_le_bytes().into_iter().take(data_type.size())).collect(),
    }
}

fn unpack(data_type: DataType, bytes: &[u8]) -> Vec<f64> {
    let code = |bytes: &[u8]| bytes.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte));
    match data_type.bits() {
        4 => bytes.iter().flat_map(|byte| [byte & 15, byte >> 4]).map(|code| decode(data_type, code.into())).collect(),
        _ => bytes.chunks(data_type.size()).map(|bytes| decode(data_type, code(bytes))).collect(),
    }
}

fn bytes_of(data_type: DataType, values: &[f64]) -> Vec<u8> {
    pack(data_type, &values.iter().map(|&value| encode(data_type, value)).collect::<Vec<_>>())
}

/// Runs what `emit` makes of an input's and an output's address, with the guard page at either end.
fn run(isa: Isa, input: &[u8], output_bytes: usize, emit: impl FnOnce(&Asm, Address, Address)) -> Vec<u8> {
    let kernel = Kernel::uncached(isa, |asm| {
        let (source, target) = (asm.scalar(asm.argument(0)), asm.scalar(asm.argument(1)));
        emit(asm, source.at(0), target.at(0));
    });
    let kernel = kernel.unwrap();
    let [first, second] = [Edge::Start, Edge::End].map(|edge| {
        let (mut source, target) = (Guarded::new(input.len(), edge), Guarded::new(output_bytes, edge));
        source.copy_from_slice(input);
        // SAFETY: the ISA is available, and a stray access meets a guard page.
        unsafe { kernel.run(&[source.pointer() as usize, target.pointer() as usize]) };
        assert!(target.surroundings_are_untouched());
        target.to_vec()
    });
    assert_eq!(first, second);
    first
}

/// Applies `step` to each whole vector of `input`.
pub fn stream(isa: Isa, types: [DataType; 2], input: &[u8], step: impl Fn(Vector) -> Vector) -> Vec<f64> {
    let (count, lanes) = (input.len() * 8 / types[0].bits(), isa.lanes());
    let output = run(isa, input, types[1].bytes(count), |asm, source, target| {
        let (source, target) = (asm.pointer(source), asm.pointer(target));
        asm.repeat(count / lanes, || {
            step(asm.load(types[0], source.at(0), lanes)).store(types[1], target.at(0), lanes);
            asm.advance(&source, types[0].bytes(lanes));
            asm.advance(&target, types[1].bytes(lanes));
        });
    });
    unpack(types[1], &output)
}

fn same(left: f64, right: f64) -> bool {
    left.to_bits() == right.to_bits() || left.is_nan() && right.is_nan()
}

/// Values that `data_type` holds exactly.
fn samples(data_type: DataType, count: usize, random: &mut Random) -> Vec<f64> {
    let value = |_| decode(data_type, encode(data_type, random.integer(1..=99)));
    (0..count).map(value).collect()
}

#[test]
fn every_code_of_the_narrow_types_loads_as_its_value() {
    for isa in Isa::available() {
        for data_type in TYPES.into_iter().filter(|data_type| data_type.bits() <= 16) {
            let codes: Vec<u64> = (0..1 << data_type.bits()).collect();
            let found = stream(isa, [data_type, F32], &pack(data_type, &codes), |value| value);
            for (&code, found) in codes.iter().zip(found) {
                assert!(same(found, decode(data_type, code)), "{isa:?} {data_type:?} {code:#x}: {found}");
            }
        }
    }
}

#[test]
fn stores_round_to_nearest_even_and_saturate() {
    // Every leading 16 bits, with the trailing ones on and beside the ties of bf16 and f16.
    let trailing = [0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff];
    let bits: Vec<u64> = (0..1 << 16).flat_map(|leading| trailing.map(|trailing| leading << 16 | trailing)).collect();
    let input = pack(F32, &bits);
    for data_type in TYPES {
        let expected: Vec<_> =
            unpack(F32, &input).into_iter().map(|x| (x, decode(data_type, encode(data_type, x)))).collect();
        for isa in Isa::available() {
            for (&(value, expected), found) in expected.iter().zip(stream(isa, [F32, data_type], &input, |value| value))
            {
                let is_right = match data_type {
                    // These have no code for NaN, and may store anything.
                    S32 | S16 | S8 | U8 | S4 | U4 | F4E2M1 | F4E3M0 if value.is_nan() => true,
                    S32 => found == expected.min(2_147_483_520.0),
                    // The processor's own conversion flushes subnormals.
                    Bf16 if isa >= Isa::Avx512Bf16 && (value as f32).is_subnormal() => found == 0.0,
                    _ => same(found, expected),
                };
                assert!(is_right, "{isa:?} {data_type:?} {value:e}: {found:e}, not {expected:e}");
            }
        }
    }
}

#[test]
fn every_tail_touches_its_elements_alone() {
    let mut random = Random::new(1);
    for (isa, data_type) in Isa::available().flat_map(|isa| TYPES.map(|data_type| (isa, data_type))) {
        for (lanes, width) in (1..=isa.lanes()).flat_map(|lanes| [(lanes, lanes), (lanes, isa.lanes())]) {
            let values = samples(data_type, lanes, &mut random);
            let (narrow, wide) = (bytes_of(data_type, &values), bytes_of(F32, &values));
            let convert = |from: DataType, to: DataType, input: &[u8]| {
                run(isa, input, to.bytes(lanes), |asm, source, target| {
                    asm.narrowed(width, || asm.load(from, source, lanes).store(to, target, lanes));
                })
            };
            let case = format!("{isa:?} {data_type:?}, {lanes} of {width}");
            assert_eq!(convert(data_type, F32, &narrow), wide, "{case}");
            assert_eq!(convert(F32, data_type, &wide), narrow, "{case}");
            let copy = run(isa, &narrow, narrow.len(), |asm, source, target| {
                asm.narrowed(width, || {
                    asm.load_integers(data_type, source, lanes).store_integers(data_type, target, lanes)
                });
            });
            assert_eq!(copy, narrow, "{case}");
        }
    }
}

#[test]
fn raw_moves_take_any_length_and_clear_the_rest() {
    for isa in Isa::available() {
        for bytes in 1..=4 * isa.lanes() {
            let mut expected: Vec<u8> = (1..=bytes as u8).collect();
            let found = run(isa, &expected, 4 * isa.lanes() + bytes, |asm, source, target| {
                drop(asm.vector(1.1));
                let value = asm.load_bytes(source, bytes);
                value.save(target);
                value.store_bytes(target + 4 * isa.lanes(), bytes);
            });
            expected.resize(4 * isa.lanes(), 0);
            expected.extend(1..=bytes as u8);
            assert_eq!(found, expected, "{isa:?}");
        }
    }
}

#[test]
fn gathers_scatters_and_broadcasts_reach_any_elements() {
    let mut random = Random::new(2);
    for (isa, data_type) in Isa::available().flat_map(|isa| TYPES[..10].iter().map(move |&data_type| (isa, data_type)))
    {
        for lanes in 1..=isa.lanes() {
            let mut places: Vec<usize> = (0..lanes).collect();
            places.rotate_left(random.below(lanes));
            (0..random.below(4)).for_each(|_| places.swap(random.below(lanes), random.below(lanes)));
            let values = samples(data_type, lanes, &mut random);
            let permuted: Vec<f64> = places.iter().map(|&place| values[place]).collect();
            let at =
                |start: Address| -> Vec<_> { places.iter().map(|place| start + place * data_type.size()).collect() };
            let (narrow, wide) = (bytes_of(data_type, &values), bytes_of(F32, &permuted));
            let gathered = run(isa, &narrow, wide.len(), |asm, source, target| {
                asm.gather(data_type, &at(source)).store(F32, target, lanes);
            });
            assert_eq!(gathered, wide, "{isa:?} {data_type:?} {places:?}");
            let scattered = run(isa, &wide, narrow.len(), |asm, source, target| {
                asm.load(F32, source, lanes).scatter(data_type, &at(target));
            });
            assert_eq!(scattered, narrow, "{isa:?} {data_type:?} {places:?}");
            let spread = run(isa, &narrow[..data_type.size()], wide.len(), |asm, source, target| {
                asm.narrowed(lanes, || asm.broadcast(data_type, source).store(F32, target, lanes));
            });
            assert_eq!(unpack(F32, &spread), vec![values[0]; lanes], "{isa:?} {data_type:?}");
        }
    }
}

#[test]
fn transposed_moves_turn_rows_into_lanes() {
    let mut random = Random::new(3);
    for (isa, data_type) in Isa::available().flat_map(|isa| [F32, Bf16, F16, S8, U8].map(|data_type| (isa, data_type)))
    {
        for (rows, columns) in (1..=isa.lanes()).flat_map(|rows| (1..=4).map(move |columns| (rows, columns))) {
            let (size, pitch) = (data_type.size(), columns + random.below(2));
            let values = samples(data_type, (rows - 1) * pitch + columns, &mut random);
            let at = |start: Address| -> Vec<_> { (0..rows).map(|row| start + row * pitch * size).collect() };
            let transposed: Vec<f64> = (0..rows * columns).map(|i| values[i % rows * pitch + i / rows]).collect();
            let (mut narrow, wide) = (bytes_of(data_type, &values), bytes_of(F32, &transposed));
            let loaded = run(isa, &narrow, wide.len(), |asm, source, target| {
                for (column, value) in
                    asm.load_transposed(data_type, &at(source), columns, true).into_iter().enumerate()
                {
                    value.store(F32, target + 4 * rows * column, rows);
                }
            });
            assert_eq!(loaded, wide, "{isa:?} {data_type:?} {rows}x{columns}");
            let stored = run(isa, &wide, narrow.len(), |asm, source, target| {
                let values = (0..columns).map(|column| asm.load(F32, source + 4 * rows * column, rows)).collect();
                asm.store_transposed(data_type, &at(target), values, true);
            });
            narrow.chunks_mut(pitch * size).for_each(|row| row[columns * size..].fill(UNTOUCHED));
            assert_eq!(stored, narrow, "{isa:?} {data_type:?} {rows}x{columns}");
        }
    }
}

/// Checks `step` at every width, on lanes that hold their own numbers.
fn check_lanes(name: &str, step: impl Fn(Vector) -> Vector, expected: impl Fn(usize, usize) -> usize) {
    for isa in Isa::available() {
        for lanes in [4, 8, 16].into_iter().filter(|&lanes| lanes <= isa.lanes()) {
            let input = bytes_of(F32, &(0..lanes).map(|lane| lane as f64).collect::<Vec<_>>());
            let found = run(isa, &input, input.len(), |asm, source, target| {
                asm.narrowed(lanes, || step(asm.vector(source)).save(target));
            });
            let expected: Vec<f64> = (0..lanes).map(|lane| expected(lane, lanes) as f64).collect();
            assert_eq!(unpack(F32, &found), expected, "{name} on {isa:?}");
        }
    }
}

#[test]
fn lanes_move_where_they_are_sent() {
    check_lanes("shuffle", |x| x.shuffle([3, 2, 1, 0]), |lane, _| lane ^ 3);
    check_lanes("spread", |x| (x + 5.0).spread(), |_, _| 5);
    check_lanes("first lanes", |x| x.first_lanes(3, 9.0), |lane, _| if lane < 3 { lane } else { 9 });
    let backwards = |x: &Vector| (0..x.asm().lanes() as u32).rev().collect::<Vec<_>>();
    check_lanes("permute", |x| x.copy().permute(&backwards(&x)), |lane, lanes| lanes - 1 - lane);
    for distance in [1, 2, 4, 8] {
        let expected = |lane, lanes: usize| lane ^ distance.min(lanes / 2);
        check_lanes("exchange", |x| x.exchanged(distance.min(x.asm().lanes() / 2)), expected);
    }
}

#[test]
fn arithmetic_takes_any_mix_of_operands() {
    check_lanes("operators", |x| (&x * &x + &x - 0.0) / 2.0, |i, _| (i * i + i) / 2);
    check_lanes(
        "fused",
        |x| x.copy().mul_add(&x, 1.0).mul_add(2.0, x).mul_add(3.0, 4.0),
        |i, _| 6 * i * i + 3 * i + 10,
    );
    check_lanes("root", |x| (-x.square()).abs().sqrt(), |i, _| i);
    check_lanes("bounds", |x| x.at_least(1.0).at_most(2.0), |i, _| i.clamp(1, 2));
    check_lanes("round", |x| (x * 0.5).round(Rounding::Down), |i, _| i / 2);
    check_lanes(
        "integers",
        |x| (x.copy().into_integer().integer_multiply(x.into_integer()) << 3 >> 1).into_float(),
        |i, _| 4 * i * i,
    );
    use Comparison::*;
    let holds = [(Less, 0b0011), (LessOrEqual, 0b0111), (Equal, 0b0100), (GreaterOrEqual, !0b0011), (Greater, !0b0111)];
    for (comparison, lanes) in holds {
        let choose = |yes, no, lane: usize| if lanes >> lane & 1 == 1 { yes } else { no };
        check_lanes("replace", |x| x.copy().replace_where(&x.compare(comparison, 2.0), 99.0), |i, _| choose(99, i, i));
        check_lanes("keep", |x| x.copy().keep_where(&x.compare(comparison, 2.0)), |i, _| choose(i, 0, i));
    }
}

#[test]
fn loops_and_branches_count_right() {
    for isa in Isa::available() {
        for count in 0..12_usize {
            let found = run(isa, &count.to_le_bytes(), 24, |asm, source, target| {
                // With every register in use, the frame has to save the caller's.
                let held: Vec<_> = (3..asm.free_scalars()).map(|_| asm.scalar(-1)).collect();
                let (remaining, total) = (asm.variable(source), asm.scalar(0));
                asm.consume(remaining, 4, || asm.repeat(3, || asm.advance(&total, 1_usize << 40)));
                asm.set(target, &total);
                asm.set(target + 8, remaining);
                asm.set(target + 16, 0);
                asm.when(source, Relation::Greater, 5, || asm.set(target + 16, 1));
                drop(held);
            });
            let expected = [(count / 4 * 3) << 40, count % 4, (count > 5).into()];
            assert_eq!(found, expected.map(usize::to_le_bytes).concat(), "{isa:?}, {count}");
        }
    }
}

#[test]
fn interleaved_streams_keep_their_own_registers_even_at_far_addresses() {
    const FAR: isize = 5 << 32;
    for isa in Isa::available() {
        for (count, spare) in [(1, 4), (5, 4), (13, 7), (13, isa.registers())] {
            let values: Vec<f64> = (0..count * isa.lanes() - 1).map(|i| i as f64).collect();
            let found = run(isa, &bytes_of(F32, &values), 4 * values.len(), |asm, source, target| {
                let (source, target) = (asm.pointer(source.offset(-FAR)), asm.pointer(target.offset(FAR)));
                let _held: Vec<_> = (spare..isa.registers()).map(|_| asm.zero()).collect();
                asm.interleave((0..values.len()).step_by(isa.lanes()), |first| {
                    let lanes = isa.lanes().min(values.len() - first);
                    let value = asm.load(F32, source.at(4 * first).offset(FAR), lanes);
                    (&value * 3.0 + value).store(F32, target.at(4 * first).offset(-FAR), lanes);
                });
            });
            assert_eq!(unpack(F32, &found), values.iter().map(|value| 4.0 * value).collect::<Vec<_>>(), "{isa:?}");
        }
    }
}

#[test]
fn running_out_of_registers_is_an_error() {
    let kernel = Kernel::uncached(Isa::Sse41, |asm| drop((0..17).map(|_| asm.zero()).collect::<Vec<_>>()));
    assert!(kernel.is_err());
}
