// One series as SVG: a line, or stems for counts, with one point marked.

const MARGIN = { left: 46, right: 14, top: 10, bottom: 20 };
const DIGIT_WIDTH = 7;
const MOST_STEMS = 80;

export const rounded = (number, digits) => Number(number.toPrecision(digits));

// Past this, the span of an axis could overflow.
const isPlottable = (number) => Math.abs(number) < 1e307;

/** About `count` round numbers that span low to high. */
export function ticks(low, high, count) {
  if (!(high - low > 1e-300)) [low, high] = [low - Math.abs(low) - 1, high + Math.abs(high) + 1];
  const least = Math.max((high - low) / Math.max(count, 1), Math.abs(high) * 1e-13);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: last - first + 1 }, (_, i) => rounded((first + i) * step, 15));
}

export function draw(svg, { xs, ys, mark, isDiscrete }) {
  const { width, height } = svg.getBoundingClientRect();
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  if (right <= left || bottom <= top) return; // the next resize draws it
  const finite = [0, ...ys.filter(isPlottable)];
  const yTicks = ticks(Math.min(...finite), Math.max(...finite), height / 40);
  const toX = scale(xs[0], xs.at(-1), left, right);
  const toY = scale(yTicks[0], yTicks.at(-1), bottom, top);
  const isInView = (x) => xs[0] <= x && x <= xs.at(-1);

  svg.replaceChildren();
  const add = (name, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.textContent = text;
  };
  for (const y of yTicks) {
    add("path", { class: y ? "grid" : "zero", d: `M${left},${toY(y)}H${right}` });
    add("text", { x: left - 6, y: toY(y) + 4, "text-anchor": "end" }, label(y));
  }
  for (const x of ticks(xs[0], xs.at(-1), (right - left) / 50).filter(isInView)) {
    const reach = (label(x).length * DIGIT_WIDTH) / 2;
    const isCutOff = toX(x) < reach || toX(x) + reach > width;
    if (isCutOff || (isDiscrete && !Number.isInteger(x))) continue;
    add("text", { x: toX(x), y: height - 4, "text-anchor": "middle" }, label(x));
  }

  const hasStems = isDiscrete && xs.length <= MOST_STEMS;
  const segments = xs.map((x, i) => {
    if (!isPlottable(ys[i])) return ""; // leaves a gap
    const point = `${toX(x)},${toY(ys[i])}`;
    if (!hasStems) return (isPlottable(ys[i - 1]) ? "L" : "M") + point;
    if (ys[i]) add("circle", { cx: toX(x), cy: toY(ys[i]), r: 2.5 });
    return `M${point}V${toY(0)}`;
  });
  add("path", { class: "curve", d: segments.join("") });

  if (isInView(mark.x)) {
    add("path", { class: "mark", d: `M${toX(mark.x)},${top}V${bottom}` });
    if (isPlottable(mark.y)) add("circle", { cx: toX(mark.x), cy: toY(mark.y), r: 4.5 });
  }
}

function scale(low, high, start, end) {
  return (value) => (start + ((value - low) / (high - low || 1)) * (end - start)).toFixed(1) * 1;
}

function label(number) {
  const [plain, scientific] = [String(number), number.toExponential().replace("+", "")];
  return String(Math.abs(number)).length > 5 && scientific.length < plain.length ? scientific : plain;
}
