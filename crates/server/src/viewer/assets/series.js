// The other runs of a run's series, and what differs from the last good one.

import { addressOf, href } from "./address.js";
import { ask, messageOf } from "./api.js";
import { button, caveat, el, fill, problems, showDialog } from "./dom.js";
import { count, duration, moment, number } from "./format.js";

/** @typedef {import("./api.js").Comparison} Comparison */
/** @typedef {import("./api.js").Run} Run */

const SHOWN_RUNS = 12;
/** Runs that were created in the same second as this one are looked at too. */
const CANDIDATES = 100;
const MAX_ENTRIES = 200;

/** Nothing, if the run has no others. @param {Run} run @param {AbortSignal} signal @returns {Promise<import("./dom.js").Child[]>} */
export async function seriesControls(run, signal) {
  const series = { namespace: run.namespace, namespaceUID: run.namespaceUID, series: run.series };
  const { items } = await ask("runs", { ...series, limit: SHOWN_RUNS }, signal);
  if (items.length < 2) return [];
  const mark = (/** @type {Run} */ other) => {
    const title = `${other.name}, ${moment(other.created)}: ${other.outcome}`;
    const attributes = {
      href: href(addressOf(other)),
      title,
      "aria-label": title,
      "aria-current": other.uid === run.uid && "page",
    };
    return el("a", { class: other.outcome.toLowerCase(), ...attributes });
  };
  return [
    el("span", { class: "history" }, ...items.toReversed().map(mark)),
    el("a", { href: href(series), title: run.series }, "History"),
    button({ class: "compare" }, () => compare(run, series, signal), "Compare with the last good run"),
  ];
}

/** @param {Run} run @param {import("./api.js").Query} series @param {AbortSignal} signal */
async function compare(run, series, signal) {
  const body = showDialog("What differs from the last good run", el("p", { class: "faint" }, "Reading both runs…"));
  try {
    const created = Date.parse(run.created ?? "");
    const untilTime = new Date(created + 1000).toJSON() ?? undefined;
    const { items } = await ask("runs", { ...series, succeeded: true, untilTime, limit: CANDIDATES }, signal);
    const other = items.find((other) => other.uid !== run.uid && !(Date.parse(other.created ?? "") > created));
    if (!other) return fill(body, el("p", {}, `No stored run of ${run.series} succeeded before this one.`));
    const pair = { ...addressOf(run), other: other.uid, otherCollection: other.collection };
    fill(body, ...drawComparison(await ask("comparison", pair, signal)));
  } catch (error) {
    fill(body, ...problems([messageOf(error)]));
  }
}

/** @param {"new" | "gone" | "changed"} kind @param {...import("./dom.js").Child} children */
const entry = (kind, ...children) => el("li", { class: kind }, ...children);

/** @param {Comparison} comparison */
function drawComparison({ run, other, images, newNodes, goneNodes, steps, newLines, goneLines, allLines, errors }) {
  const imageNames = (/** @type {import("./api.js").Image[]} */ all) =>
    all
      .map(({ image, digest }) => (digest && !image.includes(digest) ? `${image} (${digest.slice(0, 19)})` : image))
      .join(", ");
  const time = (/** @type {number | null} */ seconds) =>
    seconds === null ? "did not finish" : duration(1000 * seconds);
  const line = (
    /** @type {"new" | "gone"} */ kind,
    /** @type {Run} */ of,
    /** @type {import("./api.js").LineKind} */ line,
  ) => {
    const place = href({ ...addressOf(of), pod: line.pod, container: line.container, time: line.time });
    return entry(
      kind,
      el("a", { href: place }, line.text),
      line.count > 1 && el("span", { class: "faint" }, ` (${number(line.count)} times)`),
    );
  };
  /** @type {[string, HTMLElement[]][]} */
  const parts = [
    [
      "Images",
      images.flatMap((it) => [
        entry("gone", `${it.container}: ${imageNames(it.other)}`),
        entry("new", `${it.container}: ${imageNames(it.run)}`),
      ]),
    ],
    [
      "Nodes",
      [
        ...(goneNodes.length ? [entry("gone", goneNodes.join(", "))] : []),
        ...(newNodes.length ? [entry("new", newNodes.join(", "))] : []),
      ],
    ],
    ["Steps", steps.map((it) => entry("changed", `${it.step}: ${time(it.otherSeconds)} → ${time(it.runSeconds)}`))],
    ["Kinds of line that are new", newLines.map((it) => line("new", run, it))],
    ["Kinds of line that are gone", goneLines.map((it) => line("gone", other, it))],
  ];
  const sections = parts.flatMap(([title, entries]) => {
    // Errors come last in a log, so it is the middle that is left out.
    const omitted = entries.splice(MAX_ENTRIES / 2, Math.max(0, entries.length - MAX_ENTRIES)).length;
    if (omitted) entries.splice(MAX_ENTRIES / 2, 0, entry("changed", `${count(omitted, "entry", "entries")} left out`));
    return entries.length ? [el("h2", {}, title), el("ul", { class: "difference" }, ...entries)] : [];
  });
  return [
    el(
      "p",
      {},
      "Compared with ",
      el("a", { href: href(addressOf(other)) }, other.name),
      `, created ${moment(other.created)}.`,
    ),
    ...problems(errors),
    ...(sections.length ? sections : [el("p", {}, "No image, node, step's duration or kind of line differs.")]),
    !allLines && caveat("Only a part of the logs was compared, so a kind of line may occur in the rest."),
    allLines &&
      run.totals.gaps + other.totals.gaps > 0 &&
      caveat("The logs have gaps, so a kind of line may have been printed but not stored."),
  ];
}
