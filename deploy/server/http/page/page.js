// One loop asks the server what it serves, and the rest of the page follows that.

import { Camera } from "./camera.js";
import { Picture } from "./picture.js";
import { NeedsToken, ask, pause, useToken } from "./server.js";
import { showSite } from "./site.js";
import { $, say } from "./view.js";

const POLL_SECONDS = 1;
const SITE_POLL_SECONDS = 2;
const ANSWER_SECONDS = 8;

// The threshold is null, and so the server's own, until the slider is moved.
const settings = { model: null, threshold: null };
const picture = new Picture(settings);
const cameras = new Map();

function showLevel() {
  $("#level").textContent = Number($("#threshold").value).toFixed(2);
}

function showModel(model) {
  const before = settings.model;
  settings.model = model;
  say($("#about"), `${model.file} (${model.model_id}): ${model.task} on ${model.device}, in ${model.precision}`);
  $("#controls").hidden = false;
  $("#scoring").hidden = !model.has_scores;
  say($("#scope"), model.is_site ? "Threshold for your picture" : "Threshold");
  if (model.task !== before?.task) settings.threshold = null;
  if (settings.threshold === null) $("#threshold").value = model.threshold;
  showLevel();
  // A server that has started again may have other thresholds or classes.
  if (model.sha256 === before?.sha256 && model.started === before.started) picture.resume();
  else picture.refresh();
}

function showCameras(listed) {
  for (const [name, camera] of cameras) {
    if (!listed.some((about) => about.name === name)) {
      camera.remove();
      cameras.delete(name);
    }
  }
  for (const about of listed) {
    if (!cameras.has(about.name)) cameras.set(about.name, new Camera(about.name, settings));
    cameras.get(about.name).update(about);
  }
}

async function poll() {
  let model;
  try {
    model = await ask("model", { seconds: ANSWER_SECONDS });
  } catch (error) {
    const needsToken = error instanceof NeedsToken;
    if (needsToken && $("#login").hidden) {
      $("#login").hidden = false;
      $("#token").focus(); // which also brings it onto the screen
    }
    say($("#notice"), needsToken ? "" : `The server does not answer. Trying again… ${error.message}`.trim());
    for (const camera of cameras.values()) camera.update(null);
    document.body.classList.add("offline");
    return error;
  }
  document.body.classList.remove("offline");
  $("#login").hidden = true;
  say($("#notice"), model.reload_error ? `A new file was not loaded: ${model.reload_error}` : "");
  showModel(model);
  showCameras(model.cameras);
}

function choose(files) {
  if (files.length && settings.model) picture.choose(files[0]);
}

$("#login").onsubmit = async (event) => {
  event.preventDefault();
  useToken($("#token").value);
  say($("#refusal"), (await poll()) instanceof NeedsToken ? "That is not the token." : "");
};
$("#file").onchange = (event) => {
  choose(event.target.files);
  event.target.value = ""; // or picking the same name again would be no change
};
$("#threshold").oninput = (event) => {
  settings.threshold = event.target.value;
  showLevel();
  picture.refresh();
};
$("#cancel").onclick = () => picture.cancel();
document.onpaste = (event) => choose(event.clipboardData.files);
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  choose(event.dataTransfer.files);
};

async function followSite() {
  for (;;) {
    if (!document.body.classList.contains("offline")) await showSite(settings.model?.is_site);
    await pause($("#site").hidden ? POLL_SECONDS / 4 : SITE_POLL_SECONDS);
  }
}

followSite();
for (;;) {
  await poll();
  await pause(POLL_SECONDS);
}
