//! Escape sequences in a line of a log, and what a terminal would show of the line.
//!
//! Only complete sequences are recognised: `ESC [ ...`, the brackets of a link, and a few short ones. A real terminal
//! also swallows titles and other strings, up to a terminator that may never come. Here they stay text.

use anstyle_parse::{Params, Parser, Perform};

const ESCAPE: u8 = 0x1b;
pub const BACKSPACE: u8 = 0x08;
/// What `tput sgr0` prints to choose the usual characters again: before its style on an xterm, and after it elsewhere.
pub const SELECT_ASCII: &[u8] = b"\x1b(B";
pub const SHIFT_IN: u8 = 0x0f;

pub enum Token<'a> {
    Text(&'a [u8]),
    /// Sets colours and other attributes ("select graphic rendition").
    Style {
        raw: &'a [u8],
        parameters: Params,
    },
    /// Moves the cursor, erases, changes a mode, or opens or closes a link.
    Command(&'a [u8]),
}

/// Splits a line into text and control sequences. Every byte is in exactly one token.
pub fn tokens(mut line: &[u8]) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let next_escape = memchr::memchr(ESCAPE, line.get(1..)?).map_or(line.len(), |at| at + 1);
        let token = control_sequence(line).or_else(|| other_command(line)).unwrap_or(Token::Text(&line[..next_escape]));
        let (Token::Text(raw) | Token::Style { raw, .. } | Token::Command(raw)) = token;
        line = &line[raw.len()..];
        Some(token)
    })
}

fn control_sequence(text: &[u8]) -> Option<Token<'_>> {
    #[derive(Default)]
    struct Dispatch {
        is_complete: bool,
        is_malformed: bool,
        style: Option<Params>,
    }

    impl Perform for Dispatch {
        fn print(&mut self, _: char) {
            self.is_malformed = true;
        }

        fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], _: bool, action: u8) {
            self.is_complete = true;
            self.style = (action == b'm' && intermediates.is_empty()).then(|| parameters.clone());
        }
    }

    let printable = text.strip_prefix(b"\x1b[")?.iter().take_while(|byte| matches!(byte, b' '..=b'~'));
    let (mut parser, mut dispatch) = (<Parser>::new(), Dispatch::default());
    let last = text[..2].iter().chain(printable).position(|byte| {
        parser.advance(&mut dispatch, *byte);
        dispatch.is_complete || dispatch.is_malformed
    })?;
    let raw = dispatch.is_complete.then_some(&text[..=last])?;
    let Some(parameters) = dispatch.style else { return Some(Token::Command(raw)) };
    let length = raw.len() + usize::from(text.get(raw.len()) == Some(&SHIFT_IN));
    Some(Token::Style { raw: &text[..length], parameters })
}

fn other_command(text: &[u8]) -> Option<Token<'_>> {
    let length = match text {
        [ESCAPE, b'(' | b')', b'0' | b'A' | b'B', ..] => 3,
        // They save and restore the cursor, and set the keypad's mode.
        [ESCAPE, b'7' | b'8' | b'=' | b'>', ..] => 2,
        [ESCAPE, b']', b'8', b';', link @ ..] => {
            let end = link.iter().position(u8::is_ascii_control)?;
            let terminator = [&b"\x07"[..], b"\x1b\\"].into_iter().find(|it| link[end..].starts_with(it))?;
            4 + end + terminator.len()
        }
        _ => return None,
    };
    Some(Token::Command(&text[..length]))
}

/// The line without its control sequences.
pub fn strip(line: &[u8]) -> Vec<u8> {
    let mut stripped = Vec::with_capacity(line.len());
    for token in tokens(line) {
        if let Token::Text(text) = token {
            stripped.extend_from_slice(text);
        }
    }
    stripped
}

/// What a terminal would be left showing of a line. Text that is printed after moving back replaces all from there on.
#[derive(Default)]
pub struct Rendered {
    pub text: String,
    /// The parameters of each change of style, with the offset in `text` from which it applies.
    pub styles: Vec<(usize, Params)>,
}

impl Rendered {
    pub fn new(line: &[u8]) -> Self {
        // Text that is printed next replaces what lies from this offset on.
        let (mut rendered, mut cursor) = (Self::default(), 0);
        for token in tokens(line) {
            match token {
                Token::Style { parameters, .. } => rendered.styles.push((rendered.text.len(), parameters)),
                Token::Command(b"\x1b[G" | b"\x1b[0G" | b"\x1b[1G") => cursor = 0,
                Token::Command(_) => {}
                Token::Text(text) => {
                    for part in text.split_inclusive(|byte| matches!(*byte, b'\r' | BACKSPACE)) {
                        cursor = match part.split_last() {
                            Some((b'\r', printed)) => {
                                rendered.print(printed, cursor);
                                0
                            }
                            Some((&BACKSPACE, printed)) => {
                                let end = rendered.print(printed, cursor);
                                rendered.text.floor_char_boundary(end.saturating_sub(1))
                            }
                            _ => rendered.print(part, cursor),
                        };
                    }
                }
            }
        }
        rendered
    }

    /// Returns where the cursor is afterwards.
    fn print(&mut self, text: &[u8], cursor: usize) -> usize {
        if text.is_empty() {
            return cursor;
        }
        self.text.truncate(cursor);
        self.styles.iter_mut().rev().take_while(|(start, _)| *start > cursor).for_each(|(start, _)| *start = cursor);
        self.text.push_str(&String::from_utf8_lossy(text));
        self.text.len()
    }

    /// Whether rendering would leave the line's text as it is.
    pub fn is_plain(line: &[u8]) -> bool {
        memchr::memchr3(ESCAPE, b'\r', BACKSPACE, line).is_none()
    }
}

/// Whether it is a control character, or one that reorders the text around it.
pub fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_complete_control_sequences_are_taken_out_of_the_text() {
        assert_eq!(strip(b"\x1b[1;31ma\x1b[2Kb\x1b[?25lc\x1b[38:2::1:2:3m"), b"abc");
        for text in
            [&b"\x1b]0;title\x07"[..], b"\x1b[3", b"\x1b[3\n1m", b"\x1b[1?mtext", b"\x1b\x1b", b"\x1b[\xffm", b""]
        {
            assert_eq!(strip(text), text);
        }
    }

    #[test]
    fn tput_and_links_leave_only_their_text() {
        assert_eq!(strip(b"\x1b[1ma\x1b(B\x1b[mb\x1b[m\x0fc\x1b7\x1b8"), b"abc");
        assert_eq!(strip(b"\x1b]8;id=1;file:///a.py\x1b\\a.py\x1b]8;;\x1b\\:\x1b]8;;x\x073\x1b]8;;\x07"), b"a.py:3");
        for unfinished in [&b"\x1b]8;;https://a"[..], b"\x1b]8;;a\nb\x07", b"\x1b("] {
            assert_eq!(strip(unfinished), unfinished);
        }
    }

    #[test]
    fn a_bar_shows_its_last_state_however_it_moves_back() {
        for line in ["a 10%\ra 90%\r", "a 1é%\x08\x08\x0890%\x08", "\x08a 5\x1b[1Ga 9\x1b[2K0%", "b\x1b[G\ra 90%"] {
            assert_eq!(Rendered::new(line.as_bytes()).text, "a 90%", "{line:?}");
        }
    }

    #[test]
    fn a_private_sequence_that_ends_like_a_style_is_a_command() {
        assert!(matches!(tokens(b"\x1b[>4;2m").next(), Some(Token::Command(_))));
    }
}
