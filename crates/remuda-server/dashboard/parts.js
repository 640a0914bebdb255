// The pieces that pages are made of.

import { now } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { href, withCursors } from "./route.js";

/** The colour of each state of a fleet or a node, and of each kind of event. All else is grey. */
const TONES = new Map(
  Object.entries({
    good: ["up", "ready", "node_ready"],
    busy: [
      "changing",
      "pending",
      "starting",
      "waiting",
      "updating",
      "stopping",
      "deleting",
      "node_launching",
      "node_starting",
      "node_updating",
      "goal_changed",
    ],
    warn: ["degraded", "kept", "unknown", "held", "warning", "doubt", "node_stopped"],
    bad: ["failing", "failed", "gone", "unhealthy", "node_failed", "node_unhealthy"],
  }).flatMap(([tone, names]) => names.map((name) => [name, tone])),
);

/** @param {string} name */
export const tone = (name) => TONES.get(name) ?? "idle";

/** @type {(name: string, colour?: string) => HTMLElement} */
export const badge = (name, colour = tone(name)) =>
  h("span", { class: `badge ${colour}` }, format.words(name));

/** @param {Child[]} content */
export const muted = (...content) => h("span", { class: "muted" }, content);

/** @param {string | null} text */
export const mono = (text) => (text ? h("span", { class: "mono" }, text) : muted(format.NONE));

/** @param {boolean} isSpot */
export const spot = (isSpot) => isSpot && [" ", h("span", { class: "tag" }, "spot")];

/** @param {string} fleet */
export const fleetLink = (fleet) => h("a", { href: href(["fleets", fleet]) }, fleet);

/** @type {(fleet: string, node: string) => HTMLElement} */
export const nodeLink = (fleet, node) =>
  h("a", { href: href(["fleets", fleet, "nodes", node]) }, node);

/** A message of the server's, which puts names between backticks. @param {string} text */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @type {(end: Time | null) => HTMLElement} */
export function timeLeft(end) {
  if (!end) return muted("No limit");
  const left = Date.parse(end) - now();
  const attributes = {
    datetime: end,
    title: format.clock(Date.parse(end)),
    class: left < 15 * format.MINUTE && "soon",
  };
  return h("time", attributes, left > 0 ? format.duration(left) : "Over");
}

/** @type {(parts: { title: string, above?: Child, beside?: Child, actions?: Child }) => HTMLElement} */
export function heading({ title, above, beside, actions }) {
  return h(
    "div",
    { class: "heading" },
    above && h("nav", { class: "crumbs", "aria-label": "Breadcrumb" }, above),
    h("h1", { tabindex: -1 }, title),
    beside,
    actions && h("div", { class: "actions" }, actions),
  );
}

/** @type {(title: string, aside: Child, ...content: Child[]) => HTMLElement} */
export function panel(title, aside, ...content) {
  const head = h("div", { class: "panel-head" }, h("h2", {}, title), aside);
  return h("section", { class: "panel", "data-key": title, "aria-label": title }, head, content);
}

/** @param {[label: string, value: Child, note?: Child][]} figures */
export function stats(figures) {
  const items = figures.map(([label, value, note]) =>
    h(
      "div",
      {},
      h("dt", {}, label),
      h("dd", { class: "figure" }, value),
      h("dd", { class: "note" }, note),
    ),
  );
  return h("dl", { class: "stats" }, items);
}

/** A bar of coloured shares of `whole`. The text beside it says the same. @type {(shares: [tone: string, amount: number][], whole: number) => HTMLElement} */
export function meter(shares, whole) {
  const drawn = shares.filter(([, amount]) => amount > 0);
  const parts = drawn.map(([tone, amount]) =>
    h("i", {
      class: tone,
      "data-key": tone,
      style: `width: ${100 * Math.min(amount / whole, 1)}%`,
    }),
  );
  return h("span", { class: "meter", "aria-hidden": "true" }, parts);
}

/**
 * On a narrow screen each row becomes a card, headed by its first cell.
 * @template Row
 * @param {(Column<Row> | false)[]} wanted
 * @param {Row[]} rows
 * @param {(row: Row) => string} [key]
 */
export function table(wanted, rows, key) {
  const columns = wanted.filter((column) => column !== false);
  const titles = columns.map((it) => h("th", { scope: "col", class: it.class }, it.title));
  const lines = rows.map((row) => {
    const cells = columns.map((it) =>
      h("td", { class: it.class, "data-label": it.title }, it.cell(row)),
    );
    return h("tr", { "data-key": key?.(row) }, cells);
  });
  return h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines));
}

/** @type {(route: Route, next: string | null) => Child} */
export function pager(route, next) {
  const cursors = route.query.getAll("after");
  if (!next && cursors.length === 0) return null;
  /** @type {(label: string, target: string[] | null) => HTMLElement} */
  const step = (label, target) => {
    const onclick = () => target && location.assign(withCursors(route, target));
    return h("button", { type: "button", "aria-disabled": !target && "true", onclick }, label);
  };
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    muted(`Page ${cursors.length + 1}`),
    step("Previous", cursors.length ? cursors.slice(0, -1) : null),
    step("Next", next ? [...cursors, next] : null),
  );
}

/** A form whose fields become the address's query. @type {(route: Route, ...fields: Child[]) => HTMLElement} */
export function filters(route, ...fields) {
  /** @param {Event} event */
  const apply = (event) => {
    event.preventDefault();
    const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))];
    const values = entries.map(([name, value]) => [name, String(value).trim()]);
    location.assign(href(route.path, new URLSearchParams(values.filter(([, value]) => value))));
  };
  return h("form", { class: "filters", onchange: apply, onsubmit: apply }, fields);
}

/** A filter. @type {(route: Route, name: string, any: string, values: string[], label?: (value: string) => string) => HTMLElement} */
export function choice(route, name, any, values, label = String) {
  const chosen = route.query.get(name);
  const options = [...new Set(chosen ? [...values, chosen] : values)].map((value) =>
    h("option", { value, "data-key": value, selected: value === chosen }, label(value)),
  );
  const all = h("option", { value: "" }, any);
  return h("select", { name, "aria-label": format.words(name) }, all, options);
}

/** @type {(route: Route, fleets: Fleet[]) => HTMLElement} */
export const fleetChoice = (route, fleets) =>
  choice(
    route,
    "fleet",
    "All fleets",
    fleets.map((fleet) => fleet.name),
  );

/** @type {(title: string, ...advice: Child[]) => HTMLElement} */
export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("div", {}, advice));

/** @type {(tone: string, cause: string, fix?: string) => HTMLElement} */
export function notice(tone, cause, fix) {
  return h(
    "div",
    { class: `notice ${tone}`, "data-key": "notice", role: tone === "bad" && "alert" },
    h("p", {}, prose(format.capital(cause))),
    fix && h("p", { class: "muted" }, prose(format.capital(fix))),
  );
}
