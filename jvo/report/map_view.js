// Draws the canvas that stands before this script. Its scene has z up, and lies within about 1 of the origin.
// Points are drawn by hand with a depth buffer, since many remote and headless browsers have no WebGL.
(() => {
  const canvas = document.currentScript.previousElementSibling;
  const context = canvas.getContext("2d");
  const { width, height } = canvas;
  const bytes = (name) => Uint8Array.from(atob(canvas.dataset[name]), (letter) => letter.charCodeAt(0));
  const floats = (name) => new Float32Array(bytes(name).buffer);
  const points = floats("points");
  const colours = new Uint32Array(bytes("colours").buffer);
  const lines = [["#4da3ff", floats("path")], ["#ffb340", floats("cameras")], ["#ff4545", floats("loops")]];
  const picture = context.createImageData(width, height);
  const pixels = new Uint32Array(picture.data.buffer);
  const depths = new Float32Array(width * height);
  const BACKGROUND = 0xff24201c, FOCAL = 1.2 * height, RADIANS_PER_PIXEL = 0.006;
  const start = () => ({ yaw: -0.5, pitch: 0.6, distance: 2.4, target: [0, 0, 0] });
  let view = start(), waiting = false;

  // The viewer's right, down and forward.
  function axes() {
    const [cy, sy, cp, sp] = [view.yaw, view.pitch].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    return [[cy, -sy, 0], [-sp * sy, -sp * cy, -cp], [cp * sy, cp * cy, -sp]];
  }

  // A function from the point at an offset of an array to its pixel and depth. Behind the viewer it gives null.
  function projection() {
    const [right, down, forward] = axes();
    return (array, at) => {
      const x = array[at] - view.target[0], y = array[at + 1] - view.target[1], z = array[at + 2] - view.target[2];
      const along = (axis) => axis[0] * x + axis[1] * y + axis[2] * z;
      const depth = along(forward) + view.distance;
      if (depth < 0.01 * view.distance) return null;
      return [width / 2 + (FOCAL * along(right)) / depth, height / 2 + (FOCAL * along(down)) / depth, depth];
    };
  }

  function drawPoints(project) {
    pixels.fill(BACKGROUND);
    depths.fill(Infinity);
    colours.forEach((colour, index) => {
      const [x, y, depth] = project(points, 3 * index) ?? [-1];
      if (!(x >= 0 && x < width - 1 && y >= 0 && y < height - 1)) return;
      const first = Math.floor(y) * width + Math.floor(x);
      for (const pixel of [first, first + 1, first + width, first + width + 1]) {
        if (depth < depths[pixel]) [depths[pixel], pixels[pixel]] = [depth, colour];
      }
    });
    context.putImageData(picture, 0, 0);
  }

  function drawLines(project, colour, ends) {
    context.strokeStyle = colour;
    context.beginPath();
    for (let at = 0; at < ends.length; at += 6) {
      const from = project(ends, at), to = project(ends, at + 3);
      if (!from || !to) continue;
      context.moveTo(from[0], from[1]);
      context.lineTo(to[0], to[1]);
    }
    context.stroke();
  }

  function draw() {
    const project = projection();
    drawPoints(project);
    for (const [colour, ends] of lines) drawLines(project, colour, ends);
    waiting = false;
  }

  function drag(x, y, moves) {
    if (moves) {
      const [right, down] = axes(), step = view.distance / FOCAL;
      view.target = view.target.map((value, axis) => value - step * (x * right[axis] + y * down[axis]));
    } else {
      view.yaw += RADIANS_PER_PIXEL * x;
      view.pitch = Math.min(Math.max(view.pitch + RADIANS_PER_PIXEL * y, -Math.PI / 2), Math.PI / 2);
    }
  }

  function on(name, change) {
    canvas.addEventListener(name, (event) => {
      if (change(event) === false) return;
      event.preventDefault();
      if (!waiting) requestAnimationFrame(draw);
      waiting = true;
    }, { passive: false });
  }

  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  on("pointermove", (event) =>
    event.buttons > 0 && drag(event.movementX, event.movementY, event.shiftKey || event.buttons > 1));
  on("wheel", (event) => { view.distance *= Math.exp(0.1 * Math.sign(event.deltaY)); });
  on("dblclick", () => { view = start(); });
  on("contextmenu", () => {});
  draw();
})();
