// The page of one run: its verdict, its timeline and its log, kept up to date.

import { choiceOf, choosing, current, go, href, note, placeOf } from "./address.js";
import { ask, messageOf, pause } from "./api.js";
import { isChosen, streamIdOf } from "./choice.js";
import { el, fill, find, problems, update } from "./dom.js";
import { evidenceAddress, evidenceAmong, lastFailure } from "./failures.js";
import { showGaps } from "./gaps.js";
import { Pane } from "./pane.js";
import { seriesControls } from "./series.js";
import { facts, isLive, staleNotice } from "./state.js";
import { Timeline } from "./timeline.js";
import { Toolbar } from "./toolbar.js";
import { drawVerdict } from "./verdict.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./api.js").Overview} Overview */

const [LIVE_PAUSE, ENDED_PAUSE] = [1000, 15000];

export class RunPage {
  #place;
  #overview;
  #signal;
  /** @type {Address | undefined} */
  #shown;
  /** @type {import("./api.js").Why | undefined} */
  #why;
  /** What the verdict was asked about. */
  #judged = "";
  #judging = false;
  #facts = el("span", { class: "facts" });
  #verdict = el("section", { class: "verdict", "aria-label": "Verdict", tabindex: 0 });
  #notices = el("div", { class: "notices" });
  #timeline = new Timeline((time) => go(choosing({ ...choiceOf(current()), time })));
  #pane;
  #toolbar;

