// Whatever may be leaking or needs a person: the worst of it above every page, and all of it on its own.

import { get } from "../api.js";
import { h } from "../dom.js";
import { capital, words } from "../format.js";
import { empty, fleetLink, heading, muted, nodeLink, pager, panel, prose } from "../parts.js";
import { cursor, href } from "../route.js";

export const ALERTS_SHOWN = 3;
const TITLE = "Needs attention";

/** @param {Alert[]} alerts */
function alertList(alerts) {
  const items = alerts.map(({ kind, fleet, cloud, node, message, remedy }) =>
    h(
      "li",
      {},
      h("strong", {}, words(kind)),
      h(
        "span",
        {},
        fleet ? [fleetLink(fleet), node && [muted(" / "), nodeLink(fleet, node)]] : cloud,
      ),
      h(
        "div",
        {},
        h("p", {}, prose(capital(message))),
        remedy && h("p", { class: "muted" }, prose(remedy)),
      ),
    ),
  );
  return h("ul", { class: "alerts" }, items);
}

/** @param {Paged<{ alerts: Alert[] }>} page */
export function alertBanner({ alerts, next }) {
  if (alerts.length === 0) return null;
  const banner = panel(
    TITLE,
    next && h("a", { href: href(["alerts"]) }, "See all"),
    alertList(alerts),
  );
  banner.classList.add("attention");
  return banner;
}

/** @type {Page} */
export const alertsPage = {
  title: "Alerts",
  isLive: true,
  async load(route) {
    /** @type {Paged<{ alerts: Alert[] }>} */
    const { alerts, next } = await get(["alerts"], { limit: 50, after: cursor(route) });
    const none = empty(
      "No alerts",
      "Failing deletes, orphans, and nodes that are unhealthy or stopped would be listed here.",
    );
    const list = alerts.length ? alertList(alerts) : none;
    return [heading({ title: "Alerts" }), panel(TITLE, null, list, pager(route, next))];
  },
};
