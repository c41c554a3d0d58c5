// Scrolls over rows of any height, with only those near the screen in the document.

import { indexAt } from "./buffer.js";
import { el } from "./dom.js";

/** @typedef {import("./api.js").Row} Row */
/** @typedef {{key: string, offset: number}} Anchor A row and its distance from the top, in pixels. */
/** @typedef {Anchor | "end"} Spot */
/** @typedef {{looks: (row: Row) => string, draw: (row: Row) => HTMLElement}} Painter */
/** @typedef {{row: Row, looks: string, element: HTMLElement}} Drawn */
/** @typedef {{drawn: Drawn, node: Node, offset: number}} End Of a selection. */

/** Rows kept on each side of the screen, and how few may be left before more are drawn. */
const [MARGIN, LEAST_MARGIN] = [50, 35];
const LEAST_ROW_HEIGHT = 18;

export class Viewport {
  #body = el("div", { class: "rows" });
  element = el(
    "div",
    { class: "viewport", id: "rows", tabindex: 0, role: "region", "aria-label": "Lines" },
    this.#body,
  );
  #painter;
  /** @type {Row[]} */
  #rows = [];
  /** @type {Drawn[]} */
  #drawn = [];
  /** Rows far from the screen that stay in the document, unseen, because a selection ends in them. @type {Drawn[]} */
  #pinned = [];
  /** The index of the first drawn row. */
  #start = 0;
  /** @type {string | undefined} */
  #marked;
  #watching = 0;
  #wantsAll = false;

  /** @param {Painter} painter */
  constructor(painter) {
    this.#painter = painter;
  }

  get screenful() {
    return Math.ceil(this.element.clientHeight / LEAST_ROW_HEIGHT);
  }

  /** The indexes of the first and the last row on the screen. */
  get visible() {
    const { scrollTop, clientHeight } = this.element;
    const at = (/** @type {number} */ y) =>
      this.#start +
      Math.max(
        0,
        this.#drawn.findLastIndex(({ element }) => element.offsetTop <= y),
      );
    return [at(scrollTop), at(scrollTop + clientHeight - 1)];
  }

  get isAtBottom() {
    const { scrollTop, clientHeight, scrollHeight } = this.element;
    return this.#start + this.#drawn.length >= this.#rows.length && scrollTop + clientHeight >= scrollHeight - 2;
  }

