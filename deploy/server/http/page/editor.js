// Drawing lines and zones on a camera's picture. It asks nothing of the server.

import { flawOf, newPlace, yamlOf } from "./places.js";
import { $, say } from "./view.js";

// In the screen's pixels.
const REACH = 22;
const SNAP = 8; // to the picture's edge, so that nobody slips round a line's end
const ARROW = 30;
const ADVICE = {
  line: "Drag across the way where people's feet pass, or tap the line's two ends.",
  zone: "Tap each corner on the floor, and then the first one again.",
  none: "Add a line or a zone, or drag a point to move it.",
};
const KEYS = "On the picture, the arrow keys move a cursor, and Enter sets, picks up or drops a point.";
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const board = $("#board svg");
const drafts = new Map(); // by camera, so that closing the editor loses nothing
let size, places; // [height, width], and places in those pixels
let tool = null;
let begun = []; // the points of the place that is being drawn
let held = null; // the point that is being moved
let cursor = null;

const zoom = () => board.getBoundingClientRect().width / size[1];
const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) * zoom();
const inside = (point, margin = 0) =>
  point.map((at, axis) => (at < margin ? 0 : at > size[1 - axis] - margin ? size[1 - axis] : Math.round(at)));

function pointOf({ clientX, clientY }) {
  const { left, top } = board.getBoundingClientRect();
  return inside([(clientX - left) / zoom(), (clientY - top) / zoom()], SNAP / zoom());
}

