// From the mouse, a pen or a finger to gestures and camera moves.

/** @import {Point} from "../types.js" */
import { getElement } from "../dom.js";
import { subscribe, state, updateState } from "../store.js";
import { finishGesture, getCurrentTool } from "../tools.js";
import { camera, canvas, clampToImage, moveTo, toImage, zoomBy } from "./camera.js";
import { redraw } from "./renderer.js";

const DRAG_PX = 5;
const PATH_STEP_PX = 2;

const brush = getElement("brush");
/** What the button that is down is doing. A line's second point follows the pointer between its two clicks. */
let mode = /** @type {"" | "panning" | "drawing" | "between" | "closing"} */ ("");
let dragOrigin = /** @type {Point} */ ([0, 0]);
let modeBeforePanning = /** @type {typeof mode} */ ("");
let isSpaceDown = false;

/** @param {MouseEvent} event */
const getImagePoint = (event) => toImage([event.offsetX, event.offsetY]);
/** @param {Point} a @param {Point} b */
const getScreenDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) * camera.zoom;

/** @param {PointerEvent} event */
function handlePointerDown(event) {
  if (!state.image || !event.isPrimary) return;
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  event.preventDefault();
  canvas.setPointerCapture(event.pointerId);
  const { gesture, has_radius: hasRadius } = getCurrentTool();
  const point = getImagePoint(event);
  if (event.button !== 0 || isSpaceDown || gesture === "pan") {
    [modeBeforePanning, mode, dragOrigin] = [mode, "panning", point];
  } else if (mode === "between") {
    mode = "closing";
    updateState({ gesture: [state.gesture[0], clampToImage(point)] });
  } else if (
    getScreenDistance(point, clampToImage(point)) === 0 ||
    !(gesture === "click" || gesture === "dab" || hasRadius)
  ) {
    mode = "drawing";
    updateState({ gesture: [clampToImage(point)] });
  }
}

/** @param {PointerEvent} event */
function handlePointerMove(event) {
  if (!event.isPrimary) return;
  Object.assign(brush.style, { left: `${event.offsetX}px`, top: `${event.offsetY}px` });
  updateBrushCursor();
  const [x, y] = getImagePoint(event);
  if (mode === "panning") return moveTo(camera.x + dragOrigin[0] - x, camera.y + dragOrigin[1] - y, camera.zoom);
  const { gesture } = getCurrentTool();
  if (!mode || gesture === "click") return;
  const [first] = state.gesture;
  const point = clampToImage([x, y]);
  if (gesture === "line" || mode !== "drawing") {
    const isLevel = Math.abs(x - first[0]) > Math.abs(y - first[1]);
    state.gesture = [first, !event.shiftKey ? point : isLevel ? [point[0], first[1]] : [first[0], point[1]]];
  } else if (getScreenDistance(point, state.gesture[state.gesture.length - 1]) >= PATH_STEP_PX) {
    state.gesture.push(point);
  }
  redraw();
}

/** @param {PointerEvent} event */
function handlePointerUp(event) {
  if (!event.isPrimary || !mode || mode === "between") return;
  if (mode === "panning") return void (mode = modeBeforePanning);
  const { gesture, has_radius: hasRadius } = getCurrentTool();
  const points = state.gesture;
  const isClick = points.every((point) => getScreenDistance(point, points[0]) < DRAG_PX);
  const takesTwoClicks = gesture === "line" || (gesture === "stroke" && !hasRadius);
  if (mode === "drawing" && isClick && takesTwoClicks) return void (mode = "between");
  mode = "";
  updateState({ gesture: [] });
  finishGesture(gesture === "dab" && isClick ? points.slice(0, 1) : points, event.shiftKey);
}

function updateBrushCursor() {
  const size = `${(2 * state.radiusPx + 1) * camera.zoom}px`;
  Object.assign(brush.style, { width: size, height: size });
  brush.hidden = !getCurrentTool().has_radius || isSpaceDown || !canvas.matches(":hover");
  canvas.classList.toggle("panning", isSpaceDown || getCurrentTool().gesture === "pan");
}

/** @param {boolean} isDown */
export function setSpaceDown(isDown) {
  isSpaceDown = isDown;
  updateBrushCursor();
}

export function startPointer() {
  canvas.onpointerdown = handlePointerDown;
  canvas.onpointermove = handlePointerMove;
  canvas.onpointerup = handlePointerUp;
  canvas.onpointercancel = () => updateState({ gesture: [] });
  canvas.onpointerleave = () => (brush.hidden = true);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      zoomBy(Math.exp(-Math.max(-300, Math.min(300, pixels * (event.ctrlKey ? 4 : 1))) * 0.002), getImagePoint(event));
      updateBrushCursor();
    },
    { passive: false },
  );
  subscribe(() => {
    if (!state.gesture.length && mode === "panning") modeBeforePanning = "";
    else if (!state.gesture.length) mode = "";
    updateBrushCursor();
  });
}
