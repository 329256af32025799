// The table and histogram of the image's objects, linked to the viewer.

/** @import {ObjectColumn, ObjectTable} from "./types.js" */
import { createHint, createLink, getElement, h, render } from "./dom.js";
import { formatCount, formatSignificant } from "./format.js";
import { state, updateState } from "./store.js";
import { camera, moveTo } from "./viewer/camera.js";

const PAGE_ROWS = 100;
const BIN_COUNT = 24;
const MIN_OBJECT_ZOOM = 1.5;
/** Values that span more than this factor get logarithmic bins. */
const LOG_RATIO = 20;

/** @typedef {{label: string, rows: number[]}} Bin */

/** `bin` indexes the histogram of the column `key`. */
const order = { key: "", isDescending: true, bin: -1, page: 0 };
const [histogram, table, pager] = ["chart stack", "scroll", "row small"].map((name) => h("div", { class: name }));
getElement("objects").append(h("div", { class: "list" }, table, pager), histogram);

/** @type {{objects?: ObjectTable, key?: string, bin: number, rows: number[], bins: Bin[], version: number}} */
let cache = { bin: -1, rows: [], bins: [], version: 0 };
let revealedObject = -1;

export function renderObjects() {
  const { objects, selectedObject } = state;
  getElement("objects").hidden = !state.showsObjects;
  if (!state.showsObjects) return;
  if (!objects?.centres.length) {
    render(table, [!objects], () => [createHint(objects || state.viewError ? "There are no objects." : "Measuring…")]);
    return [histogram, pager].forEach((element) => render(element, null, () => []));
  }
  const column = objects.columns.find(({ key }) => key === order.key) ?? getDefaultColumn(objects);
  const { rows, bins, version } = sortRows(objects, column);
  const isNewSelection = revealedObject !== (revealedObject = selectedObject) && selectedObject >= 0;
  if (isNewSelection && !rows.includes(selectedObject)) return (setOrder({ bin: -1 }), void (revealedObject = -1));
  if (isNewSelection) order.page = Math.floor(rows.indexOf(selectedObject) / PAGE_ROWS);
  const start = Math.min(order.page, Math.floor((rows.length - 1) / PAGE_ROWS)) * PAGE_ROWS;
  const visible = rows.slice(start, start + PAGE_ROWS);

  render(table, [version, start, selectedObject], () => [createTable(objects, column, visible)]);
  if (isNewSelection) table.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: "nearest" });
  render(pager, [version, start], () => [
    h("span", { class: "grow" }, `${start + 1}–${start + visible.length} of ${rows.length.toLocaleString("en")}`),
    order.bin >= 0 && createLink("Show all", () => setOrder({ bin: -1 })),
    start > 0 && createLink("Previous", () => setOrder({ page: order.page - 1 })),
    start + PAGE_ROWS < rows.length && createLink("Next", () => setOrder({ page: order.page + 1 })),
  ]);
  render(histogram, version, () => createHistogram(column, bins));
}

/** @param {ObjectTable} objects */
function getDefaultColumn({ columns }) {
  const patterns = [/spacing|thickness|depth/, /diameter/, /_(um|px)$/, /./];
  return patterns.flatMap((pattern) => columns.filter(({ key }) => pattern.test(key)))[0];
}

/** @param {Partial<typeof order>} changes */
function setOrder(changes) {
  Object.assign(order, { page: 0 }, changes);
  updateState();
}

/** @param {ObjectTable} objects @param {ObjectColumn} column */
function sortRows(objects, column) {
  const key = [column.key, order.isDescending, order.bin].join();
  if (cache.objects === objects && cache.key === key) return cache;
  const { values } = column;
  const bins = computeBins(values);
  if (!bins[order.bin]?.rows.length || cache.objects?.centres.length !== objects.centres.length) order.bin = -1;
  const sign = order.isDescending ? -1 : 1;
  const rows = [...(bins[order.bin]?.rows ?? values.keys())].sort((a, b) => {
    const [first, second] = [values[a], values[b]];
    if (first === null || second === null) return Number(first === null) - Number(second === null);
    return sign * (first < second ? -1 : Number(first > second));
  });
  if (cache.bin !== order.bin) updateState({ highlightedObjects: order.bin < 0 ? [] : rows });
  return (cache = { objects, key, bin: order.bin, rows, bins, version: cache.version + 1 });
}

