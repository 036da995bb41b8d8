// The counts and the ingest rate in the header.

import { $, noun, whole } from "./dom.js";
import { retryAll, retryOld, task } from "./tasks.js";

const PERIOD_MS = 1000;
const RATE_WINDOW_MS = 5000;
const rates = Array(30).fill(0);
let samples = [];

/** Calls `onStats(stats)` about once a second, while the tab is in view. */
export async function watch(onStats) {
  const poll = task(async (ask) => {
    const stats = await ask("stats");
    showCounts(stats);
    setTimeout(poll.isTroubled() ? retryAll : retryOld);
    onStats(stats);
  });
  for (let first = true; ; first = false) {
    if (first || !document.hidden) await poll();
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  }
}

function showCounts(stats) {
  $("live").hidden = false;
  for (const [name, singular] of [["documents", "document"], ["terms", "term"]]) {
    $(name).textContent = whole(stats[name]);
    $(`${name}-unit`).textContent = noun(stats[name], singular);
  }
  showRate(stats.arrivals);
}

function showRate(arrivals) {
  const now = performance.now();
  samples = [...samples.filter(({ time }) => now - time <= RATE_WINDOW_MS), { time: now, arrivals }];
  const since = (then) => (then.time < now ? Math.max(0, (1000 * (arrivals - then.arrivals)) / (now - then.time)) : 0);
  const rate = since(samples[0]);
  $("rate").textContent = whole(rate < 10 ? Number(rate.toFixed(1)) : Math.round(rate));
  rates.shift();
  rates.push(since(samples.at(-2) ?? samples[0]));
  const top = Math.max(1, ...rates);
  $("sparkline").setAttribute("points", rates.map((value, i) => `${1 + 2 * i},${16 - (14 * value) / top}`).join(" "));
}
