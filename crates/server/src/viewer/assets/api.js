// Asks the server. The types are those of its Rust structs, as far as the page uses them.

import { credentials, onUnauthenticated, refusalAdvice } from "./session.js";

/**
 * @typedef {{runs: number, pods: number, lines: number, bytes: number, gaps: number, inconsistencies: number}} Totals
 * @typedef {{reason: string, pod: string | null, podUID: string | null, message: string}} Inconsistency
 * @typedef {{reason: string, since: string, pods: string[], message: string}} Stuck
 * @typedef {{pod: string, attempt: number, exitCode: number | null, reason: string | null, cause: string | null,
 *   class: string | null, node: string | null}} FirstFailure
 * @typedef {{namespace: string, namespaceUID: string, collection: string, name: string, uid: string, kind: string,
 *   series: string, outcome: string, released: boolean, totals: Totals, attempts: number, created: string | null,
 *   ended: string | null, lastOutput: string | null, firstFailure: FirstFailure | null, stuck: Stuck | null,
 *   class: string | null, inconsistencies: Inconsistency[]}} Run
 * @typedef {"operator" | "store"} Basis
 * @typedef {{items: Run[], errors: string[], basis: Basis, now: string, classes: string[]}} Runs
 * @typedef {{reason: string, after: string | null, before: string | null}} Gap
 * @typedef {{workload: string, step: string | null, role: string | null, index: number | null, attempt: number,
 *   childAttempt: number | null}} Placement
 * @typedef {Placement & {name: string, uid: string, node: string | null, created: string | null, phase: string,
 *   reason: string | null, deleted: boolean, troubled: boolean,
 *   events: {reason: string, message: string, time?: string | null}[]}} Pod
 * @typedef {Placement & {id: string, pod: string, podUID: string, container: string, main: boolean, restart: number,
 *   stepPath?: string[], state: string, exitCode: number | null, exitReason: string | null, lines: number,
 *   records: number, inLine: boolean, bytes: number, folded: boolean,
 *   gaps: Gap[], started: string | null, ended: string | null,
 *   firstOutput: string | null, lastOutput: string | null}} Stream
 * @typedef {{run: Run, pods: Pod[], streams: Stream[], errors: string[], basis: Basis, now: string,
 *   version: string}} Overview
 *
 * @typedef {{pod: string, podUID: string, container: string | null, restart: number, node: string | null,
 *   rank: number | null, time: string | null, exitCode: number | null, description: string, message: string | null,
 *   advice: string | null, evidence: string[], record: number | null}} Failure
 * @typedef {{step: string | null, attempt: number, childAttempt: number | null, restart: number, active: boolean,
 *   firstFailure: Failure | null, certainty: string | null, explanation: string | null, alsoFailed: Failure[],
 *   consequences: Failure[], limits: {pod: string | null, message: string}[]}} Try
 * @typedef {{summary: string, attempts: Try[], recurring: {what: string, value: string, attempts: number[]}[],
 *   stuck: Stuck | null, errors: string[]}} Why
 *
 * @typedef {{image: string, digest: string | null}} Image
 * @typedef {{text: string, count: number, pod: string, container: string, time: string}} LineKind
 * @typedef {{run: Run, other: Run, images: {container: string, run: Image[], other: Image[]}[], newNodes: string[],
 *   goneNodes: string[], steps: {step: string, runSeconds: number | null, otherSeconds: number | null}[],
 *   newLines: LineKind[], goneLines: LineKind[], allLines: boolean, errors: string[]}} Comparison
 *
 * @typedef {number | [number, number, number]} Colour
 * @typedef {{text: string, colour?: Colour, background?: Colour, bold?: true, dim?: true, italic?: true,
 *   underline?: true, inverse?: true, matches?: true}} Span
 * @typedef {{key: string, id: string, position: number, line: number, records: number, time: string, spans: Span[],
 *   omitted?: number, last?: true, gapsBefore?: Gap[], gapsAfter?: Gap[]}} Row
 * @typedef {{rows: Row[], place: string, from: string, to: string, atStart: boolean, atEnd: boolean, total: number,
 *   covered: [number, number], folded: number, errors: string[]}} Page
 * @typedef {{count: number, first: Row[], to: string, atEnd: boolean, share: number, errors: string[]}} Count
 *
 * @typedef {{runs: Runs, overview: Overview, why: Why, comparison: Comparison, lines: Page, count: Count,
 *   download: {base64: string, next: number | null}}} Answers
 * @typedef {Record<string, string | number | boolean | undefined>} Query
 */

const RETRY_PAUSE = 2000;

export class Refusal extends Error {
  /** @param {string} reason As in the read API. @param {string} message */
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @template {keyof Answers} Topic
 * @param {Topic} topic @param {Query} query @param {AbortSignal} signal
 * @returns {Promise<Answers[Topic]>}
 */
export async function ask(topic, query, signal) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]));
  const send = () =>
    fetch(`data/2/${topic}?${new URLSearchParams(given)}`, { headers: credentials, signal }).catch(() => null);
  let response = await send();
  if (response?.status === 401 && (await onUnauthenticated(response))) response = await send();
  const body = await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (response?.ok && body) return body;
  if (body?.reason === "Forbidden") throw new Refusal(body.reason, refusalAdvice() + body.message);
  if (body?.reason && body.message) throw new Refusal(body.reason, body.message);
  const what = response ? `The server answered ${response.status}, but not as expected` : "The server does not answer";
  throw new Refusal("Unavailable", `${what}. It may have stopped, or your login may have ended.`);
}

/**
 * Asks again for as long as that may help.
 * @template {keyof Answers} Topic
 * @param {Topic} topic @param {Query} query @param {AbortSignal} signal @param {(problem: string) => void} waiting
 * @returns {Promise<Answers[Topic]>}
 */
export async function askUntilAnswered(topic, query, signal, waiting) {
  for (;;) {
    try {
      return await ask(topic, query, signal);
    } catch (error) {
      if (!(error instanceof Refusal && ["Busy", "Unavailable"].includes(error.reason))) throw error;
      waiting(error.message);
      await pause(RETRY_PAUSE, signal);
    }
  }
}

/** Waits, and then for as long as the tab is hidden. @param {number} milliseconds @param {AbortSignal} signal */
export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (document.hidden && !signal.aborted) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
  signal.throwIfAborted();
}
