//! The speed table as an SVG chart: a panel of bars for each row.

use reqflow_bench::Contender;

use crate::results::Results;
use crate::scenario::Scenario;

/// Each bar's contender, label and colour.
const BARS: [(Contender, &str, &str); 6] = [
    (Contender::Stream, "reqflow library", "#0b62a4"),
    (Contender::Command, "reqflow command", "#4a9bd6"),
    (Contender::Reqwest, "bare reqwest", "#666"),
    (Contender::Stack, "reqwest stack", "#aaa"),
    (Contender::Curl, "curl -Z", "#aaa"),
    (Contender::Aiohttp, "aiohttp", "#aaa"),
];

// In pixels.
const MARGIN: usize = 16;
const HEADING: usize = 56;
const PANEL_WIDTH: usize = 300;
const LINE: usize = 17;
const PANEL_HEIGHT: usize = LINE * (BARS.len() + 2);
const LABEL_WIDTH: usize = 110;
const LONGEST_BAR: f64 = 140.0;

const PANELS_ACROSS: usize = 3;

pub(crate) fn draw(rows: &[&Scenario], results: &Results) -> String {
    let width = 2 * MARGIN + PANELS_ACROSS * PANEL_WIDTH;
    let height = HEADING + rows.len().div_ceil(PANELS_ACROSS) * PANEL_HEIGHT;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="11" fill="#222">
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="{MARGIN}" y="26" font-size="15" font-weight="bold">Replies a second on one core, as a multiple of bare reqwest's</text>
"##
    );
    for (index, row) in rows.iter().enumerate() {
        let x = MARGIN + index % PANELS_ACROSS * PANEL_WIDTH;
        let y = HEADING + index / PANELS_ACROSS * PANEL_HEIGHT;
        let panel = panel(row, results);
        svg += &format!("<g transform=\"translate({x} {y})\">\n{panel}</g>\n");
    }
    svg + "</svg>\n"
}

/// A title and its bars, on a scale of their own.
fn panel(row: &Scenario, results: &Results) -> String {
    let bar = |(contender, label, colour)| {
        Some((label, colour, results.over_reqwest(&row.name, contender)?))
    };
    let bars: Vec<_> = BARS.into_iter().filter_map(bar).collect();
    let unit = LONGEST_BAR / bars.iter().map(|&(.., ratio)| ratio).fold(1.0, f64::max);

    let title = &row.title;
    let mut svg = format!("<text font-size=\"12\" font-weight=\"bold\">{title}</text>\n");
    for (index, (label, colour, ratio)) in bars.into_iter().enumerate() {
        let (y, length) = (LINE * (index + 1), ratio * unit);
        let end = LABEL_WIDTH as f64 + length + 4.0;
        svg += &format!(
            r#"<g transform="translate(0 {y})"><text>{label}</text><rect x="{LABEL_WIDTH}" y="-10" width="{length:.1}" height="12" fill="{colour}"/><text x="{end:.1}">{ratio:.2}</text></g>
"#
        );
    }
    svg
}
