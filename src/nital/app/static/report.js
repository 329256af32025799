// The page that runs analyses or a recipe, and lists the certificates and reports.

import { getFileUrl } from "./api.js";
import { createReportList } from "./certificates.js";
import { chooseOrderFile, openOrderDialog } from "./order.js";
import { sendChange, submitChange } from "./changes.js";
import { createField, openDialog } from "./dialog.js";
import { createHint, createLink, getElement, h, render } from "./dom.js";
import { formatCount } from "./format.js";
import { openLabDialog } from "./lab.js";
import { patchSettings } from "./outbox.js";
import { formatPixelSize, openScaleDialog } from "./scale.js";
import { groupImages, openSpecimensDialog } from "./specimens.js";
import { getAnalysis, getSettings, selectTab, state, updateState } from "./store.js";
import { isTaskActive } from "./sync.js";
import { chooseFiles } from "./uploads.js";

const TYPING_PAUSE_MS = 500;
/** The table of the settings, the key in it, and the label. */
const DETAILS = /** @type {const} */ ([
  ["order", "customer", "Customer"],
  ["order", "order", "Order"],
  ["order", "heat", "Heat"],
  ["sample", "material", "Material"],
  ["sample", "etchant", "Etchant"],
  ["sample", "section", "Section"],
  ["sample", "operator", "Operator"],
  ["sample", "approver", "Approver"],
  ["order", "number", "Certificate number"],
]);

const [procedures, specimens, action, reports] = [0, 1, 2, 3].map(() => h("div", { class: "stack" }));
const cancelButton = h("button", { onclick: () => sendChange("cancel") }, "Cancel");
const progressBar = h("progress", { "aria-label": "Progress" });
const progressText = h("span", { class: "grow soft" });
const detailInputs = DETAILS.map(([table, name, label]) => {
  const input = h("input", { type: "text" });
  const detail = { table, name, label, input, timer: 0, save };
  function save() {
    clearTimeout(detail.timer);
    if (detail.timer) patchSettings({ [table]: { [name]: input.value.trim() || null } });
    detail.timer = 0;
  }
  input.oninput = () => (clearTimeout(detail.timer), (detail.timer = setTimeout(save, TYPING_PAUSE_MS)));
  input.onblur = save;
  return detail;
});
const paperSelect = h(
  "select",
  { class: "paper", "aria-label": "Paper", onchange: () => patchSettings({ order: { paper: paperSelect.value } }) },
  h("option", { value: "a4" }, "A4"),
  h("option", { value: "letter" }, "Letter"),
);
const details = h(
  "div",
  { class: "stack" },
  h(
    "div",
    { class: "row wide" },
    h("h2", { class: "grow" }, "Order"),
    createLink("More details…", openOrderDialog),
    createLink("From a file…", chooseOrderFile, { title: "A CSV or JSON file from a LIMS" }),
    createLink("Lab details…", openLabDialog),
    paperSelect,
  ),
  h(
    "div",
    { class: "fields three" },
    detailInputs.map(({ label, input }) => createField(label, input)),
  ),
);
reports.classList.add("card");
getElement("report").append(
  h("div", { class: "page" }, h("div", { class: "stack card" }, procedures, specimens, details, action), reports),
);
addEventListener("pagehide", () => detailInputs.forEach(({ save }) => save()));

/** By default, the open analysis and those that have limits. */
function getTickedAnalyses() {
  const { limits } = getSettings();
  const ready = state.project.analyses.filter((analysis) => !analysis.missing_input).map(({ name }) => name);
  const isDefault = (/** @type {string} */ name) => name === state.analysis || Object.keys(limits[name] ?? {}).length;
  return ready.filter((name) => state.reportAnalyses?.includes(name) ?? isDefault(name));
}

export function renderReport() {
  const { project } = state;
  const recipe = project.fixed_recipe ?? state.recipe;
  const ticked = recipe ? [] : getTickedAnalyses();
  const { limits } = getSettings();
  const availability = project.analyses.map((analysis) => analysis.missing_input);
  render(procedures, [recipe, ticked, project.recipes, availability, limits], () => createProcedures(recipe, ticked));
  renderSpecimens();
  for (const { table, name, input, timer } of detailInputs) {
    const value = getSettings()[table][name] ?? "";
    if (!timer && input.value.trim() !== value) input.value = value;
  }
  paperSelect.value = getSettings().order.paper ?? "a4";
  renderAction(recipe, ticked);
  render(reports, [project.reports, state.comparedRuns], createReportList);
}

