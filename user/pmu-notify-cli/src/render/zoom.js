// SPDX-License-Identifier: MIT OR Apache-2.0
// Clicking a frame of the flame graph widens it. Names are only ever set as text.
const frames = [...document.querySelectorAll("g[data-start]")].map((node) => ({
  node,
  start: Number(node.dataset.start),
  end: Number(node.dataset.end),
}));
function zoom(chosen) {
  const scale = WIDTH / (chosen.end - chosen.start);
  for (const { node, start, end } of frames) {
    const left = Math.max(start, chosen.start);
    const width = (Math.min(end, chosen.end) - left) * scale;
    node.style.display = width > 0 ? "" : "none";
    if (width <= 0) continue;
    const x = MARGIN + (left - chosen.start) * scale;
    const [, box, label] = node.children;
    const name = [...node.dataset.name];
    const room = Math.floor((width - 6) / CHARACTER);
    box.setAttribute("x", x);
    box.setAttribute("width", width);
    label.setAttribute("x", x + 3);
    label.textContent =
      name.length <= room ? name.join("") : room < 3 ? "" : name.slice(0, room - 1).join("") + "\u2026";
  }
}
for (const frame of frames) {
  frame.node.style.cursor = "pointer";
  frame.node.addEventListener("click", () => zoom(frame));
}
