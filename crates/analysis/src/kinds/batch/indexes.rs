//! Sets of completion indexes, which a Job writes as `1,3-5`.

use serde_json::Value;

use crate::json::Lenient;

/// Half-open ranges, in order and apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Indexes(Vec<(u32, u32)>);

impl Indexes {
    /// Like the controller, it passes over a part that it cannot read, and any index from `count` on.
    pub fn parse(text: &Value, count: u32) -> Self {
        let ranges = text.text().unwrap_or_default().split(',').filter_map(|part| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some((first.parse().ok()?, last.parse::<u32>().ok()?.saturating_add(1).min(count)))
        });
        ranges.collect()
    }

    pub fn with(&self, indexes: impl IntoIterator<Item = u32>) -> Self {
        self.0.iter().copied().chain(indexes.into_iter().map(|index| (index, index.saturating_add(1)))).collect()
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    /// How many are in both.
    pub fn shared(&self, other: &Self) -> u32 {
        let only_own = Self::from_iter(self.0.iter().chain(&other.0).copied()).count() - other.count();
        self.count() - only_own
    }
}

impl FromIterator<(u32, u32)> for Indexes {
    fn from_iter<T: IntoIterator<Item = (u32, u32)>>(ranges: T) -> Self {
        let mut ranges = Vec::from_iter(ranges.into_iter().filter(|(start, end)| start < end));
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let joins = next.0 <= kept.1;
            if joins {
                kept.1 = kept.1.max(next.1);
            }
            joins
        });
        Self(ranges)
    }
}
