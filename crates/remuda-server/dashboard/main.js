// Picks the page for the address, and keeps it fresh.

import { forgetToken, get, hasToken, keepToken, now, Problem } from "./api.js";
import { CHANGED } from "./dialog.js";
import { byId, h, patch } from "./dom.js";
import { clock, SECOND } from "./format.js";
import { applyTheme, header } from "./header.js";
import { ALERTS_SHOWN, alertBanner, alertsPage } from "./pages/alerts.js";
import { costPage } from "./pages/cost.js";
import { eventsPage } from "./pages/events.js";
import { fleetPage } from "./pages/fleet.js";
import { fleetsPage } from "./pages/fleets.js";
import { nodePage } from "./pages/node.js";
import { nodesPage } from "./pages/nodes.js";
import { offersPage } from "./pages/offers.js";
import { empty, heading, notice } from "./parts.js";
import { current, href } from "./route.js";
import { signIn } from "./sign-in.js";

const PAUSE_MS = 2 * SECOND;

/** The pages by path, in which every second segment is a name. */
const PAGES = new Map([
  ["fleets", fleetsPage],
  ["fleets/*", fleetPage],
  ["fleets/*/nodes/*", nodePage],
  ["nodes", nodesPage],
  ["events", eventsPage],
  ["offers", offersPage],
  ["cost", costPage],
  ["alerts", alertsPage],
]);

/** @type {Page} */
const missingPage = {
  title: "No such page",
  isLive: false,
  load: async () => [
    heading({ title: "No such page" }),
    h("a", { href: href([]) }, "Go to the fleets"),
  ],
};

const view = byId("page");
/** What `view` shows. `at` is null until that has been loaded. @type {{ path: string, address: string, at: number | null }} */
let shown = { path: "", address: "", at: null };
/** @type {Me | null} */
let me = null;
/** @type {Paged<{ alerts: Alert[] }> | null} */
let alerts = null;
/** Only the latest refresh may draw. */
let latest = 0;
let timer = 0;

async function refresh() {
  clearTimeout(timer);
  const [own, began, route] = [++latest, performance.now(), current()];
  if (!hasToken()) return showSignIn(null);
  const page =
    PAGES.get(route.path.map((it, index) => (index % 2 ? "*" : it)).join("/")) ?? missingPage;
  const [path, address] = [href(route.path), href(route.path, route.query)];
  const isNewPage = path !== shown.path;
  if (isNewPage) {
    shown = { path, address, at: null };
    document.title = `${route.path.length % 2 ? page.title : route.path.at(-1)} · Remuda`;
    view.replaceChildren(h("div", { class: "loading" }, empty("Loading…")));
    document.querySelector("dialog")?.close();
    scrollTo(0, 0);
    if (me) draw(route, null);
  }
  const isDue = page.isLive || shown.at === null || address !== shown.address;

  try {
    // The requests are sequential, so that a wrong token is sent only once.
    /** @type {[Me, Paged<{ alerts: Alert[] }>]} */
    const frame = [me ?? (await get(["me"])), await get(["alerts"], { limit: ALERTS_SHOWN })];
    if (own !== latest) return;
    [me, alerts] = frame;
    // Alerts are shown even if the page is slow, or fails.
    if (isNewPage) draw(route, null);
    const content = isDue && (await page.load(route, me));
    if (own !== latest) return;
    if (isDue) patch(view, content);
    // Filters follow the address, also when the browser goes back.
    if (address !== shown.address) view.querySelector("form")?.reset();
    shown = { path, address, at: now() };
    draw(route, null);
  } catch (error) {
    if (own !== latest) return;
    const problem = Problem.from(error);
    if (problem.status === 401) return showSignIn("The server does not accept this token.");
    if (shown.at === null) patch(view, heading({ title: page.title }));
    draw(route, problem);
  }
  if (isNewPage) view.querySelector("h1")?.focus({ preventScroll: true });
  // A slow server is polled less often, and a hidden tab does not poll at all.
  const pause = Math.min(Math.max(PAUSE_MS, 2 * (performance.now() - began)), 15 * SECOND);
  timer = setTimeout(() => document.hidden || refresh(), pause);
}

/** @type {(route: Route, problem: Problem | null) => void} */
function draw(route, problem) {
  const stale = shown.at === null ? "" : `Shown is the state at ${clock(shown.at, true)}.`;
  const complaint =
    problem && notice("bad", problem.message, [problem.hint, stale].filter(Boolean).join("\n"));
  const isClear = !problem && alerts?.alerts.length === 0;
  patch(byId("header"), header({ route, me, isClear, signOut: () => showSignIn(null) }));
  patch(byId("notices"), [alerts && route.path[0] !== "alerts" && alertBanner(alerts), complaint]);
}

/** @param {string | null} refusal */
function showSignIn(refusal) {
  forgetToken();
  clearTimeout(timer);
  [latest, me, alerts, shown] = [latest + 1, null, null, { path: "", address: "", at: null }];
  document.querySelector("dialog")?.close();
  for (const id of ["header", "notices", "toasts"]) byId(id).replaceChildren();
  document.title = "Sign in · Remuda";
  /** @param {string} token */
  const submit = (token) => {
    keepToken(token);
    refresh();
  };
  patch(view, signIn(refusal, submit));
  view.querySelector("form")?.token.focus();
}

addEventListener("hashchange", refresh);
addEventListener(CHANGED, refresh);
document.addEventListener("visibilitychange", () => document.hidden || !hasToken() || refresh());
applyTheme();
refresh();
