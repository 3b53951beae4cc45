// A day's counts by the hour, one chart for each place.

import { make } from "./view.js";

const WHOLE = 0.99; // of an hour, to count as watched throughout
const COLOURS = 4;

// From the text, so that it is the site's own hour wherever the browser is.
const hourOf = (period) => Number(period.slice(11, 13));

function grouped(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) groups.set(keyOf(row), [...(groups.get(keyOf(row)) ?? []), row]);
  return [...groups.values()];
}

function words(rows) {
  const [{ period, count, watched }] = rows;
  const time = period.slice(11, 16);
  if (count === null) return `${time}: not watched`;
  const share = watched < WHOLE ? ` (watched for ${Math.round(100 * watched)}% of the time)` : "";
  return `${time}: ${rows.map((row) => `${row.count ?? 0} ${row.direction}`).join(", ")}${share}`;
}

function column(hour, kind = "") {
  const element = make("div", `hour ${kind}`);
  if (hour % 3 === 0) element.dataset.label = String(hour).padStart(2, "0");
  return element;
}

function chart(rows) {
  const series = grouped(rows, (row) => row.direction);
  const colourOf = (row) => `series-${series.findIndex(([x]) => x.direction === row.direction) % COLOURS}`;
  const most = Math.max(1, ...rows.map((row) => row.count ?? 0));
  const reading = make("p", "reading");
  const periods = grouped(rows, (row) => row.period).sort(([a], [b]) => Date.parse(a.period) - Date.parse(b.period));
  const columns = periods.map((own) => {
    const [{ period, count, watched }] = own;
    const element = column(hourOf(period));
    element.classList.toggle("watched", count !== null);
    element.classList.toggle("gap", count === null || watched < WHOLE);
    element.style.setProperty("--missed", `${count === null ? 100 : 100 * (1 - watched)}%`);
    element.role = "img";
    element.ariaLabel = words(own);
    element.onpointerenter = () => (reading.textContent = words(own));
    for (const row of own) {
      const bar = element.appendChild(make("div", colourOf(row)));
      bar.style.height = row.count ? `max(2px, ${(100 * row.count) / most}%)` : "0";
    }
    return element;
  });
  for (let hour = hourOf(periods[0][0].period) - 1; hour >= 0; hour--) columns.unshift(column(hour, "gap"));
  for (let hour = hourOf(periods.at(-1)[0].period) + 1; hour < 24; hour++) columns.push(column(hour));
  const key = series.map((own) => {
    const total = own.reduce((sum, row) => sum + (row.count ?? 0), 0);
    return make("span", "", make("span", `swatch ${colourOf(own[0])}`), `${total} ${own[0].direction}`);
  });
  const title = make("h3", "", `${rows[0].camera}: ${rows[0].place}`);
  const scale = make("p", "scale", `${most} an hour`);
  return make("div", "chart", title, make("p", "key", ...key), scale, make("div", "hours", ...columns), reading);
}

export const charts = (hours) => grouped(hours, (row) => JSON.stringify([row.camera, row.place])).map(chart);
