//! The PDF pipeline on the real executor, under each remedy, from light load to overload.
//!
//! Every run is a process of its own, so that each run has its own peak memory and a hung run can
//! simply exit.

mod machine;
mod pipeline;
mod plot;
mod run;
mod table;
mod work;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use pipeline::VARIANTS;
use run::{Measured, Plan};

/// Arrival rates, as fractions of capacity.
const LOADS: [f64; 6] = [0.25, 0.5, 0.75, 1.0, 1.5, 2.0];

/// Measures the PDF pipeline under each remedy, and writes a table and a plot
#[derive(Parser)]
struct Args {
    /// Where to write load-test.md and load-test.svg
    #[arg(long, value_name = "FOLDER", default_value = "docs")]
    out: PathBuf,

    /// How long documents keep arriving in each run
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 2500)]
    #[arg(value_parser = clap::value_parser!(u64).range(100..=600_000))]
    window: u64,

    /// Make one run, and print what it measured
    #[arg(long, hide = true, value_name = "JSON")]
    run: Option<String>,
}

/// Everything that was measured.
struct Results {
    cores: usize,
    window: Duration,
    /// Documents a second with no pool at all, before and after the runs.
    capacity: [f64; 2],
    /// The runs, indexed by variant and then by load.
    runs: Vec<Vec<Measured>>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(plan) = args.run {
        println!("{}", serde_json::to_string(&run::measure(serde_json::from_str(&plan)?)?)?);
        return Ok(());
    }
    fs::create_dir_all(&args.out).with_context(|| format!("cannot make {}", args.out.display()))?;
    let results = measure_all(Duration::from_millis(args.window))?;
    for (file, contents) in
        [("load-test.md", table::page(&results)?), ("load-test.svg", plot::svg(&results)?)]
    {
        let path = args.out.join(file);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(())
}

fn measure_all(window: Duration) -> Result<Results> {
    let cores = std::thread::available_parallelism()?.get();
    ensure!(cores >= 2, "the load test needs two cores: on one, a single blocking get hangs");
    let capacity = work::capacity(cores, window);
    let mut runs = vec![Vec::new(); VARIANTS.len()];
    // Variants take turns at each load, so that a drift in the machine's speed falls on all alike.
    for load in LOADS {
        for (variant, runs) in runs.iter_mut().enumerate() {
            eprintln!("{load:.2} x capacity: {}", VARIANTS[variant].name);
            runs.push(in_own_process(Plan { variant, cores, rate: load * capacity, window })?);
        }
    }
    Ok(Results { cores, window, capacity: [capacity, work::capacity(cores, window)], runs })
}

fn in_own_process(plan: Plan) -> Result<Measured> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("--run").arg(serde_json::to_string(&plan)?).stderr(Stdio::inherit());
    let output = command.output()?;
    ensure!(output.status.success(), "a run failed: {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}
