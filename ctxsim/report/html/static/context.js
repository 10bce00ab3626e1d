// Context over time: each prompt's size, the limits that it runs into, and what happens there.

const LIMIT_REACH = 2; // A limit further above the peak than this would flatten the chart.
const MOST_CLEARS_ON_LINE = 40;

function sizeLine(course, name, width) {
  return {
    x: course.index,
    y: course.tokens,
    mode: course.index.length > 1 ? "lines" : "markers",
    name: literal(shorten(course.name, 30)),
    hovertemplate: "%{y:,} tokens",
    line: { color: colour(name), width },
  };
}

// Return the triggers and windows as lines, the top of the scale, and the top of the chart.
function limitLines(course, peak) {
  const limits = [
    ...Object.entries(course.triggers)
      .filter(([, trigger]) => trigger.type === "input_tokens")
      .map(([verb, { value }]) => ({ text: `${verb} above ${tokens(value)}`, y: value, dash: "dot" })),
    ...[...new Set(course.window)].map((size) => ({ text: `window ${tokens(size)}`, y: size, dash: "dash" })),
  ];
  const lines = limits.filter(({ y }) => y <= peak * LIMIT_REACH).sort((a, b) => a.y - b.y);
  const far = limits.filter((limit) => !lines.includes(limit)).map(({ text }) => text);
  const scale = highest([peak, ...lines.map(({ y }) => y)]);
  const top = scale * (far.length ? 1.16 : 1);
  if (far.length) lines.push({ text: `↑ off the scale: ${far.join(", ")}`, y: top, dash: "dash" });
  return { lines, scale, top };
}

// A label goes on the left, unless the course starts there or the label before it is in the way.
function limitLabels(course, lines, top) {
  let last;
  return lines.map(({ text, y }) => {
    const right = last && Math.abs(last.y - y) < top / 10 ? !last.right : course.tokens[0] > y * 0.6;
    const side = right ? { x: 1, xanchor: "right" } : { x: 0, xanchor: "left" };
    last = { y, right };
    return label(text, { xref: "paper", ...side, y, yanchor: "bottom", yshift: 1, borderpad: 0, bgcolor: `${colour("panel")}d0` });
  });
}

function roundTicks(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 4));
  const step = [1, 2, 5, 10].map((times) => times * unit).find((size) => most / size <= 5);
  const tickvals = sequence(0, Math.floor(most / step) + 1).map((n) => n * step);
  return { tickvals, ticktext: tickvals.map(tokens) };
}

function eventMarks(view, breaks, top) {
  const { course } = view;
  const line = { color: colour("panel"), width: 0.5 };
  const clears = marks(view, "clears", course.clears, (step) => course.tokens[step], {
    symbol: "triangle-down", size: 10, color: colour("ink"), line,
  });
  if (clears.x.length > MOST_CLEARS_ON_LINE) {
    clears.y.fill(top * 0.025); // So many would hide the line.
    clears.marker.size = 6;
  }
  return [
    clears,
    marks(view, "compactions", course.compactions, (step) => course.tokens[Math.max(step - 1, 0)], {
      symbol: "diamond", size: 11, color: colour("compaction"), line,
    }),
    marks(view, "breaks", breaks, () => top * -0.04, {
      symbol: "line-ns", size: 7, line: { color: colour("rewritten"), width: 2 },
    }),
  ];
}

function captionContext({ course, courses }, breaks, others) {
  const counts = { clear: course.clears.length, compaction: course.compactions.length, "cache break": breaks.length };
  const events = Object.entries(counts).flatMap(([noun, number]) => (number ? plural(number, noun) : []));
  $("#context-note").textContent = [
    `Tokens in each prompt, with ${new Intl.ListFormat("en-GB").format(events) || "no clear, compaction or cache break"}.`,
    ...Object.entries(course.triggers)
      .filter(([, trigger]) => trigger.type === "tool_uses")
      .map(([verb, { value }]) => `It ${verb} above ${plural(value, "tool use")}.`),
  ].join(" ");
  $("#course-name").textContent = course.name;
  $("#key-off").hidden = course === courses[0];
  for (const [name, list] of Object.entries({ others, breaks, clears: course.clears, compactions: course.compactions })) {
    $(`#key-${name}`).hidden = !list.length;
  }
}

function drawContext(view) {
  const { course, courses } = view;
  const { lines, scale, top } = limitLines(course, highest([1, ...courses.map((one) => highest(one.tokens))]));
  const breaks = Object.keys(course.breaks).map(Number);
  const others = courses.slice(1).filter((one) => one !== course);
  captionContext(view, breaks, others);
  const traces = [
    ...others.map((one) => sizeLine(one, "faint", 1.2)),
    ...(course === courses[0] ? [] : [sizeLine(courses[0], "muted", 1.6)]),
    { ...sizeLine(course, "accent", 2.2), fill: "tozeroy", fillcolor: `${colour("accent")}14` },
    ...eventMarks(view, breaks, top),
  ];
  return plotRequests($("#context"), view, traces, {
    height: narrow() ? 230 : 270,
    yaxis: axis({ range: [top * -0.08, top * 1.1], ...roundTicks(scale) }),
    shapes: lines.map(({ y, dash }) => ({
      type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: colour("soft"), width: 1, dash },
    })),
    annotations: limitLabels(course, lines, top),
  });
}
