import { get, getAll } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import {
  empty,
  filters,
  fleetChoice,
  fleetLink,
  heading,
  mono,
  muted,
  pager,
  spot,
  table,
} from "../parts.js";
import { cursor } from "../route.js";

/** @type {Column<Spend>[]} */
const COLUMNS = [
  { title: "Fleet", cell: (spend) => fleetLink(spend.fleet) },
  { title: "Pool", cell: (spend) => spend.pool },
  { title: "Cloud", cell: (spend) => spend.cloud },
  { title: "Type", cell: (spend) => [mono(spend.type), spot(spend.spot)] },
  { title: "Hours", class: "number", cell: (spend) => spend.hours.toFixed(2) },
  { title: "Per hour", class: "number", cell: (spend) => format.price(spend.hourly_price) },
  { title: "Cost", class: "number", cell: (spend) => h("strong", {}, format.dollars(spend.cost)) },
];

/** @type {Page} */
export const costPage = {
  title: "Cost",
  isLive: false,
  async load(route) {
    const query = { fleet: route.query.get("fleet"), limit: 50, after: cursor(route) };
    /** @type {[Paged<Cost>, Fleet[]]} */
    const [{ spend, total, complete, basis, next }, fleets] = await Promise.all([
      get(["cost"], query),
      getAll("fleets"),
    ]);
    const list = spend.length
      ? table(COLUMNS, spend)
      : empty("Nothing spent", "No machine has been bought yet.");
    const beside = muted(
      `${complete ? "" : "At least "}${format.dollars(total)} in all, past fleets too`,
    );
    return [
      heading({ title: "Cost", beside, actions: filters(route, fleetChoice(route, fleets)) }),
      h("div", { class: "panel" }, list, pager(route, next)),
      h("p", { class: "muted" }, basis),
    ];
  },
};