/** @param {ObjectColumn["values"]} values @returns {Bin[]} */
function computeBins(values) {
  const numbers = values.filter((value) => typeof value === "number");
  if (!numbers.length) {
    const labels = [...new Set(values)].filter((value) => value !== null).sort();
    return labels.map((label) => ({
      label: formatCell(label),
      rows: [...values.keys()].filter((row) => values[row] === label),
    }));
  }
  const [min, max] = [Math.min, Math.max].map((pick) => numbers.reduce((a, b) => pick(a, b)));
  const [forward, inverse] = min > 0 && max > LOG_RATIO * min ? [Math.log, Math.exp] : [Number, Number];
  const count = Math.min(BIN_COUNT, max > min ? Math.ceil(2 * Math.sqrt(numbers.length)) : 1);
  const width = (forward(max) - forward(min)) / count;
  const formatEdge = (/** @type {number} */ index) => formatSignificant(inverse(forward(min) + index * width));
  /** @type {Bin[]} */
  const bins = Array.from({ length: count }, (_, index) => ({
    label: `${formatEdge(index)} to ${formatEdge(index + 1)}`,
    rows: [],
  }));
  values.forEach((value, row) => {
    if (typeof value === "number")
      bins[Math.min(count - 1, Math.floor((forward(value) - forward(min)) / (width || 1)))].rows.push(row);
  });
  return bins;
}

/** @param {ObjectColumn["values"][number]} value */
function formatCell(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value ?? "–";
  return Math.abs(value) >= 1000 || Number.isInteger(value) ? value.toFixed(0) : value.toPrecision(3);
}

/** @param {ObjectTable} objects @param {ObjectColumn} sorted @param {number[]} rows */
function createTable({ columns, centres }, sorted, rows) {
  const direction = order.isDescending ? "descending" : "ascending";
  const headers = columns.map(({ key, title }) => {
    const isSorted = key === sorted.key;
    const sort = () =>
      setOrder(isSorted ? { key, isDescending: !order.isDescending } : { key, isDescending: true, bin: -1 });
    return h("th", { "aria-sort": isSorted ? direction : "none" }, createLink(title, sort));
  });
  /** @param {number} row */
  function selectRow(row) {
    updateState({ selectedObject: row, showsOverlay: true });
    moveTo(...centres[row], Math.max(camera.zoom, MIN_OBJECT_ZOOM));
  }
  const body = rows.map((row) =>
    h(
      "tr",
      { "aria-selected": row === state.selectedObject, onclick: () => selectRow(row) },
      columns.map(({ values }) => h("td", {}, formatCell(values[row]))),
    ),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, headers)), h("tbody", {}, body));
}

/** @param {ObjectColumn} column @param {Bin[]} bins */
function createHistogram(column, bins) {
  const maxCount = Math.max(1, ...bins.map(({ rows }) => rows.length));
  const bars = bins.map(({ label, rows }, bin) => {
    const title = `${label}: ${formatCount(rows.length, "object")}`;
    const onclick = () => setOrder({ bin: bin === order.bin ? -1 : bin });
    const properties = {
      title,
      "aria-label": title,
      "aria-pressed": bin === order.bin,
      disabled: !rows.length,
      onclick,
    };
    return h("button", properties, h("span", { style: { height: `${(100 * rows.length) / maxCount}%` } }));
  });
  const isNumeric = column.values.some((value) => typeof value === "number");
  const ticks = isNumeric
    ? [0, bins.length >> 1].map((bin) => bins[bin].label.split(" ")[0]).concat(bins.at(-1)?.label.split(" ")[2] ?? "")
    : bins.map(({ label }) => label);
  return [
    h("div", { class: "row spread" }, h("strong", {}, column.title), createHint(`tallest bar ${maxCount}`)),
    h("div", { class: "bars" }, bars),
    h(
      "div",
      { class: `row small ${isNumeric ? "spread" : "even"}` },
      ticks.map((text) => h("span", {}, text)),
    ),
  ];
}
