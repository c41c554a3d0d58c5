// Who is asking: the holder of the plugin's key, or a person who has signed in to the operator.

import { current, note } from "./address.js";
import { button, el, fill, remembered } from "./dom.js";

/** The headers of every request. @type {Record<string, string>} */
export const credentials = {};
let isSignedIn = false;

/** The plugin's key leaves the address at once, so that no link holds it. */
export function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  remembered.set("key", key);
  note(current());
}

/** @param {Response} response @returns {Promise<boolean>} Whether asking again may now work. */
export async function onUnauthenticated(response) {
  // The operator sends whoever loads the page to sign in, and then back here.
  if (isSignedIn) location.reload();
  isSignedIn = false;
  const [key, challenge] = [remembered.get("key"), response.headers.get("X-LogCollection-Challenge")];
  if (!key || !challenge) return false;
  const bytes = (/** @type {string} */ text) => new TextEncoder().encode(text);
  const signer = await crypto.subtle.importKey("raw", bytes(key), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const proof = new Uint8Array(await crypto.subtle.sign("HMAC", signer, bytes(challenge)));
  credentials["X-LogCollection-Proof"] = Array.from(proof, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return true;
}

/** What someone who is refused can do about it. */
export const refusalAdvice = () =>
  isSignedIn
    ? "Ask whoever manages the namespace to give you, or a group of yours, the role view there. Pointing at your name shows your groups. "
    : "";

/** Shows who has signed in, if anyone has. @param {HTMLElement} element */
export async function showPerson(element) {
  const response = await fetch("session").catch(() => null);
  const { name, groups } = response?.ok ? await response.json().catch(() => ({})) : {};
  if (!name) return;
  isSignedIn = true;
  const signOut = async () => {
    isSignedIn = false;
    const answer = await fetch("sign-out", { method: "POST" }).catch(() => null);
    if (answer?.ok) return location.assign("signed-out");
    isSignedIn = true;
    alert("You are still signed in, because the server did not confirm signing you out. Try again.");
  };
  fill(
    element,
    el("span", { class: "faint", title: `Groups: ${groups.join(", ") || "none"}` }, name),
    button({}, signOut, "Sign out"),
  );
}
