// Counts a search's matches through the whole log, and says which of them a line is.

import { askUntilAnswered, messageOf } from "./api.js";
import { indexAt } from "./buffer.js";
import { count, number } from "./format.js";

/** @typedef {{key: string, before: number}} Checkpoint So many matches lie before the key. */

/** @type {Checkpoint} */
const START = { key: "", before: 0 };

export class Tally {
  #query;
  #signal;
  #changed;
  /** In order. */
  #checkpoints = [START];
  /** Where counting goes on. */
  #resume = START;
  #total = 0;
  #share = 0;
  #isWhole = false;
  #isBehind = true;
  #isCounting = false;
  #isLocating = false;
  #failure = "";
  /** What could not be read, and so was not counted. @type {string[]} */
  errors = [];

  /** @param {import("./api.js").Query} query @param {AbortSignal} signal @param {() => void} changed */
  constructor(query, signal, changed) {
    this.#query = { ...query, filter: true };
    this.#signal = signal;
    this.#changed = changed;
  }

  /** Takes over what a page of matches has found, so that it is not searched twice. @param {import("./api.js").Page} held */
  adopt({ rows, atStart, atEnd, to, covered, total }) {
    if (!atStart || this.#isCounting || (!atEnd && (this.#isWhole || to <= this.#resume.key))) return;
    this.#checkpoints = [START, ...rows.map(({ key }, before) => ({ key, before }))];
    this.#resume = atEnd ? this.#checkpoints[rows.length] : { key: to, before: rows.length };
    [this.#total, this.#share, this.#isWhole, this.#isBehind] = [rows.length, covered[1] / (total || 1), atEnd, !atEnd];
  }

  /** More was stored. */
  fallBehind() {
    this.#isBehind = true;
  }

  async catchUp() {
    if (this.#isCounting || !this.#isBehind || this.#failure) return;
    [this.#isCounting, this.#isBehind] = [true, false];
    for await (const step of this.#steps(this.#resume)) {
      [this.#total, this.#share, this.#isWhole] = [step.before, step.share, this.#isWhole || step.atEnd];
      // Late lines may yet arrive in the last step, so it is counted again.
      if (!step.atEnd) {
        this.#resume = step;
        this.#note(step);
      }
      this.#changed();
    }
    this.#isCounting = false;
    this.#changed();
  }

  /** @param {Checkpoint} from @param {string} [until] */
  async *#steps({ key, before }, until) {
    try {
      for (let atEnd = false; !atEnd; ) {
        const step = await askUntilAnswered(
          "count",
          { ...this.#query, key: key || undefined, until },
          this.#signal,
          () => {},
        );
        [key, before, atEnd] = [step.to, before + step.count, step.atEnd];
        this.errors = [...new Set([...this.errors, ...step.errors])];
        yield { key, before, atEnd, share: step.share };
      }
    } catch (error) {
      this.#failure = messageOf(error);
    }
  }

  /** @param {Checkpoint} checkpoint */
  #note(checkpoint) {
    this.#checkpoints.splice(indexAt(this.#checkpoints, checkpoint.key), 0, checkpoint);
  }

  /** From 1. If it is not known yet, it is looked for. @param {string} key */
  #ordinalOf(key) {
    const index = indexAt(this.#checkpoints, key);
    if (this.#checkpoints[index]?.key === key) return this.#checkpoints[index].before + 1;
    if (!this.#isLocating && !this.#failure && (this.#isWhole || key < this.#resume.key))
      this.#locate(this.#checkpoints[index - 1], key);
    return undefined;
  }

  /** @param {Checkpoint} from @param {string} key */
  async #locate(from, key) {
    this.#isLocating = true;
    for await (const step of this.#steps(from, key)) this.#note(step);
    this.#isLocating = false;
    this.#changed();
  }

  /** @param {string | undefined} marked The key of the marked line, if that is a match. @param {number} least So many are in view. */
  describe(marked, least) {
    if (this.#failure) return "The matches could not be counted";
    const ordinal = marked && this.#ordinalOf(marked);
    const matches = `${ordinal ? `${number(ordinal)} of ` : ""}${count(Math.max(this.#total, least, ordinal || 0), "match", "matches")}`;
    return this.#isWhole ? matches : `${matches} so far, ${Math.min(99, Math.floor(100 * this.#share))}% searched`;
  }
}
