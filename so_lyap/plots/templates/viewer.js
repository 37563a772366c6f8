// The slice viewer. It draws a coarse grid at once, then finer ones while the page stays live.

const system = JSON.parse(document.getElementById("data").textContent);
const { coordinates } = system;
const regions = system.regions.map((region) => ({ ...region, at: compile(region) }));
const [canvas, controls, across, up, zoom, verdicts] = [
  "slice", "controls", "across", "up", "zoom", "verdicts",
].map((id) => document.getElementById(id));

const LINES = { tested: [213, 56, 11], proved: [106, 27, 154], quadratic: [30, 30, 30] };
const HEAT = [[255, 255, 217], [237, 248, 177], [199, 233, 180], [127, 205, 187], [65, 182, 196], [29, 145, 192]];
const FORBIDDEN = [209, 209, 209];
const GRIDS = [17, 49, 129];
const PLOT = { left: 170, top: 20, size: 880 };

let point = coordinates.map((axis) => axis.target);
let latest = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const rounded = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const lerp = (a, b, share) => a + share * (b - a);

function buildControls() {
  coordinates.forEach(({ name, label, low, high, target }, k) => {
    across.add(new Option(label, k, k === 0, k === 0));
    up.add(new Option(label, k, k === system.places.length, k === system.places.length));
    const range = { min: low, max: high, step: "any", defaultValue: target };
    const inputs = ["range", "number"].map((type) => element("input", { ...range, type, name }));
    for (const input of inputs) {
      input.addEventListener("input", () => {
        if (!Number.isFinite(input.valueAsNumber)) return;
        point[k] = input.type === "range" ? Number(rounded(input.valueAsNumber)) : input.valueAsNumber;
        inputs.find((other) => other !== input).value = point[k];
      });
    }
    document.getElementById("sliders").append(element("label", {}, element("span", {}, name), ...inputs));
  });
  controls.addEventListener("input", ({ target }) => {
    if (across.value === up.value) {
      const other = target === up ? across : up;
      other.value = (Number(other.value) + 1) % coordinates.length;
    }
    update();
  });
  controls.addEventListener("submit", (event) => event.preventDefault());
  controls.addEventListener("reset", () => {
    point = coordinates.map((axis) => axis.target);
    setTimeout(update);
  });
}

function showVerdicts() {
  verdicts.replaceChildren(
    ...regions.map(({ name, level, at }) => {
      const { value, allowed, inside } = at(inputsAt(point, system));
      const verdict = inside ? "inside" : allowed ? "outside" : "outside the limits";
      const text = `${name}: ${verdict} (V = ${rounded(value)}, level ${rounded(level)})`;
      const item = element("li", {}, text);
      item.style.borderColor = `rgb(${LINES[name]})`;
      return item;
    }),
  );
}

async function update() {
  const turn = ++latest;
  canvas.dataset.state = "busy";
  showVerdicts();
  const axes = [across, up].map(({ value }) => {
    const { label, low, high, target } = coordinates[value];
    const share = 10 ** -zoom.valueAsNumber * (1 - 1e-9);
    return { index: Number(value), label, low: lerp(target, low, share), high: lerp(target, high, share) };
  });
  for (const size of GRIDS) {
    // For each region, log V and whether the state is allowed.
    const grids = regions.map(() => ({ size, logV: [], allowed: [] }));
    let rested = performance.now();
    for (let cell = 0; cell < size * size; cell++) {
      const state = [...point];
      state[axes[0].index] = lerp(axes[0].low, axes[0].high, (cell % size) / (size - 1));
      state[axes[1].index] = lerp(axes[1].high, axes[1].low, Math.floor(cell / size) / (size - 1));
      const inputs = inputsAt(state, system);
      regions.forEach((region, k) => {
        const { value, allowed } = region.at(inputs);
        grids[k].logV.push(Math.log(Math.max(value, 1e-12)));
        grids[k].allowed.push(+allowed);
      });
      if (size > GRIDS[0] && performance.now() - rested > 30) {
        await new Promise((resume) => setTimeout(resume));
        if (turn !== latest) return;
        rested = performance.now();
      }
    }
    paint(grids);
    drawAxes(axes);
  }
  canvas.dataset.state = "done";
}

