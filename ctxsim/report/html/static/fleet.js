// Many transcripts: the spread of their savings, and the table that sorts them.

const FIRST_ROWS = 10;
const MORE_ROWS = 100;
const MOST_DOTS = 300;
const RATIO_TICKS = [0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 1, 1.05, 1.1, 1.25, 1.5, 2, 3, 5, 10, 20];

const ratioOf = ({ costs }, column) => (costs[0] && costs[column] !== null ? costs[column] / costs[0] : null);

// Where there are too many for a dot each, take them at even steps from the best to the worst.
function dotted(rows, column) {
  const sorted = rows.filter((row) => ratioOf(row, column)).sort((a, b) => ratioOf(a, column) - ratioOf(b, column));
  const dots = Math.min(sorted.length, MOST_DOTS);
  return sequence(0, dots).map((n) => sorted[Math.round((n * (sorted.length - 1)) / Math.max(dots - 1, 1))]);
}

function spreadTraces(fleet, spread, y) {
  const column = fleet.scenarios.indexOf(spread.name, 1);
  const rows = dotted(fleet.rows, column);
  const ratios = rows.map((row) => ratioOf(row, column));
  const tones = { same: colour("muted"), cheaper: colour("accent"), dearer: colour("rewritten") };
  const [low, median, high] = spread.percentiles;
  const dearest = highest(rows.map((row) => row.costs[0]));
  return [
    { x: [low, high], y: [y, y], mode: "lines", hoverinfo: "skip", line: { color: colour("neutral"), width: 34 } },
    {
      x: ratios,
      y: rows.map((_, n) => y + (((n * 0.618 + 0.5) % 1) - 0.5) * 0.32),
      mode: "markers",
      hoverinfo: "text",
      text: rows.map((row, n) => literal(`${ending(row.name, 36)}: ${dollars(row.costs[column])} (${change(ratios[n])})`)),
      marker: {
        size: rows.map((row) => 5 + (rows.length > 100 ? 6 : 15) * Math.sqrt(row.costs[0] / dearest)),
        color: ratios.map((ratio) => tones[direction(ratio)]),
        opacity: 0.7,
        line: { color: colour("panel"), width: 0.7 },
      },
    },
    { x: [median, median], y: [y - 0.21, y + 0.21], mode: "lines", hoverinfo: "skip", line: { color: colour("ink"), width: 2 } },
  ];
}

function drawSpread(chart, fleet) {
  const traces = fleet.spreads.flatMap((spread, y) => spreadTraces(fleet, spread, y));
  const logs = [0.9, 1.1, ...traces.flatMap((trace) => trace.x)].map(Math.log10);
  const [least, most] = [Math.min(...logs), Math.max(...logs)];
  const room = (most - least) * 0.05;
  const apart = (a, b) => Math.abs(Math.log10(a / b)) > ((most - least) * 56) / chart.clientWidth;
  const ticks = RATIO_TICKS.reduce((kept, tick) => (kept.every((other) => apart(tick, other)) ? [...kept, tick] : kept), [1]);
  const annotations = fleet.spreads.map(({ name, cheaper, same, dearer }, y) => ({
    ...label("", { xref: "paper", x: 0, xanchor: "left", y: y - 0.25, yanchor: "bottom", bgcolor: colour("panel") }),
    text: `<b>${literal(shorten(name, narrow() ? 14 : 70))}</b>  ${count(cheaper)} cheaper, ${count(same)} level, ${count(dearer)} dearer`,
  }));
  $(".sampled", chart.parentNode).hidden = fleet.transcripts <= MOST_DOTS;
  return plot(chart, traces, {
    height: 84 * fleet.spreads.length + 36,
    margin: { l: 0, r: 0, t: 4, b: 28 },
    xaxis: axis({
      type: "log",
      range: [least - room, most + room],
      tickvals: ticks,
      ticktext: ticks.map((tick) => (tick === 1 ? "same" : change(tick))),
    }),
    yaxis: axis({ range: [fleet.spreads.length - 0.6, -0.6], visible: false }),
    annotations,
  });
}

function tableRow(row) {
  const open = { type: "button", title: "Show its requests", onclick: () => goToThread(row.thread) };
  const costs = row.costs.map((cost, column) => {
    const ratio = column ? ratioOf(row, column) : null;
    const pill = ratio === null ? "" : element("span", { className: `change ${direction(ratio)}` }, change(ratio));
    return element("td", {}, element("data", { value: cost }, dollars(cost)), pill);
  });
  const name = element("td", { className: "text" }, row.thread === null ? row.name : element("button", open, row.name));
  return element("tr", {}, name, element("td", {}, tokens(row.peak)), ...costs);
}

function wireTable(section, fleet) {
  const columns = [
    ["Transcript", (row) => row.name],
    ["Peak", (row) => row.peak],
    // A scenario sorts by the dollars that it adds or saves.
    ...fleet.scenarios.map((name, n) => [name, ({ costs }) => (costs[n] ?? 0) - (n ? costs[0] : 0)]),
  ];
  let [sorted, sign, shown] = [2, -1, FIRST_ROWS];

  function fill() {
    const [wanted, key] = [$("input", section).value.toLowerCase(), columns[sorted][1]];
    const rows = fleet.rows.filter((row) => row.name.toLowerCase().includes(wanted));
    rows.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
    $("tbody", section).replaceChildren(...rows.slice(0, shown).map(tableRow));
    for (const [n, header] of $$("th", section).entries()) {
      header.ariaSort = n !== sorted ? null : sign > 0 ? "ascending" : "descending";
    }
    const cut = fleet.rows.length < fleet.transcripts ? ` The table has the ${count(fleet.rows.length)} costliest of ${count(fleet.transcripts)}.` : "";
    $(".more span", section).textContent = `Showing ${count(Math.min(shown, rows.length))} of ${count(rows.length)}.${cut}`;
    $(".more button", section).hidden = shown >= rows.length;
  }

  function sortBy(column) {
    [sorted, sign] = [column, column === sorted ? -sign : column ? -1 : 1];
    fill();
  }

  const headers = columns.map(([name], n) =>
    element("th", { className: n ? "" : "text" }, element("button", { type: "button", onclick: () => sortBy(n) }, name)),
  );
  $("thead", section).append(element("tr", {}, ...headers));
  $("input", section).hidden = fleet.rows.length <= FIRST_ROWS;
  $("input", section).oninput = fill;
  $(".more button", section).onclick = () => {
    shown += MORE_ROWS;
    fill();
  };
  fill();
}
