// The strip below the viewer: scale, overlay, contrast and zoom. Nothing here but the scale changes any result.

/** @import {Range} from "../types.js" */
import { getElement, h, render } from "../dom.js";
import { formatSignificant } from "../format.js";
import { createIcon } from "../icons.js";
import { formatPixelSize, openScaleDialog } from "../scale.js";
import { getOpacity, state, updateState } from "../store.js";
import { fitImage } from "./camera.js";

const MIN_RANGE = 0.002;

/** @param {string} label @param {(value: number) => void} set */
function createSlider(label, set) {
  const input = h("input", { type: "range", min: 0, max: 1, step: 0.002, title: label, "aria-label": label });
  input.oninput = () => set(input.valueAsNumber);
  return input;
}

/** @returns {Range} */
const getDisplayRange = () => state.range ?? state.image?.initial_range ?? [0, 1];

const scale = h("div", { class: "row grow scale" });
const visible = h("input", { type: "checkbox", onchange: () => updateState({ showsOverlay: visible.checked }) });
const opacity = createSlider("Overlay opacity", (value) =>
  updateState({ opacity: { ...state.opacity, [state.analysis]: value }, showsOverlay: true }),
);
const black = createSlider("Shown as black", (low) =>
  updateState({ range: [Math.min(low, getDisplayRange()[1] - MIN_RANGE), getDisplayRange()[1]] }),
);
const white = createSlider("Shown as white", (high) =>
  updateState({ range: [getDisplayRange()[0], Math.max(high, getDisplayRange()[0] + MIN_RANGE)] }),
);
const auto = h("button", {
  class: "link",
  onclick: () => updateState({ range: state.range ? null : state.image?.value_range }),
});
const zoom = h("span");

getElement("display").append(
  scale,
  h("div", { class: "row" }, h("label", { class: "row", title: "Show the overlay (O)" }, visible, "Overlay"), opacity),
  h("div", { class: "row", title: "Changes the display only, never the data" }, "Contrast", black, white, auto),
  h(
    "button",
    { class: "quiet", title: "Fit to the window (F)", "aria-label": "Fit to the window", onclick: fitImage },
    zoom,
    createIcon("fit"),
  ),
);

export function renderDisplay() {
  const size = state.image?.pixel_size_um;
  visible.checked = state.showsOverlay;
  opacity.valueAsNumber = getOpacity();
  [black.valueAsNumber, white.valueAsNumber] = getDisplayRange();
  auto.textContent = state.range ? "Reset" : "Auto";
  zoom.textContent = `${formatSignificant(100 * state.zoom, state.zoom < 1 ? 2 : 3)}%`;
  render(scale, [!state.image, size, state.image?.scale_source, state.imageKey], () => [
    state.image &&
      h(
        "button",
        { class: "link", title: state.image.scale_source ?? "", onclick: () => openScaleDialog() },
        size ? formatPixelSize(size) : "No scale: set it",
      ),
    !!size && state.image?.scale_source !== "simulated" && h("span", { class: "name" }, state.image?.scale_source),
    state.image?.has_info_bar && h("span", { class: "tag" }, "Info bar left out"),
    state.image?.simulated && h("span", { class: "tag preview" }, "Simulated"),
  ]);
}