function add(tag, attributes, text = "") {
  const element = board.appendChild(document.createElementNS(board.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

/** Moved inside the picture if need be. `lean` is -1 for a text that ends at x, and 1 for one that starts there. */
function label(text, x, y, kind = "", lean = 0) {
  const { width, height } = board.getBoundingClientRect();
  const element = add("text", { class: kind, y: Math.max(12, Math.min(y, height - 12)) }, text);
  const length = element.getComputedTextLength();
  element.setAttribute("x", Math.max(4, Math.min(x + ((lean - 1) * length) / 2, width - length - 4)));
}

function paintSides([[x1, y1], [x2, y2]], sides) {
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  // Left is as seen from the first point, facing the second, and y runs down the picture.
  for (const [side, sign] of [["left", 1], ["right", -1]]) {
    const [dx, dy] = [(sign * (y2 - y1)) / length, (sign * (x1 - x2)) / length];
    const transform = `matrix(${dx} ${dy} ${-dy} ${dx} ${x} ${y})`;
    add("path", { class: `arrow ${side}`, transform, d: `M4 0H${ARROW}m-8 -7l8 7l-8 7` });
    label(sides[side], x + dx * (ARROW + 6), y + dy * (ARROW + 12), side, dx);
  }
}

function paint() {
  board.replaceChildren();
  const scale = zoom();
  const onScreen = (points) => points.map((point) => point.map((at) => at * scale));
  for (const { name, kind, points, sides } of places) {
    const shown = onScreen(points);
    add("polygon", { class: "shape", points: shown.join(" ") });
    if (kind === "line") paintSides(shown, sides);
    label(name, shown[0][0] + 12, shown[0][1] + 16, "", 1);
  }
  if (begun.length) add("polyline", { class: "shape", points: onScreen([...begun, cursor ?? begun.at(-1)]).join(" ") });
  for (const [cx, cy] of onScreen([...places.flatMap((place) => place.points), ...begun])) {
    add("circle", { class: "handle", cx, cy, r: 7 });
  }
  if (cursor && board.matches(":focus-visible")) {
    add("path", { class: "cursor", d: `M${onScreen([cursor])}m-12 0h24m-12 -12v24` });
  }
}

function show() {
  paint();
  for (const kind of ["line", "zone"]) $(`#add-${kind}`).ariaPressed = tool === kind;
  $("#finish").hidden = tool !== "zone";
  $("#finish").disabled = begun.length < 3;
  say($("#advice"), `${ADVICE[tool ?? "none"]} ${matchMedia("(hover: hover)").matches ? KEYS : ""}`);
  const flaw = flawOf(places);
  say($("#flaw"), flaw);
  $("#result").hidden = Boolean(flaw);
  $("#yaml").value = yamlOf(size, places);
  $("#yaml").rows = $("#yaml").value.split("\n").length;
  $("#copy").textContent = "Copy";
}

function fieldsOf(place) {
  const form = $("#place").content.firstElementChild.cloneNode(true);
  const field = (name) => $(`[name=${name}]`, form);
  const bind = (name, owner) => {
    field(name).value = owner[name];
    field(name).oninput = () => {
      owner[name] = field(name).value;
      show();
    };
  };
  $("legend", form).textContent = place.kind === "line" ? "Line" : "Zone";
  bind("name", place);
  field("delete").onclick = () => {
    places.splice(places.indexOf(place), 1);
    form.remove();
    show();
  };
  if (place.kind === "zone") {
    for (const element of form.querySelectorAll(".side")) element.remove();
    return form;
  }
  for (const side of ["left", "right"]) bind(side, place.sides);
  field("swap").onclick = () => {
    place.points.reverse();
    show();
  };
  return form;
}

function choose(kind) {
  [tool, begun, held] = [kind, [], null];
  show();
}

function finish() {
  places.push(newPlace(tool, begun, places));
  $("#places").append(fieldsOf(places.at(-1)));
  choose(null);
}

/** A press of the mouse, of a finger or of Enter. */
function press(point) {
  if (!tool) {
    const near = places.flatMap((place) => place.points).filter((other) => apart(other, point) < REACH);
    held = near.sort((a, b) => apart(a, point) - apart(b, point))[0] ?? null;
  } else if (begun.length >= 3 && apart(point, begun[0]) < REACH) {
    finish();
  } else if (!begun.length || apart(point, begun.at(-1)) > SNAP) {
    begun.push(point);
    if (tool === "line" && begun.length === 2) finish();
  }
  show();
}

function move(point) {
  cursor = point;
  held?.splice(0, 2, ...point);
  if (held) show();
  else paint();
}

board.onpointerdown = (event) => {
  if (event.button || !event.isPrimary) return;
  board.setPointerCapture(event.pointerId);
  cursor = pointOf(event);
  press(pointOf(event));
};
board.onpointermove = (event) => event.isPrimary && move(pointOf(event));
board.onpointerup = (event) => {
  if (!event.isPrimary) return;
  held = null;
  if (tool === "line" && begun.length && apart(pointOf(event), begun[0]) > REACH) press(pointOf(event));
};
board.onpointercancel = () => (held = null);
board.onkeydown = (event) => {
  const at = cursor ?? inside([size[1] / 2, size[0] / 2]);
  if (event.key in STEPS) {
    const stride = event.shiftKey ? 1 : Math.max(1, 10 / zoom());
    move(inside(at.map((x, axis) => x + stride * STEPS[event.key][axis])));
  } else if (event.key === "Enter" && held) held = null;
  else if (event.key === "Enter") press([...at]);
  else if (event.key === "Escape" && tool) choose(null);
  else return;
  event.preventDefault();
};
for (const kind of ["line", "zone"]) {
  $(`#add-${kind}`).onclick = (event) => {
    if (!event.detail) board.focus(); // it was pressed by a key
    cursor = inside([size[1] / 2, size[0] / 2]);
    choose(kind);
  };
}
$("#finish").onclick = finish;
$("#copy").onclick = () => {
  $("#yaml").select();
  // The newer way to copy is only for HTTPS, which a box on a shop's network seldom has.
  if (document.execCommand("copy")) $("#copy").textContent = "Copied";
};
new ResizeObserver(() => size && paint()).observe($("#board"));

export function edit(camera, { picture, size: own, layout }) {
  const basis = JSON.stringify([own, layout.map(({ counts, ...place }) => place)]);
  if (drafts.get(camera)?.basis !== basis) drafts.set(camera, { basis, places: JSON.parse(basis)[1] });
  [size, places, cursor] = [own, drafts.get(camera).places, null];
  $("#editing").textContent = `Lines and zones of ${camera}`;
  URL.revokeObjectURL($("#board img").src);
  $("#board img").src = URL.createObjectURL(picture);
  $("#board").style.setProperty("--ratio", size[1] / size[0]);
  $("#places").replaceChildren(...places.map(fieldsOf));
  $("#editor").showModal();
  choose(places.length ? null : "line");
}
