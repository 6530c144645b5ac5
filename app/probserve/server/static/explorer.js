// The explorer: fields made from the catalog, and one refresh that follows every change.

import { addField, clearFields, read, report, writeAddress } from "./controls.js";
import { showFigures } from "./figures.js";
import { axisFor, findMass, grid, holds, mapValues, sampleAt } from "./samples.js";
import { BASE, numbers, post } from "./service.js";
import { showSnippets } from "./snippets.js";
import { label, part, ticks } from "./ticks.js";

const byId = (id) => document.getElementById(id);
const chooser = byId("distribution");
const catalog = await (await fetch(`${BASE}/static/distributions.json`)).json();

// What the chosen distribution has on the page: its fields, and the x axis last plotted.
let view;

function choose(given = new URLSearchParams()) {
  const distribution = catalog[chooser.selectedIndex];
  const { sample, hasComponents } = distribution;
  const component = (name, i) => (hasComponents ? `${name}[${i}]` : name);
  const add = (name, i, example, ...rest) =>
    addField(name, component(name, i), given.getAll(name)[i] ?? example, ...rest);
  clearFields();
  const parameters = distribution.parameters.map(({ name, example, meaning, ...range }) => ({
    name,
    fields: example.map((value, i) =>
      add(name, i, value, i + 1 < example.length ? "" : meaning, range),
    ),
  }));
  const rest = hasComponents ? " The other components share the rest as their means do." : "";
  const mark = add("sample", 0, sample.example[hasComponents ? 0 : 1], sample.meaning + rest, {
    step: "any",
  });
  mark.isChosen = given.has("sample");
  mark.row.oninput = () => (mark.isChosen = true);
  const axis = given.getAll("axis").map(Number).filter(isFinite);
  view = { ...distribution, parameters, mark, component, axis: axis.length === 2 ? axis : null };
}

async function evaluate(view) {
  const { name, hasComponents } = view;
  const key = byId("key").value.trim();
  const call = (family, body, ending = "") => post(`/v1/${family}/${name}${ending}`, body, key);
  const isLog = byId("is-log").checked;
  const options = isLog ? { is_log: true } : {};
  const values = ({ name, fields }) => [name, hasComponents ? fields.map(read) : read(fields[0])];
  const parameters = Object.fromEntries(view.parameters.map(values));
  const callAt = (x) => ({ sample: sampleAt(view, parameters, x), ...parameters, ...options });
  let mark = read(view.mark);

  const mass = await findMass(view, parameters, call);
  let axis = axisFor(view, mass, mass.median, view.axis);
  // The axis stretches to a sample that the user chose. The example's follows the mass instead.
  if (!view.mark.isChosen && !holds(axis, mark)) {
    mark = ticks([mass.median, mass.median], 1, sliderStep(view, axis)).at(-1);
    view.mark.box.value = label(mark);
  }
  axis = axisFor(view, mass, mark, view.axis);

  // A gradient has its input's shape, so each point needs its own copy of the parameters.
  const xs = grid(view, mass, mark, axis);
  const copies = mapValues(parameters, (value) => xs.map(() => value));
  const sample = xs.map((x) => sampleAt(view, parameters, x));
  const tail = async (family, sign, more) => {
    const { probability } = await call(family, { ...callAt(mark), is_log: true, ...more });
    return [`P(X ${sign} ${label(mark)})`, numbers(probability)[0]];
  };
  const [marked, curves, ...tails] = await Promise.all([
    call("pdf", callAt(mark), "/grad"),
    call("pdf", { sample, ...copies, ...options }, "/grad"),
    ...(hasComponents ? [] : [tail("cdf", "≤"), tail("sf", ">")]),
    ...(view.isDiscrete ? [tail("sf", "≥", { inclusive: true })] : []),
  ]);
  return { axis, xs, mark, isLog, marked, curves, tails, shown: callAt(mark), hasKey: key !== "" };
}

function sliderStep({ isDiscrete }, axis) {
  return Math.max(Number(`1e${Math.floor(Math.log10(part(axis, 1 / 40)))}`), isDiscrete ? 1 : 0);
}

function show(view, answers) {
  const { axis, curves, shown, hasKey } = answers;
  view.axis = axis;
  // The slider keeps to its box, which may have changed since these answers were asked for.
  view.mark.moveSlider({ min: axis[0], max: axis[1], step: sliderStep(view, axis) });
  showFigures(view, answers);
  showSnippets(view.name, shown, hasKey);
  byId("served").textContent =
    `Answered by the ${curves.device.toUpperCase()}, in ${curves.dtype}.`;
}

// One refresh at a time: changes made meanwhile are taken up together by the next.
let isRefreshing = false;
let hasChanged = false;

async function refresh() {
  const main = document.querySelector("main");
  hasChanged = true;
  if (isRefreshing) return;
  main.ariaBusy = isRefreshing = true;
  while (hasChanged) {
    hasChanged = false;
    const asked = view;
    const error = await evaluate(asked)
      .then((answers) => asked === view && show(asked, answers))
      .then(
        () => null,
        (error) => error,
      );
    if (asked !== view) continue;
    report(error);
    main.classList.toggle("stale", Boolean(error));
    writeAddress(view.axis);
  }
  main.ariaBusy = isRefreshing = false;
}

chooser.append(...catalog.map(({ name }) => new Option(name)));
chooser.oninput = () => choose();
byId("controls").oninput = () => view && refresh();
byId("controls").onsubmit = (event) => event.preventDefault();

const address = new URLSearchParams(location.search);
chooser.value = address.get("distribution") ?? "gamma";
byId("is-log").checked = address.get("is_log") === "true";
if (chooser.value) {
  choose(address);
  refresh();
} else {
  const message = `The address asks for "${address.get("distribution")}". Choose a distribution here.`;
  report({ message, input: chooser });
  document.querySelector("main").ariaBusy = false;
}
