// The sections for drawings: the template with its sketch, and this image's drawings.

/** @import {Annotation, Point, TemplateEntry} from "../types.js" */
/** @import {Section} from "./sections.js" */
import { createField } from "../dialog.js";
import { createHint, createLink, createTextInput, h } from "../dom.js";
import { changeDrawing, getCurrentEntry, isDrawn, listDrawings, selectEntry } from "../drawings.js";
import { createIcon, createPicture } from "../icons.js";
import { state, updateState } from "../store.js";
import { createDetails, createHeading } from "./sections.js";

/** For an entry that has no sketch of its own, as fractions of the frame. @type {Record<string, number[]>} */
const DEFAULT_SKETCHES = {
  length: [0.25, 0.5, 0.75, 0.5],
  parallels: [0.2, 0.3, 0.8, 0.3, 0.2, 0.7, 0.8, 0.7],
  offset: [0.2, 0.7, 0.8, 0.7, 0.5, 0.3],
  path: [0.2, 0.7, 0.4, 0.35, 0.6, 0.6, 0.8, 0.3],
  angle: [0.75, 0.7, 0.25, 0.7, 0.65, 0.25],
  circle: [0.3, 0.5, 0.5, 0.25, 0.7, 0.5],
  area: [0.25, 0.7, 0.35, 0.3, 0.7, 0.25, 0.75, 0.65],
};

/** An SVG path through a drawing's clicks, before it is measured. @param {string} kind @param {Point[]} points */
export function traceClicks(kind, points) {
  const getDistance = (/** @type {Point} */ a, /** @type {Point} */ b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const [a, b, c] = points;
  const turn = c ? (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]) : 0;
  if (kind === "circle" && turn) {
    const radius = (getDistance(a, b) * getDistance(b, c) * getDistance(c, a)) / Math.abs(2 * turn);
    const isLong = (a[0] - b[0]) * (c[0] - b[0]) + (a[1] - b[1]) * (c[1] - b[1]) > 0;
    return `M${a}A${radius} ${radius} 0 ${+isLong} ${+(turn > 0)} ${c}A${radius} ${radius} 0 ${+!isLong} ${+(turn > 0)} ${a}`;
  }
  if (kind === "offset" && c && getDistance(a, b)) {
    const share = turn / getDistance(a, b) ** 2;
    return `M${a}L${b}M${c}l${share * (b[1] - a[1])} ${share * (a[0] - b[0])}`;
  }
  if (kind === "parallels" && c) return `M${a}L${b}M${points.slice(2).join("L")}`;
  return `M${points.join("L")}${kind === "area" ? "Z" : ""}`;
}

/** The entry's clicks, numbered, over this image's thumbnail. @param {TemplateEntry} entry */
function createSketch({ kind, sketch }) {
  const { width = 4, height = 3 } = state.image ?? {};
  const [right, bottom] = [100, (100 * height) / width];
  const fractions = sketch.length ? sketch.flat() : (DEFAULT_SKETCHES[kind] ?? DEFAULT_SKETCHES.length);
  const points = /** @type {Point[]} */ (
    fractions.flatMap((x, index) => (index % 2 ? [] : [[x * right, fractions[index + 1] * bottom]]))
  );
  const path = traceClicks(kind, points);
  const picture = createPicture(`0 0 ${right} ${bottom}`, [
    ["path", { d: path, stroke: "#14181f", "stroke-width": 2, fill: "none" }],
    ["path", { d: path, stroke: "#ffd600", "stroke-width": 1, fill: "none" }],
    ...points.flatMap(([x, y], index) => [
      /** @type {const} */ (["circle", { cx: x, cy: y, r: 3, fill: "#14181f" }]),
      /** @type {const} */ ([
        "text",
        { x, y: y + 1.5, fill: "#fff", "font-size": 4.2, "text-anchor": "middle" },
        String(index + 1),
      ]),
    ]),
  ]);
  return h("div", { id: "sketch" }, h("img", { alt: "", src: `api/images/${state.imageKey}/thumbnail` }), picture);
}

/** @returns {Section} */
export function getTemplateSection() {
  const [template, current] = [state.view?.template ?? [], getCurrentEntry()];
  const drawn = template.map(({ name }) => isDrawn(name));
  /** @param {TemplateEntry} entry @param {number} index */
  const createButton = ({ name, kind }, index) =>
    h(
      "button",
      {
        class: "quiet",
        disabled: drawn[index],
        "aria-label": `Draw ${name}`,
        "aria-pressed": name === current?.name,
        onclick: () => selectEntry(name),
      },
      h("span", { class: "row grow" }, name, h("span", { class: "small" }, kind)),
      drawn[index] && createIcon("good"),
    );
  const skip = () =>
    updateState({ entry: "", skippedEntries: [...state.skippedEntries, current?.name ?? ""], gesture: [] });
  return [
    [template, drawn, current, state.imageKey],
    () =>
      drawn.every(Boolean)
        ? []
        : [
            createHeading("To draw", current && createLink("Not on this image", skip)),
            h("div", { id: "template", class: "classes" }, template.map(createButton)),
            current && createSketch(current),
            !!current?.hint && createHint(current.hint),
          ],
  ];
}

/** @returns {Section} */
export function getDrawingsSection() {
  const drawings = listDrawings();
  const isNamed = state.toolSpecs.some(({ name }) => name === "rename");
  /** @param {Annotation} drawing @param {number} index */
  const createRow = (drawing, index) =>
    h(
      "div",
      { class: "row" },
      isNamed
        ? createTextInput(drawing.name, (name) => name && changeDrawing("rename", drawing, name), {
            maxLength: 200,
            "aria-label": `Name of drawing ${index + 1}`,
          })
        : h("span", { class: "grow" }, drawing.name),
      h("span", { class: "value" }, drawing.label.replace(drawing.name, "").replace(/^:? /, "")),
      h(
        "button",
        {
          class: "quiet",
          title: "Delete",
          "aria-label": `Delete ${drawing.name}`,
          onclick: () => changeDrawing("erase", drawing),
        },
        createIcon("delete"),
      ),
    );
  function build() {
    const list = h("div", { id: "drawings" }, drawings.map(createRow));
    if (!isNamed)
      return [drawings.length > 0 && createDetails("drawings", "Drag a handle to correct one of these", list)];
    const name = h("input", {
      type: "text",
      maxLength: 200,
      value: state.drawingName,
      placeholder: "numbered, if you type none",
    });
    name.oninput = () => updateState({ drawingName: name.value.trim() });
    return [
      createHeading("Drawings"),
      list,
      createField("Name of the next drawings", name),
      createHint("Drawings of one name are pooled over the specimen. Drag a handle to move it."),
    ];
  }
  return [[drawings, isNamed], build];
}
