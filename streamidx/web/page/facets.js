// The ways to narrow and order a list.

import { $, el, fill, whole } from "./dom.js";
import { CLOSED, link, place } from "./place.js";

const FIRST_VALUES = 6;

/** A facet's values are all spelt as text, so "2020" stands for the number too. */
export function condition([field, value]) {
  const isLiteral = field !== "_label" && /^(true|false|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?)$/.test(value);
  return { [field]: isLiteral ? { $in: [value, JSON.parse(value)] } : value };
}

export function showFacets({ facets, total }, filters) {
  const rows = Object.entries(facets).map(([field, counts]) => {
    const chosen = filters.filter(([name]) => name === field).map(([, value]) => value);
    // A value that all the matches have would narrow nothing.
    const others = Object.entries(counts).filter(([value, count]) => count < total && !chosen.includes(value));
    const choices = [
      ...chosen.map((value) => choice(field, value, total, filters, true)),
      ...others.sort(([, a], [, b]) => b - a).map(([value, count]) => choice(field, value, count, filters, false)),
    ];
    return choices.length > 0 && row(field === "_label" ? "class" : field, choices);
  });
  fill($("facets"), rows);
}

function choice(field, value, count, filters, isChosen) {
  const toggled = isChosen ? filters.filter(([f, v]) => f !== field || v !== value) : [...filters, [field, value]];
  const properties = { href: link({ ...CLOSED, filters: toggled }), title: isChosen ? "Remove this filter" : value };
  const name = el("bdi", {}, value || "(empty)");
  return el(isChosen ? "a.chip.chosen" : "a.chip", properties, name, " ", el("small", {}, isChosen ? "✕" : whole(count)));
}

function row(name, choices) {
  const rest = choices.slice(FIRST_VALUES);
  const more = rest.length > 0 && el("button.link", {}, `${rest.length} more`);
  more && more.addEventListener("click", () => {
    more.replaceWith(...rest);
    rest[0].focus();
  });
  return el("div.facet", { role: "group", ariaLabel: name }, el("span.note", {}, name), choices.slice(0, FIRST_VALUES), more);
}

export function offerOrders(fields) {
  const { q, sort } = place();
  const orders = new Map([
    ["", q.trim() ? "Best match" : "Newest first"],
    ...(q.trim() ? [["-_added", "Newest first"]] : []),
    ["_added", "Oldest first"],
    ...fields.flatMap((field) => [[field, `${field}, rising`], [`-${field}`, `${field}, falling`]]),
  ]);
  if (!orders.has(sort)) orders.set(sort, sort === "-_added" ? "Last added first" : sort);
  const select = $("sort");
  // Rebuilding the menu would close it under the user's hand.
  if (String([...select.options].map(({ value, text }) => [value, text])) !== String([...orders])) {
    select.replaceChildren(...[...orders].map(([value, text]) => new Option(text, value)));
  }
  select.value = sort;
}
