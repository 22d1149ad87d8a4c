// The public API. The key is kept for this tab alone, and is sent only as a header.

export const session = { me: null };
export const can = (role) => session.me.roles.includes(role);
export const path = (id, ...rest) => ["v1/conversations", ...[id, ...rest].map(encodeURIComponent)].join("/");

/** A whole number that is too long for JavaScript, such as a 64-bit id, keeps its digits. */
export const parse = (text) =>
  JSON.parse(text, (_, value, { source } = {}) => (/^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value));

export function signOut() {
  sessionStorage.clear();
  location.reload();
}

async function send(method, url, body, { headers, signal, key = sessionStorage.getItem("key") } = {}) {
  const response = await fetch(url, {
    method,
    signal,
    headers: { Authorization: `Bearer ${key ?? ""}`, "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
  }).catch((error) => {
    if (signal?.aborted) throw error;
    document.body.classList.add("offline");
    throw new Error("The server cannot be reached.");
  });
  document.body.classList.remove("offline");
  if (response.ok) return response;
  if (response.status === 401 && session.me) signOut();
  const problem = await response.json().catch(() => ({}));
  const text = problem.detail ?? problem.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(text), { status: response.status });
}

export async function call(...request) {
  const response = await send(...request);
  return response.status === 204 ? null : parse(await response.text());
}

export const get = (url, signal) => call("GET", url, undefined, { signal });

let listed;
export function tools() {
  listed ??= can("approve") || can("backend") ? get("v1/tools").finally(() => setTimeout(() => (listed = null), 5000)) : [];
  return listed;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const visibilityChange = () => new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

/**
 * Server-sent events, by fetch, since EventSource cannot send a key. It reconnects until `leaving` is aborted.
 * A tab that is out of sight lets go: a browser has six connections to a host, and an approval would wait for one.
 */
export async function follow(url, leaving, receive) {
  while (!leaving.aborted) {
    while (document.hidden) await visibilityChange();
    const hiding = new AbortController();
    const signal = AbortSignal.any([leaving, hiding.signal]);
    document.addEventListener("visibilitychange", () => hiding.abort(), { signal });
    try {
      const reader = (await send("GET", url, undefined, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", part; !(part = await reader.read()).done; ) {
        const lines = (rest + part.value).split("\n");
        rest = lines.pop();
        const found = lines.filter((line) => line.startsWith("data:"));
        if (found.length) receive(parse(found.at(-1).slice(5)));
      }
    } catch (error) {
      document.body.classList.toggle("offline", !signal.aborted && error.status !== 404);
    }
    if (!signal.aborted) await pause(1000);
    hiding.abort();
  }
}
