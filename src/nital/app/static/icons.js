// Line icons on a grid of 24.

const PATHS = {
  brush: "M20 4L10.5 13.5M10.5 13.5c-3-1.5-5 .5-5 3 0 1.5-1 2.5-2 3 4 1.5 9 0 7-6",
  point: "M12 3v5M12 16v5M3 12h5M16 12h5M12 11.5v1",
  eraser: "M9 20l-5-5L15 4l6 6-10 10zM9 10l6 6M11 20h10",
  split: "M5 7l7-4 8 5-1 10-9 3-6-6zM16 2L8 23",
  merge: "M3 12h7M7 8l4 4-4 4M21 12h-7M17 8l-4 4 4 4",
  good: "M4 13l5 5L20 6",
  bad: "M6 6l12 12M18 6L6 18",
  paint: "M20 4L10.5 13.5M10.5 13.5c-3-1.5-5 .5-5 3 0 1.5-1 2.5-2 3 4 1.5 9 0 7-6",
  add: "M12 5v14M5 12h14",
  delete: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  reclassify: "M3 12V3h9l9 9-9 9zM8 8v.1",
  inspect: "M10.5 4a6.5 6.5 0 100 13 6.5 6.5 0 000-13M15.5 15.5L21 21",
  line: "M5 19L19 5M3 17l4 4M17 3l4 4",
  stroke: "M3 15c3-9 6-6 8-3s5 6 10-4",
  click: "M6 3l13 10-6 1-3 6z",
  teach: "M2 9l10-5 10 5-10 5zM6 11.5V16c3 3 9 3 12 0v-4.5M22 9v6",
  select: "M4 8V4h4M12 4h4M20 4v4M4 12v4M4 20h4M12 12l9 3.5-4 1.5-1.5 4z",
  region: "M7 2v15h15M2 7h15v15",
  inclusion: "M4 5h16v14H4zM8 12l3 3 5-6",
  parallels: "M3 6h18M3 18h18M12 6v12",
  offset: "M3 19h18M12 19V6M12 5v.1M12 15h4v4",
  path: "M3 18l6-11 6 8 6-10",
  angle: "M20 19H4L16 5M11 19a7 7 0 00-2.5-5.3",
  circle: "M12 4a8 8 0 100 16 8 8 0 000-16M12 12v.1",
  area: "M4 17L7 5l12 2 1 11-8 3z",
  arrow: "M5 19L19 5M10 5h9v9",
  text: "M5 7V5h14v2M12 5v14M9 19h6",
  move: "M12 3v18M3 12h18M9 6l3-3 3 3M9 18l3 3 3-3M6 9l-3 3 3 3M18 9l3 3-3 3",
  scale: "M3 8v8M21 8v8M3 12h18M9 10v4M15 10v4",
  distance: "M3 16L16 3l5 5L8 21zM7 12l2 2M10 9l2 2M13 6l2 2",
  box: "M4 5h16v14H4zM4 13l8-8M8 19L20 7M15 19l5-5",
  outline: "M5 15C1 9 7 4 13 4s10 5 6 9-9 4-14 2c-1 2 0 5 3 6",
  undo: "M8 5L3 10l5 5M3 10h11a5 5 0 010 10h-3",
  redo: "M16 5l5 5-5 5M21 10H10a5 5 0 000 10h3",
  help: "M12 2.5a9.5 9.5 0 100 19 9.5 9.5 0 000-19M9.5 9.5a2.5 2.5 0 114 2c-1 .7-1.5 1-1.5 2M12 17v.1",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  upload: "M12 16V4M7 9l5-5 5 5M4 15v5h16v-5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {string} name @returns {name is IconName} */
export const isIconName = (name) => Object.hasOwn(PATHS, name);

/** @param {IconName} name */
export function createIcon(name) {
  return createPicture("0 0 24 24", [["path", { d: PATHS[name] }]], "icon");
}

/**
 * A decorative SVG element.
 * @param {string} viewBox @param {(readonly [string, Record<string, string | number>, string?])[]} shapes tags, attributes and texts
 */
export function createPicture(viewBox, shapes, className = "picture") {
  /** @param {(typeof shapes)[number]} shape */
  function createElement([tag, attributes, text = ""]) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    return Object.assign(element, { textContent: text });
  }
  const svg = createElement(["svg", { viewBox, class: className, "aria-hidden": "true" }]);
  svg.append(...shapes.map(createElement));
  return svg;
}
