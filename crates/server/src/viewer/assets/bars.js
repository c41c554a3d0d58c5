// Draws the timeline's bars: one for a pod, or one for many that fared alike.

import { choosing, href } from "./address.js";
import { isChosen } from "./choice.js";
import { el } from "./dom.js";
import { attemptName, clock, count } from "./format.js";
import { gapText, isRoutine } from "./gaps.js";
import { spanning } from "./lanes.js";

/** @typedef {import("./lanes.js").Bar} Bar */
/** @typedef {import("./lanes.js").Period} Period */

/** @param {Period} inner @param {Period} outer */
export function placed(inner, outer) {
  const share = (/** @type {number} */ time) =>
    Math.min(1, Math.max(0, (time - outer.from) / (outer.to - outer.from || 1)));
  return { "--from": share(inner.from), "--length": share(inner.to) - share(inner.from) };
}

export class Bars {
  #whole;
  #choice;
  #firsts;
  #victims;
  #suspects;
  #inconsistencies;
  #namesakes;

  /**
   * @param {import("./api.js").Overview} overview @param {import("./api.js").Why | undefined} why
   * @param {import("./address.js").Address} choice @param {Period} whole
   */
  constructor({ run, pods }, why, choice, whole) {
    const tries = why?.attempts ?? [];
    this.#whole = whole;
    this.#choice = choice;
    this.#firsts = new Set(tries.map((tried) => tried.firstFailure?.podUID));
    this.#victims = new Set(tries.flatMap((tried) => tried.consequences.map((failure) => failure.podUID)));
    this.#suspects = new Set(run.stuck?.pods.slice(0, 1));
    this.#inconsistencies = Map.groupBy(run.inconsistencies, (found) => found.podUID);
    this.#namesakes = Map.groupBy(pods, (pod) => `${pod.name} ${pod.attempt}`);
  }

  /** @param {Bar} bar */
  stateOf({ pod, streams }) {
    if (this.#firsts.has(pod.uid)) return "first";
    if (this.#victims.has(pod.uid)) return "victim";
    if (pod.troubled && pod.phase !== "Running") return "failed";
    if (streams.some((stream) => stream.state === "Live")) return "running";
    if (pod.troubled) return "failed";
    return pod.phase === "Succeeded" ? "succeeded" : "idle";
  }

  /** Bars that agree in this can be drawn as one. @param {Bar} bar */
  looksOf(bar) {
    return `${bar.pod.attempt} ${this.#classesOf(bar)} ${hasLoss(bar)}`;
  }

  /** Whether a reader is looking for it. @param {Bar} bar */
  isCulprit({ pod }) {
    return this.#firsts.has(pod.uid) || (this.#suspects.has(pod.name) && !pod.deleted);
  }

  /** @param {Bar} bar */
  #classesOf(bar) {
    const { pod, streams } = bar;
    const own = streams.length ? streams : [{ ...pod, pod: pod.name, podUID: pod.uid }];
    const isShown = own.some((stream) => isChosen(stream, this.#choice));
    return ["pod", this.stateOf(bar), this.#inconsistencies.has(pod.uid) && "odd", !isShown && "unchosen"]
      .filter(Boolean)
      .join(" ");
  }

  /** @param {Bar} bar */
  one(bar) {
    const { pod, streams } = bar;
    const state = this.stateOf(bar);
    const between = (/** @type {string} */ kind, /** @type {string | null} */ from, /** @type {string | null} */ to) =>
      el("i", {
        class: kind,
        ...placed({ from: from ? Date.parse(from) : bar.from, to: to ? Date.parse(to) : bar.to }, bar),
      });
    const main = streams.filter((stream) => stream.main);
    const outputs = main.map(
      ({ firstOutput, lastOutput }) => firstOutput && between("output", firstOutput, lastOutput),
    );
    const restarts = main.slice(0, -1).map(({ ended }) => ended && between("restart", ended, ended));
    const gaps = streams.flatMap((stream) => stream.gaps);
    const gapMarks = gaps.map((gap) => between(isRoutine(gap) ? "gap routine" : "gap", gap.after, gap.before));
    const exit = ["first", "failed"].includes(state) && streams.findLast((stream) => stream.exitCode && stream.main);
    const caption = exit ? (exit.exitReason === "OOMKilled" ? exit.exitReason : `exit ${exit.exitCode}`) : pod.reason;
    const title = [
      `${pod.name || "A pod"}, ${attemptName(pod)}${state === "first" ? ", failed first" : ""}`,
      [pod.phase, pod.reason, pod.node && `on ${pod.node}`, `${clock(bar.from)} to ${clock(bar.to)}`]
        .filter(Boolean)
        .join(" · "),
      ...streams.slice(-8).map(streamText),
      ...gaps.slice(0, 8).map(gapText),
      ...[...(this.#inconsistencies.get(pod.uid) ?? []), ...pod.events].map(
        ({ reason, message }) => `${reason}: ${message}`,
      ),
    ].join("\n");
    const isUnique = this.#namesakes.get(`${pod.name} ${pod.attempt}`)?.length === 1;
    const choice = !bar.isSeen
      ? { stream: streams[0].id }
      : isUnique
        ? { pod: pod.name, attempt: pod.attempt }
        : { pod: pod.uid };
    const classes = `${this.#classesOf(bar)}${this.isCulprit(bar) ? " culprit" : ""}`;
    const marks = [...outputs, ...restarts, ...gapMarks, caption && el("span", {}, caption)];
    return el("a", this.#attributes(pod.uid, classes, title, choice, bar), ...marks);
  }

  /** @param {Bar[]} bars They look alike. */
  many(bars) {
    const [{ step, attempt, role }, period] = [bars[0].pod, spanning(bars)];
    const title = `${count(bars.length, "pod")} of attempt ${attempt}, ${clock(period.from)} to ${clock(period.to)}`;
    const attributes = this.#attributes(
      this.looksOf(bars[0]),
      this.#classesOf(bars[0]),
      title,
      { step, attempt, role },
      period,
    );
    const all = placed(period, period);
    return el(
      "a",
      attributes,
      el("i", { class: "output", ...all }),
      hasLoss(bars[0]) && el("i", { class: "gap", "--from": 0, "--length": 0 }),
      el("span", {}, count(bars.length, "pod")),
    );
  }

  /** @param {string} name @param {string} classes @param {string} title @param {import("./address.js").Wish} choice @param {Period} period */
  #attributes(name, classes, title, choice, period) {
    const link = { href: href(choosing(choice)), "data-name": name, tabindex: -1, draggable: "false" };
    return { class: classes, ...link, title, "aria-label": title, ...placed(period, this.#whole) };
  }
}

/** @param {Bar} bar */
const hasLoss = ({ streams }) => streams.some((stream) => !stream.gaps.every(isRoutine));

/** @param {import("./api.js").Stream} stream */
function streamText({ container, restart, lines, exitCode, exitReason, state }) {
  const end = exitCode === null ? state : `exit ${exitCode} ${exitReason ?? ""}`.trim();
  return `${container}${restart ? `, restart ${restart}` : ""}: ${count(lines, "line")}, ${end}`;
}
