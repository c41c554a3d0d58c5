// Finds the lines that show a failure.

import { current, placeOf } from "./address.js";

/** @typedef {import("./api.js").Failure} Failure */
/** @typedef {import("./api.js").Stream} Stream */
/** @typedef {import("./api.js").Why} Why */

/** @param {Why} why */
export const lastFailure = (why) => why.attempts.findLast((tried) => tried.firstFailure)?.firstFailure ?? undefined;

/** @param {Failure} failure @param {Stream[]} streams */
function evidenceLine({ podUID, container, restart, record }, streams) {
  const stream = streams.find((it) => it.podUID === podUID && it.container === container && it.restart === restart);
  return stream && record !== null ? `${stream.id}-${record}` : undefined;
}

/** Its lines among everyone's, or if it has none, its pod's. @param {Failure} failure @param {import("./api.js").Overview} overview */
export function evidenceAddress(failure, { streams }) {
  const line = evidenceLine(failure, streams);
  return { ...placeOf(current()), ...(line ? { line } : { pod: failure.podUID || failure.pod }) };
}

/** The line of the latest failure of these streams, unless one of them goes on. @param {Stream[]} streams @param {Why} why */
export function evidenceAmong(streams, why) {
  if (streams.some((stream) => stream.main && stream.state === "Live")) return undefined;
  const restarts = new Set(streams.map(({ podUID, restart }) => `${podUID} ${restart}`));
  for (const tried of why.attempts.toReversed()) {
    const failures = [...(tried.firstFailure ? [tried.firstFailure] : []), ...tried.alsoFailed, ...tried.consequences];
    const isAmong = (/** @type {Failure} */ { podUID, restart }) => restarts.has(`${podUID} ${restart}`);
    const failure = failures.find(isAmong);
    if (failure) return evidenceLine(failure, streams);
  }
  return undefined;
}
