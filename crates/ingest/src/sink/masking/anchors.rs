//! Finds many short texts in a line by shift-or on pairs of bytes. On log lines this takes a third of the time of the
//! `aho-corasick` crate's vectorised search, which is slow to start and is misled by so many texts.

/// How many pairs of bytes are compared. The rest of a longer text is checked once they agree.
const PAIRS: usize = 4;
/// Texts of one length share two buckets: one for when they start a pair, and one for when they start inside one.
const BUCKETS: usize = 16;
/// Pairs that differ only in their top two bits share an entry. That quarters the table, and seldom misleads it.
const ENTRIES: usize = 1 << 14;
/// What a line is taken to go on with. Zeros would share their entries with `@`.
const PADDING: u64 = u64::MAX;

#[inline(always)]
fn entry(pair: u16) -> usize {
    usize::from(pair) % ENTRIES
}

pub struct Anchors<T> {
    /// For each pair of bytes and each of its places in a text, from the last, a clear bit for each bucket that has it
    /// there.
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
            let bit = 1 << ((PAIRS - 1 - place) * BUCKETS + class * 2 + lead);
            for second in allowed(2 * place + 1) {
                for first in allowed(2 * place) {
                    self.table[entry(u16::from_le_bytes([first, second]))] &= !bit;
                }
            }
        }
        self.by_length[class].push((text, value));
    }

    /// Calls `found` with the value and the start of each occurrence.
    pub fn find(&self, line: &[u8], mut found: impl FnMut(&T, usize)) {
        let (words, rest) = line.as_chunks::<{ 2 * PAIRS }>();
        // No text starts before the line does.
        let mut carried = u64::MAX >> BUCKETS;
        let mut search = |index: usize, word: u64| {
            let [a, b, c, d] = [0, 16, 32, 48].map(|shift| self.table[entry((word >> shift) as u16)]);
            let ends = !(carried | a | b << BUCKETS | c << (2 * BUCKETS) | d << (3 * BUCKETS));
            carried = b >> (3 * BUCKETS) | c >> (2 * BUCKETS) | d >> BUCKETS;
            if ends != 0 {
                self.confirm(line, index * PAIRS, ends, &mut found);
            }
        };
        for (index, word) in words.iter().enumerate() {
            search(index, u64::from_le_bytes(*word));
        }
        search(words.len(), rest.iter().rfold(PADDING, |word, byte| word << 8 | u64::from(*byte)));
        // A short text at the line's end shows only after as many pairs as a long one.
        search(words.len() + 1, PADDING);
    }

    /// `ends` has a bit for each bucket that may end at each pair from `first_pair` on.
    #[cold]
    fn confirm(&self, line: &[u8], first_pair: usize, mut ends: u64, found: &mut impl FnMut(&T, usize)) {
        while ends != 0 {
            let bit = ends.trailing_zeros() as usize;
            ends &= ends - 1;
            let (last_pair, bucket) = (first_pair + bit / BUCKETS, bit % BUCKETS);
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
