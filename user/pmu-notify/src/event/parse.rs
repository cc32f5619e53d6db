// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a name to an event.

use super::machine::{on_pmu, Machine, Pmu};
use super::terms::encode;
use super::{
    generic, pfm, Encoding, Event, TYPE_BREAKPOINT, TYPE_RAW, TYPE_SOFTWARE, TYPE_TIME,
    TYPE_TRACEPOINT,
};
use crate::error::{Error, ErrorKind, Result};

/// Longer than any real name. It bounds the search for a suggestion.
const MAX_NAME: usize = 512;

const SEE_LIST: &str = "`pmu-notify list` shows the names";

pub(super) fn unknown(cause: String, remedy: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::UnknownEvent, libc::ENOENT, cause, remedy)
}

/// Offers the nearest of `known` to `typed` if it is near enough, and otherwise `fallback`.
pub(crate) fn suggest(
    typed: &str,
    known: impl IntoIterator<Item = String>,
    fallback: &str,
) -> String {
    let typed = typed.to_ascii_lowercase();
    let distance = |name: &str| strsim::osa_distance(&typed, &name.to_ascii_lowercase());
    let scored = known.into_iter().map(|name| (distance(&name), name));
    match scored.min_by_key(|(distance, _)| *distance) {
        Some((distance, name)) if distance <= 1 + typed.len() / 4 => {
            format!("did you mean {name}?")
        }
        _ => fallback.to_owned(),
    }
}

/// Every name that needs no number.
pub(super) fn names(machine: &Machine) -> Vec<String> {
    let mut names: Vec<_> = generic::names().collect();
    for pmu in machine.cores() {
        let qualified = |event| format!("{}/{event}/", pmu.name);
        names.extend(pmu.events().into_iter().map(qualified));
    }
    names.extend(machine.tracepoints());
    names
}

