// The controls above the log: the search, the choice of streams, and how lines are shown.

import { CHOICE, changing, choiceOf, choosing, current, go } from "./address.js";
import { sourcesOf } from "./choice.js";
import { button, el, fill, remembered, update } from "./dom.js";
import { offerDownloads } from "./download.js";
import { count, parseTime } from "./format.js";
import { byName } from "./lanes.js";
import { isLive } from "./state.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./api.js").Stream} Stream */

export class Toolbar {
  element = el("div", { class: "toolbar" });
  #pane;
  #search = el("input", {
    type: "search",
    placeholder: "Search all lines  /",
    "aria-label": "Search",
    spellcheck: "false",
  });
  #regex = button(
    { class: "code", title: "Regular expression", "aria-label": "Regular expression" },
    () => this.#toggleRegex(),
    ".*",
  );
  #time = el("input", {
    class: "time",
    placeholder: "Go to a time  @",
    "aria-label": "Go to a time",
    title: "Such as 03:10, or 2026-03-01 03:10:05",
  });
  #choices = el("span", { class: "choices" });
  #onlyMatches = button({}, () => go(changing({ line: undefined })), "Only matches");
  #matches;
  #status = el("span", { class: "status faint" });
  #executor = button({ class: "executor", title: "Argo's executor is left out, unless it failed" }, () =>
    go(changing({ executor: current().executor ? undefined : "1" })),
  );
  #follow;
  /** @type {Record<string, HTMLElement | undefined>} */
  #keys;
  #shownSearch = "";

  /** @param {import("./pane.js").Pane} pane @param {HTMLElement} log @param {HTMLElement} overview */
  constructor(pane, log, overview) {
    this.#pane = pane;
    const search = this.#form(() => this.#submit(), this.#search, this.#regex);
    search.role = "search";
    const time = this.#form(() => this.#goToTime(), this.#time);
    this.#time.addEventListener("input", () => this.#time.setCustomValidity(""));
    this.#choices.addEventListener("change", ({ target }) => {
      if (target instanceof HTMLSelectElement) go(changing({ [target.name]: target.value, line: undefined }));
    });
    this.#matches = el(
      "span",
      { class: "matches" },
      button({ title: "Previous match (N)", "aria-label": "Previous match" }, () => pane.nextMatch(-1), "↑"),
      button({ title: "Next match (n)", "aria-label": "Next match" }, () => pane.nextMatch(1), "↓"),
      this.#onlyMatches,
    );
    this.#follow = button({ class: "follow", title: "Follow (f)" }, () => pane.toggleFollow(), "Follow");
    const d = button({ class: "download", title: "Download (d)" }, () => offerDownloads(pane, current()), "Download");
    const t = this.#setting("Times", "t", log, true);
    const w = this.#setting("Wrap", "w", log, matchMedia("(width < 600px)").matches);
    const o = this.#setting("Overview", "o", overview, true);
    this.#keys = { d, t, w, o, f: this.#follow };
    fill(
      this.element,
      search,
      this.#matches,
      this.#choices,
      this.#executor,
      this.#status,
      time,
      t,
      w,
      o,
      d,
      this.#follow,
    );
  }

  /** @param {Address} address @param {Stream[]} streams */
  show(address, streams) {
    const search = JSON.stringify([address.search, address.regex]);
    if (search !== this.#shownSearch) {
      this.#search.value = address.search ?? "";
      this.#regex.ariaPressed = `${!!address.regex}`;
    }
    this.#shownSearch = search;
    update(this.#choices, ...CHOICE.map((name) => menu(name, address[name], streams)));
    for (const select of this.#choices.querySelectorAll("select")) {
      const chosen = address[/** @type {"pod"} */ (select.name)] ?? "";
      if (select.value !== chosen) select.value = chosen;
    }
  }

  showState() {
    const { search, line, executor } = current();
    update(this.#status, this.#pane.status);
    [this.#matches.hidden, this.#onlyMatches.hidden] = [!search, !line];
    update(this.#executor, executor ? "Executor" : `Executor: ${count(this.#pane.folded, "line")} hidden`);
    this.#executor.hidden = !executor && !this.#pane.folded;
    this.#executor.ariaPressed = `${!!executor}`;
    this.#follow.hidden = !isLive(this.#pane.overview);
    this.#follow.ariaPressed = `${this.#pane.following}`;
  }

  /** @param {string} key @returns {boolean} Whether it means something here. */
  press(key) {
    const address = current();
    if (key === "Escape" && address.search) go(changing({ search: undefined, regex: undefined, line: undefined }));
    else if (key === "Escape" && Object.keys(choiceOf(address)).length) go(choosing({}));
    else if (key === "@") this.#time.select();
    else if (this.#keys[key]) this.#keys[key].click();
    else return false;
    return true;
  }

  /** @param {() => void} submit @param {...HTMLElement} children */
  #form(submit, ...children) {
    const form = el("form", {}, ...children);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit();
    });
    form.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      this.#pane.focus();
    });
    return form;
  }

  #toggleRegex() {
    this.#regex.ariaPressed = `${this.#regex.ariaPressed !== "true"}`;
    if (this.#search.value) this.#submit();
  }

  #submit() {
    const search = this.#search.value;
    go(changing({ search, regex: search && this.#regex.ariaPressed === "true" ? "1" : undefined, line: undefined }));
    this.#pane.focus();
  }

  #goToTime() {
    const time = parseTime(this.#time.value, this.#pane.time);
    this.#time.setCustomValidity(time ? "" : "Give a time such as 03:10, or 2026-03-01 03:10:05.");
    if (!this.#time.reportValidity()) return;
    go(changing({ time, line: undefined }));
    this.#pane.focus();
  }

  /**
   * A switch that the browser remembers. While it is on, the target has a class of its name.
   * @param {string} label @param {string} key @param {HTMLElement} target @param {boolean} usually
   */
  #setting(label, key, target, usually) {
    const name = `with-${label.toLowerCase()}`;
    const set = (/** @type {boolean} */ on) => (element.ariaPressed = `${target.classList.toggle(name, on)}`);
    const toggle = () => this.#pane.restyle(() => remembered.set(name, set(element.ariaPressed !== "true")));
    /** @type {HTMLButtonElement} */
    const element = button({ title: `${label} (${key})` }, toggle, label);
    set((remembered.get(name) ?? `${usually}`) === "true");
    return element;
  }
}

/** Nothing, if there is nothing to choose. @param {(typeof CHOICE)[number]} name @param {string | undefined} chosen @param {Stream[]} streams */
function menu(name, chosen, streams) {
  // A pod or a bar of the timeline says more than either of these.
  const own = name === "index" || name === "stream" ? [] : streams.map((stream) => `${stream[name] ?? ""}`);
  const values = new Set(own.filter(Boolean));
  if (values.size < 2 && !chosen) return undefined;
  const label = (/** @type {string} */ value) => {
    if (name === "stream") return sourcesOf(streams).get(value)?.name ?? value;
    if (name === "pod" && !own.includes(value)) return streams.find((stream) => stream.podUID === value)?.pod ?? value;
    return ["attempt", "index", "restart"].includes(name) ? `${name} ${value}` : value;
  };
  const options = [...(chosen ? values.add(chosen) : values)]
    .sort(byName)
    .map((value) => el("option", { value, "data-name": value }, label(value)));
  const attributes = { name, "data-name": name, "aria-label": name, class: chosen && "chosen" };
  return el("select", attributes, el("option", { value: "" }, `Any ${name}`), ...options);
}
