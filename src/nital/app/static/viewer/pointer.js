// From the mouse, a pen or a finger to gestures and camera moves.

/** @import {Point} from "../types.js" */
import { getElement } from "../dom.js";
import { findHandle, moveHandle } from "../drawings.js";
import { subscribe, state, updateState } from "../store.js";
import { finishGesture, getCurrentTool } from "../tools.js";
import { camera, canvas, clampToImage, moveTo, toImage, zoomBy } from "./camera.js";
import { redraw } from "./renderer.js";

const DRAG_PX = 5;
const PATH_STEP_PX = 2;
const DOUBLE_CLICK_PX = 3;

const brush = getElement("brush");
/** What the button that is down is doing. A line's second point follows the pointer between its two clicks. */
let mode = /** @type {"" | "panning" | "drawing" | "between" | "closing" | "placing" | "moving"} */ ("");
let dragOrigin = /** @type {Point} */ ([0, 0]);
let modeBeforePanning = /** @type {typeof mode} */ ("");
let isSpaceDown = false;
let lastKeys = { shiftKey: false, altKey: false };
/** The handle under the last press. Dragging moves it, and a click is the tool's. @type {ReturnType<typeof findHandle> | null} */
let pressedHandle = null;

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
  [dragOrigin, lastKeys] = [point, event];
  pressedHandle = event.button === 0 && !isSpaceDown && !mode ? findHandle(point) : null;
  if (event.button !== 0 || isSpaceDown || gesture === "pan") {
    [modeBeforePanning, mode] = [mode, "panning"];
  } else if (gesture === "points") {
    // The gesture's last point follows the pointer, and a release fixes it.
    const isDoubleClick =
      mode === "placing" && getScreenDistance(point, state.gesture.at(-2) ?? point) < DOUBLE_CLICK_PX;
    if (isDoubleClick && !getCurrentTool().point_count) return endPoints(event);
    if (!mode) updateState({ gesture: [clampToImage(point)] });
    else if (!event.shiftKey) state.gesture[state.gesture.length - 1] = clampToImage(point);
    mode = "placing";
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
  canvas.classList.toggle("handle", mode === "moving" || (!mode && !!findHandle([x, y])));
  if (pressedHandle && (mode === "moving" || getScreenDistance([x, y], dragOrigin) >= DRAG_PX)) {
    mode = "moving";
    return updateState({ gesture: [pressedHandle.point, clampToImage([x, y])] });
  }
  if (pressedHandle) return;
  if (mode === "panning") return moveTo(camera.x + dragOrigin[0] - x, camera.y + dragOrigin[1] - y, camera.zoom);
  const { gesture } = getCurrentTool();
  if (!mode || gesture === "click") return;
  const point = clampToImage([x, y]);
  if (gesture === "line" || mode !== "drawing") {
    const fixed = state.gesture.length > 1 ? state.gesture.slice(0, -1) : state.gesture;
    const last = fixed[fixed.length - 1];
    const isLevel = Math.abs(x - last[0]) > Math.abs(y - last[1]);
    state.gesture = [...fixed, !event.shiftKey ? point : isLevel ? [point[0], last[1]] : [last[0], point[1]]];
  } else if (getScreenDistance(point, state.gesture[state.gesture.length - 1]) >= PATH_STEP_PX) {
    state.gesture.push(point);
  }
  redraw();
}

/** @param {PointerEvent} event */
function handlePointerUp(event) {
  const handle = pressedHandle;
  pressedHandle = null;
  if (!event.isPrimary || !mode || mode === "between") return;
  if (mode === "moving" && handle) {
    moveHandle(handle.drawing, handle.point, state.gesture[1], event.altKey);
    return updateState({ gesture: [] });
  }
  if (mode === "placing") return placePoint(event);
  if (mode === "panning") return void (mode = modeBeforePanning);
  const { gesture, has_radius: hasRadius } = getCurrentTool();
  const points = state.gesture;
  const isClick = points.every((point) => getScreenDistance(point, points[0]) < DRAG_PX);
  const takesTwoClicks = gesture === "line" || (gesture === "stroke" && !hasRadius);
  if (mode === "drawing" && isClick && takesTwoClicks) return void (mode = "between");
  mode = "";
  updateState({ gesture: [] });
  finishGesture(gesture === "dab" && isClick ? points.slice(0, 1) : points, event);
}

/** The first press may also be the start of a drag, whose end is then the second point. @param {PointerEvent} event */
function placePoint(event) {
  const isFirstClick = state.gesture.length < 3 && state.gesture[0].join() === clampToImage(dragOrigin).join();
  const isDrag = getScreenDistance(getImagePoint(event), dragOrigin) >= DRAG_PX;
  const points = isFirstClick && !isDrag ? state.gesture.slice(0, 1) : state.gesture;
  updateState({ gesture: [...points, points[points.length - 1]] });
  if (points.length === getCurrentTool().point_count) endPoints(event);
}

/** @param {{shiftKey: boolean, altKey: boolean}} [keys] */
export function endPoints(keys = lastKeys) {
  const points = state.gesture.slice(0, -1);
  const { name, point_count: count } = getCurrentTool();
  if (mode !== "placing" || points.length < (count || (name === "area" ? 3 : 2))) return;
  mode = "";
  updateState({ gesture: [] });
  finishGesture(points, keys);
}

export function removeLastPoint() {
  if (mode === "placing") updateState({ gesture: state.gesture.length > 2 ? state.gesture.toSpliced(-2, 1) : [] });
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
    state.isDraggingHandle = mode === "moving";
    updateBrushCursor();
  });
}
