// Saves the log, or some of its lines, as a file.

import { placeOf } from "./address.js";
import { ask, messageOf } from "./api.js";
import { podName, shownStreams } from "./choice.js";
import { button, el, fill, problems, showDialog } from "./dom.js";
import { attemptName, count, size } from "./format.js";

/** @typedef {import("./api.js").Stream} Stream */

/** @param {import("./pane.js").Pane} pane @param {import("./address.js").Address} address */
export function offerDownloads(pane, address) {
  const { overview, selected } = pane;
  const streams = shownStreams(overview.streams, address);
  const pods = new Set(streams.map(podName));
  const name = pods.size === 1 ? [...pods][0] : overview.run.name;
  const [progress, stopping] = [el("div", { role: "status" }), new AbortController()];
  const offer = (
    /** @type {string} */ file,
    /** @type {string} */ label,
    /** @type {() => Promise<BlobPart[]>} */ read,
  ) => {
    const start = async () => {
      fill(options);
      fill(progress, "Reading…");
      try {
        save(`${file}.log`, await read());
        dialog?.close();
      } catch (error) {
        fill(progress, ...problems([`Nothing was saved: ${messageOf(error)}`]));
      }
    };
    return button({ "data-name": file }, start, label);
  };
  const lines =
    (/** @type {import("./selection.js").Extent} */ extent, onlyMatches = pane.showsOnlyMatches) =>
    async () => {
      const { text, isCut } = await pane.excerpt(extent, onlyMatches, stopping.signal);
      if (isCut) throw new Error("a line is too long for this. Download the whole log instead");
      return [text.endsWith("\n") ? text : `${text}\n`];
    };
  const bytes = size(streams.reduce((sum, stream) => sum + stream.bytes, 0));
  const whole = () =>
    readStreams(streams, address, stopping.signal, (read) => fill(progress, `${size(read)} of ${bytes}…`));
  const options = el(
    "div",
    { class: "options" },
    selected && offer(`${name}-selection`, "The selected lines", lines(selected)),
    address.search && offer(`${name}-matches`, "The lines that match", lines({}, true)),
    offer(name, `The whole log of ${pods.size === 1 ? name : count(pods.size, "pod")}, ${bytes}`, whole),
  );
  const dialog = showDialog("Download", options, progress).closest("dialog");
  dialog?.addEventListener("close", () => stopping.abort());
}

/**
 * The bytes as they were printed, one stream after the other.
 * @param {Stream[]} streams @param {import("./address.js").Address} address @param {AbortSignal} signal @param {(bytes: number) => void} report
 */
async function readStreams(streams, address, signal, report) {
  /** @type {BlobPart[]} */
  const parts = [];
  let read = 0;
  for (const stream of streams) {
    const title = `${podName(stream)}/${stream.container}, ${attemptName(stream)}${stream.restart ? `, restart ${stream.restart}` : ""}`;
    if (streams.length > 1) parts.push(`${parts.length ? "\n" : ""}==> ${title} <==\n`);
    /** @type {number | null} */
    let record = 0;
    while (record !== null) {
      /** @type {import("./api.js").Answers["download"]} */
      const part = await ask("download", { ...placeOf(address), stream: stream.id, record }, signal);
      const text = atob(part.base64);
      // As a Blob, the browser may keep it on disk.
      parts.push(new Blob([new Uint8Array(text.length).map((_, index) => text.charCodeAt(index))]));
      [record, read] = [part.next, read + text.length];
      report(read);
    }
  }
  return parts;
}

/** @param {string} name @param {BlobPart[]} parts */
function save(name, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type: "text/plain" }));
  el("a", { href, download: name }).click();
  // Nothing says when the browser has begun to read it.
  setTimeout(() => URL.revokeObjectURL(href), 60e3);
}
