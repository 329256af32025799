// Edits and typed settings on their way to disk, in order. Each stays in the browser's storage until the server has
// saved it, so that any later page of the same project can send it, also after a restart.

/** @import {Edit, PendingChange} from "./types.js" */
import { getErrorMessage, isRetryable, post, sleep } from "./api.js";
import { h, showToast } from "./dom.js";
import { formatCount } from "./format.js";
import { state, updateState } from "./store.js";
import { acceptProject, loadImage } from "./sync.js";

export const RECOVERY_FILE_PREFIX = "nital-unsaved-edits";
const STORAGE_PREFIX = "nital-outbox:";
const RETRY_MS = 1000;

let isFlushing = false;
let lastTime = 0;
let recoveredSessionId = "";

/** @param {Edit} edit */
export function addEdit(edit) {
  enqueueChange({ edit });
}

/** @param {object} patch a JSON merge patch of the project's settings: null restores a default */
export function patchSettings(patch) {
  enqueueChange({ patch });
}

/** @param {Pick<PendingChange, "edit" | "patch">} content */
function enqueueChange(content) {
  const { project, imageKey, image } = state;
  if (project.is_read_only) return showToast("This page is read-only, so the change was not made.");
  lastTime = Math.max(Date.now(), lastTime + 1);
  /** @type {PendingChange} */
  const change = {
    ...content,
    id: crypto.randomUUID(),
    time: lastTime,
    sessionId: project.session_id,
    directory: project.directory,
    imageKey,
    image: image?.identity ?? null,
    isStored: true,
  };
  try {
    localStorage.setItem(STORAGE_PREFIX + change.id, JSON.stringify(change));
  } catch {
    change.isStored = false;
  }
  appendChanges([change]);
}

/** @param {PendingChange[]} changes */
function appendChanges(changes) {
  const added = changes.filter(({ id }) => !state.pending.some((other) => other.id === id));
  updateState({ pending: [...state.pending, ...added] });
  flushChanges();
}

/** @param {PendingChange} change @param {boolean} [keepsStored] */
export function removeChange(change, keepsStored = false) {
  if (!keepsStored) localStorage.removeItem(STORAGE_PREFIX + change.id);
  const pending = state.pending.filter((other) => other !== change);
  updateState({ pending, saveError: pending.length ? state.saveError : "" });
}

async function flushChanges() {
  if (isFlushing) return;
  isFlushing = true;
  let recoveredCount = 0;
  while (state.pending.length) {
    const [change] = state.pending;
    const isRecovered = change.sessionId !== state.project.session_id;
    try {
      const isSavedByOtherPage = change.isStored && !localStorage.getItem(STORAGE_PREFIX + change.id);
      const isSent = !isSavedByOtherPage && (await sendPendingChange(change));
      recoveredCount += Number(isSent && isRecovered);
      removeChange(change, !isSent);
      updateState({ saveError: "" });
    } catch (error) {
      if (isRetryable(error)) {
        updateState({ saveError: getErrorMessage(error) });
        await sleep(RETRY_MS);
      } else {
        showToast(getErrorMessage(error));
        removeChange(change);
      }
    }
  }
  isFlushing = false;
  if (recoveredCount) showToast(`${formatCount(recoveredCount, "unsaved edit")} recovered and saved.`);
}

/** False if the change belongs to another project. @param {PendingChange} change */
async function sendPendingChange(change) {
  const sessionId = state.project.session_id;
  let key = change.imageKey;
  if (change.sessionId !== sessionId) {
    const { directory, image, isImported: force = false } = change;
    const match = await post("recovery", { directory, image, force }, sessionId);
    if (!match.is_accepted && force) throw new Error(`${image?.image} is not in this project.`);
    if (!match.is_accepted) return false;
    key = match.key;
  }
  const path = change.edit ? `images/${key}/edits?change_id=${encodeURIComponent(change.id)}` : "settings";
  acceptProject(await post(path, change.edit ?? change.patch, sessionId));
  await loadImage();
  return true;
}

/** Resolves when every change is saved, and rejects if one cannot be. */
export async function waitUntilSaved() {
  while (state.pending.length) {
    if (state.saveError) throw new Error(`Earlier edits are not saved yet. ${state.saveError}`);
    await sleep(20);
  }
}

/** @returns {PendingChange[]} */
function readStoredChanges() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORAGE_PREFIX));
  return keys.map((key) => JSON.parse(localStorage[key])).sort((a, b) => a.time - b.time);
}

/** Once for each project that is opened: send what earlier pages left unsaved. */
export function recoverChanges() {
  if (recoveredSessionId === state.project.session_id || state.project.is_read_only) return;
  recoveredSessionId = state.project.session_id;
  appendChanges(readStoredChanges());
}

export function downloadChanges() {
  const href = URL.createObjectURL(new Blob([JSON.stringify(state.pending)], { type: "application/json" }));
  h("a", { href, download: `${RECOVERY_FILE_PREFIX}.json` }).click();
}

/** @param {File} file from `downloadChanges` */
export async function importChanges(file) {
  /** @type {PendingChange[]} */
  const changes = JSON.parse(await file.text());
  appendChanges(changes.map((change) => ({ ...change, sessionId: "", isStored: false, isImported: true })));
}

// A page of an earlier start can still be edited in.
addEventListener("storage", ({ key, newValue }) => {
  if (!key?.startsWith(STORAGE_PREFIX) || !newValue || state.connection !== "open") return;
  const change = JSON.parse(newValue);
  if (state.project && change.sessionId !== state.project.session_id) appendChanges([change]);
});

addEventListener("beforeunload", (event) => {
  if (state.pending.length) event.preventDefault();
});
