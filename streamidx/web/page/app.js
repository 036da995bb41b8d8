// Keeps the views in step with the address and with the index, and handles the keyboard.

import { clearDetail, showDetail } from "./detail.js";
import { $ } from "./dom.js";
import { loadLabels, offerLabels, showHome } from "./home.js";
import { watch } from "./live.js";
import { link, place } from "./place.js";
import { clearResults, rows, showResults } from "./results.js";

const TYPING_MS = 90;
const CLASSES_MS = 5000;
const wide = matchMedia("(min-width: 900px)");
const query = $("query");

let stats = null;
let typing = 0;
let listing = true;
// What each view was last drawn for.
const drawn = { search: null, generation: null, detail: null, classes: null, classesAt: -Infinity };

/** Go to a place that differs in some fields. Only a step is a new entry in the history. */
function go(changes, { step = false } = {}) {
  history[step ? "pushState" : "replaceState"](null, "", link(changes));
  return render();
}

async function render(options) {
  const here = place();
  const searching = here.q.trim() !== "";
  document.title = searching ? `${here.q} – streamidx` : "streamidx";
  if (!stats) return;
  const home = !searching && !here.id;
  $("home").hidden = !home;
  $("results").hidden = !searching;
  document.body.classList.toggle("opened", here.id !== "");
  if (home) showHome(stats);
  const search = searching ? link({ id: "" }) : null;
  if (search !== drawn.search || options) {
    Object.assign(drawn, { search, generation: stats.generation, detail: null });
    if (!searching) clearResults();
    listing = !searching || showResults(here, stats, options);
  }
  if (await listing) renderDetail();
}

function renderDetail() {
  const here = place();
  // Where there is room, the best hit is shown until another is chosen.
  const id = here.id || (wide.matches && rows()[0]?.dataset.id) || "";
  for (const row of rows()) row.ariaCurrent = row.dataset.id === id ? "true" : null;
  $("detail").hidden = !id;
  if (id === drawn.detail) return;
  drawn.detail = id;
  if (id) showDetail(id, here, stats);
  else clearDetail();
}

function followAddress() {
  const { q, scoring, id } = place();
  const left = drawn.detail;
  clearTimeout(typing);
  query.value = q;
  $("scoring").value = scoring;
  offerLabels();
  render();
  // On a narrow screen the document and the list take each other's place, and the focus must follow.
  if (id && !wide.matches) {
    $("detail").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (!id) {
    (rows().find((row) => row.dataset.id === left) ?? (wide.matches ? query : null))?.focus();
  }
}

async function onStats(latest, wasDown) {
  const isFirst = !stats || wasDown;
  const wasEmpty = !stats?.documents;
  stats = latest;
  const changed = drawn.generation !== stats.generation;
  // Hits never move under the reader: they are replaced on request, unless there are none.
  const hasNone = drawn.search && !rows().length && $("results").ariaBusy !== "true";
  if (isFirst || (changed && hasNone)) render({ keepDepth: true });
  else $("update").hidden = !changed;

  const isDue = isFirst || wasEmpty || performance.now() - drawn.classesAt > CLASSES_MS;
  if (isDue && drawn.classes !== stats.generation) {
    Object.assign(drawn, { classes: stats.generation, classesAt: Infinity });
    await loadLabels().catch(() => (drawn.classes = null));
    if ($("cards").matches(":hover, :focus-within")) drawn.classes = null;
    else if (!$("home").hidden) await showHome(stats);
    drawn.classesAt = performance.now();
  }
}

function submit() {
  clearTimeout(typing);
  return go({ q: query.value, id: "" }, { step: !place().q && query.value !== "" });
}

function onTyping(event) {
  clearTimeout(typing);
  // An input method's unfinished spelling is not yet a query.
  if (!event.isComposing) typing = setTimeout(submit, TYPING_MS);
}

function move(by) {
  const all = rows();
  const at = all.indexOf(document.activeElement);
  const next = all[Math.min(at + by, all.length - 1)];
  (next ?? query).focus();
  if (next && wide.matches) go({ id: next.dataset.id });
}

function onKey(event) {
  const { key, target } = event;
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey || $("unlock").open) return;
  const inList = target === document.body || $("hits").contains(target);
  if (key === "/" && target !== query) {
    query.focus();
    query.select();
  } else if (key === "ArrowDown" && target === query) {
    $("search").requestSubmit();
  } else if ((key === "ArrowDown" || key === "ArrowUp") && inList && rows()[0]?.checkVisibility()) {
    move(key === "ArrowDown" ? 1 : -1);
  } else if (key === "Enter" && wide.matches && $("hits").contains(target)) {
    go({ id: target.dataset.id }, { step: place().id !== target.dataset.id });
    $("detail").focus();
  } else if (key === "Escape" && target !== query) {
    if (place().id && !wide.matches) $("back").click();
    else (($("detail").contains(target) && rows().find((row) => row.ariaCurrent)) || query).focus();
  } else {
    return;
  }
  event.preventDefault();
}

query.addEventListener("input", onTyping);
query.addEventListener("compositionend", onTyping);
$("search").addEventListener("submit", async (event) => {
  event.preventDefault();
  await submit();
  if (document.activeElement === query && rows().length) move(1);
});
for (const name of ["label", "scoring"]) {
  $(name).addEventListener("change", () => go({ q: query.value, [name]: $(name).value, id: "" }));
}
$("more").addEventListener("click", async () => {
  const seen = rows().length;
  await render({ more: true });
  rows()[seen]?.focus();
});
$("update").addEventListener("click", () => render({ keepDepth: true }));
$("back").addEventListener("click", () => (location.hash = link({ id: "" })));
addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);
wide.addEventListener("change", () => render());

// Whatever was typed before this script had loaded is the query.
if (query.value) submit();
followAddress();
watch(onStats);
