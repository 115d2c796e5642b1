//! The frames of a stack that are worth naming.
//!
//! | To say | Use |
//! |---|---|
//! | What the user would edit | [`RankRecording::user_frames`] |
//! | What was running, libraries included | [`RankRecording::named_frames`] |
//! | Which function a sample is in | [`RankRecording::function_of`] |
//!
//! Each gives [`Place`]s, which display as `solve (grid.c:40)`.

use super::names::{Owner, owner};
use super::stacks::Place;
use super::{Code, RankRecording};
use crate::humanize::file_name;

/// A module's file name, without its version or its Python tag.
fn library_name(module: &str) -> &str {
    let name = file_name(module);
    let tag = name.find(".cpython-").or(name.find(".abi3."));
    &name[..tag.or(name.find(".so").map(|place| place + ".so".len())).unwrap_or(name.len())]
}

/// `unnamed` as people know it: by its nearest named caller, and its library.
fn called_by<'a>(unnamed: &Place, caller: Place<'a>) -> Place<'a> {
    // All of a stripped program has the same caller, so only offsets tell its parts apart.
    let is_shared = owner::is_shared(&unnamed.module) || unnamed.owner() == Owner::Runtime;
    let module = if is_shared { library_name(&unnamed.module) } else { &unnamed.function };
    Place { short: format!("{} [in {module}]", caller.short).into(), ..caller }
}

/// nvcc's host function has its kernel's name and line, and only calls the kernel's stub.
fn is_kernel_stub(place: &Place, callee: &Place) -> bool {
    let name = place.short.rsplit("::").next().unwrap_or_default();
    let name = name.split(['<', '(', ' ']).next().unwrap_or_default();
    callee.function.split_once("__device_stub_").is_some_and(|(_, kernel)| {
        kernel.contains(&format!("{}{name}", name.len()))
            || kernel.trim_start_matches('_').split(['<', '(']).next() == Some(name)
    })
}

/// Drops runtimes' frames and those without names. `places` are innermost first.
pub(crate) fn named<'a>(places: impl Iterator<Item = Place<'a>>) -> Vec<Place<'a>> {
    let (mut kept, mut unnamed, mut callee) = (Vec::new(), None, None::<Place>);
    for place in places {
        let is_stub = callee.take().is_some_and(|callee| is_kernel_stub(&place, &callee));
        // A Fortran compiler writes a `main`, which only starts the program.
        let is_start = place.symbol == "main"
            && kept.last().is_some_and(|it: &Place| ["MAIN__", "_QQmain"].contains(&&*it.symbol));
        if is_stub || is_start || place.owner() == Owner::Runtime {
            callee = Some(place).filter(|_| !is_stub);
        } else if !place.has_symbol {
            unnamed = unnamed.or(Some(place).filter(|_| kept.is_empty()));
        } else {
            // A library's own static functions are as good as the one that it exports.
            let is_apart = |it: &Place| it.module != place.module || !owner::is_shared(&it.module);
            kept.push(match unnamed.take().filter(is_apart) {
                Some(unnamed) => called_by(&unnamed, place),
                None => place,
            });
        }
    }
    kept.extend(unnamed);
    kept
}

impl RankRecording {
    /// Innermost first, with inlined frames.
    pub(crate) fn places_of(
        &self,
        stack: impl Iterator<Item = Code>,
    ) -> impl Iterator<Item = Place<'_>> {
        stack.flat_map(|code| self.places(code).into_iter().rev())
    }

    /// For a launch that nvcc's stubs make, the line that has called them.
    pub(crate) fn launching_line(&self, site: u32) -> Option<Place<'_>> {
        let site = Some(self.site(site)).filter(|site| !site.callers.is_empty())?;
        let stack = [site.instruction].into_iter().chain(site.callers.iter().copied());
        let mut places = self.places_of(stack).peekable();
        places.peek().filter(|it| it.has_symbol && it.owner() == Owner::Runtime)?;
        named(places).into_iter().next()
    }

    /// The frames that are the user's or a library's, innermost first. Those of rexec, libc, MPI,
    /// OpenMP, language runtimes and bindings are left out. If the innermost has no symbol, it goes
    /// by its nearest named caller and its library.
    pub fn named_frames(&self, frame: u32) -> Vec<Place<'_>> {
        named(self.places_of(self.stack(frame)))
    }

    /// The frames that the user can change, innermost first. Where there are none, as in an
    /// installed program, it gives the [named](Self::named_frames) ones.
    pub fn user_frames(&self, frame: u32) -> Vec<Place<'_>> {
        let own =
            named(self.places_of(self.stack(frame)).filter(|it| it.owner() != Owner::Library));
        // Every program has a `main`, so that alone says nothing without a line.
        let tells = |it: &Place| it.has_symbol && (it.function != "main" || !it.file.is_empty());
        if own.iter().any(tells) { own } else { self.named_frames(frame) }
    }

    /// The named frames of a call at the site `number`, whose stack is `frame` or, for a sample, goes
    /// on from there. A stripped program keeps its offsets, which are all that tells its calls apart.
    pub(crate) fn frames_of_call(&self, number: u32, frame: u32) -> Vec<Place<'_>> {
        let instruction = self.site(number).instruction;
        let inside = self.stack(frame).position(|code| code == instruction);
        let mut places =
            Vec::from_iter(self.places_of(self.stack(frame).skip(inside.unwrap_or(0))));
        if inside.is_some() {
            places[0] = self.call_site(number);
        }
        places.iter_mut().for_each(|it| it.has_symbol |= !owner::is_shared(&it.module));
        named(places.into_iter())
    }

    /// The function that a stack ends in, and then those that are inlined there. One without a
    /// symbol goes by its nearest named caller and its library. Empty if there is no such frame.
    pub fn leaf(&self, frame: u32) -> Vec<Place<'_>> {
        let mut stack = self.stack(frame);
        let mut leaf = stack.next().map(|code| self.places(code)).unwrap_or_default();
        if let [unnamed @ Place { has_symbol: false, .. }] = &mut leaf[..] {
            let is_named = |it: &Place| it.has_symbol && !it.function.starts_with('[');
            if let Some(caller) = self.places_of(stack).find(is_named) {
                let module = unnamed.module.clone();
                *unnamed = Place { module, ..called_by(unnamed, caller) };
            }
        }
        leaf
    }

    /// The short name of the function that a stack ends in.
    pub fn function_of(&self, frame: u32) -> Option<String> {
        Some(self.leaf(frame).into_iter().next()?.short.into_owned())
    }
}
