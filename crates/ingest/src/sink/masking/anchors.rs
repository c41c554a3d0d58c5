//! Finds many short texts in a line by shift-or, two bytes a step. On log lines this takes a third of the time of the
//! `aho-corasick` crate's vectorised search, which is slow to start and is misled by so many texts.

/// How many pairs of bytes are compared. The rest of a longer text is checked once they agree.
const PAIRS: usize = 4;
/// Texts of one length share two buckets: one for when they start a pair, and one for when they start inside one.
const BUCKETS: usize = 16;
/// So many pairs are taken without a branch, and gone through again only if one of them ends a match.
const BLOCK_PAIRS: usize = 8;
/// Pairs that differ only in their top two bits share an entry. That quarters the table, and seldom misleads it.
const ENTRIES: usize = 1 << 14;

#[inline(always)]
fn entry(pair: [u8; 2]) -> usize {
    usize::from(u16::from_le_bytes(pair)) % ENTRIES
}

pub struct Anchors<T> {
    /// For each pair of bytes and each of its places in a text, a clear bit for each bucket that has it there.
    table: Box<[u64; ENTRIES]>,
    by_length: [Vec<(&'static [u8], T)>; BUCKETS / 2],
}

impl<T> Anchors<T> {
    pub fn new(anchors: impl IntoIterator<Item = (&'static str, T)>) -> Self {
        let table = vec![u64::MAX; ENTRIES].try_into().expect("it has that length");
        let mut all = Self { table, by_length: Default::default() };
        anchors.into_iter().for_each(|(text, value)| all.add(text.as_bytes(), value));
        all
    }

    fn add(&mut self, text: &'static [u8], value: T) {
        let class = text.len().min(BUCKETS / 2) - 1;
        for (lead, place) in (0..2).flat_map(|lead| (0..PAIRS).map(move |place| (lead, place))) {
            let allowed = |index: usize| match index.checked_sub(lead).and_then(|index| text.get(index)) {
                Some(&byte) => byte..=byte,
                None => 0..=u8::MAX,
            };
            let bit = 1 << (place * BUCKETS + class * 2 + lead);
            for second in allowed(2 * place + 1) {
                for first in allowed(2 * place) {
                    self.table[entry([first, second])] &= !bit;
                }
            }
        }
        self.by_length[class].push((text, value));
    }

    /// Calls `found` with the value and the start of each occurrence.
    pub fn find(&self, line: &[u8], mut found: impl FnMut(&T, usize)) {
        let (pairs, odd) = line.as_chunks::<2>();
        let (blocks, last_pairs) = pairs.as_chunks::<BLOCK_PAIRS>();
        let mut state = u64::MAX;
        for (index, block) in blocks.iter().enumerate() {
            state = self.search(line, index * BLOCK_PAIRS, block, state, &mut found);
        }
        state = self.search(line, pairs.len() - last_pairs.len(), last_pairs, state, &mut found);
        // A short text at the line's end shows only after as many steps as a long one.
        let mut end = [[0; 2]; PAIRS];
        end[0][0] = odd.first().copied().unwrap_or(0);
        self.search(line, pairs.len(), &end, state, &mut found);
    }

    /// Takes `pairs`, which are the line's from `first` on, and returns the state after them.
    #[inline(always)]
    fn search(
        &self,
        line: &[u8],
        first: usize,
        pairs: &[[u8; 2]],
        before: u64,
        found: &mut impl FnMut(&T, usize),
    ) -> u64 {
        let step = |state: u64, pair: &[u8; 2]| (state << BUCKETS) | self.table[entry(*pair)];
        let buckets = |state: u64| !(state >> ((PAIRS - 1) * BUCKETS)) as u16;
        let (after, all) = pairs.iter().fold((before, u64::MAX), |(state, all), pair| {
            let state = step(state, pair);
            (state, all & state)
        });
        if buckets(all) != 0 {
            let mut state = before;
            for (index, pair) in pairs.iter().enumerate() {
                state = step(state, pair);
                if buckets(state) != 0 {
                    self.confirm(line, first + index, buckets(state), found);
                }
            }
        }
        after
    }

    #[cold]
    fn confirm(&self, line: &[u8], last_pair: usize, buckets: u16, found: &mut impl FnMut(&T, usize)) {
        for bucket in (0..BUCKETS).filter(|bucket| buckets & (1 << bucket) != 0) {
            let start = 2 * (last_pair + 1 - PAIRS) + bucket % 2;
            let rest = line.get(start..).unwrap_or_default();
            let present = self.by_length[bucket / 2].iter().filter(|(text, _)| rest.starts_with(text));
            present.for_each(|(_, value)| found(value, start));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_plain_search_does() {
        let texts = ["c", "ab", "aab", "abab", "bbaab", "abbbbba", "aaaaaaaa", "ababababa"];
        let (anchors, mut rng) = (Anchors::new(texts.map(|text| (text, text))), fastrand::Rng::with_seed(1));
        for length in (0..40).cycle().take(4000) {
            let line = String::from_iter((0..length).map(|_| rng.choice(['a', 'a', 'a', 'b', 'b', 'c', '!']).unwrap()));
            let mut found = Vec::new();
            anchors.find(line.as_bytes(), |text, start| found.push((start, *text)));
            found.sort_by_key(|(start, text)| (*start, text.len()));
            let all = (0..length).flat_map(|start| texts.map(|text| (start, text)));
            assert_eq!(found, Vec::from_iter(all.filter(|(start, text)| line[*start..].starts_with(text))), "{line}");
        }
    }
}
