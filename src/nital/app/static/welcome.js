// The page for a project with no images.

import { sendChange } from "./changes.js";
import { createHint, getElement, h, render } from "./dom.js";
import { createIcon } from "./icons.js";
import { createRecentList } from "./projects.js";
import { selectTab, state, updateState } from "./store.js";
import { chooseFiles } from "./uploads.js";

/** @param {string} kind @param {string} title @param {string} description @param {string} tab */
function createSampleButton(kind, title, description, tab) {
  async function createSamples() {
    updateState({ activity: "Simulating micrographs…" });
    selectTab(tab);
    await sendChange(`samples/${kind}`);
    updateState({ activity: "" });
  }
  const properties = { class: "tile grow", disabled: !!state.activity, onclick: createSamples };
  return h("button", properties, h("strong", {}, title), createHint(description));
}

export function renderWelcome() {
  const { fixed_recipe: recipe, directory } = state.project;
  render(getElement("welcome"), [state.activity, directory], () => [
    h(
      "div",
      { class: "welcome stack" },
      h("h2", {}, recipe ? `${recipe}: add the images` : "From micrographs to a certificate"),
      h(
        "div",
        { class: "target stack" },
        createIcon("upload"),
        h("strong", {}, state.activity || "Drop images or a folder here"),
        createHint("PNG, JPEG, BMP, TIFF, CZI or LIF. Each folder becomes a specimen."),
        h("button", { class: "primary", onclick: () => chooseFiles() }, "Choose files…"),
      ),
      !state.activity && createRecentList("Recent projects"),
      !recipe && [
        h("p", { class: "soft" }, "or try it on simulated images"),
        h(
          "div",
          { class: "row" },
          createSampleButton("steel", "Steel", "Phase fractions", "phases"),
          createSampleButton("aluminium", "Aluminium", "Grain size and grade", "grains"),
        ),
      ],
      createHint(`Nothing leaves this computer. The images and your work are kept in ${directory}`),
    ),
  ]);
}
