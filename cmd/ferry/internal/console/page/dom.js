// Building and wording the page. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

// h makes an element. A key that starts with "on" is a listener; false and null children are left out.
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const button = (label, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, label);

// say leaves equal text alone, so that a screen reader does not repeat it.
export function say(element, text, className = element.className) {
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
}

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const short = (n) => brief.format(n);
export const rate = (n) => (n > 0 && n < 10 ? Math.max(n, 0.1).toFixed(1) : n < 1e5 ? count(n) : short(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");

// figure shows a number, null (the broker does not say) or undefined (not measured yet).
export function figure(n, format = count) {
  if (n === null) return h("span", { class: "unknown", title: "The broker does not give this figure" }, "unknown");
  if (n === undefined) return h("span", { class: "muted", title: "Not measured yet" }, "…");
  return h("span", n === 0 ? { class: "muted" } : {}, format(n));
}

// ask puts a question, and resolves to whether the answer was yes.
export function ask({ title, text, action, danger = false }) {
  const dialog = byId("confirm");
  say(byId("confirm-title"), title);
  say(byId("confirm-text"), text);
  say(byId("confirm-yes"), action, danger ? "primary danger" : "primary");
  dialog.showModal();
  return new Promise((resolve) => {
    const answer = (yes) => {
      resolve(yes);
      dialog.close();
    };
    byId("confirm-yes").onclick = () => answer(true);
    byId("confirm-no").onclick = dialog.oncancel = () => answer(false);
  });
}
