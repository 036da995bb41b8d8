// Work that waits for the server, and the notice of any that is slow or has failed.
// A task draws only once it has its replies, so a failure leaves the page as it was.

import { call, Failure } from "./api.js";
import { $ } from "./dom.js";

const SLOW_MS = 3000;
const RETRY_MS = 5000;
const troubles = new Map();

/** Gives a function that runs `work(ask, ...its arguments)`, in place of any run that has not ended. */
export function task(work) {
  let running = null;

  async function run(...given) {
    running?.abort();
    const own = (running = new AbortController());
    const report = (message) => {
      if (running !== own || $("unlock").open) return;
      troubles.set(run, { message, retry: () => run(...given), at: performance.now() });
      showTrouble();
    };
    const ask = (path, body) => call(path, body, own.signal).finally(() => own.signal.throwIfAborted());
    const slow = setTimeout(report, SLOW_MS, "Still waiting for the server.");
    try {
      await work(ask, ...given);
      if (running === own) run.stop();
    } catch (error) {
      if (error instanceof Failure) report(error.message);
      else if (!own.signal.aborted) throw error;
    } finally {
      clearTimeout(slow);
      if (running === own) running = null;
    }
  }

  run.isBusy = () => running !== null;
  run.isTroubled = () => troubles.has(run);
  run.stop = () => {
    running?.abort();
    running = null;
    troubles.delete(run);
    showTrouble();
  };
  return run;
}

export function retryAll() {
  for (const { retry } of [...troubles.values()]) retry();
}

/** Tries again what failed a while ago. */
export function retryOld() {
  for (const [run, { retry, at }] of [...troubles]) if (!run.isBusy() && performance.now() - at > RETRY_MS) retry();
}

function showTrouble() {
  const [{ message } = { message: "" }] = troubles.values();
  if ($("trouble").textContent !== message) $("trouble").textContent = message;
  $("outage").hidden = !message;
}

$("retry").addEventListener("click", retryAll);
