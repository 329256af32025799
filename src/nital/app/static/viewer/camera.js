// Which part of the image the viewer shows.

/** @import {Point} from "../types.js" */
import { getElement } from "../dom.js";
import { state, updateState } from "../store.js";

const MAX_ZOOM = 40;
const MARGIN_PX = 14;
const DEBOUNCE_MS = 120;

export const canvas = /** @type {HTMLCanvasElement} */ (getElement("canvas"));

/** `x` and `y` are the image's point in the middle, and `zoom` is screen pixels per image pixel. */
export const camera = { x: 0, y: 0, zoom: 1, isFitted: true, onMove: () => {} };

let debounceTimer = 0;

export function getFitZoom() {
  const { width = 1, height = 1 } = state.image ?? {};
  return Math.max(
    1e-4,
    Math.min((canvas.clientWidth - 2 * MARGIN_PX) / width, (canvas.clientHeight - 2 * MARGIN_PX) / height, 8),
  );
}

/** @param {number} x @param {number} y @param {number} zoom */
export function moveTo(x, y, zoom) {
  [camera.x, camera.y] = clampToImage([x, y]);
  Object.assign(camera, { zoom, isFitted: false });
  camera.onMove();
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => updateState({ centre: [camera.x, camera.y], zoom: camera.zoom }), DEBOUNCE_MS);
}

export function fitImage() {
  if (!state.image) return;
  moveTo(state.image.width / 2, state.image.height / 2, getFitZoom());
  camera.isFitted = true;
  updateState({ centre: [camera.x, camera.y], zoom: camera.zoom });
}

/** @param {number} factor @param {Point} [fixed] the image's point that stays where it is on screen */
export function zoomBy(factor, [x, y] = [camera.x, camera.y]) {
  const zoom = Math.min(MAX_ZOOM, Math.max(getFitZoom() / 2, camera.zoom * factor));
  const ratio = camera.zoom / zoom;
  moveTo(x + (camera.x - x) * ratio, y + (camera.y - y) * ratio, zoom);
}

/** @param {Point} point on the canvas @returns {Point} */
export function toImage([x, y]) {
  return [
    camera.x + (x - canvas.clientWidth / 2) / camera.zoom,
    camera.y + (y - canvas.clientHeight / 2) / camera.zoom,
  ];
}

/** @param {Point} point @returns {Point} the nearest point of the image */
export function clampToImage([x, y]) {
  const { width = 1, height = 1 } = state.image ?? {};
  return [Math.min(Math.max(x, 0), width - 0.001), Math.min(Math.max(y, 0), height - 0.001)];
}

/** Make a context draw in the image's pixels. @param {CanvasRenderingContext2D} context */
export function applyImageTransform(context) {
  const scale = camera.zoom * devicePixelRatio;
  const [left, top] = toImage([0, 0]);
  context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
}
