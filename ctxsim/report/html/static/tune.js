// What only a tuning has: the heat map, the frontier and the copy buttons.

const FAINTEST_REACH = 0.15; // In log ratio. A grid that hardly varies stays pale.

function drawGrid(chart, grid) {
  // Each side of "off" has its own reach, or one config at five times the cost would wash out every saving.
  const logs = grid.ratios.map((row) => row.map(Math.log));
  const [up, down] = [1, -1].map((sign) => highest([FAINTEST_REACH, ...logs.flat().map((log) => sign * log)]));
  const [row, column] = grid.centre;
  const ticks = (texts) => ({ tickvals: sequence(0, texts.length), ticktext: texts, showgrid: false, tickangle: 0 });
  const heatmap = {
    type: "heatmap",
    z: logs.map((cells) => cells.map((log) => log / (log > 0 ? up : down))),
    zmin: -1,
    zmax: 1,
    colorscale: ["cheaper-fill", "neutral", "dearer-fill"].map((name, n) => [n / 2, colour(name)]),
    showscale: false,
    xgap: 2,
    ygap: 2,
    text: grid.ratios.map((cells) => cells.map(change)),
    texttemplate: "%{text}",
    textfont: { color: colour("ink"), size: narrow() ? 9 : 12.5 },
    hoverinfo: "skip",
  };
  const outline = { type: "rect", x0: column - 0.5, x1: column + 0.5, y0: row - 0.5, y1: row + 0.5 };
  const tickfont = { size: narrow() ? 9.5 : 11.5 };
  return plot(chart, [heatmap], {
    height: 32 * grid.amounts.length + 60,
    margin: { l: narrow() ? 52 : 66, r: 2, t: 8, b: 48 },
    xaxis: axis({ title: `trigger, in ${grid.unit}`, tickfont, ...ticks(grid.triggers) }),
    yaxis: axis({ title: "clear_at_least", tickfont, ...ticks(grid.amounts) }),
    shapes: [{ ...outline, line: { color: colour("ink"), width: 2 } }],
  });
}

// A number goes above its point, unless another point is there.
function numberPlaces(points) {
  const ratios = [1, ...points.map((point) => point.ratio)];
  const [across, up] = [highest(points.map((point) => point.peak)) / 25, (Math.max(...ratios) - Math.min(...ratios)) / 9];
  const covers = (other, point) =>
    Math.abs(other.peak - point.peak) < across && other.ratio > point.ratio && other.ratio - point.ratio < up;
  return points.map((point) => (points.some((other) => covers(other, point)) ? "bottom center" : "top center"));
}

function drawFrontier(chart, points) {
  const tones = points.map((point) => colour(point.pick ? "accent" : "soft"));
  const trace = {
    x: points.map((point) => point.peak),
    y: points.map((point) => point.ratio - 1),
    mode: "markers+text",
    text: points.map((_, n) => String(n + 1)),
    textposition: numberPlaces(points),
    cliponaxis: false,
    hovertemplate: "%{text}: %{y:.1%}, peak %{x:,}<extra></extra>",
    marker: {
      symbol: points.map((point) => (point.pick ? "star" : "circle") + (point.allowed ? "" : "-open")),
      size: points.map((point) => (point.pick ? 17 : 9)),
      color: tones,
      opacity: 1,
      line: { color: tones, width: 1.2 },
    },
  };
  const [least, most] = [Math.min(-0.02, ...trace.y), Math.max(0.02, ...trace.y)];
  const range = [least - (most - least) * 0.1, most + (most - least) * 0.1];
  return plot(chart, [trace], {
    height: 320,
    margin: { l: 66, r: 12, t: 12, b: 48 },
    xaxis: axis({ title: "peak tokens", tickformat: "~s", range: [0, highest(trace.x) * 1.08] }),
    yaxis: axis({ title: "bill against “off”", tickformat: ".0%", nticks: 6, range, zeroline: true, zerolinecolor: colour("muted") }),
  });
}

function wireCopy(button) {
  const text = $("pre", button.closest(".paste"));
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(text); // A preview pane may keep the clipboard from the page.
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
}
