// Which samples to plot. It asks the density where its mass lies, so it knows no distribution.

import { ticks } from "./plot.js";

const POINTS = 241;
const TAIL = 0.002; // of the mass, which may be left out at each end
const MOST_ZOOMS = 8;
const MAGNITUDES = Array.from({ length: 601 }, (_, i) => 10 ** (i / 10 - 30));

export function grid([low, high], isDiscrete) {
  const step = (high - low) / (POINTS - 1);
  const even = Array.from({ length: POINTS }, (_, i) => low + i * step);
  if (isDiscrete) return [...new Set(even.map(Math.round))];
  // A rounding error's distance from a pole at 0, one point would flatten all the others.
  return even.map((x) => (Math.abs(x) < step / 1e6 ? 0 : x));
}

/**
 * A range that holds the mass: `current` for as long as it will do, so that the curve moves and
 * the axis does not. `hints` are places to look, in case the support is narrow.
 */
export async function findRange(logDensities, { isDiscrete, hints, current }) {
  const anywhere = [0, ...hints, ...MAGNITUDES, ...MAGNITUDES.map((x) => -x)];
  let xs = [...new Set(isDiscrete ? anywhere.map(Math.round) : anywhere)].sort((a, b) => a - b);
  let low, high;
  for (let zoom = 0; zoom < MOST_ZOOMS; zoom++) {
    const [first, last] = bulk(xs, await logDensities(xs));
    [low, high] = [xs[Math.max(first - 1, 0)], xs[Math.min(last + 1, xs.length - 1)]];
    if (last - first > 20 || (isDiscrete && high - low <= last - first + 2)) break;
    xs = grid([low, high], isDiscrete);
  }
  if (current && current[0] <= low && high <= current[1]) {
    if (high - low > (current[1] - current[0]) / 6) return current;
  }
  const margin = (high - low) / 20 || 1;
  const rounded = ticks(isDiscrete ? low : low - margin, high + margin, 12);
  [low, high] = [rounded[0], rounded.at(-1)];
  return isDiscrete ? [Math.max(Math.floor(low), -1), Math.ceil(high)] : [low, high];
}

/** The indices between which all but the tails of the mass lie. */
function bulk(xs, logs) {
  const peak = Math.max(...logs.filter(Number.isFinite));
  const width = (i) => (xs[i + 1] ?? xs[i]) - (xs[i - 1] ?? xs[i]);
  let total = 0;
  const below = logs.map(
    (log, i) => (total += Number.isFinite(log) ? Math.exp(log - peak) * width(i) : 0),
  );
  return [TAIL, 1 - TAIL].map((share) => below.findIndex((mass) => mass >= share * total));
}
