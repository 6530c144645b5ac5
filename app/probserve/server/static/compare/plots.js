// The best fits over a histogram, and the picked one's quantile plot, from the server's numbers.

import { byId, element, listItems } from "../form.js";
import { frame, linear } from "../frame.js";
import { holds } from "../ticks.js";

const BEST = 3; // fits that are drawn beside the picked one
const MOST_DOTS = 40; // on a curve of counts
const UNEVEN = { log: ", on a logarithmic scale", asinh: ", on an asinh scale" };
let redraw = () => {};

export function showPlots(picture, picked) {
  byId("plots").hidden = !picture;
  redraw = () => {
    if (!picture) return;
    const place = picture.distributions.indexOf(picked);
    drawHistogram(byId("histogram"), picture, place);
    byId("quantiles").hidden = !picture.quantiles;
    if (picture.quantiles) drawQuantiles(byId("quantiles"), picture, place);
  };
  redraw();
}

const style = (place) => `fit-${Math.min(place, BEST)}`;
const finiteOnly = (values) => values.filter(Number.isFinite);

function drawHistogram(figure, { histogram, ruler, distributions, ...data }, picked) {
  const { edges, heights, points, curves } = histogram;
  const places = [...distributions.keys()].filter((place) => place < BEST || place === picked);
  const highest = Math.max(...heights) || 1;
  const peak = Math.max(highest, ...places.flatMap((place) => finiteOnly(curves[place])));
  const top = Math.min(peak, 2 * highest); // a pole would dwarf the data
  const across = axis([edges[0], edges.at(-1)], ruler);

  const censored = data.censored ? `, ${data.censored.toLocaleString("en")} of them censored` : "";
  figure.querySelector("small").textContent = `${data.size.toLocaleString("en")} values${censored}`;
  figure.querySelector(".across").textContent =
    `Across: ${data.column}${UNEVEN[across.scale] ?? ""}. Up: ${histogram.unit}.`;
  const keys = places.map((place) => element("li", {}, swatch(place), distributions[place]));
  const notes = listItems([`bars: ${histogram.label}`, ...histogram.notes]);
  figure.querySelector("ul").replaceChildren(...keys, ...notes);

  const axes = frame(figure.querySelector("svg"), across, linear([0, top]));
  if (!axes) return;
  const { add, line, toX, toY } = axes;
  heights.forEach((height, i) => {
    const [x, y] = [toX(edges[i]), toY(height)];
    add("rect", { class: "bar", x, y, width: toX(edges[i + 1]) - x, height: toY(0) - y });
  });
  for (const place of places.reverse()) {
    const ys = curves[place].map((y) => (y !== null && y <= top ? y : NaN));
    const classes = `curve ${style(place)} ${place === picked ? "picked" : ""}`;
    add("path", { class: classes, d: line(points, ys) });
    for (const [i, y] of ys.length <= MOST_DOTS ? ys.entries() : []) {
      if (!isNaN(y)) add("circle", { class: style(place), cx: toX(points[i]), cy: toY(y), r: 3 });
    }
  }
}

function swatch(place) {
  const svg = byId("swatch").content.firstElementChild.cloneNode(true);
  svg.firstElementChild.classList.add(style(place));
  return svg;
}

function drawQuantiles(figure, { quantiles, ruler, distributions }, picked) {
  const [xs, ys] = [quantiles.fitted[picked], quantiles.data];
  const all = finiteOnly([...xs, ...ys]);
  const both = axis([Math.min(...all), Math.max(...all)], ruler);
  figure.querySelector(".across").textContent =
    `Across: the ${distributions[picked]} fit. Up: the data${UNEVEN[both.scale] ?? ""}.`;
  const axes = frame(figure.querySelector("svg"), both, both);
  if (!axes) return;
  axes.add("path", { class: "zero", d: axes.line(both.range, both.range) });
  xs.forEach((x, i) => {
    if (x === null) return;
    axes.add("circle", { class: style(picked), cx: axes.toX(x), cy: axes.toY(ys[i]), r: 2.5 });
  });
}

/** On the scale that the server chose, unless the range reaches below a logarithm's. */
function axis([low, high], { scale, nearZero, isWhole }) {
  const range = low < high ? [low, high] : [low - 1, high + 1];
  if (scale === "linear") return linear(range, isWhole);
  if (range[0] <= 0) scale = "asinh";
  const along = scale === "log" ? Math.log10 : (x) => Math.asinh(x / nearZero);
  return { range, scale, along, ticks: (count) => spreadOut(range, along, count) };
}

/** Round numbers that lie well apart on an uneven axis. The roundest get their places first. */
function spreadOut(range, along, count) {
  const room = (along(range[1]) - along(range[0])) / count;
  const exponents = Array.from({ length: 617 }, (_, i) => 308 - i);
  const round = [1, 5, 2].flatMap((digit) => exponents.map((each) => Number(`${digit}e${each}`)));
  const kept = [];
  for (const x of [0, ...round.flatMap((size) => [size, -size])]) {
    const isApart = (other) => Math.abs(along(x) - along(other)) >= room;
    if (holds(range, x) && kept.every(isApart)) kept.push(x);
  }
  return kept.sort((a, b) => a - b);
}

new ResizeObserver(() => redraw()).observe(byId("plots"));
