//! The results as a page of Markdown.

use std::fmt::Write;

use anyhow::Result;
use poolproof::Limits;

use crate::pipeline::{CALLBACKS, VARIANTS};
use crate::run::{HANDLERS, Measured, WATCHDOG};
use crate::work::{BITMAP_BYTES, ENCODED_BYTES, IMAGES, SCALED_BYTES};
use crate::{LOADS, Results, machine};

pub fn page(results: &Results) -> Result<String> {
    let mut page = method(results)?;
    page += &latency_saved(results)?;
    for (index, load) in LOADS.iter().enumerate() {
        let documents = results.runs[0][index].scheduled;
        writeln!(page, "\n## {load} × capacity: {documents} documents\n")?;
        page += "| variant | hung | mean, ms | p99, ms | documents/s | rejections \
                 | most unfinished | peak MiB | peak threads |\n";
        page += "| --- | --- | --: | --: | --: | --: | --: | --: | --: |\n";
        for (variant, runs) in VARIANTS.iter().zip(&results.runs) {
            writeln!(page, "| {} | {} |", variant.name, cells(&runs[index]))?;
        }
    }
    Ok(page)
}

fn method(results: &Results) -> Result<String> {
    let Results { cores, window, capacity: [before, after], .. } = *results;
    let [encoded, bitmap, scaled] = [ENCODED_BYTES, BITMAP_BYTES, SCALED_BYTES].map(|it| it >> 10);
    let mut text = format!(
        "# Load test of the remedies

A pool is starved when all its workers wait for tasks that are still in its queue. This page shows how a PDF pipeline on
`poolproof::Pool` behaves under each remedy for that hang, from light load to overload. In the pipeline, a document submits its images
to its own pool and needs their results. [Remedies](remedies.md#under-load) describes each variant and draws the conclusions, and
[the executor's page](executor.md#settings) explains `core`, `max`, `queue` and the policies.

To read the results, pick a load and compare the rows. The numbered rows are the seven remedies. The first row is the original
pipeline, and the last three rows are there for comparison. `**yes**, after 122` means that 122 documents ended before the run hung.
Each row is a single run, and near capacity a small change in the machine's speed changes latency severalfold. So at 1 × capacity
and above, compare only whether a variant hung and how much memory it used.

To repeat the test, run `ci/load-test` on an idle Linux machine with at least two cores. The command takes about four minutes and
overwrites this page and its plot, unless you pass `--out FOLDER`. The loads are the constant `LOADS` in `bench/src/bin/load-test/main.rs`.

![Latency, throughput and peak memory against load](load-test.svg)

## Method

- Machine: {processor}, {cores} cores.
- A document has {IMAGES} images. Each image is uploaded as {encoded} KiB, decoded to {bitmap} KiB and scaled down to {scaled} KiB.
- Capacity is the rate that {cores} plain threads reach with no pool. The rate was {before:.0} documents a second before the runs, and that figure sets the loads. The rate was {after:.0} after the runs.
- Documents arrive evenly spaced for {window:?}. {HANDLERS} handler threads read and submit the documents, and do not wait for the results.
- Latency counts from the scheduled arrival, so it includes any time for which the document waited because every handler thread was busy.
- Each variant runs once at each load, in a process of its own, until every document has ended. The loads run from the lowest to the highest, and the variants take turns at each load. A run has hung when no document ends for {WATCHDOG:?}.
- Memory is the peak resident set. Threads are sampled, and include the handlers and the thread that detects a hang.
- A document counts as unfinished from the moment that a handler reads it until it ends. Only `Abort` rejects tasks, so the other variants have no rejections.

| variant | pools | core | max | queue | policy |
| --- | --: | --: | --: | --: | --- |
",
        processor = machine::processor(),
    );
    for variant in VARIANTS {
        let Limits { core, max, queue } = (variant.limits)(cores);
        let queue = if queue == Limits::UNBOUNDED { "unbounded".into() } else { queue.to_string() };
        let (name, pools, policy) =
            (variant.name, 1 + u8::from(variant.pool_per_level), variant.policy);
        writeln!(text, "| {name} | {pools} | {core} | {max} | {queue} | {policy:?} |")?;
    }
    Ok(text)
}

fn latency_saved(results: &Results) -> Result<String> {
    let mut text = String::from(
        "\n## What moving to callbacks does to mean latency\n\n\
         Each cell is the change in mean latency when the row's variant is replaced by callbacks. A negative figure means that callbacks are faster, and `hung` means that the row's variant hung.\n\n| from |",
    );
    LOADS.iter().try_for_each(|load| write!(text, " {load} × |"))?;
    writeln!(text, "\n| --- |{}", " --: |".repeat(LOADS.len()))?;
    let (callbacks, others): (Vec<_>, Vec<_>) =
        VARIANTS.iter().zip(&results.runs).partition(|(variant, _)| variant.name == CALLBACKS.name);
    for (variant, runs) in others {
        let change = |(from, to): (&Measured, &Measured)| match (from.timing, to.timing) {
            (Some(from), Some(to)) => format!("{:+.0}%", (to.mean_ms / from.mean_ms - 1.0) * 100.0),
            (None, _) => "hung".to_owned(),
            (_, None) => "callbacks hung".to_owned(),
        };
        let changes: Vec<_> = runs.iter().zip(callbacks[0].1).map(change).collect();
        writeln!(text, "| {} | {} |", variant.name, changes.join(" | "))?;
    }
    Ok(text)
}

fn cells(run: &Measured) -> String {
    let Measured { ended, rejections, most_unfinished, peak_mib, peak_threads, .. } = run;
    let timing = match run.timing {
        Some(it) => format!("no | {:.1} | {:.1} | {:.0}", it.mean_ms, it.p99_ms, it.per_second),
        None => format!("**yes**, after {ended} | | |"),
    };
    format!("{timing} | {rejections} | {most_unfinished} | {peak_mib:.0} | {peak_threads}")
}
