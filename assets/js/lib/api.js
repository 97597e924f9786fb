// Calls to the server, and the view that the address bar holds.

const ROOT = new URL("../../../", import.meta.url);
const TIMEOUT_MS = 30000;

export const address = (path) => new URL(path, ROOT).href;

/** A GET, or with a body a POST. A failure throws an Error whose `status` is 0 if the server was out of reach. */
export async function call(path, body, options = {}) {
  const post = body && {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body, wellFormed),
  };
  let response;
  let text;
  try {
    response = await fetch(address(path), { signal: AbortSignal.timeout(TIMEOUT_MS), ...post, ...options });
    text = await response.text();
  } catch {
    throw failure("The server cannot be reached.", 0);
  }
  const isJson = response.headers.get("content-type")?.includes("json");
  if (response.ok && isJson) return JSON.parse(text);
  let message = "";
  if (isJson) message = JSON.parse(text).error;
  else if (response.status < 500) message = text; // a 5xx body is a proxy's or a crash's page, not a sentence
  throw failure(message || `The server failed (${response.status}).`, response.status);
}

const failure = (message, status) => Object.assign(new Error(message), { status });

// Half an emoji, left by a length limit, would make the whole request unreadable.
const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

// crypto.randomUUID is missing on plain HTTP, which is how a team's own network often runs.
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The address bar's "#tab?name=value". */
export function currentView() {
  const [tab, query] = location.hash.slice(1).split("?");
  return { tab, values: Object.fromEntries(new URLSearchParams(query)) };
}

function hashOf(tab, values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  const query = String(new URLSearchParams(given));
  return query ? `#${tab}?${query}` : `#${tab}`;
}

export function goTo(tab, values = {}) {
  location.hash = hashOf(tab, values);
}

/** Makes the address a link to what is on screen, without going anywhere. */
export function remember(tab, values = {}) {
  history.replaceState(history.state, "", location.pathname + location.search + hashOf(tab, values));
}
