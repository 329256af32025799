// The top of the page: the project, the tabs, and undo and redo.

/** @import {IconName} from "./icons.js" */
import { revertStep } from "./changes.js";
import { openDialog } from "./dialog.js";
import { createHint, createLink, getElement, h, render } from "./dom.js";
import { createIcon } from "./icons.js";
import { openProjectsDialog, openRenameDialog } from "./projects.js";
import { openShortcutsDialog } from "./shortcuts.js";
import { isOutdated, selectTab, state } from "./store.js";

const MAX_TABS = 5;
/** Analyses that were opened in this page keep their tab. */
const openedAnalyses = new Set(["phases", "grains", "grade"]);

const title = h("div", { class: "row" });
const tabs = h("div", { class: "tabs", role: "tablist" });
const saveStatus = h("span", { id: "saved", class: "small" });
const buttons = h("div", { class: "row end" });
getElement("header").append(title, tabs, h("div", { class: "row end" }, saveStatus, buttons));

export function renderHeader() {
  const { project, pending } = state;
  const hasImages = project.images.length > 0;
  const canEdit = hasImages && !project.fixed_recipe;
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

/** @param {boolean} isShown */
function renderTabs(isShown) {
  const { analyses } = state.project;
  openedAnalyses.add(state.analysis);
  /** @param {import("./types.js").Analysis} analysis */
  const getRank = ({ name, is_used: isUsed }) =>
    name === state.analysis ? 0 : isUsed ? 1 : 2 - [...openedAnalyses].indexOf(name) / 100;
  const candidates = analyses.filter(({ name, is_used: isUsed }) => isUsed || openedAnalyses.has(name));
  const shown = candidates.toSorted((a, b) => getRank(a) - getRank(b)).slice(0, MAX_TABS);
  const entries = candidates.filter((analysis) => shown.includes(analysis)).map(({ name, title }) => [name, title]);
  const current = state.showsReport ? "report" : state.analysis;
  /** @param {string[]} entry */
  const createTab = ([name, text]) =>
    h("button", { role: "tab", "aria-selected": name === current, onclick: () => selectTab(name) }, text);
  render(tabs, [entries, current, isShown], () =>
    isShown
      ? [
          ...entries.map(createTab),
          h("button", { "aria-label": "More analyses", onclick: openAnalysisDialog }, "More…"),
          h("span", { class: "divider" }),
          createTab(["report", "Report"]),
        ]
      : [],
  );
}

function openAnalysisDialog() {
  const cards = state.project.analyses.map(({ name, title, description }) =>
    h(
      "button",
      { type: "button", class: "tile", "aria-label": title, onclick: () => (dialog.close(), selectTab(name)) },
      h("strong", {}, title),
      createHint(description),
    ),
  );
  const dialog = openDialog("What do you want to measure?", [h("div", { class: "tiles" }, cards)]);
  dialog.classList.add("wide");
}
