// Asking the server.

/** The server does not answer, as opposed to refusing. */
export class Unreachable extends Error {}
export class NeedsToken extends Error {}
export class Busy extends Error {}

let token = "";
try {
  token = sessionStorage.getItem("token") ?? "";
} catch {
  // A browser that is set to store nothing asks again after each reload.
}

/** It is kept until the tab is closed. */
export function useToken(given) {
  token = given;
  try {
    sessionStorage.setItem("token", token);
  } catch {
    // As above.
  }
}

function authorization() {
  // A header holds bytes, and the server compares UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  return token ? { Authorization: `Bearer ${bytes}` } : {};
}

/** Gives null for 204. */
export async function ask(path, { query = {}, seconds, signal, as = "json", ...options }) {
  const given = Object.entries(query).filter(([, value]) => value !== null);
  const timeout = AbortSignal.timeout(1000 * seconds);
  let response, body;
  try {
    response = await fetch(`${path}?${new URLSearchParams(given)}`, {
      ...options,
      headers: authorization(),
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    body = response.status === 204 ? null : await response[response.ok ? as : "json"]();
  } catch {
    if (timeout.aborted) throw new Error(`the server gave no answer in ${seconds} s`);
    throw new Unreachable();
  }
  if (response.status === 401) throw new NeedsToken();
  if (response.status === 503) throw new Busy(body.error);
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
