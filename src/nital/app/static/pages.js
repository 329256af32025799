// Choosing which images of a file of many, such as a LIF, belong to the project.

/** @import {Stack} from "./types.js" */
import { submitChange } from "./changes.js";
import { createField, openDialog } from "./dialog.js";
import { createHint, createLink, h } from "./dom.js";
import { state } from "./store.js";

/** @param {Stack} stack */
export function openPagesDialog({ id, keys }) {
  const counted = new Set([...state.project.images, ...state.project.removed].map(({ key }) => key));
  const checkboxes = keys.map((key, page) =>
    h("input", { type: "checkbox", checked: counted.has(key), "aria-label": `Image ${page + 1}` }),
  );
  const numbers = h("input", { type: "text", placeholder: "such as 1-5, 12" });
  numbers.oninput = () => {
    const ranges = [...numbers.value.matchAll(/(\d+)(?:\s*[-–]\s*(\d+))?/g)].map(([, first, last]) => [
      +first,
      +(last ?? first),
    ]);
    checkboxes.forEach((box, page) => (box.checked = ranges.some(([first, last]) => first <= page + 1 && page < last)));
  };
  const tiles = keys.map((key, page) =>
    h(
      "label",
      { class: "choice" },
      h("img", { loading: "lazy", alt: "", src: `api/images/${key}/thumbnail` }),
      h("span", { class: "row" }, checkboxes[page], String(page + 1)),
    ),
  );
  const tickAll = () => checkboxes.forEach((box) => (box.checked = true));
  const submit = () =>
    submitChange(`images/${keys[0]}/pages`, { pages: [...keys.keys()].filter((page) => checkboxes[page].checked) });
  const content = [
    createHint(`It holds ${keys.length} images. Only those that you tick are measured.`),
    h("div", { class: "pages" }, tiles),
    h(
      "div",
      { class: "row bottom" },
      h("div", { class: "grow" }, createField("Numbers", numbers)),
      createLink("Tick all", tickAll),
    ),
  ];
  openDialog(`Which images of ${id}?`, content, { label: "Use these", submit }).classList.add("wide");
}
