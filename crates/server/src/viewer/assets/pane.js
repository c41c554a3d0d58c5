// The log pane: where the reader is in the log, and what is marked or selected.

import { choiceOf, current, followedLink, go, href, note, placeOf } from "./address.js";
import { ask, messageOf } from "./api.js";
import { indexAt } from "./buffer.js";
import { shownStreams, sourcesOf, streamIdOf } from "./choice.js";
import { el } from "./dom.js";
import { Feed } from "./feed.js";
import { absenceText } from "./gaps.js";
import { Rail } from "./rail.js";
import { Readout } from "./readout.js";
import { drawRow, looks, setColumns } from "./row.js";
import { copy, fetchExcerpt, heldExcerpt, selectedExtent } from "./selection.js";
import { isLive } from "./state.js";
import { Unfinished } from "./unfinished.js";
import { Viewport } from "./viewport.js";

/** @typedef {import("./address.js").Address} Address */
/** @typedef {import("./api.js").Overview} Overview */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Row} Row */
/** @typedef {{spot: import("./viewport.js").Spot, marked: string | undefined}} Position What Back returns to. */

/** Browsers limit how often the history may be written. */
const SAVE_PAUSE = 300;

export class Pane {
  /** @type {Address} Without `line` and `time`. */
  #address = {};
  /** @type {Map<string, import("./choice.js").Source>} */
  #sources = new Map();
  /** @type {import("./api.js").Stream[]} */
  #shown = [];
  /** Where the reader was before only matches were shown. @type {Position | undefined} */
  #beforeSearch;
  #wasAtBottom = false;
  #stored = "";
  #saving = 0;
  #signal;
  #changed;
  /** @type {Viewport} */
  #viewport = new Viewport({
    looks: (row) => looks(row, this.#sources.get(streamIdOf(row.id))),
    draw: (row) => this.#drawRow(row),
  });
  /** @type {Feed} */
  #feed;
  #unfinished;
  #rail = new Rail((share) => this.#jumpTo(share));
  #readout;
  element = el("div", { class: "pane" }, this.#viewport.element, this.#rail.element);
  overview;
  /** @type {Row | undefined} */
  marked;
  /** The reader has not moved in the log. */
  untouched = true;
  status = "";

  /** @param {Overview} overview @param {AbortSignal} signal @param {() => void} changed Called when a public field may have changed. */
  constructor(overview, signal, changed) {
    this.overview = overview;
    this.#signal = signal;
    this.#changed = changed;
    this.#feed = new Feed(this.#viewport, signal, () => this.#report());
    this.#unfinished = new Unfinished((row) => this.#drawRow(row), signal);
    this.#readout = new Readout(signal, () => this.#report());
    this.element.prepend(this.#readout.notices);
    this.element.append(this.#readout.empty, this.#unfinished.element);
    const { element } = this.#viewport;
    element.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    element.addEventListener("click", (event) => this.#clicked(event));
    for (const type of ["wheel", "pointerdown", "keydown"]) {
      this.element.addEventListener(type, () => (this.untouched = false), { passive: true });
    }
    document.addEventListener("selectionchange", () => this.following && this.selected && this.toggleFollow(), {
      signal,
    });
    document.addEventListener("copy", (event) => this.#copy(event), { signal });
    addEventListener("leave", () => this.#save(), { signal });
    const resizing = new ResizeObserver(() => this.#feed.held && this.#feed.take(this.#feed.held));
    resizing.observe(element);
    signal.addEventListener("abort", () => {
      resizing.disconnect();
      clearTimeout(this.#saving);
    });
  }

  get following() {
    return this.#feed.following;
  }

  get showsOnlyMatches() {
    return !!this.#feed.subject.filter;
  }

  /** How many lines of Argo's executor are left out. */
  get folded() {
    return this.#feed.held?.folded ?? 0;
  }

  get selected() {
    return selectedExtent(this.#viewport);
  }

  /** Of the line that the reader is at, in milliseconds. */
  get time() {
    return Date.parse(this.#feed.held?.rows[this.#viewport.visible[0]]?.time ?? this.overview.now);
  }

  selectAll() {
    this.#viewport.selectAll();
  }

  focus() {
    this.#viewport.element.focus({ preventScroll: true });
  }

  /** Unless the address or the history names a place, the reader stays at theirs. @param {Address} address */
  show({ line, time, ...address }) {
    if (!this.showsOnlyMatches) this.#beforeSearch = this.#position;
    const leavesMatches = this.showsOnlyMatches && !address.search && !this.marked;
    const [isFirst, here] = [!this.#address.run, (leavesMatches && this.#beforeSearch) || this.#position];
    const isNewSearch =
      address.search && (address.search !== this.#address.search || address.regex !== this.#address.regex);
    const keptOffset =
      here && here.spot !== "end" && line === this.marked?.id && here.spot.key === here.marked
        ? here.spot.offset
        : undefined;
    // A live search starts at the end only for whoever was following.
    const startsAtEnd = isLive(this.overview) && (isFirst || this.following);
    this.#address = address;
    const { search, regex, executor } = address;
    const subject = { ...placeOf(address), ...choiceOf(address), search, regex: !!regex, executor: !!executor };
    clearTimeout(this.#saving);
    this.#feed.reset({ ...subject, linked: line, filter: !!search && !line });
    this.#shown = shownStreams(this.overview.streams, address);
    this.#readout.countFor(subject);
    this.#mark(undefined);
    this.#viewport.element.scrollLeft = 0;
    /** @type {Position | undefined} */
    const saved = history.state ?? undefined;
    if (saved) this.untouched = false;
    if (saved) return this.#return(saved);
    if (line || time) return this.#jump(line ? { line } : { time }, keptOffset);
    if (isNewSearch) return this.#jump(startsAtEnd ? {} : { position: 0 });
    return here ? this.#return(here) : this.#jump({});
  }

  /** @param {Overview} overview */
  update(overview) {
    const stored = overview.streams.map(({ records, lines, gaps }) => `${records} ${lines} ${gaps.length}`).join();
    if (stored !== this.#stored) {
      this.#feed.fallBehind(overview.streams);
      this.#readout.fallBehind();
    }
    [this.overview, this.#stored, this.#sources] = [overview, stored, sourcesOf(overview.streams)];
    this.#shown = shownStreams(overview.streams, this.#address);
    setColumns(this.element, [...this.#sources.values()]);
    if (this.#feed.held) this.#feed.take(this.#feed.held);
  }

  /** Keeps the reader's line where it is, through a change in the rows' heights. @param {() => void} change */
  restyle(change) {
    const spot = this.#position?.spot;
    change();
    if (this.#feed.held) this.#feed.take(this.#feed.held, spot);
  }

  toggleFollow() {
    if (this.following) this.#feed.following = false;
    else this.#jumpTo(1);
    this.#changed();
  }

  /** @param {string} key @returns {boolean} Whether it means something here. */
  press(key) {
    const inPane = document.activeElement === this.#viewport.element;
    if (key === "g" || (key === "Home" && inPane)) this.#jumpTo(0);
    else if (key === "G" || (key === "End" && inPane)) this.#jumpTo(1);
    else if (key === "j" || key === "k") this.#step(key === "j" ? 1 : -1);
    else if (key === "n" || key === "N") this.nextMatch(key === "n" ? 1 : -1);
    else if (key === "Enter" && inPane && this.marked) go({ ...this.#address, line: this.marked.id });
    else if (key === "y" && this.marked) this.#copyLink(this.marked.id);
    else return false;
    this.untouched = false;
    return true;
  }

  /** @param {1 | -1} direction */
  nextMatch(direction) {
    if (this.showsOnlyMatches) return this.#step(direction);
    const from = this.marked ?? this.#feed.held?.rows[this.#viewport.visible[0]];
    if (!from || !this.#address.search) return;
    this.#feed.start(async (signal) => {
      for (let key = from.key; ; ) {
        this.#say("Searching…");
        const page = await this.#feed.fetch({ key, filter: true, [direction > 0 ? "after" : "before"]: 2 }, signal);
        const match = (direction > 0 ? page.rows : page.rows.reverse()).find((row) => row.key !== from.key);
        if (match) {
          note({ ...current(), time: undefined, line: match.id });
          return this.#land({ line: match.id }, signal);
        }
        if (direction > 0 ? page.atEnd : page.atStart)
          return this.#say(`No ${direction > 0 ? "later" : "earlier"} match`);
        key = direction > 0 ? page.to : page.from;
      }
    });
  }

  /** At once, if its rows are held. @param {import("./selection.js").Extent} extent @param {boolean} filter @param {AbortSignal} signal */
  excerpt(extent, filter, signal) {
    const { held, subject } = this.#feed;
    const least = filter ? 0 : (extent.to?.row.position ?? held?.total ?? 0) - (extent.from?.row.position ?? 0);
    const atOnce = held && filter === this.showsOnlyMatches && heldExcerpt(held, extent);
    return atOnce || fetchExcerpt(extent, least, (query) => ask("lines", { ...subject, filter, ...query }, signal));
  }

  /** @param {Row} row */
  #drawRow(row) {
    return drawRow(row, this.#sources.get(streamIdOf(row.id)), this.#address, this.showsOnlyMatches);
  }

  /** @param {ClipboardEvent} event */
  #copy(event) {
    const { selected } = this;
    if (!selected) return;
    this.#readout.complaint = "";
    copy(event, this.excerpt(selected, this.showsOnlyMatches, this.#signal), (remark) => this.#say(remark)).catch(
      (error) => {
        this.#readout.complaint = messageOf(error);
        this.#say("");
      },
    );
  }

  /** @returns {Position | undefined} */
  get #position() {
    if (!this.#feed.held?.rows.length) return undefined;
    return { spot: this.following ? "end" : this.#viewport.anchor, marked: this.marked?.key };
  }

  #save() {
    clearTimeout(this.#saving);
    // Whoever has not moved is better served by the address, which may yet lead to a failure.
    if (this.#position && !this.untouched) history.replaceState(this.#position, "");
  }

  /** @param {number} share */
  async #jumpTo(share) {
    const { rows, atStart, atEnd, total } = this.#feed.held ?? { rows: [], total: 0 };
    const [first, last] = this.#viewport.visible;
    const at = (/** @type {number} */ length) => Math.round(share * Math.max(0, length - (last - first)));
    if (!(atStart && atEnd && rows.length) || share === 1)
      return this.#jump(share === 1 ? {} : { position: at(total) });
    this.#feed.following = false;
    this.#viewport.show(rows, { key: rows[Math.min(rows.length - 1, at(rows.length))].key, offset: 0 });
  }

  /** @param {Query} place The end, if it is empty. @param {number} [offset] */
  #jump(place, offset) {
    return this.#feed.start((signal) => this.#land(place, signal, offset));
  }

  /** @param {Position} position */
  #return({ spot, marked }) {
    return this.#feed.start(async (signal) => {
      await this.#land(spot === "end" ? {} : { key: spot.key }, signal, spot === "end" ? 0 : spot.offset);
      this.#mark(this.#feed.held?.rows.find((row) => row.key === marked));
    });
  }

  /** @param {Query} place @param {AbortSignal} signal @param {number} [offset] Of the place from the top, in pixels. */
  async #land(place, signal, offset) {
    this.#readout.remark("");
    this.#readout.complaint = "";
    const page = await this.#feed.around(place, signal);
    const isNamed = !!(place.line || place.time);
    const row = page.rows[indexAt(page.rows, page.place)];
    if (isNamed) this.#mark(place.time || (row && holds(row, `${place.line}`)) ? row : undefined);
    if (isNamed && !this.marked)
      this.#readout.remark(
        place.line ? "The linked line is not stored; this is where it was" : "No line starts that late",
      );
    this.#feed.take(
      page,
      this.following ? "end" : { key: page.place, offset: offset ?? (isNamed ? this.element.clientHeight / 2 : 0) },
    );
    if (isNamed && this.marked) this.#viewport.reveal(indexAt(this.#feed.held?.rows ?? [], this.marked.key));
    this.#wasAtBottom = this.#viewport.isAtBottom && page.atEnd;
  }

  #scrolled() {
    const atBottom = this.#viewport.isAtBottom && !!this.#feed.held?.atEnd;
    const isReading = atBottom && (this.marked || this.selected);
    if (this.#feed.held && atBottom !== this.#wasAtBottom && !isReading) this.#feed.following = atBottom;
    this.#wasAtBottom = atBottom;
    this.#viewport.keepUp();
    this.#feed.fetchAhead();
    this.#report();
  }

  /** Among its neighbours, a line's number marks it and scrolls nothing. @param {MouseEvent} event */
  #clicked(event) {
    this.#say("");
    const line = followedLink(event)?.line;
    if (!line) return;
    event.preventDefault();
    this.#feed.following = false;
    this.#mark(this.#feed.held?.rows.find((row) => row.id === line));
    (this.showsOnlyMatches ? go : note)({ ...this.#address, line });
    this.focus();
    this.#report();
  }

  /** @param {1 | -1} direction */
  #step(direction) {
    const rows = this.#feed.held?.rows ?? [];
    const [first, last] = this.#viewport.visible;
    const marked = this.marked ? indexAt(rows, this.marked.key) : -1;
    const index = marked >= first && marked <= last ? marked + direction : direction > 0 ? first : last;
    if (!rows[index]) return;
    this.#feed.following = false;
    this.#mark(rows[index]);
    this.#viewport.reveal(index);
    this.focus();
    this.#say("");
  }

  /** @param {Row | undefined} row */
  #mark(row) {
    this.marked = row;
    this.#viewport.mark(row?.key);
  }

  /** @param {string} line */
  async #copyLink(line) {
    const address = { ...this.#address, line, ...(this.showsOnlyMatches && { search: undefined }) };
    try {
      await navigator.clipboard.writeText(new URL(href(address), location.href).href);
      this.#say("Link copied");
    } catch {
      // Browsers refuse the clipboard to a page on plain HTTP.
      go(address);
      this.#say("Copy the link from the address bar");
    }
  }

  /** @param {string} remark */
  #say(remark) {
    this.#readout.remark(remark);
    this.#report();
  }

  #report() {
    if (this.#signal.aborted) return;
    const { held, busy } = this.#feed;
    const [rows, total, isWhole] = [held?.rows ?? [], held?.total ?? 0, held?.atStart && held.atEnd];
    const [first, last] = this.#viewport.visible;
    const [top, length] = isWhole && this.showsOnlyMatches ? [first, rows.length] : [rows[first]?.position ?? 0, total];
    const shown = Math.min(length, last - first + 1);
    this.#wasAtBottom ||= this.following && !!held?.atEnd && this.#viewport.isAtBottom;
    this.#rail.show(Math.min(1, top / (length - shown || 1)), length ? shown / length : 1);
    this.status = this.#readout.status(this.#feed, this.marked, top + shown);
    this.#readout.draw(this.#feed, this.#shown, () => absenceText(this.overview, choiceOf(this.#address)));
    const onScreen = rows.slice(first, last + 1).flatMap((row) => (row.last ? [streamIdOf(row.id)] : []));
    const isWatching = this.following && !!held && !this.showsOnlyMatches;
    const elsewhere = isWatching ? this.#shown.filter(({ id, inLine }) => inLine && !onScreen.includes(id)) : [];
    this.#unfinished.show(elsewhere, placeOf(this.#address));
    this.element.setAttribute("aria-busy", `${busy}`);
    clearTimeout(this.#saving);
    this.#saving = setTimeout(() => this.#save(), SAVE_PAUSE);
    this.#changed();
  }
}

/** Whether a link names one of the row's pieces. @param {Row} row @param {string} line */
function holds({ id, records }, line) {
  const piece = Number(line.split("-")[1]) - Number(id.split("-")[1]);
  return streamIdOf(id) === streamIdOf(line) && piece >= 0 && piece < records;
}
