// Numbers as people read them. With no known rate, the axes count samples and cycles a sample.

const NOMINAL_RATE = 1e6;

const rounded = (value, digits) => String(+value.toPrecision(digits));
const decimalsFor = (step) => Math.min(Math.max(-Math.floor(Math.log10(step) + 1e-9), 0), 9);

/** Round values between two ends, about `count` of them, and their step. */
export function ticks(low, high, count, steps = [1, 2, 5, 10]) {
  const least = (high - low) / Math.max(count, 1);
  const unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * steps.find((each) => each * unit >= least * 0.999);
  return multiples(low, high, step);
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  const length = Math.max(Math.floor(high / step) - first + 1, 0);
  return [Array.from({ length }, (_, at) => (first + at) * step), step];
}

export function clockTicks(low, high, count) {
  const least = (high - low) / Math.max(count, 1);
  const steps = [10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
  const step = least > 5 && steps.find((each) => each >= least);
  return step ? multiples(low, high, step) : ticks(low, high, count);
}

export function length(seconds, { hasRate }) {
  if (!hasRate) return `${Math.round(seconds * NOMINAL_RATE).toLocaleString("en")} samples`;
  return duration(seconds);
}

export function duration(seconds) {
  const units = [[86400, "days", 3], [3600, "h", 2], [60, "min", 2], [1, "s", 1], [1e-3, "ms", 1]];
  const [size, unit] = units.find(([size, , least]) => seconds >= size * least) ?? [1e-6, "µs"];
  return `${rounded(seconds / size, 3)} ${unit}`;
}

/** A place on the time axis, to the precision of `step`. */
export function moment(seconds, step, { hasRate, isLive, utc }) {
  if (!hasRate) return Math.round(seconds * NOMINAL_RATE).toLocaleString("en");
  if (!(isLive && utc)) return `${seconds.toFixed(decimalsFor(step))} s`;
  const decimals = decimalsFor(step);
  const time = +(utc + seconds).toFixed(decimals);
  const text = new Date(Math.floor(time) * 1000).toISOString();
  if (step >= 21600) return `${text.slice(5, 10)} ${text.slice(11, 16)}`;
  return text.slice(11, 19) + (time % 1).toFixed(decimals).slice(1);
}

export function hertz(value, step, { hasRate }) {
  if (!hasRate) return (value / NOMINAL_RATE).toFixed(decimalsFor(step / NOMINAL_RATE));
  const units = [[1e6, "MHz"], [1e3, "kHz"]];
  const [size, unit] = units.find(([size]) => Math.max(Math.abs(value), step) >= size) ?? [1, "Hz"];
  return `${(value / size).toFixed(decimalsFor(step / size))} ${unit}`;
}

export const decibels = (value, unit) => (value == null ? "" : `${value.toFixed(1)} ${unit}`);
