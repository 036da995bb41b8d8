// Calls to the server, and the prompt for a token when it asks for one.

import { $ } from "./dom.js";

const KEY = "streamidx-token";
let token = null;
let prompt = null;

// A browser that is set to block site data throws here; the token then lasts until the page is left.
try {
  token = sessionStorage.getItem(KEY);
} catch {}

export const hasToken = () => token !== null;

/** A request that did not succeed. Its message can be shown. */
export class Failure extends Error {}

/** GET, or POST if there is a body. What the index does not have, such as a removed document, is null. */
export async function call(path, body, signal) {
  const lost = () => {
    throw new Failure("The server cannot be reached.");
  };
  for (;;) {
    const sent = token;
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(sent && { Authorization: `Bearer ${sent}` }) },
      body: body && JSON.stringify(body),
      signal,
    }).catch(lost);
    if (response.ok) return response.json().catch(lost);
    if (response.status !== 401) {
      // A proxy's own errors have no detail.
      const { detail } = await response.json().catch(() => ({}));
      if (response.status === 404 && detail) return null;
      throw new Failure(detail ? `The server refused: ${detail}.` : `The server answered ${response.status}.`);
    }
    if (sent === token) await (prompt ??= askForToken());
  }
}

function askForToken() {
  const dialog = $("unlock");
  $("refused").hidden = !hasToken();
  $("token").value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    // Nothing on the page works without a token, so the prompt stays until it has one.
    dialog.onclose = () => prompt && !dialog.open && dialog.showModal();
    dialog.onsubmit = (event) => {
      event.preventDefault();
      token = $("token").value.trim();
      try {
        sessionStorage.setItem(KEY, token);
      } catch {}
      prompt = null;
      dialog.close();
      resolve();
    };
  });
}
