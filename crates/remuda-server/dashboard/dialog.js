// The dialog that confirms a change, and the toast that reports how it ended.

import { get, hasToken, Problem } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { SECOND } from "./format.js";
import { muted, notice } from "./parts.js";

/** The event that is sent to the window when the page has become stale. */
export const CHANGED = "remuda-changed";

const TYPING_PAUSE_MS = 250;

/**
 * A preview of what confirming would do.
 * @typedef {object} Outlook
 * @property {Child} content
 * @property {Plan} [plan]
 * @property {boolean} [mustBeSeen] Whether agreeing counts only once it has been shown.
 */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} fields
 * @property {string} verb On the button that agrees.
 * @property {boolean} [isDestructive]
 * @property {string[]} [affectedBy] The fields that `preview` reads.
 * @property {(answers: FormData) => Promise<Outlook>} preview
 * @property {(answers: FormData, shown?: Plan) => Promise<Operation>} send
 * @property {string} done Said when the operation has succeeded.
 */

/** @param {Question} question */
export function ask({ title, fields, verb, isDestructive, affectedBy = [], preview, send, done }) {
  const outlook = h("div", { class: "outlook", "aria-live": "polite" });
  const refusal = h("div");
  const agree = h("button", { type: "submit", class: isDestructive ? "danger" : "primary" }, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div", { class: "actions" }, cancel, agree);
  const form = h("form", {}, h("h2", { id: "question" }, title), fields, outlook, refusal, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", onclose: () => dialog.remove() },
    form,
  );

  let timer = 0;
  let isShown = false;
  /** The preview for the form's current values. @type {Promise<Outlook>} */
  let latest;
  /** Stops waiting for a preview that newer input has superseded. */
  let abandon = () => {};

  /** @returns {Promise<Outlook>} */
  async function workOut() {
    const invalid = affectedBy.map((name) => form[name]).find((field) => !field.validity.valid);
    if (invalid) return { content: muted(invalid.validationMessage) };
    return preview(new FormData(form)).catch((error) => ({
      content: explain(error),
      mustBeSeen: true,
    }));
  }

  /** @param {number} delay */
  function showPreview(delay) {
    clearTimeout(timer);
    abandon();
    isShown = false;
    patch(outlook, muted("Working out what this would do…"));
    latest = new Promise((resolve) => {
      abandon = () => resolve({ content: null, mustBeSeen: true });
      const own = setTimeout(async () => {
        const found = await workOut();
        if (timer !== own) return;
        patch(outlook, found.content);
        isShown = true;
        resolve(found);
      }, delay);
      timer = own;
    });
  }

  form.oninput = ({ target }) => {
    if (affectedBy.some((name) => form[name] === target)) showPreview(TYPING_PAUSE_MS);
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    agree.disabled = true;
    const wasShown = isShown;
    const { plan, mustBeSeen } = await latest;
    if (!dialog.open || (mustBeSeen && !wasShown)) {
      agree.disabled = false;
      return;
    }
    try {
      const operation = await send(new FormData(form), plan);
      dialog.close();
      follow(operation, done);
    } catch (error) {
      patch(refusal, explain(error));
      agree.disabled = false;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  showPreview(0);
}

/** @param {unknown} error */
function explain(error) {
  const { message, hint } = Problem.from(error);
  return notice("bad", message, hint);
}

/** @type {(operation: Operation, done: string) => Promise<void>} */
async function follow(operation, done) {
  dispatchEvent(new Event(CHANGED));
  let latest = operation;
  while (!latest.outcome) {
    await new Promise((resolve) => setTimeout(resolve, SECOND));
    if (!hasToken()) return;
    // Errors are ignored: the operation goes on, and the page reports an unreachable server.
    latest = await get(["operations", operation.id]).catch(() => latest);
  }
  dispatchEvent(new Event(CHANGED));
  const isDone = latest.outcome === "done";
  const dismiss = h(
    "button",
    { type: "button", class: "quiet", onclick: () => toast.remove() },
    "Dismiss",
  );
  const said = isDone
    ? notice("good", done)
    : notice("bad", latest.complaint ?? "The change was not finished.");
  /** @type {HTMLElement} */
  const toast = h("div", { class: "toast" }, said, dismiss);
  byId("toasts").append(toast);
  if (isDone) setTimeout(() => toast.remove(), 6 * SECOND);
}
