// The picture that the user chose.

import { Busy, NeedsToken, Unreachable, ask } from "./server.js";
import { $, View, say } from "./view.js";

const ANSWER_SECONDS = 60;
const megabytes = (bytes) => `${+(bytes / 1e6).toFixed(1)} MB`;

export class Picture {
  #view = new View($("#picture"));
  #file = null;
  #request = null; // the controller of the one under way
  #isOutdated = false;
  #isNew = false; // it has yet to be brought onto the screen

  /** `settings` has the server's `model`, and the slider's `threshold`. */
  constructor(settings) {
    this.settings = settings;
  }

  choose(file) {
    this.cancel();
    const most = this.settings.model.max_bytes;
    if (file.size > most) {
      say($("#problem"), `${file.name} is ${megabytes(file.size)}, and this server takes up to ${megabytes(most)}.`);
      return;
    }
    // Read at once: a browser refuses to send a file that has changed since it was picked.
    this.#file = { name: file.name, content: file.arrayBuffer() };
    this.#isNew = true;
    this.#view.shrink();
    this.refresh();
  }

  cancel() {
    this.#request?.abort();
    this.#request = this.#file = null;
    this.#view.title = "";
    this.#showBusy();
    say($("#problem"), "");
  }

  /** Ask again what the server was away or too busy for. */
  resume() {
    if (this.#isOutdated) this.refresh();
  }

  /** One request at a time: a slider that moves meanwhile asks once more at the end. */
  async refresh() {
    this.#isOutdated = true;
    if (this.#request || !this.#file) return;
    const request = (this.#request = new AbortController());
    const { name, content } = this.#file;
    this.#showBusy();
    try {
      while (this.#isOutdated) {
        this.#isOutdated = false;
        const query = { draw: true, threshold: this.settings.threshold };
        const options = { method: "POST", body: await content, signal: request.signal };
        const answer = await ask("predict", { ...options, query, seconds: ANSWER_SECONDS });
        if (request.signal.aborted) return;
        this.#view.title = name;
        this.#view.show(answer);
        if (this.#isNew) this.#reveal();
        say($("#problem"), "");
        $("#hint").hidden = this.settings.model.labels.length > 0 || !Object.keys(answer.colours).length;
      }
    } catch (error) {
      if (request.signal.aborted) return;
      this.#isOutdated = error instanceof Unreachable || error instanceof NeedsToken || error instanceof Busy;
      if (!this.#isOutdated) {
        this.#view.title = "";
        say($("#problem"), `${name}: ${error.message}`);
      }
    }
    this.#request = null;
    this.#showBusy();
  }

  async #reveal() {
    this.#isNew = false;
    const image = $("img", this.#view.section);
    await image.decode().catch(() => null); // it fails if a newer drawing has come
    const { top, bottom } = image.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) $("#controls").scrollIntoView();
  }

  #showBusy() {
    $("#busy").hidden = !this.#request;
    $("#busy span").textContent = this.#request ? `Working on ${this.#file.name}…` : "";
    this.#view.mark("stale", Boolean(this.#request) || this.#isOutdated);
    this.#view.badge = this.#isOutdated && !this.#request ? "Out of date: waiting for the server" : "";
  }
}
