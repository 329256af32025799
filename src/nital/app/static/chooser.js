// The dialog for choosing an analysis, with a schematic picture of each.

import { openDialog } from "./dialog.js";
import { createHint, h } from "./dom.js";
import { createPicture } from "./icons.js";
import { selectTab, state } from "./store.js";

const [DARK, GREY, LIGHT, BLUE, ORANGE] = ["#2b313a", "#9aa3ae", "#eceff3", "#0072b2", "#e69f00"];
const GRAINS =
  "M0 16l18 5 9-21M18 21l4 20-22 9M22 41l20 7 3 12M42 48l14-18-12-14-17-16M44 16L62 0M56 30l22 3 8-17L74 0M78 33l6 27M86 16l22 6 12-10M108 22l-4 20 16 8M104 42l-24 0";
const PATCHES = "M18 21L27 0l17 16 12 14-14 18-20-7zM78 33l8-17 22 6-4 20H80z";

/** Discs from triples of x, y and radius. @param {number[]} values */
const traceDiscs = (...values) =>
  values
    .map((x, at) =>
      at % 3 ? "" : `M${x} ${values[at + 1] - values[at + 2]}a${values[at + 2]} ${values[at + 2]} 0 1 0 .01 0z`,
    )
    .join("");
const GRID = traceDiscs(...[12, 30, 48].flatMap((y) => [15, 37, 60, 82, 105].flatMap((x) => [x, y, 2])));

/** On a frame of 120 by 60: paths, each with its fill, and its stroke and that one's width. @type {Record<string, [string, string, string?, number?][]>} */
const PICTURES = {
  phases: [
    [PATCHES, ORANGE],
    [GRAINS, "none", GREY],
  ],
  grains: [[GRAINS, "none", BLUE, 1.5]],
  grade: [
    [PATCHES, "#d55e00"],
    ["M56 30l22 3 6 27H45l-3-12zM0 16l18 5 4 20-22 9z", BLUE],
    [GRAINS, "none", GREY],
  ],
  iron: [
    [traceDiscs(20, 18, 9, 52, 40, 11, 84, 16, 8, 102, 44, 9, 22, 48, 5), DARK],
    [traceDiscs(52, 40, 14), "none", BLUE],
  ],
  porosity: [
    [
      "M22 14c10-6 20 2 15 10s4 14-8 13-16-16-7-23M70 34c8-8 24-4 22 6s-26 12-22-6" +
        traceDiscs(60, 14, 3, 104, 16, 5, 44, 50, 2),
      DARK,
    ],
  ],
  inclusions: [
    ["M10 14h42M64 46h46M70 18h22", "none", GREY, 3],
    [traceDiscs(16, 38, 2, 24, 38, 2, 31, 37, 2, 40, 38, 2, 104, 26, 3), DARK],
  ],
  layers: [
    ["M0 0h120v16H0z", DARK],
    ["M0 15q30-3 60 0t60 0v13H0z", ORANGE],
    ["M0 27h120v10H0z", BLUE],
    ["M30 13v24M60 15v22M90 17v20", "none", "#fff"],
  ],
  decarb: [
    ["M0 0h120v10H0z", DARK],
    [
      traceDiscs(
        20,
        32,
        2,
        60,
        30,
        2,
        96,
        33,
        3,
        8,
        44,
        5,
        38,
        42,
        5,
        76,
        43,
        5,
        110,
        45,
        6,
        20,
        56,
        8,
        56,
        56,
        9,
        92,
        57,
        8,
      ),
      GREY,
    ],
    ["M48 10v26M44 36h8", "none", BLUE, 1.5],
  ],
  dendrites: [
    ["M0 0h120v60H0z", GREY],
    ["M8 30h104M24 12v36M42 9v42M60 9v42M78 12v36M96 17v26", "none", LIGHT, 9],
    ["M24 17h72M24 14v6M42 14v6M60 14v6M78 14v6M96 14v6", "none", BLUE, 1.5],
  ],
  hardness: [
    ["M40 12l18 18-18 18-18-18zM88 18l12 12-12 12-12-12z", DARK],
    ["M22 30h36M40 12v36M76 30h24M88 18v24", "none", ORANGE],
  ],
  particles: [
    ["M0 0h120v60H0z", DARK],
    [traceDiscs(18, 20, 11, 44, 42, 9, 60, 15, 6, 80, 38, 14, 106, 16, 8, 16, 48, 4, 108, 48, 5), LIGHT],
  ],
  dimensions: [
    ["M0 0h120v60H0z", DARK],
    ["M10 60V24h52l22-16h26v52z", GREY],
    [traceDiscs(88, 38, 11), DARK, ORANGE, 1.5],
    ["M10 16h52M10 12v8M62 12v8M62 24h20M74 24a12 12 0 0 0-2-7", "none", ORANGE, 1.5],
  ],
  weld: [
    ["M0 0h120v60H0z", DARK],
    ["M0 44h26V0h18v44h76v16H0z", GREY],
    ["M44 12Q66 22 82 44Q60 52 40 48 38 28 44 12", BLUE],
    ["M44 44l17-20M44 12v32h38", "none", ORANGE, 1.5],
  ],
  counts: [
    [PATCHES, GREY],
    [GRAINS, "none", GREY],
    [GRID, ORANGE, DARK, 0.6],
  ],
};

/** @param {string} name of an analysis */
function createSchematic(name) {
  const paths = [["M0 0h120v60H0z", LIGHT], ...(PICTURES[name] ?? [[GRAINS, "none", GREY]])];
  return createPicture(
    "0 0 120 60",
    paths.map(([d, fill, stroke = "none", width = 1]) => ["path", { d, fill, stroke, "stroke-width": width }]),
  );
}

export function openChooser() {
  const cards = state.project.analyses.map(({ name, title, description }) =>
    h(
      "button",
      { type: "button", class: "tile", "aria-label": title, onclick: () => (dialog.close(), selectTab(name)) },
      createSchematic(name),
      h("strong", {}, title),
      createHint(description),
    ),
  );
  const dialog = openDialog("What do you want to measure?", [h("div", { class: "tiles" }, cards)]);
  dialog.classList.add("widest");
}
