// Scrolls to what a link names: a table to its open row, a block to its highlight, and the page to both.

const TOP_BAR_PX = 60;
const TABS_PX = 48;
const MARGIN_PX = 12;
const CALM_FRAMES = 10;
const USER_EVENTS = ["wheel", "pointerdown", "keydown", "touchstart"];
const shown = new WeakMap();

function centreMark(area) {
  const mark = area.querySelector("mark");
  for (let box = mark?.parentElement; box && box !== area; box = box.parentElement) {
    if (!/auto|scroll/.test(getComputedStyle(box).overflowY)) continue;
    box.scrollTop += mark.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 3;
  }
}

function showRow(area, { index, height, rows }) {
  const grid = area.querySelector(".dvn-scroller");
  if (!grid) return;
  const first = grid.scrollTop / height;
  if (index < first || index + 1 > first + rows) grid.scrollTop = (index - Math.floor(rows / 2)) * height;
}

function showArea(area) {
  // The timeline's controls stick below the top bar, and would cover the tabs above the area.
  const plot = document.querySelector(".ctx-chart.scrubs .ctx-plot-area");
  const covered = TOP_BAR_PX + (plot ? plot.parentElement.offsetHeight - plot.offsetHeight : 0);
  for (const target of [area, area.querySelector("mark")].filter(Boolean)) {
    target.style.scrollMargin = `${covered + TABS_PX + MARGIN_PX}px 0 ${MARGIN_PX}px`;
    target.scrollIntoView({ block: "nearest" });
  }
}

// Elements load one by one and move those below them, so one scroll would not hold.
function repeatUntilCalm(scroll) {
  const running = new AbortController();
  for (const name of USER_EVENTS) addEventListener(name, () => running.abort(), { capture: true, signal: running.signal });
  let calm = 0;
  const step = () => {
    if (running.signal.aborted) return;
    scroll();
    calm = document.querySelector("[data-testid=stSkeleton], [data-stale=true]") ? 0 : calm + 1;
    if (calm < CALM_FRAMES) requestAnimationFrame(step);
    else running.abort();
  };
  step();
}

export default function ({ parentElement, data }) {
  const area = parentElement.closest("[class*=st-key-landing-]");
  parentElement.closest("[data-testid=stElementContainer]").style.display = "none";
  const isArrival = data.arrival && data.arrival !== window.ctxlabArrival;
  if (!isArrival && shown.get(parentElement) === data.subject) return;
  shown.set(parentElement, data.subject);
  if (isArrival) window.ctxlabArrival = data.arrival;
  repeatUntilCalm(() => {
    if (data.row) showRow(area, data.row);
    centreMark(area);
    if (isArrival) showArea(area);
  });
}
