// What state a run is in, and how far that can be trusted.

import { button, caveat, el } from "./dom.js";
import { count, duration, moment } from "./format.js";

/** @typedef {import("./api.js").Overview} Overview */
/** @typedef {import("./api.js").Run} Run */

/** In milliseconds. After so long with nothing new, a store no longer shows that a run goes on. */
const STALE_AFTER = 30e3;

/** @param {Overview} overview */
export const isLive = ({ run, streams }) =>
  run.outcome === "Active" || streams.some((stream) => stream.state === "Live");

/** @param {(string | null)[]} times */
const latest = (times) => times.reduce((last, time) => Math.max(last, time ? Date.parse(time) : 0), 0);

/**
 * If nothing shows that an active run still goes on: when it was last heard of.
 * @param {Run} run @param {{basis: import("./api.js").Basis, now: string}} answer @param {(string | null)[]} [events]
 */
export function staleSince(run, { basis, now }, events = []) {
  const last = latest([run.created, run.lastOutput, ...events]);
  const isUnwatched = run.released || (basis === "store" && Date.parse(now) - last > STALE_AFTER);
  return run.outcome === "Active" && isUnwatched ? last : undefined;
}

/** @param {Overview} overview */
export function lastHeardOf(overview) {
  const ofStreams = overview.streams.flatMap((stream) => [stream.started, stream.ended]);
  return staleSince(overview.run, overview, [...ofStreams, ...overview.pods.map((pod) => pod.created)]);
}

/** Where the timeline ends. A stuck run's silence belongs in it. @param {Overview} overview */
export const knownUntil = (overview) =>
  (overview.run.stuck ? undefined : lastHeardOf(overview)) ?? Date.parse(overview.now);

/** @param {Overview} overview */
export function staleNotice(overview) {
  const since = lastHeardOf(overview);
  if (since === undefined) return undefined;
  const cause = overview.run.released
    ? "It is no longer collected"
    : "This page reads the store and cannot ask the cluster. The job may be quiet, or its operator may have stopped";
  const ago = duration(Date.parse(overview.now) - since);
  return caveat(
    `Nothing newer than ${moment(since)} is stored of this run, which was ${ago} ago. ${cause}, so it may have ended since.`,
  );
}

/** @param {Run} run @param {boolean} isStale */
export function stateBadge({ outcome, stuck }, isStale) {
  const state = stuck ? "Stuck" : outcome;
  return el(
    "span",
    { class: `badge ${isStale ? "stale" : state.toLowerCase()}` },
    isStale ? `${state} when last seen` : state,
  );
}

/** @param {Run} run @param {string} now */
export const took = ({ created, ended }, now) => created && duration(Date.parse(ended ?? now) - Date.parse(created));

/** @param {import("./api.js").Totals} totals @param {() => void} [showGaps] */
export function doubts({ gaps, inconsistencies }, showGaps) {
  const attributes = { class: "badge gap", title: "Output may be missing" };
  return [
    gaps > 0 &&
      (showGaps ? button(attributes, showGaps, count(gaps, "gap")) : el("span", attributes, count(gaps, "gap"))),
    inconsistencies > 0 &&
      el("span", { class: "badge odd" }, count(inconsistencies, "inconsistency", "inconsistencies")),
  ];
}

/** What stands beside a run's name. @param {Overview} overview @param {() => void} showGaps */
export function facts(overview, showGaps) {
  const [{ run }, isStale] = [overview, lastHeardOf(overview) !== undefined];
  const words = [run.kind, moment(run.created), !isStale && took(run, overview.now), count(run.totals.pods, "pod")];
  return [
    stateBadge(run, isStale),
    ...doubts(run.totals, showGaps),
    el("span", { class: "faint", "data-name": "words" }, words.filter(Boolean).join(" · ")),
  ];
}
