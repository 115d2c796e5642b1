//! Running a job's [program](super::program) under several changes side by side.
//!
//! The forward pass gives the new length, and notes which side won each maximum. The backward pass
//! follows those notes from the job's end, which gives the new critical path.

use std::hint::black_box;
use std::io;

use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::pools::PoolId;
use super::program::{Instruction, Operation};
use super::protocol::{Handshake, Limits, Size};
use super::spill::{Extent, Spill};
use crate::Progress;

/// How many changes one pass replays.
pub const LANES: usize = 16;

/// How many instructions have their factors fetched together.
const BATCH: usize = 128;

/// A bit for each lane.
type Mask = u16;
type Times = [f64; LANES];

/// One change.
pub struct Lane<'a> {
    /// What a pool's stretches and costs are multiplied by. Below 0, its waits do not happen.
    pub factor: Box<dyn Fn(usize) -> f32 + Sync + 'a>,
    pub is_balanced: bool,
    pub latency_ns: f64,
    pub limits: Limits,
    pub wants_path: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub ns: f64,
    /// The new critical path's nanoseconds in each pool, and whether they are of unfollowed waits.
    pub path: FxHashMap<(PoolId, bool), f64>,
}

/// One cache line.
#[repr(align(64))]
struct Factors([f32; LANES]);

struct Pass<'a> {
    graph: &'a Graph,
    lanes: &'a [Lane<'a>],
    /// By pool.
    factors: Vec<Factors>,
    /// 1 or 0.
    balance: Times,
    latency: Times,
}

fn lanes_of(mask: Mask) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask >> lane & 1 != 0)
}

/// Returns the lanes in which `other` is later.
#[inline(always)]
fn raise(times: &mut Times, other: &Times) -> Mask {
    let mut won = 0;
    for lane in 0..LANES {
        won |= Mask::from(other[lane] > times[lane]) << lane;
        times[lane] = if other[lane] > times[lane] { other[lane] } else { times[lane] };
    }
    won
}

