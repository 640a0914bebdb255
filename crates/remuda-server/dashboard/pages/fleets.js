import { getAll } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  empty,
  fleetLink,
  heading,
  meter,
  muted,
  pager,
  stats,
  table,
  timeLeft,
  tone,
} from "../parts.js";
import { cursor } from "../route.js";
import { recentEvents } from "./events.js";

const PAGE = 25;
/** The order of fleet states: those that need attention come first. */
const ORDER = ["failing", "changing", "held", "up", "stopped", "down"];

/** @param {Fleet} fleet */
export const isMeantDown = (fleet) => fleet.aim === "down" || fleet.aim === "purge";
/** @param {Fleet} fleet */
export const wantedNodes = (fleet) =>
  isMeantDown(fleet) ? 0 : format.sum(fleet.pools.map((pool) => pool.count));
/** @param {Fleet} fleet */
export const readyNodes = (fleet) => fleet.nodes.ready ?? 0;

/** As in `of 8 wanted, 2 stopped`. @param {Fleet[]} fleets */
export function wantedNote(fleets) {
  const others = ["unhealthy", "stopped"].flatMap((state) => {
    const count = format.sum(fleets.map((fleet) => fleet.nodes[state] ?? 0));
    return count ? [`${format.number(count)} ${state}`] : [];
  });
  return [`of ${format.number(format.sum(fleets.map(wantedNodes)))} wanted`, ...others].join(", ");
}

/** @param {Fleet} fleet */
function nodeMeter(fleet) {
  const byTone = Map.groupBy(Object.entries(fleet.nodes), ([state]) => tone(state));
  /** @type {[string, number][]} */
  const shares = ["good", "busy", "warn", "bad", "idle"].map((it) => [
    it,
    format.sum((byTone.get(it) ?? []).map(([, count]) => count)),
  ]);
  return meter(shares, Math.max(wantedNodes(fleet), format.sum(Object.values(fleet.nodes))));
}

/** @param {Fleet} fleet */
function spendMeter({ spent, budget: { total } }) {
  if (total == null) return format.dollars(spent);
  const bar = meter([[spent > 0.8 * total ? "warn" : "busy", spent]], total);
  return h(
    "span",
    { class: "metered" },
    bar,
    h("span", {}, format.dollars(spent), muted(` of ${format.roundDollars(total)}`)),
  );
}

/** @type {(cell: (fleet: Fleet) => Child) => (fleet: Fleet) => Child} */
const unlessDown = (cell) => (fleet) => (fleet.state === "down" ? muted(format.NONE) : cell(fleet));

/** @type {Column<Fleet>[]} */
const COLUMNS = [
  { title: "Fleet", cell: (fleet) => fleetLink(fleet.name) },
  { title: "State", cell: (fleet) => badge(fleet.state) },
  {
    title: "Nodes ready",
    cell: unlessDown((fleet) => {
      const counts = h(
        "span",
        {},
        format.number(readyNodes(fleet)),
        muted(` of ${format.number(wantedNodes(fleet))}`),
      );
      return h("span", { class: "metered" }, nodeMeter(fleet), counts);
    }),
  },
  {
    title: "Clouds",
    cell: (fleet) => muted([...new Set(fleet.pools.flatMap((pool) => pool.clouds))].join(", ")),
  },
  { title: "Spent", cell: spendMeter },
  { title: "GPUs", class: "number", cell: unlessDown((fleet) => format.number(fleet.gpus)) },
  {
    title: "Per hour",
    class: "number",
    cell: unlessDown((fleet) => format.dollars(fleet.hourly_cost)),
  },
  { title: "Time left", class: "number", cell: unlessDown((fleet) => timeLeft(fleet.expires_at)) },
];

/** @param {Fleet[]} fleets Those that are not down. */
function totals(fleets) {
  /** @param {(fleet: Fleet) => number} amount */
  const total = (amount) => format.sum(fleets.map(amount));
  const hourly = total((fleet) => fleet.hourly_cost ?? 0);
  const unpriced = fleets.filter((fleet) => fleet.hourly_cost == null).length;
  const endless = fleets.filter((fleet) => !fleet.expires_at && fleet.budget.total == null).length;
  return stats([
    ["Fleets up", format.number(fleets.length), endless ? `${endless} without an end` : null],
    ["Nodes ready", format.number(total(readyNodes)), wantedNote(fleets)],
    ["GPUs", format.number(total((fleet) => fleet.gpus))],
    [
      "Per hour",
      format.dollars(hourly),
      unpriced
        ? `and ${format.count(unpriced, "fleet")} of unknown price`
        : `${format.dollars(24 * hourly)} a day`,
    ],
    ["Spent", format.dollars(total((fleet) => fleet.spent)), "by these fleets, estimated"],
  ]);
}

function noFleets() {
  const server = new URL(".", document.baseURI).href.replace(/\/$/, "");
  const commands = h("pre", {}, `export REMUDA_API_TOKEN=…\nremuda up --server ${server}`);
  return empty("No fleets yet", "Bring one up from a directory that has a fleet file:", commands);
}

/** @type {Page} */
export const fleetsPage = {
  title: "Fleets",
  isLive: true,
  async load(route) {
    // The totals need every fleet, so this list is paged here.
    /** @type {[Fleet[], Child]} */
    const [fleets, events] = await Promise.all([getAll("fleets"), recentEvents(null)]);
    if (fleets.length === 0)
      return [heading({ title: "Fleets" }), h("div", { class: "panel" }, noFleets())];
    fleets.sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
    const start = Number(cursor(route)) || 0;
    const list = table(COLUMNS, fleets.slice(start, start + PAGE), (fleet) => fleet.name);
    const next = start + PAGE < fleets.length ? String(start + PAGE) : null;
    return [
      heading({ title: "Fleets" }),
      totals(fleets.filter((fleet) => fleet.state !== "down")),
      h("div", { class: "panel" }, list, pager(route, next)),
      events,
    ];
  },
};
