//! The plots of a study, as SVG.

use super::{Study, printable};
use crate::run::{Error, Result};
use plotters::coord::Shift;
use plotters::coord::combinators::WithKeyPoints;
use plotters::prelude::*;
use std::ops::Range;

/// The files that `--svg` may write.
pub(super) const FILE_NAMES: [&str; 2] = ["cost-against-speed.svg", "gaps.svg"];

const SIZE: (u32, u32) = (600, 380);
const FONT: (&str, u32) = ("sans-serif", 16);
const GRID: RGBColor = RGBColor(230, 230, 230);
/// Okabe and Ito's colours, which stay distinct with colour blindness, and five for larger studies.
const COLORS: [RGBColor; 12] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(136, 34, 85),
    RGBColor(153, 153, 51),
    RGBColor(51, 34, 136),
    RGBColor(136, 136, 136),
    RGBColor(140, 81, 10),
];
/// About the room that a name needs beside its point, in pixels.
const LABEL: (i32, i32) = (90, 15);
/// The most steps in one curve.
const STEPS: usize = 400;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Draw = fn(&Area, &[Series]) -> Drawn;
type Drawn = std::result::Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub(super) struct Plot {
    pub file_name: &'static str,
    pub caption: &'static str,
    pub svg: String,
}

/// An allocator and its points.
struct Series {
    label: String,
    color: RGBColor,
    points: Vec<(f64, f64)>,
}

/// The plots for which the study has data.
pub(super) fn all(study: &Study) -> Result<Vec<Plot>> {
    let series = |points: fn(&super::Summary) -> Vec<(f64, f64)>| -> Vec<Series> {
        let summaries = study.summaries.iter().zip(COLORS.into_iter().cycle());
        let all = summaries.map(|((label, summary), color)| {
            let mut points = points(summary);
            points.retain(|&(x, y)| [x, y].iter().all(|value| (1e-100..1e100).contains(value)));
            Series { label: printable(label), color, points }
        });
        all.filter(|series| !series.points.is_empty()).collect()
    };
    let costs = series(|it| Vec::from_iter(it.speed().map(|speed| (speed, it.total_cost))));
    let gaps = series(|it| distribution(it.to_bound.each.clone()));
    let plots: [(_, _, _, Draw); 2] = [
        (FILE_NAMES[0], "Cost against speed: lower right is better", costs, draw_costs),
        (FILE_NAMES[1], "Gaps to the optimum, of functions that must spill", gaps, draw_gaps),
    ];
    let with_data = plots.into_iter().filter(|(_, _, series, _)| !series.is_empty());
    let plot = |(file_name, caption, series, draw): (_, _, Vec<_>, Draw)| {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let drawn = area.fill(&WHITE).and_then(|()| draw(&area, &series));
        drawn.and_then(|()| area.present()).map_err(Error::input)?;
        drop(area);
        Ok(Plot { file_name, caption, svg })
    };
    with_data.map(plot).collect()
}

/// For some of the ratios, the percentage of all that are no higher.
fn distribution(mut ratios: Vec<f64>) -> Vec<(f64, f64)> {
    ratios.sort_by(f64::total_cmp);
    let count = ratios.len();
    let sampled = ratios.into_iter().enumerate().rev().step_by(count.div_ceil(STEPS).max(1)).rev();
    sampled.map(|(at, ratio)| (ratio.max(1.0), 100.0 * (at + 1) as f64 / count as f64)).collect()
}

/// The range of positive `values`, widened by `margin` times on both sides.
fn span(values: impl Iterator<Item = f64> + Clone, margin: f64) -> Range<f64> {
    values.clone().fold(f64::MAX, f64::min) / margin..values.fold(0.0, f64::max) * margin
}

/// A number on an axis, in a few characters.
fn tick(value: &f64) -> String {
    let rounded: f64 = format!("{value:.1e}").parse().unwrap_or(*value);
    if (1e-3..1e5).contains(&rounded) { rounded.to_string() } else { format!("{rounded:e}") }
}

