//! The arguments of `rexec embed`.

use anyhow::Result;
use clap::{Arg, ArgGroup, ArgMatches, Command};

use super::{Request, path, switch};
use crate::commands::embed::Embed;
use crate::settings::{SETTINGS, Setting, Settings};

/// Here `-o` names the copy.
fn argument(setting: &Setting) -> Arg {
    match setting.flag {
        "output" => setting.argument().short(None).long("output-dir"),
        _ => setting.argument(),
    }
}

pub fn command() -> Command {
    let output = path("COPY").short('o').long("output").required(true);
    Command::new("rexec embed")
        .about("Make a copy of a program that records itself, with these settings")
        .override_usage(
            "rexec embed [OPTIONS] PROGRAM -o COPY\n       rexec embed [OPTIONS] --object -o FILE",
        )
        .arg(path("PROGRAM").help("A dynamically linked executable, which is left as it is"))
        .arg(output.help("The file to write"))
        .arg(switch("object").help("Write an object file to link a program with, and no copy"))
        .group(ArgGroup::new("what").args(["PROGRAM", "object"]).required(true))
        .args(SETTINGS.iter().filter(|setting| setting.flag != "dry-run").map(argument))
}

pub fn request(flags: &ArgMatches, settings: Settings) -> Result<Request> {
    let [program, output] = ["PROGRAM", "COPY"].map(|id| flags.get_one(id).cloned());
    Ok(Request::Embed { settings, embed: Embed { program, output: output.unwrap_or_default() } })
}
