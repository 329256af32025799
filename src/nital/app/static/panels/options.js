// The form for an analysis's options, built from the fields that its definition declares.

/** @import {OptionField} from "../types.js" */
/** @import {Section} from "./sections.js" */
import { createField } from "../dialog.js";
import { createHint, createTextInput, h, showToast } from "../dom.js";
import { parseNumber } from "../format.js";
import { patchSettings } from "../outbox.js";
import { getAnalysis, getSettings, state } from "../store.js";
import { createDetails } from "./sections.js";

/** @param {OptionField} field @returns {any} */
const getValue = ({ path }) => path.reduce((value, key) => value?.[key], /** @type {any} */ (getSettings())) ?? null;

/** @param {OptionField} field @param {unknown} value null restores the default */
function setValue({ path }, value) {
  patchSettings(/** @type {object} */ (path.reduceRight((inner, key) => ({ [key]: inner }), value)));
}

/** @returns {Section} */
export function getOptionsSection() {
  const options = state.project.fixed_recipe ? [] : getAnalysis().options;
  const values = options.map(getValue);
  const [primary, others] = [true, false].map((isPrimary) => options.filter((field) => field.is_primary === isPrimary));
  const changedCount = others.filter((field) => ![null, field.default].includes(getValue(field))).length;
  const summary = changedCount ? `Options (${changedCount} changed)` : "Options";
  return [
    [options, values],
    () => [
      ...primary.map(createControl),
      others.length > 0 && createDetails(`options ${state.analysis}`, summary, others.map(createControl)),
    ],
  ];
}

/** @param {OptionField} field */
function createControl(field) {
  const { type, label, description: title, choices } = field;
  const value = getValue(field);
  if (type === "boolean") {
    const checkbox = h("input", { type: "checkbox", checked: value ?? field.default, "aria-label": label });
    checkbox.onchange = () => setValue(field, checkbox.checked);
    return h("label", { class: "row" }, checkbox, h("span", {}, label, !!title && createHint(title)));
  }
  if (type === "choice" || type === "preset") {
    /** @param {any} choice */
    const isChosen = (choice) =>
      type === "preset"
        ? Object.entries(choice).every(([key, option]) => (value?.[key] ?? null) === option)
        : choice === (value ?? field.default);
    const options = choices.map(([choice, text], index) =>
      h("option", { value: type === "preset" ? index : String(choice ?? "") }, text),
    );
    const select = h("select", { title, selectedIndex: choices.findIndex(([choice]) => isChosen(choice)) }, options);
    select.onchange = () => setValue(field, choices[select.selectedIndex][0]);
    return createField(label, select);
  }
  const initialText = [value ?? []].flat().join("; ");
  /** @param {string} text @param {HTMLInputElement} input */
  function commit(text, input) {
    const parts = field.is_list ? text.split(/\s*;\s*|,\s+/) : [text];
    const parsed = parts.map((part) => (type === "number" ? parseNumber(part) : part));
    if (!text || !parsed.some(Number.isNaN)) return setValue(field, !text ? null : field.is_list ? parsed : parsed[0]);
    showToast(`${label}: "${text}" is not a clear number. Type digits, with a point for decimals.`);
    input.value = initialText;
  }
  const placeholder = [field.default ?? []].flat().join("; ") || (field.is_list ? "separated by ;" : "");
  const control = createField(label, createTextInput(initialText, commit, { title, placeholder }));
  if (title) control.append(h("span", {}, title));
  return control;
}
