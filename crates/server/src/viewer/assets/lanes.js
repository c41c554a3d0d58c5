// Lays a run out for the timeline: a section for each step, a lane for each place in the job, a bar for each pod.

import { slotName } from "./format.js";
import { knownUntil } from "./state.js";

/** @typedef {import("./api.js").Stream} Stream */
/** @typedef {import("./api.js").Pod} Pod */
/** @typedef {{from: number, to: number}} Period In milliseconds. */
/** @typedef {Period & {pod: Pod, streams: Stream[], isSeen: boolean}} Bar */
/** @typedef {{name: string, bars: Bar[]}} Lane */
/** @typedef {Period & {attempt: number}} Attempt */
/** @typedef {{step: string | null, attempts: Attempt[], lanes: Lane[]}} Section */

const NAMES = new Intl.Collator("en", { numeric: true });
/** @param {string} a @param {string} b */
export const byName = (a, b) => NAMES.compare(a, b);

/** @param {(string | number | null | undefined | false)[]} times @returns {number[]} */
const parsed = (times) => times.flatMap((time) => (time ? [new Date(time).getTime()] : []));

/** @param {Period[]} periods @returns {Period} */
export const spanning = (periods) =>
  periods.reduce((a, b) => ({ from: Math.min(a.from, b.from), to: Math.max(a.to, b.to) }), {
    from: Infinity,
    to: -Infinity,
  });

/** @param {import("./api.js").Overview} overview @returns {Period & {sections: Section[]}} */
export function layOut(overview) {
  const [{ run, pods, streams }, now] = [overview, knownUntil(overview)];
  const streamsOf = Map.groupBy(streams, (stream) => stream.podUID || stream.id);
  const seen = new Set(pods.map((pod) => pod.uid));
  const unseen = [...streamsOf].flatMap(([uid, [stream]]) => (seen.has(uid) ? [] : [unseenPod(uid, stream)]));
  const bars = [...pods, ...unseen].map((pod) => {
    const own = streamsOf.get(pod.uid) ?? [];
    const waits = !pod.deleted && ["Pending", "Running"].includes(pod.phase) && (run.ended ?? now);
    const goesOn = own.some((stream) => stream.state === "Live") ? now : waits;
    const ofStreams = own.flatMap((stream) => [stream.started, stream.ended, stream.firstOutput, stream.lastOutput]);
    const ofGaps = own.flatMap((stream) => stream.gaps).flatMap((gap) => [gap.after, gap.before]);
    const whileWaiting = ofStreams.some(Boolean) ? [] : pod.events.map((event) => event.time);
    const known = parsed([pod.created, goesOn, ...ofStreams, ...whileWaiting]);
    const times = [known, parsed(ofGaps), parsed([run.created ?? now])].find((times) => times.length) ?? [];
    return {
      pod,
      streams: own,
      isSeen: seen.has(pod.uid),
      ...spanning(times.map((time) => ({ from: time, to: time }))),
    };
  });
  bars.sort((a, b) => a.pod.attempt - b.pod.attempt || a.from - b.from);
  const sections = [...Map.groupBy(bars, (bar) => bar.pod.step)].map(([step, bars]) => section(step, bars));
  sections.sort((a, b) => spanning(a.attempts).from - spanning(b.attempts).from);
  const { from, to } = spanning(bars);
  return { from, to: Math.max(to, from + 1000), sections };
}

/** @param {string} uid @param {Stream} stream @returns {Pod} */
function unseenPod(uid, stream) {
  const unknown = { node: null, created: null, reason: null, events: [] };
  return { ...stream, ...unknown, name: stream.pod, uid, phase: "Never seen", deleted: true, troubled: false };
}

/** @param {string | null} step @param {Bar[]} bars @returns {Section} */
function section(step, bars) {
  const attempts = [...Map.groupBy(bars, (bar) => bar.pod.attempt)].map(([attempt, bars]) => ({
    attempt,
    ...spanning(bars),
  }));
  const slots = [...Map.groupBy(bars, (bar) => slotName(bar.pod))].sort(([a], [b]) => byName(a, b));
  return { step, attempts, lanes: slots.flatMap(([slot, bars]) => lanes(slot, bars)) };
}

/** Pods that took each other's place share a lane. @param {string} slot @param {Bar[]} bars @returns {Lane[]} */
function lanes(slot, bars) {
  // A pod's creation is known only to the second.
  const rows = packed(bars, (last, bar) => last.to <= bar.from + 1000 && last.from < bar.from);
  return rows.map((bars) => ({ name: slot || (bars.length > 1 ? "pods" : bars[0].pod.name) || "pod", bars }));
}

/**
 * Puts each item in the first row that has room for it.
 * @template Item @param {Item[]} items @param {(last: Item, next: Item) => boolean} fitsAfter @returns {Item[][]}
 */
export function packed(items, fitsAfter) {
  /** @type {Item[][]} */
  const rows = [];
  for (const item of items) {
    const free = rows.find((row) => fitsAfter(row[row.length - 1], item));
    if (free) free.push(item);
    else rows.push([item]);
  }
  return rows;
}

const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

/** Round times, by the browser's zone. @param {Period} period @param {number} most */
export function ticks({ from, to }, most) {
  const least = (to - from) / 1000 / Math.max(1, most);
  const step = 1000 * (TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / 86400) * 86400);
  const zone = new Date(from).getTimezoneOffset() * 60000;
  const first = Math.ceil((from - zone) / step) * step + zone;
  return {
    step,
    times: Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, index) => first + index * step),
  };
}
