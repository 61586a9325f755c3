//! The arithmetic of one tile, with its sums in registers.

use super::along::Reader;
use super::cursor::{Cursor, Spot};
use super::finish::{finish, is_uniform};
use super::overlap;
use super::packed::Packed;
use super::{Arithmetic, DESTINATION, INPUT, MEMBERS, OPERANDS, OUTPUT, Operation, Position, SOURCE};
use super::{Span, TAP, WEIGHTS, record};
use crate::jit::{Bits, Comparison, Operand, Vector};
use crate::kernel::epilogue::Step;
use crate::memory::{BinaryAlgorithm, DataType};

/// A register for each row, column and vector of a tile.
pub struct Grid<'a> {
    /// Whether a column stands for an output or a tap.
    side: usize,
    columns: Vec<isize>,
    vectors: usize,
    cells: Vec<(Spot, Vector<'a>)>,
}

impl<'a> Grid<'a> {
    fn new(cursor: &Cursor, side: usize, columns: Vec<isize>, mut initial: impl FnMut(Spot) -> Vector<'a>) -> Self {
        let (vectors, mut cells) = (cursor.vectors(), Vec::new());
        for (row, &index) in (0..cursor.band.rows).flat_map(|row| columns.iter().map(move |index| (row, index))) {
            let column = std::array::from_fn(|other| if other == side { index } else { 0 });
            cells.extend((0..vectors).map(|vector| Spot { vector, row, column }).map(|spot| (spot, initial(spot))));
        }
        Self { side, columns, vectors, cells }
    }

    pub fn at(&self, spot: Spot) -> &Vector<'a> {
        let column = self.columns.partition_point(|&index| index < spot.column[self.side]);
        &self.cells[(spot.row * self.columns.len() + column) * self.vectors + spot.vector].1
    }
}

/// The indices that terms have on one side, in order.
pub fn indices<'t>(terms: impl IntoIterator<Item = &'t Position>, side: usize) -> Vec<isize> {
    let mut indices: Vec<isize> = terms.into_iter().map(|term| term[side]).collect();
    indices.sort_unstable();
    indices.dedup();
    indices
}

/// Terms that share an input, each with its factor.
type Uses<'u, 'a> = &'u [(Spot, Option<&'u Vector<'a>>)];

/// Visits each input of one vector of a tile, in as few passes as the registers for `factor` allow. A factor depends
/// on a term's index on `side`.
fn sweep<'a>(
    cursor: &Cursor<'a>,
    (span, vector): (&Span, usize),
    (side, factor): (usize, &mut dyn FnMut(Spot) -> Option<Vector<'a>>),
    visit: &mut dyn FnMut(Uses<'_, 'a>),
) {
    let (asm, window) = (cursor.asm, cursor.window);
    let keys = indices(&span.terms, side);
    // A partial vector is put together in a second register.
    let working = window.formula.working_registers(asm.isa()) - usize::from(window.formula.mixing.is_some());
    let working = if window.formula.along.is_some() { 3 } else { working };
    let held = usize::from(matches!(window.formula.operation, Operation::Products { zero_points: Some(_) }));
    let working = working.max(held + 1 + usize::from(cursor.lanes(vector) < window.lanes));
    let room =
        if window.formula.operation.has_factors() { asm.free_vectors().saturating_sub(working) } else { usize::MAX };
    let passes = keys.len().div_ceil(room.max(1));
    for keys in keys.chunks(keys.len().div_ceil(passes.max(1)).max(1)) {
        let column = |key| std::array::from_fn(|other| if other == side { key } else { 0 });
        let factors: Vec<_> = keys.iter().map(|&key| factor(Spot { vector, row: 0, column: column(key) })).collect();
        let with_factor = |&column: &Position| {
            let factor = factors[keys.binary_search(&column[side]).ok()?].as_ref();
            Some((Spot { vector, row: 0, column }, factor))
        };
        let mut uses: Vec<_> = span.terms.iter().filter_map(with_factor).collect();
        uses.sort_by_key(|(spot, _)| spot.column[INPUT]);
        for row in 0..cursor.band.rows {
            uses.iter_mut().for_each(|(spot, _)| spot.row = row);
            uses.chunk_by(|left, right| left.0.column[INPUT] == right.0.column[INPUT]).for_each(&mut *visit);
        }
    }
}

