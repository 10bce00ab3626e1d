// Which thread, scenario, requests and request the close-up shows, and the controls that change them.

const view = {};

const stepOf = (request, course = view.course) => Math.max(rank(course.index, request + 0.5) - 1, 0);
const wholeRange = () => [view.courses[0].index[0] - 0.5, view.courses[0].index.at(-1) + 0.5];

async function drawDetail() {
  $("#unzoom").hidden = String(view.range) === String(wholeRange());
  for (const [n, tab] of $$("#courses button").entries()) tab.ariaPressed = view.courses[n] === view.course;
  await Promise.all([drawContext, drawMap, drawCost, drawBalance].map((draw) => draw(view)));
  for (const chart of $$(".requests.js-plotly-plot")) {
    chart.removeAllListeners("plotly_relayout");
    chart.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
      const [off] = view.courses; // Every scenario has its requests.
      if (from !== undefined) zoom([from, to].map((edge, end) => off.index[stepOf(edge, off)] + end - 0.5));
    });
  }
  showRequest(view);
}

function zoom(range) {
  view.range = range;
  return drawDetail();
}

function showCourse(course) {
  const request = view.course.index[view.step];
  view.course = course;
  view.step = stepOf(request);
  return drawDetail();
}

// Open on the scenario last looked at, or else on the first that changes anything.
function firstCourse(courses, wanted) {
  const differs = (course) => String(course.tokens) !== String(courses[0].tokens);
  return courses.find((course) => course.name === wanted) ?? courses.find(differs) ?? courses[1] ?? courses[0];
}

async function showThread(number, wanted, request) {
  const thread = DATA.threads[number];
  const { zones, courses } = await unpack(thread.packed);
  const { outline } = thread;
  Object.assign(view, { thread, zones, courses, course: firstCourse(courses, wanted) });
  view.edges = runningSums([outline.head_tokens, ...outline.tokens]);
  view.offsets = runningSums(outline.message_blocks);
  view.range = wholeRange();
  const { clears, compactions, breaks } = view.course;
  const telling = clears[0] ?? compactions[0] ?? Number(Object.keys(breaks)[0] ?? 0);
  view.step = request === undefined ? telling : stepOf(request);
  $("#thread").value = number;
  const tabs = courses.map((course) => element("button", { type: "button", onclick: () => showCourse(course) }, course.name));
  $("#courses").replaceChildren(...tabs);
  await drawDetail();
}

async function goToThread(number, wanted = view.course.name, request = undefined) {
  await showThread(number, wanted, request);
  $("#detail").scrollIntoView();
}

function pickStep(step) {
  view.step = step;
  $("#request").classList.add("picked");
  showRequest(view);
}

function wireDetail() {
  $("#thread").append(...DATA.threads.map((thread, number) => element("option", { value: number }, thread.title)));
  $("#thread").hidden = DATA.threads.length === 1;
  $("#thread").onchange = (event) => showThread(event.target.value, view.course.name);
  $("#step").oninput = (event) => pickStep(Number(event.target.value));
  $("#previous").onclick = () => pickStep(view.step - 1);
  $("#next").onclick = () => pickStep(view.step + 1);
  $("#unzoom").onclick = () => zoom(wholeRange());
  for (const chart of $$(".requests")) {
    const stepAt = (event) => stepOf(view.range[0] + pointerAt(chart, event)[0] * (view.range[1] - view.range[0]));
    const describe = (event) => chart.id === "map" && describeCell(view, stepAt(event), pointerAt(chart, event)[1]);
    chart.addEventListener("mousemove", describe);
    chart.addEventListener("click", (event) => {
      pickStep(stepAt(event));
      describe(event);
    });
  }
  for (const link of $$("[data-request]")) {
    link.onclick = () => goToThread(link.dataset.thread, "checked", Number(link.dataset.request));
  }
}
