//! Made-up programs, whose numbers of steps are known.

use super::*;
use crate::steps::marks::Call;
use crate::steps::series::Follower;

const STEPS: u64 = 200;
const PERIOD: f64 = 0.003_88;

#[derive(Default)]
struct Program {
    tree: Tree,
    marks: Vec<Mark>,
    time: f64,
}

/// Of a stack such as `main:3 solve:8`.
fn lines(stack: &str) -> impl Iterator<Item = Label> {
    let line = |(function, line): (&str, &str)| Label::Line {
        function: function.into(),
        line: line.parse().unwrap(),
        offset: 0,
    };
    stack.split(' ').filter_map(|it| it.split_once(':')).map(line)
}

impl Program {
    fn call(&mut self, stack: &str, kind: CallKind) {
        let node = self.tree.add(lines(stack).chain([Label::Call(0, kind)]));
        self.time += 2e-6;
        self.marks.push(Mark {
            call: Some(Call { site: 0, node, is_shared: false }),
            time: self.time,
            seconds: 1e-6,
            ..Mark::default()
        });
    }

    fn work(&mut self, stack: &str, milliseconds: f64) {
        let (node, end) = (self.tree.add(lines(stack)), self.time + milliseconds / 1e3);
        for sample in (self.time / PERIOD) as u64..(end / PERIOD) as u64 {
            let time = (sample + 1) as f64 * PERIOD;
            self.marks.push(Mark {
                stack: Some(node),
                time,
                seconds: PERIOD,
                samples: 1,
                ..Mark::default()
            });
        }
        self.time = end;
    }
}

/// How many steps are found in a loop around `step`, after some start-up.
fn count(mut step: impl FnMut(&mut Program, u64)) -> Option<u64> {
    let mut program = Program::default();
    (0..20).for_each(|_| program.call("main:1 read_input:1", CallKind::Rooted));
    program.work("main:2 set_up:1", 100.0);
    (0..STEPS).for_each(|number| step(&mut program, number));
    let mut follower = Follower::new(&program.tree, &find(&program.tree, &program.marks)?);
    program.marks.iter().for_each(|mark| follower.push(mark));
    Some(follower.finish().iter().map(|it| it.count).sum())
}

fn varying(step: u64) -> u64 {
    6 + step * 7919 % 11
}

#[test]
fn a_reduction_ends_steps_of_any_length() {
    for milliseconds in [0.0, 0.05, 0.485, 0.97, 3.0, 20.0] {
        let steps = count(|it, _| {
            it.work("main:3 solve:1", milliseconds);
            it.call("main:4 sum:1", CallKind::Reduction);
        });
        assert_eq!(steps, Some(STEPS), "{milliseconds}");
    }
}

#[test]
fn a_burst_of_calls_from_one_line_is_one_step() {
    for milliseconds in [0.3, 2.0, 20.0] {
        let steps = count(|it, _| {
            (0..6).for_each(|_| it.call("main:3 halo:1", CallKind::Other));
            it.work("main:4 stencil:1", milliseconds);
        });
        assert_eq!(steps, Some(STEPS), "{milliseconds}");
    }
}

#[test]
fn neither_a_solver_nor_the_output_is_the_step() {
    for (solver, rounds) in
        [("solve:1", varying as fn(u64) -> u64), ("solve:1", |_| 10), ("", varying)]
    {
        let steps = count(|it, step| {
            it.call("main:3 halo:1", CallKind::Other);
            for _ in 0..rounds(step) {
                let [multiply, dot] = if solver.is_empty() {
                    ["main:4", "main:5"]
                } else {
                    ["main:4 solve:1", "main:4 solve:2"]
                };
                it.call(&format!("{multiply} halo:1"), CallKind::Other);
                it.work(&format!("{multiply} multiply:1"), 0.3);
                it.call(&format!("{dot} dot:1"), CallKind::Reduction);
            }
            if step % 20 == 0 {
                it.call("main:6 collect:1", CallKind::Rooted);
            }
        });
        assert_eq!(steps, Some(STEPS), "{solver}");
    }
}

#[test]
fn a_step_in_one_function_is_not_taken_for_a_solver() {
    for (name, phase, kind) in [
        ("collect", 0, CallKind::Reduction),
        ("collect", 9, CallKind::Rooted),
        ("write_fields", 9, CallKind::Other),
    ] {
        let steps = count(|it, step| {
            it.call("main:3 cycle:1 halo:1", CallKind::Other);
            it.work("main:3 cycle:2", 1.0);
            it.call("main:3 cycle:3", CallKind::Reduction);
            if step % 10 == phase {
                it.call(&format!("main:4 {name}:1"), kind);
            }
        });
        assert_eq!(steps, Some(STEPS), "{name} {phase}");
    }
}

#[test]
fn correctors_after_a_predictor_are_one_step() {
    for correctors in [2, 3] {
        let steps = count(|it, step| {
            it.call("main:3 courant:1", CallKind::Reduction);
            let mut solve = |line: &str| {
                for _ in 0..varying(step) {
                    it.work(&format!("{line} solve:1"), 1.0);
                    it.call(&format!("{line} solve:2"), CallKind::Reduction);
                }
                it.call("main:6 correct:1", CallKind::Other);
            };
            solve("main:4");
            (0..correctors).for_each(|_| solve("main:5"));
        });
        assert_eq!(steps, Some(STEPS), "{correctors}");
    }
}

#[test]
fn costly_statistics_in_some_steps_are_no_predictor() {
    let steps = count(|it, step| {
        it.work("main:3 advance:1", 5.0);
        it.call("main:3 advance:2", CallKind::Reduction);
        it.call("main:4 halo:1", CallKind::Other);
        if step % 4 == 0 {
            it.work("main:5 statistics:1", 10.0);
            it.call("main:5 statistics:2", CallKind::Reduction);
        }
    });
    assert_eq!(steps, Some(STEPS));
}

#[test]
fn irregular_rebuilds_do_not_end_a_step() {
    let mut next = 0;
    let steps = count(|it, step| {
        it.call("main:3 run:1 decide:1", CallKind::Reduction);
        if step == next {
            next += varying(step);
            it.call("main:3 run:2 exchange:1", CallKind::Other);
            it.call("main:3 run:3 borders:1", CallKind::Other);
        } else {
            (0..2).for_each(|_| it.call("main:3 run:4 forward:1", CallKind::Other));
        }
        it.work("main:3 run:5 forces:1", 1.0);
        (0..2).for_each(|_| it.call("main:3 run:6 reverse:1", CallKind::Other));
    });
    assert_eq!(steps, Some(STEPS));
}

#[test]
fn samples_alone_show_long_steps_and_no_short_ones() {
    let serial = |milliseconds: f64| {
        count(|it, _| {
            it.work("main:3 push:1", milliseconds);
            it.work("main:4 deposit:1", 0.7 * milliseconds);
        })
    };
    assert_eq!([serial(15.0), serial(1.0)], [Some(STEPS), None]);
}
