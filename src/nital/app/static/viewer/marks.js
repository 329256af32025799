// What a person has drawn, and is drawing. The context is in the image's pixels.

/** @import {Edit, Point} from "../types.js" */
import { formatLength } from "../format.js";
import { getCurrentEdits, isLabelling, isPartialView, isUnmeasured, state } from "../store.js";
import { getCurrentRole, TEACH } from "../roles.js";
import { toArea, toBoxCorners, getCurrentTool } from "../tools.js";
import { drawAnnotations, drawClicks } from "./annotations.js";
import { canvas, applyImageTransform } from "./camera.js";
import { CORRECTION, DARK, drawLabel, drawLine, drawOutlinedLine, drawRing, SELECTION, toImageLength } from "./pen.js";

/** @typedef {CanvasRenderingContext2D} Context */

const layer = /** @type {Context} */ (document.createElement("canvas").getContext("2d"));

/** @param {Point[]} points @returns {Point[]} */
const toPixelCentres = (points) => points.map(([x, y]) => [x + 0.5, y + 0.5]);

/** @param {Context} context */
export function drawMarks(context) {
  context.lineCap = context.lineJoin = "round";
  if (state.showsOverlay) {
    const edits = getCurrentEdits();
    if (state.analysis === "phases") drawStrokes(context, edits);
    edits.forEach((edit) => drawEdit(context, edit));
    drawAnnotations(context);
    for (const [kind, point] of state.view?.examples ?? []) drawClick(context, point, kind);
    state.view?.hints.forEach((point) => drawRing(context, point, state.analysis === "grade" ? 11 : 20));
  }
  if (state.objects) drawSelection(context, state.objects.centres);
  if (state.view && isPartialView()) {
    const [x, y, width, height] = state.view.window;
    const box = toBoxCorners([
      [x, y],
      [x + width, y + height],
    ]);
    drawOutlinedLine(context, [...box, box[0]], "#fff", 1);
  }
  if (state.gesture.length) drawGesture(context, state.gesture);
}

/** @param {Context} context @param {Edit} edit */
function drawEdit(context, edit) {
  const { kind, points } = edit;
  if (kind === "exclusion") return drawArea(context, points);
  // The view has the saved clicks that count.
  if ((kind === "good" || kind === "bad") && !state.image?.edits.includes(edit)) drawClick(context, points[0], kind);
  const tool = state.toolSpecs.find(({ name }) => name === kind);
  if (kind === "region") return drawRegion(context, toPixelCentres(points));
  if (kind === TEACH) return drawRoleMark(context, toPixelCentres(points), edit.value);
  // The overlay has the readings that count, so a line that was deleted again leaves no mark.
  const isInOverlay = !tool?.needs_result && !isUnmeasured(edit);
  if (!tool || tool.has_radius || isInOverlay || state.view?.count) return;
  if (tool.gesture === "points") return drawClicks(context, kind, toPixelCentres(points));
  for (const path of tool.gesture === "click" ? points.map((point) => [point]) : [points])
    drawCorrection(context, toPixelCentres(path), tool.gesture);
}

/** @param {Context} context @param {Point[]} points */
function drawRegion(context, points) {
  drawOutlinedLine(context, [...points, points[0]], SELECTION, 1.5);
}

/** @param {Context} context @param {Point[]} points @param {string | null | undefined} name of a role */
function drawRoleMark(context, points, name) {
  const widthPx = points.length > 1 ? 4 : 9;
  drawOutlinedLine(context, points, "#fff", widthPx + 3);
  drawLine(context, points, state.roles.find((role) => role.name === name)?.colour ?? DARK, toImageLength(widthPx));
}

/** @param {Context} context @param {Point[]} points @param {string} gesture */
function drawCorrection(context, points, gesture) {
  if (gesture === "outline") drawOutlinedLine(context, [...points, points[0]], CORRECTION, 1.5);
  else drawLink(context, points, CORRECTION);
}

/** @param {Context} context @param {Point[]} centres */
function drawSelection(context, centres) {
  const radius = toImageLength(4);
  context.beginPath();
  for (const [x, y] of state.highlightedObjects.flatMap((row) => centres.slice(row, row + 1))) {
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
  }
  Object.assign(context, { strokeStyle: DARK, lineWidth: toImageLength(3), fillStyle: SELECTION }).stroke();
  context.fill();
  if (state.showsObjects && centres[state.selectedObject])
    drawRing(context, centres[state.selectedObject], 16, SELECTION);
}

