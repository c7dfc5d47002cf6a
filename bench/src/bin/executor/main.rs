//! Measures the executor beside its peers, interleaved and repeated, and prints Markdown tables.

mod fan_out;
mod parallel;
mod pools;
mod workloads;

use std::env;
use std::ops::Range;
use std::process::{Command, Stdio};

use clap::Parser;
use poolproof::Pool;
use poolproof::sync::Std;

use crate::fan_out::{Empty, Short, Sleeps};
use crate::pools::ChannelPool;
use crate::workloads::Shape;

/// Measures the executor beside its peers.
#[derive(Parser)]
struct Options {
    /// The workloads to run; all of them by default.
    #[arg(value_parser = workloads().iter().map(|workload| workload.name).collect::<Vec<_>>())]
    workloads: Vec<String>,
    /// The sizes of the pools.
    #[arg(long, value_delimiter = ',', default_value = "2,64", value_parser = at_least_one())]
    workers: Vec<u16>,
    /// How many threads submit at once.
    #[arg(long, value_delimiter = ',', default_value = "1,2,16", value_parser = at_least_one())]
    submitters: Vec<u16>,
    /// How many times each rate is taken.
    #[arg(long, default_value_t = 5, value_parser = at_least_one())]
    repeats: u16,
    /// How many tasks the workload `empty` has, on every pool but the JDK's.
    #[arg(long, default_value_t = 1_600_000)]
    empty_tasks: u64,
    /// Take one figure for this pool in this process, and print only that.
    #[arg(long, hide = true)]
    only: Option<String>,
}

fn at_least_one() -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..)
}

