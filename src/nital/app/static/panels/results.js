// The results of the open image and of its specimen, with the limits and the verdict.

/** @import {Child} from "../dom.js" */
/** @import {Limit, QuantityRow, Specimen} from "../types.js" */
/** @import {Section} from "./sections.js" */
import { sendChange } from "../changes.js";
import { createHint, createTextInput, h, showToast } from "../dom.js";
import { formatCount, parseNumber } from "../format.js";
import { patchSettings } from "../outbox.js";
import { openScaleDialog } from "../scale.js";
import { chooseFiles } from "../uploads.js";
import {
  getAnalysis,
  getMissingInput,
  getSettings,
  isOutdated,
  isPartialView,
  selectTool,
  state,
  updateState,
} from "../store.js";
import { findNextRole } from "../roles.js";
import { isTeaching, isUsable } from "../tools.js";
import { createTeachButton } from "./teach.js";
import { createChart } from "./chart.js";
import { createBusyNote, createDetails, createHeading, createLegendItem } from "./sections.js";

const SOURCE_TAGS = {
  final: ["Trained model", "The figures that a run gives"],
  preview: ["Quick preview", "From a quick stand-in. The trained model takes over when you pause."],
};

/** @type {Record<string, string[]>} */
const ROUTE_TAGS = {
  automatic: ["Automatic", "Found without help"],
  clicks: ["From your clicks", "They also serve the specimen’s other fields"],
  model: ["From a model", "The chosen one, or one learned from the clicks on this specimen"],
  "own readings": ["Your readings", "They replace the automatic ones, unless an option keeps both"],
};

/** Quantities, as "analysis name", that were added to the specimen's table and have no limit yet. */
const addedQuantities = new Set();

/** @param {QuantityRow[]} rows */
function createQuantityTable(rows) {
  const createRow = (/** @type {QuantityRow} */ row) =>
    h(
      "tr",
      { "data-quantity": row.key },
      h("th", {}, createLegendItem(row.colour, row.label)),
      h("td", { class: "small", title: "95% interval" }, row.interval_text),
      h("td", { class: "value" }, row.text),
    );
  return h("table", { class: "figures" }, rows.map(createRow));
}

/** @returns {Section} */
export function getImageSection() {
  const { view, viewError } = state;
  const [missingInput, isTrainedHere] = [getMissingInput(), getAnalysis().is_trained_here];
  const isStale = isOutdated();
  const { rows = [], source = "none", legend = [] } = view ?? {};
  const isAwaitingClicks = isTeaching() && !!findNextRole(1);
  const needsScale = !!view?.needs_scale;
  return [
    [
      rows,
      view?.charts,
      source,
      legend,
      view?.cause,
      view?.alert,
      view?.route,
      isTeaching(),
      isAwaitingClicks,
      isStale,
      state.imageKey,
      needsScale,
      isPartialView(),
      missingInput,
      viewError,
      !view,
      state.showsObjects,
    ],
    () => {
      const routeTag = (state.roles.length > 0 && ROUTE_TAGS[view?.route ?? ""]) || [];
      const [tagText, title] = source === "none" || !isTrainedHere ? routeTag : SOURCE_TAGS[source];
      const [main, others] = [true, false].map((isMain) => rows.filter((row) => row.is_headline === isMain));
      const isAwaitingInput = isAwaitingClicks || !!view?.count || (state.analysis === "dimensions" && !!view);
      const cause = isAwaitingInput ? "" : (view?.cause ?? (missingInput ? "" : viewError));
      const groups = [...new Set(others.map(({ group }) => group))];
      return [
        createHeading(
          isPartialView() ? "Outlined part" : "This image",
          isStale && h("span", { id: "updating", class: "spinner soft", title: "Updating" }),
          view?.alert
            ? h("span", { id: "source", class: "tag fail" }, "Check the overlay")
            : !!tagText && h("span", { id: "source", class: isTrainedHere ? `tag ${source}` : "tag", title }, tagText),
        ),
        !!view?.alert && h("p", { id: "alert", class: "note error" }, view.alert),
        !!missingInput && createHint(missingInput),
        !view && !missingInput && !viewError && createBusyNote("Measuring…"),
        isAwaitingClicks && !!view?.cause && createHint("The result appears once each role has a click."),
        !!cause && h("p", { id: "cause", class: "note" }, `No result. ${cause}`),
        ...(needsScale ? createScalePrompt() : cause ? createNextSteps() : []),
        main.length > 0 && h("div", { id: "results", class: isStale ? "stale" : "" }, createQuantityTable(main)),
        legend.length > 0 &&
          h(
            "div",
            { class: "row wrap small legend" },
            legend.map(({ colour, label }) => createLegendItem(colour, label)),
          ),
        !!view && !cause && createTeachButton("This is wrong"),
        ...(view?.charts ?? []).map(createChart),
        others.length > 0 &&
          createDetails(
            "quantities",
            formatCount(others.length, "more figure"),
            ...groups.map((group) => [
              !!group && h("h3", {}, group),
              createQuantityTable(others.filter((row) => row.group === group)),
            ]),
          ),
        !!view?.has_objects &&
          h(
            "button",
            { "aria-pressed": state.showsObjects, onclick: () => updateState({ showsObjects: !state.showsObjects }) },
            "Table and histogram",
          ),
      ];
    },
  ];
}

