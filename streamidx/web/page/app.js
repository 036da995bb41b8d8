// Keeps the views in step with the address, the history and the index, and handles the keyboard.

import { closeDetail, recheckDetail, showDetail } from "./detail.js";
import { $ } from "./dom.js";
import { recheckHome } from "./home.js";
import { watch } from "./live.js";
import { CLOSED, link, place } from "./place.js";
import { position } from "./reader.js";
import { isListed, recheckResults, rows, search, showResults } from "./results.js";
import { retryAll } from "./tasks.js";

const TYPING_MS = 90;
// After such a pause a query counts as a search of its own, to which Back returns.
const PAUSE_MS = 1500;
const REMEMBER_MS = 150;
const wide = matchMedia("(min-width: 900px)");
const query = $("query");

let stats = null;
let opened = null;
let typing = 0;
let remembering = 0;
let draftUntil = 0;

const isHome = ({ q, filters, id } = place()) => !q.trim() && !filters.length && !id;

/** Goes to an address. Only a step is a new entry in the history. */
function go(address, { step = true } = {}) {
  clearTimeout(typing);
  draftUntil = 0;
  if (address === link()) return render();
  remember();
  if (step) history.pushState({ hasPrevious: true }, "", address);
  else history.replaceState({ hasPrevious: history.state?.hasPrevious }, "", address);
  return render();
}

/** Keeps the reader's place in the history's entry. */
function remember() {
  clearTimeout(remembering);
  if (!isListed()) return;
  const text = showDetail.isBusy() ? history.state?.view?.text : position();
  const view = { depth: rows().length, scroll: scrollY, pane: $("detail").scrollTop, text };
  history.replaceState({ ...history.state, view }, "");
}

function rememberSoon() {
  clearTimeout(remembering);
  remembering = setTimeout(remember, REMEMBER_MS);
}

/** `view` is how this place looked when it was left. */
function render(view) {
  const here = place();
  document.title = here.q.trim() ? `${here.q} – streamidx` : "streamidx";
  if (query.value !== here.q) query.value = here.q;
  $("scoring").value = here.scoring;
  if (!stats) return;
  const left = opened?.id;
  const isNewList = !isListed();
  document.body.classList.toggle("at-home", isHome());
  document.body.classList.toggle("opened", here.id !== "");
  recheckHome(stats, isHome());
  if (here.id) renderDetail(view);
  return showResults(stats, view?.depth, () => {
    renderDetail(view);
    if (here.id && !wide.matches) return;
    if (view || isNewList) scrollTo(0, view?.scroll ?? 0);
    // On a narrow screen the document and the list take each other's place, and the focus must follow.
    if (!wide.matches && !isNewList) rows().find((row) => row.dataset.id === left)?.focus({ preventScroll: !!view });
  });
}

function renderDetail(view) {
  const here = place();
  // Where there is room, the best hit is shown until another is chosen.
  here.id ||= (wide.matches && here.q.trim() && rows()[0]?.dataset.id) || "";
  for (const row of rows()) row.ariaCurrent = row.dataset.id === here.id ? "true" : null;
  $("detail").hidden = !here.id;
  $("back").hidden = wide.matches && here.q.trim() !== "" && !here.like;
  if (opened && ["id", "like", "q", "scoring"].every((name) => opened[name] === here[name])) return;
  opened = here;
  if (!here.id) return closeDetail();
  if (!wide.matches) {
    $("detail").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  const earlier = view?.text?.id === here.id ? view.text : null;
  showDetail(here, stats.generation, earlier, () => {
    if (!earlier) return;
    $("detail").scrollTop = view.pane;
    if (!wide.matches) scrollTo(0, view.scroll);
  });
}

function onStats(latest) {
  const isFirst = !stats;
  stats = latest;
  if (isFirst) return render(history.state?.view);
  recheckHome(stats, isHome());
  recheckResults(stats, renderDetail);
  recheckDetail(stats);
}

/** The letters of one query share an entry in the history. */
function submit() {
  if (query.value === place().q) return clearTimeout(typing);
  const listing = go(link({ ...CLOSED, q: query.value }), { step: performance.now() > draftUntil });
  draftUntil = performance.now() + PAUSE_MS;
  return listing;
}

function onTyping(event) {
  clearTimeout(typing);
  // An input method's unfinished spelling is not yet a query.
  if (!event.isComposing) typing = setTimeout(submit, TYPING_MS);
}

function move(by) {
  const all = rows();
  const next = all[Math.min(all.indexOf(document.activeElement) + by, all.length - 1)];
  (next ?? query).focus();
  if (next && wide.matches) go(next.hash, { step: false });
}

function onKey(event) {
  const { key, target } = event;
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey || $("unlock").open) return;
  const isOnHit = $("hits").contains(target);
  if (key === "Enter") retryAll();
  if (key === "/" && target !== query) {
    query.focus();
    query.select();
  } else if (key === "ArrowDown" && target === query) {
    Promise.resolve(submit()).then(() => document.activeElement === query && move(1));
  } else if (/^Arrow(Up|Down)$/.test(key) && (isOnHit || target === document.body) && rows()[0]?.checkVisibility()) {
    move(key === "ArrowDown" ? 1 : -1);
  } else if (key === "Enter" && wide.matches && isOnHit) {
    go(target.hash);
    $("detail").focus();
  } else if (key === "Escape" && target !== query) {
    if (place().id && !wide.matches) $("back").click();
    else (($("detail").contains(target) && rows().find((row) => row.ariaCurrent)) || query).focus();
  } else {
    // A letter goes to the box from anywhere.
    if (/^(\S|Backspace)$/u.test(key) && !target.matches("input, select")) query.focus();
    return;
  }
  event.preventDefault();
}

function onClick(event) {
  rememberSoon();
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.getAttribute("href"));
}

query.addEventListener("input", onTyping);
query.addEventListener("compositionend", onTyping);
// Typing over a selection begins another search.
query.addEventListener("beforeinput", () => query.selectionStart < query.selectionEnd && (draftUntil = 0));
$("search").addEventListener("submit", (event) => {
  event.preventDefault();
  submit();
  draftUntil = 0;
});
for (const name of ["sort", "scoring"]) {
  $(name).addEventListener("change", () => go(link({ ...CLOSED, q: query.value, [name]: $(name).value })));
}
$("update").addEventListener("click", () =>
  search(stats, rows().length, () => {
    renderDetail();
    scrollTo(0, 0);
  }),
);
$("back").addEventListener("click", () => (history.state?.hasPrevious ? history.back() : go(link(CLOSED), { step: false })));
addEventListener("click", onClick);
addEventListener("keydown", onKey);
addEventListener("scroll", rememberSoon, true);
addEventListener("popstate", () => {
  clearTimeout(typing);
  clearTimeout(remembering);
  draftUntil = 0;
  render(history.state?.view);
});
wide.addEventListener("change", () => render());

history.scrollRestoration = "manual";
// Whatever was typed before this script had loaded is the query.
if (query.value) submit();
render();
watch(onStats);
