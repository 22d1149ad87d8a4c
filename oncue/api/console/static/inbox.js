// Actions that wait for a person, kept live.

import { follow, get, session } from "./api.js";
import { badge, empty, fill, h, heading, link, percent, when, words } from "./dom.js";
import { argumentList, holdBack, reportWhenSeen, verdicts } from "./verdicts.js";

function build(card, changed, signal) {
  const node = h(
    `article.panel.card.${card.status}`,
    { "aria-label": `${words(card.tool)}, ${card.status}` },
    h(".row.spread", {}, h("h3", {}, words(card.tool)), changed ? badge("pending", "just changed") : badge(card.status)),
    card.said && h("blockquote", {}, card.said),
    argumentList(card.arguments),
    h("small", {}, card.status === "ready" && `${percent(card.confidence)} likely · `, card.propensity < 1 && "shown as a trial · ", when(card.created_at), " · ", session.me.overview ? link(card.conversation) : card.conversation),
    verdicts(card.conversation, card.action, card),
  );
  if (card.status === "ready" && !card.audience) reportWhenSeen(node, card.conversation, card.action, signal);
  return node;
}

function section(title, signal) {
  const [list, nodes] = [h(".cards"), new Map()];
  const whole = h("section", {}, h("h2", {}, title), list);
  const update = (cards) => {
    const wanted = new Map(cards.map((card) => [`${card.conversation}/${card.action}`, card]));
    for (const [key, { node }] of nodes) {
      if (wanted.has(key)) continue;
      if (node.contains(document.activeElement)) document.querySelector("h1").focus({ preventScroll: true });
      node.remove(), nodes.delete(key);
    }
    for (const [key, card] of wanted) {
      const old = nodes.get(key);
      if (old?.revision === card.revision) continue;
      const node = build(card, Boolean(old), signal);
      old ? old.node.replaceWith(node) : list.append(node);
      nodes.set(key, { node, revision: card.revision });
    }
    whole.hidden = !cards.length;
  };
  return { whole, update };
}

export async function inbox(view, signal, before) {
  const query = before ? `?${new URLSearchParams({ before })}` : "";
  const older = h(".row.more");
  let places = [];
  const [unknown, ready] = [section("Outcomes to settle", signal), section("Ready to run", signal)];
  const nothing = empty("Nothing is waiting", "Actions appear here as soon as they are ready.");
  const update = (found) => {
    unknown.update(found.unknown);
    ready.update(found.ready);
    nothing.hidden = found.unknown.length + found.ready.length > 0;
    fill(older, found.older && h("a", { href: `#/inbox/${encodeURIComponent(found.older)}` }, "Older actions"));
    const now = [...view.querySelectorAll("article")].map((node) => [node, node.offsetLeft, node.offsetTop]);
    now.filter((place, index) => places.length && place.some((part, n) => part !== places[index]?.[n])).forEach(([node]) => holdBack(node));
    places = now;
  };
  const first = await get(`v1/inbox${query}`, signal);
  fill(view, heading("Inbox", "The latest actions that wait for a person, in all conversations."), unknown.whole, ready.whole, nothing, older);
  update(first);
  follow(`v1/inbox/events${query}`, signal, update);
}