/** @param {string} recipe @param {string[]} ticked */
function createProcedures(recipe, ticked) {
  const { analyses, recipes, fixed_recipe: fixedRecipe } = state.project;
  const checkboxes = analyses.map(({ name, title, missing_input: missingInput }) => {
    const isTicked = ticked.includes(name);
    const reportAnalyses = isTicked ? ticked.filter((other) => other !== name) : [...ticked, name];
    const onchange = () => updateState({ recipe: "", reportAnalyses });
    const limitCount = Object.values(getSettings().limits[name] ?? {}).filter(Boolean).length;
    return h(
      "label",
      { class: "choice row", title: missingInput ?? "" },
      h("input", { type: "checkbox", "aria-label": title, checked: isTicked, disabled: !!missingInput, onchange }),
      h("span", { class: "grow" }, title, limitCount > 0 && createHint(formatCount(limitCount, "limit"))),
    );
  });
  const radios = recipes.map(({ name, description, files, manual_kinds: [manualKind] }) =>
    h(
      "label",
      { class: "choice row" },
      h("input", {
        type: "radio",
        "aria-label": name,
        checked: name === recipe,
        onchange: () => updateState({ recipe: name }),
      }),
      h("span", { class: "grow" }, h("strong", {}, name), createHint(description)),
      !!manualKind &&
        !fixedRecipe &&
        createLink(
          "Follow it…",
          () => sendChange("recipes/adopt", { name }).then((done) => done && selectTab(manualKind)),
          {
            title: "Take its template, options and limits into the panel",
          },
        ),
      files.map((file) =>
        h(
          "a",
          { href: getFileUrl("recipes", file), title: `Download ${file}` },
          file.endsWith(".toml") ? "Recipe" : "Model",
        ),
      ),
    ),
  );
  if (fixedRecipe) return [h("h2", {}, "Recipe"), ...radios];
  return [
    h(
      "div",
      { class: "row wide" },
      h("h2", { class: "grow" }, "What to measure"),
      ticked.length > 0 && createLink("Save as a recipe…", () => openRecipeDialog(ticked)),
      createLink("Load a recipe…", () => chooseFiles(".toml,.nital"), {
        title: "Choose the .toml with its .nital models",
      }),
    ),
    h("div", { class: "fields three" }, checkboxes),
    ...radios,
  ];
}

function renderSpecimens() {
  const groups = [...groupImages()].map(([name, images]) => `${name} (${formatCount(images.length, "image")})`);
  const hasImage = !!state.image;
  render(specimens, [groups, hasImage], () => [
    h(
      "div",
      { class: "row wide" },
      h("h2", { class: "grow" }, "Specimens"),
      createLink("Add images…", chooseFiles),
      !!state.project.fixed_recipe && hasImage && createLink("Scale…", openScaleDialog),
      createLink("Name, group, remove…", openSpecimensDialog),
    ),
    h("p", { class: "soft" }, groups.join(", ")),
  ]);
}

/** @param {string} recipe @param {string[]} analyses */
function renderAction(recipe, analyses) {
  const task = state.status.run;
  const imageCount = state.project.images.length;
  progressText.textContent = task?.total
    ? `${task.step}: ${task.done} of ${task.total}`
    : `${task?.step || "Starting"}…`;
  if (task?.total) Object.assign(progressBar, { max: task.total, value: task.done });
  else progressBar.removeAttribute("value");
  const onclick = () => (recipe ? runRecipe(recipe) : sendChange("run", { analyses }));
  const disabled = !recipe && !analyses.length;
  render(action, [isTaskActive(task) || task, recipe, analyses, imageCount], () =>
    isTaskActive(task)
      ? [progressBar, h("div", { class: "row" }, progressText, cancelButton)]
      : [
          h("button", { class: "primary", disabled, onclick }, `Run ${formatCount(imageCount, "image")}`),
          !!task?.error && h("p", { class: "note error", role: "alert" }, task.error),
          !!task?.error?.startsWith("Set the scale") &&
            h("button", { onclick: () => openScaleDialog() }, "Set the scale…"),
          task?.state === "cancelled" && createHint("Cancelled. No report was made."),
        ],
  );
}

/** @param {string} recipe */
function runRecipe(recipe) {
  const conflicts = state.project.recipes.find(({ name }) => name === recipe)?.conflicts ?? [];
  if (!conflicts.length) return sendChange("run", { recipe });
  const hint = createHint("To use this project’s settings, cancel and tick the analyses instead of the recipe.");
  openDialog(`${recipe} differs from the panel`, [...conflicts.map((text) => h("p", { class: "note" }, text)), hint], {
    label: "Use the recipe’s",
    submit: () => submitChange("run", { recipe, overrides_panel: true }),
  });
}

/** @param {string[]} analyses */
export function openRecipeDialog(analyses) {
  const name = h("input", { type: "text", required: true, value: `${state.project.name} ${analyses.join(" ")}` });
  const titles = analyses.map((analysis) => getAnalysis(analysis).title).join(", ");
  const pixelSizeUm = state.image?.pixel_size_um;
  const fixesScale = h("input", { type: "checkbox" });
  async function submit() {
    await submitChange("recipes", {
      name: name.value,
      analyses,
      pixel_size_um: fixesScale.checked ? pixelSizeUm : null,
    });
    updateState({ showsReport: true, recipe: name.value.trim() });
  }
  openDialog(
    "Save a recipe",
    [
      createHint(`It keeps the models, options and limits of ${titles}, so that anyone can run them on new images.`),
      createField("Name", name),
      !!pixelSizeUm &&
        h("label", { class: "row" }, fixesScale, `Always use ${formatPixelSize(pixelSizeUm)}, whatever the files say`),
    ],
    { label: "Save", submit },
  );
  name.select();
}
