// Start-up, the token, the address and polling.

import { call, hasToken, setToken, Unauthorized } from "./api.js";
import { closeDetail, drawDetail } from "./detail.js";
import { byId, clock, say } from "./dom.js";
import { drawList, drawTotals, focusRow, select, startList } from "./list.js";
import { interrupt, model, record } from "./model.js";
import { startSend } from "./send.js";

const retryAfter = 3000;
// Longer than the server waits for the broker.
const giveUpAfter = 90000;

let route = {};
let timer;
let polling = false;

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// The fragment is a token, which must not stay in the address bar, or NAME[/TAB].
function followAddress() {
  if (location.hash.startsWith("#token=")) {
    setToken(decode(location.hash.slice("#token=".length).replaceAll("+", " ")));
    history.replaceState(null, "", location.pathname + location.search);
    poll();
  }
  const left = route.name;
  const [name, tab] = location.hash.slice(1).split("/");
  route = { name: decode(name), tab };
  byId("main").classList.toggle("chosen", route.name !== "");
  select(route.name);
  drawDetail(route);
  // A narrow screen shows one pane, so focus has to follow.
  if (!route.name) focusRow(left);
  else if (route.name !== left && !byId("filter").checkVisibility()) byId("detail").querySelector("h2")?.focus();
}

function showLogin(shown, reason = "") {
  byId("login").hidden = !shown;
  byId("main").hidden = byId("send-open").hidden = shown;
  if (!shown) return;
  closeDetail();
  say(byId("status"), "Locked", "status");
  say(byId("login-error"), reason);
  byId("token").focus();
}

function showProblem(status, text) {
  interrupt();
  say(byId("status"), status, "status down");
  say(byId("problem"), `${text} Trying again.${model.loaded ? ` The figures below are from ${clock(model.at)}.` : ""}`);
  if (!model.loaded) say(byId("list-state"), "Nothing to show until the broker answers.");
}

function show(overview) {
  say(byId("backend"), `${overview.backend}://`);
  byId("backend").hidden = false;
  if (overview.problem) {
    if (overview.down) showProblem("Broker down", `The broker cannot be reached: ${overview.problem}.`);
    else showProblem("Broker error", `The broker answers, but listing failed: ${overview.problem}.`);
    return;
  }
  record(overview);
  say(byId("status"), "Connected", "status up");
  byId("status").title = `Sampled at ${clock(model.at)}, about every ${Math.max(2, Math.round(model.interval / 1000))} s`;
  say(byId("problem"), "");
  drawTotals();
  drawList();
  drawDetail(route);
}

// The server sets the pace, and a page that nobody sees asks nothing.
async function poll() {
  if (polling) return;
  clearTimeout(timer);
  showLogin(!hasToken());
  if (!hasToken() || document.hidden) {
    interrupt();
    return;
  }
  let wait = retryAfter;
  polling = true;
  try {
    const overview = await call("overview", {}, AbortSignal.timeout(giveUpAfter));
    wait = overview.next;
    show(overview);
  } catch (error) {
    if (error instanceof Unauthorized && !hasToken()) {
      interrupt();
      showLogin(true, error.message);
      return;
    }
    showProblem("Disconnected", error.message);
  } finally {
    polling = false;
  }
  byId("main").classList.toggle("stale", byId("problem").textContent !== "");
  timer = setTimeout(poll, wait);
}

function startTheme() {
  const themes = ["auto", "light", "dark"];
  const apply = (theme) => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem("ferry-theme", theme);
    say(byId("theme"), `Theme: ${theme}`);
  };
  apply(localStorage.getItem("ferry-theme") ?? "auto");
  byId("theme").onclick = () => apply(themes[(themes.indexOf(document.documentElement.dataset.theme) + 1) % themes.length]);
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  byId("token").value = "";
  poll();
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input:not([type=checkbox]), textarea, dialog")) return;
  event.preventDefault();
  byId("filter").focus();
});
addEventListener("hashchange", followAddress);
document.addEventListener("visibilitychange", () => document.hidden || poll());

startTheme();
startList();
startSend(() => model.items.get(route.name));
followAddress();
poll();
