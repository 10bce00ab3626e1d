// Figures as people read them, for what the charts and the sortable table write themselves.

const count = (value, digits = 0) =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });

const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const tokens = (value) => compact.format(value).replace("K", "k");

function dollars(usd) {
  if (usd === null) return "unpriced";
  const size = Math.abs(usd);
  return `${usd < 0 ? "-" : ""}$${count(size, size === 0 || size >= 0.0995 ? 2 : size >= 0.00995 ? 3 : 4)}`;
}

function change(ratio) {
  const percent = Math.round((ratio - 1) * 100);
  return ratio >= 2 ? `${ratio.toFixed(1)}x` : `${percent > 0 ? "+" : ""}${percent}%`;
}

const direction = (ratio) => (change(ratio) === "0%" ? "same" : ratio > 1 ? "dearer" : "cheaper");

// The rest of a long name does not fit in a chart.
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const ending = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);
