// The totals, and the table of topics, groups and queues.

import { sparkline } from "./chart.js";
import { byId, count, figure, h, rate, say } from "./dom.js";
import { isUnattended, linkTo, model, total } from "./model.js";

const pageSize = 100;

const views = {
  name: (items) => items,
  backlog: (items) => items.filter((item) => item.kind !== "topic").sort((a, b) => (b.backlog ?? -1) - (a.backlog ?? -1)),
  dead: (items) => items.filter((item) => item.dead !== 0).sort((a, b) => (b.dead ?? -1) - (a.dead ?? -1)),
  unattended: (items) => items.filter(isUnattended).sort((a, b) => b.backlog - a.backlog),
};

let page = 0;
let selected;
// Rows and their links outlive a refresh, and so do focus and a click under way.
let rows = new Map();

export function startList() {
  const turnTo = (n) => {
    page = n;
    drawList();
    byId("table").parentElement.scrollTop = 0;
  };
  byId("filter").oninput = byId("order").oninput = () => turnTo(0);
  byId("previous").onclick = () => turnTo(page - 1);
  byId("next").onclick = () => turnTo(page + 1);
  byId("filter").onkeydown = byId("rows").onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    const stops = [byId("filter"), ...byId("rows").querySelectorAll("th a")];
    stops[stops.indexOf(document.activeElement) + step]?.focus();
    event.preventDefault();
  };
}

export function select(name) {
  selected = name;
  drawList();
}

export const focusRow = (name) => rows.get(name)?.link.focus();

export function drawTotals() {
  const items = [...model.items.values()];
  const sources = items.filter((item) => item.kind !== "topic");
  const tile = (label, key, among, format = count) => {
    const { value, partial } = total(among, key);
    const shown = figure(value, (n) => (partial ? "≥ " : "") + format(n));
    return h("div", { class: key === "dead" && value > 0 ? "card bad" : "card" }, h("span", { class: "muted" }, label), h("b", {}, shown));
  };
  byId("totals").replaceChildren(
    tile("Published / s", "in", items.filter((item) => item.kind !== "group"), rate),
    tile("Backlog", "backlog", sources),
    tile("Consumers", "consumers", sources),
    tile("Dead letters", "dead", sources),
  );
}

function newRow(item) {
  const parent = item.topic ? h("span", { class: "parent" }, `${item.topicLabel} / `) : null;
  const kind = item.name.startsWith("attached-") ? `attached ${item.kind}` : item.kind;
  const link = h("a", { href: linkTo(item.name) }, parent, item.label);
  const name = h("th", { scope: "row" }, link, item.kind !== "group" && h("span", { class: "tag" }, kind));
  const [trend, flow, backlog, consumers, dead] = ["trend", "rate", "backlog", "consumers", "dead"].map((c) => h("td", { class: c }));
  const deadLink = h("a", { class: "pill bad", href: linkTo(item.name, "dead"), title: "Show the dead letters" });
  const onclick = (event) => event.target.closest("a") || link.click();
  const element = h("tr", { "data-name": item.name, onclick }, name, trend, flow, backlog, consumers, dead);
  return { element, link, trend, flow, backlog, consumers, dead, deadLink };
}

function fillRow(row, item, nested) {
  row.element.className = `${item.kind}${nested ? " nested" : ""}`;
  row.link.ariaCurrent = item.name === selected ? "true" : null;
  const flow = item.kind === "topic" ? "in" : "out";
  row.trend.replaceChildren(sparkline(item.history, item[flow] === null && item.kind !== "topic" ? "backlog" : flow));
  row.flow.replaceChildren(figure(item[flow], rate));
  row.flow.title = flow === "in" ? "Published per second" : "Consumed per second";
  if (item.kind === "topic") return;
  row.backlog.replaceChildren(figure(item.backlog));
  row.consumers.replaceChildren(
    isUnattended(item) ? h("span", { class: "pill warn", title: "Messages wait, and nothing consumes them" }, "none") : figure(item.consumers),
  );
  if (item.dead > 0) say(row.deadLink, count(item.dead));
  if (!(item.dead > 0 && row.deadLink.isConnected)) row.dead.replaceChildren(item.dead > 0 ? row.deadLink : figure(item.dead));
}

export function drawList() {
  if (!model.loaded) return;
  const words = byId("filter").value.toLowerCase().split(/[\s/]+/);
  const matches = (item) => words.every((word) => item.name.toLowerCase().includes(word));
  const items = views[byId("order").value]([...model.items.values()].filter(matches));
  const lastPage = Math.max(0, Math.ceil(items.length / pageSize) - 1);
  page = Math.min(page, lastPage);
  const shown = items.slice(page * pageSize, (page + 1) * pageSize);

  rows = new Map(shown.map((item) => [item.name, rows.get(item.name) ?? newRow(item)]));
  for (const item of shown) fillRow(rows.get(item.name), item, rows.has(item.topic));
  const body = byId("rows");
  const elements = [...rows.values()].map((row) => row.element);
  if (elements.length !== body.children.length || elements.some((element, i) => element !== body.children[i])) {
    const focused = document.activeElement;
    body.replaceChildren(...elements);
    if (body.contains(focused)) focused.focus({ preventScroll: true });
  }

  byId("table").hidden = items.length === 0;
  byId("list-state").hidden = items.length > 0;
  say(byId("list-state"), model.items.size > 0 ? "Nothing matches." : "No topics or queues yet. They appear when a program first uses them, or when you send a message.");
  byId("pages").hidden = lastPage === 0;
  say(byId("range"), `${count(page * pageSize + 1)}–${count(page * pageSize + shown.length)} of ${count(items.length)}`);
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === lastPage;
}
