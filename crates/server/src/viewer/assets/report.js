// The page that `export --html` writes. Its answers are in the page, and its links lead to the lines that it holds.

import { followedLink } from "./address.js";
import { isChosen, sourcesOf, streamIdOf } from "./choice.js";
import { caveat, el, fill, find, problems, showDialog } from "./dom.js";
import { count, moment } from "./format.js";
import { lossText, showGaps } from "./gaps.js";
import { drawRow, setColumns } from "./row.js";
import { facts, staleNotice } from "./state.js";
import { Timeline } from "./timeline.js";
import { drawVerdict } from "./verdict.js";

/** @typedef {{title: string, page: import("./api.js").Page}} Excerpt */
/** @type {{overview: import("./api.js").Overview, why: import("./api.js").Why, excerpts: Excerpt[]}} */
const { overview, why, excerpts } = JSON.parse(find("#answers").textContent);
const sources = sourcesOf(overview.streams);
/** @type {{id: string, element: HTMLElement}[]} */
const drawn = [];

/** @param {Excerpt} excerpt */
function drawExcerpt({ title, page }) {
  const rows = page.rows.map((row) => {
    const element = drawRow(row, sources.get(streamIdOf(row.id)), {}, false);
    // What is not in the document could not be copied or found.
    element.querySelector("button")?.click();
    element.classList.toggle("marked", row.key === page.place);
    drawn.push({ id: row.id, element });
    return element;
  });
  const heading = el(
    "div",
    { class: "toolbar" },
    el("h2", {}, title),
    el("span", { class: "status faint" }, `${rows.length} of ${count(page.total, "line")}`),
  );
  const lines = rows.length
    ? el("div", { class: "excerpt", tabindex: 0 }, ...rows)
    : el("p", { class: "empty" }, "No line is stored.");
  const section = el("section", { class: "log with-times with-wrap" }, heading, ...problems(page.errors), lines);
  setColumns(section, [...sources.values()]);
  return section;
}

/** @param {import("./address.js").Address} address */
function reveal(address) {
  const isWanted = (/** @type {{id: string}} */ { id }) =>
    address.line ? id === address.line : isChosen(sources.get(streamIdOf(id))?.stream ?? {}, address);
  const wanted = drawn.filter(isWanted).map(({ element }) => element);
  const element = wanted.find((element) => element.matches(".marked")) ?? wanted.at(-1);
  if (!element)
    return void showDialog("Not in this page", el("p", {}, "This page holds only the lines around each failure."));
  for (const row of element.parentElement?.children ?? []) row.classList.toggle("marked", row === element);
  element.scrollIntoView({ block: "center" });
}

const [verdict, timeline] = [el("section", { class: "verdict" }), new Timeline()];
const loss = lossText(overview.streams);
const origin = `${overview.run.kind} ${overview.run.name} in namespace ${overview.run.namespace}, as it was at ${moment(overview.now)}.`;
fill(find("#facts"), el("span", { class: "facts" }, ...facts(overview, () => showGaps(overview.streams))));
fill(
  find("main"),
  el(
    "div",
    { class: "run report" },
    el("p", { class: "faint" }, origin, " Times are in your browser's zone."),
    ...problems(overview.errors),
    loss && caveat(loss),
    staleNotice(overview),
    el("div", { class: "overview with-overview" }, verdict, timeline.element),
    ...excerpts.map(drawExcerpt),
  ),
);
drawVerdict(verdict, why, overview);
timeline.draw(overview, why, {});
for (const lines of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".excerpt"))) {
  const marked = /** @type {HTMLElement | null} */ (lines.querySelector(".marked"));
  lines.scrollTop = marked ? marked.offsetTop - lines.clientHeight / 3 : lines.scrollHeight;
}
document.addEventListener("click", (event) => {
  const address = followedLink(event);
  if (!address) return;
  event.preventDefault();
  reveal(address);
});
