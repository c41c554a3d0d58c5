// The stretch of the log that the page holds: every wanted row from one key up to another.

/** @typedef {import("./api.js").Page} Page */

const [MAX_ROWS, MAX_CHARACTERS] = [4000, 16 << 20];

/**
 * Puts a page in its place. The result is the page alone if it does not touch what is held, or if positions show
 * that lines have been stored between the two since.
 * @param {Page} held @param {Page} page @param {boolean} exact Positions are counted, not estimated.
 * @returns {Page}
 */
export function joined(held, page, exact) {
  if (page.from > held.to || page.to < held.from) return page;
  const [first, last] = [page.from <= held.from ? page : held, page.to >= held.to ? page : held];
  const rows = [
    ...held.rows.filter((row) => row.key < page.from),
    ...page.rows,
    ...held.rows.filter((row) => row.key >= page.to),
  ];
  if (exact && rows.some((row, index) => row.position !== rows[0].position + index)) return page;
  const ends = { from: first.from, atStart: first.atStart, to: last.to, atEnd: last.atEnd };
  const errors = [...new Set([...held.errors, ...page.errors])];
  return { ...page, ...ends, rows, errors, covered: [first.covered[0], last.covered[1]] };
}

/** @param {import("./api.js").Row} row */
const lengthOf = (row) => row.spans.reduce((sum, span) => sum + span.text.length, 0);

/** @param {import("./api.js").Row[]} rows */
const charactersIn = (rows) => rows.reduce((sum, row) => sum + lengthOf(row), 0);

/** How many rows like these can be held. @param {import("./api.js").Row[]} rows */
export const capacity = (rows) => Math.min(MAX_ROWS, (MAX_CHARACTERS * (rows.length || 1)) / charactersIn(rows));

/** Drops the rows farthest from the one at `near`, until few enough are left. @param {Page} held @param {number} near @returns {Page} */
export function trimmed(held, near) {
  const { rows } = held;
  let [start, end, characters] = [0, rows.length, charactersIn(rows)];
  while (end - start > MAX_ROWS || characters > MAX_CHARACTERS) {
    characters -= lengthOf(rows[near - start > end - near ? start++ : --end]);
  }
  return {
    ...held,
    rows: rows.slice(start, end),
    ...(start > 0 && { from: rows[start].key, atStart: false }),
    ...(end < rows.length && { to: rows[end].key, atEnd: false }),
  };
}

/** The index of the first row at or after the key. @param {{key: string}[]} rows @param {string} key */
export function indexAt(rows, key) {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = rows[middle].key < key ? [middle + 1, high] : [low, middle];
  }
  return low;
}
