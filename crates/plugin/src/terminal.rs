//! Keeps text from a cluster, an archive or a file from acting on the reader's terminal.

use std::io::{self, Write};

use logcollection_diagnosis::ansi::{SELECT_ASCII, Token, is_active, tokens};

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

/// Writes log text with its colours, tabs and carriage returns, and all else that a terminal would act on spelled out.
/// The colours end with the text, so that they cannot hide what follows.
pub fn write_harmless_log(out: &mut dyn Write, log: &[u8]) -> io::Result<()> {
    let mut coloured = false;
    for token in tokens(log) {
        match token {
            Token::Style { raw, .. } => {
                coloured = true;
                out.write_all(raw)?;
            }
            Token::Command(SELECT_ASCII) => {}
            Token::Text(text) | Token::Command(text) => write_spelled_out(out, text)?,
        }
    }
    if coloured { out.write_all(b"\x1b[0m") } else { Ok(()) }
}

fn write_spelled_out(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    for chunk in bytes.utf8_chunks() {
        let mut text = chunk.valid();
        while let Some((at, active)) = text.char_indices().find(|&(_, c)| is_active(c) && !matches!(c, '\t' | '\r')) {
            write!(out, "{}{}", &text[..at], active.escape_default())?;
            text = &text[at + active.len_utf8()..];
        }
        write!(out, "{text}{}", chunk.invalid().escape_ascii())?;
    }
    Ok(())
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
        assert_eq!(shown(b"a\x1b(B\x1b[mb"), "a\x1b[mb\x1b[0m");
    }

    #[test]
    fn a_log_cannot_command_the_terminal() {
        assert_eq!(shown(b"\x1b[2J\x1b]52;c;eA==\x07\x9b\0\x1b[3"), r"\u{1b}[2J\u{1b}]52;c;eA==\u{7}\x9b\u{0}\u{1b}[3");
    }
}
