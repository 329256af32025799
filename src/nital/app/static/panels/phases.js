// The sections for painting phases.

/** @import {PhaseClass} from "../types.js" */
/** @import {Section} from "./sections.js" */
import { sendChange, submitChange } from "../changes.js";
import { openDialog } from "../dialog.js";
import { createLink, createTextInput, h } from "../dom.js";
import { formatCount } from "../format.js";
import { createIcon } from "../icons.js";
import { patchSettings } from "../outbox.js";
import { getAnalysis, getCurrentClass, selectClass, selectImage, state, updateState } from "../store.js";
import { createHeading, createLegendItem, createSwatch } from "./sections.js";

/** The image that the model is least sure of, among those without labels if there are any. */
export function findNextImage() {
  const percents = state.status.uncertain_percent;
  const rated = state.project.images.filter(({ key }) => key in percents);
  const unlabelled = rated.filter((image) => !image.edit_counts.phases);
  return (unlabelled.length ? unlabelled : rated).sort((a, b) => percents[b.key] - percents[a.key]).at(0);
}

/** @returns {Section} */
export function getClassesSection() {
  const { classes } = state.project.settings;
  // Choosing a class must not rebuild the list, which would take the click away from a name that is being edited.
  for (const row of document.querySelectorAll(".class"))
    row.classList.toggle("chosen", row.id === `class-${getCurrentClass().id}`);
  /** @param {string} text @param {boolean} isCorrecting @param {string} title */
  function createModeButton(text, isCorrecting, title) {
    const onclick = () => updateState({ isCorrecting });
    return h("button", { class: "grow", title, "aria-pressed": isCorrecting === state.isCorrecting, onclick }, text);
  }
  const isUntrained = !!getAnalysis().missing_input;
  const builtInModel = state.project.constants.built_in_models[0];
  const useBuiltInModel = () => patchSettings({ options: { phases: { model: builtInModel } } });
  return [
    [classes.map(({ id, name }) => [id, name]), state.isCorrecting, isUntrained],
    () => [
      createHeading("Phases", createLink("Add a phase", addClass)),
      h("div", { class: "classes" }, classes.map(createClassRow)),
      isUntrained && classes.length === 2 && createLink(`Or use the built-in ${builtInModel} model`, useBuiltInModel),
      (!isUntrained || state.isCorrecting) &&
        h(
          "div",
          { class: "row" },
          createModeButton("Teach", false, "Strokes are examples for the model (C switches)"),
          createModeButton("Correct the map", true, "Strokes overrule the model on this image (C switches)"),
        ),
    ],
  ];
}

async function addClass() {
  const added = (await sendChange("classes"))?.settings.classes.at(-1);
  if (!added) return;
  selectClass(added.id);
  /** @type {HTMLInputElement | null} */ (document.querySelector(`#class-${added.id} input`))?.select();
}

/** @param {number} id */
function removeClass(id) {
  const phase = state.project.settings.classes.find((candidate) => candidate.id === id);
  if (!phase?.stroke_count) return sendChange("classes", { id });
  const text = `Its ${formatCount(phase.stroke_count, "stroke")} will no longer count. Undo brings both back.`;
  openDialog(`Remove ${phase.name}?`, [h("p", {}, text)], {
    label: "Remove",
    submit: () => submitChange("classes", { id }),
  });
}

/** @param {PhaseClass} phase @param {number} index */
function createClassRow({ id, name, colour }, index) {
  /** @param {string} text @param {HTMLInputElement} input */
  async function renameClass(text, input) {
    if (!text || !(await sendChange("classes", { id, name: text }))) input.value = name;
  }
  const onclick = (/** @type {Event} */ event) => (event.stopPropagation(), removeClass(id));
  return h(
    "div",
    {
      id: `class-${id}`,
      class: id === getCurrentClass().id ? "class chosen" : "class",
      onclick: () => selectClass(id),
    },
    h("button", { class: "quiet", "aria-label": `Paint ${name}` }, createSwatch(colour)),
    createTextInput(name, renameClass, {
      maxLength: 60,
      title: "Click to rename",
      "aria-label": `Name of phase ${index + 1}`,
    }),
    state.project.settings.classes.length > 2 &&
      h(
        "button",
        { class: "quiet remove", title: "Remove", "aria-label": `Remove ${name}`, onclick },
        createIcon("bad"),
      ),
    index < 9 && h("kbd", {}, String(index + 1)),
  );
}

export function toggleUncertainty() {
  updateState({ showsUncertainty: !state.showsUncertainty, showsOverlay: true });
}

export function selectNextImage() {
  selectImage(findNextImage()?.key ?? state.imageKey);
}

/** @returns {Section} */
export function getGuidanceSection() {
  const next = findNextImage();
  const isElsewhere = !!next && next.key !== state.imageKey;
  const isUntrained = !!getAnalysis().missing_input;
  const title = `${next?.id ?? "Known once the model is trained"} (N)`;
  const legend = createLegendItem(state.project.constants.colours.uncertain, "Unsure. The rings mark the best places.");
  return [
    [isUntrained, state.showsUncertainty, isElsewhere, title],
    () =>
      isUntrained
        ? []
        : [
            createHeading("Where to label next"),
            h(
              "div",
              { class: "row" },
              h(
                "button",
                { class: "grow", title: "U", "aria-pressed": state.showsUncertainty, onclick: toggleUncertainty },
                "Show uncertainty",
              ),
              h(
                "button",
                { class: "grow", disabled: !isElsewhere, title, onclick: selectNextImage },
                "Least sure image",
              ),
            ),
            state.showsUncertainty && h("div", { class: "small" }, legend),
          ],
  ];
}
