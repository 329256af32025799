// Copying dropped or chosen files into the project.

import { getErrorMessage, request } from "./api.js";
import { sendChange, submitChange } from "./changes.js";
import { openDialog } from "./dialog.js";
import { getElement, h, showToast } from "./dom.js";
import { formatCount } from "./format.js";
import { importChanges, RECOVERY_FILE_PREFIX } from "./outbox.js";
import { openPagesDialog } from "./pages.js";
import { state, updateState } from "./store.js";

/** @typedef {{name: string, file: File, destination?: "files" | "records"}} Upload */

const DATA_DIRECTORY = /(^|\/)nital\//;
const RECORD_PATH = /^nital\/(project\.json|edits\/[^/]+\.json)$/;
const SIDECAR_NAME = /\.(txt|hdr|xml)$/i;
const RECIPE_PATH = /^nital\/recipes\/[^/]+$/;

/** @param {Upload[]} uploads */
async function uploadFiles(uploads) {
  const errors = [];
  const batch = crypto.randomUUID();
  // A sidecar follows its image, which may be stored under another name.
  const ordered = uploads.toSorted((a, b) => Number(SIDECAR_NAME.test(a.name)) - Number(SIDECAR_NAME.test(b.name)));
  for (const [index, { name, file, destination = "files" }] of ordered.entries()) {
    updateState({ activity: `Copying ${index + 1} of ${uploads.length}…` });
    const options = { method: "PUT", body: file, headers: { "X-Nital-Session": state.project.session_id } };
    try {
      if (file.name.startsWith(RECOVERY_FILE_PREFIX)) await importChanges(file);
      else await request(`${destination}?name=${encodeURIComponent(name)}&batch=${batch}`, options);
    } catch (error) {
      errors.push(getErrorMessage(error));
    }
  }
  const project = await sendChange("refresh");
  updateState({ activity: "" });
  if (errors.length) showToast(`${formatCount(errors.length, "file")} left out. ${errors[0]}`);
  const stack = project?.stacks.find((candidate) => candidate.is_undecided);
  if (stack) openPagesDialog(stack);
  return project;
}

/** A project's folder is copied with its edits, into a project of its own. @param {Upload[]} uploads */
async function receiveFiles(uploads) {
  const plain = uploads.filter(({ name }) => !DATA_DIRECTORY.test(name));
  const prefixes = uploads.map(({ name }) => name.match(/^(.*\/)nital\/(project\.json$|edits\/)/)?.[1]);
  const [root, ...otherRoots] = new Set(prefixes.filter((prefix) => prefix !== undefined));
  if (!root) {
    const recipes = (await uploadFiles(plain))?.recipes;
    const recipe = recipes?.find(({ name }) => plain.some(({ file }) => file.name === `${name}.toml`));
    return recipe && updateState({ showsReport: true, recipe: recipe.name });
  }
  const { images, can_switch_project: canSwitch } = state.project;
  if (otherRoots.length || (images.length && !canSwitch)) {
    const text =
      `${root.slice(0, -1)} is a nital project, and its edits cannot be merged into this one. ` +
      "To go on with them, start nital app on that folder, or start it without a folder and drop that one alone.";
    const submit = async () => void uploadFiles(plain);
    return openDialog("This folder has edits", [h("p", {}, text)], { label: "Copy the images only", submit });
  }
  if (images.length) await submitChange("open");
  const relative = uploads.map(({ name, file }) => ({
    name: name.startsWith(root) ? name.slice(root.length) : name,
    file,
  }));
  const records = relative.filter(({ name }) => RECORD_PATH.test(name));
  await uploadFiles([
    ...records.map(({ file }) => /** @type {Upload} */ ({ name: file.name, file, destination: "records" })),
    ...relative.filter(({ name }) => RECIPE_PATH.test(name)).map(({ file }) => ({ name: file.name, file })),
    ...relative.filter(({ name }) => !DATA_DIRECTORY.test(name)),
  ]);
  const text = `You now work on a copy, in ${state.project.directory}. Earlier reports stay in the original folder.`;
  openDialog("Copied with its edits", [h("p", {}, text)]);
}

/** @param {string} [accept] */
export function chooseFiles(accept = "") {
  const input = h("input", { type: "file", multiple: true, accept });
  input.onchange = () => receiveFiles([...(input.files ?? [])].map((file) => ({ name: file.name, file })));
  input.click();
}

/** @param {FileSystemEntry} entry @returns {Promise<Upload[]>} */
async function listFiles(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) =>
      /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject),
    );
    return [{ name: entry.fullPath.slice(1), file }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const uploads = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return uploads;
    for (const child of batch) uploads.push(...(await listFiles(child)));
  }
}

export function startDropTarget() {
  const cover = getElement("drop");
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    cover.hidden = false;
  });
  addEventListener("dragleave", (event) => (cover.hidden ||= !event.relatedTarget));
  addEventListener("drop", async (event) => {
    event.preventDefault();
    cover.hidden = true;
    const lists = [...(event.dataTransfer?.items ?? [])].map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry ? listFiles(entry) : Promise.resolve(file ? [{ name: file.name, file }] : []);
    });
    await receiveFiles((await Promise.all(lists)).flat()).catch((error) => showToast(getErrorMessage(error)));
  });
}
