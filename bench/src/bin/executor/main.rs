//! Measures the executor beside its peers, interleaved and repeated, and prints Markdown tables.

mod pools;
mod workloads;

use std::env;
use std::process::{Command, Stdio};

use clap::Parser;
use poolproof::Pool;
use poolproof::sync::Std;

use crate::pools::ChannelPool;

/// Measures the executor beside its peers.
#[derive(Parser)]
struct Options {
    /// The workloads to run; all of them by default.
    #[arg(value_parser = workloads().iter().map(|workload| workload.name).collect::<Vec<_>>())]
    workloads: Vec<String>,
    /// How many times each figure is taken.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// Take one figure for this pool in this process, and print only that.
    #[arg(long, hide = true)]
    only: Option<String>,
}

struct Workload {
    name: &'static str,
    unit: &'static str,
    /// Ratios are of the first. The JDK has no function here: it runs `Jdk.java`.
    pools: Vec<(&'static str, Option<Measure>)>,
}

type Measure = fn() -> f64;

macro_rules! on_rust_pools {
    ($workload:ident $(, $extra:expr)?) => {
        vec![
            ("poolproof", Some(workloads::$workload::<Pool<Std>> as Measure)),
            ("threadpool", Some(workloads::$workload::<threadpool::ThreadPool>)),
            ("rayon", Some(workloads::$workload::<rayon::ThreadPool>)),
            ("tokio", Some(workloads::$workload::<tokio::runtime::Runtime>)),
            ("crossbeam-channel", Some(workloads::$workload::<ChannelPool>)),
            $($extra)?
        ]
    };
}

fn workloads() -> Vec<Workload> {
    let jdk = ("JDK", None);
    let fan_out = vec![
        ("poolproof, helping", Some(workloads::fan_out_helping as Measure)),
        ("poolproof, callbacks", Some(workloads::fan_out_callbacks)),
        ("rayon", Some(workloads::fan_out_rayon)),
    ];
    vec![
        Workload { name: "short", unit: "5 µs tasks/s", pools: on_rust_pools!(short, jdk) },
        Workload { name: "empty", unit: "empty tasks/s", pools: on_rust_pools!(empty, jdk) },
        Workload { name: "round-trip", unit: "µs", pools: on_rust_pools!(round_trip, jdk) },
        Workload { name: "fan-out", unit: "parents/s", pools: fan_out },
        Workload { name: "flood", unit: "peak MiB", pools: on_rust_pools!(flood) },
        Workload { name: "idle", unit: "µs of CPU/s", pools: on_rust_pools!(idle) },
    ]
}

/// Takes one figure in a fresh process, so that no pool inherits another's threads or heap.
fn sample(workload: &str, &(pool, measure): &(&str, Option<Measure>)) -> f64 {
    let mut command;
    if measure.is_some() {
        command = Command::new(env::current_exe().expect("this program has a path"));
        command.args(["--only", pool]);
    } else {
        command = Command::new("java");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/executor/Jdk.java"));
    }
    let output = command.arg(workload).stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {pool}: {error}"));
    let figure = String::from_utf8_lossy(&output.stdout).trim().parse();
    figure.unwrap_or_else(|_| panic!("{pool} gave no figure for {workload}"))
}

/// "median (least to most)".
fn spread(mut values: Vec<f64>) -> String {
    let short = |value: f64| match value {
        1e6.. => format!("{:.2}M", value / 1e6),
        1e4.. => format!("{:.0}k", value / 1e3),
        1e2.. => format!("{value:.0}"),
        0.0..0.1 if value > 0.0 => format!("{value:.3}"),
        _ => format!("{value:.2}"),
    };
    values.sort_by(f64::total_cmp);
    match values[..] {
        [] => "-".to_owned(),
        [least, ..] => {
            let (median, most) = (values[values.len() / 2], values[values.len() - 1]);
            format!("{} ({} to {})", short(median), short(least), short(most))
        }
    }
}

fn compare(Workload { name, unit, pools }: &Workload, repeats: u16) {
    let round = |_| pools.iter().map(|pool| sample(name, pool)).collect();
    let rounds: Vec<Vec<f64>> = (0..repeats).map(round).collect();
    println!("| {name} | {unit} | {} ÷ this |\n| --- | --: | --: |", pools[0].0);
    for (index, (pool, _)) in pools.iter().enumerate() {
        let figures = rounds.iter().map(|round| round[index]);
        let ratios = rounds.iter().map(|round| round[0] / round[index]);
        let ratios = ratios.filter(|ratio| index > 0 && ratio.is_finite());
        println!("| {pool} | {} | {} |", spread(figures.collect()), spread(ratios.collect()));
    }
    println!();
}

fn main() {
    let options = Options::parse();
    for workload in workloads() {
        if !options.workloads.is_empty() && !options.workloads.iter().any(|w| w == workload.name) {
            continue;
        }
        match &options.only {
            None => compare(&workload, options.repeats),
            Some(only) => {
                let measure = workload.pools.iter().find(|pool| pool.0 == only).and_then(|p| p.1);
                println!("{}", measure.expect("the workload has that pool")());
            }
        }
    }
}
