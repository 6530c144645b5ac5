// A page's form: the numbers typed in it, and the message under the field at fault.

export const byId = (id) => document.getElementById(id);
export const form = byId("controls");

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const THOUSANDS = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;

/** For text boxes. Inputs of type "number" drop a typed comma. */
export function parse(typed) {
  const text = typed.replaceAll("−", "-").trim();
  return NUMBER.test(text) && !THOUSANDS.test(text) ? Number(text.replace(",", ".")) : NaN;
}

export function read({ box, label }) {
  const number = parse(box.value);
  if (isFinite(number)) return number;
  let fault = isNaN(number) ? "needs a number" : "is too large";
  if (box.value.includes(",") && isNaN(number)) {
    fault = "has a comma that could be misread. Write 1500 or 1.5, with no mark for thousands";
  }
  throw Object.assign(new Error(`${label} ${fault}.`), { input: box });
}

/** Shows an error under the input at fault, or clears it. */
export function report(error) {
  const failure = byId("failure");
  const input = error && inputAtFault(error);
  const place = input?.closest(".field") ?? form;
  if (failure.parentElement !== place) place.append(failure);
  byId("error").textContent = error?.message ?? "";
  byId("retry").hidden = !error?.mayPass;
  place.hidden = false;
  for (const each of form.elements) each.ariaInvalid = each === input;
}

function inputAtFault({ input, status, field, index }) {
  if (status === 401) return byId("key");
  const named = [...form.elements].filter(({ name }) => name && name === field);
  return input ?? named[named.length > 1 ? (index?.at(-1) ?? 0) : 0];
}

/** A new element. Strings among its children are text, and never markup. */
export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export const listItems = (texts) => texts.map((text) => element("li", {}, text));
