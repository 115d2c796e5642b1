//! The job's numbers for the ranks of a process's own world, and of those that spawning leads to.

use rexec_record::live::FIRST_FOREIGN_RANK;
use rexec_record::stored::schema::{RankRange, Spawn};
use rexec_record::stored::timeline::UNKNOWN;

#[derive(Default)]
pub struct Worlds {
    /// Of a process that has been spawned.
    own: Option<Spawn>,
    /// From [`FIRST_FOREIGN_RANK`] on.
    foreign: Vec<i32>,
}

fn members(ranges: &[RankRange]) -> impl Iterator<Item = i32> {
    ranges.iter().flat_map(|range| (0..range.count).map(|index| range.at(index)))
}

impl Worlds {
    pub fn new(own: Option<Spawn>) -> Self {
        Self { own, foreign: Vec::new() }
    }

    /// Of its own world.
    pub fn first_rank(&self) -> u32 {
        self.own.as_ref().map_or(0, |spawn| spawn.first_rank)
    }

    pub fn foreign_count(&self) -> usize {
        self.foreign.len()
    }

    pub fn add_parents(&mut self, count: u32) {
        let known = self.own.iter().flat_map(|spawn| members(&spawn.parents));
        self.foreign.extend(known.chain(std::iter::repeat(UNKNOWN)).take(count as usize));
    }

    /// `first` is `None` if they are not recorded.
    pub fn add_children(&mut self, first: Option<u32>, count: u32) {
        self.foreign.extend(
            (0..count).map(|index| first.map_or(UNKNOWN, |first| first.wrapping_add(index) as i32)),
        );
    }

    /// Like members give like ranges, whichever world's numbers they come in.
    pub fn renumber(&self, ranges: Vec<RankRange>) -> Vec<RankRange> {
        if self.own.is_none() && self.foreign.is_empty() {
            return ranges;
        }
        let mut renumbered = Vec::<RankRange>::new();
        for rank in members(&ranges) {
            let rank = match rank {
                ..0 => UNKNOWN,
                FIRST_FOREIGN_RANK.. => {
                    *self.foreign.get((rank - FIRST_FOREIGN_RANK) as usize).unwrap_or(&UNKNOWN)
                }
                _ => rank.wrapping_add_unsigned(self.first_rank()),
            };
            if !renumbered.last_mut().is_some_and(|range| range.extend(rank)) {
                renumbered.push(RankRange { first: rank, stride: 1, count: 1 });
            }
        }
        renumbered
    }
}
