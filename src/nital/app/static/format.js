// Numbers as text.

/** @param {number} count @param {string} noun */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} value @param {number} [digits] */
export function formatSignificant(value, digits = 3) {
  return String(Number(value.toPrecision(digits)));
}

/** @param {number} pixels @param {number | null} pixelSizeUm */
export function formatLength(pixels, pixelSizeUm) {
  if (!pixelSizeUm) return `${formatSignificant(pixels, 4)} px`;
  const um = pixels * pixelSizeUm;
  if (um >= 1000) return `${formatSignificant(um / 1000, 4)} mm`;
  return um < 1 ? `${formatSignificant(um * 1000, 4)} nm` : `${formatSignificant(um, 4)} µm`;
}

/** NaN unless `text` is a number with a decimal point or comma. "1,000" is ambiguous, and NaN. @param {string} text */
export function parseNumber(text) {
  const trimmed = text.trim();
  const isNumber = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(trimmed);
  return isNumber && !/^[+-]?[1-9]\d{0,2},\d{3}$/.test(trimmed) ? Number(trimmed.replace(",", ".")) : NaN;
}
