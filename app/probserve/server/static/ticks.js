// Round numbers, for axes and for the samples that are plotted.

const FINEST = 1e-14; // of a number's size: doubles tell finer steps apart too roughly

export const rounded = (number, digits) => Number(number.toPrecision(digits));

export const finite = (number) => Math.min(Math.max(number, -Number.MAX_VALUE), Number.MAX_VALUE);

export const holds = ([low, high], x) => low <= x && x <= high;

/** A share of the distance from low to high, which may itself overflow. */
export const part = ([low, high], share) => high * share - low * share;

/** Multiples of a round step that span the range, in at most about `count` steps. */
export function ticks([low, high], count, leastStep = 1e-320) {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const wanted = Math.max(part([low, high], 1 / Math.max(count, 4)), size * FINEST, leastStep);
  const exponent = Math.floor(Math.log10(wanted));
  const scaled = (digits) => Number(`${digits}e${exponent}`);
  const factor = [1, 2, 5].find((each) => scaled(each) >= wanted) ?? 10;
  const tick = (i) => finite(scaled(i * factor));
  let [first, last] = [low, high].map((end) => Math.round(end / scaled(factor)));
  if (tick(first) > low) first--;
  if (tick(last) < high) last++;
  return Array.from({ length: last - first + 1 }, (_, i) => tick(first + i));
}

const scientific = (number) => number.toExponential().replace("+", "");

export function label(number) {
  const [plain, short] = [String(number), scientific(number)];
  return String(Math.abs(number)).length > 5 && short.length < plain.length ? short : plain;
}

/** Six digits, and no zeros after them that would pass for more. */
export function readout(number) {
  const shown = rounded(number, 6);
  return Math.abs(shown) < 1e6 ? label(shown) : scientific(shown);
}