  /** @param {HTMLElement} main @param {Address} address @param {Overview} overview @param {AbortSignal} signal */
  constructor(main, address, overview, signal) {
    this.#place = placeOf(address);
    this.#overview = overview;
    this.#signal = signal;
    this.#pane = new Pane(overview, signal, () => this.#toolbar.showState());
    const top = el("div", { class: "overview" }, this.#verdict, this.#timeline.element);
    const log = el("section", { class: "log", "aria-label": "Log" });
    this.#toolbar = new Toolbar(this.#pane, log, top);
    fill(log, this.#toolbar.element, this.#pane.element);
    fill(main, el("div", { class: "run" }, this.#notices, top, log));
    const series = el("span", { class: "series" });
    fill(find("#facts"), this.#facts, series);
    drawVerdict(this.#verdict, undefined, overview);
    this.#take(overview);
    this.#pane.focus();
    this.#keepUp().catch((error) => signal.aborted || reportError(error));
    // Whoever may read only this collection is refused the series, and loses nothing else.
    seriesControls(overview.run, signal).then(
      (controls) => fill(series, ...controls),
      () => {},
    );
  }

  /** @param {Address} address */
  isAt(address) {
    return href(placeOf(address)) === href(this.#place);
  }

  selectAll() {
    this.#pane.selectAll();
  }

  /** @param {Address} address @param {boolean} [isAsked] The reader, or their link, asked for it. */
  show(address, isAsked = true) {
    if (address.stepPod) address = { ...address, stepPod: undefined, ...stepOf(address.stepPod, this.#overview) };
    const isNewChoice = this.#shown && href(choiceOf(address)) !== href(choiceOf(this.#shown));
    if (isNewChoice && !history.state && !address.line && !address.time)
      address = { ...address, line: this.#lineFor(address) };
    this.#shown = address;
    note(address);
    // The verdict takes far longer than a page of lines, and would hold that up.
    this.#pane.show(current()).then(() => this.#judgeAnyChange());
    this.#draw();
    // On a phone the log lies below the screen.
    if (isAsked && (isNewChoice || address.line || address.time)) this.#toolbar.element.scrollIntoView();
  }

  /** Where other streams open: at the marked line if they hold it, and else at their failure. @param {Address} address */
  #lineFor(address) {
    if (this.#pane.showsOnlyMatches && address.search) return undefined;
    const chosen = this.#overview.streams.filter((stream) => isChosen(stream, address));
    const marked = this.#pane.marked?.id;
    if (marked && chosen.some((stream) => stream.id === streamIdOf(marked))) return marked;
    const isNarrowed = Object.keys(choiceOf(address)).length > 0 && !address.search;
    return isNarrowed && this.#why ? evidenceAmong(chosen, this.#why) : undefined;
  }

  /** @param {string} key @returns {boolean} Whether it means something here. */
  press(key) {
    if (key !== "e") return this.#toolbar.press(key) || this.#pane.press(key);
    const failure = this.#why && lastFailure(this.#why);
    if (failure) go(evidenceAddress(failure, this.#overview));
    return true;
  }

  async #keepUp() {
    for (let failed = false; ; ) {
      await pause(isLive(this.#overview) ? LIVE_PAUSE : ENDED_PAUSE, this.#signal);
      // Given a version, the server answers when the run has changed. A browser has few connections to spend on that.
      const knownVersion = isLive(this.#overview) && !failed ? this.#overview.version : undefined;
      try {
        this.#take(await ask("overview", { ...this.#place, knownVersion }, this.#signal));
        failed = false;
        this.#draw();
        this.#judgeAnyChange();
      } catch (error) {
        this.#signal.throwIfAborted();
        update(this.#notices, ...problems([`Not up to date: ${messageOf(error)}`]));
        failed = true;
      }
    }
  }

  /** @param {Overview} overview */
  #take(overview) {
    this.#overview = overview;
    update(this.#facts, ...facts(overview, () => showGaps(overview.streams)));
    update(this.#notices, ...problems(overview.errors), staleNotice(overview));
    this.#pane.update(overview);
  }

  #judgeAnyChange() {
    const { run, streams, pods } = this.#overview;
    const states = [
      streams.map(({ state, exitCode }) => [state, exitCode]),
      pods.map(({ troubled, reason }) => [troubled, reason]),
    ];
    const subject = JSON.stringify([run.outcome, run.stuck, run.totals.gaps, run.totals.inconsistencies, states]);
    if (subject !== this.#judged && !this.#judging) this.#judge(subject);
  }

  /** @param {string} subject */
  async #judge(subject) {
    const isFirst = !this.#judged;
    this.#judging = true;
    try {
      this.#why = await ask("why", this.#place, this.#signal);
      this.#judged = subject;
      drawVerdict(this.#verdict, this.#why, this.#overview);
    } catch (error) {
      if (this.#signal.aborted) return;
      this.#why = undefined;
      drawVerdict(this.#verdict, new Error(messageOf(error)), this.#overview);
    }
    this.#judging = false;
    this.#draw();
    if (isFirst && this.#why && this.#pane.untouched) this.#openAtFailure(this.#why);
  }

  /** Whoever opens what has failed, and asks for no place in it, came for the failure. @param {import("./api.js").Why} why */
  #openAtFailure(why) {
    const address = current();
    const isWanted = this.#overview.run.outcome === "Failed" || Object.keys(choiceOf(address)).length > 0;
    if (!isWanted || address.line || address.time || address.search) return;
    const line = evidenceAmong(
      this.#overview.streams.filter((stream) => isChosen(stream, address)),
      why,
    );
    if (!line) return;
    history.replaceState(null, "");
    this.show({ ...address, line }, false);
  }

  #draw() {
    this.#timeline.draw(this.#overview, this.#why, choiceOf(current()));
    this.#toolbar.show(current(), this.#overview.streams);
  }
}

/**
 * The streams of the Argo step that has this pod: its own, and those of the job that it created.
 * @param {string} name @param {Overview} overview @returns {Address}
 */
function stepOf(name, { streams }) {
  const own = streams.findLast((stream) => stream.pod === name);
  const inStep = streams.filter(({ step, attempt }) => step === own?.step && attempt === own.attempt);
  const hasJob = inStep.some((stream) => stream.childAttempt !== null);
  return choiceOf(own?.step && hasJob ? { step: own.step, attempt: own.attempt } : { pod: name });
}
