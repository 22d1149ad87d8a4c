// Search and filter. The server looks at a stretch of conversations at a time, and this goes on until a page is full.

import { get, tools } from "./api.js";
import { badge, button, empty, fill, h, heading, link, notify, select, table, when, words } from "./dom.js";

const FATES = ["standing", "approved", "edited", "by_hand", "automatic", "rejected", "undone", "ignored", "missed"];
const PAGE = 30;
let filters = {};

function row(one) {
  const fates = Object.entries(one.fates).map(([fate, count]) => badge(fate, `${count} ${words(fate)}`));
  const names = h("small", {}, [one.id, one.customer].filter(Boolean).join(" · "));
  return [[link(one.id, one.opening || one.id), names], when(one.created_at), one.imported ? badge("imported") : h(".row", {}, fates)];
}

export async function conversations(view, leaving) {
  const [results, more] = [h(".panel"), h(".row.more", { role: "status" })];
  let searching = new AbortController();

  async function load(rows = [], after = "") {
    searching.abort();
    const signal = AbortSignal.any([leaving, (searching = new AbortController()).signal]);
    const wanted = rows.length + PAGE;
    try {
      do {
        const query = new URLSearchParams(Object.entries({ ...filters, after }).filter(([, value]) => value));
        const page = await get(`v1/conversations?${query}`, signal);
        [rows, after] = [[...rows, ...page.conversations.map(row)], page.next];
        const none = Object.values(filters).some(Boolean) ? empty("Nothing matches", "Try other words, or fewer filters.") : empty("No conversations yet", "Post messages to the API, or add past ones with oncue import.");
        fill(results, rows.length ? table(["Conversation", "Began", "Suggestions"], rows) : after ? empty("Searching…", "") : none);
        fill(more, after && (rows.length < wanted ? h("span.muted", {}, "Searching older conversations…") : button("", "Show older", () => load(rows, after))));
      } while (after && rows.length < wanted);
    } catch (error) {
      if (!signal.aborted) notify(error.message);
    }
  }

  let timer;
  const oninput = () => {
    filters = Object.fromEntries(new FormData(form));
    clearTimeout(timer);
    timer = setTimeout(load, 150);
  };
  const form = h(
    "form.row.filters",
    { role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    h("input", { type: "search", name: "text", value: filters.text, maxlength: 200, "aria-label": "Search", placeholder: "Words, an id or a customer" }),
    select({ name: "source", "aria-label": "Source" }, [["", "Any source"], "served", "imported"], filters.source),
    select({ name: "tool", "aria-label": "Tool" }, [["", "Any tool"], ...(await tools()).map(({ name }) => name)], filters.tool),
    select({ name: "fate", "aria-label": "What followed" }, [["", "Any result"], ...FATES], filters.fate),
  );
  fill(view, heading("Conversations", "Served and imported, latest first."), form, results, more);
  await load();
}
