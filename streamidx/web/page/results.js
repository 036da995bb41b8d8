// The list of hits.

import { call, latestOnly } from "./api.js";
import { $, badge, bar, decimal, el, noun, passage, problem, whole } from "./dom.js";
import { link } from "./place.js";

const PAGE = 20;
const MOST = 1000;
const begin = latestOnly();
let depth = PAGE;

export const rows = () => [...$("hits").querySelectorAll("a")];

export function clearResults() {
  begin();
  for (const id of ["hits", "no-hits", "count"]) $(id).replaceChildren();
  $("more").hidden = $("update").hidden = true;
  $("results").ariaBusy = "false";
}

/** Resolves to whether this search was still the latest when it ended. */
export async function showResults({ q, label, scoring }, stats, { more = false, keepDepth = false } = {}) {
  const signal = begin();
  depth = more ? depth + PAGE : keepDepth ? depth : PAGE;
  const include = stats.store_text ? ["label", "snippet"] : ["label"];
  $("results").ariaBusy = "true";
  try {
    // One more than is shown tells whether there are more. All are fetched anew, as ranks move with each commit.
    const asked = { q, scoring, include, k: depth + 1, where: label ? { _label: label } : null };
    const start = performance.now();
    const { hits } = await call("search", asked, signal);
    const shown = hits.slice(0, depth);
    const hasMore = hits.length > depth;
    const count = `${hasMore ? "Best " : ""}${whole(shown.length)} ${noun(shown.length, "hit")}`;
    $("count").textContent = `${count} in ${whole(Math.ceil(performance.now() - start))} ms`;
    $("hits").replaceChildren(...shown.map((hit) => row(hit, hits[0].score)));
    $("no-hits").replaceChildren(hits.length ? "" : noHits(label));
    $("more").hidden = !hasMore || depth >= MOST;
  } catch (error) {
    if (signal.aborted) return false;
    clearResults();
    $("no-hits").append(problem(error));
  }
  $("update").hidden = true;
  $("results").ariaBusy = "false";
  return true;
}

function row(hit, best) {
  const score = el("span.score", {}, bar(hit.score / best), decimal(hit.score));
  const heading = el("div.heading", {}, el("span.id", { dir: "auto", title: hit.id }, hit.id), badge(hit.label), score);
  const anchor = el("a.hit", { href: link({ id: hit.id }) }, heading, hit.snippet && passage(hit.snippet));
  anchor.dataset.id = hit.id;
  return el("li", {}, anchor);
}

function noHits(label) {
  const advice = label
    ? el("a", { href: link({ label: "" }) }, "Search all classes")
    : "Whole words match, so finish the last one or try others.";
  return el("div.blank", {}, el("h2", {}, "No document matches"), el("p", {}, advice));
}
