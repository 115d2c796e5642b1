//! The arguments of `rexec whatif`.

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command};
use rexec_analysis::whatif::{Faster, Question};

use super::{Request, percent, question, ranks, run_argument, switch, with_base};
use crate::commands::whatif::{Form, WhatIf};
use crate::settings::{Settings, values};
use crate::terminal::misuse;

fn faster(text: &str) -> Result<Faster, &'static str> {
    let (pattern, share) =
        (text.rsplit_once('=').filter(|(pattern, _)| !pattern.trim().is_empty()))
            .ok_or("it must be a name and a share, such as 'solve*=30%'")?;
    let share = percent(share).ok().filter(|share| *share <= 100.0);
    let share = share.ok_or("the share of the time that goes must be from 0% to 100%")?;
    Ok(Faster { pattern: pattern.trim().into(), share: share / 100.0 })
}

fn latency(text: &str) -> Result<f64, &'static str> {
    let time = values::span(text.trim().strip_prefix('+').unwrap_or(text));
    let time = time.filter(|time| !time.is_zero() && time.as_secs() < 3600);
    time.map(|it| it.as_secs_f64()).ok_or("it must be an added time with its unit, such as +5us")
}

pub fn command() -> Command {
    let option = |name, value| Arg::new(name).long(name).value_name(value);
    let faster = option("faster", "PATTERN=PCT%").value_parser(faster).action(ArgAction::Append);
    let latency = option("latency", "+T").value_parser(latency);
    let format = option("format", "FORMAT").value_parser(["text", "json", "coz"]);
    question("rexec whatif", "Predict what a change would gain, or rank those worth making")
        .arg(run_argument())
        .arg(faster.help("Take this share off the time of functions, regions or kernels"))
        .arg(switch("balance").help("Give every rank and thread the mean work"))
        .arg(switch("ideal-network").help("Make MPI cost nothing but its waits"))
        .arg(latency.help("Add this to each crossing of the network, such as +5us"))
        .arg(
            option("ranks", "LIST")
                .value_parser(ranks)
                .help("Apply --faster only to these; without it, make them as fast as the others"),
        )
        .arg(format.ignore_case(true).conflicts_with("json").help("coz prints Coz's profile"))
}

pub fn request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let question = Question {
        faster: flags.get_many("faster").into_iter().flatten().cloned().collect(),
        balance: flags.get_flag("balance"),
        ideal_network: flags.get_flag("ideal-network"),
        latency: flags.get_one("latency").copied().unwrap_or(0.0),
        ranks: flags.get_one("ranks").cloned(),
    };
    let form = match flags.get_one::<String>("format").map(|it| it.to_lowercase()).as_deref() {
        Some("coz") => Form::Coz,
        Some("json") => Form::Json,
        _ if flags.get_flag("json") => Form::Json,
        _ => Form::Text,
    };
    let changes_network = question.ideal_network || question.latency != 0.0;
    if question.ranks.is_some()
        && changes_network
        && question.faster.is_empty()
        && !question.balance
    {
        return Err(misuse("--ranks goes with --faster or --balance: the network is all ranks'"));
    }
    let has_curve = question.faster.len() == 1 && !question.balance && !changes_network;
    if matches!(form, Form::Coz) && !has_curve && !question.is_empty() {
        return Err(misuse(
            "--format coz has curves of functions, so it takes at most one --faster",
        ));
    }
    let whatif = WhatIf { run: flags.get_one("RUN").cloned(), question, form };
    Ok(Request::WhatIf { settings: with_base(flags, settings), whatif })
}
