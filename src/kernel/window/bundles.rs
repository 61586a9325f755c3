//! Gathers the taps of a row into the twos or fours that one instruction multiplies.
//!
//! An output's first tap takes the first place of a bundle or the second, whichever lets it share more inputs with the
//! outputs before it. The places left over have weights of zero.

use super::tile::indices;
use super::{INPUT, OUTPUT, Span, TAP};
use arrayvec::ArrayVec;

/// What a place of a bundle holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Held {
    /// Its weights are all zero.
    Anything,
    Padding,
    Input(isize),
}

/// For each place, the tap whose weight it has.
pub type Pattern = ArrayVec<Option<isize>, 4>;

pub struct Bundle {
    pub places: ArrayVec<Held, 4>,
    /// Outputs, each with the index of its pattern.
    pub uses: Vec<(isize, usize)>,
}

pub struct Bundling {
    /// In the order of their inputs.
    taps: Vec<isize>,
    /// From the input of a tap to that of the next.
    spacing: isize,
    size: usize,
}

impl Bundling {
    pub fn new(spans: &[Span], size: usize) -> Self {
        let mut taps = indices(spans.iter().flat_map(|span| &span.terms), TAP);
        let mut neighbours = spans.iter().flat_map(|span| span.terms.array_windows());
        let neighbours = neighbours.find(|[term, next]| term[OUTPUT] == next[OUTPUT]);
        let step = neighbours.map_or(1, |[term, next]| next[INPUT] - term[INPUT]);
        if step < 0 {
            taps.reverse();
        }
        Self { taps, spacing: step.abs(), size }
    }

    /// The bundles that an output takes.
    pub fn count(&self) -> usize {
        self.taps.len().div_ceil(self.size)
    }

    /// Those that start in the first place, and then any that start in the second at no cost.
    pub fn patterns(&self) -> Vec<Pattern> {
        let skips = 0..1 + usize::from(!self.taps.len().is_multiple_of(self.size));
        let tap = |place: usize, skip: usize| self.taps.get(place.wrapping_sub(skip)).copied();
        let pattern = |bundle: usize, skip| (0..self.size).map(|place| tap(bundle * self.size + place, skip)).collect();
        skips.flat_map(|skip| (0..self.count()).map(move |bundle| pattern(bundle, skip))).collect()
    }

    /// A span's bundles, with those that have inputs in common next to each other. `unused` fills the places without
    /// a weight: a float that is multiplied by zero must not be infinite.
    pub fn bundles(&self, span: &Span, unused: Held) -> Vec<Bundle> {
        let (patterns, mut bundles) = (self.patterns(), Vec::<Bundle>::new());
        let agree = |(&left, &right): (&Held, &Held)| left == right || [left, right].contains(&Held::Anything);
        for &output in span.outputs.iter().filter(|_| self.count() > 0) {
            let terms: Vec<_> = span.terms.iter().filter(|term| term[OUTPUT] == output).collect();
            let held =
                |tap| terms.iter().find(|term| term[TAP] == tap).map_or(Held::Padding, |term| Held::Input(term[INPUT]));
            let places = |pattern: usize| {
                patterns[pattern].iter().map(|tap| tap.map_or(unused, held)).collect::<ArrayVec<_, 4>>()
            };
            let known = |bundles: &[Bundle], places: &[Held]| {
                bundles.iter().rposition(|bundle| bundle.places.iter().zip(places).all(agree))
            };
            let choices = (0..patterns.len()).step_by(self.count()).map(|first| first..first + self.count());
            let new = |choice: &std::ops::Range<usize>| {
                choice.clone().filter(|&pattern| known(&bundles, &places(pattern)).is_none()).count()
            };
            for pattern in choices.min_by_key(new).unwrap_or_default() {
                let places = places(pattern);
                let index = known(&bundles, &places).unwrap_or_else(|| {
                    bundles.push(Bundle { places: places.clone(), uses: Vec::new() });
                    bundles.len() - 1
                });
                let open = bundles[index].places.iter_mut().zip(places).filter(|(own, _)| **own == Held::Anything);
                open.for_each(|(own, wanted)| *own = wanted);
                bundles[index].uses.push((output, pattern));
            }
        }
        bundles.sort_by_key(|bundle| {
            let mut inputs =
                bundle.places.iter().filter_map(|&held| if let Held::Input(input) = held { Some(input) } else { None });
            inputs.next().map(|first| (first.rem_euclid(self.spacing), first, inputs.count()))
        });
        bundles
    }
}