/// Splits at the commas that are not among a PMU's terms.
pub(super) fn split_list(list: &str) -> Vec<&str> {
    let (mut names, mut start, mut in_terms) = (Vec::new(), 0, false);
    for (at, character) in list.char_indices() {
        match character {
            '/' if !list[start..at].contains(':') => in_terms = !in_terms,
            ',' if !in_terms => {
                names.push(&list[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    names.push(&list[start..]);
    names
}

pub(super) fn event(machine: &Machine, text: &str) -> Result<Event> {
    member(machine, text, "")
}

/// An event that has the modifiers of its group as well as its own.
pub(super) fn member(machine: &Machine, text: &str, shared: &str) -> Result<Event> {
    let event = look_up(machine, text, shared);
    if event.as_ref().is_ok_and(|event| !event.needs_pmu()) {
        return event;
    }
    match machine.shortage() {
        Some(error) => Err(Error::system("cannot read this machine's events", &error)),
        None => event,
    }
}

fn look_up(machine: &Machine, text: &str, shared: &str) -> Result<Event> {
    let text = text.trim();
    if text.is_empty() || text.len() > MAX_NAME {
        return Err(unknown(
            format!("an event's name needs 1 to {MAX_NAME} characters"),
            SEE_LIST,
        ));
    }
    if text.contains(['{', '}']) {
        return Err(unknown(
            format!("{text:?} has a brace, and only a list of events can hold a group"),
            "name one event",
        ));
    }
    let (mut event, own) = match text.split_once(':') {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case("mem") => breakpoint(rest)?,
        _ if text.contains('/') => with_pmu(machine, text)?,
        _ => named(machine, text)?,
    };
    let modifiers = format!("{own}{shared}");
    for encoding in &mut event.encodings {
        modify(encoding, &modifiers)?;
    }
    event.most_precise = modifiers.contains('P');
    Ok(event.named())
}

fn are_modifiers(text: &str) -> bool {
    modify(&mut Encoding::default(), text).is_ok()
}

fn modify(encoding: &mut Encoding, modifiers: &str) -> Result<()> {
    const LETTERS: &str = "uUkKhHgGiIpP";
    let is_foreign = |letter| !LETTERS.contains(letter);
    if modifiers.matches(is_foreign).eq(["S"]) {
        return Err(unknown(
            "the modifier S is not taken: a name cannot make a sample carry counts".into(),
            "leave it out to sample each event by itself; for counts in samples use perf record, \
             or the library's values",
        ));
    }
    let precision = modifiers.matches('p').count();
    if precision > 3 || modifiers.contains(is_foreign) {
        return Err(unknown(
            format!("{modifiers:?} is not a list of modifiers"),
            "use u, k, h, G, H, I, P and up to three p",
        ));
    }
    let has = |letters: &str| modifiers.contains(|letter| letters.contains(letter));
    if has("uUkKh") {
        encoding.exclude_user = !has("uU");
        encoding.exclude_kernel = !has("kK");
        encoding.exclude_hv = !has("h");
    }
    if has("gGH") {
        (encoding.exclude_guest, encoding.exclude_host) = (!has("gG"), !has("H"));
    }
    encoding.exclude_idle |= has("iI");
    encoding.precise_ip = encoding.precise_ip.max(precision as u8);
    Ok(())
}

/// The shortest modifiers that give `encoding` its modes.
pub(super) fn modifiers_of(encoding: &Encoding) -> String {
    let group = |modes: &[(bool, char)]| -> String {
        let any = modes.iter().any(|(excluded, _)| *excluded);
        modes
            .iter()
            .filter(|(excluded, _)| any && !excluded)
            .map(|(_, letter)| letter)
            .collect()
    };
    group(&[
        (encoding.exclude_user, 'u'),
        (encoding.exclude_kernel, 'k'),
        (encoding.exclude_hv, 'h'),
    ]) + &group(&[(encoding.exclude_guest, 'G'), (encoding.exclude_host, 'H')])
        + if encoding.exclude_idle { "I" } else { "" }
        + &"p".repeat(encoding.precise_ip.into())
}

pub(super) fn digits(text: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(text, radix)
        .ok()
        .filter(|_| !text.starts_with('+'))
}

fn strip_0x(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

pub(super) fn number(text: &str) -> Result<u64> {
    let value = strip_0x(text).map_or_else(|| digits(text, 10), |hex| digits(hex, 16));
    value.ok_or_else(|| {
        unknown(
            format!("{text:?} is not a 64-bit number"),
            "write it as 60 or 0x3c",
        )
    })
}

/// The number in `r01c2`.
pub(super) fn raw(name: &str) -> Option<u64> {
    let hex = name.strip_prefix(['r', 'R'])?;
    digits(strip_0x(hex).unwrap_or(hex), 16)
}

/// Any form without a slash. Returns the modifiers too.
fn named<'a>(machine: &Machine, text: &'a str) -> Result<(Event, &'a str)> {
    let (first, rest) = text.split_once(':').unwrap_or((text, ""));
    if let Some(encoding) = generic::find(first) {
        let name = generic::name_of(&encoding).unwrap_or_default();
        return Ok((Event::new(name, machine.on_every_core(encoding)), rest));
    }
    if let Some(config) = raw(first) {
        let encodings = machine.on_every_core(Encoding::new(TYPE_RAW, config));
        return Ok((Event::new(format!("r{config:x}"), encodings), rest));
    }
    let (second, after) = rest.split_once(':').unwrap_or((rest, ""));
    let tracepoint = if second.is_empty() {
        Ok(None)
    } else {
        machine.tracepoint(first, second)
    };
    if let Ok(Some((name, id))) = tracepoint {
        let encoding = Encoding::new(TYPE_TRACEPOINT, id);
        return Ok((Event::new(name, vec![encoding]), after));
    }
    let (stem, modifiers) = text
        .rsplit_once(':')
        .filter(|(_, last)| are_modifiers(last))
        .unwrap_or((text, ""));
    if let Some(found) = core_event(machine, stem)? {
        return Ok((found, modifiers));
    }
    if let Some((event, modifiers)) = vendor_event(text, stem, modifiers)? {
        // Its number means something else to the other kinds of core.
        if machine.cores().len() > 1 && !stem.contains("::") {
            return Err(unknown(
                format!("{stem:?} does not say which kind of core it is for"),
                "put libpfm4's name for the PMU first, as in adl_glc::",
            ));
        }
        return Ok((event, modifiers));
    }
    if let (Err(error), true) = (tracepoint, stem.contains(':')) {
        return Err(unknown(
            format!("cannot look up the tracepoint {stem:?}: {error}"),
            "mount tracefs on /sys/kernel/tracing, and run as root",
        ));
    }
    let known = names(machine)
        .into_iter()
        .chain(machine.cores().iter().flat_map(Pmu::events));
    let fallback = if pfm::is_installed() {
        SEE_LIST.to_owned()
    } else {
        format!("{SEE_LIST}, and vendors' names need libpfm4")
    };
    Err(unknown(
        format!("no event is called {stem:?}"),
        suggest(stem, known, &fallback),
    ))
}

/// An event of libpfm4's. What looks like perf's `modifiers` at the end of `text` may be its own.
fn vendor_event<'a>(
    text: &str,
    stem: &str,
    modifiers: &'a str,
) -> Result<Option<(Event, &'a str)>> {
    let find = |name: &str| Some(Event::new(name.to_owned(), vec![pfm::find(name)?]));
    if modifiers == "i" || (!modifiers.is_empty() && pfm::ends_in_unit_mask(text)) {
        return Ok(find(text).map(|event| (event, "")));
    }
    match find(stem) {
        Some(_) if modifiers.contains('i') => Err(unknown(
            format!("the i in {modifiers:?} could be libpfm4's or perf's"),
            "write :i by itself to invert the event, or I to leave out idle time",
        )),
        found => Ok(found.map(|event| (event, modifiers))),
    }
}

/// An event that sysfs names, on every kind of core that has it.
fn core_event(machine: &Machine, name: &str) -> Result<Option<Event>> {
    let having: Vec<_> = machine
        .cores()
        .iter()
        .filter_map(|pmu| Some((pmu, pmu.event(name)?)))
        .collect();
    let Some((_, (name, _))) = having.first() else {
        return Ok(None);
    };
    let encodings = having
        .iter()
        .map(|(pmu, _)| encode(pmu, name))
        .collect::<Result<_>>()?;
    let mut event = Event::new(name.clone(), encodings);
    let lacking = machine
        .cores()
        .iter()
        .filter(|pmu| pmu.event(name).is_none());
    event.missing_from = lacking.map(|pmu| pmu.name.clone()).collect();
    Ok(Some(event))
}

/// `pmu/terms/modifiers`.
fn with_pmu<'a>(machine: &Machine, text: &'a str) -> Result<(Event, &'a str)> {
    let &[name, terms, modifiers] = &text.split('/').collect::<Vec<_>>()[..] else {
        return Err(unknown(
            format!("{text:?} does not have two slashes"),
            "write it as cpu/event=0x3c,umask=0/",
        ));
    };
    let pmu = machine.pmu(name).ok_or_else(|| {
        let cores: Vec<_> = machine.cores().iter().map(|pmu| &*pmu.name).collect();
        let remedy = if cores.is_empty() {
            "this machine has none for its cores".to_owned()
        } else {
            format!("use {}", cores.join(" or "))
        };
        unknown(format!("no PMU is called {name:?}"), remedy)
    })?;
    let encoding = match generic::find(terms) {
        Some(generic)
            if pmu.event(terms).is_none()
                && ![TYPE_SOFTWARE, TYPE_TIME].contains(&generic.type_)
                && machine.cores().iter().any(|core| core.name == pmu.name) =>
        {
            if machine.cores().len() > 1 {
                on_pmu(generic, &pmu)
            } else {
                generic
            }
        }
        _ => encode(&pmu, terms)?,
    };
    let stem = format!("{}/{}/", pmu.name, terms.to_ascii_lowercase());
    let modifiers = modifiers.strip_prefix(':').unwrap_or(modifiers);
    Ok((Event::new(stem, vec![encoding]), modifiers))
}

/// What follows `mem:`, which is `address[/length][:access][:modifiers]`.
fn breakpoint(text: &str) -> Result<(Event, &str)> {
    const ACCESSES: [(&str, u32); 5] = [("rw", 3), ("wr", 3), ("r", 1), ("w", 2), ("x", 4)];

    let (place, rest) = text.split_once(':').unwrap_or((text, ""));
    let (word, after) = rest.split_once(':').unwrap_or((rest, ""));
    let (&(access, bp_type), modifiers) = match ACCESSES
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(word))
    {
        Some(access) => (access, after),
        None => (&ACCESSES[0], rest),
    };
    let (address, length) = match place.split_once('/') {
        Some((address, length)) => (number(address)?, number(length)?),
        None if access == "x" => (number(place)?, size_of::<usize>() as u64),
        None => (number(place)?, 4),
    };
    let encoding = Encoding {
        config1: address,
        config2: length,
        bp_type,
        ..Encoding::new(TYPE_BREAKPOINT, 0)
    };
    let stem = format!("mem:{address:#x}/{length}:{access}");
    Ok((Event::new(stem, vec![encoding]), modifiers))
}
