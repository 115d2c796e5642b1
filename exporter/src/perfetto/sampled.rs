//! Sampled stacks as slices. They have tracks and a category of their own, and no slice has the
//! name of an exact one, so that a query by name counts only what was measured.

use std::cmp::Reverse;
use std::ops::Range;

use indexmap::IndexSet;
use rexec_analysis::RankRecording;
use rexec_analysis::humanize::file_name;
use rexec_analysis::recording::names::Owner;
use rexec_analysis::recording::{Action, Category, Code};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::output::Output;
use super::schema::*;
use super::stretches::Stretch;
use super::wire::Wire;

const CATEGORY: &str = "sampled";
/// Each frame makes its track taller.
const MAX_DEPTH: usize = 6;
/// A track may have so many slices, or else one for each sample. Beyond that the shortest go.
const MIN_ALLOWED: usize = 256;

/// An index into [`Sampled::names`].
type Name = u32;

struct Slice {
    ns: Range<u64>,
    depth: usize,
    name: Name,
}

#[derive(Clone, Copy)]
struct Function {
    /// `None` if it has exact slices.
    name: Option<Name>,
    in_overview: Name,
    is_users: bool,
}

struct NamedCode {
    /// Innermost first, without a runtime's.
    functions: Vec<Function>,
    library: Name,
}

/// What the tracks show of one stack.
struct Names {
    /// The user's functions, outermost first, without those that have exact slices.
    functions: Vec<Name>,
    /// For the overview: the innermost of the user's functions, and the library that runs.
    function: Option<Name>,
    library: Option<Name>,
}

/// Writes one recording's sampled slices, on one sequence.
pub struct Sampled<'a> {
    recording: &'a RankRecording,
    sequence: u32,
    exact: FxHashSet<String>,
    names: IndexSet<String, FxBuildHasher>,
    is_interned: FxHashSet<Name>,
    codes: FxHashMap<Code, NamedCode>,
    stacks: FxHashMap<u32, Names>,
}

/// Adjacent stretches share the slices of the frames that they have in common.
fn slices<'n>(stretches: &[Stretch], names_of: impl Fn(&Stretch) -> &'n [Name]) -> Vec<Slice> {
    let (mut all, mut open, mut end) = (Vec::<Slice>::new(), Vec::<usize>::new(), 0);
    for stretch in stretches {
        let names = names_of(stretch);
        let goes_on = |(slice, name): &(&usize, &Name)| {
            all[**slice].name == **name && end == stretch.ns.start
        };
        open.truncate(open.iter().zip(names).take_while(goes_on).count());
        end = stretch.ns.end;
        open.iter().for_each(|slice| all[*slice].ns.end = end);
        for (depth, &name) in names.iter().enumerate().skip(open.len()) {
            open.push(all.len());
            all.push(Slice { ns: stretch.ns.clone(), depth, name });
        }
    }
    // A slice is no longer than the one around it, so those that stay still nest.
    let order =
        |slice: &Slice| (Reverse(slice.ns.end - slice.ns.start), slice.depth, slice.ns.start);
    let allowed = stretches.len().max(MIN_ALLOWED);
    if all.len() > allowed {
        let limit = *Vec::from_iter(all.iter().map(order)).select_nth_unstable(allowed).1;
        all.retain(|slice| order(slice) < limit);
    }
    all
}

/// How many frames only lead to the time loop: all but the last two of those that nearly all stacks
/// share, and more if the usual stack would still be too deep.
fn outer_frames(mut stacks: Vec<&[Name]>) -> usize {
    stacks.sort_unstable_by_key(|stack| stack.len());
    let usual_depth = stacks.get(stacks.len() / 2).map_or(0, |stack| stack.len());
    // In this order, what two stacks share is shared by all between them.
    stacks.sort_unstable();
    let pairs = stacks.iter().zip(&stacks[stacks.len() * 9 / 10..]);
    let shared = pairs.map(|(a, b)| a.iter().zip(*b).take_while(|(a, b)| a == b).count()).max();
    shared.unwrap_or(0).saturating_sub(2).max(usual_depth.saturating_sub(MAX_DEPTH - 2))
}

impl<'a> Sampled<'a> {
    pub fn new(recording: &'a RankRecording, sequence: u32) -> Self {
        let mut exact = FxHashSet::default();
        for (number, site) in (0..).zip(&recording.sites) {
            if site.category.is_named_by_code() || site.category == Category::Python {
                exact.extend(recording.places(site.code).first().map(|it| it.short.to_string()));
            }
            exact.insert(recording.site_name(number));
        }
        let (names, is_interned, codes, stacks) = Default::default();
        Self { recording, sequence, exact, names, is_interned, codes, stacks }
    }

    fn name(&mut self, name: String) -> Name {
        self.names.insert_full(name).0 as Name
    }

    fn name_code(&mut self, code: Code) -> NamedCode {
        let places = self.recording.places(code);
        let library = match file_name(&places[0].module) {
            "" => self.name(format!("~{}", places[0].short)),
            module => self.name(format!("~{module}")),
        };
        let mut functions = Vec::new();
        for place in places.iter().rev().filter(|it| it.has_symbol) {
            let owner = place.owner();
            functions.extend((owner != Owner::Runtime).then(|| {
                Function {
                    name: (!self.exact.contains(&place.short[..]))
                        .then(|| self.name(place.short.to_string())),
                    in_overview: self.name(format!("~{}", place.short)),
                    // Every program has a `main`, so that alone says nothing without a line.
                    is_users: owner == Owner::User
                        && (place.short != "main" || !place.file.is_empty()),
                }
            }));
        }
        NamedCode { functions, library }
    }