/** Rims first, then paint, each on a layer of its own so that the eraser takes only paint away. @param {Context} context @param {Edit[]} edits */
function drawStrokes(context, edits) {
  const strokes = edits.filter(({ kind }) => kind === (isLabelling() ? "label" : "correction"));
  const unfinished = state.gesture.length > 0 && getCurrentTool().toEdit?.(state.gesture);
  if (unfinished && unfinished.phase !== undefined) strokes.push(unfinished);
  if (!strokes.length) return;
  const colourOf = new Map(state.project.settings.classes.map(({ id, colour }) => [id, colour]));
  if (layer.canvas.width !== canvas.width || layer.canvas.height !== canvas.height) {
    Object.assign(layer.canvas, { width: canvas.width, height: canvas.height });
  }
  for (const isRim of [true, false]) {
    layer.reset();
    applyImageTransform(layer);
    layer.lineCap = layer.lineJoin = "round";
    for (const { points, phase = 0, radius_px: radius = 0 } of strokes) {
      const colour = colourOf.get(phase);
      if (phase && !colour) continue;
      layer.globalCompositeOperation = colour ? "source-over" : "destination-out";
      const width = Math.max(2 * radius + 1, toImageLength(radius ? 2 : 7)) + (colour && isRim ? toImageLength(3) : 0);
      drawLine(layer, toPixelCentres(points), isRim ? (state.isCorrecting ? DARK : "#fff") : (colour ?? DARK), width);
    }
    context.save();
    context.resetTransform();
    context.drawImage(layer.canvas, 0, 0);
    context.restore();
  }
}

/** @param {Context} context @param {Point[]} points */
function drawArea(context, points) {
  const outline = toPixelCentres([...points, points[0]]);
  drawLine(context, outline, DARK, toImageLength(1.5));
  context.fillStyle = `${state.project.constants.colours.excluded}70`;
  context.fill("evenodd");
  context.setLineDash([toImageLength(4), toImageLength(6)]);
  drawLine(context, outline, "#fff", toImageLength(1.5));
  context.setLineDash([]);
}

/** @param {Context} context @param {Point[]} points @param {string} colour */
function drawLink(context, points, colour) {
  drawOutlinedLine(context, points, colour, 1.5);
  for (const end of [points[0], points[points.length - 1]]) drawOutlinedLine(context, [end], colour, 6);
}

/** A tick or a cross, so that colour is not the only difference. @param {Context} context @param {Point} point @param {string} kind */
function drawClick(context, [x, y], kind) {
  drawLine(context, [[x, y]], "#fff", toImageLength(20));
  drawLine(context, [[x, y]], state.project.constants.colours[kind], toImageLength(17));
  context.save();
  context.translate(x, y);
  context.scale(toImageLength(1), toImageLength(1));
  const symbol = new Path2D(kind === "good" ? "M-4 0L-1 3L4 -3" : "M-3 -3L3 3M-3 3L3 -3");
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 2 }).stroke(symbol);
  context.restore();
}

/** @param {Context} context @param {Point[]} points */
function drawGesture(context, points) {
  const { name, gesture, has_radius: hasRadius } = getCurrentTool();
  if (name === "box" || name === "outline") return drawArea(context, name === "box" ? toBoxCorners(points) : points);
  if (state.isDraggingHandle) return drawLink(context, points, SELECTION);
  if (gesture === "points") return drawClicks(context, name, points);
  if (gesture === "area") return drawRegion(context, toArea(points));
  if (name === TEACH) return drawRoleMark(context, points, getCurrentRole()?.name);
  if (state.toolSpecs.some((tool) => tool.name === name)) {
    if (hasRadius) drawLine(context, points, `${CORRECTION}a0`, 2 * state.radiusPx + 1);
    else drawCorrection(context, points, gesture);
  }
  if (name !== "scale" && name !== "distance") return;
  drawLink(context, points, CORRECTION);
  const [[x, y], [endX, endY] = [x, y]] = points;
  const pixels = Math.hypot(endX - x, endY - y);
  const text = formatLength(pixels, name === "distance" ? (state.image?.pixel_size_um ?? null) : null);
  if (pixels) drawLabel(context, text, [(x + endX) / 2, (y + endY) / 2 - toImageLength(20)]);
}
