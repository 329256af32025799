// The top of the page: the project, the tabs, and undo and redo.

/** @import {IconName} from "./icons.js" */
import { revertStep } from "./changes.js";
import { openChooser } from "./chooser.js";
import { createLink, getElement, h, render } from "./dom.js";
import { createIcon } from "./icons.js";
import { openProjectsDialog, openRenameDialog } from "./projects.js";
import { openShortcutsDialog } from "./shortcuts.js";
import { isOutdated, selectTab, state } from "./store.js";

const MAX_TABS = 5;
/** Analyses that were opened in this page keep their tab while there is room. Those that the project uses always do. */
const openedAnalyses = new Set(["phases", "grains", "grade"]);

const title = h("div", { class: "row" });
const tabs = h("div", { class: "tabs", role: "tablist" });
const saveStatus = h("span", { id: "saved", class: "small" });
const buttons = h("div", { class: "row end" });
getElement("header").append(title, tabs, h("div", { class: "row end" }, saveStatus, buttons));

export function renderHeader() {
  const { project, pending } = state;
  const hasImages = project.images.length > 0;
  const canEdit = hasImages && listTabs().length > 0;
  document.title = hasImages ? `${project.name} – nital` : "nital";
  render(title, [project.directory, project.name, hasImages], () => [
    h("img", { src: "icon.svg", width: 22, height: 22, alt: "" }),
    h("h1", {}, "nital"),
    hasImages &&
      h(
        "button",
        {
          class: "quiet directory",
          title: `Rename\n${project.directory}`,
          "aria-label": "Rename the project",
          onclick: openRenameDialog,
        },
        h("span", { class: "name" }, project.name),
      ),
    hasImages &&
      project.can_switch_project &&
      createLink(project.fixed_recipe ? "Next order…" : "Projects…", openProjectsDialog),
  ]);
  renderTabs(canEdit);

  /** @param {IconName} icon @param {string} label @param {string} keys @param {boolean} isEnabled @param {() => void} onclick */
  const createButton = (icon, label, keys, isEnabled, onclick) =>
    canEdit &&
    h(
      "button",
      { class: "quiet", title: `${label} (${keys})`, "aria-label": label, disabled: !isEnabled, onclick },
      createIcon(icon),
    );
  const canUndo = project.can_undo || !!state.saveError;
  render(buttons, [canEdit, canUndo, project.can_redo], () => [
    createButton("undo", "Undo", "Ctrl+Z", canUndo, () => revertStep("undo")),
    createButton("redo", "Redo", "Ctrl+Y", project.can_redo, () => revertStep("redo")),
    createButton("help", "Shortcuts", "?", true, openShortcutsDialog),
  ]);
  const idleText = isOutdated() && !state.showsReport ? "Updating…" : project.is_read_only ? "Read-only" : "All saved";
  const text = state.activity || (state.saveError ? "Not saved" : pending.length ? "Saving…" : idleText);
  saveStatus.textContent = hasImages ? text : "";
}

/** An operator has only the tabs in which the recipe needs a person. @returns {string[]} */
function listTabs() {
  const { analyses, fixed_recipe: fixedRecipe, recipes } = state.project;
  if (fixedRecipe) return recipes[0].manual_kinds;
  openedAnalyses.delete(state.analysis);
  openedAnalyses.add(state.analysis);
  const used = new Set([state.analysis, ...analyses.filter((analysis) => analysis.is_used).map(({ name }) => name)]);
  const others = [...openedAnalyses].filter((name) => !used.has(name)).toReversed();
  return [...used, ...others.slice(0, Math.max(0, MAX_TABS - used.size))];
}

/** @param {boolean} isShown */
function renderTabs(isShown) {
  const names = listTabs();
  const entries = state.project.analyses
    .filter(({ name }) => names.includes(name))
    .map(({ name, title }) => [name, title]);
  const current = state.showsReport ? "report" : state.analysis;
  /** @param {string[]} entry */
  const createTab = ([name, text]) =>
    h("button", { role: "tab", "aria-selected": name === current, onclick: () => selectTab(name) }, text);
  const chooser = h("button", { "aria-label": "More analyses", onclick: openChooser }, createIcon("add"), "Analysis");
  render(tabs, [entries, current, isShown], () =>
    isShown
      ? [
          ...entries.map(createTab),
          !state.project.fixed_recipe && chooser,
          h("span", { class: "divider" }),
          createTab(["report", "Report"]),
        ]
      : [],
  );
}
