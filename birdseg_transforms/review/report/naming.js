const panels = [...document.querySelectorAll(".type")];
// `into` is the number of the type that one was merged into. That type then has the say.
const state = { types: panels.map(() => ({ name: "", into: null, kept: true })), verdicts: data.verdicts };

const headOf = (number) => (state.types[number].into === null ? number : headOf(state.types[number].into));
const typedName = (number) => state.types[number].name.trim().replace(/\s+/g, " ");
const nameOf = (number) => typedName(headOf(number)) || data.labels[headOf(number)];
const isKept = (number) => state.types[headOf(number)].kept;
const verdictOf = (hit) => state.verdicts[hit.dataset.row] ?? null;
// A hit with a low score is saved only once it has been judged.
const isSaved = (hit) => verdictOf(hit) || !hit.querySelector(".below");
const savedHits = () =>
  panels.flatMap((panel, number) =>
    isKept(number) ? [...panel.querySelectorAll(".hit")].filter(isSaved).map((hit) => [hit, number]) : [],
  );

function load() {
  const kept = stored(data.storageKey);
  if (kept?.types?.length === panels.length && Array.isArray(kept.verdicts)) Object.assign(state, kept);
  show();
}

function changed() {
  unsaved = true;
  store(data.storageKey, state);
  show();
}

function judge(hit, verdict) {
  state.verdicts[hit.dataset.row] = verdict;
  changed();
}

function show() {
  panels.forEach((panel, number) => {
    const [name, merge, keep] = panel.querySelectorAll(".name, .merge, .keep");
    const merged = headOf(number) !== number;
    const heads = [...panels.keys()].filter((other) => other !== number && headOf(other) === other && (isKept(other) || other === headOf(number)));
    merge.replaceChildren(new Option("no other type", ""), ...heads.map((other) => new Option(nameOf(other), other)));
    merge.value = merged ? headOf(number) : "";
    name.value = merged ? nameOf(number) : state.types[number].name;
    keep.checked = isKept(number);
    name.disabled = keep.disabled = merged;
    panel.classList.toggle("dropped", !isKept(number));
  });
  for (const hit of hits) {
    showVerdict(hit, verdictOf(hit));
    hit.classList.toggle("unsure", !isSaved(hit));
  }
  const examples = savedHits().filter(([hit]) => verdictOf(hit) !== "wrong");
  const classes = new Set(examples.map(([, number]) => nameOf(number))).size;
  document.getElementById("tally").textContent = `Classes: ${classes}, examples: ${examples.length}, rejected: ${savedHits().length - examples.length}`;
  document.getElementById("save").disabled = !examples.length;
}

// No name may be a formula to a spreadsheet.
const cell = (text) => `"${text.replace(new RegExp(data.formulaStart), "'$1").replaceAll('"', '""')}"`;

function save() {
  const line = ([hit, number]) => `${data.rows[hit.dataset.row]},${cell(nameOf(number))},${verdictOf(hit) ?? ""}`;
  download("labels.csv", savedHits().map(line));
}

panels.forEach((panel, number) => {
  const edit = (selector, event, values) =>
    panel.querySelector(selector).addEventListener(event, ({ target }) => {
      Object.assign(state.types[number], values(target));
      changed();
    });
  edit(".name", "input", ({ value }) => ({ name: value }));
  edit(".keep", "change", ({ checked }) => ({ kept: checked }));
  edit(".merge", "change", ({ value }) => {
    if (value !== "" && !typedName(value) && data.numbered[value]) state.types[value].name = typedName(number);
    return { into: value === "" ? null : Number(value) };
  });
});
document.getElementById("only-named").addEventListener("click", () => {
  state.types.forEach((type, number) => (type.kept = Boolean(typedName(number)) || !data.numbered[number]));
  changed();
});
addEventListener("storage", load);
load();
