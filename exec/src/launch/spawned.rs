//! Ranks that `MPI_Comm_spawn` starts. They join their parents' run, with the same settings.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result};
use prost::Message;
use rexec_collector::Spawns;
use rexec_record::stored::schema::{Launch, RankRange, Spawn};

use crate::launch::placing::Placement;
use crate::launch::rank::{self, Place};
use crate::launch::{self, program};
use crate::results::outputs::Outputs;
use crate::rundir::{Run, Seat};
use crate::settings::Settings;
use crate::terminal::warn;

/// A parent's part.
pub struct Spawner {
    pub run: Run,
    pub launch: Launch,
}

fn read(run: &Run, key: u64) -> Option<Launch> {
    Launch::decode(&run.spawn(key)?[..]).ok()
}

impl Spawns for Spawner {
    fn add(&self, key: u64, token: u64, count: u32, ranks: u32, parents: &[RankRange]) {
        // Without it, the new ranks run unrecorded, and say so.
        let Ok(first_rank) = self.run.add_ranks(count, ranks) else { return };
        let spawn = Some(Spawn { first_rank, count, parents: parents.into() });
        let bytes = Launch { spawn, ..self.launch.clone() }.encode_to_vec();
        let _ = [key, token].into_iter().try_for_each(|name| self.run.describe_spawn(name, &bytes));
    }

    fn first_rank(&self, key: u64) -> Option<u32> {
        Some(read(&self.run, key)?.spawn?.first_rank)
    }
}

/// What a new rank has from the root of its parents.
pub struct Parent {
    run: Run,
    launch: Launch,
}

impl Parent {
    pub fn place(&self, place: &Place, address: &str) -> Result<Placement> {
        let (seat, _) =
            Seat::enter(self.run.clone(), place.rank, address)?.context("its rank is taken")?;
        let outputs =
            Outputs { rank: Some(place.rank), ..Outputs::of_launch(&self.launch, &self.run) };
        Ok(Placement {
            seat,
            outputs,
            is_first: false,
            is_fallback: false,
            previous: None,
            spawn: self.launch.spawn.clone(),
        })
    }
}

/// `arguments` are those after [`rexec_record::live::SPAWNED_FLAG`].
pub fn launch(arguments: &[OsString]) -> Result<()> {
    let [run, token, command @ ..] = arguments else {
        anyhow::bail!("only rexec itself spawns ranks")
    };
    let (run, mut command) = (Run::at(run.into()), command.to_vec());
    let name = command.first_mut().context("there is no program")?;
    // MPI also looks in the current folder.
    if program::find(name).is_err() {
        *name = Path::new(".").join(&name).into();
    }
    let launch = token.to_str().and_then(|it| read(&run, it.parse().ok()?));
    let Some((Spawn { first_rank, count, .. }, launch)) =
        launch.and_then(|it| Some((it.spawn.clone()?, it)))
    else {
        warn(format_args!(
            "a spawned rank runs, but is not recorded: it cannot read {}",
            run.folder.display()
        ));
        return Err(program::refusal(
            OsStr::new(&command[0]),
            &program::exec(&command[0], &command),
            "",
        ));
    };
    let own = rank::place();
    let place = Place {
        rank: first_rank + own.rank,
        size: Some(first_rank + count),
        job_id: Some(String::new()),
        ..own
    };
    launch::start(
        &Settings::recall(&launch.settings),
        &command[0],
        &command,
        place,
        Some(&Parent { run, launch }),
    )
}
