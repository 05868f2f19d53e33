// Asking the server, and finding the leader again when another scheduler has taken over.

const [READ_TIMEOUT, CHANGE_TIMEOUT] = [8000, 20000];
// Not relative to the document, whose address may hold a login: `fetch` refuses those.
const HERE = location.origin + location.pathname;

/** Its error has the answer's `status`, if there was one. */
export async function ask(path, { method = "GET", token } = {}) {
  const signal = AbortSignal.timeout(method === "GET" ? READ_TIMEOUT : CHANGE_TIMEOUT);
  const headers = { "X-Requested-With": "fetch", ...(token && { Authorization: `Bearer ${token}` }) };
  const fail = (message) => () => Promise.reject(new Error(message));
  const response = await fetch(new URL(`api/v1/${path}`, HERE), { method, signal, headers }).catch(fail("The server does not answer"));
  const answer = await response.json().catch(fail(`The server's answer (${response.status}) cannot be read`));
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return { ...answer, answered_at: Date.parse(response.headers.get("Date")) / 1000 }; // Our own clock may be wrong.
}

/** A standby redirects this page to the leader's. */
export async function followLeader() {
  const response = await fetch(HERE, { redirect: "manual", headers: { "X-Requested-With": "fetch" } }).catch(() => {});
  if (response?.type === "opaqueredirect") location.reload();
}
