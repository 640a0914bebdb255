import { h } from "./dom.js";
import { notice, prose } from "./parts.js";

/** @type {(refusal: string | null, submit: (token: string) => void) => HTMLElement} */
export function signIn(refusal, submit) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const answers = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    submit(String(answers.get("token")).trim());
  };
  const token = h("input", {
    name: "token",
    type: "password",
    required: true,
    // Only printable ASCII can be sent in a header.
    pattern: "\\s*[!-~]+\\s*",
    title: "A token has no spaces and no accented letters.",
    autocomplete: "current-password",
  });
  const help = "A new server prints its first token. `remuda token` makes more.";
  const form = h(
    "form",
    { class: "panel", onsubmit },
    h("img", { src: "dashboard/icon.svg", alt: "", width: 36, height: 36 }),
    h("h1", {}, "Sign in to Remuda"),
    // A password manager wants a name to file the token under.
    h("input", { hidden: true, autocomplete: "username", value: "API token" }),
    h("label", {}, h("span", {}, "API token"), token),
    refusal && notice("bad", refusal),
    h("button", { type: "submit", class: "primary" }, "Sign in"),
    h("p", { class: "muted" }, prose(help)),
  );
  return h("div", { class: "sign-in", "data-key": "sign-in" }, form);
}
