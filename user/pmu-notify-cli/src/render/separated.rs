// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `stat` counted, in the fields of `perf stat -x`.

use super::counts::is_clock;
use crate::number::seconds;
use crate::results::counts::{Counted, EventResult, LeftOut, Place};
use pmu_notify::private::named::Named;
use pmu_notify_profile::printable;
use std::time::Duration;

const NOT_COUNTED: &str = "<not counted>";

/// What stands between fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Separator(String);

impl Separator {
    /// As in perf, `\t` is a tab.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.contains(['"', '\n', '\r']) {
            return Err("it cannot be empty, or hold a double quote or a line break".into());
        }
        Ok(Separator(if text == r"\t" { "\t" } else { text }.into()))
    }

    /// Quotes a field as RFC 4180 does, if a reader would otherwise end it early.
    fn field(&self, text: &str) -> String {
        let text = printable(text);
        let end = format!("{text}{}", self.0).find(&self.0);
        if end == Some(text.len()) && !text.contains('"') {
            return text.into();
        }
        format!("\"{}\"", text.replace('"', "\"\""))
    }

    fn line(&self, fields: &[String]) -> String {
        Vec::from_iter(fields.iter().map(|it| self.field(it))).join(&self.0) + "\n"
    }

    /// A line for each event and place. `time` is the end of an interval.
    pub fn lines(
        &self,
        time: Option<Duration>,
        counted: &Counted,
        left_out: &Named<LeftOut>,
    ) -> String {
        let line = |place: &Place, rest: Vec<String>| {
            let time = time.map(|time| seconds(time.as_nanos() as u64));
            let cpu = place.cpu.map(|cpu| format!("CPU{cpu}"));
            self.line(&Vec::from_iter(time.into_iter().chain(cpu).chain(rest)))
        };
        let mut text = String::new();
        for (place, name, result) in counted.lines() {
            text += &line(place, fields(place, name, result));
        }
        let repeated = counted.lines().any(|(.., it)| it.stddev.is_some());
        for (name, why) in &left_out.0 {
            let value = match why {
                LeftOut::NotSupported => "<not supported>",
                LeftOut::NoFreeCounter => NOT_COUNTED,
            };
            let spread = repeated.then_some("0.00%");
            let rest = [value, "", name].into_iter().chain(spread);
            let rest = Vec::from_iter(rest.chain(["0", "0.00", "", ""]).map(String::from));
            text.extend(counted.places().iter().map(|it| line(it, rest.clone())));
        }
        text
    }
}

/// The count, its unit, the event, the spread of several runs, the time on the PMU and its share,
/// a ratio and its name.
fn fields(place: &Place, name: &str, it: &EventResult) -> Vec<String> {
    let value = match is_clock(name) {
        _ if it.has("never_ran") || it.has("evicted") => NOT_COUNTED.into(),
        true => format!("{:.2}", it.mean / 1e6),
        false => it.count.to_string(),
    };
    let unit = if is_clock(name) { "msec" } else { "" };
    let mut fields = vec![value, unit.into(), name.into()];
    // perf gives the standard error of the mean.
    fields.extend(it.stddev.map(|stddev| {
        let error = stddev / (it.values.len() as f64).sqrt();
        format!("{:.2}%", 100.0 * error / it.mean.max(f64::MIN_POSITIVE))
    }));
    let share = match it.running < it.enabled {
        true => 100.0 * it.running.div_duration_f64(it.enabled),
        false => 100.0,
    };
    fields.extend([it.running.as_nanos().to_string(), format!("{share:.2}")]);
    fields.extend(match place.ratios.beside(name) {
        Some(ratio) => [format!("{:.2}", ratio.value), ratio.name.clone()],
        None => Default::default(),
    });
    fields
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::counts::tests::{counted, readings};

    fn with(separator: &str) -> Separator {
        Separator::parse(separator).unwrap()
    }

    #[test]
    fn the_fields_are_in_perfs_order() {
        let mut run = readings(&[&[1_250_000, 400, 1000, 7]]);
        run.0[0][3].problems.push("evicted".into());
        run.0[0][3].running /= 4;
        let counted = counted("task-clock cycles:u instructions:u c/a=1,b/", &[], &[&run]);
        let expected = "1.25,msec,task-clock,1000,100.00,,
400,,cycles:u,1000,100.00,,
1000,,instructions:u,1000,100.00,2.50,insn_per_cycle:u
<not counted>,,\"c/a=1,b/\",250,25.00,,
";
        assert_eq!(with(",").lines(None, &counted, &Named(vec![])), expected);
    }

    #[test]
    fn a_time_a_cpu_and_a_spread_have_their_places() {
        let left_out = Named(vec![("LLC-loads".into(), LeftOut::NotSupported)]);
        let runs = [&readings(&[&[90]]), &readings(&[&[110]])];
        assert_eq!(
            with(";").lines(None, &counted("r1", &[], &runs), &left_out),
            "100;;r1;10.00%;1000;100.00;;\n<not supported>;;LLC-loads;0.00%;0;0.00;;\n"
        );
        let time = Some(Duration::from_millis(1500));
        assert_eq!(
            with(";").lines(time, &counted("r1", &[4], &runs[..1]), &left_out),
            "1.500000000;CPU4;90;;r1;1000;100.00;;\n\
             1.500000000;CPU4;<not supported>;;LLC-loads;0;0.00;;\n"
        );
    }

    #[test]
    fn a_field_stays_one_whatever_the_separator() {
        let fields = ["a:u", "1.5", "b:", "c\"d", ""].map(String::from);
        for (separator, line) in [
            (":", r#""a:u":1.5:"b:":"c""d":"#),
            ("::", r#"a:u::1.5::"b:"::"c""d"::"#),
            (".", r#"a:u."1.5".b:."c""d"."#),
            (r"\t", "a:u\t1.5\tb:\t\"c\"\"d\"\t"),
        ] {
            assert_eq!(with(separator).line(&fields), format!("{line}\n"));
        }
        for separator in ["", "\"", "\n"] {
            assert!(Separator::parse(separator).is_err());
        }
    }
}
