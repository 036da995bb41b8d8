// What the page shows is kept in the address, so that links, reloads and the back button work.

// `like` is the document from which the open one, `id`, was reached as a similar one.
const DEFAULTS = { q: "", sort: "", scoring: "bm25", id: "", like: "" };
const FILTER = "is.";

export const CLOSED = { id: "", like: "" };

/** `filters` are pairs of a field and a value. */
export function place() {
  const given = new URLSearchParams(location.hash.slice(1));
  const read = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, given.get(name) ?? value]));
  const filters = [...given]
    .filter(([name]) => name === "label" || name.startsWith(FILTER))
    .map(([name, value]) => [name === "label" ? "_label" : name.slice(FILTER.length), value]);
  return { ...read, filters, scoring: read.scoring === "cosine" ? "cosine" : "bm25" };
}

/** The address of the present place with some changes. */
export function link(changes) {
  const { filters, ...rest } = { ...place(), ...changes };
  const entries = Object.entries(rest).filter(([name, value]) => value !== DEFAULTS[name]);
  const chosen = filters.map(([field, value]) => [field === "_label" ? "label" : FILTER + field, value]);
  return `#${new URLSearchParams([...entries, ...chosen])}`;
}

/** A query as the server takes it. Its last word may be unfinished until a space follows. */
export const asQuery = (q) => ({ q, prefix: /\S$/.test(q) });
