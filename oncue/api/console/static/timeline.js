// One conversation, turn by turn, with the reviewer's corrections.

import { call, can, get, path, tools } from "./api.js";
import { badge, button, clipped, dialog, field, fill, h, heading, notify, percent, select, shown, signed, words } from "./dom.js";

const REACTIONS = ["confirms", "supplies", "closes", "neutral", "asks_clarification", "challenges", "changes_mind"];
const SPEAKERS = { user: "Customer", assistant: "Agent", system: "System" };
const SOURCES = { rule: "by the hindsight rule", oracle: "by the oracle", person: "by a reviewer" };
const TURNS = 100;

function fact(line) {
  if ("from" in line) return h(`p.said.${line.from}`, {}, h("small", {}, SPEAKERS[line.from]), line.text);
  if ("call" in line) return h("p.call", {}, h("strong", {}, words(line.call)), " ", Object.entries(line.arguments).map(([name, value]) => `${words(name)}: ${shown(value)}`).join(", "));
  if ("rejected" in line) return h("p.muted", {}, `${words(line.rejected)} was rejected`);
  return h(`p.result${"error" in line ? ".problem" : ""}`, {}, clipped(line.result ?? line.error, 400));
}

function chances(turn) {
  const likely = Object.entries(turn.probabilities).map(([tool, [now, soon]]) => [tool, Math.min(1, now + soon)]);
  return likely.filter(([, chance]) => chance >= 0.03).sort(([, a], [, b]) => b - a).slice(0, 4)
    .map(([tool, chance]) => h(".chance", {}, h("span", {}, words(tool)), h("span", {}, percent(chance)), h("progress", { value: chance, max: 1, "aria-hidden": "true" })));
}

function credit(one) {
  const notes = [
    one.cause && words(one.cause),
    one.fate !== "missed" && (one.seen_by ? `seen by ${one.audience === "user" ? "the customer" : one.seen_by}` : "not seen"),
    one.propensity < 1 && `a trial, at ${percent(one.propensity)}`,
    one.advantage != null ? `credit ${signed(one.advantage)}` : one.signal && `signal ${signed(one.signal.polarity, 0)}`,
  ];
  return h("", {}, badge(one.fate), " ", words(one.tool), h("small", {}, notes.filter(Boolean).join(" · ")));
}

async function editWindows(found, refresh) {
  const names = (await tools()).map(({ name }) => name);
  const [list, marks] = [h(".stack"), new Map()];
  const add = (mark) => {
    const number = (key) => h("input", { type: "number", min: 1, max: found.length, value: mark[key], required: key !== "ready_from", oninput: ({ target }) => (mark[key] = target.value ? Number(target.value) : null) });
    const tool = select({ oninput: ({ target }) => Object.assign(mark, { tool: target.value, arguments: {} }) }, names, mark.tool);
    const node = h(".window", {}, field("Tool", tool), field("Pending from", number("pending_from")), field("Ready from", number("ready_from")), field("Until", number("until")), button("", "Remove", () => (marks.delete(node), node.remove())));
    marks.set(node, mark);
    list.append(node);
  };
  structuredClone(found.labels.windows).forEach(add);
  const about = h("p.muted", {}, "Each number is the turn after which it holds. A call that you give no window was not wanted.");
  const another = h("", {}, button("", "Add a window", () => add({ tool: names[0], pending_from: 1, ready_from: 1, until: 1 })));
  dialog("Correct the windows", [about, list, another], "Save", async () => {
    const body = { turns: found.length, replaces: found.labels.windows, windows: [...marks.values()] };
    await call("PUT", path(found.id, "windows"), body).finally(() => refresh().catch(() => {}));
  });
}

export async function timeline(view, signal, id, first = 1) {
  const found = await get(`${path(id, "timeline")}?first=${first}`, signal);
  const again = (start = first) => timeline(view, signal, id, start);
  const suggestions = found.segments.flatMap((segment) => segment.suggestions);

  function reaction(turn, index) {
    const segment = found.segments.find((one) => one.last_step === turn.step);
    if (!segment || (index + first === found.length && !segment.corrected)) return null;
    const onchange = ({ target }) =>
      call("PUT", path(id, "reactions", segment.segment), { kind: target.value }).then(
        () => ((segment.reaction.kind = target.value), notify("Saved. The next run learns from it.", "good")),
        (error) => ((target.value = segment.reaction.kind), notify(error.message)),
      );
    const chosen = select({ onchange, disabled: !can("approve"), "aria-label": `Reaction to turn ${turn.turn}` }, REACTIONS, segment.reaction.kind);
    return h("", {}, chosen, h("small", {}, segment.corrected ? "corrected by a reviewer" : `${percent(segment.reaction.confidence)} sure`));
  }

  const rows = found.turns.map((turn, index) =>
    h(
      "li.turn",
      {},
      h(".muted.number", {}, turn.turn),
      h("", {}, turn.facts.map(fact)),
      h("", {}, chances(turn)),
      h(".row", {}, Object.entries(turn.windows).map(([tool, status]) => badge(status, `${words(tool)}: ${status}`))),
      h("", {}, suggestions.filter((one) => one.step === turn.step).map(credit)),
      h("", {}, reaction(turn, index)),
    ),
  );
  const policies = [...new Set(found.turns.map((turn) => turn.policy).filter(Boolean))];
  const about = [`${found.length} turns`, policies.length && `decided by ${policies.join(", ")}`, `windows ${SOURCES[found.labels.source]}`, found.outcome != null && `outcome ${found.outcome}`, !found.learn && "kept out of learning"];
  const titles = h("li.turn.titles", { "aria-hidden": "true" }, ["", "Message or call", "Chance of a call", "Window", "Suggestion and credit", "Next reaction"].map((text) => h("", {}, text)));
  fill(
    view,
    heading(id, about.filter(Boolean).join(" · "), can("approve") && found.length > 0 && button("", "Correct windows", () => editWindows(found, again))),
    h("ol.panel.turns", {}, titles, rows),
    h(".row.more", {}, first > 1 && button("", "Earlier turns", () => again(first - TURNS)), first + TURNS <= found.length && button("", "Later turns", () => again(first + TURNS))),
  );
}
