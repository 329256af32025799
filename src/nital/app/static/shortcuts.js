// The keyboard.

import { revertStep } from "./changes.js";
import { listCountShortcuts } from "./counting.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { showLeastCertain } from "./panels/grade.js";
import { selectNextImage, toggleUncertainty } from "./panels/phases.js";
import { changeSelection } from "./panels/selection.js";
import { listShownRoles, selectRole } from "./roles.js";
import { selectAdjacentImage } from "./specimens.js";
import { getChosenModel, selectClass, selectTool, state, updateState } from "./store.js";
import { getAvailableTools, isTeaching } from "./tools.js";
import { fitImage, zoomBy } from "./viewer/camera.js";
import { endPoints, removeLastPoint, setSpaceDown } from "./viewer/pointer.js";
import { setRadius } from "./viewer/toolbar.js";

/** A key, its description and its action. @typedef {[string, string, () => void]} Shortcut */

const isPaintingPhases = () => state.analysis === "phases" && !getChosenModel("phases");

function listShortcuts() {
  const tools = getAvailableTools().filter(({ key }) => key);
  /** @type {Shortcut[]} */
  const shortcuts = tools.map(({ key, label, name }) => [key, label, () => selectTool(name)]);
  shortcuts.push(...listCountShortcuts());
  if (tools.some(({ gesture }) => gesture === "points"))
    shortcuts.push(
      ["Enter", "End a path or an area", endPoints],
      ["Backspace", "Take back the last point", removeLastPoint],
    );
  if (tools.some((tool) => tool.has_radius)) {
    shortcuts.push(
      ["[", "Smaller brush", () => setRadius(Math.min(state.radiusPx - 1, state.radiusPx / 1.3))],
      ["]", "Larger brush", () => setRadius(Math.max(state.radiusPx + 1, state.radiusPx * 1.3))],
    );
  }
  if (isPaintingPhases()) {
    shortcuts.push(
      ["c", "Teach, or correct the map", () => updateState({ isCorrecting: !state.isCorrecting })],
      ["u", "Show uncertainty", toggleUncertainty],
      ["n", "Least sure image", selectNextImage],
    );
  }
  if (state.analysis === "grade") shortcuts.push(["n", "Least certain grain", showLeastCertain]);
  shortcuts.push(
    ["t", "Table and histogram", () => updateState({ showsObjects: !state.showsObjects })],
    ["o", "Show or hide the overlay", () => updateState({ showsOverlay: !state.showsOverlay })],
    ["f", "Fit to the window", fitImage],
    ["+", "Zoom in", () => zoomBy(1.5)],
    ["-", "Zoom out", () => zoomBy(1 / 1.5)],
    ["ArrowLeft", "Previous image", () => selectAdjacentImage(-1)],
    ["ArrowRight", "Next image", () => selectAdjacentImage(1)],
    ["Escape", "Drop the gesture", () => updateState({ gesture: [], selectedObject: -1, highlightedObjects: [] })],
    ["Delete", "Delete the selected objects", () => changeSelection("delete")],
    ["?", "This list", openShortcutsDialog],
  );
  return shortcuts;
}

export function openShortcutsDialog() {
  /** @type {Record<string, string>} */
  const keyNames = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
  const rows = [
    ...(isPaintingPhases() ? [["1 to 9", "Choose a phase"]] : []),
    ...(state.roles.length ? [["1 to 9", "Choose a role to teach"]] : []),
    ...listShortcuts().map(([key, text]) => [keyNames[key] ?? (key.length > 1 ? key : key.toUpperCase()), text]),
    ["Ctrl+Z", "Undo"],
    ["Ctrl+Y", "Redo"],
    ["Scroll", "Zoom"],
    ["Space or right button", "Drag the image"],
    ["Shift", "Keep a line level or upright"],
  ];
  const list = rows.map(([keys, text]) => h("div", { class: "row spread" }, text, h("kbd", {}, keys)));
  openDialog("Shortcuts", [h("div", { class: "shortcuts" }, list)]).classList.add("wide");
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (target.closest("dialog")) return;
  if (target.matches("input[type=text]")) return void (event.key === "Enter" && target.blur());
  if (state.showsReport || !state.imageKey || (target.matches("input, select") && event.key.startsWith("Arrow")))
    return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  // AltGr, with which many layouts type [ and ], arrives as Ctrl and Alt together.
  const isCommand = event.metaKey || (event.ctrlKey && !event.altKey);
  const phase = isPaintingPhases() && /^[1-9]$/.test(key) && state.project.settings.classes[Number(key) - 1];
  const role = /^[1-9]$/.test(key) && isTeaching() && listShownRoles()[Number(key) - 1];
  let action = listShortcuts().find(([candidate]) => candidate === (key === "=" ? "+" : key))?.[2];
  if (isCommand)
    action = key === "z" || key === "y" ? () => revertStep(key === "y" || event.shiftKey ? "redo" : "undo") : undefined;
  else if (phase) action = () => selectClass(phase.id);
  else if (role) action = () => selectRole(role.name);
  else if (key === " " && document.querySelector("#viewport:hover")) action = () => setSpaceDown(true);
  if (!action) return;
  event.preventDefault();
  action();
}

export function startShortcuts() {
  addEventListener("keydown", handleKeyDown);
  addEventListener("keyup", (event) => event.key === " " && setSpaceDown(false));
  addEventListener("blur", () => setSpaceDown(false));
}
