// Draws a Plotly figure in place and, if asked, a turn scrubber that moves without asking the server.
// Text from logs is only ever assigned to textContent, or reaches Plotly already escaped.

const PLAY_STEP_MS = 60;
const PLAY_SECONDS = 20;
const COMMIT_AFTER_MS = 200;
const [TILE_LINE, TILE_HEADING, MIN_TILE_WIDTH, MIN_WIDTH_WITH_SIZE] = [14, 18, 34, 90];
const ICONS = { back: "M11 3v10L4 8z", forward: "M5 3v10l7-5z", play: "M3 2v12l11-6z", pause: "M3 2h4v12H3zM9 2h4v12H9z" };
const charts = new WeakMap();

function loadPlotly(url) {
  window.ctxlabPlotly ??= new Promise((resolve, reject) => {
    const script = element("script", { src: url, onload: () => resolve(window.Plotly), onerror: reject });
    document.head.append(script);
  });
  return window.ctxlabPlotly;
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function iconButton(label, icon, onclick) {
  const button = element("button", { type: "button", title: label, ariaLabel: label, onclick });
  button.innerHTML = `<svg viewBox="0 0 16 16"><path d="${ICONS[icon]}"/></svg>`;
  return button;
}

// The same as ctxlab.text.size, which would mean a string for every component of every turn.
function size(tokens) {
  if (tokens < 1000) return `${tokens}`;
  if (tokens < 9950) return `${Math.round(tokens / 100) / 10}k`;
  if (tokens < 999500) return `${Math.round(tokens / 1000)}k`;
  return `${Number((tokens / 1e6).toPrecision(3))}M`;
}

class Chart {
  constructor(parent) {
    this.plot = element("div");
    this.area = element("div", { className: "ctx-plot-area" }, this.plot);
    this.root = element("div", { className: "ctx-chart" }, this.area);
    parent.append(this.root);
    this.resizes = new ResizeObserver(() => this.Plotly && this.plot.offsetWidth && this.Plotly.Plots.resize(this.plot));
    this.resizes.observe(this.root);
  }

  async update({ data, setTriggerValue }) {
    this.data = data;
    this.send = setTriggerValue;
    this.plot.style.height = `${data.height}px`;
    // The controls stay in view while the chart above them scrolls away.
    const holder = data.scrubber && this.root.closest("[data-testid=stElementContainer]");
    if (holder) Object.assign(holder.style, { position: "sticky", top: `calc(3.75rem - ${data.height}px)`, zIndex: 99 });
    if (data.scrubber) (this.scrubber ??= new Scrubber(this)).update(data.scrubber, data.turn);
    const Plotly = await loadPlotly(data.plotly);
    const style = getComputedStyle(this.root);
    const [ink, paper] = ["text", "background"].map((name) => style.getPropertyValue(`--st-${name}-color`));
    const drawn = ink + style.fontSize + this.data.figure;
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    const figure = JSON.parse(this.data.figure);
    const axis = { gridcolor: "#80849526", zeroline: false, fixedrange: true, automargin: true };
    figure.layout.template = {
      layout: {
        font: { color: ink, family: style.fontFamily, size: +style.getPropertyValue("--ctx-font-size") || 12 }, xaxis: axis, yaxis: axis,
        paper_bgcolor: "#0000", plot_bgcolor: "#0000", hoverlabel: { bgcolor: paper, font: { color: ink } },
      },
    };
    await Plotly.react(this.plot, figure.data, figure.layout, { displayModeBar: false });
    if (!this.Plotly) this.listen();
    this.Plotly = Plotly;
    this.tileLabels = figure.tileLabels;
    this.overlay();
  }

  overlay() {
    this.scrubber?.placeCursor();
    if (this.tileLabels) this.labelTiles();
  }

  // Plotly hides a label that is wider than its tile. These wrap instead, and end in an ellipsis.
  labelTiles() {
    this.labels ??= this.area.appendChild(element("div", { className: "ctx-tiles" }));
    const labels = [...this.plot.querySelectorAll(".slice")].flatMap(({ __data__: tile }) => {
      const label = this.tileLabels[tile.data.data.id];
      const [width, height] = [tile.x1 - tile.x0, tile.children ? TILE_HEADING : tile.y1 - tile.y0];
      if (!label || width < MIN_TILE_WIDTH || tile.y1 - tile.y0 < TILE_LINE + 2) return [];
      const lines = Math.floor((height - 2) / TILE_LINE);
      const style = `left: ${tile.x0}px; top: ${tile.y0}px; width: ${width}px; color: ${label.ink}; --lines: ${lines - 1}`;
      const parts = [element("span", {}, label.name)];
      if (lines > 1 || width >= MIN_WIDTH_WITH_SIZE) parts.push(element("b", {}, label.size));
      return element("div", { style, className: lines > 1 ? "stacked" : "" }, ...parts);
    });
    this.labels.replaceChildren(...labels);
  }

  listen() {
    const pick = ({ points }) => {
      const picked = points[0]?.customdata;
      if (Number.isInteger(picked)) this.send("pick", picked);
      return false; // a treemap must not zoom
    };
    this.plot.on("plotly_click", pick);
    this.plot.on("plotly_treemapclick", pick);
    this.plot.on("plotly_afterplot", () => this.overlay());
  }

  remove() {
    this.resizes.disconnect();
    this.scrubber?.remove();
    this.Plotly?.purge(this.plot);
    this.root.remove();
  }
}

class Scrubber {
  constructor(chart) {
    this.chart = chart;
    this.unanswered = [];
    this.cursor = element("div", { className: "ctx-cursor", hidden: true });
    this.number = element("input", { type: "number", ariaLabel: "Turn number", onchange: () => this.go(+this.number.value) });
    this.range = element("input", { type: "range", ariaLabel: "Turn", oninput: () => this.go(+this.range.value) });
    this.playButton = iconButton("Play", "play", () => (this.timer ? this.pause() : this.play()));
    this.count = element("span");
    this.rows = element("div", { className: "ctx-readout" });
    const controls = element(
      "div", { className: "ctx-controls" }, this.playButton,
      iconButton("Previous turn", "back", () => this.go(this.turn - 1)),
      iconButton("Next turn", "forward", () => this.go(this.turn + 1)),
      "Turn", this.number, this.count, this.range,
    );
    chart.root.classList.add("scrubs");
    chart.area.append(this.cursor);
    chart.root.append(controls, this.rows);
    this.listeners = new AbortController();
    const options = { capture: true, signal: this.listeners.signal };
    chart.area.addEventListener("pointerdown", (event) => (this.dragging = true) && this.point(event), options);
    window.addEventListener("pointermove", (event) => this.dragging && this.point(event), options);
    window.addEventListener("pointerup", () => this.release(), options);
    window.addEventListener("keydown", (event) => this.press(event), options);
    this.range.onpointerdown = () => (this.sliding = true);
  }

  update(series, turn) {
    this.series = JSON.parse(series);
    const { first, last } = this.series;
    for (const input of [this.number, this.range]) Object.assign(input, { min: first, max: last });
    this.count.textContent = `of ${last.toLocaleString("en")}`;
    // The server echoes each turn that it is sent, by which time the user may have moved on.
    const echo = this.unanswered.indexOf(turn);
    const isNews = echo < 0 && turn !== this.serverTurn;
    this.unanswered = isNews ? [] : this.unanswered.slice(echo + 1);
    this.serverTurn = turn;
    this.show(isNews ? turn : this.turn);
  }

  point(event) {
    const axis = this.chart.plot._fullLayout?.xaxis;
    if (axis) this.go(Math.round(axis.p2l(event.clientX - this.chart.plot.getBoundingClientRect().left - axis._offset)));
  }

  release() {
    if (this.dragging || this.sliding) this.commit();
    this.dragging = this.sliding = false;
  }

  press(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const hasOwnKeys = event.target.closest?.("input, textarea, canvas, [role=slider], [role=tab], [role=radio], [role=dialog]");
    if (!step || hasOwnKeys || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    this.go(this.turn + step * (event.shiftKey ? 10 : 1));
  }

  go(turn) {
    this.pause();
    this.show(turn);
    clearTimeout(this.pending);
    if (!this.dragging && !this.sliding) this.pending = setTimeout(() => this.commit(), COMMIT_AFTER_MS);
  }

  commit() {
    if (this.turn === (this.unanswered.at(-1) ?? this.serverTurn)) return;
    this.unanswered.push(this.turn);
    this.chart.send("turn", this.turn);
  }

  play() {
    const { first, last } = this.series;
    const interval = Math.min(600, Math.max(PLAY_STEP_MS, (1000 * PLAY_SECONDS) / (last - first + 1)));
    const stride = Math.ceil(((last - first) * interval) / (2000 * PLAY_SECONDS)) || 1;
    if (this.turn === last) this.show(first);
    this.label("Pause", "pause");
    this.timer = setInterval(() => {
      this.show(this.turn + stride);
      if (this.turn === this.series.last) this.pause();
      else if (!this.unanswered.length) this.commit();
    }, interval);
  }

  pause() {
    if (!this.timer) return;
    this.timer = clearInterval(this.timer);
    this.label("Play", "play");
    this.commit();
  }

  label(name, icon) {
    Object.assign(this.playButton, { title: name, ariaLabel: name });
    this.playButton.querySelector("path").setAttribute("d", ICONS[icon]);
  }

  show(turn) {
    const { first, last, rows } = this.series;
    this.turn = this.number.value = this.range.value = Math.min(last, Math.max(first, Math.round(turn) || first));
    const at = this.turn - first;
    const totals = rows.map((row) => row.parts.reduce((sum, part) => sum + part.tokens[at], 0));
    this.rows.replaceChildren(...rows.flatMap((row, index) => this.describe(row, at, totals[index], Math.max(...totals))));
    this.placeCursor();
  }

  describe(row, at, total, widest) {
    const parts = row.parts.filter((part) => part.tokens[at]);
    const swatch = (tag, part, more = "") => element(tag, { style: `background: ${part.colour}; ${more}` });
    const cost = row.costs[at] === null ? "unpriced" : `$${row.costs[at].toFixed(row.costs[at] < 0.1 ? 3 : 2)}`;
    const line = element(
      "div", { className: "ctx-row" }, element("b", {}, `${row.label}: ${size(total)} tokens, ${cost}`),
      ...parts.map((part) => element("span", {}, swatch("i", part), `${part.name} ${size(part.tokens[at])}`)),
      element("em", {}, row.notes[at + this.series.first] ?? ""),
    );
    const shares = parts.map((part) => swatch("div", part, `width: ${(100 * part.tokens[at]) / widest}%`));
    return [line, element("div", { className: "ctx-bar" }, ...shares)];
  }

  placeCursor() {
    const layout = this.chart.plot._fullLayout;
    if (!layout?.xaxis) return;
    const { t: top, h: height } = layout._size;
    this.cursor.hidden = false;
    this.cursor.style.cssText = `left: ${layout.xaxis._offset + layout.xaxis.l2p(this.turn)}px; top: ${top}px; height: ${height}px`;
  }

  remove() {
    clearInterval(this.timer);
    clearTimeout(this.pending);
    this.listeners.abort();
  }
}

export default function (component) {
  const parent = component.parentElement;
  if (!charts.has(parent)) charts.set(parent, new Chart(parent));
  const chart = charts.get(parent);
  chart.update(component);
  return () => {
    charts.delete(parent);
    chart.remove();
  };
}
