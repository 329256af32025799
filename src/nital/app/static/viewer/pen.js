// Lines, rings and labels of a constant size on screen. The context is in the image's pixels.

/** @import {Point} from "../types.js" */
import { camera, canvas } from "./camera.js";

/** @typedef {CanvasRenderingContext2D} Context */

export const DARK = "#14181f";
export const CORRECTION = "#ffd600";
export const SELECTION = "#35e0ff";

export const getLabelFont = () => `13px ${getComputedStyle(canvas).fontFamily}`;
/** @param {number} pixels on screen */
export const toImageLength = (pixels) => pixels / camera.zoom;

/** @param {Context} context @param {Point[]} points @param {string} colour @param {number} width */
export function drawLine(context, points, colour, width) {
  context.beginPath();
  context.moveTo(points[0][0] + 0.001, points[0][1]); // a line of no length is not drawn
  points.forEach(([x, y]) => context.lineTo(x, y));
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
}

/** A line that shows on any background. @param {Context} context @param {Point[]} points @param {string} colour @param {number} widthPx */
export function drawOutlinedLine(context, points, colour, widthPx) {
  drawLine(context, points, DARK, toImageLength(widthPx + 2));
  drawLine(context, points, colour, toImageLength(widthPx));
}

/** @param {Context} context @param {Point} point @param {number} radiusPx on screen */
export function drawRing(context, [x, y], radiusPx, colour = "#fff") {
  context.beginPath();
  context.arc(x, y, toImageLength(radiusPx), 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: DARK, lineWidth: toImageLength(5) }).stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth: toImageLength(2.5) }).stroke();
}

/** @param {Context} context @param {string} text @param {Point} centre */
export function drawLabel(context, text, [x, y]) {
  context.save();
  context.translate(x, y);
  context.scale(toImageLength(1), toImageLength(1));
  Object.assign(context, { font: getLabelFont(), textAlign: "center", textBaseline: "middle" });
  const width = context.measureText(text).width + 14;
  context.beginPath();
  context.roundRect(-width / 2, -11, width, 22, 6);
  Object.assign(context, { fillStyle: DARK }).fill();
  Object.assign(context, { fillStyle: "#fff" }).fillText(text, 0, 1);
  context.restore();
}
