// One camera's newest frame.

import { ask, pause } from "./server.js";
import { $, View } from "./view.js";

const ANSWER_SECONDS = 15;
const SECONDS_A_CAMERA = 0.06; // between frames, since drawing them takes from the model
const STATES = {
  connecting: "connecting",
  live: "live",
  lost: "camera lost, reconnecting",
  ended: "the video has ended",
};

function tally({ name, ...counts }) {
  return `${name}: ${Object.entries(counts).map(([what, count]) => `${count} ${what}`).join(", ")}`;
}

export class Camera {
  #view = new View($("#live"));
  #state = null;
  #isRemoved = false;

  constructor(name, settings) {
    this.name = name;
    this.settings = settings;
    this.#watch();
  }

  /** With what the server says of it, or with nothing while the server is away. */
  update(about) {
    this.#state = about?.state;
    this.#view.title = about ? `${this.name}: ${STATES[about.state]}` : this.name;
    this.#view.mark("lost", this.#state === "lost");
    this.#view.mark("stale", this.#state !== "live");
    if (about) this.#view.counts = about.places.map(tally).join("\n");
  }

  remove() {
    this.#isRemoved = true;
    this.#view.section.remove();
  }

  async #watch() {
    let after = null;
    while (!this.#isRemoved) {
      const { model, threshold } = this.settings;
      if (this.#state === "live" || (this.#state === "ended" && after === null)) {
        const query = { camera: this.name, draw: true, after, threshold: model.is_site ? null : threshold };
        const answer = await ask("live", { query, seconds: ANSWER_SECONDS }).catch(() => pause(1));
        if (answer) {
          after = answer.frame;
          this.#view.show(answer);
        }
      }
      await pause(SECONDS_A_CAMERA * model.cameras.length);
      await new Promise(requestAnimationFrame); // which waits while the tab is hidden
    }
  }
}
