// Requests to the server. URLs are relative, so each carries the page's token.

const RETRY_STATUS = 507;
const CLIENT_ID_KEY = "nital-client";

/** Selects this tab's undo history. It is stored only across a reload, so that a duplicated tab gets its own. */
const clientId = sessionStorage.getItem(CLIENT_ID_KEY) ?? crypto.randomUUID();
sessionStorage.removeItem(CLIENT_ID_KEY);
addEventListener("pagehide", () => sessionStorage.setItem(CLIENT_ID_KEY, clientId));

export class RequestError extends Error {
  /** @param {string} message @param {"rejected" | "retry" | "stopped" | "restarted"} reason */
  constructor(message, reason) {
    super(message);
    this.reason = reason;
  }
}

/** Whether the same request may succeed later. @param {unknown} error */
export const isRetryable = (error) => error instanceof RequestError && error.reason !== "rejected";

/** @param {string} path @param {RequestInit} [options] @returns {Promise<any>} */
export async function request(path, options = {}) {
  const headers = { "X-Nital-Client": clientId, ...options.headers };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => null);
  if (response?.status === 403) throw new RequestError("nital has been started again.", "restarted");
  const text = await response?.text().catch(() => null);
  if (!response || text == null) throw new RequestError("nital has stopped.", "stopped");
  const body = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : {};
  if (response.ok) return body;
  throw new RequestError(
    body.error ?? "Something went wrong. The terminal has the details.",
    response.status === RETRY_STATUS ? "retry" : "rejected",
  );
}

/** The server rejects it if `sessionId` is not that of its open project. @param {string} path @param {unknown} body @param {string} sessionId */
export function post(path, body, sessionId) {
  const headers = { "Content-Type": "application/json", "X-Nital-Session": sessionId };
  return request(path, { method: "POST", headers, body: JSON.stringify(body ?? {}) });
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string[]} parts of a path within the project's data directory */
export function getFileUrl(...parts) {
  return `files/${parts.map(encodeURIComponent).join("/")}`;
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @param {File} file @returns {Promise<string>} */
export function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.readAsDataURL(file);
  });
}
