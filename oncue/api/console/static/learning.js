// Runs with their curves and verdicts, the canary, and the adapters.

import { call, can, get, pause, session } from "./api.js";
import { chart } from "./charts.js";
import { badge, button, dialog, empty, fill, fixed, h, heading, notify, percent, signed, table, when, words } from "./dom.js";

const STAGES = { warm_start: "Supervised", grpo: "GRPO", faca: "FACA" };
const sentence = (text) => text && `${text[0].toUpperCase()}${text.slice(1)}.`.replace(/\.\.$/, ".");
const figure = (label, value) => h("", {}, h("small", {}, label), h("strong", {}, value));

function perTool({ candidate, incumbent, regressed = [] }) {
  const row = (name, calls, ours, theirs, counts) => [name, calls, ...(incumbent ? [fixed(theirs, 3)] : []), fixed(ours, 3), ...(incumbent ? [ours != null && theirs != null ? signed(ours - theirs, 3) : "–"] : []), counts];
  const names = Object.keys({ ...candidate.per_tool, ...incumbent?.per_tool });
  const rows = names.map((name) => {
    const [ours, theirs] = [candidate.per_tool[name], incumbent?.per_tool[name]];
    const counts = [incumbent && `${theirs?.suggested ?? 0} → `, ours?.suggested ?? 0];
    const { calls } = ours ?? theirs;
    return row([words(name), " ", regressed.includes(name) && badge("failed", "worse")], calls, calls ? ours?.f1 : null, calls ? theirs?.f1 : null, counts);
  });
  const sums = [["All, by tool", "tool_f1"], ["All, with arguments", "exact_f1"]].map(([title, key]) => row(h("strong", {}, title), "", candidate[key], incumbent?.[key], ""));
  return table(["Tool", "#Calls", ...(incumbent ? ["#Incumbent F1", "#Candidate F1", "#Change"] : ["#F1"]), "#Suggested"], [...sums, ...rows.sort((a, b) => b[1] - a[1])]);
}

function details(run) {
  const { data, gate } = run;
  const curves = Object.entries(run.curves).map(([name, points]) => {
    const [stage, measure] = name.split("/");
    return chart(`${STAGES[stage] ?? stage}: ${measure}`, "Progress", points.map(([x]) => x), [[measure, "accent", points.map(([, y]) => y)]], percent);
  });
  const simulated = Object.entries(gate?.simulation ?? {}).map(([who, found]) => figure(`pass@1, ${who}`, percent(found["pass@1"])));
  return h(
    "section.panel.stack",
    { "aria-label": `Run ${run.id}` },
    h(".row.spread", {}, h("h2", {}, `Run ${run.id}`, run.version && h("span.muted", {}, ` · ${run.version}`)), badge(run.status)),
    run.status === "queued" && h("p.muted", {}, session.me.demo ? "The learner is starting…" : "It starts with the next oncue learn, or at once if one runs with --every or --on-request."),
    run.status === "running" && h("label.field", {}, h("span", {}, run.stage || "Reading the log"), h("progress", { value: run.stage ? run.done : null, max: 1 })),
    run.reason && h("p", {}, sentence(run.reason)),
    data.conversations && h(".figures", {}, figure("Conversations", data.conversations.train), figure("New", data.fresh), figure("Credited suggestions", data.credited), figure("Effective sample", data.effective_credited), gate?.conversations != null && figure("Held out for the gate", gate.conversations), simulated),
    data.unwanted?.length > 0 && h("p", {}, "People have taken to rejecting: ", data.unwanted.map((tool) => [badge("muted", words(tool)), " "])),
    curves.length > 0 && h(".charts", {}, curves),
    gate?.candidate && perTool(gate),
  );
}

function canary(found) {
  const arm = (title, one) => [[title, h("small", {}, one.version)], one.conversations, fixed(one.accepted), fixed(one.missed), fixed(one.refused)];
  const verdict = found.errors == null ? "It is too early to compare them." : `The canary is ${fixed(Math.abs(found.errors), 1)} standard errors ${found.errors < 0 ? "behind" : "ahead"}.`;
  const about = h("p.muted", {}, `Calls in each conversation. ${verdict} It is promoted or rolled back without you.`);
  return h("section.panel.stack", {}, h("h2", {}, "Canary"), about, table(["Adapter", "#Conversations", "#Accepted", "#Missed", "#Refused"], [arm("Canary", found.canary), arm("Incumbent", found.incumbent)]));
}

