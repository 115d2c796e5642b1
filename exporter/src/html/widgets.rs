//! Markup that several sections use.

use std::borrow::Cow;

use bytesize::ByteSize;
use maud::{Markup, html};
use serde::Serialize;

/// A C++ template's name can run to pages.
const MAX_NAME: usize = 240;
const MAX_ROWS: usize = 50;
const ROWS_AT_FIRST: usize = 10;

pub fn shortened(name: &str) -> Cow<'_, str> {
    match name.char_indices().nth(MAX_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]).into(),
        None => name.into(),
    }
}

pub fn bytes(count: u64) -> String {
    ByteSize(count).to_string()
}

/// Such as `1,234,567`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// As a CSS length.
pub fn width(share: f64) -> String {
    format!("{:.2}%", 100.0 * share.clamp(0.0, 1.0))
}

pub fn meter(share: f64) -> Markup {
    html! { span.meter { span style={ "width:" (width(share)) } {} } }
}

/// In an attribute, no name in `data` can end the element or start another.
pub fn chart(kind: &str, data: &impl Serialize) -> Markup {
    let json = serde_json::to_string(data).expect("charts have only text for keys");
    html! {
        figure data-chart=(kind) data-json=(json) {
            noscript { p.absent { "This chart needs JavaScript." } }
        }
    }
}

pub fn absent(reason: &str) -> Markup {
    html! { p.absent { (reason) } }
}

/// Of many `items`, it shows the first few, and more on request.
pub fn table<T>(headings: Markup, items: &[T], cells: impl Fn(&T) -> Markup) -> Markup {
    let listed = items.len().min(MAX_ROWS);
    html! {
        div.listing {
            table {
                thead { tr { (headings) } }
                tbody {
                    @for (place, item) in items[..listed].iter().enumerate() {
                        tr.further[place >= ROWS_AT_FIRST] { (cells(item)) }
                    }
                }
            }
            @if listed > ROWS_AT_FIRST {
                details {
                    summary { (listed - ROWS_AT_FIRST) " more" }
                    (left_out(items.len() - listed))
                }
            }
        }
    }
}

pub fn left_out(count: usize) -> Markup {
    html! {
        @if count > 0 { p.hint { "Another " (count) " are in " code { "rexec report --json" } "." } }
    }
}
