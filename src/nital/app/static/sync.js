// Keeps the project, the image and its view up to date with the server.

/** @import {Project, Status, Task, View} from "./types.js" */
import { getErrorMessage, isRetryable, request, RequestError, sleep } from "./api.js";
import { showToast } from "./dom.js";
import { isPartialView, selectImage, state, updateState } from "./store.js";

const BUSY_POLL_MS = 250;
const IDLE_POLL_MS = 500;
const MAX_VIEW_REQUESTS = 2;
const CENTRE_STEP_PX = 512;

/** @param {Project} project */
export function acceptProject(project) {
  const previous = state.project;
  updateState({ project, status: project.status, connection: "open" });
  if (!project.images.some(({ key }) => key === state.imageKey)) {
    const isSameProject = previous?.session_id === project.session_id;
    const lost = isSameProject && previous.images.find(({ key }) => key === state.imageKey);
    if (lost) showToast(`${lost.id} is missing or has changed.`);
    selectImage((project.images.find(({ id }) => lost && id === lost.id) ?? project.images[0])?.key ?? "");
  }
  return project;
}

let imageRequestKey = "";
/** @type {Promise<void>} */
let imageRequest = Promise.resolve();

export function loadImage() {
  const requestKey = `${state.imageKey} ${state.selectionCount} ${state.project.status.revision}`;
  if (state.imageKey && requestKey !== imageRequestKey) {
    imageRequestKey = requestKey;
    const isCurrent = () => imageRequestKey === requestKey;
    imageRequest = request(`images/${state.imageKey}`).then(
      (image) => void (isCurrent() && updateState({ image })),
      (error) => {
        if (isCurrent() && !isRetryable(error)) updateState({ viewError: getErrorMessage(error) });
      },
    );
  }
  return imageRequest;
}

let viewRequestKey = "";
/** The paths of the views being computed. Edits made meanwhile are answered together by the next request. */
const viewRequests = new Set();
const getViewPath = () => `images/${state.imageKey}/views/${state.analysis}`;

export async function loadView() {
  if (!state.image || state.showsReport || state.connection !== "open") return;
  if (state.view && state.pending.length > 1 && !state.saveError) return; // it would be out of date at once
  const path = getViewPath();
  const cell = isPartialView() ? state.centre.map((position) => Math.floor(position / CENTRE_STEP_PX)) : "";
  const requestKey = `${path} ${state.project.status.revision} ${state.showsUncertainty} ${cell}`;
  const isCurrent = requestKey === viewRequestKey && (state.view || state.viewError);
  if (isCurrent || viewRequests.has(path) || viewRequests.size >= MAX_VIEW_REQUESTS) return;
  viewRequestKey = requestKey;
  viewRequests.add(path);
  updateState({ isUpdating: true });
  try {
    const [x, y] = state.centre.map(Math.round);
    /** @type {View} */
    const view = await request(`${path}?x=${x}&y=${y}&uncertainty=${state.showsUncertainty}`);
    const overlay = view.overlay ? await decodeOverlay(view.overlay) : null;
    if (path === getViewPath()) {
      if (view.missing_input) updateState({ specimens: [] });
      state.overlay?.close();
      updateState({ measuredEditCount: view.edit_count });
      updateState({
        view,
        overlay,
        viewError: "",
        toolSpecs: view.tools,
        roles: view.roles,
        viewCount: state.viewCount + 1,
      });
    }
  } catch (error) {
    if (path === getViewPath()) updateState({ view: null, overlay: null, viewError: getErrorMessage(error) });
  } finally {
    viewRequests.delete(path);
    updateState({ isUpdating: viewRequests.size > 0 });
  }
}

/**
 * A function that stores the response from a path whenever the path or the version changes, one request at a time.
 * @param {() => string} getPath "" for no request @param {() => unknown[]} getVersion @param {(response: any) => void} store
 */
function createLoader(getPath, getVersion, store) {
  let [lastKey, isLoading] = ["", false];
  return async () => {
    const path = getPath();
    const key = [path, ...getVersion()].join();
    if (isLoading || key === lastKey || state.connection !== "open") return;
    lastKey = key;
    if (!path) return;
    isLoading = true;
    const response = await request(path).catch(() => null);
    isLoading = false;
    if (path === getPath()) store(response);
    else updateState();
  };
}

export const loadSpecimens = createLoader(
  () => ((state.view || state.viewError) && !state.isUpdating ? `specimens/${state.analysis}` : ""),
  () => [state.project.status.revision, state.status.measured_count, state.viewCount],
  (specimens) => updateState({ specimens: specimens ?? [] }),
);

export const loadObjects = createLoader(
  () => {
    const [x, y, width, height] = state.view?.window ?? [];
    const centre = state.view ? `x=${Number(x) + (Number(width) >> 1)}&y=${Number(y) + (Number(height) >> 1)}` : "";
    return (state.showsObjects || state.tool === "select") && centre
      ? `images/${state.imageKey}/objects/${state.analysis}?${centre}`
      : "";
  },
  () => [state.viewCount],
  (response) => {
    const objects = response ?? { columns: [], centres: [], anchors: [] };
    const isRenumbered = state.objects && String(state.objects.centres) !== String(objects.centres);
    updateState(isRenumbered ? { objects, selectedObject: -1, highlightedObjects: [] } : { objects });
  },
);

/** @param {string} text a PNG in URL-safe base 64 */
function decodeOverlay(text) {
  const characters = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  return createImageBitmap(new Blob([bytes], { type: "image/png" }));
}

/** @param {Task | null | undefined} task */
export function isTaskActive(task) {
  return task?.state === "waiting" || task?.state === "running";
}

/** While a person works in the camera's program, the page follows what that saves. @param {Project} previous @param {Project} project */
function showNewImage(previous, project) {
  const known = new Set(previous.images.map(({ key }) => key));
  const added = project.images.filter(({ key }) => !known.has(key)).at(-1);
  if (added && !document.hasFocus()) selectImage(added.key);
}

/** Detects new images, finished training, progress, and edits made in another tab. */
export async function pollStatus() {
  for (let idleMs = 0; ;) {
    await sleep(BUSY_POLL_MS);
    idleMs += BUSY_POLL_MS;
    const tasks = [
      state.status.run,
      state.status.survey,
      state.status.composite,
      ...Object.values(state.status.training),
    ];
    if (idleMs < IDLE_POLL_MS && !tasks.some(isTaskActive) && !state.status.is_receiving) continue;
    idleMs = 0;
    try {
      const previous = state.project;
      /** @type {Status} */
      const status = await request("status");
      const project = status.revision === previous.status.revision ? null : await request("project");
      if (state.project !== previous) continue; // the response to a change is newer
      if (project) showNewImage(previous, acceptProject(project));
      else if (state.connection !== "open" || JSON.stringify(status) !== JSON.stringify(state.status))
        updateState({ status, connection: "open" });
    } catch (error) {
      const reason = error instanceof RequestError && error.reason;
      if (reason === "stopped" || reason === "restarted") updateState({ connection: reason });
    }
  }
}
