// Shows the lines that are still being printed, such as progress bars. In the log, each stays where it began.

import { ask } from "./api.js";
import { el, fill } from "./dom.js";

/** @typedef {import("./api.js").Row} Row */

const MAX_ROWS = 3;

export class Unfinished {
  element = el("div", { class: "unfinished", "aria-label": "Lines that are still being printed" });
  #draw;
  #signal;
  /** Which streams were last asked about, and how long they were. */
  #asked = "";

  /** @param {(row: Row) => HTMLElement} draw @param {AbortSignal} signal */
  constructor(draw, signal) {
    this.#draw = draw;
    this.#signal = signal;
  }

  /** @param {import("./api.js").Stream[]} streams @param {import("./api.js").Query} place */
  async show(streams, place) {
    const open = streams.filter((stream) => stream.state === "Live").slice(0, MAX_ROWS);
    const asked = open.map(({ id, records }) => `${id} ${records}`).join();
    if (asked === this.#asked) return;
    this.#asked = asked;
    const asking = open.map(({ id }) => ask("lines", { ...place, stream: id, before: 1 }, this.#signal));
    // The log itself says when the server does not answer.
    const pages = await Promise.all(asking).catch(() => []);
    if (asked === this.#asked) fill(this.element, ...pages.flatMap((page) => page.rows).map(this.#draw));
  }
}
