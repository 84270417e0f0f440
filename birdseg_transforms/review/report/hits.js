"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const hits = [...document.querySelectorAll(".hit")];
const player = new Audio();
// Each is a hit and the verdict that it had.
const undoable = [];
let playing = null;
let unsaved = false;
let lastTap = {};

function stored(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null; // Some browsers give a local file no storage.
  }
}

function store(key, value) {
  try {
    if (value) localStorage.setItem(key, JSON.stringify(value));
    else localStorage.removeItem(key);
    return true;
  } catch {
    return false; // The warning on leaving the page still holds.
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

function mark(hit, verdict) {
  const offered = hit.querySelector(verdict ? `[data-verdict=${verdict}]` : "[data-verdict]");
  if (!offered || verdict === verdictOf(hit)) return;
  undoable.push([hit, verdictOf(hit)]);
  document.getElementById("undo").disabled = false;
  judge(hit, verdict);
}

function undo() {
  if (!undoable.length) return;
  const [hit, verdict] = undoable.pop();
  judge(hit, verdict);
  hit.focus();
  document.getElementById("undo").disabled = !undoable.length;
}

// Not every browser counts taps.
function isSecondClick({ target, detail, pointerType, timeStamp }) {
  const isSecondTap = pointerType !== "mouse" && target === lastTap.target && timeStamp - lastTap.timeStamp < 400;
  lastTap = { target, timeStamp };
  return detail > 1 || isSecondTap;
}

const markAndStep = (verdict) => (hit) => {
  mark(hit, verdict);
  step(hit, 1);
};
const KEYS = {
  arrowleft: (hit) => step(hit, -1),
  arrowright: (hit) => step(hit, 1),
  arrowup: (hit) => stepRow(hit, -1),
  arrowdown: (hit) => stepRow(hit, 1),
  " ": togglePlaying,
  r: markAndStep("right"),
  w: markAndStep("wrong"),
  u: (hit) => mark(hit, null),
};

const PAGE_KEYS = { s: () => save(), z: undo };

// Each page has its own `verdictOf`, `judge` and `save`.
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (isShortcut || event.defaultPrevented || event.target.closest("select, input")) return;
  const hit = event.target.closest(".hit");
  const start = () => hits.find((each) => each.getBoundingClientRect().top > 0)?.focus();
  const action = PAGE_KEYS[key] ?? (hit ? KEYS[key] : key === "arrowright" && start);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) action(hit);
});

for (const hit of hits) {
  hit.addEventListener("click", (event) => {
    hit.focus({ preventScroll: true });
    const { verdict } = event.target.dataset;
    if (verdict) mark(hit, !isSecondClick(event) && verdictOf(hit) === verdict ? null : verdict);
    else if (event.target.closest(".spectrogram, .play")) togglePlaying(hit);
  });
}
document.getElementById("undo").addEventListener("click", undo);
player.addEventListener("ended", stop);
document.getElementById("save").addEventListener("click", save);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
