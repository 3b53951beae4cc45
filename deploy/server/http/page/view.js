// A drawing with its results. Labels, file names and messages reach the page only as text.

const MOST_ROWS = 100;

export const $ = (selector, within = document) => within.querySelector(selector);

/** An element without text is hidden. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}

/** Children that are strings become text. */
export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** An ISO time as the site's own clock showed it, wherever the browser is. */
export const moment = (time) => time?.slice(0, 19).replace("T", " ");

function words(entry) {
  const label = entry.label === String(entry.class_id) ? `class ${entry.label}` : entry.label;
  if ("text" in entry) return `${entry.text} (${entry.score.toFixed(2)})`;
  if (entry.then?.length) {
    const { then, ...own } = entry;
    return "text" in then[0] ? words(then[0]) : `${words(own)} → ${then.slice(0, 3).map(words).join(", ")}`;
  }
  if (entry.vector) return `vector: ${entry.vector.length} numbers`;
  if (entry.shape) return `${entry.name}: ${entry.shape.join(" × ")}`;
  if ("share" in entry) return `${label}: ${(100 * entry.share).toFixed(1)}% of the pixels`;
  if ("score" in entry) return `${entry.track ? `#${entry.track} ` : ""}${label}: ${entry.score.toFixed(2)}`;
  return Object.entries(entry).map(([key, value]) => `${key}: ${value}`).join(", ");
}

function swatch(colour) {
  const element = make("span", "swatch");
  element.style.background = colour ?? "";
  return element;
}

export class View {
  constructor(parent, mostRows = MOST_ROWS) {
    this.mostRows = mostRows;
    this.section = $("#view").content.firstElementChild.cloneNode(true);
    parent.append(this.section);
  }

  set title(text) {
    say($("h2", this.section), text);
    this.section.hidden = !text;
  }

  /** Over the picture, to say that it is out of date. */
  set badge(text) {
    say($("figcaption", this.section), text);
  }

  /** Give back the room that earlier lists took. */
  shrink() {
    $("tbody", this.section).style.minHeight = "";
  }

  mark(name, isOn) {
    this.section.classList.toggle(name, isOn);
  }

  show({ drawing, results, colours }) {
    $("img", this.section).src = drawing;
    const cut = results.length > this.mostRows ? `, of which the first ${this.mostRows} are listed` : "";
    $("caption", this.section).textContent = plural(results.length, "result") + cut;
    const table = $("tbody", this.section);
    // The list keeps its room, or the rest of the page would jump as objects come and go.
    table.style.minHeight = `${table.getBoundingClientRect().height}px`;
    table.replaceChildren();
    for (const entry of results.slice(0, this.mostRows)) {
      const key = Object.keys(colours).length ? [swatch(colours[entry.class_id])] : [];
      table.insertRow().insertCell().append(...key, words(entry));
    }
    $(".view", this.section).hidden = false;
  }
}
