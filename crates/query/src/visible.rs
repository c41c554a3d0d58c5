//! Takes the control sequences out of many lines at once, which is far quicker than rendering each.

use std::borrow::Cow;

use logcollection_diagnosis::ansi::{BACKSPACE, Rendered, SHIFT_IN, Token, tokens};

const ESCAPE: u8 = 0x1b;
/// Well within the number of parameters that the full parser takes.
const MAX_SIMPLE_BYTES: usize = 24;

/// Text that holds what a terminal would show of each of the lines. `None` if they must be rendered one by one.
pub(crate) fn superset(lines: &[u8]) -> Option<Cow<'_, [u8]>> {
    if Rendered::is_plain(lines) {
        return Some(lines.into());
    }
    // Rendering replaces what is not UTF-8, and a backspace joins text that lay apart.
    str::from_utf8(lines).ok().filter(|_| memchr::memchr(BACKSPACE, lines).is_none())?;
    let (mut stripped, mut rest) = (Vec::with_capacity(lines.len()), lines);
    while let Some(at) = memchr::memchr(ESCAPE, rest) {
        stripped.extend_from_slice(&rest[..at]);
        let length = match simple_style(&rest[at..]) {
            Some(length) => length,
            None => match tokens(&rest[at..]).next()? {
                Token::Style { raw, .. } | Token::Command(raw) => raw.len(),
                Token::Text(text) => {
                    stripped.extend_from_slice(text);
                    text.len()
                }
            },
        };
        rest = &rest[at + length..];
    }
    stripped.extend_from_slice(rest);
    Some(stripped.into())
}

/// What a terminal would show of a line that has nothing but colours and text. `None` for any other.
pub(crate) fn without_colours(line: &[u8]) -> Option<Vec<u8>> {
    str::from_utf8(line).ok()?;
    let (mut text, mut rest) = (Vec::with_capacity(line.len()), line);
    while let Some(at) = memchr::memchr3(ESCAPE, b'\r', BACKSPACE, rest) {
        text.extend_from_slice(&rest[..at]);
        rest = &rest[at + simple_style(&rest[at..])?..];
    }
    text.extend_from_slice(rest);
    Some(text)
}

/// The length of a sequence such as `ESC [ 1;31 m`.
fn simple_style(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"\x1b[")?;
    let end = rest.iter().take(MAX_SIMPLE_BYTES).position(|byte| !matches!(byte, b'0'..=b'9' | b';'))?;
    (rest[end] == b'm' && rest.get(end + 1) != Some(&SHIFT_IN)).then_some(end + 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_a_terminal_shows_of_a_line_is_in_it() {
        let pieces = ["\x1b", "[", "\x1b[", "31", ";", "m", "K", "?", "\r", "\n", "a", "é", " ", "\x1b[1;32m"];
        let pieces = [&pieces[..], &["\x0f", "\x1b(B", "\x1b]8;;", "\x07", "\\"]].concat();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let lines = String::from_iter((0..12).map(|_| pieces[random.usize(..pieces.len())]));
            let stripped = String::from_utf8(superset(lines.as_bytes()).unwrap().into()).unwrap();
            for line in lines.split('\n') {
                let rendered = Rendered::new(line.as_bytes()).text;
                assert!(stripped.contains(&rendered), "{lines:?}");
                assert!(without_colours(line.as_bytes()).is_none_or(|text| text == rendered.as_bytes()), "{line:?}");
            }
        }
        assert_eq!((superset(b"\x1b[31m\xff"), superset(b"ab\x08c")), (None, None));
    }
}
