// The tools, and what each does with a finished gesture.

/** @import {Edit, Point, Tool, ToolSpec} from "./types.js" */
import { getErrorMessage, request } from "./api.js";
import { createCountingTool, isCountingTool } from "./counting.js";
import { createDrawingTool, getCurrentEntry, HANDLE_TOOLS } from "./drawings.js";
import { showToast } from "./dom.js";
import { addEdit } from "./outbox.js";
import { openScaleDialog } from "./scale.js";
import { getAnalysis, getChosenModel, getCurrentClass, isLabelling, state, updateState } from "./store.js";
import { listGroupTools } from "./panels/selection.js";
import { getCurrentRole, listClicks, TEACH } from "./roles.js";
import { camera } from "./viewer/camera.js";

const MANUAL_ANALYSES = ["dimensions", "weld", "counts"];
const MAX_DIAGONAL_DETOUR = 1.3;
const CLICK_RADIUS_PX = 6;
const TEACH_STROKE_RADIUS_PX = 1;

/** @param {Point[]} points @returns {Point[]} */
function toPixels(points) {
  const pixels = points.map(([x, y]) => /** @type {Point} */ ([Math.floor(x), Math.floor(y)]));
  return pixels.filter((point, index) => String(point) !== String(pixels[index - 1]));
}

/** @param {Point[]} ends @returns {Point[]} */
export function toBoxCorners([[left, top], [right, bottom] = [left, top]]) {
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}

/** A path that goes more or less straight is the diagonal of a box, and any other is an outline. @param {Point[]} path */
export function toArea(path) {
  const getDistance = (/** @type {Point} */ a, /** @type {Point} */ b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const length = path.slice(1).reduce((sum, point, index) => sum + getDistance(point, path[index]), 0);
  const ends = [path[0], path[path.length - 1]];
  return length <= MAX_DIAGONAL_DETOUR * getDistance(ends[0], ends[1]) ? toBoxCorners(ends) : path;
}

/** @param {string} name @param {string} label @param {string} key @returns {Tool} */
function createPhaseTool(name, label, key) {
  /** @param {Point[]} points @returns {Edit} */
  const toEdit = (points) => ({
    kind: isLabelling() ? "label" : "correction",
    analysis: "phases",
    points: toPixels(points),
    radius_px: name === "point" ? 0 : state.radiusPx,
    phase: name === "eraser" ? 0 : getCurrentClass().id,
  });
  return { name, label, key, gesture: name === "point" ? "click" : "stroke", has_radius: name !== "point", toEdit };
}

/** @param {string} name @param {string} label @returns {Tool} */
function createGradeTool(name, label) {
  const toEdit = (/** @type {Point[]} */ points) => ({ kind: name, analysis: "grade", points: toPixels(points) });
  return { name, label, key: name[0], gesture: "click", toEdit };
}

/** @param {Point[]} points @returns {Edit} */
const toExclusion = (points) => ({ kind: "exclusion", analysis: null, points: toPixels(points) });

/** The tools that give a model its examples. @type {Record<string, Tool[]>} */
const TRAINING_TOOLS = {
  phases: [
    createPhaseTool("brush", "Brush", "b"),
    createPhaseTool("point", "Point", "p"),
    createPhaseTool("eraser", "Eraser", "e"),
  ],
  grade: [createGradeTool("good", "Good"), createGradeTool("bad", "Bad")],
};

/** @type {Tool} */
const INSPECT_TOOL = {
  name: "inspect",
  label: "Inspect",
  key: "i",
  gesture: "click",
  hint: "Click an object to find it in the table.",
  finish: ([point]) => inspectObject(point),
};

/** @type {Tool} */
const SELECT_TOOL = {
  name: "select",
  label: "Select",
  key: "v",
  gesture: "area",
  hint: "Drag across or around objects to change them together. Shift adds to the selection.",
  finish: selectObjects,
};

/** @type {Tool} */
const INCLUSION_TOOL = {
  name: "inclusion",
  label: "Not mount",
  key: "j",
  gesture: "click",
  hint: "Click a hatched area that is specimen, and it will count.",
  toEdit: (points) => ({ kind: "inclusion", analysis: null, points: toPixels(points) }),
};

/** @type {Tool[]} */
export const COMMON_TOOLS = [
  { name: "move", label: "Move", key: "h", gesture: "pan" },
  INSPECT_TOOL,
  SELECT_TOOL,
  {
    name: "scale",
    label: "Scale",
    key: "k",
    gesture: "line",
    hint: "Click both ends of the scale bar. Scroll to zoom in first.",
    finish: (ends) => openScaleDialog(ends),
  },
  {
    name: "distance",
    label: "Measure",
    key: "d",
    gesture: "line",
    hint: "Click two points to measure between them.",
    finish: (gesture) => updateState({ gesture }),
  },
  {
    name: "box",
    label: "Exclude box",
    key: "x",
    gesture: "line",
    hint: "Drag a box over what should not count.",
    minPoints: 4,
    toEdit: (ends) => toExclusion(toBoxCorners(ends)),
  },
  {
    name: "outline",
    label: "Exclude shape",
    key: "l",
    gesture: "outline",
    hint: "Draw around what should not count.",
    minPoints: 3,
    toEdit: toExclusion,
  },
  {
    name: "region",
    label: "Region",
    key: "w",
    gesture: "area",
    hint: "Drag across a box, or around a shape. This analysis then measures only within it.",
    minPoints: 3,
    toEdit: (path) => ({
      kind: "region",
      analysis: getAnalysis().edit_sources.at(-1) ?? null,
      points: toPixels(toArea(path)),
    }),
  },
  INCLUSION_TOOL,
];
const RESERVED_KEYS = [..."cunotf", ...COMMON_TOOLS.map(({ key }) => key)];

/** @param {Point} point */
async function inspectObject(point) {
  const [x, y] = toPixels([point])[0];
  try {
    const row = await request(`images/${state.imageKey}/objects/${state.analysis}/row?x=${x}&y=${y}`);
    updateState({ showsObjects: true, selectedObject: row ?? -1 });
  } catch (error) {
    showToast(getErrorMessage(error));
  }
}

/** @param {Point[]} path @param {{shiftKey: boolean}} keys */
function selectObjects(path, { shiftKey: extendsSelection }) {
  const area = new Path2D(`M${toArea(path).join("L")}Z`);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));
  const rows = (state.objects?.centres ?? []).flatMap(([x, y], row) =>
    context.isPointInPath(area, x, y) ? [row] : [],
  );
  updateState({ highlightedObjects: [...new Set([...(extendsSelection ? state.highlightedObjects : []), ...rows])] });
}

