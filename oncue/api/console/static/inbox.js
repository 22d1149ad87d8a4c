// Actions that wait for a person, kept live. A card stays where it is, so that a click meets the one that was read.

import { follow, get, session } from "./api.js";
import { badge, button, empty, fill, h, heading, link, percent, when, words } from "./dom.js";
import { argumentList, holdBack, reportWhenSeen, verdicts } from "./verdicts.js";

const PLACES = 50;
const LOOK_MILLISECONDS = 3000;
const keyOf = (card) => `${card.conversation}/${card.action}`;

function build(card, changed, signal, acted) {
  const node = h(
    `article.panel.card.${card.status}`,
    { "aria-label": `${words(card.tool)}, ${card.status}` },
    h(".row.spread", {}, h("h3", {}, words(card.tool)), changed ? badge("pending", "just changed") : badge(card.status)),
    card.said && h("blockquote", {}, card.said),
    argumentList(card.arguments),
    h("small", {}, card.status === "ready" && `${percent(card.confidence)} likely · `, card.propensity < 1 && "shown as a trial · ", when(card.created_at), " · ", session.me.overview ? link(card.conversation) : card.conversation),
    verdicts(card.conversation, card.action, card, acted),
  );
  if (card.status === "ready" && !card.audience) reportWhenSeen(node, card.conversation, card.action, signal);
  return node;
}

/** A card that ends leaves a gap, and once all the places are taken new cards wait. */
function section(title, signal, acted) {
  const [list, shown] = [h(".cards"), new Map()];
  const whole = h("section", {}, h("h2", {}, title), list);

  function vacate(key, { node }) {
    if (node.contains(document.activeElement)) document.querySelector("h1").focus({ preventScroll: true });
    const gap = h(".gap");
    gap.style.height = `${node.getBoundingClientRect().height}px`;
    node.replaceWith(gap), shown.delete(key);
  }

  /** It returns how many found no place. */
  function update(cards) {
    const wanted = new Map(cards.map((card) => [keyOf(card), card]));
    for (const [key, one] of shown) if (!wanted.has(key)) vacate(key, one);
    while (list.lastChild?.matches(".gap")) list.lastChild.remove();
    for (const [key, card] of wanted) {
      const old = shown.get(key);
      if (old ? old.card.revision === card.revision : list.children.length >= PLACES) continue;
      const node = build(card, Boolean(old), signal, acted);
      old ? old.node.replaceWith(node) : list.append(node);
      shown.set(key, { card, node });
    }
    whole.hidden = !shown.size;
    return wanted.size - shown.size;
  }

  /** Gaps close when nobody can be aiming at a card. */
  function tidy() {
    const inView = ({ node }) => node.getBoundingClientRect().bottom > 0 && node.getBoundingClientRect().bottom < innerHeight;
    if (!list.matches(":hover") || ![...shown.values()].some(inView)) list.querySelectorAll(".gap").forEach((gap) => gap.remove());
  }

  return { whole, shown, update, tidy, reset: () => (fill(list), shown.clear()) };
}

export async function inbox(view, signal, before) {
  const query = (moment) => (moment ? `?${new URLSearchParams({ before: moment })}` : "");
  const [ready, unknown] = ["Ready to run", "Outcomes to settle"].map((title) => section(title, signal, () => void receive()));
  const [older, news] = [h(".row.more"), h(".row.news")];
  const nothing = before ? empty("No older actions", h("a", { href: "#/inbox" }, "Show the latest")) : empty("Nothing is waiting", "Actions appear here as soon as they are ready.");
  const newer = button("", "", () => (ready.reset(), unknown.reset(), receive()));
  const settle = button("", "", () => unknown.whole.scrollIntoView());
  let places = new Map(), turn = 0;
  let found = await get(`v1/inbox${query(before)}`, signal);

  /** Newer cards push older ones off the server's page. Those that are on the screen are looked up by themselves. */
  async function receive(latest = found) {
    const [mine, listed] = [++turn, new Set((found = latest).ready.map(keyOf))];
    const unlisted = [...ready.shown].filter(([key]) => found.older && !listed.has(key)).map(([, { card }]) => card.created_at);
    const behind = unlisted.length ? await get(`v1/inbox${query(unlisted.sort().at(-1))}`, signal).catch(() => null) : { ready: [] };
    if (behind && mine === turn) draw(behind.ready.filter((card) => ready.shown.has(keyOf(card))));
  }

  function draw(kept) {
    const unplaced = ready.update([...kept, ...found.ready]) + unknown.update(found.unknown);
    fill(newer, `Show ${unplaced} more`).hidden = !unplaced;
    fill(settle, `${found.unknown.length} to settle`).hidden = !found.unknown.length || ready.whole.hidden;
    nothing.hidden = !(ready.whole.hidden && unknown.whole.hidden);
    fill(older, found.older && h("a", { href: `#/inbox/${encodeURIComponent(found.older)}` }, "Older actions"));
    holdMoved();
  }

  function holdMoved() {
    const now = new Map([...view.querySelectorAll("article")].map((node) => [node, `${node.offsetLeft} ${node.offsetTop}`]));
    for (const [node, place] of now) if (turn && places.get(node) !== place) holdBack(node);
    places = now;
  }

  fill(view, heading("Inbox", "The latest actions that wait for a person, in all conversations."), fill(news, newer, settle), ready.whole, older, unknown.whole, nothing);
  draw([]);
  follow(`v1/inbox/events${query(before)}`, signal, receive);
  const timer = setInterval(() => document.hidden || (ready.tidy(), unknown.tidy(), holdMoved(), receive()), LOOK_MILLISECONDS);
  signal.addEventListener("abort", () => clearInterval(timer));
}
