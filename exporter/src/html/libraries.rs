//! The drawing libraries. `vendor/README.md` tells where they are from.

use maud::{Markup, PreEscaped, html};

/// The others need the first.
const SCRIPTS: [&str; 3] = [
    include_str!("vendor/d3.min.js"),
    include_str!("vendor/plot.umd.min.js"),
    include_str!("vendor/d3-flamegraph.umd.min.js"),
];

const LICENCES: [(&str, &str); 6] = [
    ("D3", include_str!("vendor/d3.LICENSE")),
    ("Observable Plot", include_str!("vendor/plot.LICENSE")),
    ("isoformat", include_str!("vendor/isoformat.LICENSE")),
    ("interval-tree-1d", include_str!("vendor/interval-tree-1d.LICENSE")),
    ("binary-search-bounds", include_str!("vendor/binary-search-bounds.LICENSE")),
    ("d3-flame-graph", include_str!("vendor/d3-flamegraph.LICENSE")),
];

pub fn scripts() -> Markup {
    html! { @for script in SCRIPTS { script { (PreEscaped(script)) } } }
}

pub fn notices() -> Markup {
    html! {
        details {
            summary { "Licences of the drawing libraries" }
            @for (name, licence) in LICENCES { h4 { (name) } pre { (licence) } }
        }
    }
}
