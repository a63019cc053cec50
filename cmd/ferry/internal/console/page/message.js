// One message: a line that opens to show all of it.

import { clock, count, h, plural } from "./dom.js";

const previewLength = 200;

// The odd runs of a text stand for bytes that cannot be shown.
const show = (runs = []) => runs.map((run, i) => (i % 2 ? h("span", { class: "escape" }, run) : run));

function preview(runs = []) {
  let room = previewLength;
  const kept = [];
  for (const run of runs) {
    if (room <= 0) break;
    kept.push(run.slice(0, room));
    room -= run.length;
  }
  return show(kept);
}

// indent lays JSON out without rebuilding it, which would round large numbers.
function indent(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, 16))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + newline());
    if (token === "}" || token === "]") return (depth--, newline() + token);
    if (token === ",") return token + newline();
    return token === ":" ? ": " : token.trim();
  });
}

const instant = (ms) => (ms ? [new Date(ms).toJSON() ?? `${ms} ms`] : undefined);

function when(ms) {
  const date = new Date(ms);
  if (date.toJSON() === null) return "no time";
  return date.toDateString() === new Date().toDateString() ? clock(ms) : date.toLocaleDateString("sv");
}

function contents(m) {
  const fields = [
    ["Reason", m.dead?.reason], ["ID", m.id], ["Key", m.key], ["Subject", m.subject], ["Time", instant(m.time)],
    ["Expires", instant(m.expiresAt)], ["Correlation ID", m.correlationId], ["Reply to", m.replyTo],
  ].filter(([, value]) => value);
  return h("div", { class: "contents" },
    h("dl", {},
      fields.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, show(value))]),
      (m.headers ?? []).flatMap(([name, value]) => [h("dt", { class: "header" }, show(name ?? [])), h("dd", {}, show(value ?? []))]),
    ),
    m.headersCut > 0 && h("p", { class: "muted" }, `${plural(m.headersCut, "more header")} not shown`),
    m.body && h("pre", { tabindex: 0 }, m.body.length === 1 ? indent(m.body[0]) : show(m.body)),
    h("p", { class: "muted" }, m.cut ? `Cut short: the body has ${count(m.size)} bytes` : plural(m.size, "byte")),
  );
}

export function messageRow(m, checkbox) {
  const body = m.body ? preview(m.body) : h("i", {}, "empty");
  const summary = h("summary", {},
    h("time", {}, when(m.time)),
    m.dead && h("bdi", { class: "reason" }, m.dead.reason ? preview(m.dead.reason) : "no reason given"),
    m.dead && h("span", { class: "tag" }, plural(m.dead.attempts, "attempt")),
    m.subject && !m.dead && h("bdi", { class: "subject" }, preview(m.subject)),
    m.key && h("bdi", { class: "tag key", title: "Key" }, preview(m.key)),
    h("bdi", { class: "preview" }, body),
  );
  const details = h("details", {}, summary);
  details.addEventListener("toggle", () => details.append(contents(m)), { once: true });
  return h("li", { class: m.dead ? "message letter" : "message" }, checkbox, details);
}
