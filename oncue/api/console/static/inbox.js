// Actions that wait for a person, kept live. A card stays where it is, so that a click meets the one that was read.

import { follow, get, session } from "./api.js";
import { badge, button, empty, fill, h, heading, link, percent, when, words } from "./dom.js";
import { argumentList, holdBack, reportWhenSeen, verdicts } from "./verdicts.js";

const PLACES = 50;

function build(card, changed, signal, ended) {
  const node = h(
    `article.panel.card.${card.status}`,
    { "aria-label": `${words(card.tool)}, ${card.status}` },
    h(".row.spread", {}, h("h3", {}, words(card.tool)), changed ? badge("pending", "just changed") : badge(card.status)),
    card.said && h("blockquote", {}, card.said),
    argumentList(card.arguments),
    h("small", {}, card.status === "ready" && `${percent(card.confidence)} likely · `, card.propensity < 1 && "shown as a trial · ", when(card.created_at), " · ", session.me.overview ? link(card.conversation) : card.conversation),
    verdicts(card.conversation, card.action, card, ended),
  );
  if (card.status === "ready" && !card.audience) reportWhenSeen(node, card.conversation, card.action, signal);
  return node;
}

/** A card that ends leaves a gap. Once all the places are taken, new cards wait until `reset`. */
function section(title, signal, changed) {
  const [list, shown] = [h(".cards"), new Map()];
  const whole = h("section", {}, h("h2", {}, title), list);

  function vacate(key, { node }) {
    if (node.contains(document.activeElement)) document.querySelector("h1").focus({ preventScroll: true });
    const gap = h(".gap");
    gap.style.height = `${node.getBoundingClientRect().height}px`;
    node.replaceWith(gap), shown.delete(key);
  }

  /** Those from `older` back are not listed, and may well be waiting still. It returns how many found no place. */
  function update(cards, older) {
    const wanted = new Map(cards.map((card) => [`${card.conversation}/${card.action}`, card]));
    for (const [key, one] of shown) {
      const unlisted = older && new Date(one.card.created_at) <= new Date(`${older.replace(/Z$/, "")}Z`);
      if (!wanted.has(key) && (one.ended || !unlisted)) vacate(key, one);
    }
    while (list.lastChild?.matches(".gap")) list.lastChild.remove();
    for (const [key, card] of wanted) {
      const old = shown.get(key);
      if (old ? old.card.revision === card.revision : list.children.length >= PLACES) continue;
      const one = { card, node: build(card, Boolean(old), signal, () => ((one.ended = true), changed())) };
      old ? old.node.replaceWith(one.node) : list.append(one.node);
      shown.set(key, one);
    }
    whole.hidden = !shown.size;
    return [...wanted.keys()].filter((key) => !shown.has(key)).length;
  }

  return { whole, update, reset: () => (fill(list), shown.clear()) };
}

export async function inbox(view, signal, before) {
  const query = before ? `?${new URLSearchParams({ before })}` : "";
  const [ready, unknown] = ["Ready to run", "Outcomes to settle"].map((title) => section(title, signal, () => update()));
  const [older, news] = [h(".row.more"), h(".row.news")];
  const nothing = before ? empty("No older actions", h("a", { href: "#/inbox" }, "Show the latest")) : empty("Nothing is waiting", "Actions appear here as soon as they are ready.");
  const newer = button("", "", () => (ready.reset(), unknown.reset(), update()));
  const settle = button("", "", () => unknown.whole.scrollIntoView());
  let places = new Map();
  let found = await get(`v1/inbox${query}`, signal);

  function update(latest = found) {
    found = latest;
    const unplaced = ready.update(found.ready, found.older) + unknown.update(found.unknown);
    fill(newer, `Show ${unplaced} more`).hidden = !unplaced;
    fill(settle, `${found.unknown.length} to settle`).hidden = !found.unknown.length || ready.whole.hidden;
    nothing.hidden = !(ready.whole.hidden && unknown.whole.hidden);
    fill(older, found.older && h("a", { href: `#/inbox/${encodeURIComponent(found.older)}` }, "Older actions"));
    const now = new Map([...view.querySelectorAll("article")].map((node) => [node, `${node.offsetLeft} ${node.offsetTop}`]));
    for (const [node, place] of now) if ("ready" in view.dataset && places.get(node) !== place) holdBack(node);
    places = now;
  }

  fill(view, heading("Inbox", "The latest actions that wait for a person, in all conversations."), fill(news, newer, settle), ready.whole, older, unknown.whole, nothing);
  update();
  follow(`v1/inbox/events${query}`, signal, update);
}
