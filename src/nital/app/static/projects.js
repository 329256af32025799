// The list of recent projects.

/** @import {RecentProject} from "./types.js" */
import { request } from "./api.js";
import { sendChange, submitChange } from "./changes.js";
import { createField, openDialog } from "./dialog.js";
import { createHint, h } from "./dom.js";
import { state } from "./store.js";

const MAX_LISTED_PROJECTS = 12;

/**
 * An element that fills itself when the server answers.
 * @param {string} title @param {() => void} [onOpen] @param {string} [emptyText] shown if there are no projects
 */
export function createRecentList(title, onOpen, emptyText = "") {
  const list = h("div", { class: "recent" });
  /** @param {RecentProject} project */
  const createItem = ({ directory, name, details, opened }) =>
    h(
      "button",
      { type: "button", title: directory, onclick: () => (onOpen?.(), sendChange("open", { directory })) },
      h("strong", {}, name),
      h("span", { class: "small grow" }, details || directory),
      h("span", { class: "small" }, opened),
    );
  /** @param {RecentProject[]} projects */
  function showProjects(projects) {
    const items = h("div", { class: "recent" });
    const search = h("input", {
      type: "text",
      placeholder: "Customer, order, heat, number, name or date",
      "aria-label": "Search the projects",
    });
    function filterItems() {
      const words = search.value.toLowerCase().split(/\s+/);
      const isMatch = (/** @type {RecentProject} */ { name, details, opened }) =>
        words.every((word) => `${name} ${details} ${opened}`.toLowerCase().includes(word));
      items.replaceChildren(...projects.filter(isMatch).slice(0, MAX_LISTED_PROJECTS).map(createItem));
    }
    search.oninput = filterItems;
    search.onkeydown = (event) =>
      void (event.key === "Enter" && (event.preventDefault(), items.querySelector("button")?.click()));
    filterItems();
    list.append(createHint(projects.length ? title : emptyText), ...(projects.length > 1 ? [search] : []), items);
  }
  request("recent").then(showProjects, () => {});
  return list;
}

export function openRenameDialog() {
  const name = h("input", { type: "text", maxLength: 60, value: state.project.name });
  const submit = () => submitChange("settings", { name: name.value.trim() || null });
  openDialog("Rename the project", [createField("Project name", name)], { label: "Save", submit });
  name.select();
}

export function openProjectsDialog() {
  const list = createRecentList("Open a recent project", () => dialog.close(), "There is no other recent project.");
  const dialog = openDialog("Projects", [list], { label: "New project", submit: () => sendChange("open") });
  dialog.classList.add("wide");
}
