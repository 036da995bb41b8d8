// What the page shows is kept in the address, so that links, reloads and the back button work.

const DEFAULTS = { q: "", label: "", scoring: "cosine", id: "" };

export function place() {
  const given = new URLSearchParams(location.hash.slice(1));
  const read = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, given.get(name) ?? value]));
  return { ...read, scoring: read.scoring === "bm25" ? "bm25" : "cosine" };
}

/** The address of the present place with some changes. */
export function link(changes) {
  const entries = Object.entries({ ...place(), ...changes }).filter(([name, value]) => value !== DEFAULTS[name]);
  return `#${new URLSearchParams(entries)}`;
}
