// SPDX-License-Identifier: MIT OR Apache-2.0

//! `generate`: man pages and shell completions, from the definitions behind `--help`.

use crate::run::output::{self, cannot_write};
use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use std::fs;
use std::path::{Path, PathBuf};

/// Write the man pages, or print completions for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify generate man /usr/local/share/man/man1
  pmu-notify generate bash > /etc/bash_completion.d/pmu-notify")]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Write pmu-notify.1, and a page for each subcommand
    Man {
        /// Where to put them
        folder: PathBuf,
    },
    /// Print completions for bash
    Bash,
    /// Print completions for zsh
    Zsh,
    /// Print completions for fish
    Fish,
}

pub fn run(args: Args, mut top: Command) -> Result<u8> {
    let shell = match args.what {
        What::Man { folder } => {
            man_pages(top, &folder).with_context(|| cannot_write(&folder))?;
            return Ok(0);
        }
        What::Bash => Shell::Bash,
        What::Zsh => Shell::Zsh,
        What::Fish => Shell::Fish,
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut top, "pmu-notify", &mut script);
    output::print(String::from_utf8(script)?)?;
    Ok(0)
}

fn man_pages(top: Command, folder: &Path) -> Result<()> {
    let mut top = top.disable_help_subcommand(true);
    top.build();
    fs::create_dir_all(folder)?;
    for command in top.get_subcommands().chain([&top]) {
        let source = concat!("pmu-notify ", env!("CARGO_PKG_VERSION"));
        let man = clap_mangen::Man::new(command.clone()).source(source);
        let mut page = Vec::new();
        man.render(&mut page)?;
        // The help's closing text is a list of examples, under a heading of its own.
        let page = String::from_utf8(page)?.replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n");
        fs::write(folder.join(man.get_filename()), page)?;
    }
    Ok(())
}
