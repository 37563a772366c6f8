// Runs a region's graph: (R row by row, x) -> V, and whether the state is allowed and inside.

// Any other operation is the function of that name in Math.
const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  neg: (a) => -a,
  lt: (a, b) => +(a < b),
  le: (a, b) => +(a <= b),
  eq: (a, b) => +(a === b),
  where: (test, a, b) => (test !== 0 ? a : b),
  sigmoid: (a) => 1 / (1 + Math.exp(-a)),
  erf(a) {
    if (Math.abs(a) > 6) return Math.sign(a);
    let total = 0;
    for (let k = 1, term = a; k < 200; k++) {
      total += term;
      term *= (2 * a * a) / (2 * k + 1);
    }
    return (2 / Math.sqrt(Math.PI)) * Math.exp(-a * a) * total;
  },
};

function floats(text) {
  return new Float32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

function compileNetwork({ activation, members }) {
  const activate = activation === "tanh" ? Math.tanh : (a) => a / (1 + Math.exp(-a));
  const perceptrons = members.map((layers) =>
    layers.map((layer) => {
      const [weights, biases] = layer.map(floats);
      return { weights, biases, out: new Float64Array(biases.length) };
    }),
  );
  return (inputs) => {
    const mean = new Float64Array(perceptrons[0].at(-1).biases.length);
    for (const layers of perceptrons) {
      let h = inputs;
      for (const { weights, biases, out } of layers) {
        const last = out === layers.at(-1).out;
        for (let i = 0, k = 0; i < out.length; i++) {
          let sum = biases[i];
          for (let j = 0; j < h.length; j++) sum += weights[k++] * h[j];
          out[i] = last ? sum : activate(sum);
        }
        h = out;
      }
      h.forEach((value, i) => (mean[i] += value / perceptrons.length));
    }
    return mean;
  };
}

function compile({ nodes, outputs, networks }) {
  const values = new Float64Array(nodes.length);
  const blocks = [];
  const compiled = networks.map(compileNetwork);
  const steps = nodes.map(([op, args, text], index) => {
    const [a, b = a, c = a] = args;
    const data = Number(text);
    const operation = OPERATIONS[op] ?? Math[op];
    switch (op) {
      case "input":
        return (inputs) => inputs[data];
      case "const":
        return () => data;
      case "pow":
        return () => values[a] ** data;
      case "pick":
        return () => blocks[a][data];
      case "network":
        return () => {
          blocks[index] = compiled[data](Float64Array.from(args, (arg) => values[arg]));
          return 0;
        };
      default:
        return () => operation(values[a], values[b], values[c]);
    }
  });
  return (inputs) => {
    for (let k = 0; k < steps.length; k++) values[k] = steps[k](inputs);
    const [value, allowed, inside] = outputs.map((output) => values[output]);
    return { value, allowed: allowed === 1, inside: inside === 1 };
  };
}

// The graph's inputs at a point of the slices' coordinates: target · exp(attitude), then x.
function inputsAt(point, { n, places, target, coordinates }) {
  const addProduct = (start, A, B, scale = 1) => {
    const total = start.slice();
    for (let i = 0; i < n; i++) {
      for (let j = 0; j < n; j++) {
        for (let k = 0; k < n; k++) total[i * n + j] += scale * A[i * n + k] * B[k * n + j];
      }
    }
    return total;
  };
  const X = Array(n * n).fill(0);
  places.forEach(([i, j], k) => {
    X[i * n + j] = (point[k] - coordinates[k].target) / 256;
    X[j * n + i] = -X[i * n + j];
  });
  let step = X; // exp(X) - I, by its series and then squared eight times
  for (let k = 6; k > 1; k--) step = addProduct(X, X, step, 1 / k);
  for (let k = 0; k < 8; k++) step = addProduct(step.map((entry) => 2 * entry), step, step);
  return [...addProduct(target, target, step), ...point.slice(places.length)];
}
