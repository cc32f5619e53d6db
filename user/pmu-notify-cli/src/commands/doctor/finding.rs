// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a check found, and the fix.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(flatten)]
    pub finding: Finding,
}

impl Finding {
    pub fn ok(detail: impl Into<String>) -> Self {
        Finding {
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    pub fn warning(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Finding {
            status: Status::Warning,
            detail: detail.into(),
            fix: Some(fix.into()),
        }
    }

    pub fn problem(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Finding {
            status: Status::Problem,
            ..Self::warning(detail, fix)
        }
    }

    pub fn of(self, name: &'static str) -> Check {
        Check {
            name,
            finding: self,
        }
    }
}
