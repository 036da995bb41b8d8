// The list of hits. It never moves under its reader: arrivals are announced, and come in on request.

import { $, badge, bar, counted, decimal, el, fill, marked, origin, titleOf } from "./dom.js";
import { condition, offerOrders, showFacets } from "./facets.js";
import { asQuery, CLOSED, link, place } from "./place.js";
import { task } from "./tasks.js";

const PAGE = 20;
const MOST_AT_ONCE = 1000;
const MOST_KEPT = 30;
// Earlier lists by their addresses, so that Back shows them as they were.
const kept = new Map();
let fields = { facets: [], sorts: [] };
// The reply of /find, with its `address`, `request` and `conditions`, when the `latest` document had arrived,
// and the last `generation` that it was held against.
let list = null;

export const rows = () => [...$("hits").querySelectorAll("a")];
export const isListed = () => list?.address === link(CLOSED);

/** Lists the present place. `depth` is how many hits it had on an earlier visit. */
export function showResults(stats, depth, onDrawn) {
  const earlier = isListed() ? list : depth && kept.get(link(CLOSED));
  offerOrders(fields.sorts);
  if (!earlier) return search(stats, depth, onDrawn);
  search.stop();
  if (earlier !== list) draw(earlier);
  onDrawn();
}

export const search = task(async (ask, stats, depth, onDrawn) => {
  const { q, sort, scoring, filters } = place();
  const { generation } = stats;
  if (fields.generation !== generation) fields = { ...(await ask("fields")), generation };
  const include = ["label", "metadata", ...(stats.store_text ? ["snippet"] : [])];
  const request = { ...asQuery(q), sort: sort || [], scoring, include };
  const conditions = filters.map(condition);
  const facets = [...new Set(["_label", ...fields.facets, ...filters.map(([field]) => field)])];
  const k = Math.min(Math.max(depth ?? 0, PAGE), MOST_AT_ONCE);
  const found = await ask("find", { ...request, k, facets, where: allOf(conditions) });
  const { added } = await ask("latest");
  // Later requests are narrower, and must not be relaxed for that.
  request.words = found.relaxed ? "any" : "all";
  const hasMore = found.total > found.hits.length;
  draw({ ...found, address: link(CLOSED), request, conditions, latest: added, generation, hasMore });
  onDrawn();
});

const allOf = (conditions) => (conditions.length ? { $and: conditions } : null);
const narrowed = (...more) => ({ ...list.request, where: allOf([...list.conditions, ...more]) });
const shown = () => list.hits.map(({ id }) => id);

/** Ranks move with each commit, so the next page is the best of those not shown, and not an offset. */
const showMore = task(async (ask) => {
  const unread = narrowed({ _id: { $nin: shown() } }, { _added: { $lte: list.latest } });
  const { hits, total } = await ask("find", { ...unread, k: PAGE });
  const seen = list.hits.length;
  list.hits.push(...hits);
  list.hasMore = total > hits.length;
  $("hits").append(...hits.map(row));
  $("more").hidden = !list.hasMore;
  rows()[seen]?.focus({ preventScroll: true });
});

const announce = task(async (ask, generation) => {
  const count = async (...more) => (await ask("find", { ...narrowed(...more), k: 0, include: [] })).total;
  const ids = shown();
  const arrived = await count({ _added: { $gt: list.latest } }, { _id: { $nin: ids } });
  const intact = await count({ _added: { $lte: list.latest } }, { _id: { $in: ids } });
  const names = list.request.q.trim() ? ["new match", "new matches"] : ["new document"];
  list.news = arrived ? `${counted(arrived, ...names)}: show` : intact < ids.length && "Hits have changed: update";
  list.generation = generation;
  fill($("update"), list.news);
});

/** Keeps up with the index. An empty list has no reader to disturb. */
export function recheckResults(stats, onDrawn) {
  if (!isListed() || list.generation === stats.generation || search.isBusy() || announce.isBusy()) return;
  if (list.hits.length && list.latest) announce(stats.generation);
  else search(stats, 0, onDrawn);
}

function draw(found) {
  showMore.stop();
  announce.stop();
  list = found;
  kept.delete(list.address);
  kept.set(list.address, list);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  const { q, filters } = place();
  $("count").textContent = q.trim() ? counted(list.total, "match", "matches") : counted(list.total, "document");
  fill($("update"), list.news);
  fill($("remarks"), remarks(q));
  offerOrders(fields.sorts);
  showFacets(list, filters);
  fill($("no-hits"), !list.total && noHits(filters));
  $("hits").replaceChildren(...list.hits.map(row));
  $("more").hidden = !list.hasMore;
  $("results").hidden = !list.total && !q.trim() && !filters.length;
}

function remarks(q) {
  const { corrections, ignored, relaxed } = list;
  const fixes = new Map(Object.entries(corrections));
  const corrected = q.replace(/[\p{L}\p{M}\p{N}]+/gu, (word) => fixes.get(word) ?? word);
  return [
    fixes.size > 0 && ["Did you mean ", el("a", { href: link({ ...CLOSED, q: corrected }) }, corrected), "?"],
    relaxed && "No document has all the words. These have some.",
    ignored.length > 0 && `Ignored: ${ignored.join(", ")}`,
  ].map((words) => words && el("p", {}, words));
}

function row(hit) {
  const best = Math.max(...list.hits.map(({ score }) => score));
  const score = hit.score > 0 && el("span.score", {}, bar(hit.score / best), decimal(hit.score));
  const heading = el("div.heading", {}, el("span.title", { dir: "auto" }, titleOf(hit)), badge(hit.label), score);
  const href = link({ ...CLOSED, id: hit.id });
  const anchor = el("a.hit", { href }, heading, origin(hit), hit.snippet && passage(hit.snippet));
  anchor.dataset.id = hit.id;
  return el("li", {}, anchor);
}

function passage(snippet) {
  // The server cuts a passage at about 200 characters, so a clearly shorter one ends where its document does.
  const isCut = snippet.text.length >= 160 && !/[.!?。！？]\s*$/.test(snippet.text);
  return el("p.passage", { dir: "auto" }, snippet.start > 0 && "… ", marked(snippet), isCut && "\u00a0…");
}

function noHits(filters) {
  const advice = filters.length
    ? el("a", { href: link({ filters: [] }) }, "Search without the filters")
    : "Try other words. A match that arrives will appear here.";
  return [el("h2", {}, "No document matches"), el("p", {}, advice)];
}

$("more").addEventListener("click", () => isListed() && showMore());
