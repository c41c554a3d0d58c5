// Keeps the rows around the screen fetched as the reader scrolls, jumps and follows.

import { askUntilAnswered, messageOf } from "./api.js";
import { capacity, indexAt, joined, trimmed } from "./buffer.js";
import { streamIdOf } from "./choice.js";

/** @typedef {import("./api.js").Page} Page */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Row} Row */

/** In rows: a jump's page, a page fetched ahead, and how few may be left on a side before one is. */
const [JUMP, AHEAD, RESERVE] = [150, 1000, 600];

export class Feed {
  #viewport;
  #signal;
  #changed;
  /** Fetching is one task at a time, and a jump ends the one before. */
  #task = new AbortController();
  /** More was stored since the end was last fetched, and since the total was. */
  #behind = { rows: false, total: false };
  /** How many records each stream has. @type {Map<string, number>} */
  #records = new Map();
  /** The rows that were fetched again since that was known. @type {Set<string>} */
  #refreshed = new Set();
  /** What every request says. @type {Query} */
  subject = {};
  /** @type {Page | undefined} */
  held;
  busy = false;
  failure = "";
  following = false;

  /** @param {import("./viewport.js").Viewport} viewport @param {AbortSignal} signal @param {() => void} changed */
  constructor(viewport, signal, changed) {
    this.#viewport = viewport;
    this.#signal = signal;
    this.#changed = changed;
  }

  /** @param {Query} subject */
  reset(subject) {
    [this.subject, this.held] = [subject, undefined];
    this.#viewport.clear();
  }

  /** More was stored. @param {import("./api.js").Stream[]} streams */
  fallBehind(streams) {
    this.#records = new Map(streams.map(({ id, records }) => [id, records]));
    this.#refreshed.clear();
    this.#behind = { rows: true, total: true };
  }

  /** @param {(signal: AbortSignal) => Promise<void>} work */
  async start(work) {
    this.#task.abort();
    this.#task = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#task.signal]);
    [this.busy, this.failure] = [true, ""];
    this.#changed();
    await work(signal).catch((error) => {
      if (!signal.aborted) this.failure = messageOf(error);
    });
    if (signal.aborted) return;
    this.busy = false;
    this.fetchAhead();
    this.#changed();
  }

  /** @param {Query} query @param {AbortSignal} signal */
  async fetch(query, signal) {
    const page = await askUntilAnswered("lines", { ...this.subject, ...query }, signal, (problem) => {
      this.failure = problem;
      this.#changed();
    });
    this.failure = "";
    return page;
  }

  /** The rows around a place, or at the end if it is empty. @param {Query} place @param {AbortSignal} signal */
  around(place, signal) {
    this.following = Object.keys(place).length === 0;
    this.#behind = { rows: false, total: false };
    return this.fetch({ ...place, before: JUMP, after: this.following ? 0 : JUMP }, signal);
  }

  /** @param {Page} held @param {import("./viewport.js").Spot} [spot] */
  take(held, spot = this.following ? "end" : this.#viewport.anchor) {
    this.held = trimmed(held, spot === "end" ? held.rows.length : indexAt(held.rows, spot.key));
    this.#viewport.show(this.held.rows, spot);
    this.fetchAhead();
    this.#changed();
  }

  fetchAhead() {
    const { held } = this;
    if (!held || this.busy || this.failure || this.#signal.aborted) return;
    const [first, last] = this.#viewport.visible;
    // Of very long lines a buffer holds few, and fetching on one side would only drop rows on the other.
    const reserve = Math.min(RESERVE, Math.max(this.#viewport.screenful, capacity(held.rows) / 4));
    const nearEnd = held.rows.length - last < reserve;
    if (this.#behind.rows && (this.following || (nearEnd && held.atEnd))) {
      this.#behind = { rows: false, total: false };
      this.#extend(this.following ? { before: JUMP, known: held.to } : { key: held.to, before: 1, after: AHEAD });
    } else if (nearEnd && !held.atEnd) this.#extend({ key: held.to, after: AHEAD });
    else if (first < reserve && !held.atStart) this.#extend({ key: held.from, before: AHEAD });
    else if (this.#behind.total) this.#recount();
    else this.#refresh(held.rows.slice(first, last + 1).find((row) => this.#hasGrown(row)));
  }

  /** Whether its stream has gone on since it was that stream's last. @param {Row} row */
  #hasGrown({ id, records, last }) {
    const stored = this.#records.get(streamIdOf(id)) ?? 0;
    return !!last && Number(id.split("-")[1]) + records < stored && !this.#refreshed.has(id);
  }

  /** @param {Row | undefined} old */
  #refresh(old) {
    if (!old) return;
    const stream = streamIdOf(old.id);
    this.#refreshed.add(old.id);
    this.start(async (signal) => {
      const [fresh] = (await this.fetch({ stream, key: old.key, after: 1, filter: false }, signal)).rows;
      const replaced = (/** @type {Row} */ row) =>
        row.key === fresh?.key ? { ...fresh, position: row.position } : row;
      if (this.held) this.take({ ...this.held, rows: this.held.rows.map(replaced) });
    });
  }

  #recount() {
    this.#behind.total = false;
    this.start(async (signal) => {
      const { total, folded } = await this.fetch({ filter: false }, signal);
      if (this.held) this.held = { ...this.held, total, folded };
    });
  }

  /** @param {Query} query */
  #extend(query) {
    this.start(async (signal) => {
      const page = await this.fetch(query, signal);
      const held = joined(this.held ?? page, page, !this.subject.filter);
      if (held !== page || (this.following && page.atEnd)) return this.take(held);
      // What was held is out of date, so the screen's own rows are fetched again.
      const place = this.following ? {} : { key: this.#viewport.anchor.key || page.place };
      this.take(await this.fetch({ ...place, before: JUMP, after: JUMP }, signal));
    });
  }
}