struct Workload {
    name: &'static str,
    kind: Kind,
    /// The ways to do the work with poolproof.
    ours: Vec<Entrant>,
    peers: Vec<Entrant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A rate, for which a higher figure is better.
    Rate,
    /// A rate that is too slow to take with many submitters.
    SlowRate,
    /// A rate with one caller, which is compared with each peer in turn.
    Parallel,
    /// A cost in this unit, which is measured once.
    Cost(&'static str),
}

/// A pool's name and the function that measures it. The JDK has no function, and runs `Jdk.java`
/// with two workers and one submitter instead.
type Entrant = (&'static str, Option<Measure>);
type Measure = fn(Shape) -> f64;

fn workloads() -> Vec<Workload> {
    macro_rules! on_every_pool {
        ($name:literal, $kind:expr, $run:ident, [$($ours:expr),*], [$($peer:expr),*]) => {
            Workload {
                name: $name,
                kind: $kind,
                ours: vec![("poolproof", Some(workloads::$run::<Pool<Std>>)), $($ours),*],
                peers: vec![
                    ("threadpool", Some(workloads::$run::<threadpool::ThreadPool>)),
                    ("rayon", Some(workloads::$run::<rayon::ThreadPool>)),
                    ("tokio", Some(workloads::$run::<tokio::runtime::Runtime>)),
                    ("crossbeam-channel", Some(workloads::$run::<ChannelPool<true>>)),
                    ("unbounded-channel", Some(workloads::$run::<ChannelPool<false>>)),
                    $($peer),*
                ],
            }
        };
    }
    macro_rules! nested {
        ($name:literal, $kind:expr, $family:ty, $($way:ident),*) => {
            Workload {
                name: $name,
                kind: $kind,
                ours: vec![$((stringify!($way), Some(fan_out::$way::<$family>))),*],
                peers: vec![
                    ("rayon scope", Some(fan_out::rayon_scope::<$family>)),
                    ("rayon join", Some(fan_out::rayon_join::<$family>)),
                ],
            }
        };
    }
    let parallel = |name, ours, peers: &[(&'static str, Measure)]| Workload {
        name,
        kind: Kind::Parallel,
        ours: vec![("poolproof", Some(ours))],
        peers: peers.iter().map(|&(name, measure)| (name, Some(measure))).collect(),
    };
    let (jdk, batch): (Entrant, Entrant) = (("JDK", None), ("batch", Some(workloads::empty_batch)));
    vec![
        on_every_pool!("empty", Kind::Rate, empty, [batch], [jdk]),
        on_every_pool!("short", Kind::Rate, short, [], [jdk]),
        on_every_pool!("round-trip", Kind::Rate, round_trip, [], []),
        Workload {
            name: "await",
            kind: Kind::Rate,
            ours: vec![("poolproof", Some(workloads::await_spawn))],
            peers: vec![("spawn_blocking", Some(workloads::await_spawn_blocking))],
        },
        parallel(
            "fib",
            parallel::fib,
            &[
                ("rayon", parallel::fib_rayon),
                ("chili", parallel::fib_chili),
                ("chili sharing every join", parallel::fib_chili_sharing_all),
            ],
        ),
        parallel(
            "sort",
            parallel::sort,
            &[("rayon", parallel::sort_rayon), ("chili", parallel::sort_chili)],
        ),
        parallel(
            "uneven",
            parallel::uneven,
            &[("rayon", parallel::uneven_rayon), ("chili", parallel::uneven_chili)],
        ),
        parallel(
            "map",
            parallel::map::<10_000_000>,
            &[("rayon", parallel::map_rayon::<10_000_000>)],
        ),
        parallel(
            "map-small",
            parallel::map::<100_000>,
            &[("rayon", parallel::map_rayon::<100_000>)],
        ),
        Workload {
            name: "sleeps",
            kind: Kind::SlowRate,
            ours: vec![("elastic", Some(workloads::sleeps_elastic))],
            peers: vec![("spawn_blocking", Some(workloads::sleeps_spawn_blocking))],
        },
        nested!("fan-out", Kind::Rate, Empty, map, join, wait, callbacks),
        nested!("fan-out-short", Kind::Rate, Short, map, wait),
        nested!("fan-out-sleeps", Kind::SlowRate, Sleeps, map, wait),
        on_every_pool!("flood", Kind::Cost("peak MiB"), flood, [], []),
        on_every_pool!("idle", Kind::Cost("µs of CPU a second"), idle, [], []),
    ]
}

/// Takes one figure in a fresh process, so that no pool inherits another's threads or heap.
fn sample(workload: &str, &(pool, measure): &Entrant, shape: Shape) -> Option<f64> {
    let mut command;
    if measure.is_some() {
        command = Command::new(env::current_exe().expect("this program has a path"));
        command.args(["--only", pool, "--workers", &shape.workers.to_string()]);
        command.args(["--submitters", &shape.submitters.to_string()]);
        command.args(["--empty-tasks", &shape.empty_tasks.to_string()]);
    } else if (shape.workers, shape.submitters) == (2, 1) {
        command = Command::new("java");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/executor/Jdk.java"));
    } else {
        return None;
    }
    let output = command.arg(workload).stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {pool}: {error}"));
    let figure = String::from_utf8_lossy(&output.stdout).trim().parse();
    Some(figure.unwrap_or_else(|_| panic!("{pool} gave no figure for {workload}")))
}

fn short(value: f64) -> String {
    match value {
        1e6.. => format!("{:.1}M", value / 1e6),
        1e4.. => format!("{:.0}k", value / 1e3),
        1e2.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

/// The least, the median and the greatest.
fn spread(values: impl Iterator<Item = f64>) -> Option<[String; 3]> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    Some([*values.first()?, values[values.len() / 2], *values.last()?].map(short))
}

/// Prints a row of ratios for each of poolproof's ways. Returns a table row with the figures of the
/// first shape.
fn compare(workload: &Workload, shapes: &[Shape], repeats: u16) -> String {
    let Workload { name, kind, ours, peers } = workload;
    let entrants: Vec<_> = ours.iter().chain(peers).collect();
    let rounds_at = |(index, &shape): (usize, &Shape)| -> Vec<Vec<Option<f64>>> {
        let repeats = match kind {
            Kind::Rate => repeats,
            Kind::SlowRate | Kind::Parallel => repeats * u16::from(shape.submitters == 1),
            Kind::Cost(_) => u16::from(index == 0),
        };
        (0..repeats).map(|_| entrants.iter().map(|it| sample(name, it, shape)).collect()).collect()
    };
    let by_shape: Vec<_> = shapes.iter().enumerate().map(rounds_at).collect();
    let unit = if let Kind::Cost(unit) = kind { unit } else { "a second" };
    let print_row = |title: &str, own: usize, others: Range<usize>| {
        let ratio = |round: &Vec<Option<f64>>| {
            Some(round[own]? / round[others.clone()].iter().flatten().copied().reduce(f64::max)?)
        };
        let cell = |rounds: &Vec<_>| match spread(rounds.iter().filter_map(ratio)) {
            Some([least, median, most]) => format!(" {median} ({least} to {most}) |"),
            None => " |".to_owned(),
        };
        println!("| {name}: {title} |{}", by_shape.iter().map(cell).collect::<String>());
    };
    for (index, (pool, _)) in entrants.iter().enumerate() {
        match (kind, index < ours.len()) {
            (Kind::Rate | Kind::SlowRate, true) => {
                print_row(pool, index, ours.len()..entrants.len())
            }
            (Kind::Parallel, false) => print_row(&format!("over {pool}"), 0, index..index + 1),
            _ => {}
        }
    }
    let figures = entrants.iter().enumerate().filter_map(|(index, (pool, _))| {
        let [_, median, _] = spread(by_shape[0].iter().filter_map(|round| round[index]))?;
        Some(format!("{pool} {median}"))
    });
    format!("| {name}, {unit} | {} |", figures.collect::<Vec<_>>().join(", "))
}

fn main() {
    let options = Options::parse();
    let mut chosen = workloads();
    chosen.retain(|it| options.workloads.is_empty() || options.workloads.contains(&it.name.into()));
    let with_workers = |&workers: &u16| {
        let shape = move |&submitters: &u16| Shape {
            workers: workers.into(),
            submitters: submitters.into(),
            empty_tasks: options.empty_tasks,
        };
        options.submitters.iter().map(shape)
    };
    let shapes: Vec<_> = options.workers.iter().flat_map(with_workers).collect();
    if let Some(only) = &options.only {
        let entrant = chosen[0].ours.iter().chain(&chosen[0].peers).find(|pool| pool.0 == only);
        let measure = entrant.and_then(|pool| pool.1).expect("the workload has that pool");
        return println!("{}", measure(shapes[0]));
    }
    let heads: String =
        shapes.iter().map(|it| format!(" {}, {} |", it.workers, it.submitters)).collect();
    println!(
        "| ÷ best peer; workers, submitters |{heads}\n| --- |{}",
        " --: |".repeat(shapes.len())
    );
    let figures: Vec<_> = chosen.iter().map(|it| compare(it, &shapes, options.repeats)).collect();
    println!("\n| workload | medians in the first column |\n| --- | --- |\n{}", figures.join("\n"));
}
