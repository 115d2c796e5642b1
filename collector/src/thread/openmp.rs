//! A thread's parallel regions, its waits in them, and the tasks that interrupt those.

use rexec_record::functions::FunctionId;
use rexec_record::live::Team;
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use super::{KEYED, Kind, Thread};
use crate::Shared;
use crate::addresses::Addresses;
use crate::mpi::Mpi;
use crate::timeline::Timeline;

impl Thread {
    fn top_is(&self, kind: Kind) -> bool {
        self.stack.last().is_some_and(|top| top.kind == kind)
    }

    fn team(&self) -> Option<Team> {
        let region = self.stack.iter().rfind(|it| matches!(it.kind, Kind::Master | Kind::Worker));
        region.map(|region| Team(region.address & !KEYED))
    }

    pub fn join_team(
        &mut self,
        team: Team,
        is_master: bool,
        addresses: &mut Addresses,
        mpi: &mut Mpi,
        shared: &mut Shared,
    ) {
        // A worker may be given to another team before the master of its last has told of the end.
        let is_over = |kind| kind == Kind::Idle || (kind == Kind::Worker && !is_master);
        if let Some(place) = self.stack.iter().take(16).position(|it| is_over(it.kind)) {
            self.end_at(place, Outcome::Returned, mpi, shared);
        }
        let kind = if is_master { Kind::Master } else { Kind::Worker };
        self.enter_keyed(kind, team.0, FunctionId::omp_parallel, team.code(), addresses, shared);
    }

    pub fn leave_team(
        &mut self,
        team: Team,
        time: u64,
        addresses: &mut Addresses,
        mpi: &mut Mpi,
        shared: &mut Shared,
    ) {
        let Some(place) = self.stack.iter().rposition(|it| it.address == team.0 | KEYED) else {
            return;
        };
        let is_worker = self.stack[place].kind == Kind::Worker;
        self.advance_to(time);
        self.end_at(place, Outcome::Returned, mpi, shared);
        if is_worker {
            self.enter_keyed(Kind::Idle, 0, FunctionId::omp_idle, team.code(), addresses, shared);
        }
    }

    pub fn begin_wait(
        &mut self,
        function: FunctionId,
        code: u64,
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) {
        let Some(team) = self.team() else { return };
        let code = if code == 0 { team.code() } else { code };
        if self.enter_keyed(Kind::Wait, 0, function, code, addresses, shared) {
            self.name_team(&mut shared.timeline);
        }
    }

    fn name_team(&mut self, timeline: &mut Timeline) {
        if let Some(Team(address)) = self.team() {
            self.work_on(address, Event::Object { address }, timeline);
        }
    }

    pub fn end_wait(&mut self, timeline: &mut Timeline) {
        if self.top_is(Kind::Wait) {
            self.exit(Outcome::Returned, timeline);
        }
    }

    /// A thread that runs a task is not waiting, so a wait goes on only after it.
    pub fn begin_task(
        &mut self,
        code: u64,
        is_resumed: bool,
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) {
        let wait = self.stack.last().filter(|top| top.kind == Kind::Wait).map(|top| top.node.site);
        self.end_wait(&mut shared.timeline);
        if self.enter_keyed(Kind::Task, 0, FunctionId::omp_task, code, addresses, shared)
            && let Some(top) = self.stack.last_mut()
        {
            top.extra = wait.map_or(u64::MAX, u64::from);
            self.tree.paths[top.node.path as usize].calls -= u64::from(is_resumed);
        }
    }

    pub fn end_task(&mut self, mpi: &mut Mpi, shared: &mut Shared) {
        let Some(place) = self.find(Kind::Task, 0) else { return };
        let wait = self.stack[place].extra.try_into();
        self.end_at(place, Outcome::Returned, mpi, shared);
        if let Ok(site) = wait {
            self.push_again(Kind::Wait, 0, site, &mut shared.timeline);
            self.name_team(&mut shared.timeline);
        }
    }
}
