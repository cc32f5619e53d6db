// SPDX-License-Identifier: MIT OR Apache-2.0

//! `doctor`: why it does not work here.

mod agreement;
mod checks;
mod facts;
mod finding;

use crate::render::{self, table::Table};
use crate::run::output;
use anyhow::Result;
use facts::{Device, Facts};
use finding::{Check, Status};
use serde::Serialize;

/// Find what keeps pmu_notify from working here, and check its counts against perf's
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify doctor

The exit status is 1 if it finds a problem. Warnings leave it at 0.")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    ok: bool,
    backend: Option<&'static str>,
    checks: Vec<Check>,
}

pub fn run(args: Args) -> Result<u8> {
    // Running rustc takes the most.
    crate::system::need_spare_files(8)?;
    let facts = Facts::gather();
    let mut checks = checks::all(&facts);
    let (backend, check) = agreement::backend();
    checks.push(check);
    if facts.device == Device::Works {
        checks.extend(agreement::all());
    }
    let ok = checks
        .iter()
        .all(|check| check.finding.status != Status::Problem);
    if args.json {
        output::print(render::json(&Diagnosis {
            ok,
            backend: backend.map(|kind| kind.name()),
            checks,
        })?)?;
    } else {
        let mut table = Table::new(["check", "status", "detail"]);
        for Check { name, finding } in &checks {
            let status = match finding.status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Problem => "PROBLEM",
            };
            table.row([name, status, finding.detail.as_str()]);
            if let Some(fix) = &finding.fix {
                table.row(["", "", &format!("fix: {fix}")]);
            }
        }
        output::print(table)?;
    }
    Ok(u8::from(!ok))
}
