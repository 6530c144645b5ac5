// Calls to the service that served this file, under whatever path prefix that is.

export const BASE = new URL("..", import.meta.url).href.replace(/\/$/, "");

export async function post(path, body, key) {
  const headers = { "Content-Type": "application/json" };
  // A header holds bytes, and the server compares those of UTF-8.
  if (key)
    headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  const request = { method: "POST", headers, body: JSON.stringify(body) };
  const reply = await fetch(BASE + path, { ...request, signal: AbortSignal.timeout(30_000) }).catch(
    (error) => Promise.reject(new Error(`The call failed: ${error.message}`)),
  );
  if (reply.ok) return reply.json();
  const problem = await reply.json().catch(() => null);
  const message = problem?.detail ?? `The server answered with status ${reply.status}.`;
  throw Object.assign(new Error(message), problem, { status: reply.status });
}

/** Number() reads the service's "NaN", "Infinity" and "-Infinity". */
export const numbers = (tensor) => tensor.data.map(Number);
