//! `rexec whatif`: how long a run would take after a change.

use std::path::PathBuf;

use anyhow::{Result, bail};
use rexec_analysis::locations::Locations;
use rexec_analysis::whatif::{Question, Simulator};
use rexec_exporter::{coz, text};

use crate::commands::{progress, reading};
use crate::settings::Settings;
use crate::terminal::{layout, print, print_json};

pub enum Form {
    Text,
    Json,
    Coz,
}

pub struct WhatIf {
    pub run: Option<PathBuf>,
    /// An empty one asks for a ranking.
    pub question: Question,
    pub form: Form,
}

pub fn whatif(settings: &Settings, WhatIf { run, question, form }: &WhatIf) -> Result<()> {
    let (job, progress) = (reading::open_either(settings, run.as_deref())?, progress::of(settings));
    let locations = Locations::of(&job);
    let simulator = Simulator::new(&locations, None, progress)?;
    let answers = match question.is_empty() {
        true => simulator.rank(progress)?,
        false => simulator.answer(question, progress)?,
    };
    match form {
        Form::Text if question.is_empty() => print(&text::ranking(&answers, layout())),
        Form::Text => print(&text::prediction(&answers, layout())),
        Form::Json => print_json(&answers),
        Form::Coz if answers.scenarios.iter().all(|it| it.curve.is_empty()) => {
            let reason = answers.scenarios.iter().find_map(|it| it.reason.as_deref());
            bail!("there is no curve to write: {}", reason.unwrap_or("no function was sampled"))
        }
        Form::Coz => print(&coz::profile(&answers, job.span_ns.start)),
    }
}
