// The live tail of a topic.

import { stream } from "./api.js";
import { button, count, h, plural, say } from "./dom.js";
import { messageRow } from "./message.js";

const kept = 200;

// tailPanel starts with a group's own filter, so that it shows what that group gets.
export function tailPanel(item, closed) {
  const input = (name, label, placeholder, value) => {
    const attributes = { name, placeholder, title: label, "aria-label": label, autocomplete: "off", spellcheck: "false" };
    return Object.assign(h("input", attributes), { value });
  };
  const subjects = input("subjects", "Subject patterns, separated by spaces", "Subjects: eu.*.paid us.#", item.subjects?.join(" ") ?? "");
  const where = input("where", "Selector on headers", "Where: total > 100", item.where ?? "");
  const toggle = button("", () => (running ? stop() : start()), { class: "primary", id: "tail-toggle" });
  const note = h("p", { id: "tail-note" });
  const list = h("ol", { class: "messages" });
  let running = null;

  function stop(reason = "Stopped.", className = "note") {
    running?.abort();
    running = null;
    say(toggle, "Start");
    say(note, reason, className);
  }

  async function start() {
    running?.abort();
    running = new AbortController();
    const signal = AbortSignal.any([running.signal, closed]);
    const request = { topic: item.topic ?? item.name, subjects: subjects.value.split(/\s+/).filter(Boolean), where: where.value.trim() };
    list.replaceChildren();
    say(toggle, "Stop");
    say(note, "Connecting…", "note");
    const held = [];
    let seen = 0;
    let skipped = 0;
    let gap = false;
    let problem;
    try {
      for await (const frame of stream("tail", request, signal)) {
        if (signal.aborted) return;
        const messages = frame.messages ?? [];
        seen += messages.length + (frame.skipped ?? 0);
        skipped += frame.skipped ?? 0;
        gap ||= frame.gap;
        problem = frame.problem;
        // Rows must not move from under someone who is reading one.
        const reading = list.querySelector("details[open]") !== null;
        held.push(...messages);
        skipped += held.splice(0, held.length - kept).length;
        if (!reading) list.prepend(...held.splice(0).reverse().map((m) => messageRow(m)));
        while (list.children.length > kept) list.lastChild.remove();

        const parts = [seen === 0 ? "Listening. Nothing has been published yet." : `${plural(seen, "message")}, newest first.`];
        if (skipped > 0) parts.push(`${count(skipped)} not shown.`);
        if (gap) parts.push("Some may have been missed.");
        if (reading) parts.push("Held while a message is open.");
        if (problem) say(note, `Cut off, and trying again: ${problem}`, "note error");
        else say(note, parts.join(" "), "note live");
      }
      if (!signal.aborted) stop(problem ?? "The tail has ended. It runs for 15 minutes at most.");
    } catch (error) {
      if (!signal.aborted) stop(error.message, "note error");
    }
  }

  subjects.onkeydown = where.onkeydown = (event) => {
    if (event.key === "Enter") start();
  };
  stop("Shows messages as they are published, and takes none from any group.");
  return h("div", {}, h("div", { class: "tools" }, subjects, where, toggle), note, list);
}