function teaching(refresh) {
  const teach = async () => {
    const added = await call("POST", "v1/demo/traffic");
    notify(`${added.conversations} simulated customers came, and their operator rejected ${added.rejected.map(words).join(", ")}.`, "good");
    await call("POST", "v1/learning/runs").then(refresh);
  };
  const about = "Reject one kind of suggestion a few times in the Playground. A few reactions are too little signal, so this button lets simulated customers add traffic, with a simulated operator who rejects what you did. The real learner and gate do the rest, in a few minutes.";
  return h("section.panel.stack.callout", {}, h("h2", {}, "Teach the shop"), h("p", {}, about), h("", {}, button(".primary", "Add simulated customers and learn", teach)));
}

export async function learning(view, signal) {
  const [top, latest, lists] = [h(".stack"), h(""), h(".stack")];
  const drawn = new Map();
  let found, chosen;
  const confirm = (title, text, verb, url, body) => dialog(title, h("p", {}, text), verb, () => call("POST", url, body).then(refresh));
  const redraw = (node, inputs, build) => drawn.get(node) !== JSON.stringify(inputs) && drawn.set(node, JSON.stringify(inputs)) && fill(node, build());

  function draw() {
    const { runs, adapters, changes } = found;
    const run = runs.find(({ id }) => id === chosen) ?? runs[0];
    const rollBack = () => confirm("Roll back", found.canary ? "The canary ends, and its conversations go back to the incumbent." : "Every conversation moves to the adapter before this one, at once.", "Roll back", "v1/adapters/rollback", { after: changes[0].id });
    const promote = ({ version }) => confirm("Promote", `${version} will serve every conversation, whatever the gate said.${found.canary ? " The canary ends." : ""}`, "Promote", `v1/adapters/${encodeURIComponent(version)}/promote`);
    redraw(top, [found.serving, found.fault, found.canary, changes[0]], () => [
      heading("Learning", found.serving ? `Serving ${found.serving}.` : "No adapter serves yet.", can("admin") && [found.serving && button("", "Roll back", rollBack), button(session.me.demo ? "" : ".primary", "Start a run", () => call("POST", "v1/learning/runs").then(() => ((chosen = null), refresh())))]),
      found.fault && h("p.problem", {}, found.fault),
      found.canary && canary(found.canary),
    ]);
    redraw(latest, run ?? null, () => (run ? details(run) : empty("No runs yet", "A run trains on what is new, and must pass the gate before anyone is served by it.")));
    redraw(lists, [runs.map(({ id, status }) => [id, status]), adapters, changes], () => [
      runs.length > 1 && h("section.panel", {}, h("h2", {}, "Runs"), table(["Run", "Began", "Ended as", "Why"], runs.map((one) => [button(".link", `Run ${one.id}`, () => ((chosen = one.id), draw(), latest.scrollIntoView())), one.started_at && when(one.started_at), badge(one.status), sentence(one.reason)]))),
      adapters.length > 0 && h("section.panel", {}, h("h2", {}, "Adapters"), table(["Version", "State", "Parent", "#Tool F1", "#Exact F1", "#"], adapters.slice(0, 30).map((one) => [one.version, badge(one.state), one.parent ?? "–", fixed(one.tool_f1, 3), fixed(one.exact_f1, 3), can("admin") && one.state !== "active" && button("", "Promote", () => promote(one))]))),
      changes.length > 0 && h("section.panel", {}, h("h2", {}, "Changes"), table(["When", "Change", "Then serving", "Why"], changes.map((one) => [when(one.created_at), badge(one.kind), one.version || "The prompted policy", sentence(one.reason)]))),
    ]);
  }

  async function refresh() {
    found = await get("v1/learning", signal);
    draw();
  }

  fill(view, h(".stack", {}, top, session.me.demo && teaching(refresh), latest, lists));
  await refresh();
  addEventListener("themechange", () => (drawn.delete(latest), draw()), { signal });
  (async () => {
    while ((await pause(1000), !signal.aborted)) if (!document.hidden) await refresh().catch(() => {});
  })();
}
