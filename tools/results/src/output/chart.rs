// SPDX-License-Identifier: GPL-2.0

//! Charts, as SVG. The backend escapes their text.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::escape::{clipped, printable};
use crate::page::{Axis, Bar, Block, Chart, Page, Plot};
use crate::quantity::Scale;

const MAX_BARS: usize = 64;
const MAX_LINES: usize = 16;
/// A longer line keeps only the extremes of each stretch.
const MAX_POINTS: usize = 400;

pub const NAMESPACE: &str = " xmlns=\"http://www.w3.org/2000/svg\"";
const WIDTH: u32 = 900;
const LINE: u32 = 20;
const BAR: u32 = 28;
const AXIS: u32 = 44;
const LINES_HEIGHT: u32 = 320;
/// A generous width for one character of a label.
const LETTER: u32 = 7;

const INK: RGBColor = RGBColor(28, 36, 48);
const GRID: RGBColor = RGBColor(227, 231, 236);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(140, 140, 140),
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(190, 180, 40),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub struct Picture {
    pub svg: String,
    height: u32,
}

/// All of a page's charts, one under the other.
pub fn stack(page: &Page) -> String {
    let charts = page.blocks.iter().filter_map(|block| match block {
        Block::Chart(chart) => Some(chart),
        _ => None,
    });
    let mut pictures: Vec<Picture> = charts.map(draw).collect();
    let none = pictures
        .is_empty()
        .then(|| "There are no figures to draw.".to_owned());
    pictures.extend(
        none.or(page.charts_left_out())
            .map(|text| canvas(&text, "", 0, |_| Ok(()))),
    );
    let (mut body, mut height) = (String::new(), 0);
    for picture in pictures {
        body += &format!(
            "<g transform=\"translate(0 {height})\">\n{}</g>\n",
            picture.svg
        );
        height += picture.height;
    }
    format!(
        "<svg{NAMESPACE} width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\">\n\
         <title>{}</title>\n{body}</svg>\n",
        page.title
    )
}

pub fn draw(chart: &Chart) -> Picture {
    let (count, limit) = match &chart.plot {
        Plot::Bars(bars) => (bars.len(), MAX_BARS),
        Plot::Lines(lines, _) => (lines.len(), MAX_LINES),
    };
    let shown = count.min(limit);
    let mut caption = chart.caption.clone();
    if shown < count {
        caption += &format!(" Only the first {shown} of {count} are drawn.");
    }
    let height = match chart.plot {
        Plot::Bars(_) => BAR * shown as u32 + AXIS + 20,
        Plot::Lines(..) => LINES_HEIGHT,
    };
    canvas(&chart.title, &caption, height, |area| match &chart.plot {
        Plot::Bars(all) => bars(area, &all[..shown], chart.axis),
        Plot::Lines(all, sizes) => lines(area, &all[..shown], sizes, chart.axis),
    })
}

/// A picture with a title and a caption above a plot of the given height.
fn canvas(title: &str, caption: &str, plot_height: u32, plot: impl Fn(&Area) -> Drawn) -> Picture {
    let mut lines = Vec::new();
    for (text, size, columns) in [(title, 19, 95), (caption, 15, 125)] {
        let text = clipped(printable(text), 4 * columns);
        lines.extend(
            textwrap::wrap(&text, columns)
                .iter()
                .map(|line| (line.to_string(), size)),
        );
    }
    let top = LINE * lines.len() as u32 + 14;
    let height = top + plot_height;
    let mut svg = String::new();
    let paint = |area: Area| {
        area.fill(&WHITE)?;
        for (index, (line, size)) in (0..).zip(&lines) {
            area.draw_text(line, &font(*size), (12, 10 + index * LINE as i32))?;
        }
        plot(&area.margin(top, 0, 0, 0))?;
        area.present()
    };
    paint(SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area())
        .expect("drawing into a string succeeds");
    Picture { svg, height }
}

fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

/// The style of a label that is centred on its height.
fn label(side: HPos) -> TextStyle<'static> {
    font(15).pos(Pos::new(side, VPos::Center))
}

fn colour(index: usize) -> RGBColor {
    COLOURS[index % COLOURS.len()]
}

/// Printable names, and the pixels that the longest needs.
fn names<'a>(names: impl Iterator<Item = &'a String>) -> (Vec<String>, u32) {
    let names: Vec<String> = names.map(|name| clipped(printable(name), 52)).collect();
    let letters = names.iter().map(|name| name.chars().count()).max();
    (names, LETTER * letters.unwrap_or(0) as u32 + 24)
}

/// The divisor of the values, the axis' end after division, and its name. Axes start at zero.
fn extent(axis: Axis, values: impl Iterator<Item = f64>) -> (f64, f64, &'static str) {
    let most = values.fold(0.0, f64::max);
    let (factor, name) = match axis {
        Axis::Samples(unit) => {
            let scale = Scale::of(unit, [most]);
            (scale.factor, scale.axis)
        }
        Axis::Named(name, factor) => (factor, name),
    };
    (factor, (1.05 * most / factor).max(1.0), name)
}

fn tick(value: &f64) -> String {
    ((value * 1e3).round() / 1e3).to_string()
}

