// Draws the run: its pods over time, attempt by attempt, with failures, gaps and inconsistencies marked.

import { choosing, href } from "./address.js";
import { Bars, placed } from "./bars.js";
import { button, el, update } from "./dom.js";
import { clock, day, duration, moment, number } from "./format.js";
import { layOut, packed, ticks } from "./lanes.js";

/** @typedef {import("./lanes.js").Lane} Lane */
/** @typedef {import("./lanes.js").Period} Period */
/** @typedef {import("./lanes.js").Section} Section */

/** In a step with more lanes, those that look alike are drawn as one, if there are enough of them. */
const [ROOMY_LANES, LEAST_ALIKE] = [8, 3];
/** In pixels: what a time on the axis takes, and a character of an attempt's name. */
const [TICK_WIDTH, CHARACTER_WIDTH] = [84, 8];
const LEGEND = [
  ["first", "failed first"],
  ["failed", "failed"],
  ["victim", "consequence"],
  ["succeeded", "succeeded"],
  ["running", "running"],
  ["gap", "gap"],
  ["odd", "inconsistent"],
];

export class Timeline {
  #chart = el("div", { class: "chart" });
  #axis = el("div", { class: "track" });
  #lanes = el("div", { class: "lanes" });
  element = el(
    "section",
    { class: "timeline", "aria-label": "Timeline" },
    el(
      "div",
      { class: "legend" },
      el("h2", {}, "Timeline"),
      ...LEGEND.map(([kind, text]) => el("span", {}, el("i", { class: kind }), text)),
    ),
    this.#chart,
  );
  #redraw = () => {};
  /** @type {Period} */
  #period = { from: 0, to: 0 };
  /** The groups of lanes that the reader has opened. @type {Set<string>} */
  #unfolded = new Set();
  /** The pod that was last scrolled to. @type {string | undefined} */
  #revealed;

