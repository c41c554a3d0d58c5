//! A search, compiled so that several streams can be searched side by side.

use std::sync::Arc;

use logcollection_archive::Prefilter;
use logcollection_isolation::Share;
use logcollection_query::{Matcher, Problem};

pub struct Filter {
    pub matcher: Matcher,
    pub prefilter: Option<Prefilter>,
}

pub struct Search {
    /// A compiled pattern is quick for one thread at a time, so each stream that is open has its own. Never empty.
    filters: Vec<Arc<Filter>>,
    pub share: Share,
}

impl Search {
    pub fn new(text: &str, is_regex: bool, copies: usize, tenant: &str) -> Result<Self, Problem> {
        let compile = || -> Result<_, Problem> {
            let matcher = Matcher::search(text, is_regex)?;
            Ok(Arc::new(Filter { matcher, prefilter: Matcher::search_prefilter(text, is_regex) }))
        };
        let mut filters = vec![compile()?];
        // Without room for more copies, sharing one is only slower.
        filters.extend((1..copies).map_while(|_| compile().ok()));
        Ok(Self { filters, share: Share::of_searches(tenant) })
    }

    pub fn filter(&self, slot: usize) -> &Arc<Filter> {
        &self.filters[slot % self.filters.len()]
    }
}
