//! `rexec.toml`: a key for each flag.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::given::{Given, Level, is_blank, user_folder};
use super::{SETTINGS, Setting};
use crate::settings::{spelling, text_file};
use crate::terminal::{misuse, shown};

const NAME: &str = "rexec.toml";
const LOADING_CODE: [&str; 2] = ["preload", "cupti-path"];

pub fn find(named: Option<&Path>, warnings: &mut Vec<String>) -> Option<PathBuf> {
    let users = user_folder("XDG_CONFIG_HOME", ".config");
    let files = [Some(NAME.into()), users.map(|folder| folder.join(NAME))];
    let counts = |file: &PathBuf| file.exists() && text_file::is_to_be_obeyed(file, warnings);
    named.map(Into::into).or_else(|| files.into_iter().flatten().find(counts))
}

pub fn read(named: Option<&Path>, warnings: &mut Vec<String>) -> Result<Vec<Given>> {
    let Some(file) = find(named, warnings) else { return Ok(Vec::new()) };
    let text = text_file::read_settings(&file)?;
    let place = |span: Range<usize>| {
        let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        format!("{}:{line}", shown(&file))
    };
    let (table, mut errors) = DeTable::parse_recoverable(&text);
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    // TOML would refuse `True` or `1M`, but there is no doubt about what they mean.
    let is_in_a_word = |span: Range<usize>| {
        let mut words = entries.iter().flat_map(|(_, value)| items(value)).map(Spanned::span);
        words.any(|word| word.contains(&span.start) && !text[word].contains(['"', '\'', '[', '{']))
    };
    errors.retain(|error| !error.span().is_some_and(is_in_a_word));
    if let Some(error) = errors.first() {
        let place = place(error.span().unwrap_or_default());
        return Err(misuse(format!("{place}: {}", error.message())));
    }

    let mut all: Vec<Given> = Vec::new();
    for (key, value) in entries {
        let (place, key) = (place(key.span()), key.get_ref());
        let flag = key.to_lowercase().replace('_', "-");
        if items(value).iter().any(|item| item.get_ref().is_table()) {
            return Err(misuse(format!("{place}: '{key}' is a section, and the file has none")));
        }
        let Some(setting) = keys().find(|setting| setting.flag == flag) else {
            let hint = spelling::hint(&flag, keys().map(|setting| setting.flag));
            return Err(misuse(format!("{place}: unknown key '{key}'{hint}")));
        };
        let origin = format!("{place}: {key}");
        if let Some(first) = all.iter().find(|given| given.flag == flag) {
            return Err(misuse(format!("{origin} is set twice; see {}", first.origin)));
        }
        let words: Vec<_> = items(value).iter().map(|item| word(item, &text)).collect();
        if words.len() > 1 && setting.separator().is_none() {
            return Err(misuse(format!("{origin} takes one value")));
        }
        let value = words.join(setting.separator().unwrap_or_default());
        if setting.is_a_folder()
            && value.starts_with('$')
            && !value.to_lowercase().starts_with("$env{")
        {
            return Err(misuse(format!(
                "{origin} starts with '$'; write a variable as %env{{NAME}}%"
            )));
        }
        all.push(Given { flag: setting.flag, value: value.into(), level: Level::TomlFile, origin });
    }
    all.retain(|given| !is_blank(&given.value));
    if let Some(Given { origin, .. }) = all.iter().find(|it| LOADING_CODE.contains(&it.flag))
        && named.is_none()
        && text_file::is_another_users(&file)
    {
        let advice = "name the file with --config if you trust it";
        return Err(misuse(format!("{origin} loads code, and is another user's; {advice}")));
    }
    Ok(all)
}

fn keys() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().filter(|setting| setting.flag != "config")
}

fn items<'a, 'text>(value: &'a Spanned<DeValue<'text>>) -> &'a [Spanned<DeValue<'text>>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items)
}

fn word<'a>(item: &'a Spanned<DeValue>, text: &'a str) -> &'a str {
    let written = &text[item.span()];
    match item.get_ref() {
        DeValue::String(string) if written.starts_with(['"', '\'']) => string,
        DeValue::Integer(number) if number.radix() == 10 && written.contains('_') => {
            number.as_str()
        }
        _ => written,
    }
}

/// Every key at its default, commented out.
pub fn defaults() -> String {
    let entry = |setting: &Setting| {
        let value = match (setting.value_name, setting.default) {
            (None, _) => "false",
            (_, "") if setting.separator().is_some() => "[]",
            (_, "") => "\"\"",
            (_, default) => default,
        };
        format!("\n## {} [{}]\n# {} = {value}\n", setting.help, setting.variables(), setting.flag)
    };
    let head = format!("## {NAME}. Flags and variables beat it. An empty value sets nothing.\n");
    keys().map(entry).fold(head, |file, entry| file + &entry)
}
