// Line charts over the cardiac cycle, with a cursor and a value readout for the player's frame.

import { chooseTickStep, getElement, createElement, findMinimumIndex, formatValue, toSvgPoint, createSvgElement } from "lvmesh/dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [340, 190, 34, 323, 18, 156];
const MAX_TICK_INTERVALS = 6;
const SCRUB_THRESHOLD_PIXELS = 12; // a shorter horizontal touch movement may be the start of a scroll

const chooseIntegerStep = (span) => chooseTickStep(Math.max(span, MAX_TICK_INTERVALS), MAX_TICK_INTERVALS);

function listTicks(minimum, maximum, step) {
  const first = Math.ceil(minimum / step);
  return Array.from({ length: Math.floor(maximum / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Draws axes and curves into `svgElement`, and returns the x coordinate of each frame. */
function plotCurves(svgElement, { lines, timesMs, phases }) {
  const times = timesMs ?? lines[0].values.map((_, frame) => frame);
  const values = lines.flatMap((line) => line.values).filter((value) => value !== null);
  const [minimum, maximum] = [Math.min(0, ...values), Math.max(1, ...values)];
  const step = chooseIntegerStep(maximum - minimum);
  const [low, high] = [step * Math.floor(minimum / step), step * Math.ceil(maximum / step)];
  const [first, last] = [times[0], times.at(-1)];
  const toX = (time) => LEFT + ((RIGHT - LEFT) * (time - first)) / (last - first);
  const toY = (value) => BOTTOM + ((TOP - BOTTOM) * (value - low)) / (high - low);
  const frameX = times.map(toX);

  const createCurve = ({ kind, values }) => {
    // Only consecutive frames are joined, so that unmeasured frames appear as gaps.
    const measuredFrames = [...values.keys()].filter((frame) => values[frame] !== null);
    const d = measuredFrames.map((frame) => `${values[frame - 1] == null ? "M" : "L"}${frameX[frame]} ${toY(values[frame])}`);
    const dots = measuredFrames.map((frame) => createSvgElement("circle", { cx: frameX[frame], cy: toY(values[frame]), r: kind === "labels" ? 4 : 1.7 }));
    return createSvgElement("g", { class: kind }, createSvgElement("path", { d: d.join("") }), ...dots);
  };
  svgElement.replaceChildren(
    ...listTicks(low, high, step).flatMap((tick) => [
      createSvgElement("path", { class: tick ? "grid" : "axis", d: `M${LEFT} ${toY(tick)}H${RIGHT}` }),
      createSvgElement("text", { class: "y", x: LEFT - 6, y: toY(tick) + 4 }, tick),
    ]),
    ...listTicks(first, last, chooseIntegerStep(last - first)).map((tick) => createSvgElement("text", { x: toX(tick), y: BOTTOM + 15 }, tick)),
    createSvgElement("text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 30 }, timesMs ? "Time (ms)" : "Frame"),
    ...Object.entries(phases).flatMap(([key, frame]) => [
      createSvgElement("path", { class: "phase", d: `M${frameX[frame]} ${TOP}V${BOTTOM}` }),
      createSvgElement("text", { class: "phase", x: frameX[frame], y: TOP - 6 }, key.toUpperCase()),
    ]),
    ...lines.map(createCurve).reverse(),
  );
  return frameX;
}

/** Fills the section `id` with the scene's chart of that name, and hides it if there is none. */
export function connectChart(id, player) {
  const section = getElement(id);
  const [curves, cursor] = [createSvgElement("g"), createSvgElement("line", { class: "cursor", y1: TOP, y2: BOTTOM })];
  const name = section.querySelector("h2").textContent;
  const svgElement = createSvgElement("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": name }, curves, cursor);
  const readout = createElement("p", { class: "legend readout" });
  section.append(svgElement, readout);
  let chart, frameX, pointerDownEvent, hoveredFrame = null;

  function updateReadout() {
    const frame = hoveredFrame ?? (chart.view === null ? player.frame : player.getViewFrame(chart.view));
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, frameX[frame]);
    const createEntry = ({ kind, name, values }) =>
      createElement("span", { class: kind }, name, " ", createElement("b", {}, formatValue(values[frame], chart) || "–"));
    readout.replaceChildren(createElement("span", { class: "frame" }, `Frame ${frame}`), ...chart.lines.map(createEntry));
  }

  function findNearestFrame(event) {
    const [x] = toSvgPoint(svgElement, event);
    return findMinimumIndex(frameX.map((time) => Math.abs(time - x)));
  }

  // A chart with a `view` is sampled in the frames of that long-axis view.
  svgElement.onclick = (event) => {
    const [frame, { view }, { scene, state }] = [findNearestFrame(event), chart, player];
    if (view === null) player.seekTo({ frame });
    else if (view === state.view && !state.grid) player.seekTo({ view, viewFrame: frame });
    else player.updateState({ step: scene.findStepOfViewFrame(view, frame), playing: false });
  };
  svgElement.onpointerdown = (event) => (pointerDownEvent = event);
  svgElement.onpointermove = (event) => {
    const isTouch = event.pointerType === "touch";
    hoveredFrame = isTouch ? null : findNearestFrame(event);
    updateReadout();
    if (!event.buttons || !pointerDownEvent) return;
    const [deltaX, deltaY] = [event.clientX - pointerDownEvent.clientX, event.clientY - pointerDownEvent.clientY].map(Math.abs);
    if (!isTouch || deltaX > Math.max(SCRUB_THRESHOLD_PIXELS, deltaY)) svgElement.onclick(event);
  };
  svgElement.onpointerleave = () => {
    pointerDownEvent = hoveredFrame = null;
    updateReadout();
  };

  let lastStep;
  player.subscribe(({ step, playing }, scene) => {
    section.hidden = !scene.charts[id];
    if (section.hidden) return;
    if (chart !== scene.charts[id]) {
      chart = scene.charts[id];
      frameX = plotCurves(curves, chart);
      hoveredFrame = null;
    }
    if (step !== lastStep && !playing) hoveredFrame = null; // a keyboard step overrides the hovered frame
    lastStep = step;
    updateReadout();
  });
}