  /** The marked row if it is on the screen, and else the first that is. @returns {Anchor} */
  get anchor() {
    const [first, last] = this.visible;
    const onScreen = this.#drawn.slice(first - this.#start, last - this.#start + 1);
    const drawn = onScreen.find(({ row }) => row.key === this.#marked) ?? onScreen[0];
    return drawn
      ? { key: drawn.row.key, offset: drawn.element.offsetTop - this.element.scrollTop }
      : { key: "", offset: 0 };
  }

  /** The rows in which the selection starts and ends, if it touches any. @returns {End[]} */
  get selectionEnds() {
    const selection = getSelection();
    if (!selection?.rangeCount) return [];
    // Firefox makes a range for each stretch between what cannot be selected.
    const [range, last] = [selection.getRangeAt(0).cloneRange(), selection.getRangeAt(selection.rangeCount - 1)];
    range.setEnd(last.endContainer, last.endOffset);
    const touched = [...this.#pinned, ...this.#drawn]
      .filter(({ element }) => range.intersectsNode(element))
      .sort(byKey);
    if (!touched.length) return [];
    return [
      { drawn: touched[0], node: range.startContainer, offset: range.startOffset },
      { drawn: touched[touched.length - 1], node: range.endContainer, offset: range.endOffset },
    ];
  }

  /** The whole log is, and not only the rows that are drawn. */
  get isAllSelected() {
    const [from, to] = this.selectionEnds;
    this.#wantsAll &&= from?.drawn.element === this.#body.firstChild && to?.drawn.element === this.#body.lastChild;
    return this.#wantsAll;
  }

  selectAll() {
    getSelection()?.selectAllChildren(this.#body);
    this.#wantsAll = true;
  }

  clear() {
    [this.#rows, this.#drawn, this.#pinned, this.#start] = [[], [], [], 0];
    this.#body.replaceChildren();
  }

  /** Draws more if scrolling has come near the edge of what is drawn. */
  keepUp() {
    const [[first, last], end] = [this.visible, this.#start + this.#drawn.length];
    const short =
      (this.#start > 0 && first - this.#start < LEAST_MARGIN) || (end < this.#rows.length && end - last < LEAST_MARGIN);
    if (short) this.show(this.#rows, this.anchor);
  }

  /** @param {Row[]} rows @param {Spot} spot */
  show(rows, spot) {
    const { screenful } = this;
    const at = Math.min(rows.length - 1, spot === "end" ? Infinity : indexAt(rows, spot.key));
    const above = spot === "end" ? screenful : Math.max(0, Math.ceil(spot.offset / LEAST_ROW_HEIGHT));
    const start = Math.max(0, Math.min(at - above, rows.length - screenful) - MARGIN);
    this.#draw(rows.slice(start, start + screenful + 2 * MARGIN));
    [this.#rows, this.#start] = [rows, start];
    this.mark(this.#marked);
    if (at < 0) return;
    const top = spot === "end" ? this.element.scrollHeight : this.#drawn[at - start].element.offsetTop - spot.offset;
    // Mostly the browser has kept the place by itself, and setting it would cut a smooth scroll short.
    if (Math.abs(this.element.scrollTop - top) >= 1) this.element.scrollTop = top;
    this.#watch();
  }

  /** Rows that stay are not moved, which keeps a selection of their text. @param {Row[]} rows */
  #draw(rows) {
    const { isAllSelected } = this;
    const ends = new Set(isAllSelected ? [] : this.selectionEnds.map(({ drawn }) => drawn));
    const old = new Map([...this.#pinned, ...this.#drawn].map((drawn) => [drawn.row.key, drawn]));
    this.#drawn = rows.map((row) => {
      const [looks, kept] = [this.#painter.looks(row), old.get(row.key)];
      const isSelected = kept && ends.has(kept) && !getSelection()?.isCollapsed;
      if (!kept || (kept.looks !== looks && !isSelected)) return { row, looks, element: this.#painter.draw(row) };
      return kept;
    });
    const keys = new Set(rows.map((row) => row.key));
    this.#pinned = [...ends].filter(({ row }) => !keys.has(row.key));
    const all = [...this.#pinned, ...this.#drawn].sort(byKey);
    const staying = new Set(all);
    for (const drawn of old.values()) if (!staying.has(drawn)) drawn.element.remove();
    /** @type {Node | null} */
    let next = null;
    for (const { row, element } of all.reverse()) {
      element.classList.toggle("pinned", !keys.has(row.key));
      next = element.isConnected ? element : this.#body.insertBefore(element, next);
    }
    if (isAllSelected) this.selectAll();
  }

  /** Fast scrolling can undo our move within a frame, and then Chromium sends no event. */
  #watch() {
    const { scrollTop } = this.element;
    const check = () => this.element.scrollTop !== scrollTop && this.element.dispatchEvent(new Event("scroll"));
    cancelAnimationFrame(this.#watching);
    this.#watching = requestAnimationFrame(() => (this.#watching = requestAnimationFrame(check)));
  }

  /** @param {string | undefined} key */
  mark(key) {
    this.#marked = key;
    for (const { row, element } of this.#drawn) element.classList.toggle("marked", row.key === key);
  }

  /** Scrolls as little as brings the row onto the screen, and its first match too. @param {number} index */
  reveal(index) {
    const { element: view } = this;
    if (!this.#drawn[index - this.#start])
      this.show(this.#rows, { key: this.#rows[index].key, offset: view.clientHeight / 3 });
    const { element } = this.#drawn[index - this.#start];
    view.scrollTop = Math.min(
      element.offsetTop,
      Math.max(element.offsetTop + element.offsetHeight - view.clientHeight, view.scrollTop),
    );
    const [match, box] = [element.querySelector("mark")?.getClientRects()[0], view.getBoundingClientRect()];
    if (!match) return;
    if (match.left < box.left || match.right > box.right) {
      const left = view.scrollLeft + match.left - box.left;
      view.scrollLeft = left + match.width < box.width ? 0 : left - box.width / 3;
    }
    if (match.bottom > box.bottom) view.scrollTop += match.top - box.top - box.height / 3;
  }
}

/** @param {Drawn} a @param {Drawn} b */
const byKey = (a, b) => (a.row.key < b.row.key ? -1 : 1);
