// Calls to the service that served this file, under whatever path prefix that is.

export const BASE = new URL("..", import.meta.url).href.replace(/\/$/, "");

const PATIENCE = 30_000; // for a call that has no signal of its own
const UNREACHED = "The server could not be reached. Check your connection.";
const SLOW = "The server took too long to answer.";

export const key = () => document.getElementById("key").value.trim();

/** The reply. A failure is thrown in words for a visitor, and says whether it may pass. */
export async function send(path, { signal = AbortSignal.timeout(PATIENCE), ...request } = {}) {
  try {
    const reply = await fetch(BASE + path, { ...request, signal });
    const body = await reply.blob();
    if (reply.ok) return body;
    throw refusal(reply.status, await jsonIn(body).catch(() => ({})));
  } catch (error) {
    if (error.status || error.name === "AbortError") throw error;
    throw passing(error.name === "TimeoutError" ? SLOW : UNREACHED);
  }
}

export const get = (path) => send(path).then(jsonIn);

/** The body is a file, or else goes as JSON. */
export function post(path, body, signal) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "text/csv" : "application/json" };
  // A header holds bytes, and the server compares those of UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key()));
  if (bytes) headers.Authorization = `Bearer ${bytes}`;
  const request = { method: "POST", headers, body: isFile ? body : JSON.stringify(body), signal };
  return send(path, request).then(jsonIn);
}

const passing = (message) => Object.assign(new Error(message), { mayPass: true });

const jsonIn = (body) =>
  new Response(body).json().catch(() => Promise.reject(passing("The server's answer is garbled.")));

/** A proxy's refusal has no `detail`. */
function refusal(status, problem) {
  const mayPass = status >= 500 || status === 408 || status === 429;
  let message = problem?.detail ?? `The server refused the call (status ${status}).`;
  if (mayPass) message = `The server is busy or not working just now (status ${status}).`;
  if (status === 413 && !problem?.detail) message = "That is more data than the server takes.";
  if (status === 401 && !key()) message = "This server needs an API key.";
  return Object.assign(new Error(), problem, { message, status, mayPass });
}

/** Number() reads the service's "NaN", "Infinity" and "-Infinity". */
export const numbers = (tensor) => tensor.data.map(Number);