/// Calls `body` with an input: in memory if it is used once and needs no work, and otherwise in a register.
pub fn with_input(
    cursor: &Cursor,
    uses: Uses,
    [zero_point, selectors]: [Option<&Vector>; 2],
    body: impl FnOnce(&dyn Operand),
) {
    let (formula, spot) = (&cursor.window.formula, uses[0].0);
    let integer = formula.arithmetic == Arithmetic::Integer;
    let is_plain = uses.len() == 1 && zero_point.is_none() && formula.multipliers.is_empty();
    if let (true, Some(address)) = (is_plain && selectors.is_none(), cursor.in_place(SOURCE, spot)) {
        return body(&address);
    }
    let input = match (cursor.load(SOURCE, spot, integer), zero_point) {
        (input, None) => input,
        (input, Some(zero_point)) if integer => input.integer_subtract(zero_point),
        (input, Some(zero_point)) => input - zero_point,
    };
    let input = selectors.into_iter().fold(input, Vector::select_lanes);
    body(&formula.multipliers.iter().fold(input, |input, table| input * cursor.load(OPERANDS + table, spot, false)));
}

fn selectors<'a>(cursor: &Cursor<'a>) -> Option<Vector<'a>> {
    let load = |address| cursor.asm.vector(address);
    cursor.window.formula.mixing.map(|mixing| cursor.with_address(OPERANDS + mixing.selectors, Spot::default(), load))
}

/// Takes `input` into a sum or a maximum.
pub fn merge(cursor: &Cursor, sum: &Vector, input: &dyn Operand, weight: Option<&Vector>) {
    let formula = &cursor.window.formula;
    match (formula.operation, formula.arithmetic, weight) {
        (Operation::Maximum { .. }, Arithmetic::Float, _) => sum.raise(DataType::F32, input),
        (Operation::Maximum { .. }, Arithmetic::Integer, _) => sum.raise(DataType::S32, input),
        (Operation::Maximum { .. }, Arithmetic::CarefulFloat, _) => sum.modify(|sum| sum.max_or_nan(input)),
        (_, Arithmetic::Bytes, _) => sum.raise(cursor.window.tensors[SOURCE].data_type, input),
        (_, Arithmetic::Integer, Some(weight)) => {
            sum.accumulate_integers(cursor.asm.vector(input).integer_multiply(weight))
        }
        (_, Arithmetic::Integer, None) => sum.accumulate_integers(input),
        (_, _, Some(weight)) => sum.add_product(weight, input),
        (_, _, None) => sum.accumulate(input),
    }
}

/// Takes in the terms of one iteration of the loops over taps. `winners` holds the tap that each maximum came from.
fn take_terms<'a>(cursor: &Cursor<'a>, span: &Span, sums: &Grid<'a>, winners: Option<&Grid<'a>>) {
    let formula = &cursor.window.formula;
    let integer = formula.arithmetic == Arithmetic::Integer;
    let numbered = winners.is_some() || matches!(formula.operation, Operation::Route { .. });
    let first_number = numbered.then(|| cursor.first_tap_number());
    let mut factor = |spot| match first_number {
        Some(first) => Some(cursor.tap_number(first, spot)),
        None => formula.operation.has_factors().then(|| cursor.load(WEIGHTS, spot, integer)),
    };
    let selectors = selectors(cursor);
    for vector in 0..cursor.vectors() {
        let (mut zero_point, reader) = (None, formula.along.map(|along| Reader::new(cursor, along, vector)));
        sweep(cursor, (span, vector), (TAP, &mut factor), &mut |uses| match (formula.operation, winners) {
            (Operation::Route { indices }, _) => {
                let (spot, indices) = (uses[0].0, OPERANDS + indices);
                let [input, chosen] = match &reader {
                    Some(reader) => [reader.load(spot), reader.load_indices(indices, spot)],
                    None => [cursor.load(SOURCE, spot, false), cursor.load(indices, spot, true)],
                };
                for (spot, number) in uses.iter().filter_map(|&(spot, number)| Some((spot, number?))) {
                    sums.at(spot).accumulate_where(chosen.integer_equal(number), &input);
                }
            }
            (_, Some(winners)) => {
                let input = cursor.load(SOURCE, uses[0].0, integer);
                for (spot, number) in uses.iter().filter_map(|&(spot, number)| Some((spot, number?))) {
                    let replace = |wins| winners.at(spot).modify(|winner| winner.replace_where(&wins, number));
                    replace(match integer {
                        true => input.integer_greater(sums.at(spot)),
                        false => sums.at(spot).compare(Comparison::Less, &input),
                    });
                    if formula.arithmetic == Arithmetic::CarefulFloat {
                        replace(input.compare(Comparison::Unordered, &input));
                    }
                    merge(cursor, sums.at(spot), &input, None);
                }
            }
            (operation, None) => {
                if let Operation::Products { zero_points: Some(operand) } = operation {
                    zero_point.get_or_insert_with(|| cursor.load(OPERANDS + operand, uses[0].0, integer));
                }
                let take = |input: &dyn Operand| {
                    uses.iter().for_each(|&(spot, weight)| merge(cursor, sums.at(spot), input, weight))
                };
                match &reader {
                    Some(reader) => take(&reader.load(uses[0].0)),
                    None => with_input(cursor, uses, [zero_point.as_ref(), selectors.as_ref()], take),
                }
            }
        });
    }
}

