//! Joining Nsight Compute's metrics, from its CSV, to a report's kernels.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Kernel, Ncu, NcuMetric, Report};

/// Each by its names on the raw page and on the details page, now and up to 2020.
const COMPUTE: &[&str] = &[
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "Compute (SM) Throughput",
    "Compute (SM) [%]",
    "SM [%]",
    "SOL SM",
    "sm__sol_pct",
];
const MEMORY: &[&str] = &[
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "Memory Throughput",
    "Memory [%]",
    "SOL Memory",
    "gpu__compute_memory_sol_pct",
];
const OCCUPANCY: &[&str] = &[
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "Achieved Occupancy",
    "sm__active_warps_avg_per_active_cycle_pct",
];
const DECIMAL_COMMA: &str = "has a decimal comma; run ncu with LC_ALL=C";
const MAX_NAMED: usize = 3;

#[derive(Default)]
struct Readings {
    /// The sum and the count of each metric, by its name and unit.
    numbers: BTreeMap<(String, String), (f64, f64)>,
    /// Such as `Duration 'n/a'`.
    unreadable: BTreeSet<String>,
}

/// What Nsight Compute has measured, by kernel.
pub struct Metrics(BTreeMap<String, Readings>);

impl Readings {
    /// Passes over a setting that is a word, such as `CachePreferNone`.
    fn add(&mut self, name: &str, unit: &str, value: &str) -> Result<()> {
        // Some locales group digits by spaces or apostrophes.
        let digits = value.replace([',', '\'', '’', ' ', '\u{a0}', '\u{202f}'], "");
        let Some(number) = digits.parse().ok().filter(|it: &f64| it.is_finite()) else {
            let is_a_word =
                unit.is_empty() && value.starts_with(char::is_uppercase) && !value.contains('/');
            let is_numeric = value.chars().all(|it| it.is_ascii_digit() || ".,".contains(it));
            ensure!(!(is_numeric && value.contains(',')), "'{value}' {DECIMAL_COMMA}");
            if !is_a_word && !value.is_empty() {
                self.unreadable.insert(format!("{name} '{value}'"));
            }
            return Ok(());
        };
        let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
        let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
        ensure!(is_grouped && !fraction.contains(','), "'{value}' {DECIMAL_COMMA}");
        let (sum, count) = self.numbers.entry((name.into(), unit.into())).or_default();
        (*sum, *count) = (*sum + number, *count + 1.0);
        Ok(())
    }

    fn means(&self) -> Ncu {
        let mean = |((name, unit), (sum, count)): (&(String, String), &(f64, f64))| NcuMetric {
            name: name.clone(),
            unit: unit.clone(),
            value: sum / count,
        };
        let metrics: Vec<_> = self.numbers.iter().map(mean).collect();
        let percent = |names: &[&str]| {
            let is_named = |it: &NcuMetric| names.iter().any(|n| n.eq_ignore_ascii_case(&it.name));
            let mut shares = metrics.iter().filter(|it| it.unit == "%" || it.name.ends_with("[%]"));
            shares.find(|it| is_named(it)).map(|metric| metric.value)
        };
        let [compute_percent, memory_percent, occupancy_percent] =
            [COMPUTE, MEMORY, OCCUPANCY].map(percent);
        Ncu { compute_percent, memory_percent, occupancy_percent, metrics }
    }
}

impl Metrics {
    /// Of the details page, with a row for each metric, or of the raw page, with a column for each.
    pub fn parse(text: &str) -> Result<Self> {
        // The program's own output comes first, and ncu's messages may be anywhere.
        let is_heading = |line: &str| {
            let line = line.to_lowercase();
            line.contains("kernel name") && line.contains("process id")
        };
        let lines = text.lines().skip_while(|line| !is_heading(line));
        let lines: Vec<_> = lines.map(str::trim).filter(|line| !line.starts_with("==")).collect();
        let table = lines.join("\n");
        let mut reader = ReaderBuilder::new();
        let mut reader = reader.flexible(true).trim(Trim::All).from_reader(table.as_bytes());
        let headings = reader.headers()?.clone();
        let column = |name: &str| headings.iter().position(|it| it.eq_ignore_ascii_case(name));
        let kernel = column("Kernel Name")
            .context("it has no column 'Kernel Name' between commas, as 'ncu --csv' prints it")?;
        // A summary has each metric's mean.
        let value = column("Metric Value").or_else(|| column("Average"));
        let (details, unit) = (column("Metric Name").zip(value), column("Metric Unit"));
        let (mut kernels, mut units) = (BTreeMap::<String, Readings>::new(), StringRecord::new());
        for row in reader.records() {
            let row = row?;
            let cell = |column: usize| row.get(column).unwrap_or_default();
            if cell(kernel).is_empty() {
                units = if units.is_empty() && row.len() > kernel { row } else { units };
                continue;
            }
            let readings = kernels.entry(cell(kernel).into()).or_default();
            if let Some((name, value)) = details {
                readings.add(cell(name), unit.map_or("", cell), cell(value))?;
                continue;
            }
            for (column, name) in headings.iter().enumerate().filter(|(_, it)| it.contains("__")) {
                readings.add(name, units.get(column).unwrap_or_default(), cell(column))?;
            }
        }
        kernels
            .retain(|_, readings| !readings.numbers.is_empty() || !readings.unreadable.is_empty());
        let unreadable = kernels.values().find_map(|it| it.unreadable.first());
        let unreadable = unreadable.map(|it| format!("; {it} is no number"));
        let has_numbers = kernels.values().any(|it| !it.numbers.is_empty());
        ensure!(has_numbers, "it has no kernel with metrics{}", unreadable.unwrap_or_default());
        Ok(Self(kernels))
    }
}

