// The open document's text, a stretch at a time: megabytes would freeze the page if laid out at once.

import { $, counted, marked, whole } from "./dom.js";
import { task } from "./tasks.js";

const box = $("reader");
let request = null;
let excerpt = null;
let current = -1;

const marks = () => $("text").querySelectorAll("mark");

/** Where the reader is, for `showText` to return to. */
export const position = () => excerpt && { id: excerpt.id, at: excerpt.at, current, top: box.scrollTop };

/** Shows `found`, the reply of /excerpt to `asked`, at its passage or at an `earlier` position. */
export function showText(asked, found, earlier) {
  moveTo.stop();
  [request, excerpt] = [asked, found];
  const { at, length } = excerpt;
  const snippet = excerpt.snippet ?? { text: "This index does not store its documents' text.", matches: [], start: 0 };
  const letters = Array.from(snippet.text);
  $("text").replaceChildren(...marked(snippet).filter(Boolean));
  $("text").classList.toggle("note", !length);
  if (!letters.length) $("text").append("The text is empty.");
  $("earlier").hidden = !snippet.start;
  $("earlier").onclick = () => moveTo(snippet.start);
  $("later").hidden = snippet.start + letters.length >= length;
  $("later").onclick = () => moveTo(snippet.start + letters.length);
  const ahead = snippet.matches.findIndex(([begin]) => snippet.start + begin >= at);
  select(Math.min(earlier?.current ?? (ahead < 0 ? Infinity : ahead), snippet.matches.length - 1));
  if (earlier) box.scrollTop = earlier.top;
  else reveal(letterAt(letters.slice(0, at - snippet.start).join("").length));
}

export function closeText() {
  moveTo.stop();
  excerpt = null;
}

const moveTo = task(async (ask, at) => {
  const found = await ask("excerpt", { ...request, at });
  if (found) showText(request, found);
});

function select(index) {
  const { before, total, previous, next } = excerpt;
  const all = marks();
  current = index;
  all.forEach((mark, i) => mark.classList.toggle("current", i === index));
  $("matches").hidden = !total;
  $("match").textContent = all.length ? `Match ${whole(before + index + 1)} of ${whole(total)}` : counted(total, "match", "matches");
  // Not `disabled`, which would drop the focus.
  $("previous").ariaDisabled = index <= 0 && previous === null;
  $("next").ariaDisabled = index >= all.length - 1 && next === null;
}

function step(by, beyond) {
  const mark = marks()[current + by];
  if (mark) {
    select(current + by);
    reveal(mark);
  } else if (beyond !== null) {
    moveTo(beyond);
  }
}

/** Scrolls the text alone, and not the page around it. */
function reveal(target) {
  box.scrollTop += target.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 3;
}

function letterAt(offset) {
  for (const node of $("text").childNodes) {
    if (offset < node.textContent.length) {
      const range = new Range();
      range.setStart(node.firstChild ?? node, offset);
      range.setEnd(node.firstChild ?? node, offset + 1);
      return range;
    }
    offset -= node.textContent.length;
  }
  return $("text");
}

$("previous").addEventListener("click", () => step(-1, excerpt.previous));
$("next").addEventListener("click", () => step(1, excerpt.next));
