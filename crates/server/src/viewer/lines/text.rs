//! Turns a line's bytes into what the page shows: plain text in spans, each with its colours and whether it matches.

use std::ops::Range;

use anstyle_parse::Params;
use logcollection_diagnosis::ansi::{Rendered, is_active};
use logcollection_query::Matcher;
use serde::Serialize;

/// The most colours and matches in one row. Further ones are not marked; the text is all there.
const MAX_MARKS: usize = 256;

#[derive(Debug, PartialEq, Serialize)]
pub struct Span {
    text: String,
    #[serde(flatten)]
    style: Style,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    matches: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
struct Style {
    #[serde(skip_serializing_if = "Option::is_none")]
    colour: Option<Colour>,
    #[serde(skip_serializing_if = "Option::is_none")]
    background: Option<Colour>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    bold: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dim: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    italic: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    underline: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inverse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Colour {
    /// One of the 16 that a theme defines.
    Named(u8),
    Rgb([u8; 3]),
}

pub fn spans(line: &[u8], matcher: Option<&Matcher>) -> Vec<Span> {
    let Rendered { text, styles } = Rendered::new(line);
    let styles = resolve_styles(&styles);
    let matches: Vec<Range<usize>> =
        matcher.iter().flat_map(|matcher| matcher.find_in(&text)).take(MAX_MARKS).collect();
    let mut edges: Vec<usize> = styles.iter().map(|(start, _)| *start).chain([0, text.len()]).collect();
    // A pattern for bytes can end within a character.
    edges.extend(matches.iter().flat_map(|range| [range.start, range.end]).filter(|at| text.is_char_boundary(*at)));
    edges.sort_unstable();
    edges.dedup();
    let span = |edges: &[usize]| Span {
        text: text[edges[0]..edges[1]].chars().fold(String::new(), spell),
        style: styles.iter().rfind(|(start, _)| *start <= edges[0]).map(|(_, style)| *style).unwrap_or_default(),
        matches: matches.iter().any(|range| range.contains(&edges[0])),
    };
    edges.windows(2).map(span).collect()
}

/// Makes visible what would be hidden, or would reorder the text around it.
fn spell(mut shown: String, character: char) -> String {
    match is_active(character) && character != '\t' {
        true => shown.extend(character.escape_default()),
        false => shown.push(character),
    }
    shown
}

/// The style from each offset on at which it changes.
fn resolve_styles(changes: &[(usize, Params)]) -> Vec<(usize, Style)> {
    let (mut styles, mut style) = (Vec::<(usize, Style)>::new(), Style::default());
    for together in changes.chunk_by(|a, b| a.0 == b.0) {
        together.iter().for_each(|(_, parameters)| style.apply(parameters));
        let shown = if styles.len() < MAX_MARKS { style } else { Style::default() };
        if styles.last().map(|(_, last)| *last).unwrap_or_default() != shown {
            styles.push((together[0].0, shown));
        }
    }
    styles
}

impl Style {
    fn apply(&mut self, parameters: &Params) {
        let mut parameters = parameters.iter();
        while let Some([code, details @ ..]) = parameters.next() {
            let mut extended = || match details {
                [] => Colour::parse(parameters.by_ref().flatten().copied()),
                // The standard form has a colour space before the three values.
                [2, _, red, green, blue, ..] => Colour::parse([2, *red, *green, *blue].into_iter()),
                _ => Colour::parse(details.iter().copied()),
            };
            match u8::try_from(*code).ok() {
                Some(0) => *self = Self::default(),
                Some(1) => self.bold = true,
                Some(2) => self.dim = true,
                Some(22) => (self.bold, self.dim) = (false, false),
                Some(code @ (3 | 23)) => self.italic = code == 3,
                Some(code @ (4 | 24)) => self.underline = code == 4 && details != [0],
                Some(code @ (7 | 27)) => self.inverse = code == 7,
                Some(code @ 30..=37) => self.colour = Some(Colour::Named(code - 30)),
                Some(code @ 90..=97) => self.colour = Some(Colour::Named(code - 90 + 8)),
                Some(code @ 40..=47) => self.background = Some(Colour::Named(code - 40)),
                Some(code @ 100..=107) => self.background = Some(Colour::Named(code - 100 + 8)),
                Some(38) => self.colour = extended(),
                Some(48) => self.background = extended(),
                // An underline's colour is not shown, but its values must not be taken for codes.
                Some(58) => _ = extended(),
                Some(39) => self.colour = None,
                Some(49) => self.background = None,
                _ => {}
            }
        }
    }
}

impl Colour {
    fn parse(mut values: impl Iterator<Item = u16>) -> Option<Self> {
        let mut next = || u8::try_from(values.next()?).ok();
        match next()? {
            2 => Some(Self::Rgb([next()?, next()?, next()?])),
            5 => Some(match next()? {
                named @ 0..16 => Self::Named(named),
                cube @ 16..232 => {
                    let levels = [36, 6, 1].map(|step| (cube - 16) / step % 6);
                    Self::Rgb(levels.map(|level| if level == 0 { 0 } else { 55 + 40 * level }))
                }
                grey => Self::Rgb([8 + 10 * (grey - 232); 3]),
            }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn shown(record: &[u8], search: Option<&str>) -> Value {
        json!(spans(record, search.map(|search| Matcher::search(search, true).unwrap()).as_ref()))
    }

    #[test]
    fn colours_are_kept_in_every_spelling() {
        let record = b"\x1b[1;31ma\x1b[22;38;5;196;104mb\x1b[0;38:2::1:2:3mc\x1b[48;2;4;5;6;39;58;5;1md\x1b[me";
        let expected = json!([
            {"text": "a", "colour": 1, "bold": true},
            {"text": "b", "colour": [255, 0, 0], "background": 12},
            {"text": "c", "colour": [1, 2, 3]},
            {"text": "d", "background": [4, 5, 6]},
            {"text": "e"},
        ]);
        assert_eq!(shown(record, None), expected);
    }

    #[test]
    fn a_progress_bar_shows_its_last_state() {
        assert_eq!(shown(b"\x1b[32m10%\r50%\r\x1b[2K100%\r\x1b[0m", None), json!([{"text": "100%", "colour": 2}]));
    }

    #[test]
    fn nothing_is_hidden_or_reordered() {
        let record = [b"\x1b[8msecret\x1b]0;t\x07\0\xff\t", "\u{202e}é\x1b[3".as_bytes()].concat();
        assert_eq!(
            shown(&record, None),
            json!([{"text": "secret\\u{1b}]0;t\\u{7}\\u{0}\u{fffd}\t\\u{202e}é\\u{1b}[3"}])
        );
    }

    #[test]
    fn marks_that_reverse_numbers_are_spelled_out() {
        assert_eq!(shown("1\u{200f} 2\u{61c} 3".as_bytes(), None), json!([{"text": r"1\u{200f} 2\u{61c} 3"}]));
    }

    #[test]
    fn a_match_is_marked_in_the_text_as_shown() {
        let record = b"old\r\x1b[31mError\x1b[0m: a.b";
        let expected = json!([
            {"text": "Err", "colour": 1},
            {"text": "or", "colour": 1, "matches": true},
            {"text": ":", "matches": true},
            {"text": " a.b"},
        ]);
        assert_eq!(shown(record, Some("or:")), expected);
    }

    #[test]
    fn no_text_is_lost_to_too_many_marks_or_a_match_within_a_character() {
        let pattern = Matcher::search(r"(?-u:\xc3)|a", true).unwrap();
        let spans = spans("\x1b[31mé\x1b[32ma".repeat(1000).as_bytes(), Some(&pattern));
        assert!(spans.len() <= 3 * MAX_MARKS);
        assert_eq!(String::from_iter(spans.iter().map(|span| &*span.text)), "éa".repeat(1000));
    }
}
