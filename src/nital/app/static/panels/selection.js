// The section for changing several selected objects together.

/** @import {Section} from "./sections.js" */
import { createLink, h } from "../dom.js";
import { formatCount } from "../format.js";
import { addEdit } from "../outbox.js";
import { state, updateState } from "../store.js";
import { createHeading } from "./sections.js";

const GROUP_TOOLS = ["delete", "reclassify"];

export const listGroupTools = () => state.toolSpecs.filter(({ name }) => GROUP_TOOLS.includes(name));

/** @param {string} kind @param {string | null} [value] */
export function changeSelection(kind, value = null) {
  const tool = listGroupTools().find(({ name }) => name === kind);
  const points = state.highlightedObjects.flatMap((row) => state.objects?.anchors.slice(row, row + 1) ?? []);
  if (!tool || !points.length) return;
  addEdit({ kind, analysis: tool.analysis, points, value });
  updateState({ highlightedObjects: [], objects: null });
}

/** @returns {Section} */
export function getSelectionSection() {
  const [count, tools] = [state.objects ? state.highlightedObjects.length : 0, listGroupTools()];
  const actions = tools.flatMap(({ name, label, choices }) =>
    (choices.length ? choices : [null]).map((choice) => ({ name, choice, text: choice ? `Make ${choice}` : label })),
  );
  return [
    [count, actions],
    () =>
      count && actions.length
        ? [
            createHeading(
              `${formatCount(count, "object")} selected`,
              createLink("None", () => updateState({ highlightedObjects: [] })),
            ),
            h(
              "div",
              { id: "selection", class: "row wrap" },
              actions.map(({ name, choice, text }) =>
                h("button", { onclick: () => changeSelection(name, choice) }, text),
              ),
            ),
          ]
        : [],
  ];
}
