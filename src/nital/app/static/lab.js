// The lab's details, which every certificate made on this computer states.

import { getErrorMessage, post, readBase64, request } from "./api.js";
import { createField, createSelect, openDialog } from "./dialog.js";
import { createHint, createLink, h, showToast } from "./dom.js";
import { state } from "./store.js";

/** `content` is in base 64; null keeps the saved picture. @param {string} label @param {string | null} saved */
function createPictureField(label, saved) {
  const preview = h("img", { class: "logo", alt: label });
  const removeButton = createLink("Remove", () => showPicture((field.content = "")), {
    "aria-label": `Remove the ${label.toLowerCase()}`,
  });
  const input = h("input", { type: "file", accept: "image/png,image/jpeg" });
  const element = h(
    "div",
    { class: "stack" },
    createField(`${label} file`, input),
    h("div", { class: "row spread" }, preview, removeButton),
  );
  const field = { element, content: /** @type {string | null} */ (null) };
  /** @param {string | null} content */
  function showPicture(content) {
    preview.hidden = removeButton.hidden = !content;
    if (content) preview.src = `data:image/png;base64,${content.replaceAll("-", "+").replaceAll("_", "/")}`;
  }
  input.onchange = async () => input.files?.length && showPicture((field.content = await readBase64(input.files[0])));
  showPicture(saved);
  return field;
}

/** @param {() => void} [onSaved] */
export async function openLabDialog(onSaved) {
  const lab = await request("lab").catch((error) => showToast(getErrorMessage(error)));
  if (!lab) return;
  const [name, address, accreditation] = [lab.name, lab.address, lab.accreditation].map((value) =>
    h("input", { type: "text", value }),
  );
  const editions = h("input", {
    type: "text",
    value: lab.editions.join("; "),
    placeholder: "such as ASTM E112-13; ISO 945-4:2019",
  });
  const language = createSelect({ en: "English", de: "German" }, lab.language);
  const [logo, mark] = [createPictureField("Logo", lab.logo), createPictureField("Accreditation mark", lab.mark)];
  const wording = h("input", { type: "file", accept: ".toml" });
  async function submit() {
    const body = {
      name: name.value,
      address: address.value,
      accreditation: accreditation.value,
      editions: editions.value.split(/[;,]/).filter((text) => text.trim()),
      language: language.value,
      logo: logo.content,
      mark: mark.content,
      wording: await wording.files?.[0]?.text(),
    };
    await post("lab", body, state.project.session_id);
    onSaved?.();
  }
  const fields = [
    createField("Lab name", name),
    createField("Address", address),
    createField("Accreditation statement", accreditation),
    createField("Editions of the standards", editions),
    logo.element,
    mark.element,
    createField("Language of certificates", language),
    createField("Your own wording (TOML file)", wording),
  ];
  const hint = createHint("Saved once on this computer, for every certificate from now on.");
  openDialog("Your lab", [hint, h("div", { class: "fields" }, fields)], { label: "Save", submit }).classList.add(
    "wide",
  );
}
