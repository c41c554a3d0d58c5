// Shows what `why` says, and the run's inconsistencies.

import { href } from "./address.js";
import { caveat, el, problems, update } from "./dom.js";
import { evidenceAddress } from "./failures.js";
import { attemptName, clock, count, number } from "./format.js";

/** @typedef {import("./api.js").Failure} Failure */
/** @typedef {import("./api.js").Overview} Overview */
/** @typedef {import("./api.js").Try} Try */
/** @typedef {import("./api.js").Why} Why */

const MAX_LISTED = 50;
const MAX_OPEN_LIMITS = 5;
/** @type {Record<string, string | undefined>} */
const CERTAINTIES = { NearTie: "near tie", Suspect: "only a suspect", NoEvidence: "no evidence" };

/** @param {HTMLElement} element @param {Why | Error | undefined} why @param {Overview} overview */
export function drawVerdict(element, why, overview) {
  const inconsistencies = overview.run.inconsistencies.map(({ reason, pod, message }) =>
    el(
      "article",
      { class: "odd", "data-name": "odd" },
      el("h3", {}, reason),
      pod && el("p", { class: "faint" }, pod),
      el("p", {}, message),
    ),
  );
  const heading = el("h2", {}, "Why");
  if (!why) return update(element, heading, el("p", { class: "faint" }, "Reading the evidence…"), ...inconsistencies);
  if (why instanceof Error) return update(element, heading, ...problems([why.message]), ...inconsistencies);
  const recurring = why.recurring.map(({ what, value, attempts }) =>
    el("li", {}, `Same ${what} in ${attempts.length} tries: `, el("b", {}, value)),
  );
  const failed = why.attempts.filter((tried) => tried.firstFailure);
  const named = overview.run.firstFailure;
  const listed = failed.find((tried) => tried.attempt === named?.attempt && tried.firstFailure?.pod === named.pod);
  const label = (/** @type {Try} */ tried) =>
    failed.length > 1 &&
    (tried === listed ? "the first failure, which lists name" : tried === failed.at(-1) && "the latest failure");
  update(
    element,
    heading,
    el("p", { class: "summary" }, why.summary),
    ...problems(why.errors.filter((error) => !overview.errors.includes(error))),
    ...unknowns(why.attempts.filter((tried) => !tried.firstFailure)),
    recurring.length > 0 && el("ul", { class: "recurring" }, ...recurring),
    ...failed.toReversed().map((tried) => attempt(tried, label(tried), overview)),
    ...inconsistencies,
  );
}

/** @param {Try} tried */
const titleOf = (tried) =>
  [tried.step, attemptName(tried), tried.restart > 0 && `restart ${tried.restart}`].filter(Boolean).join(" · ");

/** Where no failure is known, what is unknown matters most. @param {Try[]} tries */
function unknowns(tries) {
  const all = tries.flatMap((tried) =>
    [tried.explanation, ...tried.limits.map(({ message }) => message)].flatMap((text) =>
      text ? [`${titleOf(tried)}: ${text}`] : [],
    ),
  );
  const rest = all.splice(MAX_OPEN_LIMITS).map((text) => el("li", {}, text));
  return [...all.map((text) => caveat(text)), folded("more limits", count(rest.length, "more limit"), rest)];
}

/** @param {string} name @param {string} summary @param {HTMLElement[]} items */
const folded = (name, summary, items) =>
  items.length > 0 && el("details", { "data-name": name }, el("summary", {}, summary), el("ul", {}, ...items));

/** @param {Try} tried @param {string | false} label @param {Overview} overview */
function attempt(tried, label, overview) {
  const { firstFailure: first, certainty, explanation, alsoFailed, consequences, limits } = tried;
  if (!first) return undefined;
  const link = (/** @type {Failure} */ failure) =>
    el("a", { href: href(evidenceAddress(failure, overview)) }, failure.pod);
  const item = (/** @type {Failure} */ failure) =>
    el("li", {}, link(failure), ` ${failure.description}`, el("span", { class: "faint" }, circumstances(failure)));
  const listed = (/** @type {Failure[]} */ failures) => [
    ...failures.slice(0, MAX_LISTED).map(item),
    ...(failures.length > MAX_LISTED
      ? [el("li", { class: "faint" }, `and ${number(failures.length - MAX_LISTED)} more`)]
      : []),
  ];
  const doubt = CERTAINTIES[certainty ?? ""];
  return el(
    "article",
    { "data-name": titleOf(tried) },
    el(
      "h3",
      {},
      first.description,
      doubt && el("span", { class: "badge gap" }, doubt),
      el("small", {}, titleOf(tried), label && `, ${label}`),
    ),
    el("p", {}, link(first), el("span", { class: "faint" }, circumstances(first))),
    explanation && el("p", {}, explanation),
    first.message && el("pre", {}, first.message),
    first.advice && el("p", { class: "faint" }, first.advice),
    first.evidence.length > 1 &&
      folded("evidence", "Evidence", [el("li", {}, el("pre", {}, first.evidence.join("\n")))]),
    folded("also", `${number(alsoFailed.length)} also failed`, listed(alsoFailed)),
    folded("consequences", `${number(consequences.length)} failed as a consequence`, listed(consequences)),
    folded(
      "limits",
      `${count(limits.length, "limit")} to this answer`,
      limits.map(({ pod, message }) => el("li", {}, pod && `${pod}: `, message)),
    ),
  );
}

/** @param {Failure} failure */
function circumstances({ rank, node, exitCode, time }) {
  const known = [
    rank !== null && `rank ${rank}`,
    node && `on ${node}`,
    exitCode !== null && `exit ${exitCode}`,
    time && clock(time),
  ];
  return known.map((part) => (part ? ` · ${part}` : "")).join("");
}
