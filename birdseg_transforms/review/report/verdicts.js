// This browser's verdicts on the lake, from all its pages: {stretch, row, verdict, at, savedAt}, with times in
// milliseconds. Each has its own key in the storage, so that two tabs never overwrite each other's.
const entries = new Map();
const PREFIX = `${data.storageKey} [`;
const VERDICTS = ["right", "wrong", "unsure"];
const storedTimes = new Set(data.storedTimes);

const stretchOf = (hit) => data.stretches[hit.dataset.row];
const keyOf = (stretch) => `${data.storageKey} ${JSON.stringify(stretch)}`;
const holding = (entry) => (entry && entry.verdict !== "unsure" ? entry.verdict : null);
const isInLake = ({ at, savedAt }) => savedAt === at && storedTimes.has(at);
const notInLake = () => [...entries.values()].filter((entry) => !isInLake(entry));
const verdictOf = (hit) => holding(latestOn(hit));

// As `covers` in verdict.py.
function covers([judgedFile, judgedLabel, judgedStart, judgedEnd], [file, label, start, end]) {
  const centre = (start + end) / 2;
  const isInside = judgedStart < centre && centre < judgedEnd && judgedEnd - judgedStart > (end - start) / 2;
  const isNeighbour = Math.abs(judgedEnd - judgedStart - (end - start)) <= 1e-4 && Math.abs(judgedStart - start) >= 0.099;
  return isInside && !isNeighbour && judgedLabel === label && judgedFile === file;
}

function latestOn(hit, among = entries.values()) {
  let latest = data.stored[hit.dataset.row];
  for (const entry of among) {
    if (covers(entry.stretch, stretchOf(hit)) && !(latest?.at >= entry.at)) latest = entry;
  }
  return latest;
}

function load(key) {
  const entry = stored(key);
  const isWhole = Array.isArray(entry?.stretch) && typeof entry.row === "string" && Number.isFinite(entry.at);
  if (isWhole && VERDICTS.includes(entry.verdict)) entries.set(key, entry);
  else entries.delete(key);
}

function loadAll() {
  try {
    Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).forEach(load);
  } catch {
    // Without a storage, the verdicts last as long as the tab.
  }
}

function keep(key, entry) {
  if (entry) entries.set(key, entry);
  else entries.delete(key);
  if (store(key, entry)) return;
  // The storage may be full.
  for (const [other, each] of entries) if (isInLake(each)) store(other, null);
  if (!store(key, entry)) store(key, null);
}

function judge(hit, verdict) {
  const stretch = stretchOf(hit);
  const key = keyOf(stretch);
  const savedAt = entries.get(key)?.savedAt;
  // A click has to hold even against a verdict from a clock that ran ahead.
  const at = Math.max(Date.now(), (latestOn(hit)?.at ?? 0) + 1);
  entries.delete(key);
  const leavesNoTrace = !savedAt && verdict === verdictOf(hit);
  keep(key, leavesNoTrace ? null : { stretch, row: data.rows[hit.dataset.row], verdict: verdict ?? "unsure", at, savedAt });
  showVerdicts();
}

function showVerdicts() {
  const byFile = new Map(hits.map((hit) => [stretchOf(hit)[0], []]));
  for (const entry of entries.values()) byFile.get(entry.stretch[0])?.push(entry);
  for (const hit of hits) showVerdict(hit, holding(latestOn(hit, byFile.get(stretchOf(hit)[0]))));
  for (const line of document.querySelectorAll(".judged")) {
    const own = [...line.closest("article").querySelectorAll(".hit")];
    const change = (verdict) => (sum, hit) =>
      sum + hit.classList.contains(verdict) - (holding(data.stored[hit.dataset.row]) === verdict);
    const count = (verdict) => own.reduce(change(verdict), Number(line.dataset[verdict])).toLocaleString("en");
    line.textContent = `${count("right")} right, ${count("wrong")} wrong`;
  }
  const pending = notInLake();
  const count = (verdict) => pending.filter((entry) => entry.verdict === verdict).length;
  const takenBack = count("unsure") ? `, ${count("unsure")} taken back` : "";
  unsaved = pending.some(({ at, savedAt }) => savedAt !== at);
  document.getElementById("tally").textContent =
    pending.length && !unsaved ? "Saved. Next: birdseg judge" : `${count("right")} right, ${count("wrong")} wrong${takenBack}`;
  document.getElementById("save").disabled = !pending.length;
}

function save() {
  loadAll();
  const pending = notInLake().sort((one, other) => one.at - other.at);
  download("verdicts.csv", pending.map(({ row, verdict, at }) => `${row},${verdict},${new Date(at).toISOString()}`));
  for (const entry of pending) keep(keyOf(entry.stretch), { ...entry, savedAt: entry.at });
  showVerdicts();
}

addEventListener("storage", ({ key }) => {
  if (!key?.startsWith(PREFIX)) return;
  load(key);
  requestAnimationFrame(showVerdicts);
});
loadAll();
showVerdicts();
