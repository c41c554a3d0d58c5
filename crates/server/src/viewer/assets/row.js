// Draws one line of the log.

import { href } from "./address.js";
import { button, el, fill } from "./dom.js";
import { count, moment, number, preciseClock, size } from "./format.js";
import { gapText } from "./gaps.js";

/** @typedef {import("./api.js").Row} Row */
/** @typedef {import("./api.js").Span} Span */
/** @typedef {import("./choice.js").Source} Source */

/** Laying out a longer line takes time, so the rest waits to be asked for. */
const SHOWN_CHARACTERS = 2000;
/** So much is shown before a match that lies too far into its line. */
const BEFORE_MATCH = 60;
const MAX_SOURCE_WIDTH = 32;
const FLAGS = /** @type {const} */ (["bold", "dim", "italic", "underline"]);

/** @param {Row} row */
export const textOf = (row) => row.spans.map((span) => span.text).join("");

/** What else than its key decides how a row looks. @param {Row} row @param {Source | undefined} source */
export const looks = (row, source) =>
  `${source?.name} ${row.records} ${row.last && source?.stream.exitCode} ${row.gapsBefore?.length} ${row.gapsAfter?.length}`;

/** @param {Row} row @param {Source | undefined} source @param {import("./address.js").Address} address @param {boolean} amongMatches */
export function drawRow(row, source, address, amongMatches) {
  const note = (/** @type {string} */ kind, /** @type {string} */ text) =>
    el("div", { class: `note ${kind}` }, el("span", {}, `${source?.name ?? ""}  ${text}`));
  const gaps = (/** @type {import("./api.js").Gap[]} */ gaps = []) => gaps.map((gap) => note("gap", gapText(gap)));
  const stream = source?.stream;
  const title = stream && `${stream.pod}/${stream.container}, line ${number(row.line)}`;
  return el(
    "div",
    { class: "row" },
    ...gaps(row.gapsBefore),
    el(
      "div",
      { class: "line" },
      el(
        "a",
        { class: "number", href: href({ ...address, line: row.id }), tabindex: -1, title, draggable: "false" },
        row.line,
      ),
      el("time", { title: row.time }, preciseClock(row.time)),
      el("span", { class: "source", "--hue": source?.hue, title }, source?.name),
      ...drawText(row, amongMatches),
    ),
    row.omitted && note("gap", `This line has ${size(row.omitted)} more. Download the log to see it.`),
    ...gaps(row.gapsAfter),
    row.last && !!stream?.exitCode && note("exit", exit(stream)),
  );
}

/** It follows the stream's last line, which may be long before. @param {import("./api.js").Stream} stream */
function exit({ exitCode, exitReason, ended }) {
  return `Exited with ${exitCode} (${exitReason ?? "no reason given"})${ended ? ` at ${moment(ended)}` : ""}`;
}

/**
 * The text, with a button on each side where some is left out. Its `data-from` says how much is left out before it.
 * @param {Row} row @param {boolean} amongMatches Then every row's match is brought near its start.
 */
export function drawText(row, amongMatches) {
  const { spans } = row;
  const text = textOf(row);
  const firstMatch = spans.findIndex((span) => span.matches);
  const matchAt = textOf({ ...row, spans: spans.slice(0, Math.max(0, firstMatch)) }).length;
  // A cut must not part the two halves of a character.
  const cut = (/** @type {number} */ at) =>
    Math.min(text.length, at - Number((text.codePointAt(at - 1) ?? 0) > 0xffff));
  const from =
    matchAt > (amongMatches ? 2 * BEFORE_MATCH : SHOWN_CHARACTERS - 2 * BEFORE_MATCH) ? cut(matchAt - BEFORE_MATCH) : 0;
  const to = cut(from + SHOWN_CHARACTERS);
  const element = el("span", { class: "text", "data-from": from || undefined }, ...sliced(spans, from, to).map(styled));
  const unfold = () => {
    fill(element, ...spans.map(styled));
    element.removeAttribute("data-from");
    for (const side of sides) if (side) side.remove();
  };
  const hasMatch = sliced(spans, to, text.length).some((span) => span.matches);
  const sides = [
    from > 0 && button({ class: "more" }, unfold, count(from, "earlier character")),
    to < text.length &&
      button({ class: "more" }, unfold, count(text.length - to, "more character"), hasMatch && ", with a match"),
  ];
  return [sides[0], element, sides[1]];
}

/** @param {Span[]} spans @param {number} from @param {number} to */
function sliced(spans, from, to) {
  let end = 0;
  return spans.flatMap((span) => {
    const start = end;
    end += span.text.length;
    return end > from && start < to ? [{ ...span, text: span.text.slice(Math.max(0, from - start), to - start) }] : [];
  });
}

/** @param {Span} span */
function styled(span) {
  if (Object.keys(span).length === 1) return span.text;
  const css = (/** @type {import("./api.js").Colour | undefined} */ colour) =>
    Array.isArray(colour) ? `rgb(${colour.join(" ")})` : colour === undefined ? undefined : `var(--ansi-${colour % 8})`;
  const [ink, paper] = span.inverse
    ? [css(span.background), css(span.colour) ?? "var(--text)"]
    : [css(span.colour), css(span.background)];
  const classes = [...FLAGS.filter((flag) => span[flag]), ink && "inked", paper && "papered"].filter(Boolean).join(" ");
  return el(span.matches ? "mark" : "span", { class: classes, "--ink": ink, "--paper": paper }, span.text);
}

/** Makes the columns as wide as these streams need. @param {HTMLElement} element Around the rows. @param {Source[]} sources */
export function setColumns(element, sources) {
  const widest = (/** @type {(source: Source) => string} */ text) =>
    sources.reduce((width, source) => Math.max(width, text(source).length), 0);
  element.style.setProperty(
    "--source-width",
    `${Math.min(
      MAX_SOURCE_WIDTH,
      widest((source) => source.name),
    )}ch`,
  );
  element.style.setProperty("--number-width", `${widest((source) => `${source.stream.lines}`)}ch`);
  element.classList.toggle("single", sources.length === 1);
}
