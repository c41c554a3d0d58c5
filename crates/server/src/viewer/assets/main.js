// Shows the page that the address names.

import { addressOf, current, followedLink, go, href, note, placeOf } from "./address.js";
import { ask, messageOf } from "./api.js";
import { el, fill, find, problems, remembered } from "./dom.js";
import { ListPage } from "./list.js";
import { RunPage } from "./run.js";
import { showPerson, takeKey } from "./session.js";

/** @typedef {import("./address.js").Address} Address */

const [main, keys] = [find("main"), /** @type {HTMLDialogElement} */ (find("#keys"))];
let leaving = new AbortController();
/** @type {RunPage | ListPage | undefined} */
let page;

async function show() {
  takeKey();
  let address = current();
  if (!(page instanceof RunPage && page.isAt(address))) showTrail(address);
  if (page?.isAt(address)) return page.show(address);
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  page = undefined;
  fill(find("#facts"));
  fill(main, el("p", { class: "empty" }, "Loading…"));
  if (ListPage.shows(address)) {
    page = new ListPage(main, signal);
    return page.show(address);
  }
  try {
    if (!address.collection) address = await withCollection(address, signal);
    const overview = await ask("overview", placeOf(address), signal);
    // A link should lead to this run also when there is a newer one.
    address = { ...address, run: overview.run.uid };
    note(address);
    showTrail({ namespace: address.namespace }, overview.run.name);
    page = new RunPage(main, address, overview, signal);
    page.show(address);
  } catch (error) {
    if (!signal.aborted) fill(main, el("div", { class: "list" }, ...problems([messageOf(error)])));
  }
}

/** Argo's links know a run, but not what collects it. @param {Address} address @param {AbortSignal} signal */
async function withCollection(address, signal) {
  const [run] = (await ask("runs", placeOf(address), signal)).items;
  if (run) return { ...address, ...addressOf(run) };
  const place = address.namespace ? `namespace ${address.namespace}` : "any namespace that you may read";
  throw new Error(
    `No run with the name or UID ${address.run} is stored in ${place}. It was not collected, or it has expired.`,
  );
}

/** @param {Address} address @param {string} [runName] */
function showTrail({ namespace, namespaceUID, collection }, runName) {
  const link = (/** @type {string | undefined} */ text, /** @type {Address} */ to) =>
    text && el("a", { href: href(to) }, text);
  fill(
    find("#trail"),
    link("LogCollection", {}),
    link(namespace, { namespace }),
    link(collection, { namespace, namespaceUID, collection, run: "*" }),
    runName && el("h1", {}, runName),
  );
  document.title = [runName ?? collection ?? namespace, "LogCollection"].filter(Boolean).join(" · ");
}

/** @param {string | null} theme */
function setTheme(theme) {
  if (!theme) return;
  document.documentElement.dataset.theme = theme;
  remembered.set("theme", theme);
}

find("#theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark");
});
find("#help").addEventListener("click", () => keys.showModal());

document.addEventListener("click", (event) => {
  const address = followedLink(event);
  if (!address) return;
  event.preventDefault();
  go(address);
});

document.addEventListener("keydown", (event) => {
  const fields = event.key === "Escape" ? "input" : "input, select";
  const isBusy = (event.target instanceof Element && event.target.matches(fields)) || find("dialog[open]");
  const isCommand = event.ctrlKey || event.metaKey;
  const selectsAll =
    isCommand &&
    event.key.toLowerCase() === "a" &&
    !(event.target instanceof HTMLInputElement) &&
    !find("dialog[open]");
  if (selectsAll && page instanceof RunPage) page.selectAll();
  else if (isBusy || event.defaultPrevented || isCommand || event.altKey) return;
  else if (event.key === "?") keys.showModal();
  else if (event.key === "/" && main.querySelector("input")) main.querySelector("input")?.select();
  else if (!(page instanceof RunPage && page.press(event.key))) return;
  event.preventDefault();
});

addEventListener("popstate", show);
setTheme(remembered.get("theme"));
showPerson(find("#person")).then(show);
