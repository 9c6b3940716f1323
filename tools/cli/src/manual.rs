// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shell completions and man pages, made from the command line's own definition.

use crate::args::Cli;
use clap::CommandFactory;
use clap_complete::Shell;
use ibaccord::{Error, Result};
use std::io::{self, Write};
use std::path::Path;

pub fn completions(shell: Shell) -> Result<bool> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ibaccord", &mut script);
    io::stdout().write_all(&script)?;
    Ok(true)
}

pub fn man_pages(dir: &Path) -> Result<bool> {
    let written = clap_mangen::generate_to(Cli::command(), dir);
    written.map_err(|error| Error::from(error).context(dir.display()))?;
    Ok(true)
}
