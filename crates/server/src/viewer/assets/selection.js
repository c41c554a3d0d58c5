// What is selected in the log, in terms of its lines. The document holds only some of them, and only parts of long ones.

import { count, number } from "./format.js";
import { textOf } from "./row.js";

/** @typedef {import("./api.js").Row} Row */
/** @typedef {{row: Row, offset: number}} Point So many characters into the line. */
/** @typedef {{from?: Point, to?: Point}} Extent An end that is absent is the log's. */
/** @typedef {{text: string, lines: number, isCut: boolean}} Excerpt */

const [MAX_LINES, MAX_CHARACTERS] = [200_000, 200 << 20];
const PAGE_ROWS = 1000;

/** @param {import("./viewport.js").Viewport} viewport @returns {Extent | undefined} */
export function selectedExtent(viewport) {
  const [from, to] = getSelection()?.isCollapsed ? [] : viewport.selectionEnds;
  if (!from || !to) return undefined;
  return viewport.isAllSelected ? {} : { from: pointOf(from), to: pointOf(to) };
}

/** A selection that reaches the edge of what is shown of a line takes in what is left out there. @param {import("./viewport.js").End} end */
function pointOf({ drawn: { row, element }, node, offset }) {
  const text = /** @type {HTMLElement} */ (element.querySelector(".text"));
  const before = new Range();
  before.setStart(text, 0);
  before.setEnd(node, offset);
  const [within, shown] = [before.toString().length, text.textContent.length];
  return { row, offset: within === 0 ? 0 : within >= shown ? Infinity : within + Number(text.dataset.from ?? 0) };
}

/** @param {Row[]} rows Those that lie within it, and maybe others. @param {Extent} extent @returns {Excerpt} */
function excerptOf(rows, { from, to }) {
  const between = rows.filter(({ key }) => (!from || key > from.row.key) && (!to || key < to.row.key));
  const isOneLine = from && from.row.key === to?.row.key;
  const lines = [
    ...(from ? [textOf(from.row).slice(from.offset, isOneLine ? to.offset : undefined)] : []),
    ...between.map(textOf),
    ...(to && !isOneLine ? [textOf(to.row).slice(0, to.offset)] : []),
  ];
  const isCut = [from?.row, ...between, to?.row].some((row) => row?.omitted);
  // A selection that ends at the start of a line holds none of that line.
  return {
    text: lines.join("\n"),
    lines: lines.length - Number(!isOneLine && to?.offset === 0 && !!textOf(to.row)),
    isCut,
  };
}

/** Nothing, unless the page has all of its rows. @param {import("./api.js").Page} held @param {Extent} extent */
export function heldExcerpt(held, extent) {
  const { from, to } = extent;
  const isHeld = (from ? from.row.key >= held.from : held.atStart) && (to ? to.row.key < held.to : held.atEnd);
  return isHeld ? excerptOf(held.rows, extent) : undefined;
}

/**
 * @param {Extent} extent @param {number} least How many lines it is known to have.
 * @param {(query: import("./api.js").Query) => Promise<import("./api.js").Page>} fetchPage
 */
export async function fetchExcerpt(extent, least, fetchPage) {
  /** @type {Row[]} */
  const rows = [];
  /** @type {import("./api.js").Query} */
  let place = extent.from ? { key: extent.from.row.key } : { position: 0 };
  for (let characters = 0; Math.max(least, rows.length) <= MAX_LINES && characters <= MAX_CHARACTERS; ) {
    const page = await fetchPage({ ...place, after: PAGE_ROWS });
    if (page.errors.length) throw new Error(page.errors[0]);
    rows.push(...page.rows);
    characters += page.rows.reduce((sum, row) => sum + textOf(row).length, 0);
    if (page.atEnd || (extent.to && page.to > extent.to.row.key)) return excerptOf(rows, extent);
    place = { key: page.to };
  }
  throw new Error(
    `that is more than ${number(MAX_LINES)} lines or ${MAX_CHARACTERS >> 20} MiB. Download the whole log instead`,
  );
}

/**
 * Puts the text on the clipboard, and says how that went.
 * @param {ClipboardEvent} event @param {Excerpt | Promise<Excerpt>} excerpt @param {(remark: string) => void} say
 */
export async function copy(event, excerpt, say) {
  event.preventDefault();
  try {
    if (excerpt instanceof Promise) {
      say("Copying…");
      const blob = excerpt.then(({ text }) => new Blob([text], { type: "text/plain" }));
      // Browsers refuse the clipboard to a page on plain HTTP, and the item has to be made during the event.
      const writing = navigator.clipboard?.write([new ClipboardItem({ "text/plain": blob })]);
      await Promise.allSettled([blob, writing]);
      await Promise.all([
        blob,
        writing ?? Promise.reject(new Error("this much takes HTTPS. Download the selection instead")),
      ]);
    } else event.clipboardData?.setData("text/plain", excerpt.text);
    const { lines, isCut } = await excerpt;
    say(`Copied ${count(lines, "line")}${isCut ? ", but only the start of the longest" : ""}`);
  } catch (error) {
    throw new Error(`Nothing was copied: ${error instanceof Error ? error.message : error}`);
  }
}
