// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Searches as deep as it is told to. `Documentation/proof.md` has examples.

use accord_model::{exhaust, wander, Faults, Pace, Setup, SETUPS};
use std::{process::ExitCode, time::Instant};

const USAGE: &str = "usage: deep (prompt | lagging | loose) (any | network) FAULTS [SETUP...]
       deep random RUNS FAULTS [SETUP...]";

fn run(args: &[&str]) -> Result<(), String> {
    let [how, what, count, names @ ..] = args else {
        return Err(USAGE.into());
    };
    let count = count.parse().map_err(|_| USAGE)?;
    let faults = match *what {
        "any" => Ok(Faults::Any(count)),
        "network" => Ok(Faults::Network(count)),
        _ => Err(USAGE),
    };
    let known = SETUPS.map(|setup| setup.name).join(", ");
    let named = |name: &&str| Setup::named(name).ok_or(format!("{name} is none of {known}"));
    let setups = match names {
        [] => SETUPS.to_vec(),
        _ => names.iter().map(named).collect::<Result<_, _>>()?,
    };
    for setup in &setups {
        let start = Instant::now();
        let coverage = match *how {
            "prompt" => exhaust(setup, Pace::Prompt, faults?),
            "lagging" => exhaust(setup, Pace::Lagging, faults?),
            "loose" => exhaust(setup, Pace::Loose, faults?),
            "random" => wander(setup, count, 0..what.parse().map_err(|_| USAGE)?),
            _ => return Err(USAGE.into()),
        };
        let coverage = coverage.map_err(|run| format!("{run:?}"))?;
        println!(
            "{:<18} {:>9} states, {:>7} at rest, {:>7} crossed, {:>7} stale, {:.1?}",
            setup.name,
            coverage.states,
            coverage.at_rest,
            coverage.crossed,
            coverage.stale,
            start.elapsed()
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let Err(message) = run(&args.iter().map(String::as_str).collect::<Vec<_>>()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{message}");
    ExitCode::FAILURE
}
