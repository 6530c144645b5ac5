// The form: its fields, the numbers typed in them, and the message under the one at fault.

const form = document.getElementById("controls");

/** A text box and a slider for one number. Inputs of type "number" drop a typed comma. */
export function addField(name, label, value, meaning, range) {
  const row = document.getElementById("slider").content.firstElementChild.cloneNode(true);
  const [box, slider] = row.querySelectorAll("input");
  document.getElementById("sliders").append(row);
  row.querySelector("code").textContent = slider.ariaLabel = label;
  row.querySelector("small").textContent = meaning.replace(/<=/g, "≤").replace(/>=/g, "≥");
  const moveSlider = (range) => {
    Object.assign(slider, range);
    if (isFinite(parse(box.value))) slider.value = parse(box.value);
  };
  Object.assign(box, { name, value, oninput: () => moveSlider() });
  slider.oninput = () => (box.value = slider.value);
  moveSlider(range);
  return { row, box, slider, label, moveSlider };
}

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const THOUSANDS = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;

function parse(typed) {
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
  const message = document.getElementById("error");
  const input = error && inputAtFault(error);
  const place = input?.closest(".field") ?? form;
  if (message.parentElement !== place) place.append(message);
  const lacksKey = error?.status === 401 && !input.value.trim();
  message.textContent = lacksKey ? "This server needs an API key." : (error?.message ?? "");
  place.hidden = false;
  for (const each of form.elements) each.ariaInvalid = each === input;
}

function inputAtFault({ input, status, field, index }) {
  if (status === 401) return form.querySelector("#key");
  const named = [...form.elements].filter(({ name }) => name === field);
  return input ?? named[named.length > 1 ? (index?.at(-1) ?? 0) : 0];
}

export function clearFields() {
  report(null); // the message may be inside a field
  document.getElementById("sliders").replaceChildren();
}