  /** @param {(time: string) => void} [goTo] What a click on the axis does. */
  constructor(goTo) {
    this.#chart.append(el("div", { class: "axis" }, el("span", { class: "label" }), this.#axis), this.#lanes);
    this.#chart.addEventListener("keydown", (event) => this.#move(event));
    new ResizeObserver(() => requestAnimationFrame(this.#redraw)).observe(this.#axis);
    if (!goTo) return;
    const timeAt = (/** @type {MouseEvent} */ { clientX }) => {
      const [{ left, width }, { from, to }] = [this.#axis.getBoundingClientRect(), this.#period];
      return new Date(from + ((to - from) * (clientX - left)) / width).toJSON();
    };
    this.#axis.classList.add("clickable");
    this.#axis.addEventListener("click", (event) => timeAt(event) && goTo(timeAt(event)));
    this.#axis.addEventListener("mousemove", (event) =>
      this.#axis.setAttribute("title", `Go to ${moment(timeAt(event))}`),
    );
  }

  /** @param {import("./api.js").Overview} overview @param {import("./api.js").Why | undefined} why @param {import("./address.js").Address} choice */
  draw(overview, why, choice) {
    this.#redraw = () => this.draw(overview, why, choice);
    const layout = layOut(overview);
    if (!layout.sections.length) return update(this.#lanes, el("p", { class: "empty" }, "No pod has been seen."));
    const [bars, width] = [new Bars(overview, why, choice, layout), this.#axis.clientWidth];
    this.#period = layout;
    update(this.#axis, ...axis(layout, width));
    update(
      this.#lanes,
      ...layout.sections.flatMap((section) => [
        ...attemptRows(section, layout, width),
        ...this.#laneRows(section, bars),
      ]),
    );
    const stops = [...this.#lanes.querySelectorAll("a")];
    (stops.find((link) => link === document.activeElement) ?? stops[0]).tabIndex = 0;
    const culprits = layout.sections
      .flatMap(({ lanes }) => lanes.flatMap((lane) => lane.bars))
      .filter((bar) => bars.isCulprit(bar));
    if (width) this.#reveal(culprits.sort((a, b) => b.to - a.to)[0]?.pod.uid);
  }

  /** @param {Section} section @param {Bars} bars */
  #laneRows({ step, lanes }, bars) {
    const drawn = (/** @type {Lane} */ { name, bars: own }) =>
      row(
        "lane",
        own[0].pod.uid,
        label(name),
        own.map((bar) => bars.one(bar)),
      );
    if (lanes.length <= ROOMY_LANES) return lanes.map(drawn);
    const looksOf = (/** @type {Lane} */ { bars: own }) =>
      own.some((bar) => bars.isCulprit(bar))
        ? own[0].pod.uid
        : [step, own[0].pod.role, ...new Set(own.map((bar) => bars.looksOf(bar)))].join();
    // The few that differ are what a reader looks for, so they come first.
    const groups = [...Map.groupBy(lanes, looksOf)].sort(([, a], [, b]) => a.length - b.length);
    return groups.flatMap(([looks, alike]) => {
      if (alike.length < LEAST_ALIKE) return alike.map(drawn);
      const isOpen = this.#unfolded.has(looks);
      const toggle = () => {
        this.#unfolded[isOpen ? "delete" : "add"](looks);
        this.#redraw();
      };
      const name = `${number(alike.length)} × ${alike[0].bars[0].pod.role ?? "pod"}`;
      const opener = button({ class: "label", "aria-expanded": `${isOpen}`, title: "Show each of them" }, toggle, name);
      const together = [
        ...Map.groupBy(
          alike.flatMap((lane) => lane.bars),
          (bar) => bars.looksOf(bar),
        ).values(),
      ];
      return [
        row(
          "lane group",
          looks,
          opener,
          together.map((own) => bars.many(own)),
        ),
        ...(isOpen ? alike.map(drawn) : []),
      ];
    });
  }

  /** Once for each new culprit, so that it does not fight the reader's own scrolling. @param {string | undefined} uid */
  #reveal(uid) {
    if (uid === this.#revealed) return;
    this.#revealed = uid;
    const bar = [...this.#lanes.querySelectorAll("a")].find((link) => link.dataset.name === uid);
    const [own, chart] = [bar?.getBoundingClientRect(), this.#chart.getBoundingClientRect()];
    if (own && (own.bottom > chart.bottom || own.top < chart.top + this.#axis.clientHeight)) {
      this.#chart.scrollTop += own.top - chart.top - chart.height / 2;
    }
  }

  /** The timeline's links are one stop for Tab, and the arrows move among them. @param {KeyboardEvent} event */
  #move(event) {
    const from = event.target;
    if (!(from instanceof HTMLAnchorElement) || !event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    const onwards = ["ArrowRight", "ArrowDown"].includes(event.key) ? "nextElementSibling" : "previousElementSibling";
    const distance = (/** @type {HTMLElement} */ link) => Math.abs(link.offsetLeft - from.offsetLeft);
    const nextRow = [...(from.closest(".lanes > *")?.[onwards]?.querySelectorAll("a") ?? [])];
    const to = ["ArrowLeft", "ArrowRight"].includes(event.key)
      ? from[onwards]
      : nextRow.sort((a, b) => distance(a) - distance(b))[0];
    if (!(to instanceof HTMLElement)) return;
    [from.tabIndex, to.tabIndex] = [-1, 0];
    to.focus();
  }
}

/** @param {string} name */
const label = (name) => el("span", { class: "label", title: name }, name);

/** @param {string} kind @param {string} name @param {HTMLElement} heading @param {HTMLElement[]} children */
const row = (kind, name, heading, children) =>
  el("div", { class: kind, "data-name": `${kind} ${name}` }, heading, el("div", { class: "track" }, ...children));

/** @param {Period} period @param {number} width */
function axis(period, width) {
  const { step, times } = ticks(period, width / TICK_WIDTH);
  const isMidnight = (/** @type {number} */ time) => clock(time) === "00:00:00";
  const text = (/** @type {number} */ time) =>
    step >= 86400e3 || isMidnight(time) ? day(time) : clock(time).slice(0, step >= 60e3 ? 5 : 8);
  return times.map((time) => el("span", placed({ from: time, to: time }, period), text(time)));
}

/** A short attempt keeps its number, on a row of its own if need be. @param {Section} section @param {Period} whole @param {number} width */
function attemptRows({ step, attempts }, whole, width) {
  const named = attempts.map(({ attempt, ...period }) => {
    const place = placed(period, whole);
    const [left, length] = [place["--from"] * width, place["--length"] * width];
    const name = [`attempt ${attempt}`].find((name) => name.length * CHARACTER_WIDTH <= length) ?? `#${attempt}`;
    const title = `attempt ${attempt}: ${duration(period.to - period.from)}`;
    const target = {
      href: href(choosing({ step, attempt })),
      "data-name": attempt,
      draggable: "false",
      tabindex: -1,
      title,
      "aria-label": title,
    };
    return {
      left,
      right: left + name.length * CHARACTER_WIDTH,
      link: el("a", { class: "attempt", ...target, ...place }, name),
    };
  });
  const rows = packed(named, (last, next) => last.right <= next.left);
  return rows.map((own, index) =>
    row(
      "attempts",
      `${step} ${index}`,
      label(index ? "" : (step ?? "")),
      own.map(({ link }) => link),
    ),
  );
}
