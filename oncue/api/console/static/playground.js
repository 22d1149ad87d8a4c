// Chat with the agent, beside its live graph.

import { call, follow, get, path, session } from "./api.js";
import { button, fill, h, heading, link, notify } from "./dom.js";
import { drawGraph, textOf } from "./graph.js";

/** The text, with the words that arguments came from marked. */
function marked(text, phrases) {
  const at = phrases.map((phrase) => [text.lastIndexOf(phrase), phrase]).filter(([start]) => start >= 0).sort(([a], [b]) => a - b);
  const parts = [];
  let done = 0;
  for (const [start, phrase] of at) {
    if (start < done) continue;
    parts.push(text.slice(done, start), h("mark", {}, phrase));
    done = start + phrase.length;
  }
  return [...parts, text.slice(done)];
}

function localTime() {
  const minutes = -new Date().getTimezoneOffset();
  const offset = new Date(Math.abs(minutes) * 60000).toISOString().slice(11, 16);
  return `${new Date(Date.now() + minutes * 60000).toISOString().slice(0, 19)}${minutes < 0 ? "-" : "+"}${offset}`;
}

export async function playground(view, leaving) {
  const { demo, overview } = session.me;
  const log = h(".log", { role: "log", "aria-label": "Conversation", tabindex: 0 });
  const pane = h("section.panel.graph", { "aria-label": "Action graph", tabindex: 0 });
  const input = h("input", { "aria-label": "Message", placeholder: "Write as a customer…", autocomplete: "off", required: true });
  const footer = h("small");
  let id, state, following, drawn, busy = false, asked = 0;

  function draw(sending) {
    const sources = state?.actions.flatMap((action) => Object.values(action.sources)) ?? [];
    const messages = [...(state?.messages ?? []), ...(sending ? [sending] : [])];
    const bubbles = messages.map((message, index) => {
      const phrases = sources.filter((source) => source.message === index && source.words).map((source) => source.words);
      return message.role !== "tool" && textOf(message) && h(`p.bubble.${message.role}`, {}, marked(textOf(message), phrases));
    });
    const orders = demo && [h("p", {}, "You are a customer of a small shop, with these orders:"), h("ul", {}, demo.orders.map((order) => h("li", {}, order)))];
    const welcome = orders ?? h("p", {}, "This is your real agent: tools run under your rules. Nothing that you write here is learned from.");
    fill(log, messages.length ? bubbles : h(".welcome", {}, welcome, h(".row", {}, demo?.try.map((text) => button(".chip", text, () => say(text))))));
    log.scrollTop = log.scrollHeight;
    fill(footer, state?.no_decision ?? (state && [`Decided by ${state.policy}`, overview && [" · ", link(id, "Timeline")]]));
    if (drawn !== (drawn = JSON.stringify(state?.actions ?? []))) drawGraph(pane, state, leaving);
  }

  async function refresh() {
    const mine = ++asked;
    const found = await get(path(id), leaving);
    if (mine === asked) (state = found), draw();
  }

  function watch() {
    following ??= new AbortController();
    follow(path(id, "events"), AbortSignal.any([leaving, following.signal]), () => refresh().catch(() => {}));
  }

  async function say(content) {
    if (busy) return;
    const [message, mine] = [{ role: "user", content }, id];
    busy = true;
    input.value = "";
    draw(message);
    try {
      const body = { messages: [...(state?.messages ?? []), message], at: localTime(), learn: Boolean(demo) };
      await call("POST", "v1/chat/completions", body, { headers: { "X-Conversation-Id": id } });
      if (mine !== id) return;
      sessionStorage.playground = id;
      await refresh();
      if (!following) watch();
    } catch (error) {
      if (leaving.aborted) return;
      notify(error.message);
      input.value ||= content;
      draw();
    } finally {
      busy = false;
      input.focus();
    }
  }

  function begin() {
    following?.abort();
    sessionStorage.removeItem("playground");
    [id, state, following] = [`playground-${Date.now().toString(36)}${Math.random().toString(36).slice(2, 5)}`, null, null];
    asked++;
    draw();
  }

  const onsubmit = (event) => (event.preventDefault(), say(input.value));
  const about = demo ? "Talk to the shop. To teach it, reject one kind of suggestion a few times, then open Learning." : "Talk to the agent, and watch what it prepares.";
  const chat = h("section.panel.chat", { "aria-label": "Chat" }, log, h("form.row", { onsubmit }, input, h("button.primary", {}, "Send")), footer);
  fill(view, heading("Playground", about, button("", "New conversation", () => (begin(), input.focus()))), h(".split", {}, chat, pane));
  id = sessionStorage.playground;
  await (id ? refresh().then(watch, (error) => (error.status === 404 ? begin() : Promise.reject(error))) : begin());
  addEventListener("resize", () => drawGraph(pane, state, leaving), { signal: leaving });
}
