// One document: its text, why it scored, its keywords, and the documents most like it. No part waits for a later one.

import { $, badge, bar, decimal, el, fill, note, origin, titleOf, whole } from "./dom.js";
import { asQuery, CLOSED, link } from "./place.js";
import { closeText, position, showText } from "./reader.js";
import { task } from "./tasks.js";

const MOST_BARS = 12;
// The place that is shown, its document's `version`, and the last `generation` that this was held against.
let open = null;

const versionOf = (found) => found && JSON.stringify([found.added, found.length, found.label, found.metadata]);
const caption = (title) => el("h3.caption", {}, title);

/** `earlier` is a position in the text. `onDrawn` is called after each part. */
export const showDetail = task(async (ask, here, generation, earlier, onDrawn, isRefresh = false) => {
  for (const other of [showWhy, showKeywords, showSimilar, probe]) other.stop();
  const request = { id: here.id, ...asQuery(here.q) };
  const found = await ask("excerpt", { ...request, at: earlier?.at });
  open = { here, generation, version: versionOf(found) };
  $("document").hidden = !found;
  fill($("fate"), found ? isRefresh && "This document has just changed." : `“${here.id}” has been removed from the index.`);
  if (!found) return closeText();
  if (!isRefresh) {
    for (const id of ["why", "keywords", "similar"]) fill($(id));
    $("detail").scrollTop = 0;
  }
  fill($("about"), heading(found));
  fill($("metadata"), Object.entries(found.metadata).filter(([, value]) => value !== titleOf(found)).map(field));
  showText(request, found, earlier);
  onDrawn();
  for (const part of [showWhy, showKeywords, showSimilar]) part(here).then(onDrawn);
});

export function closeDetail() {
  for (const part of [showDetail, showWhy, showKeywords, showSimilar, probe]) part.stop();
  closeText();
  open = null;
  $("document").hidden = $("fate").hidden = true;
}

/** Follows edits and removals of the open document. */
export function recheckDetail({ generation }) {
  if (open && open.generation !== generation && !showDetail.isBusy() && !showDetail.isTroubled() && !probe.isBusy()) {
    probe(generation);
  }
}

const probe = task(async (ask, generation) => {
  const found = await ask("excerpt", { id: open.here.id, size: 0 });
  if (versionOf(found) === open.version) open.generation = generation;
  else showDetail(open.here, generation, position(), () => {}, true);
});

const showWhy = task(async (ask, { id, like, q, scoring }) => {
  const found = like ? await ask("compare", { id, other: like, k: MOST_BARS }) : q.trim() && (await explain(ask, id, q, scoring));
  if (!found?.terms?.length) return fill($("why"));
  const score = decimal(found.score);
  fill($("why"), caption(like ? `Why it is similar: cosine ${score}` : `Why it scored ${score}`), chart(found));
});

async function explain(ask, id, q, scoring) {
  if (scoring !== "cosine") return ask("explain", { id, ...asQuery(q), scoring: "find" });
  // A cosine is explained for the plain words, which is not the hit's score if `find` has completed or dropped one.
  const { hits } = await ask("find", { ...asQuery(q), scoring, where: { _id: id }, include: [] });
  const found = await ask("explain", { id, q });
  return Math.abs(found?.score - hits[0]?.score) < 1e-6 && found;
}

const showKeywords = task(async (ask, { id }) => {
  const { keywords = [] } = (await ask("keywords", { id, k: 10 })) ?? {};
  fill($("keywords"), caption("Keywords"), keywords.length ? chips(keywords) : note("It has no terms that carry weight."));
});

const showSimilar = task(async (ask, { id }) => {
  const { hits = [] } = (await ask("similar", { id, k: 4, include: ["label", "metadata"] })) ?? {};
  // Under log tf the telling terms lead, and not the frequent ones.
  const shared = await Promise.all(hits.map((hit) => ask("compare", { id, other: hit.id, k: 5, weighting: { tf: "log" } })));
  const items = hits.map((hit, i) => similar(hit, id, shared[i]?.terms ?? []));
  const content = hits.length ? el("ol.similar", {}, items) : note("No other document shares a term with it.");
  fill($("similar"), caption("Similar documents"), content);
});

/** Terms as links that search for them. */
export function chips(terms) {
  const chip = ({ term }) => el("a.chip", { href: link({ ...CLOSED, q: term }), dir: "auto" }, term);
  return el("div.chips", {}, terms.map(chip));
}

function heading(found) {
  const when = new Date(found.added).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  const time = el("time", { dateTime: found.added }, `Added ${when}`);
  return [el("div.heading", {}, el("h2.title", { dir: "auto" }, titleOf(found)), badge(found.label), time), origin(found)];
}

function field([name, value]) {
  const shown = (item) => (typeof item === "string" ? item : JSON.stringify(item));
  return el("div", {}, el("dt", {}, name), el("dd", { dir: "auto" }, [value].flat().map(shown).join(", ")));
}

function chart({ score, terms }) {
  const cells = (tag, properties, values) => values.map((value) => el(tag, properties, value));
  const share = (part) => el("td", {}, el("div.share", {}, bar(part / terms[0].contribution), decimal(part)));
  const row = ({ term, tf, df, idf, contribution }) =>
    el("tr", {}, el("th", { scope: "row", title: term }, term), share(contribution),
      cells("td", {}, [whole(tf), whole(df), idf.toFixed(2)]));
  const first = terms.slice(0, MOST_BARS);
  const rest = first.reduce((left, { contribution }) => left - contribution, score);
  const others = rest > 1e-6 * score && el("tr", {}, el("th", { scope: "row" }, "the rest"), share(rest));
  const columns = {
    Term: "",
    "Adds to the score": "",
    tf: "Times in this document",
    df: "Documents that have it",
    idf: "Its weight: higher when rarer",
  };
  const head = Object.entries(columns).map(([name, title]) => el("th", { scope: "col", title }, name));
  return el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, first.map(row), others));
}

function similar(hit, like, terms) {
  const name = el("span.title", { dir: "auto" }, titleOf(hit));
  const line = el("div.heading", {}, name, badge(hit.label), el("span.score", {}, decimal(hit.score)));
  const why = terms.length > 0 && note(`Shares ${terms.map(({ term }) => term).join(", ")}`);
  return el("li", {}, el("a", { href: link({ id: hit.id, like }) }, line, why));
}
