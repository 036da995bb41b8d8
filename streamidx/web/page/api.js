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

/** GET, or POST if there is a body. Rejects with an Error whose message can be shown. */
export async function call(path, body, signal) {
  for (;;) {
    const sent = token;
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(sent && { Authorization: `Bearer ${sent}` }) },
      body: body && JSON.stringify(body),
      signal,
    }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.ok) return response.json();
    if (response.status !== 401) {
      const { detail = `it answered ${response.status}` } = await response.json().catch(() => ({}));
      throw Object.assign(new Error(`The server refused: ${detail}.`), { status: response.status });
    }
    if (sent === token) await (prompt ??= askForToken());
  }
}

/** Gives a function that aborts the work it began last, and returns the signal for the next. */
export function latestOnly() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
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
