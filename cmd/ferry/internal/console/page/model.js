// What the page knows of the namespace. A figure is a number, null if the broker
// does not give it, or undefined if it has not been measured yet.

export const historySpan = 10 * 60 * 1000;

export const model = {
  loaded: false,
  // Topics, groups and queues by name, with each topic's groups after it.
  items: new Map(),
  // When the last sample was taken, and how long until the next.
  at: 0,
  interval: 0,
};

let interrupted = true;

// interrupt keeps rates and lines from being drawn across a time with no samples.
export function interrupt() {
  interrupted = true;
}

function itemOf(entry) {
  const [prefix, label, group] = entry.name.split(":");
  const kind = prefix.endsWith("queue") ? "queue" : group === undefined ? "topic" : "group";
  const item = { backlog: null, consumers: null, published: null, ...entry, kind, label: group ?? label, dead: 0 };
  if (kind === "group") Object.assign(item, { topic: `${prefix}:${label}`, topicLabel: label });
  if (kind === "topic") item.groups = [];
  return item;
}

function arrange(entries) {
  const items = new Map();
  // What is attached may be known only through its groups or dead letters.
  const ensure = (name) => items.get(name) ?? items.set(name, itemOf({ name })).get(name);
  const isDead = (entry) => entry.name.startsWith("dead:");
  for (const entry of entries.filter((e) => !isDead(e))) items.set(entry.name, itemOf(entry));
  for (const entry of entries.filter(isDead)) ensure(entry.name.slice("dead:".length)).dead = entry.backlog;
  for (const item of [...items.values()]) if (item.topic) ensure(item.topic).groups.push(item);

  const byLabel = new Intl.Collator("en", { numeric: true }).compare;
  const sorted = (list) => list.sort((a, b) => byLabel(a.label, b.label));
  const ofKind = (kind) => sorted([...items.values()].filter((item) => item.kind === kind));
  return [...ofKind("topic").flatMap((topic) => [topic, ...sorted(topic.groups)]), ...ofKind("queue")];
}

// Brokers count what comes in. What goes out is that, less the backlog's growth.
function measure(item, before, seconds) {
  if (item.published === null) return { in: null, out: null };
  const rates = { in: undefined, out: item.backlog === null ? null : undefined };
  // A count that fell belongs to something that was deleted and made again.
  if (before?.published == null || item.published < before.published || seconds <= 0) return rates;
  rates.in = (item.published - before.published) / seconds;
  if (item.backlog !== null && before.backlog !== null) rates.out = Math.max(0, rates.in - (item.backlog - before.backlog) / seconds);
  return rates;
}

export function record({ at, next, entries }) {
  if (at === model.at) return;
  const items = new Map();
  for (const item of arrange(entries)) {
    const before = model.items.get(item.name);
    Object.assign(item, measure(item, interrupted ? undefined : before, (at - model.at) / 1000));
    item.history = before?.history ?? [];
    if (interrupted && before) item.history.push({ at });
    item.history.push({ at, in: item.in, out: item.out, backlog: item.backlog });
    while (item.history[0].at < at - historySpan) item.history.shift();
    items.set(item.name, item);
  }
  Object.assign(model, { loaded: true, items, at, interval: interrupted ? next : at - model.at });
  interrupted = false;
}

// total adds up a figure. If only some of it is known, that is a lower bound.
export function total(items, key) {
  const value = items.reduce((sum, item) => sum + (item[key] ?? 0), 0);
  const missing = items.filter((item) => item[key] == null);
  if (missing.length > 0 && value === 0) return { value: missing.some((item) => item[key] === undefined) ? undefined : null };
  return { value, partial: missing.length > 0 };
}

export const isUnattended = (item) => item.kind !== "topic" && item.backlog > 0 && item.consumers === 0;
export const linkTo = (name, tab) => `#${encodeURIComponent(name).replaceAll("%3A", ":")}${tab ? `/${tab}` : ""}`;
export const titleOf = (item) => (item.topic ? `${item.topicLabel} / ${item.label}` : item.label);