// A grid's values at every pixel of the plot.
function resampled(values, size) {
  const pixels = new Float32Array(PLOT.size ** 2);
  const step = (size - 1) / PLOT.size;
  const line = new Float64Array(size);
  for (let row = 0; row < PLOT.size; row++) {
    const y = (row + 0.5) * step;
    const above = Math.floor(y) * size;
    line.forEach((_, k) => (line[k] = lerp(values[above + k], values[above + size + k], y % 1)));
    for (let column = 0; column < PLOT.size; column++) {
      const x = (column + 0.5) * step;
      const left = x | 0;
      pixels[row * PLOT.size + column] = lerp(line[left], line[left + 1], x - left);
    }
  }
  return pixels;
}

function paint(grids) {
  const image = new ImageData(PLOT.size, PLOT.size);
  const colours = new Uint32Array(image.data.buffer);
  const packed = (rgb) => new Uint32Array(Uint8ClampedArray.of(...rgb, 255).buffer)[0];
  const heat = Array.from({ length: 200 }, (_, k) => {
    const stop = Math.floor(k / 40);
    return packed(HEAT[stop].map((value, i) => lerp(value, HEAT[stop + 1][i], (k % 40) / 40)));
  });
  grids.forEach((grid, k) => {
    const [logV, allowed] = [grid.logV, grid.allowed].map((values) => resampled(values, grid.size));
    const level = Math.log(regions[k].level);
    if (k === 0) {
      const [middle, grey] = [regions[0].level ? level : 0, packed(FORBIDDEN)];
      for (let pixel = 0; pixel < colours.length; pixel++) {
        const shade = Math.min(Math.max(Math.round(110 + 30 * (logV[pixel] - middle)), 0), 199);
        colours[pixel] = allowed[pixel] > 0.5 ? heat[shade] : grey;
      }
    }
    const inside = new Uint8Array(colours.length);
    for (let pixel = 0; pixel < inside.length; pixel++) {
      inside[pixel] = logV[pixel] < level && allowed[pixel] > 0.5;
    }
    const line = packed(LINES[regions[k].name]);
    for (let row = 2; row < PLOT.size - 2; row++) {
      for (let pixel = row * PLOT.size + 2; pixel < (row + 1) * PLOT.size - 2; pixel++) {
        const sideways = inside[pixel - 2] !== inside[pixel + 2];
        const upright = inside[pixel - 2 * PLOT.size] !== inside[pixel + 2 * PLOT.size];
        if (sideways || upright) colours[pixel] = line;
      }
    }
  });
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.putImageData(image, PLOT.left, PLOT.top);
}

function drawAxes([x, y]) {
  const context = canvas.getContext("2d");
  const { left, top, size } = PLOT;
  const column = (value) => left + (size * (value - x.low)) / (x.high - x.low);
  const row = (value) => top + (size * (y.high - value)) / (y.high - y.low);
  Object.assign(context, { font: "24px system-ui, sans-serif", textBaseline: "middle", lineWidth: 2 });
  context.strokeRect(left, top, size, size);
  context.textAlign = "right";
  for (const value of ticks(y)) context.fillText(`${rounded(value, 6)} –`, left, row(value));
  context.textAlign = "center";
  for (const value of ticks(x)) {
    context.fillRect(column(value) - 1, top + size, 2, 10);
    context.fillText(rounded(value, 6), column(value), top + size + 28);
  }
  context.fillText(x.label, left + size / 2, top + size + 70);
  context.setTransform(0, -1, 1, 0, 20, top + size / 2);
  context.fillText(y.label, 0, 0);
  context.resetTransform();
  if ([x, y].every(({ index, low, high }) => low <= point[index] && point[index] <= high)) {
    context.beginPath();
    context.arc(column(point[x.index]), row(point[y.index]), 8, 0, 2 * Math.PI);
    context.fill();
  }
}

function ticks({ low, high }) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (factor * unit) <= 7);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step);
}

buildControls();
update();
