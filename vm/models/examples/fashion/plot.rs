//! Draws the loss of each step.

use anyhow::Result;
use plotters::prelude::*;

/// The steps that the smooth line averages.
const SMOOTHED: usize = 50;

const INK: RGBColor = RGBColor(0x1f, 0x5f, 0xa8);

/// An SVG image of `losses`, the first of which is that of step `first`.
pub fn svg(first: usize, losses: &[f64]) -> Result<String> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (800, 450)).into_drawing_area();
    area.fill(&WHITE)?;
    let highest = losses.iter().copied().filter(|loss| loss.is_finite()).fold(1e-3, f64::max);
    let mut chart = ChartBuilder::on(&area)
        .caption("Training loss", ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d(first..first + losses.len(), 0.0..highest)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 16))
        .x_desc("step")
        .y_desc("cross-entropy")
        .draw()?;
    chart.draw_series(LineSeries::new((first..).zip(losses.iter().copied()), INK.mix(0.25)))?;
    let means = losses.windows(SMOOTHED).map(|window| window.iter().sum::<f64>() / SMOOTHED as f64);
    chart.draw_series(LineSeries::new((first + SMOOTHED / 2..).zip(means), INK.stroke_width(2)))?;
    area.present()?;
    drop((chart, area));
    Ok(text)
}
