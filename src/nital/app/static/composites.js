// Stitching tiles and merging a focus series: the request, its progress and its notes.

import { sendChange } from "./changes.js";
import { createLink, h } from "./dom.js";
import { selectImage, state, updateState } from "./store.js";
import { isTaskActive } from "./sync.js";

/** The task that this page started, until its banner is dismissed. */
let taskId = "";
let openedKey = "";

/** @param {"mosaic" | "focus"} kind @param {string[]} keys */
export async function combineImages(kind, keys) {
  taskId = (await sendChange(`composites/${kind}`, { keys }))?.status.composite?.id ?? "";
  updateState();
}

/** Its state, for a banner. The new image is opened when it arrives. */
export function getCompositeTask() {
  const task = state.status.composite;
  if (!task || (task.id !== taskId && !isTaskActive(task))) return null;
  const key = task.result?.key;
  if (key && key !== openedKey && state.project.images.some((image) => image.key === key))
    selectImage((openedKey = key));
  return task;
}

export function createCompositeBanner() {
  const task = getCompositeTask();
  if (!task) return null;
  if (isTaskActive(task)) {
    const progress = h("progress", {
      "aria-label": "Progress",
      ...(task.total ? { max: task.total, value: task.done } : {}),
    });
    return h(
      "p",
      { class: "note row" },
      h("span", { class: "name" }, `${task.step || "Starting"}…`),
      h("span", { class: "grow" }, progress),
      createLink("Cancel", () => sendChange("cancel")),
    );
  }
  const text = task.error ?? task.result?.notes.join(" ");
  const dismiss = createLink("Dismiss", () => ((taskId = ""), updateState()));
  return (
    !!text && h("p", { class: `note row ${task.error ? "error" : ""}` }, h("span", { class: "grow" }, text), dismiss)
  );
}
