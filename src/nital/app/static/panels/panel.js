// The side panel: the open analysis's sections, and the way on to a report.

/** @import {Section} from "./sections.js" */
import { getElement, h, render } from "../dom.js";
import { openRecipeDialog } from "../report.js";
import { getChosenModel, getMissingInput, state, updateState } from "../store.js";
import { getCountSection } from "../counting.js";
import { getDrawingsSection, getTemplateSection } from "./drawings.js";
import { getExamplesSection } from "./grade.js";
import { getOptionsSection } from "./options.js";
import { getClassesSection, getGuidanceSection } from "./phases.js";
import { getImageSection, getSpecimenSection } from "./results.js";
import { getCommandSection, getEditsSection, getNotesSection, getScoreSection, getSkipSection } from "./sections.js";
import { getSelectionSection } from "./selection.js";
import { getTeachSection } from "./teach.js";
import { getThresholdSection } from "./threshold.js";

const scrollArea = h("div", { class: "scroll" });
const footer = h("footer");
getElement("panel").append(scrollArea, footer);

/** Only the sections for training a model are specific to an analysis. @returns {[Section[], Section[]]} */
function getTrainingSections() {
  if (getChosenModel(state.analysis)) return [[], []];
  if (state.analysis === "grade") return [[getExamplesSection()], [getScoreSection()]];
  if (state.analysis !== "phases") return [[], []];
  const usesThresholds = state.project.settings.phase_method === "threshold";
  return [[getClassesSection()], usesThresholds ? [getThresholdSection()] : [getGuidanceSection(), getScoreSection()]];
}

export function renderPanel() {
  const [inputSections, modelSections] = getTrainingSections();
  // The joint and the counting method decide all the rest.
  const optionsComeFirst = ["weld", "counts"].includes(state.analysis);
  const sections = [
    getSelectionSection(),
    getTeachSection(),
    getCountSection(),
    getTemplateSection(),
    ...(state.analysis === "dimensions" ? [getDrawingsSection()] : []),
    ...(optionsComeFirst ? [getOptionsSection()] : []),
    ...inputSections,
    getImageSection(),
    getNotesSection(),
    ...(state.analysis === "dimensions" ? [] : [getDrawingsSection()]),
    ...modelSections,
    getSpecimenSection(),
    getEditsSection(),
    getSkipSection(),
    ...(optionsComeFirst ? [] : [getOptionsSection()]),
    getCommandSection(),
  ];
  render(scrollArea, [state.analysis, sections.length], () => sections.map(() => h("section", { class: "stack" })));
  sections.forEach(([inputs, build], index) =>
    render(/** @type {HTMLElement} */ (scrollArea.children[index]), inputs, build),
  );
  const missingInput = getMissingInput();
  const shared = { disabled: !!missingInput, title: missingInput ?? "" };
  const openReport = () => updateState({ showsReport: true, recipe: "", reportAnalyses: null });
  render(footer, [missingInput], () => [
    !state.project.fixed_recipe &&
      h("button", { ...shared, onclick: () => openRecipeDialog([state.analysis]) }, "Save recipe…"),
    h("button", { ...shared, class: "primary grow", onclick: openReport }, "Make a report…"),
  ]);
}
