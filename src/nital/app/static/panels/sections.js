// Sections and elements that every analysis's panel shares.

/** @import {Child} from "../dom.js" */
import { sendChange } from "../changes.js";
import { createHint, createLink, h } from "../dom.js";
import { formatCount } from "../format.js";
import { TEACH } from "../roles.js";
import { getAnalysis, getCurrentEdits, isPartialView, state } from "../store.js";
import { isTaskActive } from "../sync.js";

/** The values that a section depends on, and the function that builds it. @typedef {[unknown, () => Child[]]} Section */

/** @param {string} title @param {Child[]} controls */
export const createHeading = (title, ...controls) => h("div", { class: "row" }, h("h2", { title }, title), controls);
/** @param {string} colour */
export const createSwatch = (colour) => h("span", { class: "swatch", style: { background: colour } });
/** @param {string | null} colour @param {string} text */
export const createLegendItem = (colour, text) =>
  h("span", { class: "row" }, !!colour && createSwatch(colour), h("span", { class: "grow" }, text));
/** @param {string} text */
export const createBusyNote = (text) => h("p", { class: "row small" }, h("span", { class: "spinner" }), text);

/** @type {Set<string>} */
const expanded = new Set();

/** A disclosure that stays open when it is rebuilt. @param {string} id @param {string} summary @param {(Child | Child[])[]} content */
export function createDetails(id, summary, ...content) {
  const body = h("div", { class: "stack" }, ...content);
  const details = h("details", { open: expanded.has(id) }, h("summary", {}, summary), body);
  details.ontoggle = () => (details.open ? expanded.add(id) : expanded.delete(id));
  return details;
}

/** @returns {Section} */
export function getScoreSection() {
  const task = state.status.training[state.analysis];
  const { score, source = "none" } = state.view ?? {};
  const count = task?.total ? ` ${task.done}/${task.total}` : "";
  const step = task?.state === "running" ? `${task.step}${count}…` : "Training when you pause…";
  const progress = source === "preview" && !task?.error && (isTaskActive(task) ? step : "Training…");
  /** @param {Record<string, number | null>} scores */
  const formatScores = (scores) =>
    Object.entries(scores)
      .map(([name, value]) => `${name} ${value?.toFixed(2) ?? "–"}`)
      .join(", ");
  return [
    [score, progress, source],
    () =>
      source === "none"
        ? []
        : [
            createHeading("Score on held-out labels"),
            score &&
              h(
                "div",
                { id: "score", class: score.is_current ? "" : "stale" },
                formatScores(score.figures),
                Object.keys(score.by_class).length > 0 && createHint(`IoU of ${formatScores(score.by_class)}`),
              ),
            !score && source === "final" && createHint("Add more examples of each kind, so that some can be held out."),
            !!progress && createBusyNote(progress),
          ],
  ];
}

/** @returns {Section} */
export function getNotesSection() {
  const notes = [...(state.view?.notes ?? [])];
  if (isPartialView())
    notes.unshift("This image is large, so live figures cover the outlined part. A run measures all of it.");
  const error = state.view?.source === "preview" && state.status.training[state.analysis]?.error;
  const createNote = (/** @type {string} */ note) => h("p", { class: "note" }, note);
  return [
    [notes, error],
    () => [
      !!error && h("p", { class: "note error" }, `Training failed. ${error}`),
      ...notes.slice(0, 1).map(createNote),
      notes.length > 1 &&
        createDetails("notes", formatCount(notes.length - 1, "more note"), notes.slice(1).map(createNote)),
    ],
  ];
}

/** @returns {Section} */
export function getEditsSection() {
  const edits = getCurrentEdits();
  const groups = [
    { noun: "label", kinds: ["label"] },
    { noun: "click", kinds: ["good", "bad", TEACH] },
    {
      noun: state.view?.count || state.analysis === "dimensions" ? "edit" : "correction",
      kinds: ["correction", ...state.toolSpecs.map(({ name }) => name).filter((name) => name !== TEACH)],
    },
    { noun: "region", kinds: ["region"] },
    { noun: "restored area", kinds: ["inclusion"] },
    { noun: "excluded area", kinds: ["exclusion"] },
  ]
    .map((group) => ({ ...group, count: edits.filter(({ kind }) => group.kinds.includes(kind)).length }))
    .filter(({ count }) => count);
  /** @param {string[]} kinds */
  const clearEdits = (kinds) => sendChange(`images/${state.imageKey}/clear`, { analysis: state.analysis, kinds });
  return [
    groups,
    () => [
      groups.length > 0 && createHeading("Your edits on this image"),
      ...groups.map(({ noun, kinds, count }) =>
        h(
          "div",
          { class: "row spread" },
          formatCount(count, noun),
          createLink("Clear", () => clearEdits(kinds), { "aria-label": `Clear every ${noun}` }),
        ),
      ),
    ],
  ];
}

/** Such as to keep unetched fields out of the grain size. @returns {Section} */
export function getSkipSection() {
  const { images } = state.project;
  const image = images.find(({ key }) => key === state.imageKey);
  const isSkipped = !!image?.skipped_analyses.includes(state.analysis);
  const members = images.filter(({ specimen }) => specimen === image?.specimen).map(({ key }) => key);
  /** @param {string} text @param {string[]} keys */
  const createAction = (text, keys) =>
    createLink(text, () => sendChange(`skipped/${state.analysis}`, { keys, is_skipped: !isSkipped }));
  return [
    [state.imageKey, isSkipped, members, images.length],
    () => [
      (images.length > 1 || isSkipped) &&
        h(
          "div",
          { class: "row wrap small" },
          isSkipped ? "Left out. Count again:" : `Leave out of ${getAnalysis().title}:`,
          createAction("this image", [state.imageKey]),
          members.length > 1 && members.length < images.length && createAction("its specimen", members),
        ),
    ],
  ];
}

/** @returns {Section} */
export function getCommandSection() {
  const command = state.view?.command?.join(" ");
  const hint = createHint("In the project’s folder:");
  return [
    [command],
    () => [!!command && createDetails("command", "Train on the command line", hint, h("code", {}, command))],
  ];
}
