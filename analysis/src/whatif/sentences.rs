//! Answers in words, for the terminal and for the page alike.

use super::model::{Answers, Kind, Scenario};
use crate::humanize::percent;

impl Scenario {
    /// Its gain and its interval, such as `21.0%` and `19.5-22.4%`, of a run of this length.
    pub fn percentages(&self, length: f64) -> Option<[String; 2]> {
        let [gain, least, most] =
            [self.seconds?, self.high?, self.low?].map(|it| 100.0 * (1.0 - it / length).max(0.0));
        Some([format!("{gain:.1}%"), format!("{least:.1}-{most:.1}%")])
    }

    /// How to read its number.
    pub fn advice(&self) -> Option<String> {
        Some(match (self.kind, self.stops_at) {
            (Kind::Balance, _) => "That is an upper bound: it moves work at no cost.".into(),
            (_, Some(0.0)) => {
                "That code has no time on the critical path, so no speed helps.".into()
            }
            (_, stop) => format!("Beyond {} faster, more speed stops helping.", percent(stop?)),
        })
    }
}

impl Answers {
    /// A sentence for each reason that has left scenarios without numbers.
    pub fn refusals(&self) -> Vec<String> {
        let mut reasons = Vec::<(&str, Vec<&str>)>::new();
        for Scenario { reason, name, change, .. } in &self.scenarios {
            let (Some(reason), what) = (reason, name.as_ref().unwrap_or(change)) else { continue };
            match reasons.iter_mut().find(|(known, _)| known == reason) {
                Some((_, all)) => all.push(what),
                None => reasons.push((reason, vec![what])),
            }
        }
        let sentence = |(reason, all): (&str, Vec<&str>)| match all.len() == self.scenarios.len() {
            true => format!("The recording cannot tell what a change would gain: {reason}."),
            false => format!("The recording cannot tell for {}: {reason}.", all.join(", ")),
        };
        reasons.into_iter().map(sentence).collect()
    }
}
