//! SVG elements. All text passes through one place, which escapes it.

use veilsum_common::text::printable;

pub(super) const WIDTH: f64 = 900.0;
pub(super) const MARGIN: f64 = 24.0;

/// A generous mean width of a label's characters, for leaving room.
pub(super) const CHARACTER_WIDTH: f64 = 7.3;

pub(super) const GRID_COLOUR: &str = "#e3e6ea";
pub(super) const AXIS_COLOUR: &str = "#6b7380";
pub(super) const WHISKER_COLOUR: &str = "#1c2128";

/// Okabe and Ito's colours, which stay apart for colour-blind readers, without their yellow.
pub(super) const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];

#[derive(Clone, Copy)]
pub(super) enum Style {
    Title,
    Heading,
    Quiet,
    Start,
    Middle,
    End,
}

pub(super) struct Canvas(Vec<String>);

impl Canvas {
    pub(super) fn new() -> Canvas {
        Canvas(Vec::new())
    }

    pub(super) fn text(&mut self, x: f64, y: f64, style: Style, text: &str) {
        let style = match style {
            Style::Title => r#" font-size="18" font-weight="bold""#,
            Style::Heading => r#" font-size="13" font-weight="bold""#,
            Style::Quiet => r##" font-size="11" fill="#6b7380""##,
            Style::Start => "",
            Style::Middle => r#" text-anchor="middle""#,
            Style::End => r#" text-anchor="end""#,
        };
        self.0.push(format!(r#"<text x="{x:.1}" y="{y:.1}"{style}>{}</text>"#, escape(text)));
    }

    pub(super) fn line(&mut self, points: &[(f64, f64)], colour: &str, width: f64, dashes: &str) {
        let stroke = format!(r#"stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}""#);
        self.0.push(format!(
            r#"<polyline points="{}" fill="none" stroke-linejoin="round" {stroke}/>"#,
            coordinates(points)
        ));
    }

    pub(super) fn band(&mut self, outline: &[(f64, f64)], colour: &str) {
        let paint = format!(r#"fill="{colour}" fill-opacity="0.18""#);
        self.0.push(format!(r#"<polygon points="{}" {paint}/>"#, coordinates(outline)));
    }

    pub(super) fn rule(&mut self, from: (f64, f64), to: (f64, f64), colour: &str) {
        self.line(&[from, to], colour, 1.0, "none");
    }

    pub(super) fn dot(&mut self, (x, y): (f64, f64), colour: &str) {
        self.0.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5" fill="{colour}"/>"#));
    }

    pub(super) fn rectangle(&mut self, (x, y): (f64, f64), width: f64, height: f64, colour: &str) {
        self.0
            .push(format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}"/>"#));
    }

    pub(super) fn finish(self, title: &str, height: f64) -> String {
        let size = format!(r#"width="{WIDTH}" height="{height:.0}" viewBox="0 0 {WIDTH} {height:.0}""#);
        let font = r##"font-family="sans-serif" font-size="12" fill="#1c2128""##;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {font} role=\"img\">\n<title>{}</title>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
            escape(title),
            self.0.join("\n")
        )
    }
}

fn coordinates(points: &[(f64, f64)]) -> String {
    points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect::<Vec<String>>().join(" ")
}

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub(super) fn shorten(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

pub(super) fn width_of(text: &str) -> f64 {
    text.chars().count() as f64 * CHARACTER_WIDTH
}
