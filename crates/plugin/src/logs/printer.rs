//! Prints records as they come. A long line is many records, and is never held whole.

use std::io;

use logcollection_api::GapReason;
use logcollection_reader::{GapRow, Piece};

use crate::console::Console;
use crate::terminal::write_harmless_log;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Raw,
    Lines { prefix: bool, timestamps: bool },
}

pub struct Printer<'a, 'console> {
    console: &'a mut Console<'console>,
    style: Style,
    labels: Vec<String>,
    /// The stream whose line has been started but not ended.
    in_line: Option<usize>,
}

impl<'a, 'console> Printer<'a, 'console> {
    pub fn new(console: &'a mut Console<'console>, style: Style, labels: Vec<String>) -> Self {
        Self { console, style, labels, in_line: None }
    }

    pub fn record(&mut self, record: &Piece) -> io::Result<()> {
        let stream = record.stream;
        if self.in_line != Some(stream) {
            self.end_line()?;
            if let Style::Lines { prefix: true, .. } = self.style {
                write!(self.console.out, "[{}] ", self.labels[stream])?;
            }
            if let Style::Lines { timestamps: true, .. } = self.style {
                write!(self.console.out, "{:.9} ", record.time)?;
            }
        }
        if self.console.is_terminal && self.style != Style::Raw {
            write_harmless_log(self.console.out, &record.text.0)?;
        } else {
            self.console.out.write_all(&record.text.0)?;
        }
        self.in_line = record.partial.then_some(stream);
        if record.partial { Ok(()) } else { self.console.out.write_all(b"\n") }
    }

    pub fn gap(&mut self, stream: usize, gap: &GapRow) -> io::Result<()> {
        self.end_line()?;
        let after = gap.after.map(|time| format!(" after {time}")).unwrap_or_default();
        let before = gap.before.map(|time| format!(" before {time}")).unwrap_or_default();
        let (label, reason) = (&self.labels[stream], gap.reason);
        self.console.notice(format_args!("[{label}] gap ({reason}){after}{before}: {}", explain(reason)));
        Ok(())
    }

    pub fn error(&mut self, stream: usize, error: &str) -> io::Result<()> {
        self.end_line()?;
        self.console.error(format_args!("[{}] {error}", self.labels[stream]));
        Ok(())
    }

    /// Ends a line that has no newline of its own, so that it is not joined to text that never followed it.
    pub fn end_line(&mut self) -> io::Result<()> {
        match self.in_line.take() {
            Some(_) if self.style != Style::Raw => self.console.out.write_all(b"\n"),
            _ => Ok(()),
        }
    }
}

fn explain(reason: GapReason) -> &'static str {
    match reason {
        GapReason::Rotated => "the node rotated the log, and lines may have gone unread",
        GapReason::LogRemoved => "the log was removed before it was read to its end",
        GapReason::PodNotSeen => "the pod came and went unseen",
        GapReason::BufferFull => "the operator had no room for the lines",
        GapReason::SourceChanged => "reading moved to another source, and lines may be missing",
        GapReason::SizeLimit => "lines were dropped to keep within the size limit",
        GapReason::Suspended => "the collection was suspended",
        GapReason::EndUnconfirmed => "the log ended normally, but the pod was gone before a last read",
    }
}
