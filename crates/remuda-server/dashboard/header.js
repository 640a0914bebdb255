// The bar above every page.

import { h, svg } from "./dom.js";
import { words } from "./format.js";
import { muted } from "./parts.js";
import { href } from "./route.js";

const SECTIONS = ["fleets", "nodes", "events", "offers", "cost"];
const THEME = "remuda-theme";

/** Without a stored choice the page follows the system. */
export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if (localStorage.getItem(THEME)) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  applyTheme();
}

/**
 * @param {object} frame
 * @param {Route} frame.route
 * @param {Me | null} frame.me
 * @param {boolean} frame.isClear Whether the server has just said that it has no alert.
 * @param {() => void} frame.signOut
 */
export function header({ route, me, isClear, signOut }) {
  const [section] = route.path;
  const links = SECTIONS.map((name) =>
    h("a", { href: href([name]), "aria-current": name === section && "page" }, words(name)),
  );
  const moon = svg(
    "svg",
    { viewBox: "0 0 16 16", width: 16, height: 16, "aria-hidden": "true" },
    svg("circle", {
      cx: 8,
      cy: 8,
      r: 6,
      fill: "none",
      stroke: "currentColor",
      "stroke-width": 1.5,
    }),
    svg("path", { d: "M8 2a6 6 0 0 1 0 12z", fill: "currentColor" }),
  );
  const skip = () => document.querySelector("h1")?.focus();
  return [
    h("button", { type: "button", class: "skip", onclick: skip }, "Skip to the page"),
    h(
      "a",
      { class: "brand", href: href([]), title: me?.version },
      h("img", { src: "dashboard/icon.svg", alt: "", width: 22, height: 22 }),
      "Remuda",
    ),
    h("nav", { "aria-label": "Sections" }, links),
    isClear && h("span", { class: "badge good all-clear" }, "No alerts"),
    h(
      "div",
      { class: "account" },
      me && muted(me.name),
      me?.role === "read-only" && h("span", { class: "tag" }, "read-only"),
      h(
        "button",
        {
          type: "button",
          class: "quiet",
          "aria-label": "Switch between light and dark",
          onclick: switchTheme,
        },
        moon,
      ),
      h("button", { type: "button", class: "quiet", onclick: signOut }, "Sign out"),
    ),
  ];
}
