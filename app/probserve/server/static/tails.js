// The probabilities on each side of a sample, in words.

import { numbers, post } from "./service.js";
import { label, readout } from "./ticks.js";

const LEAST_LOG = -700; // below this, a probability underflows

export function tailsAt(distribution, isDiscrete, fields) {
  const tail = async (family, sign, options) => {
    const body = { ...fields, ...options, is_log: true };
    const [log] = numbers((await post(`/v1/${family}/${distribution}`, body)).probability);
    const underflows = log < LEAST_LOG && isFinite(log);
    const probability = underflows ? `exp(${readout(log)})` : readout(Math.exp(log));
    return `P(X ${sign} ${label(fields.sample)}) = ${probability}`;
  };
  const inclusive = isDiscrete ? [tail("sf", "≥", { inclusive: true })] : [];
  return Promise.all([tail("cdf", "≤"), tail("sf", ">"), ...inclusive]);
}
