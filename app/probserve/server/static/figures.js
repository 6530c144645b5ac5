// The service's replies as figures: the density with its tails, and each gradient.

import { draw } from "./plot.js";
import { numbers } from "./service.js";
import { label, rounded, scientific } from "./ticks.js";

const LEAST_LOG = -700; // below this, a probability underflows
const MOST_POLES = 2; // one at each end of the support
const NOT_FINITE = [
  [Infinity, "Rises to ∞", "Overflows to ∞"],
  [-Infinity, "Falls to −∞", "Overflows to −∞"],
  [NaN, "Undefined", "Undefined"],
];
const container = document.getElementById("plots");
let plots = [];

export function showFigures(view, { xs, mark, isLog, marked, curves, tails }) {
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
    const figure = document.getElementById("plot").content.firstElementChild.cloneNode(true);
    const svg = figure.querySelector("svg");
    figure.querySelector("span").textContent = title;
    figure.querySelector("output").textContent = readout(y);
    svg.ariaLabel = `${title}, for ${sampleName} from ${xs[0]} to ${xs.at(-1)}`;
    const notes = place ? [] : tails.map(([event, log]) => `${event} = ${probability(log)}`);
    if (!place && marked.outside_support) notes.push(`${label(mark)} is outside the support`);
    // A log density of −∞ is only a density of 0, so it leaves a gap and needs no note.
    const isZero = (y) => !place && y === -Infinity;
    const noted = ys.map((y) => (isZero(y) ? 0 : y));
    notes.push(...notFinite(xs, noted, sampleName));
    const drawn = ys.map((y) => (isZero(y) ? NaN : y));
    for (const note of notes) {
      figure.querySelector("ul").appendChild(document.createElement("li")).textContent = note;
    }
    return { figure, redraw: () => draw(svg, { xs, ys: drawn, isDiscrete, mark: { x: mark, y } }) };
  });
  container.replaceChildren(...plots.map(({ figure }) => figure));
  redraw();
}

/** Notes on the values that no axis can show. */
function* notFinite(xs, ys, sampleName) {
  for (const [value, atPoints, overRange] of NOT_FINITE) {
    const at = xs.filter((_, i) => Object.is(ys[i], value)).map(label);
    if (at.length > MOST_POLES) yield `${overRange} for ${sampleName} in ${at[0]} to ${at.at(-1)}`;
    else if (at.length) yield `${atPoints} at ${sampleName} = ${at.join(" and ")}`;
  }
}

/** Six digits, and no zeros after them that would pass for more. */
function readout(number) {
  const shown = rounded(number, 6);
  return Math.abs(shown) < 1e6 ? label(shown) : scientific(shown);
}

function probability(log) {
  const underflows = log < LEAST_LOG && isFinite(log);
  return underflows ? `exp(${readout(log)})` : readout(Math.exp(log));
}

function redraw() {
  for (const plot of plots) plot.redraw();
}

new ResizeObserver(redraw).observe(container);
