// Numbers, times and names, as the page writes them. Times are in the browser's zone.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun @param {string} [plural] */
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} value @param {number} [width] */
const padded = (value, width = 2) => String(value).padStart(width, "0");

/** @param {string | number} time */
export function clock(time) {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map((part) => padded(part)).join(":");
}

/** @param {string} time */
export const preciseClock = (time) => `${clock(time)}.${padded(new Date(time).getMilliseconds(), 3)}`;

/** @param {string | number} time */
export function day(time) {
  const date = new Date(time);
  return `${date.getFullYear()}-${padded(date.getMonth() + 1)}-${padded(date.getDate())}`;
}

/** @param {string | number | null} time */
export const moment = (time) => (time ? `${day(time)} ${clock(time)}` : "");

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
  return `${Math.floor(seconds / 86400)}d ${Math.floor(seconds / 3600) % 24}h`;
}

/** @param {{attempt: number, childAttempt: number | null}} placed */
export const attemptName = ({ attempt, childAttempt }) => `attempt ${attempt}${childAttempt ? `.${childAttempt}` : ""}`;

/** A pod's place in its job, such as `worker 3`, if it has one. @param {import("./api.js").Placement} placed */
export const slotName = ({ role, index }) => (role || index !== null ? `${role ?? "index"} ${index ?? ""}`.trim() : "");

/**
 * Reads `2026-03-01 03:10`, with or without a zone, or `03:10:05` on whichever day brings it nearest to `near`.
 * @param {string} text @param {number} near @returns {string | undefined}
 */
export function parseTime(text, near) {
  const parts = text
    .trim()
    .match(/^(\d{4}-\d\d-\d\d)?[T ]*(?:(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?$/i);
  if (!parts?.[0]) return undefined;
  const [, date, hour = "0", rest = ":00", zone = ""] = parts;
  const days = date ? [date] : [-1, 0, 1].map((shift) => day(near + shift * 86400e3));
  const times = days.map((day) => Date.parse(`${day}T${hour.padStart(2, "0")}${rest}${zone.toUpperCase()}`));
  return new Date(times.sort((a, b) => Math.abs(a - near) - Math.abs(b - near))[0]).toJSON() ?? undefined;
}
