// The list of recent projects.

/** @import {RecentProject} from "./types.js" */
import { request } from "./api.js";
import { sendChange } from "./changes.js";
import { openDialog } from "./dialog.js";
import { createHint, h } from "./dom.js";

/**
 * An element that fills itself when the server answers.
 * @param {string} title @param {() => void} [onOpen] @param {string} [emptyText] shown if there are no projects
 */
export function createRecentList(title, onOpen, emptyText = "") {
  const list = h("div", { class: "recent" });
  /** @param {RecentProject} project */
  const createItem = ({ directory, name, opened }) =>
    h(
      "button",
      { type: "button", title: directory, onclick: () => (onOpen?.(), sendChange("open", { directory })) },
      h("strong", {}, name),
      h("span", { class: "small grow" }, directory),
      h("span", { class: "small" }, opened),
    );
  request("recent").then(
    (projects) => list.append(createHint(projects.length ? title : emptyText), ...projects.map(createItem)),
    () => {},
  );
  return list;
}

export function openProjectsDialog() {
  const list = createRecentList("Open a recent project", () => dialog.close(), "There is no other recent project.");
  const dialog = openDialog("Projects", [list], { label: "New project", submit: () => sendChange("open") });
  dialog.classList.add("wide");
}
