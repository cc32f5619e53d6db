// SPDX-License-Identifier: MIT OR Apache-2.0

//! `doctor`: why it does not work here.

mod agreement;
mod checks;
mod facts;

use crate::output;
use crate::table::Table;
use anyhow::Result;
use facts::{Device, Facts};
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Diagnosis {
    ok: bool,
    checks: Vec<Check>,
}

impl Finding {
    fn ok(detail: impl Into<String>) -> Self {
        Finding {
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn warning(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Finding {
            status: Status::Warning,
            detail: detail.into(),
            fix: Some(fix.into()),
        }
    }

    fn problem(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Finding {
            status: Status::Problem,
            ..Self::warning(detail, fix)
        }
    }

    fn of(self, name: &'static str) -> Check {
        Check {
            name,
            finding: self,
        }
    }
}

pub fn run(args: Args) -> Result<u8> {
    // Running rustc takes the most.
    crate::system::need_spare_files(8)?;
    let facts = Facts::gather();
    let mut checks = checks::all(&facts);
    if facts.device == Device::Works {
        checks.extend(agreement::all());
    }
    let ok = checks
        .iter()
        .all(|check| check.finding.status != Status::Problem);
    if args.json {
        output::print(output::json(&Diagnosis { ok, checks })?)?;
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
