// Keys, filters that apply as they are typed, and news of a live run. Pages work without this.
"use strict";

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const TYPING_PAUSE = 250;
const LOOK_EVERY = 2000;

// Keys

function step(by) {
  const stops = all("[data-stop]");
  const here = document.activeElement.closest("[data-stop]");
  const next = stops[here ? stops.indexOf(here) + by : 0];
  if (!next) return one(`[data-key="${by > 0 ? "]" : "["}"]`)?.click();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: next.matches("a") ? "nearest" : "start" });
}

let markAt = -1;
function nextMark() {
  const marks = all("main mark");
  marks[markAt]?.classList.remove("current");
  markAt = (markAt + 1) % marks.length;
  marks[markAt]?.classList.add("current");
  marks[markAt]?.scrollIntoView({ block: "center" });
}

function unfold() {
  const open = document.body.classList.toggle("unfolded");
  for (const fold of all("details.turn")) fold.open = open;
}

const ACTIONS = {
  j: () => step(1),
  k: () => step(-1),
  m: nextMark,
  e: unfold,
  "/": () => one("input[name=text]").select(),
  "?": () => one("#keys").togglePopover(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const link = all("a[data-key]").find((each) => each.dataset.key === event.key);
  if (!link && !ACTIONS[event.key]) return;
  event.preventDefault();
  link ? link.click() : ACTIONS[event.key]();
});

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.action) ACTIONS[button.dataset.action]();
  if (button?.matches(".copy")) {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
  }
  const turn = event.target.closest(".outline a[href^='#']");
  if (turn) one(turn.getAttribute("href"))?.setAttribute("open", "");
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

const form = one("form.filters");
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
one(".side [aria-current]")?.scrollIntoView({ block: "nearest", container: "nearest" });

// A live run

function tell(news, offerReload = false) {
  one("#news").hidden = !news;
  one("#news span").textContent = news;
  one("#news a").hidden = !offerReload;
  one("#news a").href = location.pathname + location.search;
}

async function look() {
  const { version, versionAddress, tab } = document.body.dataset;
  try {
    const now = await (await fetch(versionAddress)).json();
    const changed = now.version !== version;
    // What someone is reading is never moved under them.
    if (changed && tab !== "rollouts" && scrollY === 0) location.reload();
    tell(now.trouble ?? (changed ? "The run has new rollouts." : ""), changed);
  } catch {
    tell("The viewer has stopped.");
  }
  setTimeout(look, LOOK_EVERY);
}
setTimeout(look, LOOK_EVERY);
