// The front page: what is failing or stuck now, and all runs, kept up to date.

import { current, go, href, note } from "./address.js";
import { ask, messageOf, pause } from "./api.js";
import { button, el, fill, problems, update } from "./dom.js";
import { Filters, isFiltered, runQuery } from "./filters.js";
import { MAX_RUNS, searchRuns } from "./grep.js";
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
  #body = el("div", {}, el("p", { class: "empty" }, "Loading…"));
  #main;
  #limit = FIRST_ROWS;

  /** @param {Address} address */
  static shows = ({ run, collection }) => run === "*" || !(run || collection);

  /** @param {HTMLElement} main @param {AbortSignal} signal */
  constructor(main, signal) {
    this.#signal = signal;
    this.#main = main;
    const save = () => history.replaceState({ top: main.scrollTop, limit: this.#limit }, "");
    addEventListener("leave", save, { signal });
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
  async show(address) {
    /** Where the reader was when they left. @type {{top?: number, limit?: number}} */
    const { top = 0, limit } = history.state ?? {};
    this.#filters.show(address);
    [this.#search.value, this.#regex.checked] = [address.search ?? "", !!address.regex];
    await this.#load(address, limit);
    if (top && !this.#signal.aborted) this.#main.scrollTop = top;
  }

  /** Resolves once the runs are shown. @param {Address} address @param {number} [limit] */
  async #load(address, limit = FIRST_ROWS) {
    this.#limit = limit;
    this.#task.abort();
    this.#task = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#task.signal]);
    const refresh = async (/** @type {boolean} */ isFirst) => {
      try {
        await (address.search ? this.#searchLogs(address, signal) : this.#list(address, limit, signal));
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

  /** @param {Address} address @param {AbortSignal} signal */
  async #searchLogs(address, signal) {
    const runs = await ask("runs", { ...runQuery(address), limit: MAX_RUNS + 1 }, signal);
    this.#filters.offer(runs.classes);
    fill(this.#notices);
    await searchRuns(this.#body, runs, address, signal);
  }

  /** @param {Address} address @param {number} limit @param {AbortSignal} signal */
  async #list(address, limit, signal) {
    const query = runQuery(address);
    const [runs, top] = await Promise.all([
      ask("runs", { ...query, limit: limit + 1 }, signal),
      isFiltered(address) ? [] : troubledSections(address, signal),
    ]);
    this.#filters.offer(runs.classes);
    const hasMore = runs.items.splice(limit).length > 0;
    const more =
      limit < MAX_ROWS
        ? button({}, () => this.#load(address, 5 * limit), "Show older runs")
        : "There are older runs; the filters find them.";
    const title = address.series ? `History of ${address.series}` : isFiltered(address) ? "Matching runs" : "All runs";
    const nothing = isFiltered(address) ? "No run matches." : "No run is stored here yet.";
    update(this.#notices, ...problems(runs.errors));
    update(this.#body, ...(runs.items.length ? top : []), section("all", title, runs, nothing, hasMore && more));
  }
}

/**
 * Each kind is asked for apart, so that many new failures do not crowd out an old run that is stuck.
 * @param {Address} address @param {AbortSignal} signal
 */
async function troubledSections(address, signal) {
  const [query, limit] = [runQuery(address), TROUBLED_ROWS + 1];
  const [stuck, failed, active] = await Promise.all([
    ask("runs", { ...query, stuck: true, limit }, signal),
    ask("runs", { ...query, failed: true, sinceTime: new Date(Date.now() - RECENT).toJSON(), limit }, signal),
    ask("runs", { ...query, active: true, withFailure: true, limit }, signal),
  ]);
  const cut = (/** @type {import("./api.js").Run[]} */ items, /** @type {string} */ state) =>
    items.splice(TROUBLED_ROWS).length > 0 && el("a", { href: href({ ...address, state }) }, "Show all");
  const [troubled, retried] = [[...stuck.items, ...failed.items], active.items.filter((run) => !run.stuck)];
  const nothing = "Nothing is stuck, and nothing has failed since yesterday.";
  return [
    section(
      "troubled",
      "Stuck now, or failed in the last 24 hours",
      { ...failed, items: troubled },
      nothing,
      cut(troubled, "troubled"),
    ),
    retried.length > 0 &&
      section("retried", "Still active after a failure", { ...active, items: retried }, "", cut(retried, "retried")),
  ];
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
