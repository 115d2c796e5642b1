//! The neighbours that a communicator's topology gives this rank.

use rexec_record::live::Direction;

use crate::sources::mpi::abi::Abi;
use crate::sources::mpi::call::Scratch;
use crate::sources::mpi::word::Word;

/// Calls `visit` with each neighbour's place in the buffer and its rank, but not for
/// `MPI_PROC_NULL`.
pub unsafe fn for_each(abi: &Abi, comm: u64, mut visit: impl FnMut(Direction, usize, i32)) {
    let (queries, comm) = (&abi.queries, Word(comm));
    let mut visit = |direction, place, rank| (rank >= 0).then(|| visit(direction, place, rank));
    let mut both_ways = |place, rank| {
        visit(Direction::Out, place, rank);
        visit(Direction::In, place, rank);
    };
    let [cartesian, graph, distributed] = abi.topologies;
    let topology: i32 = queries.Topo_test.ask([comm]);
    if topology == cartesian {
        for dimension in 0..queries.Cartdim_get.ask::<u32>([comm]) as usize {
            let (mut below, mut above) = (-1, -1);
            let (lower, upper) = (Word::to(&raw mut below), Word::to(&raw mut above));
            queries.Cart_shift.call([comm, Word(dimension as u64), Word(1), lower, upper]);
            both_ways(2 * dimension, below);
            both_ways(2 * dimension + 1, above);
        }
    } else if topology == graph {
        let me = Word(abi.rank(comm.0) as u64);
        let degree = queries.Graph_neighbors_count.ask::<u32>([comm, me]) as usize;
        let Some((_buffer, ranks)) = ints(degree) else { return };
        if queries.Graph_neighbors.call([comm, me, Word(degree as u64), ranks]) {
            (0..degree).for_each(|place| both_ways(place, ranks.read(place)));
        }
    } else if topology == distributed {
        let mut answers = [0u32; 3];
        let [a, b, c] = answers.each_mut().map(|answer| Word::to(answer));
        queries.Dist_graph_neighbors_count.call([comm, a, b, c]);
        let [ins, outs, _] = answers.map(|answer| answer as usize);
        let Some((_buffer, sources)) = ints(2 * (ins + outs)) else { return };
        let after = |count: usize| sources.add(count * size_of::<i32>());
        let (targets, in_weights, out_weights) =
            (after(ins), after(ins + outs), after(2 * ins + outs));
        let (in_degree, out_degree) = (Word(ins as u64), Word(outs as u64));
        let arguments = [comm, in_degree, sources, in_weights, out_degree, targets, out_weights];
        if queries.Dist_graph_neighbors.call(arguments) {
            (0..outs).for_each(|place| _ = visit(Direction::Out, place, targets.read(place)));
            (0..ins).for_each(|place| _ = visit(Direction::In, place, sources.read(place)));
        }
    }
}

/// Room for `count` C `int`s, and its address.
fn ints(count: usize) -> Option<(Scratch, Word)> {
    let mut buffer = Scratch::with_capacity(count.div_ceil(2))?;
    buffer.0.resize(count.div_ceil(2), 0);
    let address = Word::to(buffer.0.as_mut_ptr());
    Some((buffer, address))
}
