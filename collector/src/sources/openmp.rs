//! A thread's parallel regions, its waits in them, and the tasks that interrupt those.

use rexec_record::live::{OmpTeam, OpenMpRecord};
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use crate::calls::{CallStack, Kind, Scope};
use crate::shared::Shared;

pub fn apply(calls: &mut CallStack, record: OpenMpRecord, scope: &mut Scope) {
    match record {
        OpenMpRecord::ParallelBegin { team, is_master } => join_team(calls, team, is_master, scope),
        OpenMpRecord::WaitBegin { function, code } => begin_wait(calls, function, code, scope),
        OpenMpRecord::WaitEnd {} => end_wait(calls, scope),
        OpenMpRecord::TaskBegin { code, is_resumed } => begin_task(calls, code, is_resumed, scope),
        OpenMpRecord::TaskEnd {} => end_task(calls, scope),
    }
}

fn team(calls: &CallStack) -> Option<OmpTeam> {
    let region = calls.frames().iter().rfind(|it| matches!(it.kind, Kind::Master | Kind::Worker));
    region.map(|region| OmpTeam(region.key()))
}

/// The site of the innermost frame, if that is a wait.
fn wait_site(calls: &CallStack) -> Option<u32> {
    calls.frames().last().filter(|top| top.kind == Kind::Wait).map(|top| top.node.site)
}

fn join_team(calls: &mut CallStack, team: OmpTeam, is_master: bool, scope: &mut Scope) {
    // A worker may be given to another team before the master of its last has told of the end.
    let is_over = |kind| kind == Kind::Idle || (kind == Kind::Worker && !is_master);
    if let Some(place) = calls.frames().iter().take(16).position(|it| is_over(it.kind)) {
        calls.end_at(place, Outcome::Returned, scope);
    }
    let kind = if is_master { Kind::Master } else { Kind::Worker };
    calls.enter_keyed(kind, team.0, FunctionId::omp_parallel, team.code(), scope);
}

pub fn leave_team(calls: &mut CallStack, team: OmpTeam, time: u64, scope: &mut Scope) {
    let places = [Kind::Master, Kind::Worker].map(|kind| calls.find(kind, team.0));
    let Some(place) = places[0].max(places[1]) else { return };
    calls.advance_to(time);
    calls.end_at(place, Outcome::Returned, scope);
    if places[1] == Some(place) {
        calls.enter_keyed(Kind::Idle, 0, FunctionId::omp_idle, team.code(), scope);
    }
}

fn begin_wait(calls: &mut CallStack, function: FunctionId, code: u64, scope: &mut Scope) {
    let Some(team) = team(calls).filter(|_| function.category().is_some()) else { return };
    let code = if code == 0 { team.code() } else { code };
    if calls.enter_keyed(Kind::Wait, 0, function, code, scope) {
        name_team(calls, scope.shared);
    }
}

fn name_team(calls: &mut CallStack, shared: &mut Shared) {
    if let Some(OmpTeam(address)) = team(calls) {
        calls.work_on(address, Event::Object { address }, shared);
    }
}

fn end_wait(calls: &mut CallStack, scope: &mut Scope) {
    if wait_site(calls).is_some() {
        calls.close(Outcome::Returned, scope);
    }
}

/// A thread that runs a task is not waiting, so a wait goes on only after it.
fn begin_task(calls: &mut CallStack, code: u64, is_resumed: bool, scope: &mut Scope) {
    let wait = wait_site(calls);
    end_wait(calls, scope);
    if calls.enter_keyed(Kind::Task, 0, FunctionId::omp_task, code, scope)
        && let Some(top) = calls.top_mut()
    {
        top.extra = wait.map(u64::from);
        is_resumed.then(|| calls.uncount());
    }
}

fn end_task(calls: &mut CallStack, scope: &mut Scope) {
    let Some(place) = calls.find(Kind::Task, 0) else { return };
    let wait = calls.frames()[place].extra;
    calls.end_at(place, Outcome::Returned, scope);
    if let Some(site) = wait {
        calls.enter_again(Kind::Wait, 0, site as u32, scope.shared);
        name_team(calls, scope.shared);
    }
}
