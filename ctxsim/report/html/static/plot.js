// The look that all charts share.

const MOST_COLUMNS = 700;
const MOST_MARKS = 250;

const narrow = () => innerWidth <= 640;

// Plotly reads a subset of HTML in its labels, links included.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function axis(more) {
  const { title, ...rest } = more;
  return {
    gridcolor: colour("rule"),
    linecolor: colour("faint"),
    zeroline: false,
    showline: false,
    ticks: "",
    fixedrange: true,
    ticklabelstandoff: 5,
    title: { text: title, standoff: 10, font: { size: 12 } },
    ...rest,
  };
}

function label(text, place) {
  return { text: literal(text), showarrow: false, font: { size: 11.5, color: colour("soft") }, ...place };
}

function plot(chart, traces, layout) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: colour("soft") };
  const shared = {
    font,
    width: chart.clientWidth,
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("faint"), font: { ...font, color: colour("ink") } },
  };
  const config = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
  return Plotly.react(chart, traces, { ...shared, ...layout }, config);
}

// The charts over requests share one axis and these margins, so a place on screen is the same request in all.
const MARGINS = { l: 56, r: 10, t: 8, b: 26, pad: 0, autoexpand: false };

function plotRequests(chart, view, traces, layout) {
  const few = view.range[1] - view.range[0] < 8;
  return plot(chart, traces, {
    margin: { ...MARGINS },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger has to scroll.
    hovermode: "x unified",
    xaxis: axis({
      range: [...view.range],
      fixedrange: false,
      showgrid: false,
      showline: true,
      showspikes: false,
      tickformat: ",d",
      ...(few && { dtick: 1 }),
    }),
    ...layout,
    annotations: [
      label("request", { xref: "paper", yref: "paper", x: 0, y: 0, xanchor: "right", yanchor: "top", xshift: -8, yshift: -5 }),
      ...(layout.annotations ?? []),
    ],
  });
}

// Return where a pointer is within a chart's plot, from 0 to 1 across and down.
function pointerAt(chart, event) {
  const [box, { l, r, t, b }] = [chart.getBoundingClientRect(), MARGINS];
  return [(event.clientX - box.left - l) / (box.width - l - r), (event.clientY - box.top - t) / (box.height - t - b)];
}

// Return the steps of `course` that are in view, in at most `most` runs of neighbours.
function runsInView(view, course, most) {
  const [first, last] = view.range.map((edge) => rank(course.index, edge));
  const size = Math.ceil((last - first) / most) || 1;
  return sequence(0, Math.ceil((last - first) / size)).map((run) =>
    sequence(first + run * size, Math.min(first + (run + 1) * size, last)),
  );
}

// Return the step of `run` with the most `weight`.
const heaviest = (run, weight) => run.reduce((best, step) => (weight(step) > weight(best) ? step : best));

// Mark some steps. Where marks would cover each other, one stands for its neighbours.
function marks(view, name, steps, heightOf, marker) {
  const wanted = new Set(steps);
  const shown = runsInView(view, view.course, MOST_MARKS).flatMap((run) => run.find((step) => wanted.has(step)) ?? []);
  const x = shown.map((step) => view.course.index[step]);
  return { name, x, y: shown.map(heightOf), mode: "markers", hoverinfo: "skip", cliponaxis: false, marker };
}
