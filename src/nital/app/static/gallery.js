// The list of images, grouped by specimen.

/** @import {ImageSummary} from "./types.js" */
import { createLink, getElement, h, render } from "./dom.js";
import { formatCount } from "./format.js";
import { findNextImage } from "./panels/phases.js";
import { groupImages, openSpecimensDialog } from "./specimens.js";
import { getChosenModel, selectImage, state } from "./store.js";
import { chooseFiles } from "./uploads.js";

/** @type {Record<string, string>} */
const EDIT_NOUNS = { phases: "label", grade: "click" };

let scrolledKey = "";

export function renderGallery() {
  const groups = [...groupImages()];
  const images = groups.flatMap(([, members]) => members);
  const gallery = getElement("gallery");
  render(
    gallery,
    images.map(({ key, id, specimen }) => [key, id, specimen]),
    () => [
      h(
        "div",
        { class: "row small spread" },
        createLink("Specimens…", openSpecimensDialog),
        createLink("Add…", chooseFiles, { "aria-label": "Add images" }),
      ),
      images.length > 1 && h("div", { class: "row small" }, createLink("Stitch or remove…", openSpecimensDialog)),
      ...groups.flatMap(([name, members]) => [
        h("h3", { class: "row", title: name }, h("span", { class: "grow name" }, name), h("span")),
        ...members.map(createThumbnail),
      ]),
    ],
  );
  gallery.querySelectorAll("h3").forEach((heading, index) => {
    const specimen = state.specimens.find(({ name }) => name === groups[index]?.[0]);
    const verdict = specimen?.is_complete && !specimen.is_stale ? specimen.verdict : null;
    render(/** @type {HTMLElement} */ (heading.lastChild), [verdict], () => [
      !!verdict && h("span", { class: `tag ${verdict}`, title: verdict }, verdict === "inconclusive" ? "?" : verdict),
    ]);
  });
  const nextKey = state.analysis === "phases" && images.length > 1 && findNextImage()?.key;
  gallery.querySelectorAll(".thumb").forEach((thumbnail, index) => {
    if (!images[index]) return;
    const { key, edit_counts: counts, skipped_analyses: skipped } = images[index];
    const isSkipped = thumbnail.classList.toggle("skipped", skipped.includes(state.analysis));
    const count = state.view?.example_counts?.[key]?.reduce((a, b) => a + b) ?? counts[state.analysis] ?? 0;
    const noun = getChosenModel(state.analysis) ? "edit" : (EDIT_NOUNS[state.analysis] ?? "edit");
    thumbnail.ariaCurrent = String(key === state.imageKey);
    render(/** @type {HTMLElement} */ (thumbnail.lastChild), [count, noun, key === nextKey, isSkipped], () => [
      count > 0 && h("span", { class: "tag" }, formatCount(count, noun)),
      isSkipped && h("span", { class: "tag" }, "left out"),
      key === nextKey && h("span", { class: "tag preview" }, "label next"),
    ]);
    if (key === state.imageKey && scrolledKey !== key) thumbnail.scrollIntoView({ block: "nearest" });
  });
  scrolledKey = state.imageKey;
}

/** @param {ImageSummary} image */
function createThumbnail({ key, id }) {
  const image = h("img", { loading: "lazy", fetchPriority: "low", draggable: false, alt: "" });
  image.onerror = () => image.replaceWith(h("span", { class: "unreadable" }, "Cannot be read"));
  image.src = `api/images/${key}/thumbnail`;
  return h(
    "button",
    { class: "thumb", title: id, "aria-label": id, onclick: () => selectImage(key) },
    image,
    h("span", { class: "name" }, id),
    h("span", { class: "tags" }),
  );
}
