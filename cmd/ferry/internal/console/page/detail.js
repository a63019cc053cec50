// The pane for one topic, group or queue.

import { chart } from "./chart.js";
import { byId, count, figure, h, plural, rate, say } from "./dom.js";
import { linkTo, model, titleOf } from "./model.js";
import { deadPanel, waitingPanel } from "./peek.js";
import { tailPanel } from "./tail.js";

const tail = { id: "tail", label: "Live tail", panel: tailPanel };
const waiting = { id: "waiting", label: "Waiting", panel: waitingPanel };
const dead = { id: "dead", label: "Dead letters", panel: deadPanel };
const tabsOf = { topic: [tail], group: [tail, dead], queue: [waiting, dead] };

let view = null;

function factsOf(item) {
  const facts = item.kind === "topic" ? [plural(item.groups.length, "group")] : [];
  const noun = item.kind === "topic" ? "live subscriber" : "consumer";
  facts.push(item.consumers === null ? `${noun}s unknown` : plural(item.consumers, noun));
  if (item.shards) facts.push(plural(item.shards, "shard"));
  if (item.published !== null && item.kind !== "group") facts.push(`${count(item.published)} published in all`);
  if (item.subjects) facts.push(`subjects ${item.subjects.join(" ")}`);
  if (item.where) facts.push(`where ${item.where}`);
  if ((item.subjects || item.where) && item.published !== null) facts.push("rates include what the filter passes over");
  return facts.join(" · ");
}

const backLink = () => h("a", { href: "#", class: "back" }, "← All topics and queues");

function open(item) {
  const facts = h("p", { class: "muted facts" });
  const charts = item.kind === "topic"
    ? [chart("Messages per second", { in: "published" }, rate)]
    : [chart("Per second", { in: "in", out: "out" }, rate), chart("Backlog", { backlog: "waiting" }, count)];
  const deadCount = h("span");
  const links = new Map(tabsOf[item.kind].map((tab) => [tab, h("a", { href: linkTo(item.name, tab.id) }, tab.label, tab === dead && deadCount)]));
  const slot = h("div");
  byId("detail").replaceChildren(
    h("header", {}, backLink(), h("h2", { tabindex: -1 }, titleOf(item), h("span", { class: "tag" }, item.kind)), facts),
    h("div", { class: "charts" }, charts.map((c) => c.element)),
    h("nav", { class: "tabs", "aria-label": "Messages" }, [...links.values()]),
    slot,
  );
  return { name: item.name, facts, charts, deadCount, links, slot };
}

export function closeDetail() {
  view?.closing?.abort();
  view = null;
}

// drawDetail shows a route. If it is showing that already, only the figures change.
export function drawDetail({ name, tab: tabId }) {
  const item = model.items.get(name);
  if (item?.name !== view?.name) closeDetail();
  if (!item) {
    let text = "Choose a topic, a group or a queue to see its rates and its messages.";
    if (name) text = model.loaded ? `There is no ${name} in this namespace.` : "Loading…";
    if (byId("detail").querySelector(":scope > .state")?.textContent !== text) {
      byId("detail").replaceChildren(h("header", {}, backLink()), h("p", { class: "state" }, text));
    }
    return;
  }
  view ??= open(item);
  say(view.facts, factsOf(item));
  for (const c of view.charts) c.draw(item.history);
  view.deadCount.className = item.dead > 0 ? "pill bad" : "pill";
  view.deadCount.replaceChildren(figure(item.dead));

  const tabs = tabsOf[item.kind];
  const tab = tabs.find((t) => t.id === tabId) ?? tabs[0];
  if (tab === view.tab) return;
  view.closing?.abort();
  Object.assign(view, { tab, closing: new AbortController() });
  for (const [t, link] of view.links) link.ariaCurrent = t === tab ? "page" : null;
  view.slot.replaceChildren(tab.panel(item, view.closing.signal));
}
