// Calls to the console's server.

// Another console on the same origin may have another token.
const tokenKey = `ferry-token:${location.pathname}`;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);

export class Unauthorized extends Error {}

async function post(name, request, signal) {
  const headers = { "Content-Type": "application/json" };
  const token = sessionStorage.getItem(tokenKey);
  if (/^[ -~]+$/.test(token)) headers.Authorization = `Bearer ${token}`;
  let response;
  try {
    response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(request), signal });
  } catch {
    throw new Error("The console’s server does not answer. Is Ferry still running?");
  }
  if (response.ok) return response;
  if (response.status === 401) {
    // A new link may have been opened meanwhile.
    if (sessionStorage.getItem(tokenKey) === token) sessionStorage.removeItem(tokenKey);
    throw new Unauthorized("That token was refused. Ferry may have made a new one when it last started.");
  }
  // A proxy's error page is not JSON.
  const reply = await response.json().catch(() => ({}));
  throw new Error(reply.error ?? `The server answered with status ${response.status}.`);
}

export const call = async (name, request, signal) => (await post(name, request, signal)).json();

// stream yields each line of a reply in JSON Lines.
export async function* stream(name, request, signal) {
  const reader = (await post(name, request, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => {
      throw new Error("The connection to the console’s server was lost.");
    });
    if (done) return;
    const lines = (partial + value).split("\n");
    partial = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}