impl Pass<'_> {
    /// By lane: the latency that a need adds, or minus infinity where it does not hold.
    #[inline(always)]
    fn delays(&self, &Instruction { operation, extra, .. }: &Instruction) -> Times {
        let handshake = match operation {
            Operation::NeedData | Operation::NeedPost => Handshake::Post,
            Operation::NeedReceiver => Handshake::Receiver,
            Operation::NeedSender => Handshake::Sender,
            _ => return self.latency.map(|ns| ns * extra as f64),
        };
        let mut delays = self.latency;
        for (delay, lane) in delays.iter_mut().zip(self.lanes) {
            match (operation, lane.limits.needs(handshake, Size(extra))) {
                // A request, its answer, and then the data.
                (Operation::NeedData, true) => *delay *= 3.0,
                (Operation::NeedData, false) | (_, true) => {}
                (_, false) => *delay = f64::NEG_INFINITY,
            }
        }
        delays
    }

    /// By lane: the time that an instruction adds.
    #[inline(always)]
    fn costs(&self, instruction: &Instruction) -> Times {
        let (ns, extra) = (instruction.ns as f64, instruction.extra as f64);
        let (factors, mut costs) = (&self.factors[instruction.pool as usize].0, [ns; LANES]);
        if instruction.operation == Operation::Pass {
            for lane in 0..LANES {
                costs[lane] = (ns + self.balance[lane] * extra) * f64::from(factors[lane].max(0.0));
            }
        } else if instruction.operation >= Operation::Follow {
            let (delays, can_fail) =
                (self.delays(instruction), instruction.operation != Operation::Follow);
            for lane in 0..LANES {
                let cost = ns * f64::from(factors[lane].max(0.0)) + delays[lane];
                costs[lane] =
                    if can_fail && factors[lane] < 0.0 { f64::NEG_INFINITY } else { cost };
            }
        }
        costs
    }

    #[inline(always)]
    fn execute(&self, instruction: &Instruction, registers: &mut [Times], wins: &mut Vec<u8>) {
        use Operation::*;
        let (to, operation) = (instruction.to as usize, instruction.operation);
        let mut value = registers[if operation < Store { to } else { instruction.from as usize }];
        if !(Store..Follow).contains(&operation) {
            let costs = self.costs(instruction);
            (0..LANES).for_each(|lane| value[lane] += costs[lane]);
        }
        if matches!(operation, Pass | PassUnfollowed | PassGap | Store | Follow) {
            registers[to] = value;
            return;
        }
        let before = registers[to];
        wins.extend(raise(&mut registers[to], &value).to_le_bytes());
        if operation == MergeOrAverage {
            for lane in (0..LANES).filter(|lane| self.balance[*lane] > 0.0) {
                registers[to][lane] =
                    before[lane] + (value[lane] - before[lane]) / instruction.extra as f64;
            }
        }
    }

    /// Returns the registers, and for each chunk where its wins are.
    fn forward(&self, wins: &Spill, progress: Progress) -> io::Result<(Vec<Times>, Vec<Extent>)> {
        let mut registers = Vec::from_iter(self.graph.starts.iter().map(|time| [*time; LANES]));
        let (mut won, mut extents) = (Vec::new(), Vec::new());
        self.graph.program.read_ahead(false, progress, |instructions| {
            for batch in instructions.chunks(BATCH) {
                // Among thousands of ranks these miss the cache, and here the misses overlap.
                black_box(
                    batch
                        .iter()
                        .fold(0, |all, it| all ^ self.factors[it.pool as usize].0[0].to_bits()),
                );
                batch.iter().for_each(|it| self.execute(it, &mut registers, &mut won));
            }
            if self.lanes.iter().any(|lane| lane.wants_path) {
                extents.push(wins.append(&won)?);
            }
            won.clear();
            Ok(())
        })?;
        Ok((registers, extents))
    }

    /// `on_path` has, for each register, the lanes whose path goes through it.
    #[inline(always)]
    fn retrace(
        &self,
        it: &Instruction,
        won: &mut Vec<u8>,
        on_path: &mut [Mask],
        outcomes: &mut [Outcome],
    ) {
        use Operation::*;
        let mut lanes = on_path[it.to as usize];
        if !matches!(it.operation, Pass | PassUnfollowed | PassGap | Store | Follow) {
            let [high, low] = [(); 2].map(|()| won.pop().unwrap_or(0));
            lanes &= Mask::from_le_bytes([low, high]);
        }
        if lanes == 0 {
            return;
        }
        if it.operation >= Store {
            on_path[it.to as usize] &= !lanes;
            on_path[it.from as usize] |= lanes;
        }
        if !(PassGap..Follow).contains(&it.operation) {
            let (costs, key) = (self.costs(it), (it.pool, it.operation == PassUnfollowed));
            lanes_of(lanes)
                .for_each(|lane| *outcomes[lane].path.entry(key).or_default() += costs[lane]);
        }
    }
}

/// At most [`LANES`].
pub fn replay(graph: &Graph, lanes: &[Lane], progress: Progress) -> io::Result<Vec<Outcome>> {
    let each =
        |value: &dyn Fn(&Lane) -> f64| std::array::from_fn(|at| lanes.get(at).map_or(0.0, value));
    let factors = |pool| Factors(each(&|lane| (lane.factor)(pool).into()).map(|it| it as f32));
    let pass = Pass {
        graph,
        lanes,
        factors: (0..graph.pools.len()).map(factors).collect(),
        balance: each(&|lane| u8::from(lane.is_balanced).into()),
        latency: each(&|lane| lane.latency_ns),
    };
    let wins = Spill::default();
    let (registers, mut extents) = pass.forward(&wins, progress)?;
    let (mut on_path, mut outcomes) = (vec![0; registers.len()], Vec::new());
    for (index, lane) in lanes.iter().enumerate() {
        let ends = graph.ends.iter().map(|&end| (registers[end as usize][index], end as usize));
        let last = ends.max_by(|a, b| a.0.total_cmp(&b.0));
        last.inspect(|(_, end)| on_path[*end] |= Mask::from(lane.wants_path) << index);
        let ns = last.map_or(0.0, |(ns, _)| ns) + graph.tail_ns;
        outcomes.push(Outcome { ns, ..Outcome::default() });
    }
    let mut won = Vec::new();
    if !extents.is_empty() {
        graph.program.read_ahead(true, progress, |instructions| {
            extents.pop().map_or(Ok(()), |extent| wins.read(extent, &mut won))?;
            instructions
                .iter()
                .rev()
                .for_each(|it| pass.retrace(it, &mut won, &mut on_path, &mut outcomes));
            Ok(())
        })?;
    }
    Ok(outcomes)
}
