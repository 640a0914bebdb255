// The changes that an admin can make. Each asks for confirmation first.

import { call, now } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { muted, notice, prose } from "./parts.js";

const UNITS = new Map([
  ["minutes", format.MINUTE],
  ["hours", format.HOUR],
  ["days", format.DAY],
]);
const NAMES_SHOWN = 4;

/** @type {(label: Child, control: Child) => HTMLElement} */
const field = (label, control) => h("label", {}, h("span", {}, label), control);

/** @type {(fleet: Fleet, pool: Pool) => void} */
export function scale(fleet, pool) {
  /** @type {<Reply>(answers: FormData, query?: Query) => Promise<Reply>} */
  const request = (answers, query) =>
    call("POST", ["fleets", fleet.name, "scale"], query, {
      pool: pool.name,
      count: Number(answers.get("count")),
    });
  const count = h("input", {
    name: "count",
    type: "number",
    min: 0,
    value: pool.count,
    required: true,
  });
  ask({
    title: `Scale ${pool.name}`,
    fields: field(["Nodes ", muted(`(now ${pool.count})`)], count),
    verb: "Scale",
    affectedBy: ["count"],
    preview: async (answers) => describe(fleet, await request(answers, { dry_run: true })),
    send: (answers, shown) => request(answers, { may_replace: replaced(shown) }),
    done: `Pool \`${pool.name}\` of \`${fleet.name}\` is scaled.`,
  });
  count.select();
}

/** @type {(fleet: Fleet, end: Time) => void} */
export function extend(fleet, end) {
  const amount = h("input", {
    name: "amount",
    type: "number",
    min: 1,
    max: 9999,
    value: 1,
    required: true,
  });
  const units = [...UNITS.keys()].map((unit) => h("option", { selected: unit === "hours" }, unit));
  /** @param {FormData} answers */
  const added = (answers) =>
    Number(answers.get("amount")) * (UNITS.get(String(answers.get("unit"))) ?? 0);
  /** @param {FormData} answers */
  const newEnd = (answers) => Date.parse(end) + added(answers);
  ask({
    title: `Extend ${fleet.name}`,
    fields: h(
      "div",
      { class: "fields" },
      field("By", amount),
      field("Unit", h("select", { name: "unit" }, units)),
    ),
    verb: "Extend",
    affectedBy: ["amount", "unit"],
    async preview(answers) {
      const cost = fleet.hourly_cost && (fleet.hourly_cost * added(answers)) / format.HOUR;
      const total = fleet.budget.total;
      const content = [
        h(
          "p",
          {},
          `It will end at ${format.clock(newEnd(answers))}, in ${format.duration(newEnd(answers) - now())}.`,
        ),
        cost ? h("p", {}, `That adds about ${format.dollars(cost)}.`) : null,
        total != null &&
          h("p", {}, muted(`Its budget of ${format.roundDollars(total)} still holds.`)),
      ];
      return { content };
    },
    // An end time, unlike a duration, is safe to send again after a lost response.
    send: (answers) =>
      call("POST", ["fleets", fleet.name, "extend"], {}, { until: new Date(newEnd(answers)) }),
    done: `Fleet \`${fleet.name}\` is extended.`,
  });
  amount.select();
}

/** @param {Fleet} fleet */
export function down(fleet) {
  const name = h("input", {
    name: "fleet",
    required: true,
    autocomplete: "off",
    spellcheck: "false",
  });
  name.oninput = () =>
    name.setCustomValidity(name.value === fleet.name ? "" : `Type ${fleet.name}.`);
  const path = ["fleets", fleet.name];
  ask({
    title: `Bring ${fleet.name} down`,
    fields: [
      h("p", {}, prose("All is deleted but the volumes marked `keep`.")),
      field(["To confirm, type ", h("code", {}, fleet.name)], name),
    ],
    verb: "Bring down",
    isDestructive: true,
    preview: async () => describe(fleet, await call("DELETE", path, { dry_run: true })),
    send: () => call("DELETE", path),
    done: `Fleet \`${fleet.name}\` is down, and its clouds confirm it.`,
  });
}

/** @type {(fleet: Fleet, node: FleetNode) => void} */
export function removeNode(fleet, node) {
  const path = ["fleets", fleet.name, "nodes", node.name];
  ask({
    title: `Remove ${node.name}`,
    fields: h("p", {}, prose("Its place stays empty until the next `up` or scaling.")),
    verb: "Remove",
    isDestructive: true,
    preview: async () => describe(fleet, await call("DELETE", path, { dry_run: true })),
    send: () => call("DELETE", path),
    done: `Node \`${node.name}\` of \`${fleet.name}\` is removed.`,
  });
}

/** @param {Plan} [plan] */
const replaced = (plan) =>
  (plan?.nodes ?? [])
    .filter((node) => node.action === "replace")
    .map((node) => node.name)
    .filter((name) => plan?.erased?.some((disk) => disk.node === name));

/** Every one of them, a line for each node. @param {Disk[]} disks */
function erasedDisks(disks) {
  /** @param {Disk} disk */
  const label = ({ node, name, id, size_gb }) =>
    [name, !node && id, size_gb && `(${format.number(size_gb)} GB)`].filter(Boolean).join(" ");
  const items = [...Map.groupBy(disks, (disk) => disk.node ?? "No node")].map(([node, own]) =>
    h("li", {}, h("span", {}, node), " ", muted(own.map(label).join(", "))),
  );
  const title = `${format.count(disks.length, "disk")} will be erased`;
  return h(
    "div",
    { class: "erased" },
    h("strong", {}, title),
    // The list scrolls, so a keyboard has to reach it.
    h("ul", { tabindex: 0, "aria-label": title }, items),
  );
}

/** @type {(fleet: Fleet, plan: Plan) => import("./dialog.js").Outlook} */
function describe(fleet, plan) {
  const { nodes, erased, hourly_cost, warnings } = plan;
  const changes = [...Map.groupBy(nodes, (node) => node.action)].map(([action, changed]) => {
    const names = changed.slice(0, NAMES_SHOWN).map((node) => node.name);
    const rest = changed.length > NAMES_SHOWN ? ", …" : "";
    const what = `${format.words(action)} ${format.count(changed.length, "node")}`;
    return h("p", {}, h("strong", {}, what), " ", muted(names.join(", "), rest));
  });
  const [before, after] = [fleet.hourly_cost, hourly_cost].map(format.dollars);
  const content = [
    changes.length ? changes : h("p", {}, "No node changes."),
    before !== after &&
      h("p", {}, `The price of an hour goes from ${before} to `, h("strong", {}, after), "."),
    erased.length > 0 && erasedDisks(erased),
    warnings.map((warning) => notice("warn", warning)),
  ];
  return { content, plan, mustBeSeen: erased.length > 0 };
}