/// What is left of a C++ name without all that demanglers print differently: spaces, `const`,
/// `void`, namespaces, and the types of constants.
fn normalized(name: &str) -> Vec<&str> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut rest, mut pieces) = (name, Vec::<&str>::new());
    while let Some(first) = rest.chars().next() {
        if let Some(after) = ["(anonymous namespace)::", "<unnamed>::"]
            .into_iter()
            .find_map(|anonymous| rest.strip_prefix(anonymous))
        {
            rest = after;
            continue;
        }
        let word = rest.find(|letter| !is_in_word(letter)).unwrap_or(rest.len());
        let (piece, after) = rest.split_at(word.max(first.len_utf8()));
        rest = after.strip_prefix("::").unwrap_or(after);
        match piece {
            _ if word > 0 && after.starts_with("::") => {}
            " " | "const" | "void" => {}
            "true" => pieces.push("1"),
            "false" => pieces.push("0"),
            _ if first.is_ascii_digit() => {
                let cast = pieces.iter().rposition(|it| *it == "(");
                pieces.truncate(cast.filter(|_| pieces.last() == Some(&")")).unwrap_or(usize::MAX));
                pieces.push(piece.trim_end_matches(['u', 'l']));
            }
            _ => pieces.push(piece),
        }
    }
    pieces
}

/// The places of the kernels that ncu may mean by `name`.
fn candidates(name: &str, kernels: &[Kernel], normalized_names: &[Vec<&str>]) -> Vec<usize> {
    if let Some(place) = kernels.iter().position(|kernel| kernel.symbol == name) {
        return vec![place];
    }
    let wanted = normalized(name);
    // It may print the function's bare name.
    let fits = |own: &[&str]| own == wanted || (wanted.len() == 1 && own.starts_with(&wanted));
    (0..kernels.len()).filter(|place| fits(&normalized_names[*place])).collect()
}

impl Report {
    /// Gives the kernels their metrics. It is an error if none of them has any.
    pub fn join(&mut self, metrics: &Metrics) -> Result<()> {
        let kernels = self.gpu.as_mut().map_or(&mut [][..], |gpu| &mut gpu.kernels);
        let normalized_names: Vec<_> =
            kernels.iter().map(|kernel| normalized(&kernel.name)).collect();
        let (mut joined, mut absent, mut ambiguous) = (Vec::new(), Vec::new(), Vec::new());
        for (name, readings) in &metrics.0 {
            match candidates(name, kernels, &normalized_names)[..] {
                [place] => joined.push((place, readings.means())),
                [] => absent.push(name.as_str()),
                _ => ambiguous.push(name.as_str()),
            }
        }
        let list = |names: &[&str]| match names.split_at_checked(MAX_NAMED) {
            Some((first, rest @ [_, ..])) => {
                format!("{} and {} more", first.join("; "), rest.len())
            }
            _ => names.join("; "),
        };
        let unreadable = BTreeSet::from_iter(
            metrics.0.values().flat_map(|it| &it.unreadable).map(String::as_str),
        );
        let problems = [
            (Vec::from_iter(unreadable), "there is no number in", ""),
            (absent, "the run has no kernel", ""),
            (ambiguous, "several kernels are", " (run ncu with --print-kernel-base mangled)"),
        ];
        let problems = problems.iter().filter(|(names, ..)| !names.is_empty());
        let problems = problems.map(|(names, what, how)| format!("{what} {}{how}", list(names)));
        if joined.is_empty() {
            bail!("{}", problems.collect::<Vec<_>>().join(", and "));
        }
        self.notes.extend(problems.map(|it| format!("Some of ncu's metrics are left out: {it}.")));
        joined.into_iter().for_each(|(place, ncu)| kernels[place].ncu = Some(ncu));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::normalized;

    #[test]
    fn demanglers_may_differ_but_types_may_not() {
        let own = normalized("void a::(anonymous namespace)::f<float, 3u, true>(b::T const*, int)");
        assert_eq!(own, normalized("void f<float, (unsigned int)3, (bool)1>(const T *, int)"));
        assert_eq!(own, normalized("void a::<unnamed>::f<float, 3, 1>(const b::T *, int)"));
        assert_ne!(own, normalized("void f<double, 3, 1>(const T *, int)"));
        assert_ne!(own, normalized("void f<float, 4, 1>(const T *, int)"));
    }
}
