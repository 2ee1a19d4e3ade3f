// A scatter plot with a tooltip and clickable points, on a canvas, which draws 10,000 points at once.

import { chooseTickStep } from "lvmesh/dom.js";

const HIT_RADIUS_PIXELS = 14;
const DENSE_POINT_COUNT = 500;
const MAX_TICK_INTERVALS = 6;

// Returns an axis from tick to tick that holds `values` with a margin, except below a minimum of 0.
export function createAxis(title, values, minSpan) {
  const [low, high] = [Math.min, Math.max].map((extreme) => values.reduce((a, b) => extreme(a, b)));
  const span = Math.max(high - low, minSpan);
  const step = chooseTickStep(span, MAX_TICK_INTERVALS);
  const padding = 0.02 * span + (span - (high - low)) / 2;
  const [first, last] = [Math.floor((low === 0 && high > 0 ? 0 : low - padding) / step), Math.ceil((high + padding) / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => Number(((first + index) * step).toPrecision(12)));
  return { title, ticks, start: ticks[0], end: ticks.at(-1) };
}

// Returns the function that shows { points, xAxis, yAxis, drawGuides }. A point has `x`, `y` and `colour`.
export function createPointPlot(canvas, tooltip, { margin, describePoint, isClickable, onClick }) {
  let content;
  let positions = [];

  function drawPlot() {
    if (!content) return;
    const { points, xAxis, yAxis, drawGuides } = content;
    const { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const createScale = ({ start, end }, from, to) => (value) => from + ((value - start) / (end - start)) * (to - from);
    const plot = {
      context,
      toX: createScale(xAxis, margin.left, width - margin.right),
      toY: createScale(yAxis, height - margin.bottom, margin.top),
      drawLine(colour, x1, y1, x2, y2) {
        context.strokeStyle = colour;
        context.stroke(new Path2D(`M${x1} ${y1}L${x2} ${y2}`));
      },
      drawText(text, align, left, top) {
        context.textAlign = align;
        context.fillText(text, left, top);
      },
    };
    drawAxes(plot, xAxis, yAxis);
    drawGuides(plot);
    positions = points.map((point) => ({ point, left: plot.toX(point.x), top: plot.toY(point.y) }));
    const isDense = points.length > DENSE_POINT_COUNT;
    context.globalAlpha = isDense ? 0.5 : 0.85;
    for (const { point, left, top } of positions) {
      context.fillStyle = point.colour;
      context.beginPath();
      context.arc(left, top, isDense ? 1.8 : 4, 0, 2 * Math.PI);
      context.fill();
    }
  }

  function findNearestPosition({ offsetX, offsetY }) {
    const getDistance = ({ left, top }) => Math.hypot(left - offsetX, top - offsetY);
    return positions.filter((position) => getDistance(position) < HIT_RADIUS_PIXELS).sort((a, b) => getDistance(a) - getDistance(b))[0];
  }

  canvas.onpointermove = (event) => {
    const position = findNearestPosition(event);
    canvas.style.cursor = position && isClickable(position.point) ? "pointer" : "";
    tooltip.hidden = !position;
    if (!position) return;
    tooltip.replaceChildren(...describePoint(position.point));
    tooltip.style.left = `${Math.max(0, Math.min(position.left - tooltip.offsetWidth / 2, canvas.clientWidth - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${position.top + HIT_RADIUS_PIXELS}px`;
  };
  canvas.onpointerleave = () => (tooltip.hidden = true);
  canvas.onclick = (event) => {
    const point = findNearestPosition(event)?.point;
    if (point && isClickable(point)) onClick(point, event);
  };
  new ResizeObserver(drawPlot).observe(canvas);

  return (newContent) => {
    content = newContent;
    drawPlot();
  };
}

function drawAxes({ context, toX, toY, drawLine, drawText }, xAxis, yAxis) {
  const formatTick = (tick) => String(tick).replace("-", "−");
  const [left, right, bottom, top] = [toX(xAxis.start), toX(xAxis.end), toY(yAxis.start), toY(yAxis.end)];
  Object.assign(context, { font: `12px ${getComputedStyle(document.body).fontFamily}`, fillStyle: "#5b6677", textBaseline: "middle" });
  for (const tick of xAxis.ticks) drawText(formatTick(tick), "center", toX(tick), bottom + 11);
  for (const tick of yAxis.ticks) {
    drawLine(tick ? "#edf0f4" : "#c9d0da", left, toY(tick), right, toY(tick));
    drawText(formatTick(tick), "right", left - 6, toY(tick));
  }
  drawText(xAxis.title, "center", (left + right) / 2, bottom + 27);
  context.rotate(-Math.PI / 2);
  drawText(yAxis.title, "center", -(top + bottom) / 2, 7);
  context.rotate(Math.PI / 2);
}
