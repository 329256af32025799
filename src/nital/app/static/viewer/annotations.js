// Drawings and the marks of a count, at a constant size on screen. The context is in the image's pixels.

/** @import {Point} from "../types.js" */
import { listMarks } from "../counting.js";
import { traceClicks } from "../panels/drawings.js";
import { state } from "../store.js";
import { camera, getFitZoom } from "./camera.js";
import { CORRECTION, DARK, drawLabel, drawLine, drawOutlinedLine, drawRing, SELECTION, toImageLength } from "./pen.js";

/** @param {CanvasRenderingContext2D} context */
export function drawAnnotations(context) {
  const { annotations = [], count } = state.view ?? {};
  for (const { paths, guides, colour } of annotations) {
    guides.forEach((path) => drawOutlinedLine(context, path, colour, 0.8));
    if (!count) paths.forEach((path) => drawOutlinedLine(context, path, colour, path.length > 1 ? 1.6 : 4));
  }
  for (const { handles } of annotations) handles.forEach((point) => drawOutlinedLine(context, [point], "#fff", 5));
  // A label keeps the distance on screen that it has when the whole image is shown.
  const share = Math.min(1, getFitZoom() / camera.zoom);
  const labels = annotations
    .filter(({ label }) => label)
    .map(({ label, anchor, label_centre: centre }) => ({
      label,
      anchor,
      centre: /** @type {Point} */ (anchor.map((value, axis) => value + share * (centre[axis] - value))),
    }));
  for (const { anchor, centre } of labels) drawLine(context, [anchor, centre], "#fff", toImageLength(1));
  for (const { label, centre } of labels) drawLabel(context, label, centre);
  listMarks().forEach(({ point: [x, y], score, is_checked: isChecked }, index) => {
    const centre = /** @type {Point} */ ([x + 0.5, y + 0.5]);
    const colour = count?.colours[String(score)] ?? "#fff";
    // The current mark is open, so that what lies under it can be seen.
    if (index !== state.markIndex) return drawOutlinedLine(context, [centre], colour, isChecked ? 8 : 4);
    drawRing(context, centre, 15, colour);
    drawRing(context, centre, 20, SELECTION);
    const [near, far] = [4, 12].map(toImageLength);
    for (const [dx, dy] of [
      [1, 0],
      [-1, 0],
      [0, 1],
      [0, -1],
    ])
      drawOutlinedLine(
        context,
        [near, far].map((length) => [centre[0] + dx * length, centre[1] + dy * length]),
        colour,
        1,
      );
  });
}

/** A drawing that has not been measured yet. @param {CanvasRenderingContext2D} context @param {string} kind @param {Point[]} points */
export function drawClicks(context, kind, points) {
  const path = new Path2D(traceClicks(kind, points));
  Object.assign(context, { strokeStyle: DARK, lineWidth: toImageLength(3.5) }).stroke(path);
  Object.assign(context, { strokeStyle: CORRECTION, lineWidth: toImageLength(1.5) }).stroke(path);
  points.forEach((point) => drawOutlinedLine(context, [point], CORRECTION, 5));
}
