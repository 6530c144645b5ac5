// A text box and a slider for each number.

import { byId, parse, report } from "../form.js";
import { finite, holds } from "../ticks.js";

/** A range has `min`, `max` and `step`. A number typed beyond it, within `domain`, moves it. */
export function addField(name, label, value, meaning, range, domain = []) {
  const row = byId("slider").content.firstElementChild.cloneNode(true);
  const [box, slider] = row.querySelectorAll("input");
  byId("sliders").append(row);
  row.querySelector("code").textContent = slider.ariaLabel = label;
  row.querySelector("small").textContent = meaning.replace(/<=/g, "≤").replace(/>=/g, "≥");
  const moveSlider = (next = range) => {
    const typed = parse(box.value);
    const isBeyond = typed && holds(domain, typed) && !holds([next.min, next.max], typed);
    Object.assign(slider, isBeyond ? around(typed) : next);
    if (isFinite(typed)) slider.value = typed;
    range = next;
  };
  Object.assign(box, { name, value, oninput: () => moveSlider() });
  slider.oninput = () => (box.value = slider.value);
  moveSlider();
  return { row, box, slider, label, moveSlider };
}

/** From near 0 to twice the number. */
function around(number) {
  const step = Number(`1e${Math.floor(Math.log10(Math.abs(number))) - 1}`);
  const far = finite(Number((2 * number).toPrecision(2)));
  return number > 0 ? { min: step, max: far, step } : { min: far, max: -step, step };
}

export function clearFields() {
  report(null); // the message may be inside a field
  byId("sliders").replaceChildren();
}
