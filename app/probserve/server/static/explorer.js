// The explorer: controls made from the catalog, and one refresh that follows every change.

import { draw, rounded } from "./plot.js";
import { findRange, grid } from "./range.js";
import { BASE, numbers, post } from "./service.js";
import * as snippets from "./snippets.js";

const byId = (id) => document.getElementById(id);
const instance = (template) => byId(template).content.firstElementChild.cloneNode(true);
const key = () => byId("key").value.trim();

const catalog = await (await fetch(`${BASE}/static/distributions.json`)).json();

// What the chosen distribution has on the page: its sliders, and the range last plotted.
let view;
let plots = [];

function choose(distribution) {
  const { sample, hasComponents } = distribution;
  const component = (name, i) => (hasComponents ? `${name}[${i}]` : name);
  byId("sliders").replaceChildren();
  const parameters = distribution.parameters.map(({ name, example, meaning, ...range }) => ({
    name,
    sliders: example.map((value, i) => {
      const isLast = i === example.length - 1;
      return addSlider(name, component(name, i), value, isLast ? meaning : "", range);
    }),
  }));
  const meaning = sample.meaning + (hasComponents ? " The other components share the rest." : "");
  const start = sample.example[hasComponents ? 0 : 1];
  const mark = addSlider("sample", component("sample", 0), start, meaning, { step: "any" });
  view = { ...distribution, parameters, mark, component, range: null };
}

function addSlider(field, label, value, meaning, range) {
  const row = byId("sliders").appendChild(instance("slider"));
  const [box, slider] = row.querySelectorAll("input");
  row.querySelector("code").textContent = slider.ariaLabel = label;
  row.querySelector("small").textContent = meaning.replace(/<=/g, "≤").replace(/>=/g, "≥");
  Object.assign(slider, range, { value, oninput: () => (box.value = slider.value) });
  Object.assign(box, { name: field, value, oninput: () => (slider.value = box.value) });
  return { box, slider, label };
}

function read({ box, label }) {
  if (Number.isFinite(box.valueAsNumber)) return box.valueAsNumber;
  throw Object.assign(new Error(`${label} needs a number.`), { field: box.name });
}

/** A sample from a place on the x axis. For vectors, that is a line across the simplex. */
function sampleAt({ hasComponents, sample }, x) {
  const others = sample.example.length - 1;
  return hasComponents ? [x, ...Array(others).fill(rounded((1 - x) / others, 12))] : x;
}

async function evaluate(view) {
  const { name, isDiscrete, hasComponents } = view;
  const isLog = byId("is-log").checked;
  const mark = read(view.mark);
  const parameters = view.parameters.map(({ name, sliders }) => [
    name,
    hasComponents ? sliders.map(read) : read(sliders[0]),
  ]);
  const fields = { ...Object.fromEntries(parameters), ...(isLog && { is_log: true }) };
  const shown = { sample: sampleAt(view, mark), ...fields };
  byId("curl").textContent = snippets.curl(name, shown, key() !== "");
  byId("python").textContent = snippets.python(name, shown, key() !== "");

  // The call that is shown goes first, so that an error is the one that it would give.
  const marked = await post(`/v1/pdf/${name}/grad`, shown, key());
  const logDensities = async (sample) =>
    numbers((await post(`/v1/pdf/${name}`, { ...fields, sample, is_log: true }, key())).density);
  const hints = parameters.map(([, value]) => value);
  view.range = hasComponents
    ? [0, 1]
    : await findRange(logDensities, { isDiscrete, hints, current: view.range });

  // A gradient has its input's shape, so each point needs its own copy of the parameters.
  const xs = grid(view.range, isDiscrete);
  const copies = Object.fromEntries(parameters.map(([name, value]) => [name, xs.map(() => value)]));
  const sample = xs.map((x) => sampleAt(view, x));
  const curves = await post(`/v1/pdf/${name}/grad`, { ...fields, ...copies, sample }, key());
  return { xs, mark, marked, curves, title: isLog ? "log density" : "density" };
}

function show(view, { xs, mark, marked, curves, title }) {
  const { isDiscrete, range } = view;
  const series = [[title, numbers(curves.density), numbers(marked.density)[0]]];
  for (const name of [...view.parameters.map(({ name }) => name), "sample"]) {
    const [slopes, atMark] = [curves, marked].map((reply) => numbers(reply.gradients[name]));
    atMark.forEach((y, component) => {
      const ys = slopes.filter((_, i) => i % atMark.length === component);
      series.push([`∂/∂${view.component(name, component)}`, ys, y]);
    });
  }
  plots = series.map(([title, ys, y]) => {
    const figure = instance("plot");
    const svg = figure.querySelector("svg");
    figure.querySelector("span").textContent = title;
    figure.querySelector("output").textContent = rounded(y, 6);
    svg.ariaLabel = `${title}, for ${view.mark.label} from ${range[0]} to ${range[1]}`;
    return { figure, redraw: () => draw(svg, { xs, ys, isDiscrete, mark: { x: mark, y } }) };
  });
  byId("plots").replaceChildren(...plots.map(({ figure }) => figure));
  redraw();

  const step = isDiscrete ? 1 : 10 ** Math.round(Math.log10((range[1] - range[0]) / 100));
  Object.assign(view.mark.slider, { min: range[0], max: range[1], step, value: mark });
  byId("served").textContent = `Answered by the ${curves.device.toUpperCase()}, in ${curves.dtype}.`;
}

function redraw() {
  for (const plot of plots) plot.redraw();
}

function report(error) {
  byId("error").textContent = error?.message ?? "";
  byId("plots").classList.toggle("stale", Boolean(error));
  if (error) byId("served").textContent = "";
  if (error?.status === 401) byId("key-field").hidden = false;
  for (const box of document.querySelectorAll("[type=number]")) {
    box.ariaInvalid = box.name === error?.field;
  }
}

// One refresh at a time: changes made meanwhile are taken up together by the next.
let isRefreshing = false;
let hasChanged = false;

async function refresh() {
  hasChanged = true;
  if (isRefreshing) return;
  document.querySelector("main").ariaBusy = isRefreshing = true;
  while (hasChanged) {
    hasChanged = false;
    const asked = view;
    try {
      show(asked, await evaluate(asked));
      report(null);
    } catch (error) {
      report(error);
    }
  }
  document.querySelector("main").ariaBusy = isRefreshing = false;
}

async function copy(button) {
  const [source, label] = [byId(button.dataset.copies), button.textContent];
  getSelection().selectAllChildren(source);
  // The clipboard's API is missing from pages served over plain HTTP.
  await navigator.clipboard?.writeText(source.textContent).catch(() => {});
  if (!navigator.clipboard) document.execCommand("copy");
  if (label === "Copied") return;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = label), 1500);
}

const chooser = byId("distribution");
chooser.append(...catalog.map(({ name }) => new Option(name)));
chooser.value = "gamma";
chooser.oninput = () => choose(catalog[chooser.selectedIndex]);
byId("controls").oninput = refresh;
byId("controls").onsubmit = (event) => event.preventDefault();
for (const button of document.querySelectorAll("[data-copies]")) button.onclick = () => copy(button);
new ResizeObserver(redraw).observe(byId("plots"));

chooser.oninput();
refresh();
