// The front page: what is failing or stuck now, and all runs, kept up to date.

import { current, go, href, note } from "./address.js";
import { ask, messageOf, pause } from "./api.js";
import { button, el, fill, problems, update } from "./dom.js";
import { Filters, isFiltered, runQuery } from "./filters.js";
import { searchRuns } from "./grep.js";
import { runTable } from "./table.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./api.js").Runs} Runs */

const [FIRST_ROWS, MAX_ROWS, TROUBLED_ROWS] = [100, 2500, 20];
const REFRESH_PAUSE = 5000;
/** In milliseconds: how long a failure stays at the top. */
const RECENT = 24 * 3600e3;

export class ListPage {
  #signal;
  #task = new AbortController();
  #filters = new Filters(async (address, isEntered) => {
    note(address);
    await this.#load(current());
    if (isEntered) this.#body.querySelector("a")?.click();
  });
  #search = el("input", {
    type: "search",
    placeholder: "Search the logs of these runs",
    "aria-label": "Search their logs",
  });
  #regex = el("input", { type: "checkbox" });
  #notices = el("div", { class: "notices" });
  #body = el("div");

  /** @param {Address} address */
  static shows = ({ run, collection }) => run === "*" || !(run || collection);

  /** @param {HTMLElement} main @param {AbortSignal} signal */
  constructor(main, signal) {
    this.#signal = signal;
    const regex = el("label", { title: "Regular expression", class: "code" }, this.#regex, ".*");
    const form = el("form", { role: "search" }, this.#search, regex);
    const search = () =>
      go({
        ...current(),
        search: this.#search.value,
        regex: this.#search.value && this.#regex.checked ? "1" : undefined,
      });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      search();
    });
    this.#search.addEventListener("input", () => !this.#search.value && current().search && search());
    this.#regex.addEventListener("change", () => this.#search.value && search());
    // The filters come first, for the key that goes to the first input.
    fill(main, el("div", { class: "list" }, this.#filters.element, form, this.#notices, this.#body));
  }

  /** @param {Address} address */
  isAt(address) {
    return ListPage.shows(address);
  }

  /** @param {Address} address */
  show(address) {
    this.#filters.show(address);
    [this.#search.value, this.#regex.checked] = [address.search ?? "", !!address.regex];
    this.#load(address);
  }

  /** Resolves once the runs are shown. @param {Address} address @param {number} [limit] */
  async #load(address, limit = FIRST_ROWS) {
    this.#task.abort();
    this.#task = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#task.signal]);
    const refresh = async (/** @type {boolean} */ isFirst) => {
      try {
        if (address.search) fill(this.#notices);
        await (address.search ? searchRuns(this.#body, address, signal) : this.#list(address, limit, signal));
      } catch (error) {
        if (signal.aborted) return;
        update(this.#notices, ...problems([`${isFirst ? "" : "Not up to date: "}${messageOf(error)}`]));
        if (isFirst) fill(this.#body);
      }
    };
    await refresh(true);
    const keepUp = async () => {
      while (!address.search) {
        await pause(REFRESH_PAUSE, signal);
        await refresh(!this.#body.hasChildNodes());
      }
    };
    keepUp().catch((error) => signal.aborted || reportError(error));
  }

  /** @param {Address} address @param {number} limit @param {AbortSignal} signal */
  async #list(address, limit, signal) {
    const query = runQuery(address);
    const runs = await ask("runs", { ...query, limit: limit + 1 }, signal);
    const sinceTime = new Date(Date.parse(runs.now) - RECENT).toJSON();
    const troubled = isFiltered(address) ? undefined : await this.#troubled({ ...query, sinceTime }, signal);
    this.#filters.offer(runs.classes);
    const hasMore = runs.items.splice(limit).length > 0;
    const more =
      limit < MAX_ROWS
        ? button({}, () => this.#load(address, 5 * limit), "Show older runs")
        : "There are older runs; the filters find them.";
    const nothing = isFiltered(address) ? "No run matches." : "No run is stored here yet.";
    const isCut = !!troubled?.items.splice(TROUBLED_ROWS).length;
    update(this.#notices, ...problems(runs.errors));
    update(
      this.#body,
      troubled &&
        runs.items.length > 0 &&
        section(
          "troubled",
          "Stuck now, or failed in the last 24 hours",
          troubled,
          "Nothing is stuck, and nothing has failed since yesterday.",
          isCut && el("a", { href: href({ ...address, state: "troubled" }) }, "Show all that failed or are stuck"),
        ),
      section(
        "all",
        address.series ? `History of ${address.series}` : isFiltered(address) ? "Matching runs" : "All runs",
        runs,
        nothing,
        hasMore && more,
      ),
    );
  }

  /** A run that is stuck may be far older than those that failed, and must not be crowded out by them. @param {import("./api.js").Query} query @param {AbortSignal} signal */
  async #troubled(query, signal) {
    const limit = TROUBLED_ROWS + 1;
    const stuck = await ask("runs", { ...query, stuck: true, limit }, signal);
    const failed = await ask("runs", { ...query, failed: true, limit }, signal);
    return { ...failed, items: [...stuck.items, ...failed.items] };
  }
}

/** @param {string} name @param {string} title @param {Runs} runs @param {string} nothing @param {import("./dom.js").Child} more */
const section = (name, title, runs, nothing, more) =>
  el(
    "section",
    { class: name, "data-name": name },
    el("h2", {}, title),
    runs.items.length ? runTable(runs) : el("p", { class: "empty" }, nothing),
    more && el("p", { class: "more-runs" }, more),
  );