/** A click on an earlier one is sent at that one's pixel, which takes it back. @param {ToolSpec} spec @returns {Tool} */
function createTeachTool(spec) {
  /** @param {Point[]} path @returns {Edit} */
  function toEdit(path) {
    const [[x, y], ...rest] = toPixels(path);
    const edit = { kind: TEACH, analysis: spec.analysis, value: getCurrentRole()?.name };
    if (rest.length) return { ...edit, points: toPixels(path), radius_px: TEACH_STROKE_RADIUS_PX };
    const isNear = (/** @type {Edit} */ { points }) =>
      points.length === 1 && Math.hypot(points[0][0] - x, points[0][1] - y) * camera.zoom <= CLICK_RADIUS_PX;
    const earlier = listClicks().find(isNear);
    return { ...edit, points: earlier?.points ?? [[x, y]], value: (!state.role && earlier?.value) || edit.value };
  }
  return { name: TEACH, label: spec.label, key: "e", gesture: "dab", toEdit };
}

/** The chosen one of a tool's choices. @param {Tool | ToolSpec} tool */
export function getToolValue({ choices = [] }) {
  return choices.find((choice) => choice === state.toolValue) ?? (isCount(choices) ? null : (choices[0] ?? null));
}

/** A count, such as of dendrite arms, is made by nital unless one is chosen. @param {string[]} choices */
export const isCount = (choices) => choices.every((choice) => /^\d+$/.test(choice));

/** A tool that the analysis's definition declares. @param {ToolSpec} spec @param {string} key @returns {Tool} */
function createCorrectionTool(spec, key) {
  const { name, analysis, gesture, has_radius: hasRadius } = spec;
  /** @param {Point[]} points @returns {Edit} */
  const toEdit = (points) => ({
    kind: name,
    analysis,
    points: toPixels(points),
    radius_px: hasRadius ? state.radiusPx : 0,
    value: getToolValue(spec),
  });
  const minPoints = gesture === "outline" ? 3 : gesture === "click" || hasRadius ? 1 : 2;
  return { ...spec, key, minPoints, toEdit };
}

/** @returns {Tool[]} the open analysis's own tools, then the common ones */
export function getAvailableTools() {
  const tools = getChosenModel(state.analysis) ? [] : [...(TRAINING_TOOLS[state.analysis] ?? [])];
  for (const spec of state.toolSpecs.filter(({ name }) => !HANDLE_TOOLS.includes(name))) {
    const used = [...RESERVED_KEYS, ...tools.map(({ key }) => key)];
    const key = [...spec.label.toLowerCase()].find((letter) => /[a-z]/.test(letter) && !used.includes(letter));
    if (spec.name === TEACH) tools.push(createTeachTool(spec));
    else if (isCountingTool(spec)) tools.push(createCountingTool(spec));
    else if (spec.gesture === "points") tools.push(createDrawingTool(spec, key ?? "", () => getToolValue(spec)));
    else tools.push(createCorrectionTool(spec, key ?? ""));
  }
  const hasObjects = !!state.view?.has_objects;
  const hidden = [
    !hasObjects && INSPECT_TOOL,
    ...(state.analysis === "dimensions" ? COMMON_TOOLS.filter(({ name }) => !["move", "scale"].includes(name)) : []),
    !(hasObjects && listGroupTools().length) && SELECT_TOOL,
    !getAnalysis().excludes_mount && INCLUSION_TOOL,
  ];
  return [...tools, ...COMMON_TOOLS.filter((tool) => !hidden.includes(tool))];
}

/** By default a tool that edits is chosen only where the analysis cannot start without edits. */
export function getCurrentTool() {
  const tools = getAvailableTools();
  const isTrained = state.analysis in TRAINING_TOOLS && !getChosenModel(state.analysis);
  const chosen = tools.find(({ name }) => name === (state.tool || getCurrentEntry()?.kind));
  return chosen ?? (isTrained || MANUAL_ANALYSES.includes(state.analysis) ? tools[0] : COMMON_TOOLS[0]);
}

/** Where nothing was segmented, there is nothing to correct. @param {Tool | ToolSpec} tool */
export const isUsable = (tool) => !(tool.needs_result && state.view?.is_refused);

export const isTeaching = () => getCurrentTool().name === TEACH;

/** @param {Point[]} points @param {{shiftKey: boolean, altKey: boolean}} keys */
export function finishGesture(points, keys) {
  const { toEdit, finish, minPoints = 1 } = getCurrentTool();
  const edit = toEdit?.(points);
  if (edit && edit.points.length >= minPoints) addEdit(edit);
  finish?.(points, keys);
}
