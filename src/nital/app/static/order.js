// The further details of an order, typed or read from a LIMS file.

import { readBase64 } from "./api.js";
import { sendChange, submitChange } from "./changes.js";
import { createField, createSelect, openDialog } from "./dialog.js";
import { createHint, h } from "./dom.js";
import { groupImages } from "./specimens.js";
import { getSettings } from "./store.js";

const TEXTS = {
  customer_address: "Customer’s address",
  specification: "Specification",
  description: "Description of the specimens",
  place: "Place of test",
  deviations: "Deviations from the method",
};
const DATES = { received: "Received", tested: "Tested" };
const SPECIMEN_DETAILS = ["heat", "material", "description"];

export function openOrderDialog() {
  const { order } = getSettings();
  /** @param {Record<string, string>} labels @param {string} type */
  const createInputs = (labels, type) =>
    Object.entries(labels).map(([name, label]) => ({
      name,
      label,
      input: h("input", { type, value: order[name] ?? "" }),
    }));
  const rules = {
    guarded: "Guarded: the whole interval within the limit",
    simple: "Simple: the value within the limit",
  };
  const fields = [
    ...createInputs(TEXTS, "text"),
    { name: "decision_rule", label: "Decision rule", input: createSelect(rules, order.decision_rule ?? "guarded") },
    ...createInputs(DATES, "date"),
    {
      name: "language",
      label: "Language",
      input: createSelect({ "": "The lab’s", en: "English", de: "German" }, order.language ?? ""),
    },
  ];
  const specimens = [...groupImages().keys()].map((specimen) => ({
    specimen,
    fields: SPECIMEN_DETAILS.map((name) => ({
      name,
      input: h("input", {
        type: "text",
        value: order.specimens?.[specimen]?.[name] ?? "",
        placeholder: name,
        "aria-label": `${name} of ${specimen}`,
      }),
    })),
  }));
  /** @param {{name: string, input: {value: string}}[]} entries */
  const readValues = (entries) =>
    Object.fromEntries(entries.map(({ name, input }) => [name, input.value.trim() || null]));
  const submit = () =>
    submitChange("settings", {
      order: {
        ...readValues(fields),
        specimens: Object.fromEntries(specimens.map((one) => [one.specimen, readValues(one.fields)])),
      },
    });
  const rows = specimens.map(({ specimen, fields: own }) =>
    h(
      "div",
      { class: "fields four" },
      h("span", { class: "name" }, specimen),
      own.map(({ input }) => input),
    ),
  );
  const content = [
    h(
      "div",
      { class: "fields" },
      fields.map(({ label, input }) => createField(label, input)),
    ),
    createHint("Each specimen’s own details, where they differ from the order’s:"),
    h("div", { class: "specimen-list" }, rows),
  ];
  openDialog("Details of the order", content, { label: "Save", submit }).classList.add("wide");
}

export function chooseOrderFile() {
  const input = h("input", { type: "file", accept: ".csv,.json" });
  input.onchange = async () => {
    for (const file of input.files ?? []) sendChange("order", { name: file.name, content: await readBase64(file) });
  };
  input.click();
}
