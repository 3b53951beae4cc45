// Lines and zones as a site's file has them.

/** In double quotes. `$` is escaped too, or the file's reader would fill in a variable. */
function quoted(text) {
  const escaped = (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/\$(?=\{)|[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}

function entry({ name, kind, points, sides }) {
  const listed = `[${points.map((point) => `[${point.map((x) => +x.toFixed(1)).join(", ")}]`).join(", ")}]`;
  const isShort = kind === "zone" || (sides.left === "left" && sides.right === "right");
  const value = isShort ? listed : `{points: ${listed}, left: ${quoted(sides.left)}, right: ${quoted(sides.right)}}`;
  return `  ${quoted(name)}: ${value}`;
}

/** Indented as a camera's keys usually are. */
export function yamlOf(size, places) {
  const lines = [`size: [${size.join(", ")}]`];
  for (const kind of ["line", "zone"]) {
    const own = places.filter((place) => place.kind === kind);
    if (own.length) lines.push(`${kind}s:`, ...own.map(entry));
  }
  return lines.map((line) => `    ${line}\n`).join("");
}

function isFlat([[x0, y0], ...rest]) {
  return rest.every(([x1, y1]) => rest.every(([x2, y2]) => (x1 - x0) * (y2 - y0) === (x2 - x0) * (y1 - y0)));
}

/** Why the site would refuse these places, if it would. */
export function flawOf(places) {
  for (const place of places) {
    const { name, kind, points, sides } = place;
    if (!name.trim()) return `Give each ${kind} a name.`;
    if (places.some((other) => other !== place && other.kind === kind && other.name === name)) {
      return `Two ${kind}s are called ${name}. Rename one.`;
    }
    if (kind === "zone") {
      if (isFlat(points)) return `The corners of ${name} lie on one line. Move one.`;
    } else if (Math.hypot(points[0][0] - points[1][0], points[0][1] - points[1][1]) < 3) {
      return `The ends of ${name} are too close together. Move one.`;
    } else if (!sides.left.trim() || !sides.right.trim() || sides.left === sides.right) {
      return `Give the sides of ${name} two different names.`;
    }
  }
  return "";
}

export function newPlace(kind, points, places) {
  let number = 1;
  while (places.some((place) => place.name === `${kind} ${number}`)) number++;
  return { name: `${kind} ${number}`, kind, points, sides: { left: "in", right: "out" } };
}
