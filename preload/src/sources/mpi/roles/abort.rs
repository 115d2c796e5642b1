//! `MPI_Abort`, at which a launcher may kill all of the job at once, collectors included.

use crate::recorder::exit;
use crate::sources::mpi::call::{Call, Epilogue};
use crate::sources::mpi::word::Word;

pub struct Abort(Word);

pub fn abort(_: &Call, status: Word) -> Abort {
    Abort(status)
}

impl Epilogue for Abort {
    fn prepare(&self) {
        exit::before_abort(self.0.int());
    }

    fn run(self, _: &Call) {}
}
