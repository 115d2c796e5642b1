//! The man page and shell completions, made from the declared options.

use anyhow::Result;
use clap_complete::Shell;
use clap_mangen::Man;

use super::whole_command;

/// One page, with a section for each subcommand.
pub fn man_page() -> Result<String> {
    let (command, mut page) = (whole_command(), Vec::new());
    let man = Man::new(command.clone().subcommand_value_name("SUBCOMMAND"));
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    let usage = command.clone().render_usage().to_string();
    let lines: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    page.extend(
        format!(".SH SYNOPSIS\n.nf\n{}\n.fi\n", lines.join("\n").replace('-', "\\-")).bytes(),
    );
    man.render_options_section(&mut page)?;
    for subcommand in command.get_subcommands() {
        let mut options = Vec::new();
        Man::new(subcommand.clone()).render_options_section(&mut options)?;
        let (name, about) = (subcommand.get_name(), subcommand.get_about().unwrap_or_default());
        let heading = format!(".SH \"REXEC {}\"\n{about}.", name.to_uppercase());
        page.extend(String::from_utf8(options)?.replace(".SH OPTIONS", &heading).bytes());
    }
    Ok(String::from_utf8(page)?)
}

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut whole_command(), "rexec", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
