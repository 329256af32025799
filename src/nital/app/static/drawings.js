// Making, naming and changing drawings, and the order in which a template leads through them.

/** @import {Annotation, Point, TemplateEntry, Tool, ToolSpec} from "./types.js" */
import { createField, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { addEdit } from "./outbox.js";
import { getCurrentEdits, getSettings, isUnmeasured, state, updateState } from "./store.js";
import { camera } from "./viewer/camera.js";

/** They are used by dragging a handle and in the panel, so they have no button. */
export const HANDLE_TOOLS = ["move-handle", "rename", "erase"];
const SNAP_PX = 5;
const GRAB_PX = 9;

/** @param {Point} point @returns {Point} */
const toPixel = ([x, y]) => [
  Math.max(0, Math.min(Math.floor(x), (state.image?.width ?? 1) - 1)),
  Math.max(0, Math.min(Math.floor(y), (state.image?.height ?? 1) - 1)),
];
/** Alt switches snapping off. @param {boolean} isAltDown */
const getSnapRadius = (isAltDown) => (isAltDown ? 0 : Math.min(200, Math.max(2, Math.round(SNAP_PX / camera.zoom))));

export const listDrawings = () => state.view?.annotations.filter(({ handles }) => handles.length) ?? [];

/** With the drawings that are not measured yet. @param {string} name */
export function isDrawn(name) {
  const edits = getCurrentEdits().filter(isUnmeasured);
  const names = [...listDrawings(), ...edits.filter(({ kind }) => !HANDLE_TOOLS.includes(kind))].map((one) => one.name);
  return names.some((other) => other?.toLowerCase() === name.toLowerCase());
}

/** The entries of a recipe lead the way. Others are names from other images. @param {TemplateEntry} entry */
function isRequired({ name }) {
  const stored = getSettings().options.dimensions?.template ?? [];
  return stored.some((/** @type {TemplateEntry} */ entry) => entry.name === name);
}

/** The one that was chosen, or else the next of a recipe's that this image lacks. @returns {TemplateEntry | undefined} */
export function getCurrentEntry() {
  if (state.tool) return undefined;
  const open = (state.view?.template ?? []).filter(({ name }) => !isDrawn(name));
  const skipped = state.skippedEntries;
  return (
    open.find(({ name }) => name === state.entry) ?? open.find((one) => isRequired(one) && !skipped.includes(one.name))
  );
}

/** @param {string} label of a kind */
function findUnusedName(label) {
  for (let number = 1; ; number++) if (!isDrawn(`${label} ${number}`)) return `${label} ${number}`;
}

/** @param {ToolSpec} spec @param {string} key @param {() => string | null} getValue @returns {Tool} */
export function createDrawingTool(spec, key, getValue) {
  /** @param {Point[]} points @param {{altKey: boolean}} keys */
  function finish(points, { altKey }) {
    const edit = {
      kind: spec.name,
      analysis: spec.analysis,
      points: points.map(toPixel),
      radius_px: getSnapRadius(altKey),
    };
    if (spec.choices.length) return addEdit({ ...edit, value: getValue() });
    if (spec.name === "arrow") return addEdit(edit);
    const name = getCurrentEntry()?.name || state.drawingName || findUnusedName(spec.label);
    if (spec.name !== "text") return addEdit({ ...edit, name });
    const text = h("input", { type: "text", required: true, maxLength: 200 });
    const submit = async () => addEdit({ ...edit, name: text.value.trim() });
    openDialog("Add text", [createField("Text", text)], { label: "Add", submit });
  }
  const snapping = spec.name === "arrow" || spec.name === "text" ? "" : " Points snap to edges unless Alt is held.";
  return { ...spec, key, hint: spec.hint + snapping, finish };
}

/** The handle that a press there would take. @param {Point} point */
export function findHandle([x, y]) {
  const handles = (state.showsOverlay && !state.project.is_read_only ? listDrawings() : []).flatMap((drawing) =>
    drawing.handles.map((point) => ({
      drawing,
      point,
      distance: Math.hypot(point[0] - x, point[1] - y) * camera.zoom,
    })),
  );
  // Where drawings share a point, it belongs to the simplest.
  const getRank = (/** @type {(typeof handles)[number]} */ { distance, drawing }) => distance + drawing.handles.length;
  return handles.filter(({ distance }) => distance <= GRAB_PX).sort((a, b) => getRank(a) - getRank(b))[0];
}

/** @param {Annotation} drawing @param {Point} start @param {Point} end @param {boolean} isAltDown */
export function moveHandle({ name }, start, end, isAltDown) {
  const points = [start, end].map(toPixel);
  addEdit({ kind: "move-handle", analysis: state.analysis, points, name, radius_px: getSnapRadius(isAltDown) });
}

/** @param {"rename" | "erase"} kind @param {Annotation} drawing @param {string} [name] */
export function changeDrawing(kind, drawing, name = drawing.name) {
  const others = listDrawings().flatMap((other) => (other === drawing ? [] : other.handles));
  const isOwn = (/** @type {Point} */ [x, y]) => others.every((other) => Math.hypot(other[0] - x, other[1] - y) > 2);
  addEdit({
    kind,
    analysis: state.analysis,
    points: [toPixel(drawing.handles.find(isOwn) ?? drawing.handles[0])],
    name,
  });
}

/** @param {string} entry a name in the template */
export function selectEntry(entry) {
  updateState({ tool: "", entry, gesture: [] });
}
