import { removeNode } from "../actions.js";
import { get, Problem } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  empty,
  fleetLink,
  heading,
  mono,
  muted,
  nodeLink,
  notice,
  panel,
  spot,
  timeLeft,
} from "../parts.js";
import { href } from "../route.js";
import { timeline } from "../timeline.js";
import { eventList, getEvents } from "./events.js";
import { condition, endOf, hourlyPrice, nodeTone } from "./nodes.js";

/** How many events are searched for the launch, which may be behind months of renewals. */
const EVENTS_SEARCHED = 1000;
const EVENTS_SHOWN = 50;

/** @type {(node: FleetNode, fleet: Fleet) => HTMLElement} */
function facts(node, fleet) {
  /** @type {[string, Child][]} */
  const all = [
    ["Pool", node.pool],
    ["Cloud", [node.cloud, " ", muted(node.zone)]],
    ["Type", [mono(node.type), spot(node.spot)]],
    ["GPUs", format.gpus(node.gpus)],
    ["Id", mono(node.id)],
    ["Public address", mono(node.public_ip)],
    ["Private address", mono(node.private_ip)],
    ["Per hour", hourlyPrice(node)],
    ["Starts", node.starts_at && format.clock(Date.parse(node.starts_at))],
    ["Time left", timeLeft(endOf(node, fleet))],
  ];
  const known = all.filter(([, value]) => value);
  return h(
    "dl",
    { class: "facts" },
    known.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]),
  );
}

/** Its events are under the name that it had when it failed. @param {FleetNode} node */
function setAside({ fleet, pool, index }) {
  return empty(
    "Failed, and kept for debugging",
    "The events of ",
    nodeLink(fleet, `${pool}-${index}`),
    " say why.",
  );
}

/** @type {(node: FleetNode, fleet: Fleet) => Child} */
function actions(node, fleet) {
  const isRegular = node.name === `${node.pool}-${node.index}`;
  const button = { type: "button", class: "risky", onclick: () => removeNode(fleet, node) };
  return (
    fleet.aim === "up" && isRegular && node.state !== "deleting" && h("button", button, "Remove")
  );
}

/** A node that has been removed still has its events. @param {unknown} error */
function unlessRemoved(error) {
  if (error instanceof Problem && error.status === 404) return null;
  throw error;
}

/** @type {Page} */
export const nodePage = {
  title: "Node",
  isLive: true,
  async load({ path }, me) {
    const [, fleetName, , name] = path;
    /** @type {[Fleet, FleetNode | null, { events: FleetEvent[] }]} */
    const [fleet, node, { events }] = await Promise.all([
      get(["fleets", fleetName]),
      get(path).catch(unlessRemoved),
      getEvents(fleetName, { node: name, limit: EVENTS_SEARCHED }),
    ]);
    const { summary, figure } = timeline(events.toReversed(), node?.state ?? "gone");
    const above = [h("a", { href: href(["fleets"]) }, "Fleets"), " / ", fleetLink(fleetName)];
    const bringUp = panel("Bring-up", summary, node?.state === "kept" ? setAside(node) : figure);
    return [
      heading({
        title: name,
        above,
        beside: node && badge(node.state, nodeTone(node)),
        actions: node && me.role === "admin" && actions(node, fleet),
      }),
      node && condition(node) && notice(nodeTone(node), condition(node)),
      node
        ? h(
            "div",
            { class: "columns", "data-key": "columns" },
            bringUp,
            panel("Machine", null, facts(node, fleet)),
          )
        : [notice("idle", "The fleet has no such node now."), bringUp],
      panel("Recent events", null, eventList(events.slice(0, EVENTS_SHOWN), "node")),
    ];
  },
};
