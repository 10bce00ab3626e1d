// The context map: requests across, blocks down, each block as tall as its tokens.

const STATES = {
  cached: "cached",
  written: "first written",
  rewritten: "written again",
  cleared: "cleared",
  summarised: "summarised",
  uncached: "uncached",
};
const HEAD = -1; // The system prompt and tools, above the first block.

// See `ContextMap` in analysis/contextmap.py. A block that is not yet in the prompt has no state.
function stateOf(view, step, block) {
  const { map } = view.course;
  if (block === HEAD) return map.head[step];
  const zone = view.zones[rank(map.zones[step], block)];
  return zone && zone !== "summarised" && map.cleared_at[block] <= step ? "cleared" : zone;
}

// Return the block at `depth`, which runs from 0 at the top to 1.
const blockAt = (view, depth) => Math.min(rank(view.edges, depth * view.edges.at(-1)), view.edges.length - 1) - 2;

const messageOf = (view, block) => rank(view.offsets, block) - 1;

function describeBlock(view, block) {
  const { outline } = view.thread;
  if (block === HEAD) return `system prompt and tools, ${tokens(outline.head_tokens)} tokens`;
  const message = messageOf(view, block);
  const place = `message ${message}, block ${block - view.offsets[message]}`;
  return `${outline.labels[outline.label[block]]}, ${tokens(outline.tokens[block])} tokens (${place})`;
}

function messageTicks(view, height) {
  const total = view.edges.at(-1);
  const ticks = new Map(view.edges[1] / total > 16 / height ? [[view.edges[1] / total / 2, "system"]] : []);
  let last = view.edges[1] / total / 2;
  for (const [message, block] of view.offsets.entries()) {
    const depth = view.edges[block + 1] / total;
    if (depth - last > 44 / height && depth < 0.98) ticks.set((last = depth), `#${message}`);
  }
  return { tickvals: [...ticks.keys()], ticktext: [...ticks.values()] };
}

function drawMap(view) {
  const { course } = view;
  $("#cell").textContent = "";
  $("#map").hidden = $("#map-key").hidden = $("#cell").hidden = !course.map;
  $("#map-note").textContent = "A log does not record what became of each block.";
  if (!course.map) return;
  const height = narrow() ? 250 : 330;
  const runs = runsInView(view, course, Math.min(MOST_COLUMNS, $("#map").clientWidth));
  const steps = runs.map((run) => heaviest(run, (step) => course.breaks[step]?.tokens ?? -1));
  const names = Object.keys(STATES);
  const z = sequence(0, height).map((band) => {
    const block = blockAt(view, (band + 0.5) / height);
    return steps.map((step) => names.indexOf(stateOf(view, step, block))).map((code) => (code < 0 ? null : code));
  });
  const used = new Set(z.flat());
  $("#map-key").replaceChildren(...names.filter((_, code) => used.has(code)).map((name) => keyEntry(name, STATES[name])));
  $("#map-note").textContent =
    "A column is one prompt, with its messages numbered from the top. Each block is as tall as its tokens." +
    (runs[0].length > 1 ? ` Here a column stands for ${runs[0].length} requests, and shows their worst cache break.` : "");
  const heatmap = {
    type: "heatmap",
    x: [...runs.map((run) => course.index[run[0]] - 0.5), course.index[runs.at(-1).at(-1)] + 0.5],
    y0: 0.5 / height,
    dy: 1 / height,
    z,
    zmin: -0.5,
    zmax: names.length - 0.5,
    colorscale: names.flatMap((name, code) => [code, code + 1].map((edge) => [edge / names.length, colour(name)])),
    xgap: $("#map").clientWidth / runs.length > 8 ? 1 : 0,
    showscale: false,
    hoverinfo: "none",
  };
  const yaxis = axis({ range: [1, 0], showgrid: false, ...messageTicks(view, height) });
  return plotRequests($("#map"), view, [heatmap], { height, yaxis, hovermode: "closest" });
}

function describeCell(view, step, depth) {
  const block = blockAt(view, depth);
  const state = depth >= 0 && depth <= 1 && stateOf(view, step, block);
  const excerpt = view.thread.excerpts[block] ? ` “${shorten(view.thread.excerpts[block], 80)}”` : "";
  const text = `Request ${view.course.index[step]}: ${describeBlock(view, block)}: ${STATES[state]}.${excerpt}`;
  $("#cell").textContent = state ? text : "";
}
