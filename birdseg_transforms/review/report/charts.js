const HOURS = 24;
const DAY_MS = 86400000;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A bar is {height: from 0 to 1, title, className}, and a tick is [position from 0 to 1, text].
function drawChart(place, bars, top, ticks) {
  const columns = bars.map(({ height, title, className }) => {
    const bar = element("i", "");
    bar.style.height = `${100 * height}%`;
    return Object.assign(element("span", className, bar), { title });
  });
  const marks = ticks.map(([position, text]) => {
    const mark = element("span", "", text);
    mark.style.left = `${100 * position}%`;
    return mark;
  });
  const scale = element("div", "scale", top ? top.toLocaleString("en", { maximumSignificantDigits: 3 }) : "");
  place.replaceChildren(
    element("div", "chart", scale, element("div", "bars", ...columns), element("div", "ticks", ...marks)),
  );
}

function drawRates(place, rates, hours, unit, nameOf, ticks) {
  const top = Math.max(...rates);
  const bars = rates.map((rate, index) => ({
    height: rate / top || 0,
    title: `${nameOf(index)}: ${rate === null ? "not recorded" : `${rate} ${unit}, in ${hours[index]} h`}`,
    className: rate === null ? "unrecorded" : "",
  }));
  drawChart(place, bars, top, ticks);
}

function drawActivity() {
  const series = document.getElementById("series").selectedIndex;
  const unit = series ? "hits per hour recorded" : "minutes per hour recorded";
  document.getElementById("unit").textContent = unit;
  const hourName = (hour) => `${String(hour).padStart(2, "0")}:00`;
  for (const place of document.querySelectorAll(".hours")) {
    const { rates, hours } = data.charts[place.dataset.chart];
    const ticks = [0, 6, 12, 18].map((hour) => [hour / HOURS, hourName(hour)]);
    drawRates(place, rates[series].slice(0, HOURS), hours, unit, hourName, ticks);
  }
  for (const place of document.querySelectorAll(".dates")) {
    const { rates, hours, firstDate, daysPerBar } = data.charts[place.dataset.chart];
    const dateOf = (bar) => new Date(Date.parse(firstDate) + bar * daysPerBar * DAY_MS).toISOString().slice(0, 10);
    const nameOf = (bar) => (daysPerBar > 1 ? `${daysPerBar} days from ${dateOf(bar)}` : dateOf(bar));
    const count = hours.length - HOURS;
    const labelled = [...Array(count).keys()].filter((bar) => bar % Math.ceil(count / 4) === 0);
    const ticks = labelled.map((bar) => [(bar + 0.5) / count, dateOf(bar)]);
    drawRates(place, rates[series].slice(HOURS), hours.slice(HOURS), unit, nameOf, ticks);
  }
}

function drawHistogram(place) {
  const counts = place.dataset.counts.split(" ").map(Number);
  const top = Math.max(...counts);
  const edge = (bin) => bin / counts.length;
  const bars = counts.map((count, bin) => ({
    height: Math.log1p(count) / Math.log1p(top) || 0,
    title: `${edge(bin).toFixed(2)} to ${edge(bin + 1).toFixed(2)}: ${count.toLocaleString("en")}`,
    className: edge(bin + 1) <= Number(place.dataset.threshold) ? "below" : "",
  }));
  drawChart(place, bars, top, [0, 0.5, 1].map((score) => [score, score]));
}

document.getElementById("series").addEventListener("change", drawActivity);
drawActivity();
document.querySelectorAll(".histogram").forEach(drawHistogram);
