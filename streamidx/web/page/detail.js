// One document: why it scored, its text and metadata, its keywords, and the documents most like it.

import { call, latestOnly } from "./api.js";
import { $, badge, bar, decimal, el, passage, problem, whole } from "./dom.js";
import { link } from "./place.js";

const FIRST_LETTERS = 600;
const MOST_BARS = 12;
const begin = latestOnly();

export function clearDetail() {
  begin();
  $("document").replaceChildren();
}

export async function showDetail(id, { q, scoring }, stats) {
  const signal = begin();
  const ask = (path, body) => call(path, body, signal);
  const include = stats.store_text ? ["label", "snippet"] : ["label"];
  $("detail").ariaBusy = "true";
  let parts;
  try {
    const [stored, explanation, { keywords }, { hits }] = await Promise.all([
      ask(`documents?${new URLSearchParams({ id })}`),
      q.trim() && ask("explain", { id, q, scoring }),
      ask("keywords", { id, k: 10 }),
      ask("similar", { id, k: 4, include }),
    ]);
    parts = [
      heading(stored),
      text(stored.text),
      metadata(stored.metadata),
      explanation && section(`Why it scored ${decimal(explanation.score)}`, chart(explanation.terms)),
      section("Keywords", keywords.length ? chips(keywords) : note("It has no terms that carry weight.")),
      section("Similar documents", hits.length ? similar(hits) : note("No other document shares a term with it.")),
    ];
  } catch (error) {
    if (signal.aborted) return;
    parts = [error.status === 404 ? note("This document is no longer in the index.") : problem(error)];
  }
  $("document").replaceChildren(...parts.filter(Boolean));
  $("detail").ariaBusy = "false";
  $("detail").scrollTop = 0;
}

/** Terms as links that search for them. */
export function chips(terms) {
  const chip = ({ term, weight }) =>
    el("a.chip", { href: link({ q: term, id: "" }), dir: "auto", title: `Weight ${decimal(weight)}` }, term);
  return el("div.chips", {}, terms.map(chip));
}

const note = (words) => el("p.note", {}, words);
const section = (title, content) => el("section", {}, el("h3.caption", {}, title), content);

function heading({ id, label, added }) {
  const when = new Date(added).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  const time = el("time", { dateTime: added }, `Added ${when}`);
  return el("div.heading", {}, el("h2.id", { dir: "auto", title: id }, id), badge(label), time);
}

function text(all) {
  if (!all) return note(all === null ? "This index does not store its documents' text." : "The text is empty.");
  const paragraph = el("p.text", { dir: "auto" });
  const more = el("button.link", {}, "Show more");
  // A document may have megabytes, which would freeze the page if laid out at once.
  const show = (length) => {
    more.hidden = length >= all.length;
    paragraph.textContent = more.hidden ? all : `${all.slice(0, length).replace(/[\ud800-\udbff]$/, "")} …`;
    more.onclick = () => show(Math.min(20 * length, length + 200_000));
  };
  show(FIRST_LETTERS);
  return el("div", {}, paragraph, more);
}

function metadata(fields) {
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const pair = ([name, value]) => el("div", {}, el("dt", {}, name), el("dd", { dir: "auto" }, shown(value)));
  return Object.keys(fields).length > 0 && el("dl", {}, Object.entries(fields).map(pair));
}

function chart(terms) {
  if (!terms.length) return note("It has none of the query's terms.");
  const cells = (tag, properties, values) => values.map((value) => el(tag, properties, value));
  const share = (part) => el("td", {}, el("div.share", {}, bar(part / terms[0].contribution), decimal(part)));
  const row = ({ term, tf, df, idf, contribution }) =>
    el("tr", {}, el("th", { scope: "row", title: term }, term), share(contribution),
      cells("td", {}, [whole(tf), whole(df), idf.toFixed(2)]));
  const rest = terms.slice(MOST_BARS);
  const sum = rest.reduce((total, { contribution }) => total + contribution, 0);
  const others = rest.length > 0 && el("tr", {}, el("th", { scope: "row" }, `${whole(rest.length)} more`), share(sum));
  const columns = {
    Term: "",
    "Adds to the score": "",
    tf: "Times in this document",
    df: "Documents that have it",
    idf: "Its weight: higher when rarer",
  };
  const head = Object.entries(columns).map(([name, title]) => el("th", { scope: "col", title }, name));
  return el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, terms.slice(0, MOST_BARS).map(row), others));
}

function similar(hits) {
  const item = ({ id, label, score, snippet }) => {
    const name = el("span.id", { dir: "auto" }, id);
    const line = el("div.heading", {}, name, badge(label), el("span.score", {}, decimal(score)));
    return el("li", {}, el("a", { href: link({ id }) }, line, snippet && passage(snippet, false)));
  };
  return el("ol.similar", {}, hits.map(item));
}
