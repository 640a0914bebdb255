// The server's API, and the token, which lasts as long as the tab.

const TOKEN = "remuda-token";
const TIMEOUT_MS = 70_000;
/** Smaller clock skew is ignored: the `Date` header has whole seconds and takes time to arrive. */
const TOLERATED_SKEW_MS = 5000;

let skew = 0;

/** The time by the server's clock, in milliseconds. */
export const now = () => Date.now() + skew;

export class Problem extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} detail @param {string} [hint] */
  constructor(status, detail, hint) {
    super(detail);
    this.status = status;
    this.hint = hint;
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof Problem) return error;
    reportError(error);
    return new Problem(0, String(error), "This is a fault in the dashboard. Reload the page.");
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

/** @param {string[]} segments */
export const toPath = (segments) => segments.map(encodeURIComponent).join("/");

/**
 * @template Reply
 * @param {string} method
 * @param {string[]} path Under /v1.
 * @param {Query} [query] Empty values are left out, but for an empty list.
 * @param {object} [body]
 * @returns {Promise<Reply>}
 */
export async function call(method, path, query = {}, body = undefined) {
  // A page may still be loading when its user signs out.
  if (!hasToken()) throw new Problem(401, "You have signed out.");
  // Relative, so that a reverse proxy may put the server under a prefix.
  const url = new URL(`v1/${toPath(path)}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value != null && value !== "") url.searchParams.set(name, String(value));
  }
  const headers = {
    authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`,
    ...(body && { "content-type": "application/json" }),
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const request = { method, headers, signal, body: body && JSON.stringify(body) };
  const response = await fetch(url, { ...request, cache: "no-store" }).catch(() => {
    const hint = "Check that `remuda serve` is running, and that this computer can reach it.";
    throw new Problem(0, "The server does not answer.", hint);
  });
  const difference = Date.parse(response.headers.get("date") ?? "") - Date.now();
  skew = Math.abs(difference) > TOLERATED_SKEW_MS ? difference : 0;
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  const detail = reply?.detail ?? `The server's answer (${response.status}) cannot be read.`;
  throw new Problem(response.status, detail, reply?.hint ?? undefined);
}

/** @type {<Reply>(path: string[], query?: Query) => Promise<Reply>} */
export const get = (path, query) => call("GET", path, query);

/** Fetches every page of a short list. @type {<Item>(list: string) => Promise<Item[]>} */
export async function getAll(list) {
  /** @type {never[]} */
  const items = [];
  /** @type {string | null} */
  let after = null;
  do {
    /** @type {Paged<Record<string, never[]>>} */
    const page = await get([list], { after, limit: 500 });
    items.push(...page[list]);
    after = page.next;
  } while (after);
  return items;
}
