// SPDX-License-Identifier: MIT OR Apache-2.0

//! Numbers as people type them and read them.

use std::time::Duration;

const COUNT_FORMS: &str = "write a whole number such as 1000000, 1M, 1e6 or 1,000,000";
const SEPARATORS: [char; 9] = [
    ',', '.', '_', '\'', '\u{2019}', ' ', '\u{a0}', '\u{2009}', '\u{202f}',
];

/// Parses a whole number exactly: `1M`, `1.5k`, `4Ki`, `1e6`, `1_000`, `1,000` or `0x10`.
pub fn count(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let text = text.strip_prefix('+').unwrap_or(&text);
    if text.starts_with(['-', '\u{2212}']) {
        return Err("it cannot be negative".into());
    }
    if let Some(hex) = text.strip_prefix("0x") {
        return u64::from_str_radix(&hex.replace('_', ""), 16).map_err(|_| COUNT_FORMS.into());
    }
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[digits.len()..] {
        "" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "t" => 1_000_000_000_000,
        "ki" | "kib" => 1 << 10,
        "mi" | "mib" => 1 << 20,
        "gi" | "gib" => 1 << 30,
        _ => return Err(COUNT_FORMS.into()),
    };
    scaled(digits.trim_end(), unit, COUNT_FORMS)
}

/// A [`count`] that is not zero.
pub fn positive(text: &str) -> Result<u64, String> {
    match count(text)? {
        0 => Err("it must be at least 1".into()),
        number => Ok(number),
    }
}

/// A [`positive`] number of tasks to make room for. The module refuses more than it can hold.
pub fn room(text: &str) -> Result<u32, String> {
    Ok(positive(text)?.try_into().unwrap_or(u32::MAX))
}

/// Parses a time of 1 ms or more. A bare number is in milliseconds, as in perf.
pub fn duration(text: &str) -> Result<Duration, String> {
    const FORMS: &str = "write a time such as 500ms or 2s; a bare number is in milliseconds";
    let text = text.trim().to_lowercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let micros = match &text[digits.len()..] {
        "" | "ms" => 1_000,
        "s" | "sec" => 1_000_000,
        "min" => 60_000_000,
        _ => return Err(FORMS.into()),
    };
    let digits = digits.trim_end();
    refuse_ambiguous(digits).map_err(|_| FORMS)?;
    match scaled(digits, micros, FORMS)? {
        0..1_000 => Err("it must be at least 1 ms".into()),
        micros => Ok(Duration::from_micros(micros)),
    }
}

/// Parses a percentage, with or without its sign.
pub fn percent(text: &str) -> Result<f64, String> {
    let digits = text.trim().trim_end_matches('%').trim_end();
    match digits.parse::<f64>() {
        Ok(value) if value.is_finite() && value >= 0.0 => Ok(value),
        _ => Err("write a percentage of 0 or more, such as 2 or 0.5%".into()),
    }
}

/// Far above any kernel's `NR_CPUS`. It bounds a range.
const MAX_CPU: u32 = 65535;

#[derive(Clone, Debug, PartialEq)]
pub struct Cpus(pub Vec<u32>);

/// Parses a list such as `0,2-5`.
pub fn cpus(text: &str) -> Result<Cpus, String> {
    let cpu = |text: &str| text.trim().parse().ok().filter(|&cpu| cpu <= MAX_CPU);
    let range = |part: &str| {
        let (first, last) = part.split_once(['-', '\u{2013}']).unwrap_or((part, part));
        Some(cpu(first)?..=cpu(last)?).filter(|range| !range.is_empty())
    };
    let ranges: Option<Vec<_>> = text
        .trim()
        .trim_end_matches(',')
        .split(',')
        .map(range)
        .collect();
    let ranges = ranges.ok_or("write CPUs and rising ranges, such as 0,2-5")?;
    let mut cpus: Vec<u32> = ranges.into_iter().flatten().collect();
    cpus.sort_unstable();
    cpus.dedup();
    Ok(Cpus(cpus))
}

impl std::fmt::Display for Cpus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let list: Vec<String> = self.0.iter().map(u32::to_string).collect();
        write!(f, "CPU {}", list.join(","))
    }
}

/// `1.000` is one to some readers and a thousand to others.
fn refuse_ambiguous(digits: &str) -> Result<(), String> {
    if digits.matches('.').count() == 1 && ungroup(digits, '.').is_some() {
        let plain = digits.replace('.', "");
        return Err(format!(
            "the point is ambiguous; if it separates thousands, write {plain}"
        ));
    }
    Ok(())
}

