//! The names that JITs give their code, without each one's marks.

use rexec_record::stored::schema::Line;

use super::unmangled;

/// V8's, before a mark for the compiler's tier.
const SCRIPT_TAGS: [&str; 5] = ["JS:", "LazyCompile:", "Function:", "Script:", "Eval:"];
const JULIA_PREFIXES: [&str; 3] = ["julia_", "japi1_", "japi3_"];

/// Such as `work /src/app.js:12:5`.
fn script(text: &str) -> Option<Line> {
    let (name, place) = text.trim_start_matches(['*', '~', '^', '+', '\'']).split_once(' ')?;
    let (file, number) = place.rsplit_once(':')?.0.rsplit_once(':')?;
    let function = if name.is_empty() { "<anonymous>" } else { name }.into();
    Some(Line {
        function,
        file: file.trim_start_matches("file://").into(),
        number: number.parse().ok()?,
    })
}

/// Numba tags each name with its version and its options.
fn without_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next().into_iter();
    first.chain(parts.map(|it| it.split_once(']').map_or(it, |(_, rest)| rest))).collect()
}

pub fn tidy(line: Line) -> Line {
    let name = &*line.function;
    if let Some(script) = SCRIPT_TAGS.iter().find_map(|tag| script(name.strip_prefix(tag)?)) {
        return if line.file.is_empty() {
            script
        } else {
            Line { function: script.function, ..line }
        };
    }
    let numbered = JULIA_PREFIXES.iter().find_map(|it| name.strip_prefix(it)?.rsplit_once('_'));
    let function = match numbered.filter(|(_, number)| number.parse::<u64>().is_ok()) {
        Some((name, _)) => name.into(),
        None => without_tags(&unmangled(name)).replace("__main__::", ""),
    };
    Line { function, ..line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_jits_names() {
        for (name, expected) in [
            ("JS:*work /src/app.js:12:5", ("work", "/src/app.js", 12)),
            ("julia_relax!_1234", ("relax!", "", 0)),
            ("_ZN8__main__6mandelB2v1Ex", ("mandel(long long)", "", 0)),
            ("double K.work(int)", ("double K.work(int)", "", 0)),
        ] {
            let line = tidy(Line { function: name.into(), ..Line::default() });
            assert_eq!((&*line.function, &*line.file, line.number), expected);
        }
    }
}
