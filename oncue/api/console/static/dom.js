// Building pages. Text only ever becomes text nodes, and the page's policy forbids parsing any as markup.

export function h(name, props = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(props)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export const words = (name) => name.replaceAll("_", " ");
export const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const clipped = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const fixed = (number, digits = 2) => (number == null ? "–" : number.toFixed(digits));
export const signed = (number, digits = 2) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(digits)}`;
// An imported id may hold a slash, and then no URL names it.
export const link = (id, text = id) => (id.includes("/") ? text : h("a", { href: `#/conversations/${encodeURIComponent(id)}` }, text));

export function when(moment) {
  const date = new Date(/Z|\+\d\d:\d\d$/.test(moment) ? moment : `${moment}Z`);
  return h("time", {}, date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }));
}

const TONES = {
  good: ["done", "approved", "edited", "by_hand", "by_hand_edited", "automatic", "promoted", "active", "auto"],
  bad: ["failed", "rejected", "undone", "unknown", "rolled back", "rolled_back"],
  warn: ["pending", "missed", "ignored", "in canary", "canary", "muted", "queued"],
  live: ["ready", "running", "standing", "suggest"],
};

export function badge(state, text = words(state)) {
  return h(`span.badge.${Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain"}`, {}, text);
}

export const empty = (title, advice) => h(".empty", {}, h("strong", {}, title), h("p", {}, advice));

export function heading(title, about, ...controls) {
  return h("header.heading", {}, h("", {}, h("h1", { tabindex: -1 }, title), h("p", {}, about)), h(".row", {}, controls));
}

/** A heading that starts with # is of a column of numbers. */
export function table(headings, rows) {
  const cell = (tag, index) => `${tag}${headings[index].startsWith("#") ? ".number" : ""}`;
  const head = h("tr", {}, headings.map((text, index) => h(cell("th", index), { scope: "col" }, text.replace("#", ""))));
  const body = rows.map((row) => h("tr", {}, row.map((content, index) => h(cell("td", index), {}, content))));
  return h(".scroll", { tabindex: 0 }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export function select(props, options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, words(option)]));
  return h("select", props, pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export const field = (label, control, hint) => h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));

export function notify(text, tone = "bad", { lasting = false } = {}) {
  const note = h(`.toast.${tone}`, {}, text, " ", lasting && button(".link", "Dismiss", () => note.remove()));
  document.querySelector(".toasts").append(note);
  if (!lasting) setTimeout(() => note.remove(), 7000);
}

/** It ignores presses while its work is under way, and shows any failure. */
export function button(name, text, work, props = {}) {
  const node = h(`button${name}`, { type: "button", ...props }, text);
  node.addEventListener("click", async () => {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      notify(error.message);
    } finally {
      node.ariaBusy = null;
    }
  });
  return node;
}

/** A modal form. It stays open, with the reason, if `submit` fails. */
export function dialog(title, content, verb, submit) {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await submit(new FormData(event.target));
      box.close();
    } catch (error) {
      fill(problem, error.message);
    }
  };
  const buttons = h(".row", {}, h("button.primary", {}, verb), button("", "Cancel", () => box.close()));
  const form = h("form.stack", { onsubmit }, h("h2", {}, title), content, problem, buttons);
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() }, form);
  document.body.append(box);
  box.showModal();
}
