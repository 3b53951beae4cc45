// Asking the server.

/** The server does not answer, as opposed to refusing. */
export class Unreachable extends Error {}
export class NeedsToken extends Error {}

let authorization = {};

export function useToken(token) {
  // A header holds bytes, and the server compares UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  authorization = token ? { Authorization: `Bearer ${bytes}` } : {};
}

/** Gives null for 204. */
export async function ask(path, { query = {}, seconds, signal, ...options }) {
  const given = Object.entries(query).filter(([, value]) => value !== null);
  const timeout = AbortSignal.timeout(1000 * seconds);
  let response, body;
  try {
    response = await fetch(`${path}?${new URLSearchParams(given)}`, {
      ...options,
      headers: authorization,
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    body = response.status === 204 ? null : await response.json();
  } catch {
    if (timeout.aborted) throw new Error(`the server gave no answer in ${seconds} s`);
    throw new Unreachable();
  }
  if (response.status === 401) throw new NeedsToken();
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
