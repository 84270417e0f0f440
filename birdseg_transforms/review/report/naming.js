const panels = [...document.querySelectorAll(".type")];
// `into` is the number of the type that one was merged into. That type then has the say.
const state = stored() ?? { types: panels.map(() => ({ name: "", into: null, kept: true })), rejected: data.rejected };
const rejected = new Set(state.rejected);

const headOf = (number) => (state.types[number].into === null ? number : headOf(state.types[number].into));
const nameOf = (number) => state.types[headOf(number)].name.trim() || data.labels[headOf(number)];
const isKept = (number) => state.types[headOf(number)].kept;
const isRejected = (hit) => rejected.has(Number(hit.dataset.row));
const keptHits = () =>
  panels.flatMap((panel, number) => (isKept(number) ? [...panel.querySelectorAll(".hit")].map((hit) => [hit, number]) : []));

function changed() {
  store({ ...state, rejected: [...rejected] });
  show();
}

function judge(hit, verdict) {
  rejected[verdict === "wrong" ? "add" : "delete"](Number(hit.dataset.row));
  changed();
}

function show() {
  panels.forEach((panel, number) => {
    const [name, merge, keep] = panel.querySelectorAll(".name, .merge, .keep");
    const merged = headOf(number) !== number;
    const heads = [...panels.keys()].filter((other) => other !== number && headOf(other) === other);
    merge.replaceChildren(new Option("no other type", ""), ...heads.map((other) => new Option(nameOf(other), other)));
    merge.value = merged ? headOf(number) : "";
    name.value = merged ? nameOf(number) : state.types[number].name;
    keep.checked = isKept(number);
    name.disabled = keep.disabled = merged;
    panel.classList.toggle("dropped", !isKept(number));
  });
  for (const hit of hits) showVerdict(hit, isRejected(hit) ? "wrong" : null);
  const examples = keptHits().filter(([hit]) => !isRejected(hit));
  const classes = new Set(examples.map(([, number]) => nameOf(number))).size;
  document.getElementById("tally").textContent = `Classes: ${classes}, examples: ${examples.length}, rejected: ${keptHits().length - examples.length}`;
  document.getElementById("save").disabled = !examples.length;
}

// No name may be a formula to a spreadsheet.
const cell = (text) => `"${text.replace(new RegExp(data.formulaStart), "'$1").replaceAll('"', '""')}"`;

function save() {
  const line = ([hit, number]) => `${data.rows[hit.dataset.row]},${cell(nameOf(number))},${isRejected(hit) ? "wrong" : ""}`;
  download("labels.csv", keptHits().map(line));
}

panels.forEach((panel, number) => {
  const edit = (selector, event, values) =>
    panel.querySelector(selector).addEventListener(event, ({ target }) => {
      Object.assign(state.types[number], values(target));
      changed();
    });
  edit(".name", "input", ({ value }) => ({ name: value }));
  edit(".keep", "change", ({ checked }) => ({ kept: checked }));
  edit(".merge", "change", ({ value }) => ({ into: value === "" ? null : Number(value) }));
});
document.getElementById("only-named").addEventListener("click", () => {
  for (const type of state.types) type.kept = Boolean(type.name.trim());
  changed();
});
show();
