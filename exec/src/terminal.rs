//! Errors, warnings and results, as the user sees them.

use std::io::Write;
use std::path::Path;

use rexec_exporter::text::Layout;

pub const MISUSE: i32 = 2;
const MIN_WIDTH: usize = 40;
const MAX_WIDTH: usize = 10_000;

/// An error that has an exit status of its own. Any other gives 1.
#[derive(Debug)]
pub struct Refusal {
    pub status: i32,
    pub message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

pub fn misuse(message: impl ToString) -> anyhow::Error {
    Refusal { status: MISUSE, message: message.to_string() }.into()
}

/// One line, in one write, so that ranks do not garble each other. A closed stderr is no error.
pub fn say(line: impl std::fmt::Display) {
    let line = format!("rexec: {line}").replace(char::is_control, " ") + "\n";
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn warn(line: impl std::fmt::Display) {
    say(format_args!("warning: {line}"));
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Relative to the current folder, if it is inside. That folder itself is then empty.
pub fn relative(path: &Path) -> &Path {
    path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path)
}

/// [`relative`], for a sentence.
pub fn shown(path: &Path) -> String {
    match relative(path) {
        inside if inside.as_os_str().is_empty() => ".".into(),
        path => path.display().to_string(),
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write to {}", shown(path))
}

/// The room for printed text: `COLUMNS`, or else the width of the terminal that gets it.
pub fn layout() -> Layout {
    let given = std::env::var("COLUMNS").ok().and_then(|it| it.trim().parse().ok());
    let measured = terminal_size::terminal_size_of(std::io::stdout()).map(|(it, _)| it.0.into());
    let width = given.filter(|it| *it > 0).or(measured).unwrap_or(Layout::default().width);
    Layout { width: width.clamp(MIN_WIDTH, MAX_WIDTH), top: None, cuts_source: measured.is_some() }
}
