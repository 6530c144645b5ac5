// The form: its fields, the numbers typed in them, the fault in one, and their copy in the address.

const form = document.getElementById("controls");
const ADDRESS_DELAY = 300; // browsers ignore a page that rewrites its address too often
let addressTimer;

/** A text box and a slider for one number. Inputs of type "number" drop a typed comma. */
export function addField(name, label, value, meaning, range) {
  const row = document.getElementById("slider").content.firstElementChild.cloneNode(true);
  const [box, slider] = document
    .getElementById("sliders")
    .appendChild(row)
    .querySelectorAll("input");
  row.querySelector("code").textContent = slider.ariaLabel = label;
  row.querySelector("small").textContent = meaning.replace(/<=/g, "≤").replace(/>=/g, "≥");
  const moveSlider = (range) => {
    Object.assign(slider, range);
    if (isFinite(parse(box.value))) slider.value = parse(box.value);
  };
  Object.assign(box, { name, value, oninput: () => moveSlider() });
  slider.oninput = () => (box.value = slider.value);
  moveSlider(range);
  return { row, box, label, moveSlider };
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
  message.textContent = error?.message ?? "";
  place.hidden = false;
  for (const each of form.elements) each.ariaInvalid = each === input;
  if (error?.status === 401 && !input.value.trim())
    message.textContent = "This server needs an API key.";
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

/** The key's input has no name, so it is never written. */
export function writeAddress(axis) {
  const query = new URLSearchParams(new FormData(form));
  for (const end of axis ?? []) query.append("axis", end);
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => history.replaceState(null, "", `?${query}`), ADDRESS_DELAY);
}
