// The cost of each request, and the running difference from "off".

const PARTS = [
  ["cache_read", "cached", "cache read"],
  ["cache_write", "rewritten", "cache write"],
  ["uncached", "uncached", "uncached"],
  ["output", "output", "output"],
];
const MOST_BARS = 160;

function moneyAxis(size, more) {
  const digits = size >= 10 ? 0 : size >= 0.06 ? 2 : size >= 0.006 ? 3 : 4;
  return axis({ tickformat: `$,.${digits}f`, nticks: 5, ...more });
}

function drawCost(view) {
  const { course } = view;
  const priced = course.cost !== null;
  $("#cost").hidden = $("#cost-key").hidden = !priced;
  $("#cost-note").textContent = "No price is known for this model.";
  if (!priced) return;
  const sum = (values) => runningSums(values).at(-1);
  $("#cost-key").replaceChildren(...PARTS.map(([part, name, text]) => keyEntry(name, `${text} ${dollars(sum(course.parts[part]))}`)));
  const runs = runsInView(view, course, MOST_COLUMNS);
  const costOf = (step) => sum(PARTS.map(([part]) => course.parts[part][step]));
  const steps = runs.map((run) => heaviest(run, costOf));
  const thinned = runs[0].length > 1 ? ` The chart shows the dearest of every ${runs[0].length} requests.` : "";
  $("#cost-note").textContent = `${dollars(course.cost)} in all.${thinned}`;
  const traces = PARTS.map(([part, name, text]) => ({
    name: text,
    x: steps.map((step) => course.index[step]),
    y: steps.map((step) => course.parts[part][step]),
    hovertemplate: "%{y:$,.4f}",
    ...(steps.length <= MOST_BARS
      ? { type: "bar", marker: { color: colour(name), line: { width: 0 } } }
      : { stackgroup: "cost", fillcolor: colour(name), line: { width: 0, shape: "hvh", color: colour(name) } }),
  }));
  const dearest = highest(steps.map(costOf));
  return plotRequests($("#cost"), view, traces, { height: 190, barmode: "stack", bargap: 0.15, yaxis: moneyAxis(dearest) });
}

function describeBalance(view) {
  const { balance, index } = view.course;
  if (!balance) return "No price is known for this model.";
  if (view.course === view.courses[0]) return "Pick another scenario to set it against this one.";
  const last = balance.extra_usd.at(-1);
  if (!balance.extra_usd.some(Boolean)) return "Every request costs the same as with editing off.";
  const paid = balance.paid_back.length ? ` It has paid for itself by request ${index[balance.paid_back.at(-1)]}.` : "";
  if (last <= 0) return `It ends ${dollars(-last)} cheaper.${paid}`;
  return `It ends ${dollars(last)} dearer${paid ? ", though it was ahead for a while" : ", and never pays for itself"}.`;
}

function drawBalance(view) {
  const { balance, index } = view.course;
  $("#balance-note").textContent = describeBalance(view);
  $("#balance").hidden = !balance?.extra_usd.some(Boolean);
  if ($("#balance").hidden) return;
  const extra = balance.extra_usd;
  const area = (clip, name) => ({
    x: index,
    y: extra.map((usd) => clip(usd, 0)),
    mode: "none",
    fill: "tozeroy",
    fillcolor: `${colour(name)}77`,
    hoverinfo: "skip",
  });
  const ring = { size: 10, color: colour("panel"), line: { color: colour("accent"), width: 2.5 } };
  const traces = [
    area(Math.max, "dearer-fill"),
    area(Math.min, "cheaper-fill"),
    { x: index, y: extra, name: "difference", hovertemplate: "%{y:$,.3f}", line: { color: colour("ink"), width: 1.5 } },
    marks(view, "paid back", balance.paid_back, () => 0, ring),
  ];
  const [above, below] = [highest(extra), highest(extra.map((usd) => -usd))];
  const room = (above + below) * 0.18;
  const side = (text, y, yanchor) => label(text, { bgcolor: colour("panel"), xref: "paper", yref: "paper", x: 0, y, yanchor, xanchor: "left" });
  // After the last ring the line runs below zero, so there is room above it, unless the chart ends there.
  const paid = traces[3].x.slice(-1).map((x) => {
    const late = view.range[1] - x < ((view.range[1] - view.range[0]) * 90) / $("#balance").clientWidth;
    return label("paid back", { x, y: 0, ...(late ? { xanchor: "right", yanchor: "top" } : { xanchor: "left", yanchor: "bottom" }) });
  });
  return plotRequests($("#balance"), view, traces, {
    height: 170,
    yaxis: moneyAxis(above + below, { range: [-below - room, above + room], zeroline: true, zerolinecolor: colour("muted") }),
    annotations: [side("↑ dearer", 1, "top"), side("↓ cheaper", 0, "bottom"), ...paid],
  });
}
