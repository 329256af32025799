// Grouping images into specimens.

/** @import {ImageSummary} from "./types.js" */
import { getErrorMessage } from "./api.js";
import { combineImages } from "./composites.js";
import { sendChange, submitChange } from "./changes.js";
import { createField, openDialog } from "./dialog.js";
import { createHint, createLink, h, showToast } from "./dom.js";
import { openPagesDialog } from "./pages.js";
import { selectImage, state } from "./store.js";

/** The images by specimen name, in the order of the gallery. */
export function groupImages() {
  /** @type {Map<string, ImageSummary[]>} */
  const groups = new Map();
  for (const image of state.project.images) groups.set(image.specimen, [...(groups.get(image.specimen) ?? []), image]);
  return groups;
}

/** @param {number} offset from the open image, in the order of the gallery */
export function selectAdjacentImage(offset) {
  const images = [...groupImages().values()].flat();
  const image = images[images.findIndex(({ key }) => key === state.imageKey) + offset];
  if (image) selectImage(image.key);
}

export function openSpecimensDialog() {
  const rows = state.project.images.map((image) => ({
    image,
    checkbox: h("input", { type: "checkbox", "aria-label": `Select ${image.id}` }),
    input: h("input", { type: "text", maxLength: 60, value: image.specimen, "aria-label": `Specimen of ${image.id}` }),
  }));
  let anchorIndex = 0;
  rows.forEach(({ checkbox }, index) => {
    checkbox.onclick = (event) => {
      const range = rows.slice(Math.min(index, anchorIndex), Math.max(index, anchorIndex) + 1);
      if (event.shiftKey) for (const row of range) row.checkbox.checked = checkbox.checked;
      anchorIndex = index;
    };
  });
  const name = h("input", { type: "text", maxLength: 60, placeholder: "such as Heat 42, bar 1" });
  function assignName() {
    const selected = rows.filter(({ checkbox }) => checkbox.checked);
    if (!name.value.trim() || !selected.length) return;
    for (const { checkbox, input } of selected) [input.value, checkbox.checked] = [name.value.trim(), false];
    name.value = "";
  }
  /** @param {string[]} keys @param {boolean} isRemoved */
  async function setRemoved(keys, isRemoved) {
    await sendChange("removed", { keys, is_removed: isRemoved });
    if (state.project.images.length) openSpecimensDialog();
  }
  /** Names that have been typed are saved first. @param {string} text @param {(keys: string[]) => unknown} action */
  function createAction(text, action) {
    async function onclick() {
      const keys = rows.filter(({ checkbox }) => checkbox.checked).map(({ image }) => image.key);
      if (!keys.length) return;
      dialog.close();
      await submit().catch((error) => showToast(getErrorMessage(error)));
      action(keys);
    }
    return h("button", { type: "button", onclick }, text);
  }
  function submit() {
    assignName();
    const changed = rows.filter(({ image, input }) => input.value.trim() !== image.specimen);
    return submitChange(
      "specimens",
      Object.fromEntries(changed.map(({ image, input }) => [image.key, input.value.trim() || null])),
    );
  }
  const dialog = openDialog(
    "Specimens",
    [
      createHint("Images with the same specimen name are fields of one specimen, and share its mean and its verdict."),
      h(
        "div",
        { class: "specimen-list" },
        rows.map(({ image, checkbox, input }) =>
          h(
            "div",
            { class: "row" },
            h(
              "label",
              { class: "row grow" },
              checkbox,
              h("img", { loading: "lazy", alt: "", src: `api/images/${image.key}/thumbnail` }),
              h("span", { class: "grow name" }, image.id),
            ),
            input,
          ),
        ),
      ),
      h(
        "div",
        { class: "row bottom" },
        h("div", { class: "grow" }, createField("Name for the ticked images", name)),
        h("button", { type: "button", onclick: assignName }, "Assign"),
      ),
      h(
        "div",
        { class: "row small" },
        createLink("Tick all", () => rows.forEach(({ checkbox }) => (checkbox.checked = true))),
        "Shift and a click ticks a range.",
      ),
      h(
        "div",
        { class: "row" },
        "The ticked images:",
        createAction("Stitch", (keys) => combineImages("mosaic", keys)),
        createAction("Merge focus series", (keys) => combineImages("focus", keys)),
        createAction("Remove", (keys) => setRemoved(keys, true)),
      ),
      h(
        "div",
        { class: "specimen-list removed" },
        state.project.removed.map(({ key, id }) =>
          h(
            "div",
            { class: "row small spread" },
            `Removed: ${id}`,
            createLink("Restore", () => (dialog.close(), setRemoved([key], false)), { "aria-label": `Restore ${id}` }),
          ),
        ),
      ),
      ...state.project.stacks.map((stack) =>
        createLink(`Choose the images of ${stack.id}…`, () => (dialog.close(), openPagesDialog(stack))),
      ),
    ],
    { label: "Save", submit },
  );
  dialog.classList.add("wide");
}