fn frame<'a, 'b>(area: &'a Area<'b>) -> ChartBuilder<'a, 'a, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.margin(16).x_label_area_size(44).y_label_area_size(66);
    builder
}

/// A logarithmic axis of ratios from 1 up, with round ticks however short it is.
fn ratio_axis(range: Range<f64>) -> WithKeyPoints<LogCoord<f64>> {
    let ticks = match range.end {
        ..1.6 => vec![1.0, 1.1, 1.2, 1.3, 1.4, 1.5],
        ..8.0 => vec![1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0],
        ..200.0 => vec![1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0],
        end => (0..10).map(|step| 10f64.powf((end.log10() / 9.0).ceil() * step as f64)).collect(),
    };
    let ticks = ticks.into_iter().filter(|tick| *tick <= range.end).collect();
    LogCoord::from(range.log_scale()).with_key_points(ticks)
}

fn draw_costs(area: &Area, series: &[Series]) -> Drawn {
    let points = series.iter().flat_map(|series| &series.points);
    let speeds = span(points.clone().map(|it| it.0), 2.0);
    let costs = span(points.map(|it| it.1), 1.0);
    let highest = (costs.end / costs.start).max(1.2);
    // Names stand to the right of their points.
    let speeds = speeds.start..speeds.end * (speeds.end / speeds.start).powf(0.2);
    let ratios = ratio_axis(highest.powf(-0.15)..highest.powf(1.1));
    let mut chart = frame(area).build_cartesian_2d(speeds.log_scale(), ratios)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("million instructions allocated per second").y_desc("total cost over the lowest");
    mesh.x_label_formatter(&tick).y_label_formatter(&tick).label_style(FONT);
    mesh.bold_line_style(GRID).light_line_style(TRANSPARENT).draw()?;
    let place = |it: &Series| chart.backend_coord(&(it.points[0].0, it.points[0].1 / costs.start));
    let mut placed = Vec::from_iter(series.iter().map(|it| (place(it), it)));
    placed.sort_by_key(|((_, y), _)| *y);
    let mut names: Vec<(i32, i32)> = Vec::new();
    for &((x, y), Series { label, color, .. }) in &placed {
        area.draw(&Circle::new((x, y), 5, color.filled()))?;
        // A name goes past the points that crowd its own, and below the names before it.
        let crowd = placed.iter().map(|it| it.0);
        let crowd = crowd.filter(|it| (it.0 - x).abs() < LABEL.0 / 2 && (it.1 - y).abs() < LABEL.1);
        let left = crowd.fold(x, |left, it| left.max(it.0)) + 9;
        let above = names.iter().filter(|it| (it.0 - left).abs() < LABEL.0);
        let top = above.fold(y - 6, |top, it| top.max(it.1 + LABEL.1));
        names.push((left, top));
        area.draw(&Text::new(label.clone(), (left, top), FONT.into_font().color(color)))?;
    }
    Ok(())
}

fn draw_gaps(area: &Area, series: &[Series]) -> Drawn {
    let points = series.iter().flat_map(|series| &series.points);
    let end = span(points.map(|it| it.0), 1.1).end.clamp(2.0, 100.0);
    let mut chart = frame(area).build_cartesian_2d(ratio_axis(1.0..end), 0.0..101.0)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("spill cost over the lower bound").y_desc("% of functions at or below");
    mesh.x_label_formatter(&tick).y_label_formatter(&|percent| format!("{percent:.0}"));
    mesh.label_style(FONT).bold_line_style(GRID).light_line_style(TRANSPARENT).draw()?;
    for Series { label, color, points } in series {
        let (mut stairs, mut level) = (Vec::new(), 0.0);
        for &(ratio, percent) in points.iter().filter(|(ratio, _)| *ratio <= end) {
            stairs.extend([(ratio, level), (ratio, percent)]);
            level = percent;
        }
        stairs.push((end, level));
        let style = color.stroke_width(2);
        let key = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style);
        chart.draw_series([PathElement::new(stairs, style)])?.label(label).legend(key);
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::LowerRight).background_style(WHITE.mix(0.9));
    legend.label_font(FONT).draw()
}
