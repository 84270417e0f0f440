"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const hits = [...document.querySelectorAll(".hit")];
const player = new Audio();
let playing = null;
let unsaved = false;

function stored() {
  try {
    return JSON.parse(localStorage.getItem(data.storageKey));
  } catch {
    return null; // Some browsers give a local file no storage.
  }
}

function store(value) {
  unsaved = true;
  try {
    localStorage.setItem(data.storageKey, JSON.stringify(value));
  } catch {
    // The warning on leaving the page still holds.
  }
}

function download(name, lines) {
  if (!lines.length) return;
  const file = new Blob([data.header, ...lines].map((line) => `${line}\n`), { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click();
  unsaved = false;
}

function showVerdict(hit, verdict) {
  for (const button of hit.querySelectorAll("[data-verdict]")) {
    const chosen = verdict === button.dataset.verdict;
    hit.classList.toggle(button.dataset.verdict, chosen);
    button.setAttribute("aria-pressed", chosen);
  }
}

function stop() {
  player.pause();
  playing?.classList.remove("playing");
  playing = null;
}

function togglePlaying(hit) {
  const sound = hit !== playing && hit.querySelector("[data-sound]")?.dataset.sound;
  stop();
  if (!sound) return;
  playing = hit;
  hit.classList.add("playing");
  player.src = sound;
  player.play().catch(() => playing === hit && stop());
  (function movePlayhead() {
    hit.querySelector(".playhead").style.left = `${(100 * player.currentTime) / player.duration || 0}%`;
    if (playing === hit) requestAnimationFrame(movePlayhead);
  })();
}

function step(hit, by) {
  hits[hits.indexOf(hit) + by]?.focus();
}

function stepRow(hit, direction) {
  const from = hit.getBoundingClientRect();
  const distance = (other) => {
    const to = other.getBoundingClientRect();
    const ahead = direction * (to.top - from.top);
    return ahead > 1 ? 1000 * ahead + Math.abs(to.left - from.left) : Infinity;
  };
  const distances = hits.map(distance);
  const least = Math.min(...distances);
  if (least < Infinity) hits[distances.indexOf(least)].focus();
}

const judgeAndStep = (verdict) => (hit) => {
  judge(hit, verdict);
  step(hit, 1);
};
const KEYS = {
  arrowleft: (hit) => step(hit, -1),
  arrowright: (hit) => step(hit, 1),
  arrowup: (hit) => stepRow(hit, -1),
  arrowdown: (hit) => stepRow(hit, 1),
  " ": togglePlaying,
  r: judgeAndStep("right"),
  w: judgeAndStep("wrong"),
  u: (hit) => judge(hit, null),
};

// Each page has its own `judge` and `save`.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("select, input")) return;
  const key = event.key.toLowerCase();
  const hit = event.target.closest(".hit");
  if (key === "s") save();
  else if (hit && key in KEYS) KEYS[key](hit);
  else if (key === "arrowright") hits.find((each) => each.getBoundingClientRect().top > 0)?.focus();
  else return;
  event.preventDefault();
});

for (const hit of hits) {
  hit.addEventListener("click", ({ target }) => {
    hit.focus({ preventScroll: true });
    const { verdict } = target.dataset;
    if (verdict) judge(hit, hit.classList.contains(verdict) ? null : verdict);
    else if (target.closest(".spectrogram, .play")) togglePlaying(hit);
  });
}
player.addEventListener("ended", stop);
document.getElementById("save").addEventListener("click", save);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
