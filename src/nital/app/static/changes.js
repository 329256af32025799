// Changes that take effect now or fail now, such as those of a dialog. Unlike edits, they are never retried.

/** @import {Project} from "./types.js" */
import { getErrorMessage, post } from "./api.js";
import { showToast } from "./dom.js";
import { removeChange, waitUntilSaved } from "./outbox.js";
import { getAnalysis, selectImage, selectTab, state } from "./store.js";
import { acceptProject } from "./sync.js";

/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/** Rejects if the server does. @param {string} path @param {unknown} [body] @returns {Promise<Project>} */
export function submitChange(path, body) {
  const sessionId = state.project.session_id;
  const result = queue.then(waitUntilSaved).then(async () => acceptProject(await post(path, body, sessionId)));
  queue = result.catch(() => {});
  return result;
}

/** Shows the error and resolves to null if the server rejects. @param {string} path @param {unknown} [body] */
export function sendChange(path, body) {
  return submitChange(path, body).catch((error) => {
    showToast(getErrorMessage(error));
    return null;
  });
}

/** Undo or redo, and show the image and the analysis that changed. @param {"undo" | "redo"} direction */
export async function revertStep(direction) {
  const unsaved = state.saveError && state.pending.at(-1);
  if (unsaved && direction === "undo") return removeChange(unsaved);
  await queue.then(waitUntilSaved).catch(() => {});
  const changed = (await sendChange(`history/${direction}`))?.changed;
  if (changed?.analysis && !getAnalysis().edit_sources.includes(changed.analysis)) selectTab(changed.analysis);
  if (changed?.key && state.project.images.some(({ key }) => key === changed.key)) selectImage(changed.key);
}
