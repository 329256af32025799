// A small line plot of one field's profile, such as pearlite against depth.

/** @import {Chart} from "../types.js" */
import { h } from "../dom.js";
import { formatSignificant } from "../format.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM, TOP] = [288, 144, 30, 128, 6];
/** The overlay's class colours, so that its legend holds for the series too. */
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"];

/** @param {Chart} chart */
export function createChart({ title, x_label: xLabel, y_label: yLabel, series, markers }) {
  const scale = 2 * devicePixelRatio;
  const canvas = h("canvas", { class: "profile", width: WIDTH * scale, height: HEIGHT * scale, "aria-label": title });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const points = Object.values(series).flat();
  const [maxX, maxY] = [0, 1].map((axis) => points.reduce((max, point) => Math.max(max, point[axis] ?? 0), 0) || 1);
  const toX = (/** @type {number} */ x) => LEFT + ((WIDTH - LEFT - 1) * x) / maxX;
  const toY = (/** @type {number} */ y) => BOTTOM - ((BOTTOM - TOP) * y) / maxY;
  /** @param {string} path @param {string} strokeStyle */
  const drawPath = (path, strokeStyle) => Object.assign(context, { strokeStyle }).stroke(new Path2D(path));
  /** @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} textAlign */
  const drawText = (text, x, y, textAlign) => Object.assign(context, { textAlign }).fillText(text, x, y);

  context.scale(scale, scale);
  Object.assign(context, { font: `11px ${getComputedStyle(document.body).fontFamily}`, fillStyle: "#566170" });
  drawPath(`M${LEFT} ${TOP}V${BOTTOM}H${WIDTH}`, "#b3bdc9");
  drawText(formatSignificant(maxY), LEFT - 3, TOP + 6, "right");
  drawText("0", LEFT - 3, BOTTOM + 6, "right");
  drawText(formatSignificant(maxX), WIDTH, HEIGHT - 3, "right");
  drawText(xLabel, (LEFT + WIDTH) / 2, HEIGHT - 3, "center");
  Object.values(series).forEach((line, index) => {
    const commands = line.map(([x, y], at) =>
      y === null ? "" : `${line[at - 1]?.[1] == null ? "M" : "L"}${toX(x)} ${toY(y)}`,
    );
    drawPath(commands.join(""), COLOURS[index % COLOURS.length]);
  });
  context.setLineDash([3, 3]);
  Object.entries(markers).forEach(([name, x], index) => {
    drawPath(`M${toX(x)} ${TOP}V${BOTTOM}`, "#566170");
    drawText(name, toX(x) + (x < maxX / 2 ? 3 : -3), BOTTOM - 5 - 13 * index, x < maxX / 2 ? "left" : "right");
  });
  return h("div", {}, h("p", { class: "small" }, yLabel), canvas);
}
