// Actions that wait for a person, kept live. A card stays where it is, so that a click meets the one that was read.

import { call, follow, get, session } from "./api.js";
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
  const query = before ? `?${new URLSearchParams({ before })}` : "";
  const [ready, unknown] = ["Ready to run", "Outcomes to settle"].map((title) => section(title, signal, () => void receive()));
  const [older, news] = [h(".row.more"), h(".row.news")];
  const nothing = before ? empty("No older actions", h("a", { href: "#/inbox" }, "Show the latest")) : empty("Nothing is waiting", "Actions appear here as soon as they are ready.");
  const newer = button("", "", () => (ready.reset(), unknown.reset(), receive()));
  const settle = button("", "", () => unknown.whole.scrollIntoView());
  let places, due, looking;
  let found = await get(`v1/inbox${query}`, signal);

  /** Newer cards push older ones off the server's page. Those that are on the screen are looked up by themselves. */
  async function stillWaiting({ ready: cards, older }) {
    const listed = new Set(cards.map(keyOf));
    const unsure = new Map([...ready.shown].filter(([key]) => older && !listed.has(key)));
    if (!unsure.size) return [];
    const conversations = [...unsure.values()].map(({ card }) => card.conversation);
    return (await call("POST", "v1/inbox/lookup", { conversations }, { signal })).filter((card) => unsure.has(keyOf(card)));
  }

  /** One at a time, and then once more if anything came meanwhile. */
  async function receive(latest = found) {
    [found, due] = [latest, true];
    while (due && !looking) {
      const page = found;
      [due, looking] = [false, true];
      await stillWaiting(page).then((kept) => draw(page, kept), () => {}).finally(() => (looking = false));
    }
  }

  function draw(page, kept) {
    const unplaced = ready.update([...kept, ...page.ready]) + unknown.update(page.unknown);
    fill(newer, `Show ${unplaced} more`).hidden = !unplaced;
    fill(settle, `${page.unknown.length} to settle`).hidden = !page.unknown.length || ready.whole.hidden;
    nothing.hidden = !(ready.whole.hidden && unknown.whole.hidden);
    fill(older, page.older && h("a", { href: `#/inbox/${encodeURIComponent(page.older)}` }, "Older actions"));
    holdMoved();
  }

  function holdMoved() {
    const now = new Map([...view.querySelectorAll("article")].map((node) => [node, `${node.offsetLeft} ${node.offsetTop}`]));
    for (const [node, place] of now) if (places && places.get(node) !== place) holdBack(node);
    places = now;
  }

  fill(view, heading("Inbox", "The latest actions that wait for a person, in all conversations."), fill(news, newer, settle), ready.whole, older, unknown.whole, nothing);
  draw(found, []);
  follow(`v1/inbox/events${query}`, signal, receive);
  const timer = setInterval(() => document.hidden || (ready.tidy(), unknown.tidy(), holdMoved(), receive()), LOOK_MILLISECONDS);
  signal.addEventListener("abort", () => clearInterval(timer));
}
