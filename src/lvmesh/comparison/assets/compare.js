// The comparison page: Bland-Altman plots, the table of agreement, and both reports of a pair side by side.

import { createElement, formatTitle, formatValue, getElement } from "lvmesh/dom.js";
import { createAxis, createPointPlot } from "lvmesh/point-plot.js";

const { labels, pairs, measures } = JSON.parse(getElement("data").textContent);
const FIGURE_COUNT = 4;
const HEADLINE_KEYS = ["ef_percent", "edv_ml", "esv_ml", "mass_g"];
const MARGIN = { left: 52, right: 58, top: 14, bottom: 34 };
const MIN_LABEL_GAP_PIXELS = 13;

const formatPairName = ([a, b]) => (a.name === b.name ? a.name : `${a.name} and ${b.name}`);
const formatInterval = (low, high, field) => (low === null ? "" : `${formatValue(low, field)} to ${formatValue(high, field)}`);

function listPoints(measure) {
  return measure.values.flatMap((values, index) =>
    values ? [{ pair: pairs[index], values, x: (values[0] + values[1]) / 2, y: values[1] - values[0], colour: "#2f7fd1" }] : []);
}

function describePoint({ values: [a, b], y }, measure) {
  const [first, second, difference] = [a, b, y].map((value) => formatValue(value, measure));
  return `${formatTitle(measure)}: A ${first}, B ${second}, difference ${difference}`;
}

function openReports(point, measure) {
  getElement("pair-title").textContent = describePoint(point, measure);
  getElement("frames").replaceChildren(...point.pair.map(({ name, report }, side) => {
    const title = `${"AB"[side]}: ${name} of ${labels[side]}`;
    const content = report
      ? [createElement("a", { href: report, target: "_blank" }, title), createElement("iframe", { src: report, title })]
      : [createElement("p", {}, `${title} has no report.html.`)];
    return createElement("section", {}, ...content);
  }));
  getElement("reports").showModal();
}

function drawLimits({ context, toX, toY, drawLine, drawText }, measure, xAxis) {
  const levels = [measure.bias, measure.lower_limit, measure.upper_limit].filter((level) => level !== null);
  levels.forEach((level, index) => {
    context.setLineDash(index ? [5, 4] : []);
    drawLine("#c26a00", toX(xAxis.start), toY(level), toX(xAxis.end), toY(level));
    if (!index || Math.abs(toY(level) - toY(measure.bias)) > MIN_LABEL_GAP_PIXELS) {
      drawText(formatValue(level, measure), "left", toX(xAxis.end) + 5, toY(level));
    }
  });
}

// Returns the function that shows a measure in a new figure.
function createFigure() {
  const select = createElement("select", { "aria-label": "Measure" }, ...measures.map((measure) => new Option(formatTitle(measure))));
  const [canvas, tooltip] = [createElement("canvas", { role: "img" }), createElement("div", { class: "tip", hidden: "" })];
  const figure = createElement("figure", {}, createElement("figcaption", {}, select), createElement("div", { class: "plot" }, canvas, tooltip));
  getElement("figures").append(figure);
  const getMeasure = () => measures[select.selectedIndex];
  const showPoints = createPointPlot(canvas, tooltip, {
    margin: MARGIN,
    describePoint: (point) => [createElement("b", {}, formatPairName(point.pair)), createElement("p", {}, describePoint(point, getMeasure()))],
    isClickable: () => true,
    onClick: (point) => openReports(point, getMeasure()),
  });

  function showMeasure(measure) {
    select.selectedIndex = measures.indexOf(measure);
    canvas.ariaLabel = `Bland-Altman plot of ${measure.name}`;
    const points = listPoints(measure);
    const minSpan = 10 ** (1 - measure.decimals);
    const xAxis = createAxis("Mean of A and B", points.map(({ x }) => x), minSpan);
    const yAxis = createAxis("B − A", [...points.map(({ y }) => y), 0, measure.lower_limit ?? 0, measure.upper_limit ?? 0], minSpan);
    showPoints({ points, xAxis, yAxis, drawGuides: (plot) => drawLimits(plot, measure, xAxis) });
    return figure;
  }
  select.onchange = () => showMeasure(getMeasure());
  return showMeasure;
}

function createTableRow(measure, showMeasure) {
  const createButton = (text, onclick) => Object.assign(createElement("button", {}, text), { onclick });
  const iccField = { decimals: 3 };
  const iccInterval = formatInterval(measure.icc_low, measure.icc_high, iccField);
  const largest = listPoints(measure).reduce((a, b) => (Math.abs(b.y) > Math.abs(a.y) ? b : a));
  const cells = [
    String(measure.n),
    ...[measure.mean_a, measure.mean_b, measure.bias, measure.sd].map((value) => formatValue(value, measure)),
    formatInterval(measure.lower_limit, measure.upper_limit, measure),
    formatValue(measure.icc, iccField) + (iccInterval && ` (${iccInterval})`),
    formatValue(measure.cv_percent, { decimals: 1 }),
    largest.y ? createButton(formatPairName(largest.pair), () => openReports(largest, measure)) : "",
  ];
  const heading = createButton(formatTitle(measure), () => showMeasure(measure).scrollIntoView({ block: "center" }));
  return createElement("tr", {}, createElement("th", { scope: "row" }, heading), ...cells.map((cell) => createElement("td", {}, cell)));
}

const headlines = HEADLINE_KEYS.flatMap((key) => measures.filter((measure) => measure.key === key));
const [showInFirstFigure] = [...new Set([...headlines, ...measures])].slice(0, FIGURE_COUNT).map((measure) => {
  const showMeasure = createFigure();
  showMeasure(measure);
  return showMeasure;
});
getElement("agreement").tBodies[0].append(...measures.map((measure) => createTableRow(measure, showInFirstFigure)));
getElement("close").onclick = () => getElement("reports").close();
getElement("reports").onclose = () => getElement("frames").replaceChildren(); // Stops the reports' players.