/** The ways on from an image that has no result. */
function createNextSteps() {
  const keys = [state.imageKey];
  const drawingTool = state.toolSpecs.find((tool) => tool.name === "add" && tool.gesture === "line" && isUsable(tool));
  /** @param {string} text @param {() => unknown} onclick */
  const createStep = (text, onclick) => h("button", { class: "grow", onclick }, text);
  const buttons = state.image
    ? [
        createTeachButton("Teach it with a few clicks", "primary grow"),
        drawingTool && createStep("Measure by hand", () => selectTool(drawingTool.name)),
        createStep("Leave this image out", () => sendChange(`skipped/${state.analysis}`, { keys, is_skipped: true })),
      ]
    : [
        createStep("Replace the file…", () => chooseFiles()),
        createStep("Remove it", () => sendChange("removed", { keys, is_removed: true })),
      ];
  return [h("div", { id: "next-steps", class: "stack" }, buttons)];
}

function createScalePrompt() {
  return [
    createHint("Sizes need the scale."),
    h(
      "div",
      { class: "row" },
      h("button", { class: "primary grow", onclick: () => selectTool("scale") }, "Click a scale bar"),
      h("button", { class: "grow", onclick: () => openScaleDialog() }, "Type pixel size"),
    ),
  ];
}

/** @returns {Section} */
export function getSpecimenSection() {
  const name = state.project.images.find(({ key }) => key === state.imageKey)?.specimen;
  const specimen = state.specimens.find((candidate) => candidate.name === name);
  const limits = getSettings().limits[state.analysis] ?? {};
  const isStale = !!specimen?.is_stale || isOutdated();
  return [
    [specimen, limits, addedQuantities.size, isStale],
    () => {
      if (!specimen?.rows.length) return [];
      const isShown = (/** @type {QuantityRow} */ row) =>
        (row.is_headline && row.value !== null) ||
        row.verdict ||
        limits[row.name] ||
        addedQuantities.has(`${state.analysis} ${row.name}`);
      const verdict = specimen.is_complete && specimen.verdict;
      return [
        createHeading(
          `Specimen ${specimen.name}`,
          !!verdict && h("span", { id: "verdict", class: `tag ${verdict} ${isStale ? "stale" : ""}` }, verdict),
        ),
        createFieldCount(specimen),
        h(
          "table",
          { id: "specimen", class: `figures limits ${isStale ? "stale" : ""}` },
          specimen.rows.filter(isShown).map((row) => createLimitRow(withGroup(row), limits[row.name] ?? {}, specimen)),
        ),
        ...(specimen.is_complete ? specimen.notes : []).map((note) => createHint(note)),
        createQuantitySelect(specimen.rows.filter((row) => !isShown(row))),
      ];
    },
  ];
}

