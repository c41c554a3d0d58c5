// Says in words what the log pane shows: how many lines or matches, why none, and what went wrong.

import { button, caveat, el, problems, update } from "./dom.js";
import { count, number } from "./format.js";
import { lossText, showGaps } from "./gaps.js";
import { Tally } from "./tally.js";

/** @typedef {import("./feed.js").Feed} Feed */

/** In milliseconds. After that, a remark gives way to new counts. */
const REMARK_LASTS = 4000;
const MAX_ERRORS = 3;

export class Readout {
  notices = el("div", { class: "notices" });
  empty = el("p", { class: "empty" });
  /** Why the reader's last action failed. */
  complaint = "";
  #remark = { text: "", madeAt: 0 };
  /** @type {{subject: string, tally: Tally, stopping: AbortController} | undefined} */
  #search;
  #signal;
  #changed;

  /** @param {AbortSignal} signal @param {() => void} changed */
  constructor(signal, changed) {
    this.#signal = signal;
    this.#changed = changed;
  }

  /** It stands in place of the count. @param {string} text */
  remark(text) {
    this.#remark = { text, madeAt: performance.now() };
  }

  /** Counts the matches of this query's search, if it has one. @param {import("./api.js").Query} subject */
  countFor(subject) {
    if (JSON.stringify(subject) === this.#search?.subject) return;
    this.#search?.stopping.abort();
    const stopping = new AbortController();
    const tally = new Tally(subject, AbortSignal.any([this.#signal, stopping.signal]), this.#changed);
    this.#search = subject.search ? { subject: JSON.stringify(subject), tally, stopping } : undefined;
  }

  /** More was stored. */
  fallBehind() {
    if (performance.now() - this.#remark.madeAt > REMARK_LASTS) this.remark("");
    this.#search?.tally.fallBehind();
  }

  /** @param {Feed} feed @param {import("./api.js").Row | undefined} marked @param {number} reached The last line on the screen. */
  status({ held, busy, subject }, marked, reached) {
    const tally = this.#search?.tally;
    if (!held) return this.#remark.text;
    if (!tally)
      return (
        this.#remark.text ||
        (held.total ? `${number(Math.min(held.total, reached))} of ${count(held.total, "line")}` : "")
      );
    if (subject.filter) tally.adopt(held);
    // While rows are being fetched, that search may yet reach the end by itself.
    if (!busy) tally.catchUp();
    const isMatch = subject.filter || marked?.spans.some((span) => span.matches);
    return (
      this.#remark.text || tally.describe(isMatch ? marked?.key : undefined, subject.filter ? held.rows.length : 0)
    );
  }

  /** @param {Feed} feed @param {import("./api.js").Stream[]} streams Those that are shown. @param {() => string} absence Why they have no line. */
  draw({ held, failure, subject }, streams, absence) {
    const waiting = subject.filter ? "Searching…" : "Loading…";
    const nothing = () => (held?.atStart && held.atEnd ? (held.total ? "No line matches." : absence()) : waiting);
    update(this.empty, !held?.rows.length && !failure && nothing());
    const errors = [...new Set([...(held?.errors ?? []), ...(this.#search?.tally.errors ?? [])])].slice(0, MAX_ERRORS);
    const loss = !!held?.total && lossText(streams);
    const listGaps = button({ class: "link" }, () => showGaps(streams), "List the gaps");
    update(
      this.notices,
      loss && caveat(loss, " ", listGaps),
      ...problems([...errors, failure, this.complaint].filter(Boolean)),
    );
  }
}
