// Building elements. Strings only ever become text nodes, so a document cannot become markup.

export const $ = (id) => document.getElementById(id);

/** el("p.note", {title: "…"}, children) */
export function el(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const whole = (number) => number.toLocaleString("en");
export const noun = (number, singular) => (number === 1 ? singular : `${singular}s`);
export const decimal = (number) => number.toFixed(3);
export const problem = (error) => el("p.problem", { role: "alert" }, error.message);
export const badge = (label) => label && el("span.badge", { dir: "auto", title: label }, label);

export function bar(share) {
  const fill = el("span");
  fill.style.width = `${100 * Math.max(0, Math.min(1, share))}%`;
  return el("span.bar", { ariaHidden: "true" }, fill);
}

// The server cuts a passage at about 200 characters, so a clearly shorter one ends where its document does.
const isCut = (letters) => letters.length >= 160 && !/[.!?。！？]/.test(letters.at(-1));

/** Offsets count code points, whereas a JavaScript string's count UTF-16 units. */
export function passage(snippet, marked = true) {
  const letters = Array.from(snippet.text);
  const parts = [snippet.start > 0 && "… "];
  let at = 0;
  for (const [begin, end] of marked ? snippet.matches : []) {
    parts.push(letters.slice(at, begin).join(""), el("mark", {}, letters.slice(begin, end).join("")));
    at = end;
  }
  return el("p.passage", { dir: "auto" }, parts, letters.slice(at).join(""), isCut(letters) && " …");
}
