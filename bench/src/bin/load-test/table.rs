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

This page shows how a PDF pipeline on the real executor behaves under each remedy for a starved pool, from light load to overload.
In the pipeline, a document submits its images to its own pool and needs their results. [Remedies](remedies.md#under-load) explains
the variants and draws the conclusions. `ci/load-test` writes this page and its plot.

To read the results, pick a load and compare the rows. A row marked as hung stopped finishing documents, and has no latency.

![Latency, throughput and peak memory against load](load-test.svg)

## Method

- Machine: {processor}, {cores} cores.
- A document has {IMAGES} images. Each image is uploaded as {encoded} KiB, decoded to {bitmap} KiB and scaled down to {scaled} KiB.
- Capacity is the rate that {cores} plain threads reach with no pool. The rate was {before:.0} documents a second before the runs, and that figure sets the loads. The rate was {after:.0} after the runs.
- Documents arrive evenly spaced for {window:?}. {HANDLERS} handler threads read and submit the documents, and do not wait for the results.
- Latency counts from the scheduled arrival, so it includes the time for which back-pressure kept a document waiting outside.
- Each cell is one run, in a process of its own, until every document has ended. A run has hung when no document ends for {WATCHDOG:?}.
- Memory is the peak resident set. Threads are sampled, and include the handlers and the watchdog. A document is unfinished from the moment that a handler reads it.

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
         Each cell is the change in mean latency when the row's variant is replaced by callbacks. A negative figure means that callbacks are faster.\n\n| from |",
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
