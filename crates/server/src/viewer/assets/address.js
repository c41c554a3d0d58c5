// The address says all that is shown, so any view can be linked to. docs/reference/viewer.md lists its parameters.

const PLACE = /** @type {const} */ (["namespace", "namespaceUID", "collection", "run"]);
export const CHOICE = /** @type {const} */ ([
  "step",
  "attempt",
  "role",
  "index",
  "pod",
  "container",
  "restart",
  "stream",
]);
export const FILTERS = /** @type {const} */ (["name", "state", "class", "node", "label", "since", "until", "series"]);
const VIEW = /** @type {const} */ (["stepPod", "search", "regex", "executor", "line", "time"]);

/** @typedef {(typeof PLACE | typeof CHOICE | typeof FILTERS | typeof VIEW)[number]} Parameter */
/** @typedef {Partial<Record<Parameter, string>>} Address */
/** @typedef {Partial<Record<Parameter, string | number | null>>} Wish */

/** @param {Wish} address @param {readonly Parameter[]} names @returns {Address} */
function pick(address, names) {
  const given = names.filter((name) => address[name] || address[name] === 0);
  return Object.fromEntries(given.map((name) => [name, String(address[name])]));
}

/** @param {Wish} address */
export const placeOf = (address) => pick(address, PLACE);
/** @param {Wish} address */
export const choiceOf = (address) => pick(address, CHOICE);
/** @param {Wish} address */
const whole = (address) => pick(address, [...PLACE, ...CHOICE, ...FILTERS, ...VIEW]);

/** @param {import("./api.js").Run} run @returns {Address} */
export const addressOf = ({ namespace, namespaceUID, collection, uid }) => ({
  namespace,
  namespaceUID,
  collection,
  run: uid,
});

/** @param {string} query */
export const parse = (query) => whole(Object.fromEntries(new URLSearchParams(query)));

export const current = () => parse(location.search);

/** @param {Wish} address */
export const href = (address) => `./?${new URLSearchParams(whole(address))}`;

/** The present address with some changes. A time that was gone to is not gone to again. @param {Wish} changes @returns {Wish} */
export const changing = (changes) => ({ ...current(), time: undefined, ...changes });

/** The present address with these streams chosen in place of others. @param {Wish} choice @returns {Wish} */
export function choosing(choice) {
  const { search, regex, executor, ...address } = current();
  return { ...placeOf(address), search, regex, executor, ...choice };
}

/** Changes the address, and leaves the page as it is. @param {Wish} address */
export const note = (address) => history.replaceState(history.state, "", href(address));

/** The event `leave` lets a page store its place for Back. @param {Wish} address */
export function go(address) {
  dispatchEvent(new Event("leave"));
  history[href(address) === href(current()) ? "replaceState" : "pushState"](null, "", href(address));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The link that a click means to follow within this page, if any. @param {MouseEvent} event */
export function followedLink(event) {
  const isPlain = !(event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  const link = isPlain && event.target instanceof Element && event.target.closest("a");
  return link ? parse(link.search) : undefined;
}
