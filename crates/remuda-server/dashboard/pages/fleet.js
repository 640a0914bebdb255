import { down, extend, scale } from "../actions.js";
import { get } from "../api.js";
import { spendChart } from "../chart.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  choice,
  filters,
  heading,
  meter,
  mono,
  muted,
  notice,
  panel,
  prose,
  stats,
  table,
  timeLeft,
} from "../parts.js";
import { href } from "../route.js";
import { recentEvents } from "./events.js";
import { isMeantDown, readyNodes, wantedNote } from "./fleets.js";
import { getNodes, nodeList, stateChoice } from "./nodes.js";

/** @type {Column<Holding>[]} */
const KEPT = [
  { title: "Id", cell: (kept) => mono(kept.id) },
  { title: "Kind", cell: (kept) => [kept.kind, " ", muted(kept.volume?.name)] },
  {
    title: "Size",
    cell: ({ volume }) => (volume?.size_gb ? `${format.number(volume.size_gb)} GB` : format.NONE),
  },
  { title: "Cloud", cell: (kept) => [kept.cloud, " ", muted(kept.volume?.zone)] },
  {
    title: "Node",
    cell: (kept) => [kept.node, " ", kept.volume?.in_use === false && muted("unused")],
  },
  { title: "Why", cell: (kept) => prose(format.capital(kept.reason)) },
];

/** @param {Fleet} fleet */
function actions(fleet) {
  const end = fleet.expires_at;
  return [
    end &&
      h(
        "button",
        { type: "button", "data-key": "extend", onclick: () => extend(fleet, end) },
        "Extend",
      ),
    fleet.state !== "down" &&
      h("button", { type: "button", class: "risky", onclick: () => down(fleet) }, "Bring down"),
  ];
}

/** @param {Fleet} fleet */
function figures(fleet) {
  const { budget, expires_at: end } = fleet;
  /** @param {Dollars | null} limit */
  const of = (limit) => (limit == null ? "no limit" : `of ${format.roundDollars(limit)} budgeted`);
  return stats([
    ["Nodes ready", format.number(readyNodes(fleet)), wantedNote([fleet])],
    ["GPUs", format.number(fleet.gpus)],
    ["Per hour", format.dollars(fleet.hourly_cost), of(budget.hourly)],
    ["Spent", format.dollars(fleet.spent), of(budget.total)],
    [
      "Time left",
      isMeantDown(fleet) ? format.NONE : timeLeft(end),
      end && `until ${format.clock(Date.parse(end))}`,
    ],
  ]);
}

/** @type {(fleet: Fleet, isAdmin: boolean) => HTMLElement} */
function pools(fleet, isAdmin) {
  const items = fleet.pools.map((pool) => {
    const wanted = isMeantDown(fleet) ? 0 : pool.count;
    const stopped = pool.stopped > 0 && `, ${format.number(pool.stopped)} stopped`;
    const button = {
      type: "button",
      "aria-label": `Scale ${pool.name}`,
      onclick: () => scale(fleet, pool),
    };
    return h(
      "li",
      { "data-key": pool.name },
      h("span", {}, h("strong", {}, pool.name), " ", muted(pool.clouds.join(", "))),
      h("span", {}, format.number(pool.ready), muted(` of ${format.number(wanted)}`, stopped)),
      meter(
        [
          ["good", pool.ready],
          ["idle", pool.stopped],
        ],
        wanted,
      ),
      isAdmin && fleet.aim === "up" && h("button", button, "Scale"),
    );
  });
  return h("ul", { class: "pools" }, items);
}

/** @type {Page} */
export const fleetPage = {
  title: "Fleet",
  isLive: true,
  async load(route, me) {
    const [, name] = route.path;
    /** @type {[Fleet, Spending, Paged<{ nodes: FleetNode[] }>, Child]} */
    const [fleet, spending, nodes, events] = await Promise.all([
      get(["fleets", name]),
      get(["fleets", name, "spending"]),
      getNodes(route, name),
      recentEvents(name),
    ]);
    const isAdmin = me.role === "admin";
    const above = h("a", { href: href(["fleets"]) }, "Fleets");
    const checked =
      fleet.checked_at && muted(`Checked at ${format.clock(Date.parse(fleet.checked_at), true)}`);
    const poolChoice = choice(
      route,
      "pool",
      "All pools",
      fleet.pools.map((pool) => pool.name),
    );
    return [
      heading({
        title: name,
        above,
        beside: [badge(fleet.state), checked],
        actions: isAdmin && actions(fleet),
      }),
      fleet.complaint && notice("bad", fleet.complaint),
      fleet.expired && notice("warn", `A limit brought this fleet down: ${fleet.expired}`),
      figures(fleet),
      h(
        "div",
        { class: "columns", "data-key": "columns" },
        panel("Spend", null, spendChart(spending, !isMeantDown(fleet))),
        panel("Pools", null, pools(fleet, isAdmin)),
      ),
      panel(
        "Nodes",
        filters(route, poolChoice, stateChoice(route)),
        nodeList(route, nodes, [fleet]),
      ),
      fleet.kept.length > 0 &&
        panel("Kept, and billed with or without a node", null, table(KEPT, fleet.kept)),
      events,
    ];
  },
};
