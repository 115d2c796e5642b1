//! A card for each finding.

use std::cmp::Reverse;

use maud::{Markup, html};
use rexec_analysis::humanize::{duration, name_ranks, percent};
use rexec_analysis::report::{Finding, Report};

use super::widgets::{absent, left_out, meter, shortened};

const MAX_FINDINGS: usize = 30;
const FINDINGS_AT_FIRST: usize = 4;

pub fn section(report: &Report) -> Markup {
    let listed = &report.findings[..report.findings.len().min(MAX_FINDINGS)];
    let (first, further) = listed.split_at(listed.len().min(FINDINGS_AT_FIRST));
    html! {
        @if listed.is_empty() { (absent("Nothing was found that costs much time.")) }
        @for finding in first { (card(finding)) }
        @if !further.is_empty() {
            details {
                summary { (further.len()) " more" }
                @for finding in further { (card(finding)) }
                (left_out(report.findings.len() - listed.len()))
            }
        }
    }
}

/// Sets off the finding's functions and lines from the words around them.
pub fn with_code(text: &str, finding: &Finding) -> Markup {
    let places = [&finding.call, &finding.site, &finding.culprit_site].into_iter().flatten();
    // A share follows each of these, which tells a function such as `time` from the word.
    let functions = finding.meanwhile.iter().map(|hot| (&hot.name, " ("));
    let names: Vec<_> = places.map(|name| (name, "")).chain(functions).collect();
    let next_name = |text: &str| {
        let found = names.iter().filter_map(|(name, after)| {
            Some((text.find(&format!(" {name}{after}"))? + 1, Reverse(name.len())))
        });
        found.min().map(|(start, Reverse(length))| start..start + length)
    };
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(name) = next_name(rest) {
        pieces.push((&rest[..name.start], &rest[name.clone()]));
        rest = &rest[name.end..];
    }
    html! { @for (words, name) in pieces { (words) code { (shortened(name)) } } (rest) }
}

fn card(finding: &Finding) -> Markup {
    let ranks = |ranks: &[u32]| name_ranks(ranks.iter().copied());
    html! {
        article.finding {
            div.cost {
                strong { (percent(finding.share)) } (meter(finding.share))
                span.hint { (duration(finding.seconds)) " lost" }
            }
            div {
                h3 {
                    (finding.title)
                    @if let Some(call) = &finding.call { " in " code { (call) } }
                    @if let Some(culprits) = ranks(&finding.caused_by) {
                        span.culprits { "caused by " (culprits) }
                    }
                }
                @if let Some((advice, account)) = finding.explanation.split_last() {
                    p { (with_code(&account.join(" "), finding)) }
                    p.advice { (advice) }
                }
            }
        }
    }
}
