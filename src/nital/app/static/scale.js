// The scale dialog: the length of a bar that was clicked, a pixel size, or an objective preset.

/** @import {Objective, Point} from "./types.js" */
import { post, request } from "./api.js";
import { sendChange, submitChange } from "./changes.js";
import { createField, openDialog } from "./dialog.js";
import { createHint, createLink, h, showToast } from "./dom.js";
import { formatCount, formatSignificant, parseNumber } from "./format.js";
import { selectTool, state, updateState } from "./store.js";

/** @param {number} pixelSizeUm */
export const formatPixelSize = (pixelSizeUm) => `${formatSignificant(pixelSizeUm, 4)} µm/px`;

/** @param {Point[]} [ends] of a scale bar */
export function openScaleDialog(ends) {
  const { image, project } = state;
  if (!image) return;
  const path = `images/${image.key}/scale`;
  const defaultScale = project.settings.scale;
  const input = h("input", { type: "text", required: true, value: ends ? "" : (image.pixel_size_um ?? "") });
  const unit = h(
    "select",
    {},
    ["µm", "mm", "nm"].map((name) => h("option", {}, name)),
  );
  const objective = h("select", {}, h("option", { value: "" }, "None"));
  const objectiveField = Object.assign(createField("Objective", objective), { hidden: true });
  const presetName = h("input", { type: "text", placeholder: "such as 50x" });
  if (!ends) request("objectives").then(showObjectives, () => {});
  input.oninput = () => (objective.value = "");

  /** @param {Objective[]} presets */
  function showObjectives(presets) {
    objectiveField.hidden = !presets.length;
    for (const { name, pixel_size_um: size, width, height } of presets)
      objective.append(h("option", { value: name }, `${name}: ${formatPixelSize(size)}, ${width} × ${height}`));
    objective.onchange = () =>
      (input.value = String(presets.find(({ name }) => name === objective.value)?.pixel_size_um ?? ""));
  }

  // The preselected scope never changes a scale that another image already has.
  const ownScope = image.pixel_size_um || defaultScale ? "image" : "default";
  // An operator sees no single image, so the scale is that of the order.
  const initialScope = project.fixed_recipe ? "all" : ownScope;
  const recipeSize = project.fixed_recipe && project.recipes[0].pixel_size_um;
  const replacing = defaultScale ? `, in place of ${formatPixelSize(defaultScale.pixel_size_um)}` : "";
  const scopes = Object.entries({
    image: "This image only",
    default: `Also images with no scale of their own${replacing}`,
    all: `All ${formatCount(project.images.length, "image")}, replacing their scales`,
  }).map(([value, label]) => ({
    label,
    radio: h("input", { type: "radio", name: "scope", value, checked: value === initialScope }),
  }));

  async function submit() {
    const text = input.value.trim();
    if (!ends && !(parseNumber(text) > 0)) throw new Error("Type a number above 0, such as 0.44.");
    const typed = objective.value ? { objective: objective.value } : { pixel_size_um: parseNumber(text) };
    const scale = ends ? { ends, length: /\d$/.test(text) ? text + unit.value : text } : typed;
    const scope = scopes.find(({ radio }) => radio.checked)?.radio.value;
    const { unscaled = [] } = await submitChange(path, { ...scale, scope, save_as: presetName.value.trim() || null });
    if (unscaled.length)
      showToast(
        `Not applied to ${formatCount(unscaled.length, "image")} of another size or with a bar of their own, such as ${unscaled[0]}.`,
      );
    selectTool("");
  }

  /** @param {string} text @param {() => void} action */
  const createAction = (text, action) => createLink(text, () => (dialog.close(), action()));
  const dialog = openDialog(
    "Set the scale",
    [
      !!image.pixel_size_um && createHint(`Now ${formatPixelSize(image.pixel_size_um)} (${image.scale_source}).`),
      !!image.scale_bar_png &&
        h("img", {
          class: "cutout",
          alt: "The bar that was read",
          src: `data:image/png;base64,${image.scale_bar_png}`,
        }),
      !!recipeSize && createHint(`The recipe gives ${formatPixelSize(recipeSize)}. A scale typed here replaces that.`),
      ends
        ? h("div", { class: "fields" }, createField("Length printed at the bar", input), createField("Unit", unit))
        : createField("Pixel size, in µm per pixel", input),
      objectiveField,
      !project.fixed_recipe &&
        h(
          "div",
          { role: "radiogroup", "aria-label": "Use it for" },
          scopes.map(({ label, radio }) => h("label", { class: "row option" }, radio, label)),
        ),
      h("details", {}, h("summary", {}, "Keep it as an objective preset"), createField("Preset name", presetName)),
      !ends &&
        h(
          "div",
          { class: "row wrap spread" },
          !state.showsReport && createAction("Click a scale bar instead", () => selectTool("scale")),
          !state.showsReport && createAction("This is a stage micrometer…", () => openMicrometerDialog(image.key)),
          image.has_own_scale &&
            createAction("Remove this scale", () =>
              sendChange(path, { scope: project.fixed_recipe ? "all" : "image" }),
            ),
          defaultScale && createAction("Remove the default", () => sendChange(path, { scope: "default" })),
        ),
    ],
    { label: "Set scale", submit },
  );
  updateState({ gesture: ends ?? [] });
  dialog.addEventListener("close", () => updateState({ gesture: [] }));
}

/** @param {string} key of an image of a stage micrometer */
function openMicrometerDialog(key) {
  const [name, division, uncertainty] = ["", "10", "1"].map((value) =>
    h("input", { type: "text", required: true, value }),
  );
  async function submit() {
    const [divisionUm, uncertaintyUm] = [division, uncertainty].map(({ value }) => parseNumber(value));
    if (Number.isNaN(divisionUm + uncertaintyUm)) throw new Error("Type digits, with a point for decimals.");
    const body = { name: name.value, division_um: divisionUm, uncertainty_um: uncertaintyUm };
    const preset = await post(`images/${key}/micrometer`, body, state.project.session_id);
    showToast(`Saved: ${formatPixelSize(preset.pixel_size_um)}, ${preset.description}.`);
  }
  openDialog(
    "Calibrate an objective",
    [
      createField("Name of the objective", name),
      createField("One division, in µm", division),
      createField("The micrometer’s expanded uncertainty, in µm", uncertainty),
    ],
    { label: "Calibrate", submit },
  );
}
