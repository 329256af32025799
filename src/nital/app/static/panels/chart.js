// A small plot of one field's profile. A marker that stands for an option can be dragged.

/** @import {Chart} from "../types.js" */
import { h } from "../dom.js";
import { formatSignificant } from "../format.js";
import { patchSettings } from "../outbox.js";
import { getAnalysis, state } from "../store.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM, TOP] = [288, 144, 30, 128, 6];
/** The overlay's class colours, so that its legend holds for the series too. */
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"];

/** @param {Chart} chart */
export function createChart(chart) {
  const scale = 2 * devicePixelRatio;
  const canvas = h("canvas", {
    class: "profile",
    width: WIDTH * scale,
    height: HEIGHT * scale,
    "aria-label": chart.title,
  });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const points = [...Object.values(chart.series).flat(), ...Object.values(chart.markers).map((x) => [x, 0])];
  const [maxX, maxY] = [0, 1].map((axis) => points.reduce((max, point) => Math.max(max, point[axis] ?? 0), 0) || 1);
  const { analysis } = state;
  /** @param {string} name of a marker */
  const findOption = (name) => getAnalysis().options.find(({ path, type }) => type === "number" && path[2] === name);
  const markers = Object.fromEntries(
    Object.entries(chart.markers).map(([name, x]) => [findOption(name)?.label ?? name, x]),
  );
  const draw = () => (
    context.reset(),
    context.scale(scale, scale),
    drawChart(context, { ...chart, markers }, maxX, maxY)
  );
  const sliders = Object.keys(chart.markers).flatMap((name) => {
    const label = findOption(name)?.label;
    if (!label) return [];
    const slider = h("input", {
      type: "range",
      class: "marker",
      min: 0,
      max: Math.ceil(maxX),
      value: markers[label],
      "aria-label": `Drag ${label}`,
    });
    slider.oninput = () => ((markers[label] = slider.valueAsNumber), draw());
    slider.onchange = () => patchSettings({ options: { [analysis]: { [name]: slider.valueAsNumber } } });
    return [slider];
  });
  draw();
  return h(
    "div",
    {},
    h("p", { class: "small" }, sliders.length ? chart.title : chart.y_label),
    h("div", { class: "plot" }, canvas, sliders),
  );
}

/** @param {CanvasRenderingContext2D} context @param {Chart} chart @param {number} maxX @param {number} maxY */
function drawChart(context, { x_label: xLabel, series, markers }, maxX, maxY) {
  const toX = (/** @type {number} */ x) => LEFT + ((WIDTH - LEFT - 1) * x) / maxX;
  const toY = (/** @type {number} */ y) => BOTTOM - ((BOTTOM - TOP) * y) / maxY;
  /** @param {string} path @param {string} strokeStyle */
  const drawPath = (path, strokeStyle) => Object.assign(context, { strokeStyle }).stroke(new Path2D(path));
  /** @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} textAlign */
  const drawText = (text, x, y, textAlign) =>
    Object.assign(context, { textAlign, fillStyle: "#566170" }).fillText(text, x, y);

  context.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  drawPath(`M${LEFT} ${TOP}V${BOTTOM}H${WIDTH}`, "#b3bdc9");
  drawText(formatSignificant(maxY), LEFT - 3, TOP + 6, "right");
  drawText("0", LEFT - 3, BOTTOM + 6, "right");
  drawText(formatSignificant(maxX), WIDTH, HEIGHT - 3, "right");
  drawText(xLabel, (LEFT + WIDTH) / 2, HEIGHT - 3, "center");
  Object.values(series).forEach((line, index) => {
    const colour = COLOURS[index % COLOURS.length];
    const commands = line.map(([x, y], at) =>
      y === null ? "" : `${line[at - 1]?.[1] == null ? "M" : "L"}${toX(x)} ${toY(y)}`,
    );
    drawPath(commands.join(""), colour);
  });
  context.setLineDash([3, 3]);
  Object.entries(markers).forEach(([name, x], index) => {
    drawPath(`M${toX(x)} ${TOP}V${BOTTOM}`, "#566170");
    drawText(name, toX(x) + (x < maxX / 2 ? 3 : -3), BOTTOM - 5 - 13 * index, x < maxX / 2 ? "left" : "right");
  });
}
