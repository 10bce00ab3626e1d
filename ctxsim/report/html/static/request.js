// The request that is picked: what `explain` says of it, and its place in the charts.

const MOST_BLOCKS = 6;

function listBlocks(view, title, blocks) {
  if (!blocks.length) return [];
  const { excerpts, outline } = view.thread;
  const largest = blocks.toSorted((a, b) => outline.tokens[b] - outline.tokens[a]).slice(0, MOST_BLOCKS);
  const line = (block) => [
    element("span", {}, outline.labels[outline.label[block]], element("span", { className: "muted" }, ` #${messageOf(view, block)}`)),
    element("data", {}, tokens(outline.tokens[block])),
    excerpts[block] ? element("q", {}, excerpts[block]) : "",
  ];
  const lines = blocks.filter((block) => largest.includes(block)).map((block) => element("p", {}, ...line(block)));
  const rest = blocks.length - largest.length;
  return [element("h4", {}, title), ...lines, ...(rest ? [element("p", { className: "muted" }, `and ${count(rest)} smaller`)] : [])];
}

function changedBlocks(view) {
  const { step } = view;
  const { zones, cleared_at } = view.course.map;
  const end = zones[step].at(-1);
  const cleared = sequence(zones[step][0], end).filter((block) => cleared_at[block] === step);
  const added = sequence(step ? zones[step - 1].at(-1) : zones[0][0], end);
  return [...listBlocks(view, "Tokens removed here", cleared), ...listBlocks(view, "Tokens added here", added)];
}

function recordedSentences({ course, step }) {
  const broken = course.breaks[step];
  return [
    `The log records ${count(course.tokens[step])} tokens.`,
    ...(course.compactions.includes(step) ? ["It compacts."] : []),
    ...(broken ? [`Cache break (${broken.cause}): ${count(broken.tokens)} tokens are written again.`] : []),
  ];
}

function drawCursors(view) {
  const across = (view.course.index[view.step] - view.range[0]) / (view.range[1] - view.range[0]);
  const { l, r, t, b } = MARGINS;
  for (const chart of $$(".requests")) {
    const cursor = $(".cursor", chart) ?? chart.appendChild(element("div", { className: "cursor" }));
    cursor.hidden = across < 0 || across > 1;
    cursor.style = `left: calc(${l}px + (100% - ${l + r}px) * ${across}); top: ${t}px; bottom: ${b}px`;
  }
}

function showRequest(view) {
  const { course, step } = view;
  const last = course.index.length - 1;
  $("#request h3").textContent = `Request ${course.index[step]}`;
  const sentences = course.map ? course.sentences[step] : recordedSentences(view);
  $("#sentences").replaceChildren(...sentences.map((sentence) => element("li", {}, sentence)));
  $("#blocks").replaceChildren(...(course.map ? changedBlocks(view) : []));
  Object.assign($("#step"), { max: last, value: step });
  $("#previous").disabled = step === 0;
  $("#next").disabled = step === last;
  drawCursors(view);
}
