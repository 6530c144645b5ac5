// A plot's two axes, as SVG. An axis has a `range`, its `ticks`, and where a value lies `along` it.

import { holds, label, part, ticks } from "./ticks.js";

const MARGIN = { leastLeft: 40, right: 14, top: 10, bottom: 23 };
const GAP = 6; // beside a label
const A_TICK = 40; // pixels, at least

export const linear = (range, isWhole) => ({
  range,
  along: (x) => x,
  ticks: (count) => ticks(range, count, isWhole ? 1 : undefined),
});

/** Draws them, and returns the means to draw within them, unless there is no room. */
export function frame(svg, across, up) {
  const { width, height } = svg.getBoundingClientRect();
  svg.replaceChildren();
  const add = (name, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    element.textContent = text;
    return set(element, attributes);
  };

  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const yTicks = up.ticks(height / A_TICK);
  const yLabels = yTicks.map((y) => add("text", { class: "y" }, label(y)));
  const left = Math.max(widest(yLabels) + GAP + 1, MARGIN.leastLeft);
  const right = width - MARGIN.right;
  if (right <= left || bottom <= top) return svg.replaceChildren(); // the next resize draws it
  const yRange = [Math.min(up.range[0], ...yTicks), Math.max(up.range[1], ...yTicks)];
  const toX = scale(across, left, right);
  const toY = scale({ ...up, range: yRange }, bottom, top);

  yTicks.forEach((y, i) => {
    add("path", { class: y ? "grid" : "zero", d: `M${left},${toY(y)}H${right}` });
    set(yLabels[i], { x: left - GAP, y: toY(y) });
  });
  const xTicks = across.ticks((right - left) / A_TICK).filter((x) => holds(across.range, x));
  const xLabel = (x, style) => add("text", { class: style, x: toX(x), y: height - 4 }, label(x));
  const inView = xTicks.map((x) => xLabel(x, "x"));
  const xLabels = thinOut(inView, width);
  if (xLabels.length < 2) {
    // One label gives no scale. Long ones fit best at the ends.
    const ends = [xLabel(across.range[0], "x first"), xLabel(across.range[1], "x last")];
    const doEndsFit = 2 * widest(ends) + GAP < right - left;
    for (const each of doEndsFit ? xLabels : ends) each.remove();
  }

  /** The path through the points, with a gap at each NaN. */
  const line = (xs, ys) =>
    xs
      .map((x, i) => {
        const point = `${toX(x)},${toY(ys[i])}`;
        return isNaN(ys[i]) ? "" : isNaN(ys[i - 1]) ? `M${point}h0` : `L${point}`;
      })
      .join("");
  return { add, line, toX, toY, top, bottom };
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
function scale({ range, along }, start, end) {
  const [low, high] = range.map(along);
  return (value) => {
    const share = part([low, along(value)], 0.5) / part([low, high], 0.5);
    return Number((start + Math.min(Math.max(share, 0), 1) * (end - start)).toFixed(2));
  };
}
