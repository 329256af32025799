// The tools, and what each does with a finished gesture.

/** @import {Edit, Point, Tool, ToolSpec} from "./types.js" */
import { getErrorMessage, request } from "./api.js";
import { showToast } from "./dom.js";
import { addEdit } from "./outbox.js";
import { openScaleDialog } from "./scale.js";
import { getChosenModel, getCurrentClass, isLabelling, state, updateState } from "./store.js";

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

/** @type {Tool[]} */
export const COMMON_TOOLS = [
  { name: "move", label: "Move", key: "h", gesture: "pan" },
  INSPECT_TOOL,
  {
    name: "scale",
    label: "Scale",
    key: "k",
    gesture: "line",
    hint: "Click both ends of the scale bar. Scroll to zoom in first.",
    finish: openScaleDialog,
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

/** The chosen one of a tool's choices. @param {Tool | ToolSpec} tool */
export function getToolValue({ choices = [] }) {
  return choices.find((choice) => choice === state.toolValue) ?? choices[0] ?? null;
}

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
  for (const spec of state.toolSpecs) {
    const used = [...RESERVED_KEYS, ...tools.map(({ key }) => key)];
    const key = [...spec.label.toLowerCase()].find((letter) => /[a-z]/.test(letter) && !used.includes(letter));
    tools.push(createCorrectionTool(spec, key ?? ""));
  }
  return [...tools, ...COMMON_TOOLS.filter((tool) => tool !== INSPECT_TOOL || state.view?.has_objects)];
}

/** By default a tool that edits is chosen only where the analysis cannot start without edits. */
export function getCurrentTool() {
  const tools = getAvailableTools();
  const isTrained = state.analysis in TRAINING_TOOLS && !getChosenModel(state.analysis);
  return tools.find(({ name }) => name === state.tool) ?? (isTrained ? tools[0] : COMMON_TOOLS[0]);
}

/** @param {Point[]} points */
export function finishGesture(points) {
  const { toEdit, finish, minPoints = 1 } = getCurrentTool();
  const edit = toEdit?.(points);
  if (edit && edit.points.length >= minPoints) addEdit(edit);
  finish?.(points);
}
