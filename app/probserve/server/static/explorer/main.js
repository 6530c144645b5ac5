// The explorer: fields made from the catalog, and one refresh that follows every change.

import { byId, form, read, report } from "../form.js";
import { get, post } from "../service.js";
import { tailsAt } from "../tails.js";
import { holds, label, part } from "../ticks.js";
import { readAddress, unmet, writeAddress } from "./address.js";
import { addField, clearFields } from "./fields.js";
import { showFigures } from "./figures.js";
import { axisFor, findMass, grid, mapValues, reach } from "./samples.js";
import { sampleAt, shareOff, typicalSample } from "./samples.js";
import { showSnippets } from "./snippets.js";

const main = document.querySelector("main");
const chooser = byId("distribution");
let catalog;

// What the chosen distribution has on the page: its fields, and the x axis last plotted.
let view;

function choose(given = new URLSearchParams()) {
  const distribution = catalog[chooser.selectedIndex];
  const { sample, hasComponents } = distribution;
  const component = (name, i) => (hasComponents ? `${name}[${i}]` : name);
  const add = (name, i, example, ...rest) =>
    addField(name, component(name, i), given.getAll(name)[i] ?? example, ...rest);
  clearFields();
  const parameters = distribution.parameters.map(({ name, example, meaning, range, domain }) => ({
    name,
    fields: example.map((value, i) =>
      add(name, i, value, i + 1 < example.length ? "" : meaning, range, domain),
    ),
  }));
  const rest = hasComponents ? " The other components share the rest as their means do." : "";
  const mark = add("sample", 0, sample.example[hasComponents ? 0 : 1], sample.meaning + rest, {
    step: "any",
  });
  mark.isChosen = given.has("sample") && !given.has("follow");
  const axis = given.getAll("axis").map(Number).filter(isFinite);
  view = { ...distribution, parameters, mark, component };
  if (axis.length === 2) view.axis = axis;
  mark.box.onblur = () => mark.isChosen || refresh(); // it could not follow meanwhile
  main.classList.add("stale"); // the plots are still another distribution's
}

async function evaluate(view) {
  const { name, hasComponents, hasTails } = view;
  const call = (family, body, ending = "") => post(`/v1/${family}/${name}${ending}`, body);
  const isLog = byId("is-log").checked;
  const options = isLog ? { is_log: true } : {};
  const values = ({ name, fields }) => [name, hasComponents ? fields.map(read) : read(fields[0])];
  const parameters = Object.fromEntries(view.parameters.map(values));
  const callAt = (x) => ({ sample: sampleAt(view, parameters, x), ...parameters, ...options });
  let mark = read(view.mark);

  const mass = await findMass(view, parameters, call);
  let axis = axisFor(view, mass, mass.median);
  // A sample that the user chose stays. The example's follows the mass instead.
  const isBeingTyped = document.activeElement === view.mark.box;
  if (!view.mark.isChosen && !isBeingTyped && !holds(axis, mark)) {
    mark = typicalSample(mass, sliderStep(view, axis));
    view.mark.box.value = label(mark);
  }
  axis = axisFor(view, mass, mark);

  // A gradient has its input's shape, so each point needs its own copy of the parameters.
  const xs = grid(view, mass, mark, axis);
  const copies = mapValues(parameters, (value) => xs.map(() => value));
  const sample = xs.map((x) => sampleAt(view, parameters, x));
  const [marked, curves, tails] = await Promise.all([
    call("pdf", callAt(mark), "/grad"),
    call("pdf", { sample, ...copies, ...options }, "/grad"),
    hasTails ? tailsAt(name, view.isDiscrete, callAt(mark)) : [],
  ]);
  const off = shareOff(mass, axis);
  return { axis, off, xs, mark, isLog, marked, curves, tails, shown: callAt(mark) };
}

function sliderStep({ isDiscrete }, axis) {
  return Math.max(Number(`1e${Math.floor(Math.log10(part(axis, 1 / 40)))}`), isDiscrete ? 1 : 0);
}

function show(view, answers) {
  const { axis, mark, curves, shown } = answers;
  view.axis = axis;
  if (!view.isSliding) view.reach = reach(view, axis, mark);
  // The slider keeps to its box, which may have changed since these answers were asked for.
  const [min, max] = view.reach;
  view.mark.moveSlider({ min, max, step: sliderStep(view, view.reach) });
  showFigures(view, answers);
  showSnippets(view.name, shown);
  byId("served").textContent =
    `Answered by the ${curves.device.toUpperCase()}, in ${curves.dtype}.`;
}

// One refresh at a time: changes made meanwhile are taken up together by the next.
let isRefreshing = false;
let hasChanged = false;

async function refresh() {
  hasChanged = true;
  if (isRefreshing) return;
  main.ariaBusy = isRefreshing = true;
  while (hasChanged) {
    hasChanged = false;
    const asked = view;
    let error = null;
    try {
      const answers = await evaluate(asked);
      if (asked === view) show(asked, answers);
    } catch (failure) {
      error = failure;
    }
    if (asked !== view) continue;
    report(error);
    main.classList.toggle("stale", Boolean(error));
    writeAddress(view);
  }
  main.ariaBusy = isRefreshing = false;
}

async function start() {
  catalog = await get("/static/distributions.json");
  chooser.replaceChildren(...catalog.map(({ name }) => new Option(name)));
  const address = readAddress();
  chooser.value = address.get("distribution") ?? "gamma";
  byId("is-log").checked = address.get("is_log") === "true";
  if (!chooser.value) {
    const asked = `The address asks for "${address.get("distribution")}".`;
    throw Object.assign(new Error(`${asked} Choose a distribution here.`), { input: chooser });
  }
  choose(address);
  const rest = unmet(address, catalog).join(" and ");
  if (rest) byId("unmet").textContent = `The address has ${rest}, which does not fit these fields.`;
  refresh();
}

function startOrReport() {
  start().catch((error) => {
    report(error);
    main.ariaBusy = false;
  });
}

chooser.oninput = () => choose();
form.oninput = ({ target }) => {
  if (!view) return;
  view.mark.isChosen ||= view.mark.row.contains(target);
  // Or the slider would rescale under the pointer.
  view.isSliding = target === view.mark.slider && Boolean(view.reach);
  byId("unmet").textContent = "";
  refresh();
};
form.onsubmit = (event) => event.preventDefault();
byId("retry").onclick = () => (view ? refresh() : startOrReport());
startOrReport();
