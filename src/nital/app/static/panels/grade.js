// The section for clicking good and bad grains.

/** @import {Section} from "./sections.js" */
import { createHint, h } from "../dom.js";
import { formatCount } from "../format.js";
import { selectTool, state } from "../store.js";
import { getCurrentTool } from "../tools.js";
import { camera, moveTo } from "../viewer/camera.js";
import { createHeading, createSwatch } from "./sections.js";

const MIN_HINT_ZOOM = 2;

/** Centre a ringed grain; the next one, if one is centred already. */
export function showLeastCertain() {
  const hints = state.view?.hints ?? [];
  const next = hints[(hints.findIndex(([x, y]) => x === camera.x && y === camera.y) + 1) % hints.length];
  if (next) moveTo(...next, Math.max(camera.zoom, MIN_HINT_ZOOM));
}

/** @returns {Section} */
export function getExamplesSection() {
  const countsByImage = state.view?.example_counts && Object.values(state.view.example_counts);
  const counts = [0, 1].map((index) => countsByImage?.reduce((sum, pair) => sum + pair[index], 0));
  const hasHints = !!state.view?.hints.length;
  const toolName = getCurrentTool().name;
  /** @param {string} kind @param {number} index */
  const createButton = (kind, index) =>
    h(
      "button",
      { class: "quiet", "aria-pressed": toolName === kind, onclick: () => selectTool(kind) },
      createSwatch(state.project.constants.colours[kind]),
      h(
        "span",
        { class: "row grow" },
        counts[index] == null ? `${kind} grains` : formatCount(counts[index], `${kind} grain`),
      ),
      h("kbd", {}, kind[0].toUpperCase()),
    );
  return [
    [counts, toolName, hasHints],
    () => [
      createHeading("Examples in all images"),
      h("div", { id: "examples", class: "classes" }, ["good", "bad"].map(createButton)),
      createHint(
        hasHints
          ? "Click the ringed grains next: they are least certain."
          : "Click at least ten of each, in several images. A second click takes one back.",
      ),
      hasHints && h("button", { title: "N", onclick: showLeastCertain }, "Go to the least certain"),
    ],
  ];
}
