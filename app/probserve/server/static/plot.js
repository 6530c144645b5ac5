// One series as SVG: a line, or stems for counts, with one point marked.

import { holds, label, part, ticks } from "./ticks.js";

const MARGIN = { leastLeft: 40, right: 14, top: 10, bottom: 23 };
const GAP = 6; // beside a label
const MOST_STEMS = 80;

export function draw(svg, { xs, ys, mark, isDiscrete }) {
  const { width, height } = svg.getBoundingClientRect();
  svg.replaceChildren();
  const add = (name, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    element.textContent = text;
    return set(element, attributes);
  };

  const values = [0, mark.y, ...ys].filter(Number.isFinite);
  const yRange = values.some(Boolean) ? [Math.min(...values), Math.max(...values)] : [-1, 1];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const yTicks = ticks(yRange, height / 40);
  const yLabels = yTicks.map((y) => add("text", { class: "y" }, label(y)));
  const left = Math.max(widest(yLabels) + GAP + 1, MARGIN.leastLeft);
  const right = width - MARGIN.right;
  if (right <= left || bottom <= top) return svg.replaceChildren(); // the next resize draws it
  const xRange = [xs[0], xs.at(-1)];
  const toX = scale(xRange, left, right);
  const toY = scale([yTicks[0], yTicks.at(-1)], bottom, top);

  yTicks.forEach((y, i) => {
    add("path", { class: y ? "grid" : "zero", d: `M${left},${toY(y)}H${right}` });
    set(yLabels[i], { x: left - GAP, y: toY(y) });
  });
  const xTicks = ticks(xRange, (right - left) / 40, isDiscrete ? 1 : undefined);
  const xLabel = (x, style) => add("text", { class: style, x: toX(x), y: height - 4 }, label(x));
  const inView = xTicks.filter((x) => holds(xRange, x)).map((x) => xLabel(x, "x"));
  const xLabels = thinOut(inView, width);
  if (xLabels.length < 2) {
    // One label gives no scale. Long ones fit best at the ends.
    const ends = [xLabel(xRange[0], "x first"), xLabel(xRange[1], "x last")];
    const doEndsFit = 2 * widest(ends) + GAP < right - left;
    for (const each of doEndsFit ? xLabels : ends) each.remove();
  }

  const hasStems = isDiscrete && xs.length <= MOST_STEMS;
  const segments = xs.map((x, i) => {
    if (isNaN(ys[i])) return ""; // leaves a gap
    const point = `${toX(x)},${toY(ys[i])}`;
    if (!hasStems) return isNaN(ys[i - 1]) ? `M${point}h0` : `L${point}`;
    if (ys[i]) add("circle", { cx: toX(x), cy: toY(ys[i]), r: 2.5 });
    return `M${point}V${toY(0)}`;
  });
  add("path", { class: "curve", d: segments.join("") });

  add("path", { class: "mark", d: `M${toX(mark.x)},${top}V${bottom}` });
  if (isNaN(mark.y)) return;
  const style = isFinite(mark.y) ? "marked" : "marked infinite";
  add("circle", { class: style, cx: toX(mark.x), cy: toY(mark.y), r: 4.5 });
}

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const widest = (labels) => Math.max(...labels.map((each) => each.getComputedTextLength()));

/** Removes the labels that would be cut off, or would touch the one before. Returns the rest. */
function thinOut(labels, width) {
  const reach = widest(labels) / 2;
  let free = 0;
  for (const each of labels) {
    const x = Number(each.getAttribute("x"));
    if (x - reach < free || x + reach > width) each.remove();
    else free = x + reach + 2 * GAP;
  }
  return labels.filter((each) => each.isConnected);
}

/** From values to pixels. An infinite one goes to the edge. */
function scale(range, start, end) {
  return (value) => {
    const share = part([range[0], value], 0.5) / part(range, 0.5);
    return Number((start + Math.min(Math.max(share, 0), 1) * (end - start)).toFixed(2));
  };
}
