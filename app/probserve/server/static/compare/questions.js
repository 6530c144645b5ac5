// A tail probability and a threshold from the picked fit.

import { byId, read } from "../form.js";
import { numbers, post } from "../service.js";
import { tailsAt } from "../tails.js";
import { rounded } from "../ticks.js";

const DIGITS = 9; // of a threshold, whose first few may be the same for all the data
const per = byId("per");
let fit;

export function askOf(picked, choices) {
  fit = picked;
  byId("questions").hidden = !fit;
  if (!fit) return;
  byId("picked").textContent = `From the ${fit.cells.distribution} fit`;
  byId("caution").textContent = [
    fit.isRejected && "The test rejects this fit, so its tails and thresholds may be far off.",
    (choices.truncated_below || choices.truncated_above) && "These ignore the truncation.",
  ]
    .filter(Boolean)
    .join(" ");
  per.parentElement.hidden = !choices[fit.per];
  per.previousElementSibling.textContent = fit.per;
  answerBoth();
}

function parameters() {
  if (per.parentElement.hidden) return fit.parameters;
  return { ...fit.parameters, [fit.per]: read({ box: per, label: fit.per }) };
}

async function tails(box) {
  const fields = { ...parameters(), sample: read({ box, label: "The value" }) };
  return (await tailsAt(fit.cells.distribution, fit.isDiscrete, fields)).join("\n");
}

async function threshold(box) {
  const { cells, isDiscrete } = fit;
  const probability = read({ box, label: "The probability" });
  const fields = { ...parameters(), probability, upper: true };
  const [x] = numbers((await post(`/v1/quantile/${cells.distribution}`, fields)).quantile);
  return isDiscrete
    ? `${x}\nP(X > ${x}) ≤ ${probability}`
    : String(rounded(x, DIGITS));
}

/** Only the latest question's answer is shown. */
function answering(box, output, find) {
  let latest;
  return (box.oninput = async () => {
    output.ariaBusy = true;
    const asked = (latest = box.value.trim() ? find(box).catch(({ message }) => message) : "");
    const text = await asked;
    if (asked === latest) Object.assign(output, { value: text, ariaBusy: false });
  });
}

const answers = [
  answering(byId("value"), byId("tails"), tails),
  answering(byId("chance"), byId("threshold"), threshold),
];
const answerBoth = (per.oninput = () => answers.forEach((answer) => answer()));