/** Outside its group's table, a secondary quantity's label needs the group. @param {QuantityRow} row */
const withGroup = (row) => (row.is_headline || !row.group ? row : { ...row, label: `${row.group}: ${row.label}` });

/** @param {Specimen} specimen */
function createFieldCount({
  measured_count: measured,
  image_count: total,
  is_complete: isComplete,
  is_stale: isStale,
  rows,
}) {
  const suffix = rows.some((row) => row.is_headline && row.interval_text) ? ", with 95% intervals" : "";
  if (!isComplete || isStale) return createBusyNote(isStale ? "Updating…" : `Measured ${measured} of ${total} fields…`);
  return h("p", { id: "field-count", class: "small" }, formatCount(total, "field") + suffix);
}

/** @param {QuantityRow} row @param {Limit} limit @param {Specimen} specimen */
function createLimitRow(row, limit, specimen) {
  const { analysis } = state;
  const verdict = specimen.is_complete && row.verdict;
  /** @param {Limit} change */
  function setLimit(change) {
    const isEmpty = Object.values({ ...getSettings().limits[analysis]?.[row.name], ...change }).every(
      (end) => end == null,
    );
    patchSettings({ limits: { [analysis]: { [row.name]: isEmpty ? null : change } } });
  }
  /** @param {"min" | "max"} end */
  const createEndInput = (end) =>
    createTextInput(
      String(limit[end] ?? ""),
      (text, input) => {
        if (!text || !Number.isNaN(parseNumber(text))) return setLimit({ [end]: text ? parseNumber(text) : null });
        showToast(`"${text}" is not a clear number. Type digits, with a point for decimals.`);
        input.value = String(limit[end] ?? "");
      },
      {
        placeholder: end,
        disabled: !!state.project.fixed_recipe,
        inputMode: "decimal",
        "aria-label": `${row.label} ${end}`,
      },
    );
  const setAllowed = (/** @type {string} */ text) => setLimit({ allowed: text ? text.split(/\s*[,|]\s*/) : null });
  const allowedProperties = { placeholder: "allowed", title: "Such as A, B", "aria-label": `${row.label} allowed` };
  const inputs = row.is_text
    ? [createTextInput(limit.allowed?.join(", ") ?? "", setAllowed, allowedProperties)]
    : [createEndInput("min"), createEndInput("max")];
  const moreFields = specimen.is_complete && row.more_fields_needed;
  const details = [row.interval_text, moreFields && `${formatCount(moreFields, "more field")} for ±10%`];
  return h(
    "tr",
    { "data-quantity": row.key },
    h("th", {}, row.label),
    h("td", { class: "value" }, row.text),
    h("td", { class: "row" }, inputs),
    h("td", { class: "small" }, details.filter(Boolean).join(" · ")),
    h("td", { class: `verdict ${verdict || ""}` }, verdict),
  );
}

/** @param {QuantityRow[]} rows @returns {Child} */
function createQuantitySelect(rows) {
  const groups = [...new Set(rows.map(({ group }) => group))].map((group) =>
    h(
      "optgroup",
      { label: group },
      rows.filter((row) => row.group === group).map(({ name, label }) => h("option", { value: name }, label)),
    ),
  );
  const prompt = "Limit another quantity";
  const select = h("select", { class: "quiet", "aria-label": prompt }, h("option", {}, `${prompt}…`), groups);
  select.onchange = () => (addedQuantities.add(`${state.analysis} ${select.value}`), updateState());
  return rows.length > 0 && !state.project.fixed_recipe && select;
}
