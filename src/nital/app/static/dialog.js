// Modal forms.

/** @import {Child} from "./dom.js" */
import { getErrorMessage } from "./api.js";
import { h } from "./dom.js";

/**
 * If `submit` rejects, its message is shown and the dialog stays open. Without `action` there is only a Close button.
 * @param {string} title @param {Child[]} content @param {{label: string, submit: () => Promise<unknown>}} [action]
 */
export function openDialog(title, content, action) {
  const errorNote = h("p", { class: "note error", role: "alert", hidden: true });
  const closeButton = h("button", { type: "button", onclick: () => dialog.close() }, action ? "Cancel" : "Close");
  const submitButton = h("button", { class: "primary" }, action?.label);
  const buttons = h("div", { class: "actions" }, action && submitButton, closeButton);
  const form = h("form", { class: "stack" }, h("h2", {}, title), content, errorNote, buttons);
  const dialog = h("dialog", { "aria-label": title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    // A request that has been sent cannot be cancelled.
    closeButton.disabled = submitButton.disabled = true;
    try {
      await action?.submit();
      dialog.close();
    } catch (error) {
      Object.assign(errorNote, { hidden: false, textContent: getErrorMessage(error) });
    }
    closeButton.disabled = submitButton.disabled = false;
  };
  dialog.addEventListener("cancel", (event) => closeButton.disabled && event.preventDefault());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/** @param {string} label @param {HTMLElement} control */
export function createField(label, control) {
  control.setAttribute("aria-label", label);
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/** @param {Record<string, string>} labels by value @param {string} value */
export function createSelect(labels, value) {
  return h(
    "select",
    { value },
    Object.entries(labels).map(([option, label]) => h("option", { value: option }, label)),
  );
}
