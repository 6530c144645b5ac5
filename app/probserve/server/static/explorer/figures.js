// The service's replies as figures: the density with its tails, and each gradient.

import { byId, listItems } from "../form.js";
import { numbers } from "../service.js";
import { holds, label, readout } from "../ticks.js";
import { draw } from "./plot.js";

const MOST_POLES = 2; // one at each end of the support
const NOT_FINITE = [
  [Infinity, "Rises to ∞", "Overflows to ∞"],
  [-Infinity, "Falls to −∞", "Overflows to −∞"],
  [NaN, "Undefined", "Undefined"],
];
const CORNER =
  "is a corner, where the other components are all 0. The density grows without bound towards an " +
  "edge whose alpha is below 1, and falls to 0 towards one whose alpha is above 1. " +
  "Where both kinds meet, it has no one value.";
const container = byId("plots");
let plots = [];

export function showFigures(view, { axis, off, xs, mark, isLog, marked, curves, tails }) {
  const title = isLog ? "log density" : "density";
  const series = [[title, numbers(curves.density), numbers(marked.density)[0]]];
  const names = [...view.parameters.map(({ name }) => name), "sample"];
  for (const name of names.filter((each) => each in marked.gradients)) {
    const [slopes, atMark] = [curves, marked].map((reply) => numbers(reply.gradients[name]));
    atMark.forEach((y, component) => {
      const ys = slopes.filter((_, i) => i % atMark.length === component);
      series.push([`∂/∂${view.component(name, component)}`, ys, y]);
    });
  }
  const [isDiscrete, sampleName] = [view.isDiscrete, view.mark.label];
  plots = series.map(([title, ys, y], place) => {
    const figure = byId("plot").content.firstElementChild.cloneNode(true);
    const svg = figure.querySelector("svg");
    figure.querySelector("span").textContent = title;
    figure.querySelector("output").textContent = readout(y);
    svg.ariaLabel = `${title}, for ${sampleName} from ${xs[0]} to ${xs.at(-1)}`;
    const notes = place ? [] : [...tails, ...unseen(axis, off, mark, marked)];
    // A log density of −∞ is only a density of 0, so it leaves a gap and needs no note.
    const isZero = (y) => !place && y === -Infinity;
    const noted = ys.map((y) => (isZero(y) ? 0 : y));
    notes.push(...notFinite(xs, noted, sampleName));
    const hasCorner = !place && view.hasComponents && !isFinite(noted[xs.indexOf(1)] ?? 0);
    if (hasCorner) notes.push(`${sampleName} = 1 ${CORNER}`);
    const drawn = ys.map((y) => (isZero(y) ? NaN : y));
    figure.querySelector("ul").append(...listItems(notes));
    return { figure, redraw: () => draw(svg, { xs, ys: drawn, isDiscrete, mark: { x: mark, y } }) };
  });
  container.replaceChildren(...plots.map(({ figure }) => figure));
  redraw();
}

function* unseen(axis, off, mark, marked) {
  const side = mark < axis[0] ? "left" : "right";
  if (marked.outside_support) yield `${label(mark)} is outside the support`;
  if (!holds(axis, mark)) yield `${label(mark)} is off the plot, to the ${side}`;
  if (off >= 0.005) yield `About ${Math.round(100 * off)}% of the probability is off the plot`;
}

/** Notes on the values that no axis can show. */
function* notFinite(xs, ys, sampleName) {
  for (const [value, atPoints, overRange] of NOT_FINITE) {
    const at = xs.filter((_, i) => Object.is(ys[i], value)).map(label);
    if (at.length > MOST_POLES) yield `${overRange} for ${sampleName} in ${at[0]} to ${at.at(-1)}`;
    else if (at.length) yield `${atPoints} at ${sampleName} = ${at.join(" and ")}`;
  }
}

function redraw() {
  for (const plot of plots) plot.redraw();
}

new ResizeObserver(redraw).observe(container);
