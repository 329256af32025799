// The section for teaching an analysis its roles.

/** @import {Role} from "../types.js" */
/** @import {Section} from "./sections.js" */
import { createHint, createLink, h } from "../dom.js";
import { countClicks, getCurrentRole, listShownRoles, selectRole, startTeaching } from "../roles.js";
import { selectTool, state } from "../store.js";
import { isTeaching } from "../tools.js";
import { createHeading, createSwatch } from "./sections.js";

/** @returns {Section} */
export function getTeachSection() {
  const isShown = isTeaching();
  const [roles, current] = [listShownRoles(), getCurrentRole()];
  const counts = roles.map(({ name }) => countClicks(name));
  /** @param {Role} role @param {number} index */
  const createButton = ({ name, colour, hint, is_required: isRequired }, index) =>
    h(
      "button",
      {
        class: "quiet",
        title: hint,
        "aria-label": `Click ${name}`,
        "aria-pressed": name === current?.name,
        onclick: () => selectRole(name),
      },
      createSwatch(colour),
      h(
        "span",
        { class: "row grow" },
        name,
        h("span", { class: "small" }, String(counts[index] || (isRequired ? "" : "if present"))),
      ),
      index < 9 && h("kbd", {}, String(index + 1)),
    );
  return [
    [isShown, roles, counts, current],
    () =>
      isShown
        ? [
            createHeading(
              "Teach",
              createLink("Done", () => selectTool("move")),
            ),
            h("div", { id: "roles", class: "classes" }, roles.map(createButton)),
            createHint("Three to five clicks each, or short strokes. A second click takes one back."),
          ]
        : [],
  ];
}

/** @param {string} text @param {string} [className] */
export function createTeachButton(text, className = "") {
  return state.roles.length > 0 && !isTeaching() && h("button", { class: className, onclick: startTeaching }, text);
}
