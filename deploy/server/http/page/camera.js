// One camera's newest frame, and what is known of the camera.

import { edit } from "./editor.js";
import { ask, pause } from "./server.js";
import { $, View, moment, say } from "./view.js";

const ANSWER_SECONDS = 15;
const SECONDS_A_CAMERA = 0.06; // between frames, since drawing them takes from the model
const FRESH_SECONDS = 3;
const STATES = {
  connecting: "connecting",
  live: "live",
  lost: "camera lost, reconnecting",
  ended: "the video has ended",
};
const OTHER_SHAPE =
  "The picture has another aspect ratio than the one that its lines and zones were drawn on. Check them, and draw them again if need be.";

function tally({ name, counts }) {
  return `${name}: ${Object.entries(counts).map(([what, count]) => `${count} ${what}`).join(", ")}`;
}

const now = () => Date.now() / 1000; // unlike the steady clock, it goes on while a phone sleeps
const span = (seconds) => (seconds < 120 ? `${Math.floor(seconds)} s` : `${Math.floor(seconds / 60)} min`);

export class Camera {
  #view = new View($("#live"), 12);
  #about = null; // the server's latest word
  #isAway = false;
  #shown = null; // the frame on the page: its number, its server, and when it came
  #still = null; // kept, so that one can draw after a recording has ended and its server gone
  #announced = null;
  #isRemoved = false;
  #clock = setInterval(() => this.#showState(), 250); // a picture ages with no word from anyone

  constructor(name, settings) {
    this.name = name;
    this.settings = settings;
    $(".draw", this.#view.section).onclick = async () => {
      if (!this.#isAway) await this.#fetchStill(2);
      edit(this.name, this.#still);
    };
    this.#watch();
  }

  /** With what the server says of it, or with nothing while the server is away. */
  update(about) {
    this.#isAway = !about;
    if (about) {
      this.#about = about;
      const { section } = this.#view;
      say($(".counts", section), about.layout.map(tally).join("\n"));
      say($(".since", section), about.layout.length ? `Counted since ${moment(about.since)}` : "");
      say($(".warning", section), about.has_other_shape ? OTHER_SHAPE : "");
      if (about.size && `${about.size}` === `${this.#still?.size}`) this.#still.layout = about.layout;
      else if (about.size) this.#fetchStill(ANSWER_SECONDS);
    }
    this.#showState();
  }

  remove() {
    this.#isRemoved = true;
    clearInterval(this.#clock);
    this.#view.section.remove();
  }

  #showState() {
    const { state, age, is_frozen } = this.#about;
    const seconds = Math.max(age ?? 0, this.#shown ? now() - this.#shown.at : 0);
    let words = STATES[state];
    if (this.#isAway && state !== "ended") words = "no answer from the server";
    else if (state === "live" && is_frozen) words = "the camera's picture is frozen";
    else if (state === "live" && !this.#shown) words = "waiting for a picture";
    else if (state === "live" && seconds > FRESH_SECONDS) words = "delayed";
    this.#view.title = `${this.name}: ${words}`;
    this.#view.mark("lost", state === "lost" || Boolean(is_frozen));
    this.#view.mark("stale", words !== "live");
    const isAging = seconds > FRESH_SECONDS && state !== "ended";
    this.#view.badge = words === "live" ? "" : `Not live${isAging ? `: this picture is ${span(seconds)} old` : ""}`;

    // A screen reader hears of a camera's troubles and of their end, but not of each delay.
    const news = state === "live" && is_frozen ? words : STATES[state];
    const isUsual = this.#announced === null && ["live", "connecting"].includes(news);
    if (news !== this.#announced && !isUsual) {
      this.#announced = news;
      const line = document.createElement("span");
      line.textContent = `${this.name}: ${news}. `;
      $("#announcer").append(line);
      setTimeout(() => line.remove(), 30_000);
    }
  }

  async #fetchStill(seconds) {
    const { size, layout } = this.#about;
    const options = { query: { camera: this.name }, seconds, as: "blob" };
    const picture = await ask("site/still", options).catch(() => null);
    if (picture) this.#still = { picture, size, layout };
    $(".draw", this.#view.section).hidden = !this.#still;
  }

  async #watch() {
    while (!this.#isRemoved) {
      const { model, threshold } = this.settings;
      const state = this.#isAway ? null : this.#about?.state;
      const shown = this.#shown?.started === model.started ? this.#shown : null;
      if (state === "live" || (state === "ended" && shown?.state !== state)) {
        const after = state === "live" ? (shown?.frame ?? null) : null;
        const query = { camera: this.name, draw: true, after, threshold: model.is_site ? null : threshold };
        const answer = await ask("live", { query, seconds: ANSWER_SECONDS }).catch(() => pause(0.5));
        if (answer) {
          this.#shown = { frame: answer.frame, started: model.started, state, at: now() };
          this.#view.show(answer);
          this.#showState();
        }
      }
      await pause(SECONDS_A_CAMERA * model.cameras.length);
      await new Promise(requestAnimationFrame); // which waits while the tab is hidden
    }
  }
}
