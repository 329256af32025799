// Going through the marks of a manual count, by keyboard or by clicks.

/** @import {CountMark, Point, Tool, ToolSpec} from "./types.js" */
/** @import {Section} from "./panels/sections.js" */
import { createHint, h } from "./dom.js";
import { addEdit } from "./outbox.js";
import { createHeading, createSwatch } from "./panels/sections.js";
import { getCurrentEdits, state, updateState } from "./store.js";
import { camera, moveTo } from "./viewer/camera.js";

const KEEP = "keep";
const CLICK_RADIUS_PX = 8;
const MIN_MARK_ZOOM = 1.5;
/** By score, its key and its meaning on a grid and on lines. @type {Record<string, string[]>} */
const SCORES = {
  1: ["1", "In the phase", "Crossing or tangent"],
  1.5: ["3", "", "Triple point on a line"],
  2: ["2", "", "Triple point on a circle"],
  0.5: ["5", "On its boundary", "End, or edge of a phase"],
  0: ["0", "Outside", "No boundary"],
};

const getSpec = () => state.toolSpecs.find(({ choices }) => choices.includes(KEEP));
/** @param {ToolSpec} spec */
export const isCountingTool = (spec) => spec === getSpec();
const listScores = () => getSpec()?.choices.filter((choice) => choice !== KEEP) ?? [];

/** With the scores that the view does not have yet, so that the keyboard never waits. @returns {CountMark[]} */
export function listMarks() {
  const marks = new Map(state.view?.count?.marks.map((mark) => [String(mark.point), mark]));
  for (const { kind, points, value } of getCurrentEdits()) {
    for (const key of kind === getSpec()?.name ? points.map(String) : []) {
      const mark = marks.get(key);
      const score = value === KEEP ? (mark?.score ?? null) : Number(value);
      if (mark) marks.set(key, { ...mark, score, is_checked: score !== null });
    }
  }
  return [...marks.values()];
}

/** @param {Point[]} points @param {string} value */
function addScore(points, value) {
  const spec = getSpec();
  if (spec && points.length) addEdit({ kind: spec.name, analysis: spec.analysis, points, value });
}

/** @param {number} index */
function selectMark(index) {
  const marks = listMarks();
  const markIndex = Math.max(0, Math.min(index, marks.length - 1));
  updateState({ markIndex, showsOverlay: true });
  if (marks[markIndex]) moveTo(...marks[markIndex].point, Math.max(camera.zoom, MIN_MARK_ZOOM));
}

/** The first key only shows the first mark that is not checked yet. @param {string} value */
function scoreCurrentMark(value) {
  const marks = listMarks();
  const mark = marks[state.markIndex];
  if (!mark) return selectMark(marks.findIndex((one) => !one.is_checked));
  if (value === KEEP && mark.score === null) return;
  addScore([mark.point], value);
  selectMark(state.markIndex + 1);
}

/** @returns {[string, string, () => void][]} */
export function listCountShortcuts() {
  if (!state.view?.count) return [];
  /** @type {[string, string, () => void][]} */
  const scores = listScores().map((score) => [SCORES[score][0], `Score ${score}`, () => scoreCurrentMark(score)]);
  return [
    ...scores,
    ["Enter", "Keep the score", () => scoreCurrentMark(KEEP)],
    ["ArrowDown", "Next mark", () => selectMark(state.markIndex + 1)],
    ["ArrowUp", "Previous mark", () => selectMark(state.markIndex - 1)],
  ];
}

/** A click on a mark gives it the next score, and one on a line adds a mark. @param {ToolSpec} spec @returns {Tool} */
export function createCountingTool(spec) {
  /** @param {Point[]} points */
  function finish([[x, y]]) {
    const [marks, scores] = [listMarks(), listScores()];
    const distances = marks.map(({ point }) => Math.hypot(point[0] + 0.5 - x, point[1] + 0.5 - y) * camera.zoom);
    const index = distances.indexOf(Math.min(...distances));
    if (index < 0 || distances[index] > CLICK_RADIUS_PX) {
      if (!state.view?.count?.is_grid) addScore([[Math.floor(x), Math.floor(y)]], "1");
      return updateState({ markIndex: -1 });
    }
    const cycle = [scores[0], ...scores.slice(1).toReversed()];
    addScore([marks[index].point], cycle[(cycle.indexOf(String(marks[index].score)) + 1) % cycle.length]);
    updateState({ markIndex: index });
  }
  return { name: spec.name, label: spec.label, key: "c", gesture: "click", hint: spec.hint, finish };
}

/** @returns {Section} */
export function getCountSection() {
  const count = state.view?.count;
  if (!count) return [null, () => []];
  const marks = listMarks();
  const [current, checkedCount] = [marks[state.markIndex], marks.filter((mark) => mark.is_checked).length];
  const canConfirm = !count.is_confirmed && marks.length > 0 && marks.every(({ score }) => score !== null);
  const confirm = () => (
    addScore(
      listMarks().map(({ point }) => point),
      KEEP,
    ),
    updateState({ markIndex: -1 })
  );
  /** @param {string} score */
  const createButton = (score) =>
    h(
      "button",
      {
        class: "quiet",
        "aria-pressed": String(current?.score) === score,
        disabled: !current,
        onclick: () => scoreCurrentMark(score),
      },
      createSwatch(count.colours[score]),
      h("span", { class: "row grow" }, SCORES[score][count.is_grid ? 1 : 2], h("span", { class: "small" }, score)),
      h("kbd", {}, SCORES[score][0]),
    );
  const noun = count.is_grid ? "Point" : "Mark";
  return [
    [current, state.markIndex, checkedCount, marks.length, canConfirm, count.is_grid],
    () => [
      createHeading(
        current ? `${noun} ${state.markIndex + 1} of ${marks.length}` : "Count",
        h("span", { id: "checked", class: "small" }, `${checkedCount} of ${marks.length} checked`),
      ),
      h("div", { class: "classes" }, listScores().map(createButton)),
      h(
        "div",
        { class: "row" },
        marks.length > 0 &&
          h(
            "button",
            { class: "grow", onclick: () => scoreCurrentMark(KEEP) },
            current ? "Keep" : "Go through",
            h("kbd", {}, "Enter"),
          ),
        canConfirm &&
          h("button", { class: "grow", onclick: confirm }, checkedCount < marks.length ? "Accept the rest" : "Finish"),
      ),
      createHint("Each key goes on to the next; ↑ and ↓ move without a score."),
    ],
  ];
}
