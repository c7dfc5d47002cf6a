//! The results as an SVG image: four charts against load, and a legend.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use crate::pipeline::VARIANTS;
use crate::run::{Measured, Timing};
use crate::{LOADS, Results};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Figure = fn(&Measured, Timing) -> f64;

const FONT: &str = "sans-serif";
/// The colour of each variant. Variants that hang early are grey, because little of their lines
/// shows.
const COLOURS: [RGBColor; VARIANTS.len()] = [
    RGBColor(0, 0, 0),
    RGBColor(90, 90, 90),
    RGBColor(130, 130, 130),
    RGBColor(213, 94, 0),
    RGBColor(175, 175, 175),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(120, 60, 160),
    RGBColor(86, 180, 233),
];

pub fn svg(results: &Results) -> Result<String> {
    let mut svg = String::new();
    draw(&SVGBackend::with_string(&mut svg, (960, 760)).into_drawing_area(), results)?;
    Ok(svg)
}

fn draw(page: &Area, results: &Results) -> Result<()> {
    page.fill(&WHITE)?;
    let (charts, below) = page.split_vertically(640);
    let charts = charts.split_evenly((2, 2));
    let logarithmic: [(usize, &str, Figure); 3] = [
        (0, "Mean latency, ms", |_, timing| timing.mean_ms),
        (1, "p99 latency, ms", |_, timing| timing.p99_ms),
        (3, "Peak memory, MiB", |run, _| run.peak_mib),
    ];
    for (place, title, figure) in logarithmic {
        let lines = lines(results, figure);
        let (low, high) = extent(&lines);
        let range = low / 1.5..high * 1.5;
        let ticks = (0..7).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * 10_f64.powi(power)));
        let ticks = ticks.filter(|tick| range.contains(tick)).collect();
        chart(&charts[place], title, range.log_scale().with_key_points(ticks), &lines)?;
    }
    let throughput = lines(results, |_, timing| timing.per_second);
    chart(&charts[2], "Documents a second", 0.0..extent(&throughput).1 * 1.1, &throughput)?;
    legend(&below, results)?;
    Ok(page.present()?)
}

/// The figure for each variant and load, unless the run hung.
fn lines(results: &Results, figure: Figure) -> Vec<Vec<Option<(f64, f64)>>> {
    let point = |(run, load): (&Measured, f64)| Some((load, figure(run, run.timing?)));
    results.runs.iter().map(|runs| runs.iter().zip(LOADS).map(point).collect()).collect()
}

fn extent(lines: &[Vec<Option<(f64, f64)>>]) -> (f64, f64) {
    let values = lines.iter().flatten().flatten().map(|&(_, value)| value);
    (values.clone().reduce(f64::min).unwrap_or(1.0), values.reduce(f64::max).unwrap_or(1.0))
}

fn chart<Y>(area: &Area, title: &str, y: Y, lines: &[Vec<Option<(f64, f64)>>]) -> Result<()>
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(50)
        .build_cartesian_2d(0.1..LOADS[LOADS.len() - 1] + 0.1, y)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.1)).label_style((FONT, 15));
    mesh.x_desc("arrival rate ÷ capacity")
        .y_label_formatter(&|value| format!("{value:.0}"))
        .draw()?;
    for (line, colour) in lines.iter().zip(COLOURS) {
        for unbroken in line.split(Option::is_none) {
            let points = unbroken.iter().flatten().copied();
            chart.draw_series(
                LineSeries::new(points, colour.filled().stroke_width(2)).point_size(3),
            )?;
        }
    }
    Ok(())
}

fn legend(area: &Area, results: &Results) -> Result<()> {
    let cells = area.margin(5, 10, 60, 10).split_evenly((VARIANTS.len().div_ceil(2), 2));
    let (left, right) = (cells.iter().step_by(2), cells.iter().skip(1).step_by(2));
    for (index, cell) in left.chain(right).enumerate().take(VARIANTS.len()) {
        let hung = results.runs[index].iter().zip(LOADS).filter(|(run, _)| run.timing.is_none());
        let hung: Vec<_> = hung.map(|(_, load)| load.to_string()).collect();
        let note =
            if hung.is_empty() { String::new() } else { format!(" (hung at {})", hung.join(", ")) };
        cell.draw(&Rectangle::new([(0, 5), (22, 10)], COLOURS[index].filled()))?;
        cell.draw(&Text::new(format!("{}{note}", VARIANTS[index].name), (30, 2), (FONT, 16)))?;
    }
    Ok(())
}
