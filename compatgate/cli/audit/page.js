
"use strict";
// The filter is kept in the address, as in #q=mongo&status=Blocked, so that a link can carry it.
const filter = document.getElementById("filter");
const shown = document.getElementById("shown");
const expand = document.getElementById("expand");
const toggles = [...document.querySelectorAll(".totals button")];
const workloads = [...document.querySelectorAll("tbody")].map((element) => ({
  element,
  details: element.querySelector("details"),
  text: [...element.querySelectorAll("summary, dd")].map((part) => part.textContent).join(" ").toLowerCase(),
}));

function pressed() {
  return toggles.filter((toggle) => toggle.getAttribute("aria-pressed") === "true").map((toggle) => toggle.value);
}

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  const statuses = pressed();
  let count = 0;
  for (const { element, text } of workloads) {
    const wanted = statuses.length === 0 || statuses.includes(element.dataset.status);
    element.hidden = !(wanted && words.every((word) => text.includes(word)));
    if (!element.hidden) count += 1;
  }
  shown.value = `${count.toLocaleString("en")} of ${workloads.length.toLocaleString("en")} shown`;
}

function readAddress() {
  const saved = new URLSearchParams(location.hash.slice(1));
  filter.value = saved.get("q") ?? "";
  for (const toggle of toggles) toggle.setAttribute("aria-pressed", saved.getAll("status").includes(toggle.value));
  applyFilter();
}

function changed() {
  applyFilter();
  const saved = new URLSearchParams(pressed().map((status) => ["status", status]));
  if (filter.value) saved.set("q", filter.value);
  history.replaceState(null, "", `#${saved}`);
}

filter.addEventListener("input", changed);
for (const toggle of toggles) {
  toggle.addEventListener("click", () => {
    toggle.setAttribute("aria-pressed", toggle.getAttribute("aria-pressed") !== "true");
    changed();
  });
}
expand.addEventListener("click", () => {
  const opening = expand.textContent === "Expand all";
  for (const { details } of workloads) details.open = opening;
  expand.textContent = opening ? "Collapse all" : "Expand all";
});
window.addEventListener("hashchange", readAddress);
readAddress();
