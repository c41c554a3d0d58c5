// Says in words where output may be missing, and why some streams show no line.

import { choosing, href } from "./address.js";
import { isChosen, podName } from "./choice.js";
import { el, showDialog } from "./dom.js";
import { attemptName, count, moment } from "./format.js";

/** @typedef {import("./api.js").Gap} Gap */
/** @typedef {import("./api.js").Stream} Stream */

const MAX_LISTED = 200;

/** @type {Record<string, string | undefined>} */
const CAUSES = {
  Rotated: "the node rotated the log before it was read",
  LogRemoved: "the log was removed before it was read",
  PodNotSeen: "the pod came and went before the operator saw it",
  BufferFull: "the operator had no room for these lines",
  SourceChanged: "the node no longer served the line that was read last",
  SizeLimit: "these lines were dropped to keep the run within its size limit",
  StoreFull: "these lines were dropped to keep the store from filling",
  Suspended: "collecting was suspended",
  StartUnconfirmed: "nothing shows that the first stored line was the first printed",
  EndUnconfirmed: "the log was gone before a last read could confirm its end",
};

/** Nothing suggests a loss, though nothing rules one out. @param {Gap} gap */
export const isRoutine = ({ reason }) => reason.endsWith("Unconfirmed");

/** @param {Gap} gap */
const causeOf = ({ reason }) => `${CAUSES[reason] ?? "this release does not know why"} (${reason})`;

/** @param {Gap} gap */
export function gapText(gap) {
  const times = [gap.after && `after ${moment(gap.after)}`, gap.before && `before ${moment(gap.before)}`].filter(
    Boolean,
  );
  return `Output may be missing${times.length ? ` ${times.join(" and ")}` : ""}: ${causeOf(gap)}.`;
}

/** @param {Stream[]} streams */
export function showGaps(streams) {
  const all = streams.flatMap((stream) => stream.gaps.map((gap) => ({ stream, gap })));
  all.sort((a, b) => Number(isRoutine(a.gap)) - Number(isRoutine(b.gap)));
  const items = all.slice(0, MAX_LISTED).map(({ stream, gap }) => {
    const place = choosing({ stream: stream.id, time: gap.before ?? gap.after, search: undefined });
    const name = `${podName(stream)}${stream.container && `/${stream.container}`}, ${attemptName(stream)}`;
    return el("li", {}, el("a", { href: href(place) }, name), el("p", {}, gapText(gap)));
  });
  const more =
    all.length > MAX_LISTED && el("p", { class: "faint" }, `${count(all.length - MAX_LISTED, "more gap")} follow.`);
  showDialog("Gaps", el("ul", { class: "entries" }, ...items), more);
}

/** A stream without lines has no row to show its gap on. @param {Stream[]} streams */
export function lossText(streams) {
  const lost = streams.filter((stream) => !stream.lines && stream.gaps.length);
  const [first] = lost.toSorted((a, b) => Number(a.gaps.every(isRoutine)) - Number(b.gaps.every(isRoutine)));
  if (!first) return "";
  const others = lost.length > 1 ? ` The same holds for ${count(lost.length - 1, "other stream")}.` : "";
  const gap = first.gaps.find((gap) => !isRoutine(gap)) ?? first.gaps[0];
  return `The output of ${podName(first)} may be lost, as no line of it is stored: ${causeOf(gap)}.${others}`;
}

/** Why the chosen streams have no line. @param {import("./api.js").Overview} overview @param {import("./address.js").Address} choice */
export function absenceText({ run, pods, streams }, choice) {
  const chosen = streams.filter((stream) => isChosen(stream, choice));
  if (chosen.some((stream) => stream.state === "Live")) return "Nothing has been printed yet.";
  if (chosen.length) {
    if (chosen.every((stream) => stream.state === "NeverStarted")) return "No container started, so there is no log.";
    return lossText(chosen) || "Nothing was printed.";
  }
  const pod = pods.findLast((pod) => [pod.name, pod.uid].includes(choice.pod ?? ""));
  if (pod && !streams.some((stream) => stream.podUID === pod.uid)) {
    return `No log of ${pod.name} is stored. It was last seen as ${pod.phase}${pod.reason ? ` (${pod.reason})` : ""}.`;
  }
  const words = Object.entries(choice).map(([name, value]) => `${name} ${value}`);
  if (words.length) return `This run has no stream with ${words.join(" and ")}. Press Esc to see all.`;
  return run.outcome === "Active" ? "No container has started yet." : "No log of this run is stored.";
}
