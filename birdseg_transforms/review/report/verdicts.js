// By row of the verdict file. Other reports on this lake share them, so that one file can hold all.
const verdicts = new Map(stored());

function judge(hit, verdict) {
  if (!hit.querySelector("[data-verdict]")) return;
  // Another tab may have added some.
  for (const [row, earlier] of stored() ?? []) verdicts.set(row, earlier);
  verdicts.set(data.rows[hit.dataset.row], verdict);
  store([...verdicts]);
  showVerdicts();
}

function showVerdicts() {
  for (const hit of hits) showVerdict(hit, verdicts.get(data.rows[hit.dataset.row]));
  const count = (verdict) => [...verdicts.values()].filter((each) => each === verdict).length;
  document.getElementById("tally").textContent = `${count("right")} right, ${count("wrong")} wrong`;
  document.getElementById("save").disabled = !count("right") && !count("wrong");
}

function save() {
  download("verdicts.csv", [...verdicts].filter(([, verdict]) => verdict).map(([row, verdict]) => `${row},${verdict}`));
}

showVerdicts();
