// Draw everything, and again when the width or the colour scheme changes.

const fleets = $$("[data-fleet]").map((section) => [section, DATA.fleets[section.dataset.fleet]]);

function drawOverview() {
  return Promise.all([
    ...fleets.map(([section, fleet]) => fleet.spreads.length && drawSpread($(".spread", section), fleet)),
    DATA.grid && drawGrid($("#grid"), DATA.grid),
    DATA.frontier && drawFrontier($("#frontier"), DATA.frontier),
  ]);
}

const redraw = () => Promise.all([drawOverview(), drawDetail()]);

for (const [section, fleet] of fleets) wireTable(section, fleet);
$$(".copy").forEach(wireCopy);
wireDetail();
await Promise.all([drawOverview(), showThread(0)]);

let width = $("main").clientWidth;
new ResizeObserver(() => {
  if (width !== $("main").clientWidth) requestAnimationFrame(redraw);
  width = $("main").clientWidth;
}).observe($("main"));
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
document.body.dataset.drawnMs = Math.round(performance.now());
