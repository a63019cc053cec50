// What waits in a queue, and a source's dead letters. Both are read only when
// asked for: on some brokers a peek borrows the messages for a moment.

import { call } from "./api.js";
import { ask, button, count, h, plural, say } from "./dom.js";
import { messageRow } from "./message.js";
import { titleOf } from "./model.js";

async function peek(queue, note, closed) {
  say(note, "Loading…", "note");
  try {
    return await call("peek", { queue }, closed);
  } catch (error) {
    say(note, error.message, "note error");
    return null;
  }
}

export function waitingPanel(item, closed) {
  const note = h("p", { id: "peek-note", role: "status" });
  const list = h("ol", { class: "messages" });
  async function load() {
    const reply = await peek(item.name, note, closed);
    list.replaceChildren(...(reply?.messages ?? []).map((m) => messageRow(m)));
    if (!reply) return;
    const n = reply.messages.length;
    say(note, n === 0 ? "Nothing waits here." : reply.more ? `${n} of the waiting messages.` : `${plural(n, "message")} waiting.`);
  }
  const hint = h("span", { class: "muted grow" }, "Shows what waits and consumes nothing. Retries, delayed and high-priority messages are left out.");
  return h("div", {}, h("div", { class: "tools" }, hint, button("Peek", load, { class: "primary", id: "peek" })), note, list);
}

export function deadPanel(item, closed) {
  const origin = item.name;
  const all = h("input", { type: "checkbox", id: "choose-all", onchange: chooseAll });
  const redriveChosen = button("", () => redrive(chosen()), { class: "primary", id: "redrive-chosen" });
  const redriveAll = button("Redrive all", () => redrive(), { id: "redrive-all" });
  const purgeAll = button("Purge", purge, { class: "danger", id: "purge" });
  const refresh = button("Refresh", load, { id: "dead-refresh" });
  const result = h("p", { id: "dead-result", role: "status", tabindex: -1 });
  const note = h("p", { id: "dead-note" });
  const list = h("ol", { class: "messages" });
  let letters = [];
  let more = false;
  let busy = false;

  const chosen = () => letters.filter((letter) => letter.box.checked);
  // New ones may arrive while the question is open, so this promises no exact number.
  const everything = () => `every dead letter of ${titleOf(item)} (${more ? "more than " : ""}${count(letters.length)} when last listed)`;

  function drawControls() {
    const n = chosen().length;
    say(redriveChosen, n > 0 ? `Redrive ${count(n)} chosen` : "Redrive chosen");
    redriveChosen.disabled = busy || n === 0;
    all.disabled = redriveAll.disabled = purgeAll.disabled = busy || letters.length === 0;
    refresh.disabled = busy;
    all.checked = n > 0 && n === letters.length;
    all.indeterminate = n > 0 && n < letters.length;
  }

  function chooseAll() {
    for (const letter of letters) letter.box.checked = all.checked;
    drawControls();
  }

  // A redrive goes by ID, so letters that share one are chosen together.
  function choose(ref, checked) {
    for (const letter of letters) if (letter.ref === ref) letter.box.checked = checked;
    drawControls();
  }

  async function load() {
    const reply = await peek(`dead:${origin}`, note, closed);
    more = reply?.more;
    letters = (reply?.messages ?? []).map((m) => {
      const label = `Choose ${m.id?.join("") ?? "the message with no ID"}`;
      const box = h("input", { type: "checkbox", "aria-label": label, onchange: () => choose(m.ref, box.checked) });
      return { ref: m.ref, box, row: messageRow(m, box) };
    });
    list.replaceChildren(...letters.map((letter) => letter.row));
    drawControls();
    const n = letters.length;
    if (reply) say(note, n === 0 ? "No dead letters." : more ? `The oldest ${n} dead letters. There are more.` : `${plural(n, "dead letter")}, oldest first.`);
  }

  async function act(question, doing, work) {
    if (!(await ask(question))) return;
    busy = true;
    say(result, doing, "note");
    result.focus();
    drawControls();
    try {
      say(result, await work(), "note good");
    } catch (error) {
      say(result, error.message, "note error");
    }
    if (!closed.aborted) await load();
    busy = false;
    drawControls();
  }

  function redrive(some) {
    const request = some ? { origin, refs: some.map((letter) => letter.ref) } : { origin, all: true };
    const text = some ? `This sends ${plural(some.length, "dead letter")} back to ${titleOf(item)} alone.` : `This sends back ${everything()}.`;
    const question = { title: "Redrive dead letters?", text: `${text} Each gets all of its attempts again, outside its key’s order.`, action: "Redrive" };
    act(question, "Redriving…", async () => `Redrove ${plural((await call("redrive", request)).redriven, "message")}.`);
  }

  function purge() {
    const question = { title: "Purge dead letters?", text: `This deletes ${everything()}. It cannot be undone.`, action: "Purge", danger: true };
    act(question, "Purging…", () => call("purge", { origin }).then(() => "Purged."));
  }

  drawControls();
  load();
  const tools = h("div", { class: "tools" }, h("label", { class: "choice grow" }, all, "All shown"), redriveChosen, redriveAll, purgeAll, refresh);
  return h("div", {}, tools, result, note, list);
}
