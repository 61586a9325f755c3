//! Many short parallel jobs in a row, for the price of waking the threads once.

use super::parallel;
use super::pool::spin_until;
use crossbeam::utils::CachePadded;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Counts of one member's rounds. They are apart so that starting a round takes no line from those who wait.
#[derive(Default)]
struct Progress {
    started: CachePadded<AtomicUsize>,
    finished: CachePadded<AtomicUsize>,
}

/// Finishes a round even if it panics, so that nobody waits for ever.
struct Turn<'a>(&'a Progress, usize);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.finished.store(self.1 + 1, Release);
    }
}

impl Progress {
    fn start(&self, round: usize) -> Option<Turn<'_>> {
        self.started.compare_exchange(round, round + 1, Relaxed, Relaxed).ok().map(|_| Turn(self, round))
    }
}

/// Runs `body(team, member, round)` for all of each. A team starts a round when all its members have ended the last.
///
/// A thread waits only for work that has been started, and otherwise does it, so any number of threads gets through.
pub fn in_rounds(teams: usize, members: usize, rounds: usize, body: impl Fn(usize, usize, usize) + Sync) {
    if members == 1 {
        return parallel(teams, |team| (0..rounds).for_each(|round| body(team, 0, round)));
    }
    let progress: Vec<Progress> = (0..teams * members).map(|_| Progress::default()).collect();
    parallel(teams * members, |part| {
        let (team, own) = (part / members, part % members);
        let progress = &progress[team * members..][..members];
        // The members whose last round this thread ran.
        let mut stands_in = vec![false; members];
        for round in 0..rounds {
            let attempt =
                |member: usize| progress[member].start(round).map(|_turn| body(team, member, round)).is_some();
            for member in (own..members).chain(0..own) {
                stands_in[member] = (member == own || stands_in[member]) && attempt(member);
            }
            for member in 0..members {
                while !spin_until(|| progress[member].finished.load(Acquire) > round) {
                    stands_in[member] = attempt(member);
                    std::thread::yield_now();
                }
            }
        }
    });
}
