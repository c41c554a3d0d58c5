//! Remembers what several reads of one run have delivered, so that together they give each thing once.

use std::collections::{HashMap, HashSet};

use logcollection_reader::{Bookmark, End, Event, Piece, StreamRow, resume_at};

#[derive(Default)]
pub struct Ledger {
    /// In the order of their appearance. Accepted events name them by their index here.
    pub streams: Vec<StreamRow>,
    marks: Vec<Mark>,
    by_id: HashMap<String, usize>,
    /// Our index of each stream of the current read.
    current: Vec<Option<usize>>,
    told: HashSet<(usize, String)>,
}

struct Mark {
    id: String,
    /// Where the last whole read said to carry on.
    resume: u64,
    /// The records that are still wanted.
    wanted: std::ops::Range<u64>,
}

impl Ledger {
    /// Unless `growing`, what was stored after the first read is left out.
    pub fn begin(&mut self, streams: Vec<StreamRow>, bookmarks: Vec<Bookmark>, growing: bool) {
        let takes_new = growing || self.streams.is_empty();
        self.current.clear();
        for (stream, Bookmark { id, from, to }) in streams.into_iter().zip(bookmarks) {
            if takes_new && !self.by_id.contains_key(&id) {
                self.by_id.insert(id.clone(), self.streams.len());
                self.marks.push(Mark {
                    id: id.clone(),
                    resume: from,
                    wanted: from..if growing { u64::MAX } else { to },
                });
                self.streams.push(stream);
            }
            self.current.push(self.by_id.get(&id).copied());
        }
    }

    pub fn accept(&mut self, event: Event) -> Option<Event> {
        let stream = (*self.current.get(event.stream())?)?;
        match event {
            Event::Record(piece) => {
                let wanted = &mut self.marks[stream].wanted;
                wanted.start = wanted.contains(&piece.number).then(|| piece.number + 1)?;
                Some(Event::Record(Piece { stream, ..piece }))
            }
            Event::Gap { gap, .. } => {
                self.told.insert((stream, format!("{gap:?}"))).then_some(Event::Gap { stream, gap })
            }
            Event::Error { message, .. } => {
                self.told.insert((stream, message.clone())).then_some(Event::Error { stream, message })
            }
        }
    }

    pub fn end(&mut self, End { resume }: End) {
        for (stream, resume) in self.current.iter().zip(resume) {
            stream.iter().for_each(|&stream| self.marks[stream].resume = resume);
        }
    }

    /// A filter has to see again the lines that decide what follows them.
    pub fn resume(&self, filtered: bool) -> String {
        let place = |mark: &Mark| if filtered { mark.resume } else { mark.resume.max(mark.wanted.start) };
        resume_at(self.marks.iter().map(|mark| (mark.id.as_str(), place(mark))))
    }
}
