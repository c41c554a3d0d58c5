// A table of runs.

import { addressOf, href } from "./address.js";
import { el } from "./dom.js";
import { moment, number } from "./format.js";
import { doubts, staleSince, stateBadge, took } from "./state.js";

/** @typedef {import("./api.js").Run} Run */
/** @typedef {import("./api.js").Runs} Runs */
/** @typedef {[heading: string, className: string, cell: (run: Run, runs: Runs) => import("./dom.js").Child[]]} Column */

/** @type {Column[]} */
const COLUMNS = [
  [
    "Run",
    "what",
    (run) => [
      el("a", { href: href(addressOf(run)), class: "name" }, run.name),
      el("small", {}, `${run.kind} in ${run.namespace}`),
    ],
  ],
  ["State", "state", (run, runs) => [stateBadge(run, staleSince(run, runs) !== undefined)]],
  ["What went wrong", "trouble", (run) => [...trouble(run), ...doubts(run.totals)]],
  ["Created", "when", (run) => [moment(run.created)]],
  ["Took", "figure", (run, runs) => [staleSince(run, runs) === undefined && took(run, runs.now)]],
  ["Lines", "figure", (run) => [number(run.totals.lines)]],
];

/** A run's own page starts with its latest failure, so this says which one it names. @param {Run} run */
function trouble({ stuck, firstFailure: first, class: failureClass, attempts }) {
  if (stuck) return [el("p", { title: stuck.message }, stuck.message)];
  if (!first) return failureClass ? [el("p", {}, failureClass), el("small", {}, "no container failed")] : [];
  const cause = first.cause ?? first.reason ?? (first.exitCode === null ? "Failed" : `Exit ${first.exitCode}`);
  const tried = attempts > 1 && `the first failure, in attempt ${first.attempt}; ${attempts} attempts in all`;
  const details = [first.pod, first.node && `on ${first.node}`, tried].filter(Boolean).join(" · ");
  return [
    el("p", {}, cause, first.class && first.class !== cause && el("span", { class: "faint" }, ` (${first.class})`)),
    el("small", {}, details),
  ];
}

/** @param {Runs} runs */
export function runTable(runs) {
  const headings = COLUMNS.map(([heading, className]) => el("th", { class: className, scope: "col" }, heading));
  const row = (/** @type {Run} */ run) =>
    el(
      "tr",
      { "data-name": run.uid },
      ...COLUMNS.map(([, className, cell]) => el("td", { class: className }, ...cell(run, runs))),
    );
  return el("table", {}, el("thead", {}, el("tr", {}, ...headings)), el("tbody", {}, ...runs.items.map(row)));
}
