// The action state graph: where each argument came from, and what each action lacks. dagre places the nodes.

import { badge, empty, fill, h, percent, words } from "./dom.js";
import { argumentList, holdBack, reportWhenSeen, verdicts } from "./verdicts.js";

const ACTIONS = 5;
const ORIGINS = { model: "Worked out by the model", edit: "Edited by a person", context: "From the trusted context", default: "The tool's default" };
const AROUND = 22;

export const textOf = ({ content }) => (Array.isArray(content) ? content.map((part) => part.text ?? "").join("\n") : (content ?? ""));

function origin(source, messages) {
  if (source.kind !== "message") return h(".node.source", {}, h("small", {}, ORIGINS[source.kind]));
  const message = messages[source.message];
  const [text, said] = [message ? textOf(message) : "", source.words ?? ""];
  const [start, end] = [text.lastIndexOf(said), text.lastIndexOf(said) + said.length];
  const before = start > 0 && (start > AROUND ? "…" : "") + text.slice(Math.max(0, start - AROUND), start);
  const after = start >= 0 && text.slice(end, end + AROUND) + (text.length > end + AROUND ? "…" : "");
  const speaker = { user: "The customer said", assistant: "The agent said" }[message?.role] ?? "From an earlier call";
  return h(".node.source", {}, h("small", {}, speaker), h("", {}, before, h("mark", {}, said), after));
}

function card(state, action, signal) {
  const lacks = action.waits_for === "cue" ? "the right moment" : action.missing.map(words).join(", ");
  const open = ["pending", "ready"].includes(action.status);
  const node = h(
    `article.node.action.${action.status}`,
    { "aria-label": `${words(action.tool)}, ${action.status}` },
    h(".row.spread", {}, h("strong", {}, words(action.tool)), badge(action.status, action.reason ?? action.status)),
    argumentList(action.arguments),
    action.status === "pending" && h("p.lacks", {}, `Waits for ${lacks}`),
    action.note && h("p.muted", {}, action.note),
    action.result && h("p.result", {}, action.result.slice(0, 240)),
    open && h("small", {}, `${percent(action.confidence)} likely · revision ${action.revision}`, action.replaces && " · replaces an earlier one"),
    verdicts(state.id, action.id, action),
  );
  if (action.status === "ready") reportWhenSeen(node, state.id, action.id, signal);
  return node;
}

function svg(tag, props, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(props).forEach(([key, value]) => node.setAttribute(key, value));
  node.textContent = text;
  return node;
}

export function drawGraph(pane, state, signal) {
  const actions = state?.actions.slice(-ACTIONS) ?? [];
  if (!actions.length) return fill(pane, empty("No actions yet", "As you write, each action that could help appears here, with the words that its arguments came from."));
  const nodes = new Map();
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 14, ranksep: 22, marginx: 4, marginy: 4 });
  const connect = (action, name, node, missing) => {
    nodes.set(`${action.id} ${name}`, node);
    graph.setEdge(`${action.id} ${name}`, action.id, { label: words(name), width: 6.5 * Math.min(name.length, 14), height: 12, labelpos: "c", missing });
  };
  for (const action of actions.reverse()) {
    nodes.set(action.id, card(state, action, signal));
    Object.entries(action.sources).forEach(([name, source]) => connect(action, name, origin(source, state.messages), false));
    if (action.status === "pending") action.missing.forEach((name) => connect(action, name, h(".node.source.missing", {}, h("small", {}, "Not given yet")), true));
  }
  const canvas = h(".canvas", {}, [...nodes.values()]);
  fill(pane, canvas);
  nodes.forEach((node, id) => graph.setNode(id, { width: node.offsetWidth, height: node.offsetHeight }));
  dagre.layout(graph);
  const { width, height } = graph.graph();
  const scale = Math.max(0.7, Math.min(1, (pane.clientWidth - 34) / width));
  Object.assign(canvas.style, { width: `${width * scale}px`, height: `${height * scale}px`, scale });
  nodes.forEach((node, id) => {
    const place = graph.node(id);
    Object.assign(node.style, { left: `${place.x - place.width / 2}px`, top: `${place.y - place.height / 2}px` });
  });
  const lines = svg("svg", { width, height, "aria-hidden": true });
  for (const ends of graph.edges()) {
    const [edge, from, to] = [graph.edge(ends), graph.node(ends.v), graph.node(ends.w)];
    const [x1, x2] = [from.x + from.width / 2, to.x - to.width / 2];
    const y2 = Math.max(to.y - to.height / 2 + 16, Math.min(to.y + to.height / 2 - 16, from.y));
    const d = `M${x1},${from.y} H${x2 - 28} C${x2 - 12},${from.y} ${x2 - 18},${y2} ${x2},${y2} m-6,-4 l6,4 l-6,4`;
    lines.append(svg("path", { d, class: edge.missing ? "missing" : "" }), svg("text", { x: x1 + 8, y: from.y - 6 }, edge.label.slice(0, 16)));
  }
  canvas.prepend(lines);
  holdBack(canvas);
}
