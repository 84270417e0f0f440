// The bars of a series are this many hours, half hours around sunrise and around sunset, and then the dates.
const BARS = 24;
const DAY_MS = 86400000;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A bar is {height: from 0 to 1, text, className}, and a tick is [position from 0 to 1, text].
function drawChart(place, bars, top, ticks) {
  const columns = bars.map(({ height, className }) => {
    const bar = element("i", "");
    bar.style.height = `${100 * height}%`;
    return element("span", className, bar);
  });
  const marks = ticks.map(([position, text]) => {
    const mark = element("span", "", text);
    mark.style.left = `${100 * position}%`;
    mark.style.translate = position < 0.1 ? "-15%" : position > 0.9 ? "-90%" : "-50%";
    return mark;
  });
  const scale = element("div", "scale", top ? top.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }) : "");
  const plot = Object.assign(element("div", "bars", ...columns), { tabIndex: 0, role: "slider", ariaLabel: "Bar to read" });
  const reading = element("div", "reading");
  let current = 0;
  function read(index) {
    columns[current].classList.remove("read");
    current = Math.min(Math.max(index, 0), bars.length - 1);
    columns[current].classList.add("read");
    reading.textContent = plot.ariaValueText = bars[current].text;
  }
  function point({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    read(Math.floor(((clientX - left) / width) * bars.length));
  }
  plot.addEventListener("pointerdown", point);
  plot.addEventListener("pointermove", point);
  plot.addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by) return;
    event.preventDefault();
    read(current + by);
  });
  const ranks = bars.map(({ height, className }) => (className === "unrecorded" ? -1 : height));
  read(ranks.indexOf(Math.max(...ranks)));
  place.replaceChildren(element("div", "chart", scale, plot, element("div", "ticks", ...marks), reading));
}

const hourName = (hour) => `${String(hour).padStart(2, "0")}:00`;
const signed = (hours) => `${hours > 0 ? "+" : hours < 0 ? "−" : ""}${Math.abs(hours)}`;
const duration = (hours) => (hours < 1 ? `${Number((60 * hours).toPrecision(2))} min` : `${hours} h`);
const sunHours = (bar) => (bar - BARS / 2) / 2;

const sunAxis = (event, first) => () => ({
  range: [first, first + BARS],
  nameOf: (bar) => `${signed(sunHours(bar))} to ${signed(sunHours(bar + 1))} h`,
  ticks: [0, 6, 12, 18, 24].map((bar) => [bar / BARS, sunHours(bar) ? `${signed(sunHours(bar))} h` : event]),
});

function dateAxis({ hours, firstDate, daysPerBar }) {
  const dateOf = (bar) => new Date(Date.parse(firstDate) + bar * daysPerBar * DAY_MS).toISOString().slice(0, 10);
  const count = hours.length - 3 * BARS;
  // Three dates fit the narrowest chart, if the middle one is near the middle.
  const labelled = new Set([0, ...(count % 2 || count > 12 ? [count >> 1] : []), count - 1]);
  return {
    range: [3 * BARS],
    nameOf: (bar) => (daysPerBar > 1 ? `${daysPerBar} days from ${dateOf(bar)}` : dateOf(bar)),
    ticks: [...labelled].map((bar) => [(bar + 0.5) / count, dateOf(bar)]),
  };
}

const AXES = {
  hours: () => ({ range: [0, BARS], nameOf: hourName, ticks: [0, 6, 12, 18].map((hour) => [hour / BARS, hourName(hour)]) }),
  sunrise: sunAxis("sunrise", BARS),
  sunset: sunAxis("sunset", 2 * BARS),
  dates: dateAxis,
};

function drawActivity() {
  const series = document.getElementById("series").selectedIndex;
  const unit = series ? "hits" : "minutes";
  document.getElementById("unit").textContent = `${unit} per hour recorded`;
  for (const [kind, axisOf] of Object.entries(AXES)) {
    const charts = [...document.querySelectorAll(`.${kind}`)].map((place) => {
      const chart = data.charts[place.dataset.chart];
      const axis = axisOf(chart);
      return { place, ...axis, rates: chart.rates[series].slice(...axis.range), hours: chart.hours.slice(...axis.range) };
    });
    const top = Math.max(...charts.flatMap(({ rates }) => rates));
    for (const { place, rates, hours, nameOf, ticks } of charts) {
      const bars = rates.map((rate, bar) => {
        const missing = hours[bar] ? "not searched for" : "not recorded";
        const value = rate === null ? missing : `${rate} ${unit} per hour; ${duration(hours[bar])} recorded`;
        return { height: rate / top || 0, text: `${nameOf(bar)}: ${value}`, className: rate === null ? "unrecorded" : "" };
      });
      drawChart(place, bars, top, ticks);
    }
  }
}

function drawHistogram(place) {
  const counts = place.dataset.counts.split(" ").map(Number);
  const top = Math.max(...counts);
  const edge = (bin) => bin / counts.length;
  const bars = counts.map((count, bin) => ({
    height: Math.log1p(count) / Math.log1p(top) || 0,
    text: `${edge(bin).toFixed(2)} to ${edge(bin + 1).toFixed(2)}: ${count.toLocaleString("en")}`,
    className: edge(bin + 1) <= Number(place.dataset.threshold) ? "below" : "",
  }));
  drawChart(place, bars, top, [0, 0.5, 1].map((score) => [score, score]));
}

document.getElementById("series").addEventListener("change", drawActivity);
drawActivity();
document.querySelectorAll(".histogram").forEach(drawHistogram);