fn bars(area: &Area, bars: &[Bar], axis: Axis) -> Drawn {
    let reach = |bar: &Bar| bar.interval.map_or(bar.value, |(_, high)| high);
    let (factor, end, axis) = extent(axis, bars.iter().map(reach));
    let (labels, left) = names(bars.iter().map(|bar| &bar.name));
    let (notes, right) = names(bars.iter().map(|bar| &bar.note));
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .margin_left(left)
        .margin_right(right)
        .x_label_area_size(AXIS)
        .build_cartesian_2d(0.0..end, bars.len() as f64..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .x_labels(8)
        .x_label_formatter(&tick)
        .label_style(font(15))
        .x_desc(axis)
        .draw()?;
    let plot = chart.plotting_area();
    for (index, bar) in bars.iter().enumerate() {
        let y = index as f64 + 0.5;
        let corners = [(0.0, y - 0.34), (bar.value / factor, y + 0.34)];
        plot.draw(&Rectangle::new(corners, colour(bar.colour).filled()))?;
        if let Some((low, high)) = bar.interval {
            let (low, high) = (low / factor, high / factor);
            plot.draw(&PathElement::new([(low, y), (high, y)], INK))?;
            for x in [low, high] {
                plot.draw(&PathElement::new([(x, y - 0.2), (x, y + 0.2)], INK))?;
            }
        }
        let name = Text::new(labels[index].clone(), (-8, 0), label(HPos::Right));
        plot.draw(&(EmptyElement::at((0.0, y)) + name))?;
        let note = Text::new(notes[index].clone(), (8, 0), label(HPos::Left));
        plot.draw(&(EmptyElement::at((reach(bar) / factor, y)) + note))?;
    }
    Ok(())
}

fn lines(area: &Area, lines: &[(String, Vec<f64>)], sizes: &[String], axis: Axis) -> Drawn {
    let (factor, end, axis) = extent(axis, lines.iter().flat_map(|line| &line.1).copied());
    let count = lines.iter().map(|line| line.1.len()).fold(2, usize::max);
    let (labels, legend) = names(lines.iter().map(|line| &line.0));
    let mut chart = beside_legend(area, legend).build_cartesian_2d(1..count, 0.0..end)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        // Not for the other axis: plotters never returns from dividing integers into no parts.
        .y_max_light_lines(0)
        .bold_line_style(GRID)
        .y_labels(8)
        .y_label_formatter(&tick)
        .label_style(font(15))
        .x_label_formatter(&|&at| {
            sizes
                .get(at.wrapping_sub(1))
                .cloned()
                .unwrap_or(at.to_string())
        })
        .x_desc(if sizes.is_empty() { "round" } else { "size" })
        .y_desc(axis)
        .draw()?;
    let plot = chart.plotting_area();
    for (index, (_, samples)) in lines.iter().enumerate() {
        // The second time through the colours, lines are thin.
        let stroke = colour(index).stroke_width(if index < COLOURS.len() { 2 } else { 1 });
        let points: Vec<_> = thinned(samples)
            .map(|at| (at + 1, samples[at] / factor))
            .collect();
        for &point in points.iter().filter(|_| points.len() <= 60) {
            plot.draw(&Circle::new(point, 3, colour(index).filled()))?;
        }
        plot.draw(&PathElement::new(points, stroke))?;
        key(area, legend, index, &labels[index], stroke)?;
    }
    Ok(())
}

/// One entry of a legend of this width, at the right.
fn key(area: &Area, width: u32, index: usize, name: &str, stroke: ShapeStyle) -> Drawn {
    let (x, y) = ((WIDTH - width) as i32, 18 + index as i32 * LINE as i32);
    area.draw(&PathElement::new([(x - 28, y), (x - 6, y)], stroke))?;
    area.draw_text(name, &label(HPos::Left), (x, y))
}

/// A named line through points of any spacing.
pub struct Curve {
    pub name: String,
    pub points: Vec<(f64, f64)>,
    /// A later point, which is drawn as a dot.
    pub afterwards: Option<(f64, f64)>,
}

/// A whole picture of `curves`. `axes` names the horizontal axis, and then the vertical one.
pub fn draw_curves(title: &str, caption: &str, axes: [&str; 2], curves: &[Curve]) -> String {
    let (labels, legend) = names(curves.iter().map(|curve| &curve.name));
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let right = 1.03 * points().map(|point| point.0).fold(1.0, f64::max);
    let top = 1.05 * points().map(|point| point.1).fold(1.0, f64::max);
    let paint = |area: &Area| {
        let mut chart = beside_legend(area, legend).build_cartesian_2d(0.0..right, 0.0..top)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .label_style(font(15))
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .x_desc(axes[0])
            .y_desc(axes[1])
            .draw()?;
        let plot = chart.plotting_area();
        for (index, curve) in curves.iter().enumerate() {
            let stroke = colour(index).stroke_width(2);
            plot.draw(&PathElement::new(curve.points.clone(), stroke))?;
            if let (Some(&last), Some(dot)) = (curve.points.last(), curve.afterwards) {
                plot.draw(&PathElement::new([last, dot], colour(index).mix(0.4)))?;
                plot.draw(&Circle::new(dot, 5, colour(index).filled()))?;
            }
            key(area, legend, index, &labels[index], stroke)?;
        }
        Ok(())
    };
    canvas(title, caption, LINES_HEIGHT, paint).svg
}

/// A plot with two axes, that leaves room for a legend of this width.
fn beside_legend<'a, 'b>(area: &'a Area<'b>, legend: u32) -> ChartBuilder<'a, 'a, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder
        .margin(10)
        .margin_right(legend + 44)
        .x_label_area_size(AXIS)
        .y_label_area_size(64);
    builder
}

/// The indices worth drawing: the lowest and the highest of each stretch, so no outlier is lost.
fn thinned(samples: &[f64]) -> impl Iterator<Item = usize> + '_ {
    let stretch = samples.len().div_ceil(MAX_POINTS / 2).max(1);
    (0..samples.len()).step_by(stretch).flat_map(move |start| {
        let indices = start..samples.len().min(start + stretch);
        let order = |a: &usize, b: &usize| samples[*a].total_cmp(&samples[*b]);
        let extremes = [indices.clone().min_by(order), indices.max_by(order)];
        extremes
            .into_iter()
            .flatten()
            .collect::<std::collections::BTreeSet<_>>()
    })
}
