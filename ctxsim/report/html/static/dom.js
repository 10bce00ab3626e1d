// Build the page's elements. A string always becomes a text node, so nothing from a transcript is markup.

const DATA = JSON.parse(document.getElementById("data").textContent);

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function keyEntry(name, label) {
  return element("li", {}, element("i", { style: `background: var(--${name})` }), label);
}

const sequence = (from, to) => Array.from({ length: Math.max(to - from, 0) }, (_, step) => from + step);

// Return how many of the ascending `values` are at most `value`.
function rank(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Return 0 and the sum after each value.
function runningSums(values) {
  let sum = 0;
  return [0, ...values.map((value) => (sum += value))];
}

const highest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}
