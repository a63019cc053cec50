// Figures drawn over time. A line breaks where its figure was not known.

import { clock, figure, h, short, svg } from "./dom.js";
import { historySpan, model } from "./model.js";

const minute = 60 * 1000;

// plot draws into a box of 100 by 100, which CSS stretches.
function plot(history, keys, span, top) {
  const shapes = [];
  for (const key of keys) {
    const runs = [[]];
    for (const point of history) {
      if (point[key] == null) runs.push([]);
      else runs.at(-1).push([100 - (100 * (model.at - point.at)) / span, 100 - (100 * point[key]) / top].map((n) => n.toFixed(2)));
    }
    const drawn = runs.filter((run) => run.length > 0);
    const area = drawn.map((run) => `M${run[0][0]},100 L${run.join(" ")} V100 Z`).join("");
    if (key === keys[0]) shapes.push(svg("path", { class: `area ${key}`, d: area }));
    shapes.push(svg("path", { class: `line ${key}`, d: drawn.map((run) => `M${run[0]} L${run.join(" ")}`).join("") }));
  }
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, shapes);
}

const peak = (history, keys) => Math.max(0, ...history.flatMap((point) => keys.map((key) => point[key] ?? 0)));

function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 2)));
  return [2, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= n);
}

export function sparkline(history, key) {
  const span = Math.max(minute, 10 * model.interval);
  const recent = history.filter((point) => point.at >= model.at - span);
  return h("div", { class: "spark" }, plot(recent, [key], span, peak(recent, [key]) || 1));
}

// chart returns an element, and a function that draws a history into it. series maps keys to labels.
export function chart(title, series, format) {
  const keys = Object.keys(series);
  const legend = h("span", { class: "legend" });
  const scale = h("div", { class: "scale" });
  const axis = h("div", { class: "axis" });
  const field = h("div", { class: "field", onpointermove: point, onpointerleave: point });
  let history = [];
  let pointer = null;

  function point(event) {
    const box = field.getBoundingClientRect();
    pointer = event.type === "pointerleave" ? null : (event.clientX - box.left) / box.width;
    draw(history);
  }

  function draw(points) {
    history = points;
    const span = Math.min(historySpan, Math.max(1, Math.ceil((model.at - history[0].at) / minute - 0.1)) * minute);
    const visible = history.filter((p) => p.at >= model.at - span);
    const wanted = model.at - (1 - (pointer ?? 1)) * span;
    const shown = visible.reduce((a, b) => (Math.abs(b.at - wanted) <= Math.abs(a.at - wanted) ? b : a));
    legend.replaceChildren(...keys.map((key) => h("span", { class: key }, `${series[key]} `, h("b", {}, figure(shown[key], format)))));
    axis.replaceChildren(h("span", {}, `${span / minute} min ago`), h("span", {}, clock(shown.at)));

    if (!visible.some((p) => keys.some((key) => p[key] != null))) {
      scale.replaceChildren();
      field.replaceChildren(h("p", { class: "muted" }, shown[keys[0]] === null ? "This broker does not report it." : "Measuring…"));
      return;
    }
    const top = roundUp(peak(visible, keys));
    scale.replaceChildren(...[top, top / 2, 0].map((n) => h("span", {}, short(n))));
    const drawing = plot(visible, keys, span, top);
    drawing.prepend(svg("path", { class: "grid", d: "M0,0H100M0,50H100M0,100H100" }));
    if (pointer !== null) drawing.append(svg("path", { class: "cursor", d: `M${100 - (100 * (model.at - shown.at)) / span},0V100` }));
    field.replaceChildren(drawing);
  }

  return { element: h("figure", { class: "chart" }, h("figcaption", {}, h("span", {}, title), legend), scale, field, axis), draw };
}