/// Multiplies a decimal by `unit`, without rounding.
fn scaled(digits: &str, unit: u128, forms: &str) -> Result<u64, String> {
    let (mantissa, exponent) = match digits.split_once('e') {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i8>().map_err(|_| forms)?),
        None => (digits, 0),
    };
    if unit == 1 {
        refuse_ambiguous(digits)?;
    }
    let (whole, fraction) = match mantissa.split_once('.') {
        Some((whole, fraction)) if !fraction.contains('.') => (whole, fraction),
        _ => (mantissa, ""),
    };
    let whole = match whole.chars().find(|c| SEPARATORS.contains(c)) {
        Some('_') => whole.replace('_', ""),
        Some(separator) => ungroup(whole, separator).ok_or(forms)?,
        None => whole.to_owned(),
    };
    let all = whole + fraction;
    if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(forms.into());
    }
    let too_large = || format!("it is above the limit of {}", grouped(u64::MAX));
    let shift = i64::from(exponent) - fraction.len() as i64;
    let power = u32::try_from(shift.unsigned_abs())
        .ok()
        .and_then(|shift| 10u128.checked_pow(shift));
    let value = all.parse::<u128>().ok().and_then(|n| n.checked_mul(unit));
    let value = value.ok_or_else(too_large)?;
    let value = match power {
        Some(power) if shift < 0 && value % power == 0 => Some(value / power),
        _ if shift < 0 => return Err(forms.into()),
        power => power.and_then(|power| value.checked_mul(power)),
    };
    value
        .and_then(|value| u64::try_from(value).ok())
        .ok_or_else(too_large)
}

/// Removes separators, if they stand between groups of thousands.
fn ungroup(digits: &str, separator: char) -> Option<String> {
    let groups: Vec<&str> = digits.split(separator).collect();
    let [first, middle @ .., last] = &groups[..] else {
        return None;
    };
    let all_of = |length| middle.iter().all(|group| group.len() == length);
    // India groups by hundreds above the first thousand.
    let regular = (1..=3).contains(&first.len()) && last.len() == 3 && (all_of(3) || all_of(2));
    let numeric = groups.iter().all(|group| group.parse::<u16>().is_ok());
    (regular && numeric && !first.starts_with('0')).then(|| groups.concat())
}

/// Writes a whole number with commas.
pub fn grouped(number: impl Into<i128>) -> String {
    let number = number.into();
    let digits = number.unsigned_abs().to_string();
    let mut text = String::from(if number < 0 { "-" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Writes a measured value with as many decimals as its size deserves.
pub fn decimal(value: f64) -> String {
    match value.abs() {
        size if size >= 1000.0 || size.fract() == 0.0 => grouped(value.round() as i128),
        size if size >= 10.0 => format!("{value:.1}"),
        size if size >= 0.1 => format!("{value:.2}"),
        size => format!("{value:.*}", (1.0 - size.log10().floor()) as usize),
    }
}

/// A number and its noun: "1 sample", "2 samples".
pub fn quantity(number: u64, one: &str, many: &str) -> String {
    let noun = if number == 1 { one } else { many };
    format!("{} {noun}", grouped(number))
}

/// Writes nanoseconds as seconds, without rounding.
pub fn seconds(nanos: u64) -> String {
    format!("{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_million_has_many_spellings() {
        let spellings = "1000000|1M|1m|1 M|1e6|1E+06|1.0e6|1_000_000|1,000,000|1.000.000|\
            1 000 000|1\u{202f}000\u{202f}000|1'000'000|10,00,000|1000k|0.001G|0xf4240| +1000000\r|\
            1000000.0|1,000,000.00|1.000e6";
        for text in spellings.split('|') {
            assert_eq!(count(text), Ok(1_000_000), "{text:?}");
        }
        assert_eq!(count("1.5Ki"), Ok(1536));
    }

    #[test]
    fn doubtful_numbers_are_refused() {
        for text in "|M|1.5|1,5|1,5M|10,00|0,100|1e|1e-1|-1|1x|1MM|0x|1e99|1,000 000".split('|') {
            assert!(count(text).is_err(), "{text:?}");
        }
        assert!(count("10.000").unwrap_err().contains("write 10000"));
        assert!(count("18446744073709551616").unwrap_err().contains("limit"));
        assert!(positive("0").is_err());
    }

    #[test]
    fn times_and_percentages() {
        for text in ["500", "500ms", "0.5s", "0.500 S", "5e2"] {
            assert_eq!(duration(text), Ok(Duration::from_millis(500)), "{text}");
        }
        for text in ["0", "0.5", "1.000", "1m", "0,5s", "-1"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert_eq!(percent("0.5 %"), Ok(0.5));
        assert!(percent("nan").is_err() && percent("-1").is_err() && percent("0,5").is_err());
    }

    #[test]
    fn small_values_do_not_print_as_zero() {
        let printed = [0.0, 0.00123, 1.234, -12.34, 1234.5].map(decimal);
        assert_eq!(printed, ["0", "0.0012", "1.23", "-12.3", "1,235"]);
    }

    #[test]
    fn lists_of_cpus() {
        assert_eq!(cpus(" 4, 0-2 ,1,\n"), Ok(Cpus(vec![0, 1, 2, 4])));
        for text in ["", "3-1", "1,,2", "a", "-1", "0-4294967295"] {
            assert!(cpus(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn what_is_printed_can_be_typed(number: u64) {
            prop_assert_eq!(count(&grouped(number)), Ok(number));
        }

        #[test]
        fn no_number_panics(text in "[0-9eEkMsé.,_ +\u{a0}-]{0,45}") {
            let _ = (count(&text), duration(&text), percent(&text));
        }
    }
}
