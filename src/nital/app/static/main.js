// Starts the page, and renders the parts that the state calls for.

import { getErrorMessage, isRetryable, post, request } from "./api.js";
import { renderBanners } from "./banners.js";
import { getElement, showToast } from "./dom.js";
import { renderGallery } from "./gallery.js";
import { renderHeader } from "./header.js";
import { renderObjects } from "./objects.js";
import { recoverChanges } from "./outbox.js";
import { renderPanel } from "./panels/panel.js";
import { renderReport } from "./report.js";
import { startShortcuts } from "./shortcuts.js";
import { selectImage, selectTab, state, subscribe, updateState } from "./store.js";
import { acceptProject, loadImage, loadObjects, loadSpecimens, loadView, pollStatus } from "./sync.js";
import { startDropTarget } from "./uploads.js";
import { renderDisplay } from "./viewer/display.js";
import { startPointer } from "./viewer/pointer.js";
import { startRenderer } from "./viewer/renderer.js";
import { renderToolbar } from "./viewer/toolbar.js";
import { renderWelcome } from "./welcome.js";

function renderPage() {
  const page = !state.project.images.length ? "welcome" : state.showsReport ? "report" : "workspace";
  for (const id of ["welcome", "report", "workspace"]) getElement(id).hidden = id !== page;
  recoverChanges();
  renderHeader();
  renderBanners();
  if (page === "welcome") return renderWelcome();
  updateLocation();
  loadImage();
  if (page === "report") return renderReport();
  loadView();
  loadSpecimens();
  loadObjects();
  renderGallery();
  renderToolbar();
  renderDisplay();
  renderObjects();
  renderPanel();
}

/** A reload returns to the same tab and image. */
function updateLocation() {
  const hash = `#${state.analysis}/${state.imageKey}${state.showsReport ? "/report" : ""}`;
  if (location.hash !== hash) history.replaceState(null, "", hash);
}

/** The next poll brings whatever this finds. */
function rescanDirectory() {
  post("refresh", {}, state.project.session_id).catch(
    (error) => isRetryable(error) || showToast(getErrorMessage(error)),
  );
}

const [tab, key, report] = location.hash.slice(1).split("/");
const project = acceptProject(await request("project"));
const initialAnalysis =
  project.analyses.find(({ name }) => name === tab) ?? project.analyses.find((analysis) => analysis.is_used);
const [operatorTab] = project.fixed_recipe ? project.recipes[0].manual_kinds : [];
if (initialAnalysis) selectTab(initialAnalysis.name);
if (operatorTab && !project.recipes[0].manual_kinds.includes(state.analysis)) selectTab(operatorTab);
if (project.images.some((image) => image.key === key)) selectImage(key);
startRenderer();
startPointer();
startShortcuts();
startDropTarget();
subscribe(renderPage);
updateState({ showsReport: !!report || (!!project.fixed_recipe && !operatorTab) });
addEventListener("focus", rescanDirectory);
rescanDirectory();
pollStatus();
