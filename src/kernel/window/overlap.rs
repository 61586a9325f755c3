//! Sums and maxima whose windows overlap: first down each column of inputs, and then along the row.
//!
//! Along the row, the windows that contain one input are taken together. Each is what lies up to that input, which
//! extends the next window's part, and what lies after it, which extends the previous one's (van Herk's method).

use super::cursor::{Cursor, Spot};
use super::finish::finish;
use super::tile::{identity, indices, merge, with_input};
use super::{INPUT, MEMBERS, OUTPUT, SOURCE, Span};
use crate::jit::Vector;

/// Computes and stores a tile, a vector of channels at a time.
pub fn combine(cursor: &Cursor, span: &Span) {
    let (inputs, formula) = (indices(&span.terms, INPUT), &cursor.window.formula);
    let window = |&output: &isize| (output, indices(span.terms.iter().filter(|term| term[OUTPUT] == output), INPUT));
    let mut windows: Vec<_> = span.outputs.iter().map(window).collect();
    windows.sort_by_key(|window| window.1.last().copied());
    let is_one_row = cursor.band.tap_steps == [None; _] && formula.multipliers.is_empty();
    for (row, vector) in (0..cursor.band.rows).flat_map(|row| (0..cursor.vectors()).map(move |vector| (row, vector))) {
        let spot = |input: isize| Spot { vector, row, column: [input, 0, 0] };
        let start = |&input: &isize| match is_one_row {
            true => (input, cursor.load(SOURCE, spot(input), formula.arithmetic.is_integer())),
            false => (input, identity(cursor, true)),
        };
        let totals: Vec<(isize, Vector)> = inputs.iter().map(start).collect();
        if !is_one_row {
            cursor.repeat_taps(MEMBERS, &mut || {
                for (input, total) in &totals {
                    with_input(cursor, &[(spot(*input), None)], [None; 2], |input| merge(cursor, total, input, None));
                }
            });
        }
        let placed = |(output, result)| (Spot { vector, row, column: [0, 0, output] }, result);
        finish(cursor, along_row(cursor, &windows, totals).into_iter().map(placed).collect(), 0);
    }
}

/// `windows` are outputs with their inputs, by rising last input. A result takes the register of its first input.
fn along_row<'a>(
    cursor: &Cursor<'a>,
    windows: &[(isize, Vec<isize>)],
    mut totals: Vec<(isize, Vector<'a>)>,
) -> Vec<(isize, Vector<'a>)> {
    let (mut waiting, mut results): (Vec<_>, _) = (windows.iter().collect(), Vec::new());
    let place = |totals: &[(isize, Vector)], input: isize| totals.partition_point(|total| total.0 < input);
    while let Some(&(output, leading)) = waiting.first() {
        let Some(&pivot) = leading.last() else {
            results.push((*output, identity(cursor, false)));
            waiting.remove(0);
            continue;
        };
        let group: Vec<_> = waiting.extract_if(.., |window| window.1.contains(&pivot)).collect();
        for &[input, next] in leading.array_windows().rev() {
            merge(cursor, &totals[place(&totals, input)].1, &totals[place(&totals, next)].1, None);
        }
        let (mut after, mut reached) = (None::<Vector>, pivot);
        for (index, (output, inputs)) in group.iter().enumerate() {
            for &input in inputs.iter().filter(|&&input| input > reached) {
                let total = &totals[place(&totals, input)].1;
                match &after {
                    Some(after) => merge(cursor, after, total, None),
                    None => after = Some(total.copy()),
                }
            }
            reached = inputs[inputs.len() - 1];
            let first = place(&totals, inputs[0]);
            let is_shared = group.get(index + 1).is_some_and(|next| next.1[0] == inputs[0]);
            let result = if is_shared { totals[first].1.copy() } else { totals.remove(first).1 };
            after.iter().for_each(|after| merge(cursor, &result, after, None));
            results.push((*output, result));
        }
        totals.retain(|total| !leading.contains(&total.0));
    }
    results
}
