// What shows before a search: the classes and their terms, or how to begin.

import { call, hasToken, latestOnly } from "./api.js";
import { chips } from "./detail.js";
import { $, el, noun, problem, whole } from "./dom.js";
import { place } from "./place.js";

const PAGE = 12;
const MOST_CHOICES = 500;
const begin = latestOnly();
let depth = PAGE;
let labels = [];

/** Fetches the labels, largest class first, and offers them as a filter. */
export async function loadLabels() {
  const reply = await call("labels");
  labels = Object.entries(reply.labels).sort(([, a], [, b]) => b - a);
  offerLabels();
}

export function offerLabels() {
  const select = $("label");
  const { label } = place();
  const names = [...new Set([...labels.slice(0, MOST_CHOICES).map(([name]) => name), label])].filter(Boolean).sort();
  const offered = [...select.options].slice(1).map((option) => option.value);
  // Rebuilding the list would close it under the user's hand.
  if (JSON.stringify(offered) !== JSON.stringify(names)) {
    select.replaceChildren(new Option("All classes", ""), ...names.map((name) => new Option(name, name)));
  }
  select.value = label;
  select.hidden = !names.length;
}

export async function showHome(stats) {
  const signal = begin();
  const { label } = place();
  const classes = labels.filter(([name]) => !label || name === label);
  $("empty").hidden = stats.documents > 0;
  $("welcome").hidden = !stats.documents;
  $("example").textContent = [
    `curl ${new URL("documents", location)}`,
    ...(hasToken() ? [`-H "Authorization: Bearer $TOKEN"`] : []),
    `-H 'Content-Type: application/json'`,
    `-d '{"text": "My dog ate my homework"}'`,
  ].join(" \\\n  ");
  const cards = await Promise.all(classes.slice(0, depth).map((entry) => card(...entry, signal)));
  if (signal.aborted) return;
  $("cards").replaceChildren(...cards);
  $("classes").hidden = !cards.length;
  $("more-classes").hidden = classes.length <= depth;
  $("more-classes").onclick = () => {
    depth += PAGE;
    showHome(stats);
  };
}

async function card(label, documents, signal) {
  const by = async (scheme) => (await call("class-terms", { label, scheme, k: 8 }, signal)).terms;
  // DI gives no weight to a term in one document alone, which in a tiny class is every term.
  const terms = await by("di")
    .then((found) => (found.length ? found : by("tfidf")))
    .then((found) => (found.length ? chips(found) : el("p.note", {}, "Its documents have no terms.")), problem);
  const size = el("span.score", {}, `${whole(documents)} ${noun(documents, "document")}`);
  return el("li", {}, el("div.heading", {}, el("h3", { dir: "auto", title: label }, label), size), terms);
}
