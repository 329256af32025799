// The page's state, its selectors, and the navigation that changes it.

/** @import {Analysis, Micrograph, ObjectTable, PendingChange, Point, Project, Range, Role, Specimen, Status, ToolSpec, View} from "./types.js" */

export const state = {
  /** Loaded before anything is rendered. */
  project: /** @type {Project} */ (/** @type {unknown} */ (null)),
  status: /** @type {Status} */ (/** @type {unknown} */ (null)),
  connection: /** @type {"open" | "stopped" | "restarted"} */ ("open"),
  analysis: "phases",
  showsReport: false,
  /** On the report page: a saved recipe's name, or else the ticked analyses. Null ticks the open one. */
  recipe: "",
  reportAnalyses: /** @type {string[] | null} */ (null),
  /** The directories of the runs that are ticked for a comparison. */
  comparedRuns: /** @type {string[]} */ ([]),
  imageKey: "",
  /** Increases whenever the image is unloaded. */
  selectionCount: 0,
  image: /** @type {Micrograph | null} */ (null),
  view: /** @type {View | null} */ (null),
  /** Increases with each view that arrives. */
  viewCount: 0,
  /** How many of the image's edits the view has. */
  measuredEditCount: 0,
  overlay: /** @type {ImageBitmap | null} */ (null),
  /** Why the image, or its view, cannot be shown. */
  viewError: "",
  isUpdating: false,
  specimens: /** @type {Specimen[]} */ ([]),
  objects: /** @type {ObjectTable | null} */ (null),
  showsObjects: false,
  /** Row indices in `objects`: the chosen object, and those that were selected or lie in the chosen histogram bin. */
  selectedObject: -1,
  highlightedObjects: /** @type {number[]} */ ([]),
  /** Changes that are not on disk yet, and why the first cannot be saved. */
  pending: /** @type {PendingChange[]} */ ([]),
  saveError: "",
  dismissedErrors: /** @type {string[]} */ ([]),
  activity: "",
  /** A tool's name; "" is the analysis's first. */
  tool: "",
  /** The tools that the open analysis declares, and the class that they assign. */
  toolSpecs: /** @type {ToolSpec[]} */ ([]),
  toolValue: "",
  /** The open analysis's roles, and the one that was chosen for teaching. */
  roles: /** @type {Role[]} */ ([]),
  role: "",
  /** The name of the next drawings, the chosen entry of the template, and the entries that this image does not show. */
  drawingName: "",
  entry: "",
  skippedEntries: /** @type {string[]} */ ([]),
  isDraggingHandle: false,
  /** The current mark of a count. */
  markIndex: -1,
  /** The id of the phase that is being painted. */
  phase: 0,
  isCorrecting: false,
  radiusPx: 6,
  showsUncertainty: false,
  showsOverlay: true,
  /** By analysis, where it differs from the view's own. */
  opacity: /** @type {Record<string, number>} */ ({}),
  /** The grey values shown as black and white, as fractions of the white level. Null is the image's initial range. */
  range: /** @type {Range | null} */ (null),
  /** The centre of the viewer and its zoom, debounced. */
  centre: /** @type {Point} */ ([0, 0]),
  zoom: 1,
  /** The gesture in progress, or a measured line that stays on screen. */
  gesture: /** @type {Point[]} */ ([]),
};

/** @type {(() => void)[]} */
const listeners = [];
let isScheduled = false;

/** @param {() => void} listener */
export function subscribe(listener) {
  listeners.push(listener);
}

/** @param {Partial<typeof state>} changes */
export function updateState(changes = {}) {
  Object.assign(state, changes);
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    listeners.forEach((listener) => listener());
  });
}

/** @returns {Analysis} */
export function getAnalysis(name = state.analysis) {
  return state.project.analyses.find((analysis) => analysis.name === name) ?? state.project.analyses[0];
}

/** What to do before the open analysis has a model. The view knows which clicks count. */
export const getMissingInput = () => getAnalysis().missing_input ?? state.view?.missing_input ?? null;

/** Whether the figures on screen are older than the last change. */
export const isOutdated = () => state.pending.length > 0 || (state.isUpdating && !!state.view);

/** The image's edits that apply to the open analysis, saved or not. */
export function getCurrentEdits() {
  const unsaved = state.pending.flatMap(({ imageKey, edit }) => (edit && imageKey === state.imageKey ? [edit] : []));
  const sources = getAnalysis().edit_sources;
  return [...(state.image?.edits ?? []), ...unsaved].filter(({ analysis }) => !analysis || sources.includes(analysis));
}

/** Whether the view on screen may not have this edit yet. @param {import("./types.js").Edit} edit */
export function isUnmeasured(edit) {
  const index = state.image?.edits.indexOf(edit) ?? -1;
  return index < 0 || index >= state.measuredEditCount;
}

/** The settings with the patches that are not saved yet. @returns {Project["settings"]} */
export function getSettings() {
  /** @param {any} target @param {any} patch @returns {any} */
  const merge = (target, patch) =>
    patch?.constructor === Object
      ? { ...target, ...Object.fromEntries(Object.keys(patch).map((key) => [key, merge(target?.[key], patch[key])])) }
      : patch;
  return state.pending.reduce((settings, { patch }) => merge(settings, patch ?? {}), state.project.settings);
}

export function getCurrentClass() {
  const { classes } = state.project.settings;
  return classes.find(({ id }) => id === state.phase) ?? classes[0];
}

/** The stored model that replaces the one trained in this project. @param {string} analysis */
export const getChosenModel = (analysis) => state.project.settings.options[analysis]?.model;

/** Whether strokes are training labels, and not corrections. */
export const isLabelling = () => state.analysis === "phases" && !state.isCorrecting && !getChosenModel("phases");

export const getOpacity = () => state.opacity[state.analysis] ?? state.view?.opacity ?? 0.4;

export function isPartialView() {
  const { image, view } = state;
  return !!image && !!view && (view.window[2] < image.width || view.window[3] < image.height);
}

function resetView() {
  updateState({ view: null, overlay: null, viewError: "", gesture: [], role: "" });
  updateState({ entry: "", skippedEntries: [], markIndex: -1 });
  updateState({ objects: null, selectedObject: -1, highlightedObjects: [] });
}

/** @param {string} key */
export function selectImage(key) {
  if (key === state.imageKey) return;
  updateState({ imageKey: key, image: null, selectionCount: state.selectionCount + 1 });
  resetView();
}

/** @param {string} tool */
export function selectTool(tool) {
  updateState({ tool, gesture: [] });
}

/** @param {number} phase a phase's id */
export function selectClass(phase) {
  updateState({ phase });
  if (state.tool !== "point") selectTool("brush");
}

/** @param {string} tab an analysis's name, or "report" */
export function selectTab(tab) {
  if (tab === "report") return updateState({ showsReport: true });
  if (tab !== state.analysis) {
    updateState({ analysis: tab, specimens: [], toolSpecs: [], roles: [], showsObjects: false, reportAnalyses: null });
    resetView();
  }
  // A saved recipe is chosen for one visit to the report page, since the panel may then be changed.
  updateState({ showsReport: false, recipe: "" });
  selectTool("");
}
