// The threshold method's histogram and sliders.

/** @import {Section} from "./sections.js" */
import { createHint, h } from "../dom.js";
import { patchSettings } from "../outbox.js";
import { getSettings, state } from "../store.js";
import { createHeading } from "./sections.js";

const HEIGHT_PX = 56;
const DEBOUNCE_MS = 120;

const histogram = h("canvas", {
  class: "histogram",
  width: 256,
  height: HEIGHT_PX,
  "aria-label": "Histogram of grey values",
});
/** @type {{input: HTMLInputElement, value: HTMLElement}[]} */
let sliders = [];
let isDragging = false;
let timer = 0;

/** The sliders are made once and then only moved, since making them anew would end a drag. @returns {Section} */
export function getThresholdSection() {
  const thresholds = state.view?.thresholds;
  if (!thresholds) return [null, () => []];
  if (sliders.length !== thresholds.limits.length) sliders = thresholds.limits.map((_, index) => createSlider(index));
  const stored = getSettings().grey_limits;
  const limits = stored?.length === sliders.length ? stored : thresholds.limits;
  if (!isDragging) sliders.forEach(({ input }, index) => (input.valueAsNumber = limits[index]));
  drawHistogram();
  return [
    [sliders.length],
    () => [
      createHeading(
        "Grey limits",
        h("button", { class: "link", onclick: () => patchSettings({ grey_limits: null }) }, "Automatic"),
      ),
      histogram,
      ...sliders.map(({ input, value }) => h("div", { class: "field" }, input, value)),
      createHint("Phases run from dark to bright in the order listed, unless you paint examples."),
    ],
  ];
}

/** @param {number} index */
function createSlider(index) {
  const input = h("input", { type: "range", min: 0, max: 255, "aria-label": `Grey limit ${index + 1}` });
  input.oninput = () => {
    const [below, above] = [sliders[index - 1], sliders[index + 1]].map((other) => other?.input.valueAsNumber);
    input.valueAsNumber = Math.min(above ?? 255, Math.max(below ?? 0, input.valueAsNumber));
    drawHistogram();
    isDragging = true;
    clearTimeout(timer);
    timer = setTimeout(() => {
      patchSettings({ grey_limits: sliders.map((slider) => slider.input.valueAsNumber) });
      isDragging = false;
    }, DEBOUNCE_MS);
  };
  return { input, value: h("span") };
}

function drawHistogram() {
  const [thresholds, context] = [state.view?.thresholds, histogram.getContext("2d")];
  if (!thresholds || !context) return;
  const getPhase = (/** @type {number} */ rank) => state.project.settings.classes[thresholds.order[rank] - 1];
  const maxCount = Math.max(1, ...thresholds.histogram);
  context.clearRect(0, 0, 256, HEIGHT_PX);
  thresholds.histogram.forEach((count, grey) => {
    context.fillStyle = getPhase(sliders.filter(({ input }) => input.valueAsNumber < grey).length)?.colour ?? "grey";
    context.fillRect(grey, HEIGHT_PX, 1, -1 - (HEIGHT_PX - 1) * Math.sqrt(count / maxCount));
  });
  sliders.forEach(({ input, value }, rank) => (value.textContent = `${getPhase(rank)?.name} up to ${input.value}`));
}
