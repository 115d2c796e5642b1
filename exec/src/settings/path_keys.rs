//! Paths with omnitrace's keys in them, such as `out/%tag%-%job%`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rexec_analysis::recording::find::{DATA_FOLDER, LATEST};
use wildmatch::WildMatch;

use super::given::{Expected, Parsed, variable};
use crate::settings::spelling;

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Variable(String),
    Job,
    Tag,
    Size,
    LaunchTime,
    Rank,
    Pid,
}

const KEYS: [(&str, Key); 6] = [
    ("%job%", Key::Job),
    ("%tag%", Key::Tag),
    ("%size%", Key::Size),
    ("%launch_time%", Key::LaunchTime),
    ("%rank%", Key::Rank),
    ("%pid%", Key::Pid),
];

const JOB_VARIABLES: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

impl Key {
    /// Where that does not depend on what was launched.
    pub fn value_afterwards(&self) -> Option<OsString> {
        match self {
            Self::Variable(name) => Some(variable(name).unwrap_or_default()),
            Self::Job => JOB_VARIABLES.into_iter().find_map(variable),
            _ => None,
        }
    }

    /// The key that `text` starts with, and its length.
    fn at_start_of(text: &[u8]) -> Parsed<Option<(Self, usize)>> {
        let text = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        for (open, close) in [("%env{", "}%"), ("$env{", "}")] {
            if text.get(..open.len()).is_some_and(|start| start.eq_ignore_ascii_case(open)) {
                let (name, _) =
                    text[open.len()..].split_once(close).ok_or("closed, as %env{X}% is")?;
                return Ok(Some((
                    Self::Variable(name.into()),
                    open.len() + name.len() + close.len(),
                )));
            }
        }
        let is_word = |name: &&str| {
            name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        };
        let name = text.strip_prefix('%').and_then(|rest| Some(rest.split_once('%')?.0));
        let Some(name) = name.filter(is_word) else { return Ok(None) };
        let written = format!("%{}%", name.to_lowercase());
        match KEYS.into_iter().find(|(known, _)| *known == written) {
            Some((_, key)) => Ok(Some((key, written.len()))),
            None => Err(Expected {
                what: format!("free of the unknown key {written}"),
                hint: spelling::hint(&written, KEYS.map(|(known, _)| known)),
            }),
        }
    }
}

#[derive(Clone, Debug)]
enum Piece {
    Byte(u8),
    Key(Key),
}

/// The pieces of each component of a path.
#[derive(Clone, Debug)]
pub struct Template(Vec<Vec<Piece>>);

impl Template {
    pub fn parse(text: &OsStr) -> Parsed<Self> {
        let pieces = |component: Component| {
            let (mut rest, mut pieces) = (component.as_os_str().as_bytes(), Vec::new());
            while let Some(&byte) = rest.first() {
                let key = if b"%$".contains(&byte) { Key::at_start_of(rest)? } else { None };
                let (piece, length) =
                    key.map_or((Piece::Byte(byte), 1), |(key, length)| (Piece::Key(key), length));
                pieces.push(piece);
                rest = &rest[length..];
            }
            Ok(pieces)
        };
        Path::new(text).components().map(pieces).collect::<Parsed<_>>().map(Self)
    }

    pub fn literal(path: &Path) -> Self {
        let bytes =
            |it: Component| it.as_os_str().as_bytes().iter().map(|it| Piece::Byte(*it)).collect();
        Self(path.components().map(bytes).collect())
    }

    pub fn has(&self, key: &Key) -> bool {
        self.0.iter().flatten().any(|piece| matches!(piece, Piece::Key(it) if it == key))
    }

    /// It ends before the first component with a key that has no value.
    pub fn fill(&self, value: impl Fn(&Key) -> Option<OsString>) -> PathBuf {
        let bytes = |piece: &Piece| match piece {
            Piece::Byte(byte) => Some(vec![*byte]),
            Piece::Key(key) => Some(without_slashes(&value(key)?).into_vec()),
        };
        let component = |(place, pieces): (usize, &Vec<Piece>)| match &pieces[..] {
            // A variable that begins the path may be one itself, as `SCRATCH` is.
            [Piece::Key(key)] if place == 0 => value(key),
            _ => {
                let bytes: Option<Vec<_>> = pieces.iter().map(bytes).collect();
                Some(OsString::from_vec(bytes?.concat()))
            }
        };
        self.0.iter().enumerate().map_while(component).collect()
    }

    /// For a subcommand, which knows nothing of the launch.
    pub fn afterwards(&self) -> PathBuf {
        self.fill(Key::value_afterwards)
    }

    /// Of the folders that launches may have made of it, the one that had a run last. This job's
    /// own come first.
    pub fn latest_base(&self) -> PathBuf {
        let of_any_job = |key: &Key| key.value_afterwards().filter(|_| *key != Key::Job);
        let own = self.last_used(Key::value_afterwards);
        own.or_else(|| self.last_used(of_any_job)).unwrap_or_else(|| self.afterwards())
    }

    /// A key without a value matches anything.
    fn last_used(&self, value: impl Fn(&Key) -> Option<OsString>) -> Option<PathBuf> {
        let (known, pattern) =
            (self.fill(&value), self.fill(|key| value(key).or(Some("*".into()))));
        let (mut all, mut deepest) = (vec![known.clone()], vec![known.clone()]);
        for part in pattern.strip_prefix(&known).into_iter().flatten() {
            let part = WildMatch::new(&part.to_string_lossy());
            let inside = |folder: &PathBuf| Path::new(".").join(folder).read_dir();
            let entries = deepest.iter().flat_map(inside).flatten().flatten();
            let matching = entries.filter(|it| part.matches(&it.file_name().to_string_lossy()));
            deepest = matching.map(|entry| entry.path()).collect();
            all.extend(deepest.iter().cloned());
        }
        let last_run = |base: &PathBuf| {
            base.join(DATA_FOLDER).join(LATEST).symlink_metadata().and_then(|it| it.modified()).ok()
        };
        all.into_iter().filter(|it| last_run(it).is_some()).max_by_key(last_run)
    }

    pub fn unset_variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().filter_map(|piece| match piece {
            Piece::Key(Key::Variable(name)) if variable(name).is_none() => Some(name.as_str()),
            _ => None,
        })
    }
}

pub fn without_slashes(value: &OsStr) -> OsString {
    let bytes = value.as_bytes().iter().map(|&byte| if byte == b'/' { b'_' } else { byte });
    OsString::from_vec(bytes.skip_while(|byte| *byte == b'_').collect())
}
