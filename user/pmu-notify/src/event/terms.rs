// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a PMU's terms, such as `event=0x3c,umask=0`, to the bits that sysfs gives them.

use super::machine::Pmu;
use super::parse::{digits, number, raw, suggest, unknown};
use super::Encoding;
use crate::error::Result;

/// `terms` is a list of the PMU's terms and events, with commas between them.
pub(super) fn encode(pmu: &Pmu, terms: &str) -> Result<Encoding> {
    let mut encoding = Encoding::new(pmu.type_, 0);
    let mut open = Vec::new();
    for term in terms.split(',').map(str::trim) {
        let Some((_, own_terms)) = pmu.event(term) else {
            set_term(&mut encoding, pmu, term)?;
            continue;
        };
        for term in own_terms.split(',') {
            // An event may leave a term for the user to fill in.
            match term.strip_suffix("=?") {
                Some(name) => open.push(format!("{}=", name.to_ascii_lowercase())),
                None => set_term(&mut encoding, pmu, term)?,
            }
        }
    }
    let given = |name: &&String| {
        terms
            .split(',')
            .any(|term| term.trim().to_ascii_lowercase().starts_with(*name))
    };
    match open.iter().find(|name| !given(name)) {
        Some(name) => Err(unknown(
            format!("{terms:?} needs a value"),
            format!("write {}/{terms},{name}N/", pmu.name),
        )),
        None => Ok(encoding),
    }
}

fn config_field<'a>(encoding: &'a mut Encoding, name: &str) -> Option<&'a mut u64> {
    match name.to_ascii_lowercase().as_str() {
        "config" => Some(&mut encoding.config),
        "config1" => Some(&mut encoding.config1),
        "config2" => Some(&mut encoding.config2),
        "config3" => Some(&mut encoding.config3),
        _ => None,
    }
}

fn set_term(encoding: &mut Encoding, pmu: &Pmu, term: &str) -> Result<()> {
    let (name, value) = term.split_once('=').unwrap_or((term, "1"));
    let Some(format) = pmu.format(name) else {
        if let Some(field) = config_field(encoding, name) {
            *field = number(value)?;
        } else if let Some(config) = raw(term) {
            encoding.config = config;
        } else {
            let terms = format!(
                "its terms are {}",
                [vec!["config".to_owned()], pmu.terms()].concat().join(", ")
            );
            let known = pmu.terms().into_iter().chain(pmu.events());
            return Err(unknown(
                format!("{} has no term or event called {name:?}", pmu.name),
                suggest(name, known, &terms),
            ));
        }
        return Ok(());
    };
    let unusable = || {
        unknown(
            format!("the term {name} goes to {format}, which cannot be set"),
            "leave it out",
        )
    };
    let (field, ranges) = format.split_once(':').ok_or_else(unusable)?;
    let field = config_field(encoding, field).ok_or_else(unusable)?;
    let mut mask = 0u64;
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let bit = |text| {
            digits(text, 10)
                .filter(|&bit| bit < 64)
                .ok_or_else(unusable)
        };
        mask |= (u64::MAX << bit(low)?) & (u64::MAX >> (63 - bit(high)?));
    }
    let mut rest = number(value)?;
    *field &= !mask;
    for bit in (0..64).filter(|bit| (mask >> bit) & 1 != 0) {
        *field |= (rest & 1) << bit;
        rest >>= 1;
    }
    if rest != 0 {
        return Err(unknown(
            format!("{value} is too large for {name}"),
            format!("it has {} bits", mask.count_ones()),
        ));
    }
    Ok(())
}
