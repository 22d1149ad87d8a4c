// What a person can do with an action's card. Every request names the revision that was on the card.

import { call, can, get, parse, path, pause, tools } from "./api.js";
import { button, clipped, dialog, field, h, notify, select, shown, words } from "./dom.js";

const CAUSES = [["wrong_tool", "Wrong tool: it is not wanted here"], ["too_early", "Too early: it may come back"], ["wrong_arguments", "Wrong arguments"]];
const NUMBERS = { integer: ["-?\\d+", "A whole number, in digits alone"], number: ["-?(\\d+(\\.\\d*)?|\\.\\d+)([eE][+\\-]?\\d+)?", "A number such as 1250.75, with no comma"] };
const WATCH_SECONDS = [1, 2, 4, 8, 16, 32, 64, 128];
const HOLD_MILLISECONDS = 700;
const SEEN_MILLISECONDS = 700;

/** A control for one parameter, and a function that reads it. One that nobody touched keeps its exact value. */
function control(whole, value, required) {
  const others = (whole.anyOf ?? whole.oneOf ?? []).filter((option) => option.type !== "null");
  const schema = others.length === 1 ? { ...whole, ...others[0] } : whole;
  const types = [schema.type].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : undefined;
  const text = value == null ? "" : type === "string" ? shown(value) : JSON.stringify(value);
  const choices = schema.enum ?? (type === "boolean" ? [true, false] : null);
  let node, read = parse;
  if (choices) {
    node = select({ required }, [["", ""], ...choices.map((choice) => [JSON.stringify(choice), shown(choice)])], JSON.stringify(value));
  } else if (type === "string") {
    const props = { required, maxlength: JSON.stringify(schema.maxLength) };
    node = text.includes("\n") ? h("textarea", props, text) : h("input", { ...props, type: schema.format === "date" ? "date" : "text", value: text });
    read = String;
  } else if (type === "number" || type === "integer") {
    // A field of the type "number" drops the comma of 12,50 unseen, and changes under the mouse wheel.
    const [pattern, title] = NUMBERS[type];
    node = h("input", { required, value: text, pattern: `\\s*${pattern}\\s*`, title });
    read = (typed) => (/^\s*-?[1-9]\d*\s*$/.test(typed) ? parse(typed) : Number(typed));
  } else {
    node = h("textarea.code", { required, rows: 3, placeholder: "JSON" }, text);
  }
  const initial = node.value;
  return [node, () => (node.value === initial ? value : node.value === "" ? undefined : read(node.value))];
}

async function edit(card, act) {
  const tool = (await tools()).find(({ name }) => name === card.tool);
  if (!tool) throw new Error(`${card.tool} is no longer in the catalog.`);
  const readers = {};
  const fields = Object.entries(tool.parameters).map(([name, schema]) => {
    const [node, read] = control(schema, card.arguments[name], tool.required.includes(name));
    node.disabled = tool.bound.includes(name);
    readers[name] = read;
    return field(words(name), node, node.disabled ? "Set by the conversation's context." : schema.description);
  });
  dialog(`Edit ${words(card.tool)}`, fields, "Approve", () => {
    const edited = Object.fromEntries(Object.entries(readers).map(([name, read]) => [name, read()]));
    return act("approve", { revision: card.revision, arguments: { ...card.arguments, ...edited } });
  });
}

function reject(card, act) {
  const causes = CAUSES.map(([value, text], index) => h("label.choice", {}, h("input", { type: "radio", name: "cause", value, checked: !index }), text));
  const content = [h("fieldset", {}, h("legend", {}, "Reason"), causes), field("Note", h("input", { name: "reason", maxlength: 2000 }))];
  dialog(`Reject ${words(card.tool)}`, content, "Reject", (form) =>
    act("reject", { revision: card.revision, cause: form.get("cause"), reason: form.get("reason") || null }),
  );
}

function settle(card, act) {
  const about = h("p.muted", {}, "No clear answer to this call has come. Look in the tool's own system before you say.");
  const status = select({ name: "status", required: true }, [["", ""], ["done", "It went through"], ["failed", "It did not"]]);
  dialog(`Settle ${words(card.tool)}`, [about, field("Outcome", status), field("Result, which the customer may be told", h("input", { name: "result" }))], "Settle", (form) => act("settle", Object.fromEntries(form)));
}

/** The card is gone once it is approved, and the operator would take a failure for a success. */
async function reportFailure(state, id) {
  const find = ({ actions }) => actions.find((action) => action.id === id);
  let action = find(state);
  for (const seconds of WATCH_SECONDS) {
    if (action?.status !== "running") break;
    await pause(1000 * seconds);
    action = await get(path(state.id)).then(find, () => action);
  }
  if (action?.status === "failed") notify(`${words(action.tool)} failed in conversation ${state.id}: ${clipped(action.result ?? "", 300)}`, "bad", { lasting: true });
}

export function verdicts(conversation, id, card, acted = () => {}) {
  const act = async (verb, body) => {
    const state = await call("POST", path(conversation, "actions", id, verb), body).finally(acted);
    if (verb === "approve") reportFailure(state, id);
  };
  const buttons = [
    card.status === "ready" && can("approve") && button(".primary", "Approve", () => act("approve", { revision: card.revision })),
    card.status === "ready" && can("approve") && button("", "Edit", () => edit(card, act)),
    ["ready", "pending"].includes(card.status) && button("", "Reject", () => reject(card, act)),
    (card.status === "unknown" || (card.status === "running" && card.left_to_caller)) && can("approve") && button(".primary", "Settle", () => settle(card, act)),
  ];
  return buttons.some(Boolean) && h(".row", {}, buttons);
}

/** Tell the server once the card has been on the screen for a moment, in a tab that is in front. */
export function reportWhenSeen(node, conversation, id, signal) {
  let since = null;
  const inView = ({ intersectionRatio, intersectionRect }) => intersectionRatio >= 0.6 || intersectionRect.height >= 0.5 * innerHeight;
  const threshold = Array.from({ length: 21 }, (_, step) => step / 20);
  const observer = new IntersectionObserver((entries) => (since = inView(entries.at(-1)) ? (since ?? performance.now()) : null), { threshold });
  const timer = setInterval(() => {
    if (document.hidden && since) since = performance.now();
    const seen = since && performance.now() - since >= SEEN_MILLISECONDS;
    if (seen) call("POST", path(conversation, "actions", id, "seen")).catch(() => {});
    if (seen || signal.aborted || !node.isConnected) clearInterval(timer), observer.disconnect();
  }, 200);
  observer.observe(node);
}

/** Nobody should approve arguments that they have had no time to read, as when a card changes or moves under the pointer. */
export function holdBack(place) {
  for (const node of place.querySelectorAll("article .primary")) {
    node.inert = true;
    clearTimeout(node.timer);
    node.timer = setTimeout(() => (node.inert = false), HOLD_MILLISECONDS);
  }
}

export function argumentList(values) {
  return h("dl.arguments", {}, Object.entries(values).map(([name, value]) => [h("dt", {}, words(name)), h("dd", {}, shown(value))]));
}
