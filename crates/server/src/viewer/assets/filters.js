// The controls that choose runs, and what they ask of the server.

import { current, FILTERS, go, placeOf } from "./address.js";
import { button, el, update } from "./dom.js";

/** @typedef {import("./address.js").Address} Address */

const TYPING_PAUSE = 200;
/** @type {Record<string, import("./api.js").Query | undefined>} */
const STATES = {
  troubled: { failed: true, stuck: true },
  failed: { failed: true },
  stuck: { stuck: true },
  active: { active: true },
  retried: { active: true, withFailure: true },
  succeeded: { succeeded: true },
};

/** @param {Address} address */
export const isFiltered = (address) => FILTERS.some((name) => address[name]);

/** A day starts at midnight in the browser's zone. @param {string | undefined} text @param {number} days To add to a day. */
function timeOf(text, days) {
  if (!text || !/^\d{4}-\d\d-\d\d$/.test(text)) return text;
  const date = new Date(`${text}T00:00`);
  date.setDate(date.getDate() + days);
  return date.toJSON() ?? text;
}

/** @param {Address} address @returns {import("./api.js").Query} */
export function runQuery(address) {
  const { name, state, node, label, since, until, series } = address;
  if (state && !Object.hasOwn(STATES, state))
    throw new Error(`There is no state ${state}; there are ${Object.keys(STATES).join(", ")}.`);
  const times = { sinceTime: timeOf(since, 0), untilTime: timeOf(until, 1) };
  const conditions = { words: name, class: address.class, node, labelSelector: label, series, ...times };
  return { ...placeOf(address), run: undefined, ...STATES[state ?? ""], ...conditions };
}

/** @param {string} name @param {string} label @param {string} [type] */
const input = (name, label, type = "search") =>
  el("input", { name, type, placeholder: label, "aria-label": label, spellcheck: "false", autocapitalize: "off" });

/** @param {string} any @param {[value: string, text: string][]} options */
const optionsOf = (any, options) => [["", any], ...options].map(([value, text]) => el("option", { value }, text));

export class Filters {
  #classes = el("select", { name: "class", "aria-label": "Class" }, ...optionsOf("Any class", []));
  /** @type {string[]} */
  #offered = [];
  #series = el("span");
  element = el(
    "form",
    { class: "filters" },
    input("name", "Name or cause  /"),
    el(
      "select",
      { name: "state", "aria-label": "State" },
      ...optionsOf("Any state", [
        ["troubled", "Failed or stuck"],
        ["failed", "Failed"],
        ["stuck", "Stuck"],
        ["active", "Active"],
        ["retried", "Retried, still active"],
        ["succeeded", "Succeeded"],
      ]),
    ),
    this.#classes,
    input("namespace", "Namespace"),
    input("node", "Node"),
    input("label", "Label (team=nlp)"),
    el("span", { class: "dates" }, "From", input("since", "From", "date"), "to", input("until", "To", "date")),
    this.#series,
  );

  /** @param {(address: Address, isEntered: boolean) => void} changed `isEntered` if Enter was pressed in the name. */
  constructor(changed) {
    let timer = 0;
    const report = (isEntered = false) => {
      clearTimeout(timer);
      const values = Object.fromEntries(this.#fields().map(({ name, value }) => [name, value.trim()]));
      const address = current();
      const isElsewhere = values.namespace !== (address.namespace ?? "");
      changed({ ...address, ...(isElsewhere && { namespaceUID: undefined }), ...values }, isEntered);
    };
    this.element.addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && report());
    this.element.addEventListener("input", ({ target }) => {
      if (target instanceof HTMLSelectElement) return;
      clearTimeout(timer);
      timer = setTimeout(() => this.element.isConnected && report(), TYPING_PAUSE);
    });
    this.element.addEventListener("keydown", ({ key, target }) => {
      if (key === "Enter" && target instanceof HTMLInputElement) report(target.name === "name");
    });
    this.element.addEventListener("submit", (event) => event.preventDefault());
  }

  #fields() {
    return /** @type {(HTMLInputElement | HTMLSelectElement)[]} */ ([...this.element.querySelectorAll("[name]")]);
  }

  /** @param {Address} address */
  show(address) {
    this.offer(this.#offered);
    for (const field of this.#fields()) field.value = address[/** @type {"name"} */ (field.name)] ?? "";
    const leave = () => go({ ...current(), series: undefined });
    update(this.#series, address.series && button({ "aria-pressed": "true" }, leave, `Series ${address.series} ×`));
  }

  /** @param {string[]} classes */
  offer(classes) {
    const chosen = current().class;
    this.#offered = [...new Set([...classes, ...(chosen ? [chosen] : [])])];
    update(
      this.#classes,
      ...optionsOf(
        "Any class",
        this.#offered.map((name) => [name, name]),
      ),
    );
    if (this.#classes.value !== (chosen ?? "")) this.#classes.value = chosen ?? "";
  }
}
