// A site's day: its counts, its receivers and its latest events.

import { charts } from "./chart.js";
import { ask } from "./server.js";
import { $, make, moment, plural, say } from "./view.js";

const ANSWER_SECONDS = 15;
const OF_CAMERAS = {
  camera_lost: "the camera was lost",
  camera_back: "the camera is back",
  camera_frozen: "the picture froze",
  camera_resized: "the picture changed its shape",
};

const drawn = new Map();
let rows = new Map(); // of events, by id

function isNew(part, value) {
  const [before, text] = [drawn.get(part), JSON.stringify(value)];
  drawn.set(part, text);
  return text !== before;
}

function words({ camera, event, label, track, line, zone, direction }) {
  const who = track === undefined ? [] : [label, `#${track}`];
  const what = [...who, OF_CAMERAS[event] ?? event, line ?? zone, direction && `(${direction})`];
  return `${camera}: ${what.filter(Boolean).join(" ")}`;
}

function receiver({ name, is_up, problem, waiting, refused, lost, refused_events }) {
  const state = make("span", is_up ? "good" : "alarm", is_up ? "reachable" : "unreachable");
  const counts = `${plural(waiting, "event")} waiting, ${refused} refused, ${lost} lost`;
  const item = make("li", "", make("h3", "", `${name}: `, state), make("p", "", counts));
  if (problem) item.append(make("p", "alarm", `Latest problem: ${problem}`));
  if (refused) {
    const command = make("code", "", "deploy run SITE.yml --resend");
    const listed = refused_events.map((event) => make("li", "faint", `${moment(event.time)}, ${words(event)}`));
    item.append(make("p", "", "Refused events are kept. To send them again, use ", command, "."), make("ul", "", ...listed));
  }
  return item;
}

/** Fetched, since an image's own request would carry no token. */
async function addSnapshot(row, event) {
  const name = encodeURIComponent(event.snapshot.split(/[\\/]/).at(-1));
  const content = await ask(`site/snapshots/${name}`, { seconds: ANSWER_SECONDS, as: "blob" }).catch(() => null);
  if (!content) return row.append(make("span", "faint", "no snapshot"));
  if (!row.isConnected) return;
  const image = Object.assign(new Image(), { src: URL.createObjectURL(content), alt: `Snapshot of ${words(event)}` });
  row.appendChild(make("button", "", image)).onclick = () => {
    $("#snapshot h2").textContent = `${moment(event.time)}, ${words(event)}`;
    $("#snapshot img")?.remove();
    $("#snapshot").append(image.cloneNode());
    $("#snapshot").showModal();
  };
}

function eventRow(event) {
  const row = make("li", "", make("span", "", make("time", "", moment(event.time)), words(event)));
  if (event.snapshot) addSnapshot(row, event);
  return row;
}

/** Rows that stay are left alone, and so keep their snapshots and the keyboard's focus. */
function showEvents(events) {
  const [before, list] = [rows, $("#events ul")];
  rows = new Map(events.map((event) => [event.id, before.get(event.id) ?? eventRow(event)]));
  for (const [id, row] of before) {
    if (rows.has(id)) continue;
    URL.revokeObjectURL($("img", row)?.src);
    row.remove();
  }
  [...rows.values()].forEach((row, at) => list.children[at] === row || list.insertBefore(row, list.children[at] ?? null));
  $("#events p").hidden = events.length > 0;
}

export async function showSite(isSite) {
  if (!isSite) $("#site").hidden = $("#unrecorded").hidden = true;
  if (!isSite || document.hidden) return;
  const site = await ask("site", { seconds: ANSWER_SECONDS }).catch(() => null);
  if (!site) return say($("#unrecorded"), $("#site").hidden ? "" : "The chart and the events are not up to date.");
  $("#site").hidden = false;
  say($("#unrecorded"), site.record_problem ? `No record is being kept: ${site.record_problem}` : "");
  $("#today").hidden = !site.hours.length;
  $("#receivers").hidden = !site.receivers.length;
  if (isNew("hours", site.hours)) $("#charts").replaceChildren(...charts(site.hours));
  if (isNew("receivers", site.receivers)) $("#receivers ul").replaceChildren(...site.receivers.map(receiver));
  showEvents(site.events);
}
