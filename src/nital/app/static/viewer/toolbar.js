// The tools above the viewer, and the hint within it.

/** @import {Tool} from "../types.js" */
import { getElement, h, render } from "../dom.js";
import { getCurrentEntry } from "../drawings.js";
import { createIcon, isIconName } from "../icons.js";
import {
  getAnalysis,
  getCurrentClass,
  getCurrentEdits,
  getMissingInput,
  selectTool,
  state,
  updateState,
} from "../store.js";
import { getTeachHint, startTeaching, TEACH } from "../roles.js";
import { COMMON_TOOLS, getAvailableTools, getCurrentTool, getToolValue, isCount, isUsable } from "../tools.js";

const MAX_RADIUS_PX = 128;

/** @param {number} radius */
export function setRadius(radius) {
  updateState({ radiusPx: Math.max(1, Math.min(MAX_RADIUS_PX, Math.round(radius))) });
}

const radiusSlider = h("input", {
  type: "range",
  min: 0,
  max: Math.log2(MAX_RADIUS_PX),
  step: 0.01,
  title: "Brush size ( [ and ] )",
  "aria-label": "Brush size",
  oninput: () => setRadius(2 ** radiusSlider.valueAsNumber),
});

const toolbar = getElement("toolbar");
new ResizeObserver(fitToolbar).observe(toolbar);

/** Hide the labels of the common tools, and then of all, until the row fits. */
function fitToolbar() {
  for (const className of ["", "compact", "icons-only"]) {
    toolbar.className = className;
    if (toolbar.scrollWidth <= toolbar.clientWidth) return;
  }
}

export function renderToolbar() {
  if (Math.round(2 ** radiusSlider.valueAsNumber) !== state.radiusPx)
    radiusSlider.valueAsNumber = Math.log2(state.radiusPx);
  const [tools, current] = [getAvailableTools(), getCurrentTool()];
  const ownTools = tools.filter((tool) => !COMMON_TOOLS.includes(tool));
  const { firstChild } = toolbar;
  render(toolbar, [tools, current.name, state.project.is_read_only, state.view?.is_refused], () => [
    ...ownTools.map(createToolButton),
    !!current.choices?.length && createValueSelect(current),
    !!current.has_radius && radiusSlider,
    h("span", { class: "grow" }),
    ...tools.filter((tool) => !ownTools.includes(tool)).map(createToolButton),
  ]);
  if (toolbar.firstChild !== firstChild) fitToolbar();
  const isWaiting = !state.viewError && (!state.image || (!state.view && !getAnalysis().missing_input));
  const text = state.viewError || (isWaiting ? (state.image ? "Measuring…" : "Opening…") : getHint());
  render(getElement("hint"), [text], () => [!!text && h("p", {}, isWaiting && h("span", { class: "spinner" }), text)]);
}

/** @param {Tool} tool */
function createToolButton(tool) {
  const { name, label, key, hint = "", gesture } = tool;
  const icon = [name, ...name.split(/[-_ ]/), gesture === "points" ? "line" : gesture].find(isIconName);
  return h(
    "button",
    {
      class: COMMON_TOOLS.includes(tool) ? "quiet minor" : "quiet",
      title: `${label}${key && ` (${key.toUpperCase()})`}\n${hint}`.trim(),
      "aria-label": label,
      "aria-pressed": name === getCurrentTool().name,
      disabled: (state.project.is_read_only && !(COMMON_TOOLS.includes(tool) && !tool.toEdit)) || !isUsable(tool),
      onclick: () => (name === TEACH ? startTeaching() : selectTool(name)),
    },
    icon && createIcon(icon),
    h("span", {}, label),
  );
}

/** @param {Tool} tool */
function createValueSelect(tool) {
  const options = tool.choices?.map((choice) => h("option", { value: choice }, choice));
  if (isCount(tool.choices ?? [])) options?.unshift(h("option", { value: "" }, "counted by nital"));
  const select = h("select", { value: getToolValue(tool) ?? "", "aria-label": `${tool.label} as` }, options);
  select.onchange = () => updateState({ toolValue: select.value });
  return select;
}

/** What to do next. A tool's own hint goes once it has been used on this image. */
function getHint() {
  const { name, hint, toEdit } = getCurrentTool();
  if (state.project.is_read_only && toEdit) return "";
  if (name === TEACH) return getTeachHint();
  const entry = getCurrentEntry();
  if (entry) return `${entry.name}: ${hint}`;
  if (hint) return getCurrentEdits().some(({ kind }) => kind === name) || state.selectedObject >= 0 ? "" : hint;
  if (!toEdit) return "";
  const isUntrained = !!getMissingInput();
  if (state.analysis === "grade") {
    if (!isUntrained) return "";
    const counts = Object.values(state.view?.example_counts ?? {});
    const [hasGood, hasBad] = [0, 1].map((index) => counts.some((pair) => pair[index]));
    const missing = hasGood ? "bad" : "good";
    if (missing === name || !(hasGood || hasBad)) return `Click a few ${name} grains.`;
    return `Now choose ${hasGood ? "Bad (B)" : "Good (G)"} and click a few ${missing} grains.`;
  }
  if (state.isCorrecting) return "Correcting the final map. These strokes do not teach, and the report lists them.";
  if (!isUntrained) return "";
  if (state.project.images.some((image) => image.edit_counts.phases))
    return "Now choose another phase on the right and paint on that too.";
  return `Paint a few short strokes on ${getCurrentClass().name}.`;
}
