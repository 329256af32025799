// Drawing the viewer: micrograph, overlay, marks and a scale bar.

import { formatLength } from "../format.js";
import { getOpacity, subscribe, state } from "../store.js";
import { camera, canvas, fitImage, applyImageTransform } from "./camera.js";
import { drawMarks } from "./marks.js";
import { getLabelFont } from "./pen.js";
import { drawTiles } from "./tiles.js";

const BACKGROUND = "#23272e";
const MIN_UNSMOOTHED_ZOOM = 3;

const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
let isScheduled = false;

export function redraw() {
  if (!isScheduled) requestAnimationFrame(draw);
  isScheduled = true;
}

function draw() {
  isScheduled = false;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (!width || !height) return;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.reset();
  Object.assign(context, { fillStyle: BACKGROUND }).fillRect(0, 0, width, height);
  const { image, view, overlay } = state;
  if (!image) return;
  context.imageSmoothingEnabled = camera.zoom < MIN_UNSMOOTHED_ZOOM;
  const isComplete = drawTiles(context, image, state.range ?? image.initial_range, redraw);
  canvas.ariaBusy = String(!isComplete || state.isUpdating || state.pending.length > 0 || !view);
  applyImageTransform(context);
  if (view && overlay && state.showsOverlay && state.tool !== "scale") {
    context.globalAlpha = getOpacity();
    context.drawImage(overlay, ...view.window);
    context.globalAlpha = 1;
  }
  drawMarks(context);
  if (image.pixel_size_um) drawScaleBar(image.pixel_size_um);
}

/** @param {number} pixelSizeUm */
function drawScaleBar(pixelSizeUm) {
  const maxUm = (130 / camera.zoom) * pixelSizeUm;
  const decade = 10 ** Math.floor(Math.log10(maxUm));
  const pixels = (decade * ([5, 2].find((step) => step * decade <= maxUm) ?? 1)) / pixelSizeUm;
  const bar = pixels * camera.zoom;
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.translate(10, canvas.clientHeight - 44);
  context.beginPath();
  context.roundRect(0, 0, bar + 20, 34, 6);
  Object.assign(context, { fillStyle: "#14181fe0" }).fill();
  Object.assign(context, { fillStyle: "#fff", font: getLabelFont(), textAlign: "center" });
  context.fillRect(10, 24, bar, 3);
  context.fillText(formatLength(pixels, pixelSizeUm), 10 + bar / 2, 18);
}

export function startRenderer() {
  let fittedKey = "";
  camera.onMove = redraw;
  new ResizeObserver(() => (camera.isFitted ? fitImage() : redraw())).observe(canvas);
  subscribe(() => {
    if (state.image && state.image.key !== fittedKey) {
      fittedKey = state.image.key;
      fitImage();
    }
    canvas.ariaBusy = "true";
    redraw();
  });
}
