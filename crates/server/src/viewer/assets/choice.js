// Which streams an address chooses, and what they are called.

import { slotName } from "./format.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./api.js").Stream} Stream */
/** @typedef {{stream: Stream, name: string, hue: number}} Source */

/** As the server's selector decides it. @param {Partial<Stream>} stream @param {Address} choice */
export function isChosen(stream, { step, attempt, role, index, pod, container, restart, stream: id }) {
  const allows = (/** @type {string | undefined} */ wanted, /** @type {unknown[]} */ ...own) =>
    wanted === undefined || own.some((value) => value !== null && `${value}` === wanted);
  return (
    allows(id, stream.id) &&
    allows(step, stream.step, ...(stream.stepPath ?? [])) &&
    allows(attempt, stream.attempt) &&
    allows(role?.toLowerCase(), stream.role?.toLowerCase()) &&
    allows(index, stream.index) &&
    allows(pod, stream.pod, stream.podUID) &&
    allows(restart, stream.restart) &&
    (container === undefined || container.split(",").includes(stream.container ?? ""))
  );
}

/** Those whose lines the log shows. @param {Stream[]} streams @param {Address} address */
export function shownStreams(streams, address) {
  const chosen = streams.filter((stream) => isChosen(stream, address));
  const isUnfolded = address.executor || address.container || chosen.every((stream) => stream.folded);
  return chosen.filter((stream) => isUnfolded || !stream.folded);
}

/** @param {string} line As in an address. */
export const streamIdOf = (line) => line.split("-")[0];

/** @param {Stream} stream */
export const podName = (stream) => stream.pod || slotName(stream) || stream.step || "an unknown pod";

/** Names streams by their place in the job, with what else tells them apart. @param {Stream[]} streams */
export function sourcesOf(streams) {
  const several = (/** @type {(stream: Stream) => unknown} */ key) => new Set(streams.map(key)).size > 1;
  const steps = several((stream) => stream.step);
  const attempts = several(({ attempt, childAttempt }) => `${attempt} ${childAttempt ?? 0}`);
  /** @type {Map<string, number>} */
  const slots = new Map();
  /** @param {Stream} stream @returns {[string, Source]} */
  const source = (stream) => {
    const place =
      [(steps || !slotName(stream)) && stream.step, slotName(stream)].filter(Boolean).join(" ") || podName(stream);
    const tried = attempts ? ` #${stream.attempt}${stream.childAttempt ? `.${stream.childAttempt}` : ""}` : "";
    const container = stream.main || !stream.container ? "" : `/${stream.container}`;
    const name = `${place}${container}${tried}${stream.restart ? ` ↻${stream.restart}` : ""}`;
    const slot = slots.get(place) ?? slots.size;
    slots.set(place, slot);
    // The golden angle keeps neighbours apart, however many there are.
    return [stream.id, { stream, name, hue: (255 + slot * 137.5) % 360 }];
  };
  return new Map(streams.map(source));
}
