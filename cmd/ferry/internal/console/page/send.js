// The dialog that sends a test message.

import { call } from "./api.js";
import { byId, h, say } from "./dom.js";
import { model } from "./model.js";

function parseHeaders(text) {
  const headers = new Map();
  text.split("\n").forEach((line, i) => {
    if (line.trim() === "") return;
    const colon = line.indexOf(":");
    const name = line.slice(0, Math.max(colon, 0)).trim();
    if (name === "") throw new Error(`Line ${i + 1} of the headers is not “name: value”.`);
    if (headers.has(name)) throw new Error(`Line ${i + 1} of the headers repeats a name.`);
    headers.set(name, line.slice(colon + 1).trim());
  });
  return Object.fromEntries(headers);
}

// startSend wires the dialog. current returns what is being looked at, if anything.
export function startSend(current) {
  const form = byId("send-form");
  const result = byId("send-result");
  const { to, key, subject, headers, body } = form.elements;
  let sending = false;

  to.oninput = () => {
    const name = to.value.trim();
    const isNew = /^(topic|queue):[^:]+$/.test(name) && !model.items.has(name);
    const reach = name.includes("topic:") ? "Every group of the topic gets it, as a real message." : "Its consumers get it as a real message.";
    say(byId("send-hint"), isNew ? "This does not exist yet. Sending creates it." : reach);
  };

  byId("send-open").onclick = () => {
    const destinations = [...model.items.values()].filter((item) => item.kind !== "group");
    byId("destinations").replaceChildren(...destinations.map((item) => h("option", { value: item.name })));
    const item = current();
    if (item) to.value = item.topic ?? item.name;
    to.oninput();
    say(result, "");
    byId("send").showModal();
    if (to.value) body.focus();
  };
  byId("send-close").onclick = () => byId("send").close();

  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (sending) return;
    sending = true;
    say(result, "Sending…", "muted");
    try {
      const request = { to: to.value.trim(), key: key.value, subject: subject.value, headers: parseHeaders(headers.value), body: body.value };
      say(result, `Stored, with the ID ${(await call("send", request)).id}`, "good");
      say(byId("send-hint"), "");
    } catch (error) {
      say(result, error.message, "error");
    }
    sending = false;
  };
}
