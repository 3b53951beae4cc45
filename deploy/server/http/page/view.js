// A drawing with its results. Labels, file names and messages reach the page only as text.

const MOST_ROWS = 100;

export const $ = (selector, within = document) => within.querySelector(selector);

/** An element without text is hidden. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

function words(entry) {
  const label = entry.label === String(entry.class_id) ? `class ${entry.label}` : entry.label;
  if (entry.vector) return `vector: ${entry.vector.length} numbers`;
  if (entry.shape) return `${entry.name}: ${entry.shape.join(" × ")}`;
  if ("share" in entry) return `${label}: ${(100 * entry.share).toFixed(1)}% of the pixels`;
  if ("score" in entry) return `${entry.track ? `#${entry.track} ` : ""}${label}: ${entry.score.toFixed(2)}`;
  return Object.entries(entry).map(([key, value]) => `${key}: ${value}`).join(", ");
}

function swatch(colour) {
  const element = document.createElement("span");
  element.className = "swatch";
  element.style.background = colour ?? "";
  return element;
}

export class View {
  constructor(parent) {
    this.section = $("#view").content.firstElementChild.cloneNode(true);
    parent.append(this.section);
  }

  set title(text) {
    say($("h2", this.section), text);
    this.section.hidden = !text;
  }

  set counts(text) {
    say($(".counts", this.section), text);
  }

  mark(name, isOn) {
    this.section.classList.toggle(name, isOn);
  }

  show({ drawing, results, colours }) {
    $("img", this.section).src = drawing;
    $("caption", this.section).textContent = `${results.length} result${results.length === 1 ? "" : "s"}`;
    const table = $("tbody", this.section);
    table.replaceChildren();
    for (const entry of results.slice(0, MOST_ROWS)) {
      const key = Object.keys(colours).length ? [swatch(colours[entry.class_id])] : [];
      table.insertRow().insertCell().append(...key, words(entry));
    }
    $(".view", this.section).hidden = false;
  }
}
