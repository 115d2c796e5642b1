//! `tauprofile.xml`: a run of XML documents, with NUL bytes between some.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use rustc_hash::FxHashMap;

use super::{Profile, Row, event, is_time, numbers};
use crate::recording::KeyValue;

type Attributes = FxHashMap<String, String>;

/// Calls `visit` as each element ends, with its tag, its attributes, and the text since the last tag.
fn scan(
    source: impl BufRead,
    mut visit: impl FnMut(&[u8], &Attributes, String) -> Result<()>,
) -> Result<()> {
    let (mut reader, mut buffer) = (Reader::from_reader(source), Vec::new());
    let (mut open, mut text) = (Vec::<Attributes>::new(), String::new());
    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) => {
                let attributes = tag.attributes().flatten();
                open.push(attributes.map(|it| (lossy(it.key.0), lossy(&it.value))).collect());
                text.clear();
            }
            Event::Text(piece) => text += &lossy(&piece),
            Event::CData(piece) => text += &lossy(&piece),
            Event::GeneralRef(name) => {
                text += &unescape(&format!("&{};", lossy(&name))).unwrap_or_default()
            }
            Event::End(tag) => {
                visit(&tag, &open.pop().unwrap_or_default(), std::mem::take(&mut text))?
            }
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(open.is_empty(), "it is cut short");
    Ok(())
}

/// The metadata in `xml`, as far as it can be read.
pub fn metadata(xml: &str) -> Vec<KeyValue> {
    let mut state = State::default();
    let _ =
        scan(xml.as_bytes(), |tag, attributes, text| state.end(tag, attributes, text).map(drop));
    state.profile.metadata
}

#[derive(Default)]
struct State {
    name: String,
    group: String,
    /// By id.
    timers: FxHashMap<String, (String, String)>,
    events: FxHashMap<String, String>,
    time_metric: Option<String>,
    profile: Profile,
}

impl State {
    /// True once `profile` is whole.
    fn end(&mut self, tag: &[u8], attributes: &Attributes, text: String) -> Result<bool> {
        let attribute = |name: &str| attributes.get(name).cloned().unwrap_or_default();
        match tag {
            b"name" => self.name = text,
            b"group" => self.group = text,
            b"value" => {
                self.profile.metadata.push(KeyValue { key: self.name.clone(), value: text })
            }
            b"metric" if is_time(&self.name) => self.time_metric = Some(attribute("id")),
            b"event" => {
                let timer = (self.name.clone(), std::mem::take(&mut self.group));
                self.timers.insert(attribute("id"), timer);
            }
            b"userevent" => _ = self.events.insert(attribute("id"), self.name.clone()),
            b"thread" => {
                let place =
                    ["node", "context", "thread"].map(|name| attribute(name).parse().unwrap_or(0));
                self.profile.place = place;
            }
            b"interval_data" => {
                let column = attribute("metrics")
                    .split_whitespace()
                    .position(|id| Some(id) == self.time_metric.as_deref());
                let column = column.context("it does not measure the time")?;
                let rows = lines(&text)
                    .map(|line| self.row(line, column).context("a timer's row is damaged"));
                self.profile.rows = rows.collect::<Result<_>>()?;
            }
            b"atomic_data" => {
                let events = lines(&text).map(|mut it| {
                    Some(event(self.events.get(it.next()?)?.clone(), numbers(&mut it)?))
                });
                self.profile.events =
                    events.collect::<Option<_>>().context("an event's row is damaged")?;
            }
            _ => {}
        }
        Ok(tag == b"profile")
    }

    fn row(&self, mut words: std::str::SplitWhitespace, column: usize) -> Option<Row> {
        let (name, group) = self.timers.get(words.next()?)?.clone();
        let [calls, _] = numbers(&mut words)?;
        let [exclusive, inclusive] = (0..=column).map(|_| numbers(&mut words)).last()??;
        Some(Row { name, group, calls, exclusive, inclusive })
    }
}

fn lines(text: &str) -> impl Iterator<Item = std::str::SplitWhitespace<'_>> {
    text.lines().filter(|line| !line.trim().is_empty()).map(str::split_whitespace)
}

pub fn read(file: &Path, mut take: impl FnMut(Profile)) -> Result<()> {
    let mut state = State::default();
    scan(BufReader::new(File::open(file)?), |tag, attributes, text| {
        if state.end(tag, attributes, text)? {
            take(std::mem::take(&mut state.profile));
        }
        Ok(())
    })
}
