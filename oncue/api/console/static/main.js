// Signing in, and moving between pages.

import { call, can, session, signOut } from "./api.js";
import { conversations } from "./conversations.js";
import { button, empty, field, fill, h } from "./dom.js";
import { inbox } from "./inbox.js";
import { learning } from "./learning.js";
import { playground } from "./playground.js";
import { timeline } from "./timeline.js";
import { toolsPage } from "./tools.js";

const PAGES = {
  playground: ["Playground", playground, () => can("chat") || can("backend")],
  inbox: ["Inbox", inbox, () => true],
  conversations: ["Conversations", (view, signal, id) => (id ? timeline : conversations)(view, signal, id), () => session.me.overview],
  learning: ["Learning", learning, () => session.me.overview],
  tools: ["Tools", toolsPage, () => session.me.overview],
};
const brand = () => h(".brand", {}, h("img", { src: "console/icon.svg", alt: "" }), "Oncue");

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = localStorage.theme = theme;
}

function shell() {
  const allowed = Object.keys(PAGES).filter((name) => PAGES[name][2]());
  const links = allowed.map((name) => h("a", { href: `#/${name}` }, PAGES[name][0]));
  const main = h("main");
  const flip = () => {
    const dark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
    setTheme(dark ? "light" : "dark");
    dispatchEvent(new Event("themechange"));
  };
  const account = h(".row.account", {}, h("span.muted", {}, session.me.demo ? "Demo shop" : session.me.name), button(".quiet", "Theme", flip), button(".quiet", "Sign out", signOut));
  const offline = h(".lost", { role: "status" }, "The connection is lost. Trying again…");
  fill(document.body, h("header.top", {}, brand(), h("nav", { "aria-label": "Pages" }, links), account), offline, main, h(".toasts", { role: "alert" }));

  let leaving = new AbortController();
  async function route(event) {
    const [, asked, id] = location.hash.split("/");
    const name = allowed.includes(asked) ? asked : session.me.demo ? "playground" : "inbox";
    leaving.abort();
    const { signal } = (leaving = new AbortController());
    const view = h(`.page.${name}`);
    fill(main, view);
    links.forEach((node, index) => (node.ariaCurrent = allowed[index] === name ? "page" : null));
    document.title = `${PAGES[name][0]} · Oncue`;
    try {
      await PAGES[name][1](view, signal, id && decodeURIComponent(id));
      view.dataset.ready = "";
      if (event && !view.contains(document.activeElement)) view.querySelector("h1")?.focus({ preventScroll: true });
    } catch (error) {
      if (!signal.aborted) fill(view, empty("This page cannot be shown", [error.message, " ", button(".link", "Try again", route)]));
    }
  }
  addEventListener("hashchange", route);
  route();
}

async function enter(key) {
  session.me = await call("GET", "v1/me", undefined, { key });
  sessionStorage.setItem("key", key);
  shell();
}

function signIn(reason) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password", pattern: "[ -~]+" });
  const problem = h("p.problem", { role: "alert" }, reason);
  const onsubmit = (event) => {
    event.preventDefault();
    enter(input.value.trim()).catch((error) => fill(problem, error.status === 401 ? "That key is not valid." : error.message));
  };
  const hint = "The first start of the server prints one, and oncue keys create makes more.";
  fill(document.body, h("main.gate", {}, h("form.panel.stack", { onsubmit }, brand(), h("h1", {}, "Sign in"), field("API key", input, hint), problem, h("button.primary", {}, "Sign in"))));
  input.focus();
}

async function start() {
  setTheme(localStorage.theme);
  const ticket = location.hash.match(/^#ticket=(.+)/)?.[1];
  if (ticket) history.replaceState(null, "", "#/playground");
  const key = ticket ? (await call("POST", "console/ticket", { ticket })).key : sessionStorage.getItem("key");
  return key ? enter(key) : signIn();
}

start().catch((error) => signIn(error.status === 401 ? "" : error.message));
