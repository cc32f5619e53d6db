// SPDX-License-Identifier: MIT OR Apache-2.0

//! `compare`: whether saved runs differ, and whether by more than a threshold.

#[cfg(test)]
mod tests;

use crate::comparison::{change::Statistic, pairing::Question, saved::Saved};
use crate::run::output::{self, cannot_read, warn};
use crate::{number, render};
use anyhow::{bail, ensure, Context, Result};
use clap::ValueEnum;
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

/// Tell whether saved stat or between runs differ, and by how much
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify between vfs_read -r 10 -o before.json -- ./workload
  pmu-notify between vfs_read -r 10 -o after.json -- ./workload
  pmu-notify compare before.json after.json --threshold 5%
  pmu-notify compare --before a1.json a2.json --after b1.json b2.json --markdown

With --threshold, the exit status is 0 for no worse, 1 for worse, and 2 for cannot tell.")]
pub struct Args {
    /// The runs before the change, and those after it
    #[arg(value_name = "BEFORE.json AFTER.json", conflicts_with_all = ["before", "after"])]
    files: Vec<PathBuf>,
    /// Several files of runs before the change
    #[arg(long, value_name = "FILE.json", num_args = 1.., requires = "after")]
    before: Vec<PathBuf>,
    /// Several files of runs after it
    #[arg(long, value_name = "FILE.json", num_args = 1.., requires = "before")]
    after: Vec<PathBuf>,
    /// Exit with 1 if a judged statistic is higher, and by more than this
    #[arg(long, value_name = "PERCENT", value_parser = number::percent)]
    threshold: Option<f64>,
    /// Which of median, p99, mean, total and passes to judge [default: median,p99,mean]
    #[arg(long, value_name = "STATISTICS", value_parser = statistics, requires = "threshold")]
    judge: Vec<Statistics>,
    /// Compare only these regions, whose names may differ
    #[arg(long, value_name = "BEFORE=AFTER", value_parser = pair)]
    pair: Vec<[String; 2]>,
    /// The confidence that all the judged intervals hold the truth
    #[arg(long, value_name = "PERCENT", default_value = "95", value_parser = confidence)]
    confidence: f64,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The value of one `--judge`.
type Statistics = Vec<Statistic>;

fn statistics(text: &str) -> Result<Statistics, String> {
    let words = text.split([',', ' ']).map(str::trim);
    let words = words.filter(|word| !word.is_empty());
    let all: Result<Statistics, _> = words.map(|word| Statistic::from_str(word, true)).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or("choose from median, p99, mean, total and passes, with commas between them".into())
}

fn pair(text: &str) -> Result<[String; 2], String> {
    let names = text.split_once('=');
    let names = names.map(|(before, after)| [before, after].map(|name| name.trim().to_owned()));
    names
        .filter(|names| names.iter().all(|name| !name.is_empty()))
        .ok_or("write the names of two regions, as in old_read=new_read".into())
}

fn confidence(text: &str) -> Result<f64, String> {
    let level = number::percent(text)
        .ok()
        .filter(|level| (50.0..=99.9999).contains(level));
    level.ok_or("write a percentage from 50 to 99.9999, such as 99".into())
}

fn load(paths: &[PathBuf]) -> Result<Vec<Saved>> {
    let mut seen = HashSet::new();
    for path in paths {
        // A run that is counted twice would pass for one that repeats exactly.
        let new = fs::canonicalize(path).map_or(true, |real| seen.insert(real));
        ensure!(new, "{} is given twice for one side", path.display());
    }
    let load = |path: &PathBuf| Saved::load(path).with_context(|| cannot_read(path));
    paths.iter().map(load).collect()
}

pub fn run(args: Args) -> Result<u8> {
    let (before, after) = match args.files.len() {
        2 => args.files.split_at(1),
        0 if !args.before.is_empty() => (&*args.before, &*args.after),
        _ => bail!("give two files, or several as in '--before a1 a2 --after b1 b2'"),
    };
    let (before, after) = (load(before)?, load(after)?);
    let question = Question {
        confidence: args.confidence,
        threshold: args.threshold,
        judge: args.judge.concat(),
        pairs: args.pair,
    };
    let comparison = question.answer([&before, &after])?;
    comparison.cautions().for_each(warn);
    output::print(if args.json {
        render::json(&comparison)?
    } else if args.markdown {
        comparison.markdown()
    } else {
        comparison.text()
    })?;
    if args.json && comparison.status == 2 {
        comparison.conclusions().iter().for_each(warn);
    }
    Ok(comparison.status)
}
