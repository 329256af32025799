// The lab's name, address and logo, which head every certificate made on this computer.

import { getErrorMessage, post, request } from "./api.js";
import { createField, openDialog } from "./dialog.js";
import { createHint, createLink, h, showToast } from "./dom.js";
import { state } from "./store.js";

export async function openLabDialog() {
  const lab = await request("lab").catch((error) => showToast(getErrorMessage(error)));
  if (!lab) return;
  const name = h("input", { type: "text", value: lab.name });
  const address = h("input", { type: "text", value: lab.address });
  const preview = h("img", { class: "logo", alt: "Logo" });
  const removeButton = createLink("Remove", () => showLogo((logo = "")));
  /** In base 64. Null keeps the saved one. @type {string | null} */
  let logo = null;

  /** @param {string | null} content */
  function showLogo(content) {
    preview.hidden = removeButton.hidden = !content;
    if (content) preview.src = `data:image/png;base64,${content.replaceAll("-", "+").replaceAll("_", "/")}`;
  }
  const fileInput = h("input", { type: "file", accept: "image/png,image/jpeg" });
  fileInput.onchange = () => {
    const reader = new FileReader();
    reader.onload = () => showLogo((logo = String(reader.result).split(",")[1]));
    if (fileInput.files?.length) reader.readAsDataURL(fileInput.files[0]);
  };
  showLogo(lab.logo);
  openDialog(
    "Your lab",
    [
      createHint("Saved once on this computer, for every certificate from now on."),
      createField("Lab name", name),
      createField("Address", address),
      createField("Logo file", fileInput),
      h("div", { class: "row spread" }, preview, removeButton),
    ],
    {
      label: "Save",
      submit: () => post("lab", { name: name.value, address: address.value, logo }, state.project.session_id),
    },
  );
}
