// Notices below the header: unsaved edits, a lost connection, a read-only project and missing images.

/** @import {Child} from "./dom.js" */
import { sendChange } from "./changes.js";
import { createCompositeBanner, getCompositeTask } from "./composites.js";
import { openDialog } from "./dialog.js";
import { createLink, getElement, h, render } from "./dom.js";
import { formatCount } from "./format.js";
import { downloadChanges, removeChange } from "./outbox.js";
import { openPagesDialog } from "./pages.js";
import { state, updateState } from "./store.js";

const MAX_LISTED_IMAGES = 4;

/** @param {string} className @param {string} text @param {Child[]} actions */
const createBanner = (className, text, ...actions) =>
  h("p", { class: `note row ${className}` }, h("span", { class: "grow" }, text), actions);

export function renderBanners() {
  const { project, status, pending, saveError, connection, dismissedErrors } = state;
  const unsavedCount = saveError ? pending.length : 0;
  const readErrors = project.read_errors.filter((text) => !dismissedErrors.includes(text));
  const removedKeys = project.images.length ? [] : project.removed.map(({ key }) => key);
  const inputs = [
    unsavedCount,
    saveError,
    connection,
    project.is_read_only,
    project.missing,
    readErrors,
    project.stacks,
  ];
  render(
    getElement("banners"),
    [inputs, removedKeys, getCompositeTask(), status.export_error, status.wait_notice],
    () => [
      unsavedCount ? createUnsavedBanner() : createConnectionBanner(),
      project.is_read_only &&
        createBanner("", "Read-only: another nital app has this folder open. Use that one, or stop it to edit here."),
      !!status.export_error &&
        createBanner(
          "error",
          `Your edits are saved, but the training files are not up to date. ${status.export_error}`,
        ),
      ...readErrors.map((text) =>
        createBanner(
          "",
          text,
          createLink("Dismiss", () => updateState({ dismissedErrors: [...state.dismissedErrors, text] })),
        ),
      ),
      ...project.stacks
        .filter((stack) => stack.is_undecided)
        .map((stack) =>
          createBanner(
            "",
            `${stack.id} holds ${stack.keys.length} images.`,
            createLink("Choose which…", () => openPagesDialog(stack)),
          ),
        ),
      removedKeys.length > 0 &&
        createBanner(
          "",
          "Every image has been removed.",
          createLink("Restore", () => sendChange("removed", { keys: removedKeys, is_removed: false })),
        ),
      createCompositeBanner(),
      project.missing.length > 0 && createMissingBanner(),
      !!status.wait_notice && h("p", { class: "note transient" }, status.wait_notice),
    ],
  );
}

function createConnectionBanner() {
  const texts = {
    open: "",
    stopped: "nital has stopped. Your work is saved: start nital app again to go on.",
    restarted: "nital has been started again, at a new address. Your work is saved: go on in the new page.",
  };
  return !!texts[state.connection] && createBanner("error", texts[state.connection]);
}

function createUnsavedBanner() {
  const isStored = state.pending.every((change) => change.isStored);
  const advice = {
    open: isStored ? "They are kept in this browser, and saved as soon as possible." : "Keep this page open.",
    stopped: "Start nital app again: its new page in this browser saves them.",
    restarted: "Open its new address in this browser, and the same project: that page saves them.",
  }[state.connection];
  const fallback = "download them and drop the file on the new page.";
  return createBanner(
    "error",
    `${formatCount(state.pending.length, "edit")} not saved yet. ${state.saveError} ` +
      (state.connection === "open"
        ? advice
        : isStored
          ? `${advice} Otherwise, ${fallback}`
          : `To save them, ${fallback}`),
    createLink("Download", downloadChanges),
    createLink("Discard…", openDiscardDialog),
  );
}

function openDiscardDialog() {
  const changes = state.pending;
  openDialog(`Discard ${formatCount(changes.length, "unsaved edit")}?`, [h("p", {}, "This cannot be undone.")], {
    label: "Discard",
    submit: async () => changes.forEach((change) => removeChange(change)),
  });
}

function createMissingBanner() {
  const { missing } = state.project;
  const names = missing.slice(0, MAX_LISTED_IMAGES).map(({ id }) => id);
  if (missing.length > names.length) names.push(`and ${missing.length - names.length} more`);
  const { key: source, copy } = missing.find((image) => image.copy) ?? {};
  return createBanner(
    "",
    `Missing or changed: ${names.join(", ")}. The edits are kept, and return with the original image.`,
    copy && createLink(`Add them to ${copy.id}`, () => sendChange(`images/${copy.key}/transfer`, { source })),
    createLink("Dismiss", () => sendChange("missing/dismiss")),
  );
}
