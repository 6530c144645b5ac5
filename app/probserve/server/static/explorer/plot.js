// One series as SVG: a line, or stems for counts, with one point marked if it is in view.

import { frame, linear } from "../frame.js";
import { holds } from "../ticks.js";

const MOST_STEMS = 80;

export function draw(svg, { xs, ys, mark, isDiscrete }) {
  const xRange = [xs[0], xs.at(-1)];
  const isMarked = holds(xRange, mark.x);
  const values = [0, isMarked && mark.y, ...ys].filter(Number.isFinite);
  const yRange = values.some(Boolean) ? [Math.min(...values), Math.max(...values)] : [-1, 1];
  const axes = frame(svg, linear(xRange, isDiscrete), linear(yRange));
  if (!axes) return;
  const { add, line, toX, toY, top, bottom } = axes;

  const stem = (x, i) => {
    if (isNaN(ys[i])) return "";
    if (ys[i]) add("circle", { cx: toX(x), cy: toY(ys[i]), r: 2.5 });
    return `M${toX(x)},${toY(ys[i])}V${toY(0)}`;
  };
  const hasStems = isDiscrete && xs.length <= MOST_STEMS;
  add("path", { class: "curve", d: hasStems ? xs.map(stem).join("") : line(xs, ys) });

  if (!isMarked) return;
  add("path", { class: "mark", d: `M${toX(mark.x)},${top}V${bottom}` });
  if (isNaN(mark.y)) return;
  const style = isFinite(mark.y) ? "marked" : "marked infinite";
  add("circle", { class: style, cx: toX(mark.x), cy: toY(mark.y), r: 4.5 });
}
