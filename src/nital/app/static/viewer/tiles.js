// The micrograph, drawn from tiles. Coarser tiles stand in until the right ones arrive.

/** @import {Micrograph, Range} from "../types.js" */
import { state } from "../store.js";
import { camera, canvas, toImage } from "./camera.js";

const MAX_CACHED_TILES = 240;
const MAX_PARALLEL_LOADS = 3;

/** The latest bitmap of each tile, least recently drawn first. @type {Map<string, {query: string, bitmap: ImageBitmap | null}>} */
const cache = new Map();
const loading = new Set();

/** @param {CanvasRenderingContext2D} context @param {Micrograph} image @param {Range} range @param {() => void} redraw */
export function drawTiles(context, image, [low, high], redraw) {
  const size = state.project.constants.tile_px;
  const scale = camera.zoom * devicePixelRatio;
  const top = Math.max(0, Math.ceil(Math.log2(Math.max(image.width, image.height) / size)));
  const targetLevel = Math.min(top, Math.max(0, Math.floor(0.25 - Math.log2(scale))));
  const query = `?low=${low.toFixed(4)}&high=${high.toFixed(4)}`;
  const [left, upper] = toImage([0, 0]);
  const [right, lower] = toImage([canvas.clientWidth, canvas.clientHeight]);

  /** @type {[ImageBitmap, number, number, number][]} */
  const bitmaps = [];
  let isCovered = false;
  for (let level = targetLevel; level <= top && !isCovered; level++) {
    const span = size * 2 ** level;
    isCovered = true;
    for (let row = Math.floor(Math.max(0, upper) / span); row * span < Math.min(lower, image.height); row++) {
      for (let column = Math.floor(Math.max(0, left) / span); column * span < Math.min(right, image.width); column++) {
        const path = `api/images/${image.key}/tiles/${level}/${column}/${row}`;
        const tile = cache.get(path);
        if (level === targetLevel && tile?.query !== query) loadTile(path, query, redraw);
        if (tile && cache.delete(path)) cache.set(path, tile);
        if (tile?.bitmap) bitmaps.push([tile.bitmap, column * span, row * span, 2 ** level]);
        else isCovered = false;
      }
    }
  }
  // On whole screen pixels, so that no seam shows between tiles.
  const toScreenX = (/** @type {number} */ x) => Math.round((Math.min(x, image.width) - left) * scale);
  const toScreenY = (/** @type {number} */ y) => Math.round((Math.min(y, image.height) - upper) * scale);
  for (const [bitmap, x, y, step] of bitmaps.reverse()) {
    const [width, height] = [
      toScreenX(x + bitmap.width * step) - toScreenX(x),
      toScreenY(y + bitmap.height * step) - toScreenY(y),
    ];
    context.drawImage(bitmap, toScreenX(x), toScreenY(y), width, height);
  }
  return loading.size === 0;
}

/** Only a few at a time, so that tiles that have scrolled away are never asked for. @param {string} path @param {string} query @param {() => void} redraw */
async function loadTile(path, query, redraw) {
  if (loading.has(path) || loading.size >= MAX_PARALLEL_LOADS) return;
  loading.add(path);
  const bitmap = await fetch(path + query)
    .then(async (response) => createImageBitmap(await response.blob()))
    .catch(() => null);
  loading.delete(path);
  cache.get(path)?.bitmap?.close();
  cache.set(path, { query, bitmap });
  for (const [oldest, tile] of [...cache].slice(0, -MAX_CACHED_TILES)) {
    tile.bitmap?.close();
    cache.delete(oldest);
  }
  redraw();
}
