// A fleet's spend over time, where it is heading, and its budget.

import { h, svg } from "./dom.js";
import * as format from "./format.js";
import { empty, muted } from "./parts.js";

/** @typedef {{ at: number, spent: Dollars }} Point */

/** How many points in time the pointer can select. */
const SLICES = 60;

/** @type {(spending: Spending, isRunning: boolean) => Child} */
export function spendChart(spending, isRunning) {
  const past = spending.points.map(({ at, spent }) => ({ at: Date.parse(at), spent }));
  const [first, last] = [past.at(0), past.at(-1)];
  const rate = isRunning ? spending.points.at(-1)?.hourly_cost : 0;
  if (!first || !last || (last.spent === 0 && !rate)) {
    return empty("Nothing spent", "Machines appear here once they are bought at a known price.");
  }
  const budget = spending.budget.total;
  const { end, forecast } = outlook(spending, last, rate ?? 0);
  const ticks = ticksUpTo(Math.max(end.spent, budget ?? 0));
  const span = Math.max(end.at - first.at, 1);
  /** In percent of the plot. @param {number} at */
  const x = (at) => (100 * (at - first.at)) / span;
  /** @param {Dollars} spent */
  const y = (spent) => 100 - (100 * spent) / ticks[ticks.length - 1];
  /** @param {Point[]} points */
  const line = (points) => points.map((it) => `${x(it.at)},${y(it.spent)}`).join(" ");
  /** @param {number} at */
  const clock = (at) => format.clock(at, span < 10 * format.MINUTE);

  const rules = ticks.map((tick) =>
    h(
      "div",
      { class: "rule", style: `top: ${y(tick)}%` },
      h("span", {}, format.roundDollars(tick)),
    ),
  );
  const drawing = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    svg("polygon", { class: "area", points: `0,100 ${line(past)} ${x(last.at)},100` }),
    svg("polyline", { class: "ahead", points: line([last, end]) }),
    svg("polyline", { class: "spent", points: line(past) }),
  );
  const slices = Array.from({ length: SLICES }, (_, index) => {
    const at = first.at + (span * (index + 0.5)) / SLICES;
    const amount = `${at > last.at ? "about " : ""}${format.price(spentAt([...past, end], at))}`;
    return h("div", {}, h("span", {}, muted(clock(at)), " ", amount));
  });
  const plot = h(
    "div",
    { class: "plot", "aria-hidden": "true" },
    rules,
    drawing,
    h("i", { class: "now", style: `left: ${x(last.at)}%; top: ${y(last.spent)}%` }),
    budget != null &&
      h(
        "div",
        { class: "limit", style: `top: ${y(budget)}%` },
        h("span", {}, `Budget ${format.roundDollars(budget)}`),
      ),
    h("div", { class: "slices" }, slices),
    h(
      "div",
      { class: "times" },
      [0, 0.5, 1].map((share) => h("span", {}, clock(first.at + span * share))),
    ),
  );
  const caption = `${isRunning ? "Running" : "It ran"} for ${format.duration(last.at - first.at)}. ${forecast}`;
  return h("figure", { class: "chart" }, plot, h("figcaption", {}, caption));
}

/**
 * Which limit ends the fleet at this rate, and where.
 * @type {(spending: Spending, last: Point, rate: Dollars) => { end: Point, forecast: string }}
 */
function outlook({ budget, expires_at }, last, rate) {
  const byTime = expires_at ? Date.parse(expires_at) - last.at : Infinity;
  const byMoney =
    budget.total == null ? Infinity : ((budget.total - last.spent) / rate) * format.HOUR;
  const left = Math.min(byTime, byMoney);
  if (rate === 0 || left <= 0) return { end: last, forecast: "" };
  if (left === Infinity) {
    return { end: last, forecast: `No limit ends it: a day costs ${format.dollars(rate * 24)}.` };
  }
  const end = { at: last.at + left, spent: last.spent + (rate * left) / format.HOUR };
  if (byTime < byMoney) {
    return {
      end,
      forecast: `At this rate it will have cost ${format.dollars(end.spent)} when its time is up.`,
    };
  }
  const forecast = `At this rate the budget brings it down in ${format.duration(left)}.`;
  return { end: { ...end, spent: budget.total ?? end.spent }, forecast };
}

/** Round amounts from zero to `most` or just beyond. @param {Dollars} most */
function ticksUpTo(most) {
  const least = Math.max(most, 0.01) / 4;
  const unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * ([1, 2, 2.5, 5].find((factor) => factor * unit >= least) ?? 10);
  return Array.from({ length: Math.ceil((4 * least) / step) + 1 }, (_, index) => index * step);
}

/** The spend at `at`, which lies between the first point and the last. @type {(points: Point[], at: number) => Dollars} */
function spentAt(points, at) {
  const index = points.findIndex((point) => point.at > at);
  if (index < 1) return points[points.length - 1].spent;
  const [from, to] = [points[index - 1], points[index]];
  return from.spent + ((to.spent - from.spent) * (at - from.at)) / (to.at - from.at);
}