    /// Each address is named only once, since a job's end waits for this.
    fn name_stack(&mut self, frame: u32) -> Names {
        let (recording, mut all, mut library) = (self.recording, Vec::new(), None);
        for code in recording.stack(frame) {
            if !self.codes.contains_key(&code) {
                let named = self.name_code(code);
                self.codes.insert(code, named);
            }
            all.extend(&self.codes[&code].functions);
            library = library.or(Some(self.codes[&code].library));
        }
        // In an installed program, the libraries' functions stand in for the user's.
        if all.iter().any(|it: &Function| it.is_users) {
            all.retain(|it| it.is_users);
        }
        // A recursion is one slice.
        let mut seen = FxHashSet::default();
        let functions = all.iter().rev().filter_map(|it| it.name).filter(|it| seen.insert(*it));
        let function = all.first().map(|it| it.in_overview).or(library);
        Names { functions: functions.collect(), function, library }
    }

    fn name_stacks(&mut self, stretches: &[Stretch]) {
        for frame in stretches.iter().filter_map(|it| it.frame) {
            if !self.stacks.contains_key(&frame) {
                let names = self.name_stack(frame);
                self.stacks.insert(frame, names);
            }
        }
    }

    /// A thread's stacks, on the track that `descriptor` describes if it gets any slice.
    pub fn write_stacks(
        &mut self,
        descriptor: TrackDescriptor,
        stretches: &[Stretch],
        output: &mut Output,
    ) {
        self.name_stacks(stretches);
        let of =
            |it: &Stretch| it.frame.map_or(&[][..], |frame| &self.stacks[&frame].functions[..]);
        let skipped = outer_frames(stretches.iter().map(of).filter(|it| !it.is_empty()).collect());
        let slices = slices(stretches, |stretch| {
            let names = of(stretch);
            let names = &names[skipped.min(names.len().saturating_sub(1))..];
            &names[..names.len().min(MAX_DEPTH)]
        });
        self.write(descriptor, &slices, output);
    }

    /// One row with the call or the function of each moment, and a child with the library. Only a
    /// track that has a child is shown at the top level.
    pub fn write_overview(
        &mut self,
        [row, child]: [TrackDescriptor; 2],
        stretches: &[Stretch],
        output: &mut Output,
    ) {
        self.name_stacks(stretches);
        let mut calls = FxHashMap::default();
        for number in stretches.iter().filter_map(|it| it.call) {
            let site = self.recording.site(number);
            let name =
                || (site.action != Action::Idle).then(|| self.name(format!("~{}", site.function)));
            calls.entry(number).or_insert_with(name);
        }
        let stack = |it: &Stretch| it.frame.map(|frame| &self.stacks[&frame]);
        let functions = slices(stretches, |it| match it.call {
            Some(site) => calls[&site].as_slice(),
            None => stack(it).map_or(&[], |names| names.function.as_slice()),
        });
        let libraries =
            slices(stretches, |it| stack(it).map_or(&[], |names| names.library.as_slice()));
        if !functions.is_empty() && !libraries.is_empty() {
            self.write(row, &functions, output);
            self.write(child, &libraries, output);
        }
    }

    fn write(&mut self, descriptor: TrackDescriptor, slices: &[Slice], output: &mut Output) {
        if slices.is_empty() {
            return;
        }
        if self.is_interned.is_empty() {
            let event_categories = vec![InternedName { iid: 1, name: CATEGORY.into() }];
            let interned_data =
                Some(Box::new(InternedData { event_categories, ..Default::default() }));
            let sequence_flags = STATE_CLEARED;
            output.push(&TracePacket {
                interned_data,
                sequence_flags,
                ..TracePacket::on(self.sequence)
            });
        }
        let (track, mut ends) = (descriptor.uuid, Vec::new());
        output.describe(descriptor);
        for slice in slices.iter().map(Some).chain([None]) {
            for end in ends.drain(slice.map_or(0, |it| it.depth).min(ends.len())..).rev() {
                output.push_fields(|packet| self.event(packet, track, end, None));
            }
            if let Some(Slice { ns, name, .. }) = slice {
                output.push_fields(|packet| self.event(packet, track, ns.start, Some(*name)));
                ends.push(ns.end);
            }
        }
    }

    /// With a name it begins a slice, and without it ends one.
    fn event(&mut self, packet: &mut Wire, track: u64, ns: u64, name: Option<Name>) {
        packet.number(field::packet::TIMESTAMP, ns);
        if let Some(new) = name.filter(|name| self.is_interned.insert(*name)) {
            let name =
                InternedName { iid: u64::from(new) + 1, name: self.names[new as usize].clone() };
            let interned = InternedData { event_names: vec![name], ..Default::default() };
            packet.message(field::packet::INTERNED_DATA, &interned);
        }
        packet.nested(field::packet::TRACK_EVENT, |event| {
            event.number(field::event::TYPE, name.map_or(SLICE_END, |_| SLICE_BEGIN).into());
            event.number(field::event::TRACK_UUID, track);
            if let Some(name) = name {
                event.number(field::event::NAME_IID, u64::from(name) + 1);
                event.number(field::event::CATEGORY_IIDS, 1);
            }
        });
        packet.number(field::packet::TRUSTED_PACKET_SEQUENCE_ID, self.sequence.into());
        packet.number(field::packet::SEQUENCE_FLAGS, NEEDS_STATE.into());
    }
}
