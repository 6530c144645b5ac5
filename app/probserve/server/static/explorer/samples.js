// Which samples to plot. Quantiles say where the mass lies, so no distribution is named here.

import { numbers } from "../service.js";
import { finite, holds, part, rounded, ticks } from "../ticks.js";

const SLICES = 500; // of equal probability. The first and the last may be left off the plot.
const LEVELS = Array.from({ length: SLICES + 1 }, (_, i) => i / SLICES);
const SIZES = Array.from({ length: 601 }, (_, i) => 10 ** (i - 300));
const PASSES = 5;
const MOST_POINTS = 400;
const MOST_TAIL = 3; // times the distance between the first and the last decile
const MOST_ZOOM_OUT = 6; // times the range that holds the mass

/** A sample from a place on the x axis. For vectors, that is a line through the mean. */
export function sampleAt({ hasComponents }, parameters, x) {
  if (!hasComponents) return x;
  const [, ...others] = Object.values(parameters)[0];
  const total = others.reduce((sum, each) => sum + each);
  return [x, ...others.map((each) => rounded((1 - x) * (each / total), 15))];
}

/** The ends of the support, the range that holds the mass, its quantiles, peak and poles. */
export async function findMass(distribution, parameters, call) {
  const xs = (await quantiles(distribution, parameters, call)).map(finite);
  const sample = xs.map((x) => sampleAt(distribution, parameters, x));
  const along = distribution.hasComponents ? mapValues(parameters, (each) => [each]) : parameters;
  const logs = numbers((await call("pdf", { ...along, sample, is_log: true })).density);
  const poles = xs.filter((_, i) => logs[i] === Infinity);
  // All of a heavy tail would shrink the rest to a hairline.
  const deciles = [xs[SLICES / 10], xs[SLICES - SLICES / 10]];
  const tail = MOST_TAIL * Math.max(part(deciles, 1), distribution.isDiscrete ? 10 : 0) || Infinity;
  const ends = [Math.max(xs[1], deciles[0] - tail), Math.min(xs.at(-2), deciles[1] + tail)];
  return {
    poles,
    quantiles: xs.slice(1, -1),
    support: [xs[0], xs.at(-1)],
    bulk: padded([Math.min(ends[0], ...poles), Math.max(ends[1], ...poles)], distribution),
    median: xs[SLICES / 2],
    peak: xs[Math.max(logs.indexOf(Math.max(...logs.filter((log) => !isNaN(log)))), 0)],
  };
}

async function quantiles({ hasComponents, hasTails, isDiscrete }, parameters, call) {
  if (hasTails) {
    return numbers((await call("quantile", { ...parameters, probability: LEVELS })).quantile);
  }
  if (!hasComponents) return quantilesFromDensity(isDiscrete, parameters, call);
  // A vector has no quantile, so sorted draws of its first component stand in.
  const { sample } = await call("draw", { ...parameters, size: SLICES - 1, seed: 0 });
  const first = numbers(sample).filter((_, i) => i % sample.shape.at(-1) === 0);
  return [0, ...first.sort((a, b) => a - b), 1];
}

/** Adds up the density between samples of every size, and then between the quantiles so far. */
async function quantilesFromDensity(isDiscrete, parameters, call) {
  let [xs, found] = [[0], SIZES.flatMap((size) => [-size, size])];
  for (let pass = 0; pass < PASSES; pass++) {
    xs = [...new Set([...xs, ...found])].sort((a, b) => a - b);
    const sample = isDiscrete ? xs.map(Math.round) : xs;
    const logs = numbers((await call("pdf", { ...parameters, sample, is_log: true })).density);
    // The higher end stands for each interval, so that a peak between two samples draws more.
    const heights = logs.map((log) => (log < Infinity ? log : -Infinity));
    const logArea = (x, i) => Math.log(x - xs[i]) + Math.max(heights[i], heights[i + 1]);
    const areas = xs.slice(1).map(logArea);
    const largest = Math.max(...areas);
    let total = 0;
    const sums = [0, ...areas.map((area) => (total += Math.exp(area - largest) || 0))];
    const inside = xs.filter((_, i) => logs[i] > -Infinity);
    if (!total) return LEVELS.map(() => 0);
    found = LEVELS.slice(1, -1).map((level) => {
      const i = sums.findLastIndex((sum) => sum <= level * total);
      return xs[i] + ((xs[i + 1] - xs[i]) * (level * total - sums[i])) / (sums[i + 1] - sums[i]);
    });
    found = [inside[0], ...found, inside.at(-1)];
  }
  return isDiscrete ? found.map(Math.round) : found;
}

/** The range with a margin, and with round ends. */
function padded([low, high], { isDiscrete }) {
  const margin = Math.max(part([low, high], 0.03), Math.abs(high) * 1e-12) || 1;
  const round = ticks([low - margin, high + margin].map(finite), 30, isDiscrete ? 1 : undefined);
  return [round[0], round.at(-1)];
}

/** The range, stretched to a sample. */
export function reach(view, range, x) {
  return holds(range, x) ? range : padded([Math.min(range[0], x), Math.max(range[1], x)], view);
}

/**
 * The x axis: the last one while it will do, so that the curve moves and the axis does not.
 * It takes in the mark, unless that would shrink the mass to a hairline.
 */
export function axisFor(view, { bulk }, mark) {
  const isNarrow = (range) => part(range, 0.5 / MOST_ZOOM_OUT) <= part(bulk, 0.5);
  const stretched = reach(view, bulk, mark);
  const [axis, needed] = isNarrow(stretched) ? [stretched, [...bulk, mark]] : [bulk, bulk];
  const willDo = view.axis && isNarrow(view.axis) && needed.every((x) => holds(view.axis, x));
  return willDo ? view.axis : axis;
}

/** A multiple of `step` near the median, and not on a pole. */
export function typicalSample({ median, poles, support }, step) {
  const round = ticks([median, median], 1, step).at(-1);
  return poles.includes(round) ? rounded(round + (round > support[0] ? -step : step), 15) : round;
}

/** Round samples across the axis, and the ones that such a grid could step over. */
export function grid({ isDiscrete }, { support, bulk, peak, poles, quantiles }, mark, axis) {
  const across = (range) => ticks(range, MOST_POINTS, isDiscrete ? 1 : undefined);
  const beyond = isDiscrete ? 1 : part(bulk, 1e-4);
  const edges = [support[0] - beyond, ...support, support[1] + beyond];
  const marks = !isDiscrete || Number.isInteger(mark) ? [mark] : [];
  // Beside a pole, they would dwarf the rest.
  const likely = [peak, ...quantiles.filter((_, i) => !poles.length && i % 10 === 9)];
  const xs = new Set([...axis, ...across(axis), ...across(bulk), ...edges, ...likely, ...marks]);
  return [...xs].filter((x) => holds(axis, x)).sort((a, b) => a - b);
}

export const shareOff = ({ quantiles }, axis) =>
  quantiles.filter((x) => !holds(axis, x)).length / SLICES;

export const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));
