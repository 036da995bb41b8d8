// What shows beside the newest documents: trending terms, the classes, unread files, or how to begin.

import { hasToken } from "./api.js";
import { chips } from "./detail.js";
import { $, counted, el, fill, note } from "./dom.js";
import { link } from "./place.js";
import { task } from "./tasks.js";

const PAGE = 12;
const TERMS_MS = 5000;
const SOURCES_MS = 2000;
const MOST_TRENDING = 1000;
// A log-likelihood ratio that chance passes once in a thousand times.
const SIGNIFICANT = 10.83;
let depth = PAGE;
const drawn = { terms: {}, sourcesAt: -Infinity, unread: "" };

export function recheckHome({ generation, documents }, isHome) {
  const now = performance.now();
  $("empty").hidden = documents > 0 || !isHome;
  if (now - drawn.sourcesAt > SOURCES_MS && !showSources.isBusy()) {
    drawn.sourcesAt = now;
    showSources(documents);
  }
  const { terms } = drawn;
  const isDue = !terms.documents || !documents || now - terms.at > TERMS_MS;
  const isInUse = document.querySelector(".home a:hover, .home a:focus");
  if (isHome && isDue && terms.generation !== generation && !isInUse && !showClasses.isBusy() && !showTrending.isBusy()) {
    drawn.terms = { generation, documents, at: now };
    showClasses(documents);
    showTrending(documents);
  }
}

const showSources = task(async (ask, documents) => {
  const { folders, total, unread } = await ask("sources");
  const advice = folders.length ? `Put files in ${folders.join(" or ")}, or post a document.` : "Add a document.";
  const example = [
    `curl ${new URL("documents", location)}`,
    ...(hasToken() ? [`-H "Authorization: Bearer $TOKEN"`] : []),
    `-H 'Content-Type: application/json'`,
    `-d '{"text": "My dog ate my homework"}'`,
  ].join(" \\\n  ");
  // Drawing the same again would undo a selection that is about to be copied.
  const state = JSON.stringify([advice, total, unread]);
  if (state === drawn.unread) return;
  drawn.unread = state;
  $("advice").textContent = `${advice} It can be found the moment it is written.`;
  $("example").textContent = example;
  $("unread").hidden = !total;
  $("unread").open ||= !documents;
  $("unread-count").textContent = `${counted(total, "file or record", "files or records")} could not be read`;
  const item = ({ source, place, reason }) => el("li", {}, el("b", {}, source, place && `, ${place}`), ` ${reason}`);
  fill($("unread-list"), unread.map(item), total > unread.length && el("li", {}, `These are the latest ${unread.length}.`));
});

/** The newest tenth against the rest, which suits a stream of any pace. */
const showTrending = task(async (ask, documents) => {
  const k = Math.min(MOST_TRENDING, Math.ceil(documents / 10));
  const { hits } = await ask("find", { k, count: false, include: [] });
  const found = await ask("trending", { where: { _id: { $in: hits.map(({ id }) => id) } }, k: 12 });
  const terms = found.terms.filter(({ score }) => score > SIGNIFICANT);
  const caption = el("h2.caption", {}, `Trending in the newest ${counted(k, "document")}`);
  fill($("trending"), terms.length > 0 && [caption, chips(terms)]);
});

const showClasses = task(async (ask, documents) => {
  const classes = Object.entries((await ask("labels")).labels).sort(([, a], [, b]) => b - a);
  const cards = await Promise.all(classes.slice(0, depth).map((entry) => card(ask, entry, documents)));
  $("cards").replaceChildren(...cards);
  $("classes").hidden = !cards.length;
  $("more-classes").hidden = classes.length <= depth;
});

async function card(ask, [label, documents], all) {
  // A term that is also in many documents outside the class, such as "the", tells nothing.
  const weighting = { max_df: Math.ceil(documents + (all - documents) / 4) };
  const by = async (scheme) => (await ask("class-terms", { label, scheme, weighting, k: 16 }))?.terms ?? [];
  // DI gives no weight to a term in one document alone, which in a tiny class is every term.
  const found = await by("di").then((some) => (some.length ? some : by("tfidf")));
  const terms = found.filter(({ term }) => !/^\w$/.test(term)).slice(0, 8);
  const name = el("h3", {}, el("a", { href: link({ filters: [["_label", label]] }), dir: "auto" }, label));
  const heading = el("div.heading", {}, name, el("span.score", {}, counted(documents, "document")));
  return el("li", {}, heading, terms.length ? chips(terms) : note("No term sets it apart."));
}

$("more-classes").addEventListener("click", () => {
  depth += PAGE;
  showClasses(drawn.terms.documents);
});
