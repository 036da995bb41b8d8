// Building elements. Strings only ever become text nodes, so a document cannot become markup.

export const $ = (id) => document.getElementById(id);

/** Replaces an element's children, and hides it if there are none. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  element.hidden = !element.hasChildNodes();
}

/** el("p.note", {title: "…"}, children) */
export function el(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const whole = (number) => number.toLocaleString("en");
export const noun = (number, singular, plural = `${singular}s`) => (number === 1 ? singular : plural);
export const counted = (number, singular, plural) => `${whole(number)} ${noun(number, singular, plural)}`;
export const decimal = (number) => (Math.abs(number) < 0.01 ? number.toPrecision(2) : number.toFixed(3));
export const note = (words) => el("p.note", {}, words);
export const badge = (label) => label && el("span.badge", { dir: "auto", title: label }, label);

export function bar(share) {
  const filled = el("span");
  filled.style.width = `${100 * Math.max(0, Math.min(1, share))}%`;
  return el("span.bar", { ariaHidden: "true" }, filled);
}

/** What heads a document: its title, or else the end of its id, where a path has the file's name. */
export function titleOf({ id, metadata }) {
  const named = ["title", "subject", "name", "filename"].map((field) => metadata[field]);
  return named.find((value) => typeof value === "string" && value.trim()) ?? id.match(/[^/\\]{8,}$|[^/\\]+\.\w+$/)?.[0] ?? id;
}

/** The id under a title that differs from it. A long one loses its middle. */
export function origin(hit) {
  const letters = Array.from(hit.id);
  const short = letters.length > 70 ? `${letters.slice(0, 15).join("")}…${letters.slice(-54).join("")}` : hit.id;
  return titleOf(hit) !== hit.id && el("p.origin", { title: hit.id }, short);
}

/** A snippet's text and marks. Offsets count code points, whereas a JavaScript string's count UTF-16 units. */
export function marked({ text, matches }) {
  const letters = Array.from(text);
  const parts = [];
  let at = 0;
  for (const [begin, end] of matches) {
    parts.push(letters.slice(at, begin).join(""), el("mark", {}, letters.slice(begin, end).join("")));
    at = end;
  }
  return [...parts, letters.slice(at).join("")];
}
