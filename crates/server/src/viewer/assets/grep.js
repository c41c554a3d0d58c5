// Searches the logs of many runs, newest first.

import { addressOf, href } from "./address.js";
import { ask, messageOf, Refusal } from "./api.js";
import { el, fill, problems } from "./dom.js";
import { count, moment, number } from "./format.js";
import { drawText } from "./row.js";
import { doubts, staleSince, stateBadge } from "./state.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {{count: number, rows: import("./api.js").Row[], errors: string[]}} Found */

export const MAX_RUNS = 2000;
const SHOWN_ROWS = 3;

/** @param {HTMLElement} element @param {import("./api.js").Runs} runs @param {Address} address @param {AbortSignal} signal */
export async function searchRuns(element, runs, address, signal) {
  const isCut = runs.items.splice(MAX_RUNS).length > 0;
  const progress = el("p", { class: "progress", role: "status" });
  const results = el("section", { class: "found" }, progress, ...problems(runs.errors));
  fill(element, results);
  const view = { search: address.search, regex: address.regex };
  let [matches, matched, incomplete] = [0, 0, 0];
  const summary = () =>
    `${count(matches, "match", "matches")} in ${number(matched)} of ${count(runs.items.length, "run")}`;
  for (const [index, run] of runs.items.entries()) {
    fill(progress, `${summary()} so far. Searching run ${number(index + 1)}…`);
    const found = await searchRun({ ...addressOf(run), ...view }, signal);
    [matches, matched] = [matches + found.count, matched + Number(found.count > 0)];
    incomplete += Number(run.totals.gaps > 0 || found.errors.length > 0);
    if (!found.count && !found.errors.length) continue;
    const link = (/** @type {string | undefined} */ line) => href({ ...addressOf(run), ...view, line });
    const title = [
      el("a", { href: link(undefined), class: "name" }, run.name),
      stateBadge(run, staleSince(run, runs) !== undefined),
      ...doubts(run.totals),
      el("small", {}, `${run.namespace} · ${moment(run.created)} · ${count(found.count, "match", "matches")}`),
    ];
    const rows = found.rows.map((row) =>
      el("div", { class: "line" }, el("a", { href: link(row.id) }, moment(row.time)), ...drawText(row, true)),
    );
    results.append(el("article", {}, el("h3", {}, ...title), ...rows, ...problems(found.errors)));
  }
  const limits = [
    isCut && `Only the newest ${number(MAX_RUNS)} runs were searched; the filters choose others.`,
    incomplete > 0 && `Output may be missing from ${count(incomplete, "run")}.`,
  ];
  fill(progress, [`${summary()}.`, ...limits].filter(Boolean).join(" "));
}

/** @param {Address} address @param {AbortSignal} signal @returns {Promise<Found>} */
async function searchRun(address, signal) {
  /** @type {Found} */
  const found = { count: 0, rows: [], errors: [] };
  try {
    /** @type {import("./api.js").Count | undefined} */
    let step;
    while (!step?.atEnd) {
      step = await ask("count", { ...address, regex: !!address.regex, filter: true, key: step?.to }, signal);
      found.count += step.count;
      found.rows = [...found.rows, ...step.first].slice(0, SHOWN_ROWS);
      found.errors = [...new Set([...found.errors, ...step.errors])];
    }
  } catch (error) {
    // A pattern that one run refuses, all would.
    if (!(error instanceof Refusal) || error.reason === "BadRequest") throw error;
    found.errors.push(`It could not be searched: ${messageOf(error)}`);
  }
  return found;
}
