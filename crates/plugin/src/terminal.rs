//! Keeps text from a cluster, an archive or a file from acting on the reader's terminal.

use std::io::{self, Write};

/// The text on one line, with every character that a terminal would act on spelled out.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Control characters, and those that reorder the text around them.
pub fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes log text with its colours, tabs and carriage returns, and all else that a terminal would act on spelled out.
/// The colours end with the text, so that they cannot hide what follows.
pub fn write_harmless_log(out: &mut dyn Write, log: &[u8]) -> io::Result<()> {
    let mut coloured = false;
    for chunk in log.utf8_chunks() {
        let mut text = chunk.valid();
        while let Some((at, active)) = text.char_indices().find(|&(_, c)| is_active(c) && !matches!(c, '\t' | '\r')) {
            if starts_with_colour(&text[at..]) {
                coloured = true;
                write!(out, "{}{active}", &text[..at])?;
            } else {
                write!(out, "{}{}", &text[..at], active.escape_default())?;
            }
            text = &text[at + active.len_utf8()..];
        }
        write!(out, "{text}{}", chunk.invalid().escape_ascii())?;
    }
    if coloured { out.write_all(b"\x1b[0m") } else { Ok(()) }
}

fn starts_with_colour(text: &str) -> bool {
    let is_parameter = |c: char| c.is_ascii_digit() || matches!(c, ';' | ':');
    text.strip_prefix("\x1b[").is_some_and(|rest| rest.trim_start_matches(is_parameter).starts_with('m'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(log: &[u8]) -> String {
        let mut out = Vec::new();
        write_harmless_log(&mut out, log).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn escapes_in_names_are_spelled_out() {
        assert_eq!(harmless("a\x1b]0;x\x07\tb\n\u{9b}\u{202e}"), r"a\u{1b}]0;x\u{7}\tb\n\u{9b}\u{202e}");
        assert_eq!(harmless(r#"訓練 "é" C:\logs"#), r#"訓練 "é" C:\logs"#);
    }

    #[test]
    fn a_log_keeps_its_colours_and_layout() {
        assert_eq!(shown("\x1b[1;31mé\t50%\r".as_bytes()), "\x1b[1;31mé\t50%\r\x1b[0m");
    }

    #[test]
    fn a_log_cannot_command_the_terminal() {
        assert_eq!(shown(b"\x1b[2J\x1b]52;c;eA==\x07\x9b\0\x1b[3"), r"\u{1b}[2J\u{1b}]52;c;eA==\u{7}\x9b\u{0}\u{1b}[3");
    }
}
