import { get, getAll } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  choice,
  empty,
  filters,
  fleetChoice,
  fleetLink,
  heading,
  mono,
  muted,
  nodeLink,
  pager,
  prose,
  spot,
  table,
  timeLeft,
  tone,
} from "../parts.js";
import { cursor } from "../route.js";

const STATES = [
  "ready",
  "starting",
  "pending",
  "waiting",
  "updating",
  "degraded",
  "unhealthy",
  "stopping",
  "stopped",
  "failed",
  "kept",
  "gone",
  "deleting",
  "unknown",
];

const STOP_CAUSES = new Map([
  ["request", "stopped on request"],
  ["idle", "stopped because it was idle"],
  ["outside", "stopped from outside Remuda"],
]);

/** A stop is worth a look only if nobody asked Remuda for it. @param {FleetNode} node */
export const nodeTone = (node) => (node.stopped_by === "outside" ? "warn" : tone(node.state));

/** What its state leaves unsaid. Empty if nothing. @param {FleetNode} node */
export function condition({ stopped_by, billed_while_stopped, reason }) {
  const cause = stopped_by && STOP_CAUSES.get(stopped_by);
  const facts = [cause, billed_while_stopped && "still billed in full", reason];
  return format.capital(facts.filter(Boolean).join("; "));
}

/** A stopped machine costs nothing, unless its cloud goes on billing it. @param {FleetNode} node */
export function hourlyPrice(node) {
  const isFree = node.state === "stopped" && !node.billed_while_stopped;
  return format.price(isFree ? null : node.hourly_price);
}

/** @param {FleetNode} node */
function stateCell(node) {
  const text = condition(node);
  return [
    badge(node.state, nodeTone(node)),
    text && h("span", { class: "condition", title: text }, prose(text)),
  ];
}

/** @param {Route} route */
export const stateChoice = (route) => choice(route, "state", "Any state", STATES, format.words);

/** A node ends with its reservation or with its fleet, whichever is first. @type {(node: FleetNode, fleet?: Fleet) => Time | null} */
export function endOf(node, fleet) {
  const ends = [node.ends_at, fleet?.expires_at].filter((end) => end != null);
  return ends.sort((a, b) => Date.parse(a) - Date.parse(b))[0] ?? null;
}

/** @type {(route: Route, fleet: string | null) => Promise<Paged<{ nodes: FleetNode[] }>>} */
export function getNodes(route, fleet) {
  const [state, pool] = [route.query.get("state"), route.query.get("pool")];
  return get(fleet ? ["fleets", fleet, "nodes"] : ["nodes"], {
    state,
    pool,
    limit: 50,
    after: cursor(route),
  });
}

/** @type {(route: Route, page: Paged<{ nodes: FleetNode[] }>, fleets: Fleet[]) => Child} */
export function nodeList(route, { nodes, next }, fleets) {
  if (nodes.length === 0) {
    const none = route.query.size
      ? empty("No node matches", "Try another filter.")
      : empty("No nodes", "Nothing is running.");
    return [none, pager(route, next)];
  }
  /** @type {(Column<FleetNode> | false)[]} */
  const columns = [
    { title: "Node", cell: (node) => nodeLink(node.fleet, node.name) },
    route.path[0] === "nodes" && { title: "Fleet", cell: (node) => fleetLink(node.fleet) },
    { title: "State", cell: stateCell },
    { title: "Cloud", cell: (node) => [node.cloud, " ", muted(node.zone)] },
    { title: "Type", cell: (node) => [mono(node.type), spot(node.spot)] },
    { title: "GPUs", cell: (node) => format.gpus(node.gpus) },
    { title: "Public address", cell: (node) => mono(node.public_ip) },
    { title: "Private address", cell: (node) => mono(node.private_ip) },
    { title: "Per hour", class: "number", cell: hourlyPrice },
    {
      title: "Time left",
      class: "number",
      cell: (node) =>
        timeLeft(
          endOf(
            node,
            fleets.find((it) => it.name === node.fleet),
          ),
        ),
    },
  ];
  return [table(columns, nodes, (node) => `${node.fleet} ${node.name}`), pager(route, next)];
}

/** @type {Page} */
export const nodesPage = {
  title: "Nodes",
  isLive: true,
  async load(route) {
    /** @type {[Paged<{ nodes: FleetNode[] }>, Fleet[]]} */
    const [nodes, fleets] = await Promise.all([
      getNodes(route, route.query.get("fleet")),
      getAll("fleets"),
    ]);
    const actions = filters(route, fleetChoice(route, fleets), stateChoice(route));
    return [
      heading({ title: "Nodes", actions }),
      h("div", { class: "panel" }, nodeList(route, nodes, fleets)),
    ];
  },
};
