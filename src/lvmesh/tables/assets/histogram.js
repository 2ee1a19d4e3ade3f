// The distribution of one measure, stacked by each study's state.

import { chooseTickStep, createElement, formatTitle, formatValue } from "lvmesh/dom.js";
import { studies } from "lvmesh/studies.js";

const STACKING_ORDER = ["ok", "accepted", "review", "rejected"];
const MAX_BARS = 30;
const MAX_TICKS = 5;

// `onSelect` receives the clicked bar's range, or null if that bar was already selected.
export function createHistogram(field, visibleStudies, selectedRange, onSelect) {
  const { first, width, count } = computeBins(field);
  const getBinEdge = (index) => Number(((first + index) * width).toPrecision(12));
  const bins = Array.from({ length: count }, () => []);
  for (const study of visibleStudies) if (study[field.key] !== null) bins[findBinIndex(study[field.key], width) - first].push(study);
  const maxCount = Math.max(...bins.map((bin) => bin.length));

  const bars = bins.map((bin, index) => {
    const range = { key: field.key, from: getBinEdge(index), to: getBinEdge(index + 1) };
    const isSelected = selectedRange?.key === range.key && selectedRange.from === range.from;
    const label = `${formatRange(field, range)}: ${bin.length}`;
    const stateCounts = STACKING_ORDER.map((state) => [state, bin.filter((study) => study.state === state).length]).filter(([, size]) => size);
    const bar = createElement("button", { title: label, "aria-label": label, "aria-pressed": isSelected },
      ...stateCounts.map(([state, size]) => createElement("i", { class: state, style: `height: ${(100 * size) / maxCount}%` })));
    return Object.assign(bar, { disabled: !bin.length, onclick: () => onSelect(isSelected ? null : range) });
  });

  const [start, end] = [getBinEdge(0), getBinEdge(count)];
  const step = chooseTickStep(end - start, MAX_TICKS);
  const ticks = []; // No ticks at the axis ends, where they would overlap the adjacent histogram's.
  for (let index = Math.floor(start / step) + 1; index * step < end; index++) {
    const value = Number((index * step).toPrecision(12));
    ticks.push(createElement("span", { style: `left: ${(100 * (value - start)) / (end - start)}%` }, String(value).replace("-", "−")));
  }
  return [createElement("div", { class: "bars" }, ...bars), createElement("div", { class: "ticks" }, ...ticks)];
}

export const formatRange = (field, { from, to }) => `${formatTitle(field)}: ${from} to under ${to}`;

export function formatMeanAndSd(field, visibleStudies) {
  const values = visibleStudies.filter((study) => study.state !== "rejected" && !study.same_images_as && study[field.key] !== null).map((study) => study[field.key]);
  if (values.length < 2) return "";
  const mean = values.reduce((sum, value) => sum + value) / values.length;
  const sd = Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / (values.length - 1));
  return `${formatValue(mean, field)} ± ${formatValue(sd, field)}`;
}

// Rounding first keeps a value on an edge, such as 0.3 in bins of 0.1, in the bin that starts there.
const findBinIndex = (value, width) => Math.floor(Number((value / width).toFixed(9)));

// Bins are computed from the whole cohort, so that filters do not change the axis.
function computeBins({ key, decimals }) {
  const values = studies.map((study) => study[key]).filter((value) => value !== null);
  const [low, high] = [Math.min, Math.max].map((extreme) => values.reduce((a, b) => extreme(a, b)));
  const bars = Math.min(MAX_BARS, 10 + Math.sqrt(values.length));
  const width = chooseTickStep(Math.max(high - low, bars * 10 ** -decimals), bars);
  const first = findBinIndex(low, width) - 1;
  return { first, width, count: findBinIndex(high, width) - first + 2 };
}
