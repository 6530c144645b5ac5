// Choosing the columns. Where the table could mean two things, the page asks.

import { byId, element, form, report } from "../form.js";

const WITHOUT = '""'; // said outright, where a blank says nothing
const DOUBT = /^(The table has a column .* meant as \w+\.) Say /;
const { header, sample } = form.elements;
const pickers = () => [...byId("pickers").querySelectorAll("select")];
let columns = [];

const fault = (message, input) => Object.assign(new Error(message), { input });

/** By the names that `compare` has for them. */
export function choices() {
  const chosen = pickers().filter(({ value }) => value);
  return Object.fromEntries(chosen.map(({ name, value }) => [name, value === WITHOUT ? "" : value]));
}

export function clearPickers() {
  report(null); // the message may be inside one
  byId("doubted").replaceChildren();
  for (const picker of pickers()) Object.assign(picker, { value: "", required: false });
  byId("pickers").hidden = header.closest(".field").hidden = true;
}

/** A column that was picked stays so, if it is still there. */
export function fillPickers(listing) {
  columns = listing.columns;
  byId("pickers").hidden = false;
  for (const picker of pickers().filter(({ dataset }) => dataset.blank)) fill(picker);
  const numeric = columns.filter(({ hasNumbers }) => hasNumbers);
  if (numeric.length === 1) sample.value ||= numeric[0].word;
  if (listing.numberInHeader && !header.value) {
    header.required = true;
    const question = "Does it name the columns, or is it data?";
    throw fault(`The first row has the number ${listing.numberInHeader}. ${question}`, header);
  }
}

function fill(picker) {
  const { value, required, dataset } = picker;
  const blanks = required
    ? [new Option("Choose…", ""), new Option("None", WITHOUT)]
    : [new Option(dataset.blank, "")];
  picker.replaceChildren(...blanks);
  for (const { name, word, cells } of columns) {
    picker.append(new Option(`${name || "(no name)"}: ${[...cells, "…"].join(" · ")}`, word));
  }
  picker.value = value;
  if (picker.selectedIndex < 0) picker.value = "";
}

export function requireChoices() {
  const open = pickers().find((each) => (each.required || each === sample) && !each.value);
  if (open) throw fault("Choose this first.", open);
}

/** If the server will not guess whether a column is meant as an input, this adds its picker. */
export function askAbout(error) {
  const [, doubt] = DOUBT.exec(error.message) ?? [];
  if (!doubt) return error;
  const name = error.field;
  if (!form.elements[name]) {
    const label = element("label", {}, `${name} `, element("select", { name }));
    byId("doubted").append(element("div", { className: "field" }, label));
  }
  const picker = Object.assign(form.elements[name], { required: true });
  picker.dataset.blank = "None";
  fill(picker);
  return fault(`${doubt} Pick it to use it, or pick None.`, picker);
}
