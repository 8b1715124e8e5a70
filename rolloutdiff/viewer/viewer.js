// Keys, filters that apply as they are typed, and news of a live run. Pages work without this.
"use strict";

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const TYPING_PAUSE = 250;
const LOOK_EVERY = 2000;

// Keys

function step(by) {
  const stops = all(".shown > .rollout .id a, .shown td:first-child a");
  const next = stops[stops.indexOf(document.activeElement) + by] ?? (stops.includes(document.activeElement) ? null : stops[0]);
  if (!next) return one(`[data-key="${by > 0 ? "]" : "["}"]`)?.click();
  next.focus({ preventScroll: true });
  next.closest(".rollout, tr").scrollIntoView({ block: "nearest" });
}

// Tab reaches the first step of a curve, and these keys move along it.
function alongCurve(event) {
  const zones = [...event.target.closest(".chart").querySelectorAll("a")];
  const at = zones.indexOf(event.target);
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: zones.length - 1 }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  zones[to]?.focus();
}

document.addEventListener("focusin", ({ target }) => {
  const plot = target.closest(".chart")?.closest("figure");
  if (plot) plot.dataset.at = target.textContent;
});

let markAt = -1;
function nextMark() {
  const marks = all(".shown .text mark");
  marks[markAt]?.classList.remove("current");
  markAt = (markAt + 1) % marks.length;
  marks[markAt]?.classList.add("current");
  marks[markAt]?.scrollIntoView({ block: "center" });
}

function unfold() {
  const open = document.body.classList.toggle("unfolded");
  for (const fold of all("main details")) fold.open = open;
}

const ACTIONS = {
  j: () => step(1),
  k: () => step(-1),
  m: nextMark,
  e: unfold,
  "/": () => (one("input[name=text]") ? one("input[name=text]").select() : one("[data-search]")?.click()),
  "?": () => one("#keys").togglePopover(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.target.matches(".chart a")) alongCurve(event);
  const link = all("a[data-key]").find((each) => each.dataset.key === event.key);
  if (!link && !ACTIONS[event.key]) return;
  event.preventDefault();
  link ? link.click() : ACTIONS[event.key]();
});

// A link to something folded opens it.
function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  for (let fold = target; (fold = fold?.closest("details")); fold = fold.parentElement) fold.open = true;
  target?.scrollIntoView();
  if (hash === "#search") one("input[name=text]")?.focus();
}
reveal(location.hash);
addEventListener("hashchange", () => reveal(location.hash));

document.addEventListener("click", ({ target }) => {
  ACTIONS[target.closest("button")?.dataset.action]?.();
  const inside = target.closest("a[href^='#']");
  if (inside) reveal(inside.getAttribute("href"));
});

// Filters

let loading = new AbortController();

async function showResults(address, more = false) {
  loading.abort();
  loading = new AbortController();
  one("#results").setAttribute("aria-busy", !more);
  try {
    const response = await fetch(more ? `${address}&more` : address, { signal: loading.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const results = page.querySelector("#results");
    if (!results) return location.assign(address);
    one("#results").replaceWith(results);
    history.replaceState(null, "", address);
    searchOn();
  } catch (error) {
    if (error.name !== "AbortError") tell("The viewer has stopped.");
  }
}

function searchOn() {
  if (one("[data-unfinished]")) showResults(location.pathname + location.search, true);
}

const form = one("form.live");
if (form) {
  let timer;
  const apply = () => {
    clearTimeout(timer);
    const given = [...new FormData(form)].filter(([, value]) => value);
    showResults(`${form.getAttribute("action")}?${new URLSearchParams(given)}`);
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_PAUSE);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
    document.activeElement.blur();
  });
  searchOn();
}

for (const select of all("select[data-go]")) {
  select.addEventListener("change", () => location.assign(select.value));
}
one(".side td b")?.scrollIntoView({ block: "nearest", container: "nearest" });

// A live run

function tell(news, offerReload = false) {
  one("#news").hidden = !news;
  one("#news span").textContent = news;
  one("#news a").hidden = !offerReload;
  one("#news a").href = location.pathname + location.search;
}

// What someone is reading is never changed under them.
async function look() {
  const { version, versionAddress } = document.body.dataset;
  try {
    const now = await (await fetch(versionAddress)).json();
    const changed = now.version !== version;
    tell(now.trouble ?? (changed ? now.news : ""), changed);
  } catch {
    tell("The viewer has stopped.");
  }
  setTimeout(look, LOOK_EVERY);
}
setTimeout(look, LOOK_EVERY);
