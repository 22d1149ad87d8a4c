// Each tool's record, and what other thresholds would have done.

import { get, tools } from "./api.js";
import { chart } from "./charts.js";
import { badge, button, empty, fill, fixed, h, heading, percent, table, words } from "./dom.js";

function thresholds(tool, found) {
  const lines = [["Timely", "good", "timely"], ["False", "bad", "false"], ["Missed", "warn", "missed"]].map(([label, tone, key]) => [label, tone, found.map((one) => one[key])]);
  const rows = found.map((one) => [[one.current && badge("ready", "current"), " ", fixed(one.threshold)], one.timely, one.false, one.missed]);
  const about = "The logged probabilities of the latest conversations, against the calls that were really made. Approved calls were prompted by a suggestion, which flatters the current threshold.";
  const any = found.some((one) => one.timely + one.false + one.missed);
  const both = () => h(".charts", {}, chart("Suggestions and calls", "Threshold", found.map((one) => one.threshold), lines, fixed), table(["#Threshold", "#Timely", "#False", "#Missed"], rows));
  return h("section.panel.stack", {}, h("h2", { tabindex: -1 }, `Other thresholds for ${words(tool)}`), any ? [h("p.muted", {}, about), both()] : h("p.muted", {}, "It has not come up in the latest conversations."));
}

export async function toolsPage(view, signal) {
  const [listed, figures, { paused }] = await Promise.all([tools(), get("v1/tools/figures", signal), get("v1/automation", signal)]);
  const detail = h("");
  let drawDetail = () => {};
  const show = async (tool) => {
    const found = await get(`v1/tools/thresholds?${new URLSearchParams({ tool })}`, signal);
    (drawDetail = () => fill(detail, thresholds(tool, found)))();
    detail.querySelector("h2").focus();
    detail.scrollIntoView({ block: "nearest" });
  };
  const of = ({ name }) => (Object.hasOwn(figures, name) ? figures[name] : {});
  const rows = listed.toSorted((a, b) => (of(b).suggested ?? 0) - (of(a).suggested ?? 0)).map((tool) => {
    const found = of(tool);
    const earned = found.earned_auto && tool.mode !== "auto" && badge("auto", "has earned auto");
    const name = [button(".link", words(tool.name), () => show(tool.name)), h("small", {}, tool.description.slice(0, 110))];
    const seconds = found.seconds == null ? "–" : `${Math.round(1000 * found.seconds)} ms`;
    return [name, h(".row", {}, paused && tool.mode === "auto" ? badge("pending", "auto, paused") : badge(tool.mode), tool.muted && badge("muted"), earned), found.suggested ?? 0, percent(found.acceptance), percent(found.edits), found.missed ?? 0, fixed(found.lead, 1), found.failures ?? 0, seconds];
  });
  const headings = ["Tool", "Mode", "#Suggested", "#Accepted", "#Edited", "#Missed", "#Lead", "#Failures", "#Latency"];
  const note = h("p.muted", {}, "Lead is in messages before the call. A tool has earned auto when, with 95% confidence, 95% of its suggestions are approved as they stand. Only oncue.yaml can grant it.");
  const list = rows.length ? [h(".panel", {}, table(headings, rows)), note] : empty("No tools yet", "Add a source under tools in oncue.yaml.");
  fill(view, heading("Tools", "How the latest suggestions fared. Choose a tool to try other thresholds."), h(".stack", {}, list, detail));
  addEventListener("themechange", () => drawDetail(), { signal });
}