/// The operand that the sums may start from, because the epilogue would first add it and it is the same all over a tile.
fn bias(cursor: &Cursor) -> Option<usize> {
    let formula = &cursor.window.formula;
    let is_float_sum = matches!(formula.operation, Operation::Products { .. })
        && matches!(formula.arithmetic, Arithmetic::Float | Arithmetic::Pairs)
        && !formula.keeps_whole_numbers;
    let &Step::Binary(BinaryAlgorithm::Add, operand) = formula.epilogue.0.first()? else { return None };
    Some(OPERANDS + operand).filter(|&tensor| is_float_sum && is_uniform(cursor, tensor))
}

/// What a sum or a maximum starts from.
pub fn identity<'a>(cursor: &Cursor<'a>, has_terms: bool) -> Vector<'a> {
    let (asm, formula) = (cursor.asm, &cursor.window.formula);
    match formula.operation {
        Operation::Maximum { .. } if has_terms => asm.broadcast_bytes(cursor.registers.word(record::FLOOR), 4),
        Operation::Maximum { .. } => asm.vector(Bits(formula.lowest)),
        _ => asm.zero(),
    }
}

/// Computes and stores a tile of outputs.
pub fn combine<'a>(cursor: &Cursor<'a>, span: &Span, packed: Option<&Packed<'_, 'a>>) {
    let formula = &cursor.window.formula;
    if formula.overlaps {
        return overlap::combine(cursor, span);
    }
    let first_term = |spot: Spot| span.terms.iter().find(|term| term[OUTPUT] == spot.column[OUTPUT]);
    let bias = bias(cursor);
    let load = |vector| bias.map(|bias| cursor.load(bias, Spot { vector, ..Spot::default() }, false));
    let biases: Vec<Vector> = (0..cursor.vectors()).filter_map(load).collect();
    let start = |spot: Spot| {
        let given = biases.get(spot.vector).map(Vector::copy).or_else(|| packed?.start(spot.vector));
        given.unwrap_or_else(|| identity(cursor, first_term(spot).is_some()))
    };
    let sums = Grid::new(cursor, OUTPUT, span.outputs.clone(), start);
    drop(biases);
    let winners = if let Operation::Maximum { indices: Some(operand) } = formula.operation {
        let first = cursor.first_tap_number();
        let number = |spot| cursor.tap_number(first, Spot { column: *first_term(spot).unwrap_or(&[0; 3]), ..spot });
        Some((OPERANDS + operand, Grid::new(cursor, OUTPUT, span.outputs.clone(), number)))
    } else {
        None
    };
    match packed {
        Some(packed) => packed.take(span, &sums),
        None => {
            cursor.repeat_taps(MEMBERS, &mut || take_terms(cursor, span, &sums, winners.as_ref().map(|(_, grid)| grid)))
        }
    }
    if let Some((tensor, winners)) = winners {
        winners.cells.into_iter().for_each(|(spot, winner)| cursor.store(tensor, spot, winner, true));
    }
    finish(cursor, sums.cells, bias.is_some().into());
}

/// Keeps a sum for each tap while `image` emits the loops over tiles, then adds the sums to the weights.
pub fn correlate(cursor: &Cursor, totals: usize, image: impl Fn(&mut dyn FnMut(&Span))) {
    let asm = cursor.asm;
    let sums =
        Grid::new(cursor, TAP, indices(cursor.band.spans.iter().flat_map(|span| &span.terms), TAP), |_| asm.zero());
    let sums_of_outputs: Vec<_> = (0..cursor.vectors()).map(|_| asm.zero()).collect();
    let selectors = selectors(cursor);
    image(&mut |span| {
        for (vector, total) in sums_of_outputs.iter().enumerate() {
            let mut factor =
                |spot| Some(cursor.load(DESTINATION, spot, false)).inspect(|output| total.accumulate(output));
            sweep(cursor, (span, vector), (OUTPUT, &mut factor), &mut |uses| {
                with_input(cursor, uses, [None, selectors.as_ref()], |input| {
                    uses.iter().for_each(|&(spot, output)| merge(cursor, sums.at(spot), input, output));
                });
            });
        }
    });
    let add = |tensor, spot, sum: Vector| cursor.store(tensor, spot, cursor.load(tensor, spot, false) + sum, false);
    sums.cells.into_iter().for_each(|(spot, sum)| add(WEIGHTS, spot, sum));
    for (vector, total) in sums_of_outputs.into_iter().enumerate() {
        add(OPERANDS + totals, Spot { vector, ..Spot::default() }, total);
    }
}
