// The cohort page. All state is in `view`, which is stored in the URL fragment so that Back and Reload restore it.

import { createElement, formatTitle, getElement, readUrlState, writeUrlState } from "lvmesh/dom.js";
import { createHistogram, formatMeanAndSd, formatRange } from "lvmesh/histogram.js";
import { hasVolumes, createScatterPlot } from "lvmesh/scatter.js";
import { FILTERS, fields, groupTitle, isInRange, searchStudies, measures, compareNaturally, sortStudies, studies } from "lvmesh/studies.js";
import { FIXED_COLUMNS, renderStudyTable } from "lvmesh/study-list.js";

const PAGE_SIZE = 50;
const HISTOGRAMS = ["ef_percent", "edv_ml", "mass_g", "rv_ef_percent", "wall_thickness_max_mm", "esv_ml", "cavity_ml"];
const NO_FILTER = { mark: "all", search: "", group: "", range: null };
const createOptions = (list) => list.map((field) => new Option(formatTitle(field), field.key));

const view = {
  ...NO_FILTER, sort: "status", descending: false, page: 0, large: false, extra: "wall_thickness_max_mm",
  histograms: HISTOGRAMS.filter((key) => fields.has(key)).slice(0, 4),
  ...readViewFromUrl(),
};

function readViewFromUrl() {
  const stored = readUrlState();
  // The cohort may have changed since the URL was created.
  const keys = [stored.histograms, stored.range?.key ?? []].flat();
  return keys.every((key) => fields.has(key)) && stored.mark in FILTERS ? stored : {};
}

function updateView(changes) {
  Object.assign(view, { page: 0 }, changes);
  writeUrlState(view);
  renderView();
}

function sortBy(key) {
  updateView({ sort: key, descending: view.sort === key && !view.descending });
  document.querySelector(`#studies [data-key="${key}"]`).focus();
}

function changePage(offset) {
  updateView({ page: view.page + offset });
  getElement("list").scrollIntoView();
}

const filterButtons = Object.entries(FILTERS).filter(([key, { matches }]) => key === view.mark || studies.some(matches)).map(([key, { name, matches }]) => {
  const button = createElement("button", {}, name, createElement("b"));
  button.onclick = () => updateView({ mark: key });
  getElement("marks").append(button);
  return { key, matches, button };
});

const figures = view.histograms.map((key, index) => {
  const select = createElement("select", { "aria-label": "Measure" }, ...createOptions(measures));
  select.onchange = () => updateView({ histograms: view.histograms.with(index, select.value), page: view.page });
  select.value = key;
  const [summaryLabel, plot] = [createElement("span", { class: "hint", title: "Mean ± SD, less rejected studies and repeats of a scan" }), createElement("div", {})];
  getElement("histograms").append(createElement("figure", {}, createElement("figcaption", {}, select, summaryLabel), plot));
  return { summaryLabel, plot };
});

const plotVolumes = createScatterPlot(getElement("scatter"), getElement("tip"), getElement("legend"));

function renderView() {
  const searchResults = searchStudies(view);
  for (const { key, matches, button } of filterButtons) {
    button.ariaPressed = String(key === view.mark);
    button.lastChild.textContent = searchResults.filter(matches).length.toLocaleString("en");
  }
  const filtered = searchResults.filter(FILTERS[view.mark].matches);
  const visibleStudies = view.range ? filtered.filter((study) => isInRange(study, view.range)) : filtered;
  plotVolumes(visibleStudies);
  figures.forEach(({ summaryLabel, plot }, index) => {
    const field = fields.get(view.histograms[index]);
    const histogramStudies = view.range?.key === field.key ? filtered : visibleStudies;
    summaryLabel.textContent = formatMeanAndSd(field, histogramStudies);
    plot.replaceChildren(...createHistogram(field, histogramStudies, view.range, (range) => updateView({ range })));
  });
  renderPage(sortStudies(visibleStudies, view.sort, view.descending));
}

function renderPage(visibleStudies) {
  const pages = Math.max(1, Math.ceil(visibleStudies.length / PAGE_SIZE));
  view.page = Math.min(view.page, pages - 1);
  renderStudyTable(getElement("studies"), visibleStudies.slice(view.page * PAGE_SIZE, (view.page + 1) * PAGE_SIZE), view, sortBy);
  const total = studies.length === 1 ? "1 study" : `${studies.length.toLocaleString("en")} studies`;
  getElement("count").textContent = visibleStudies.length === studies.length ? total : `${visibleStudies.length.toLocaleString("en")} of ${total}`;
  getElement("range").hidden = !view.range;
  if (view.range) getElement("range").textContent = `${formatRange(fields.get(view.range.key), view.range)} ✕`;
  getElement("list").classList.toggle("large", view.large);
  getElement("nothing").hidden = visibleStudies.length > 0;
  getElement("pages").hidden = pages === 1;
  getElement("page").textContent = `Page ${view.page + 1} of ${pages}`;
  getElement("previous").disabled = view.page === 0;
  getElement("next").disabled = view.page === pages - 1;
  for (const id of ["search", "group", "extra"]) if (getElement(id).value !== view[id]) getElement(id).value = view[id];
  getElement("large").checked = view.large;
}

const groups = [...new Set(studies.map((study) => study.group))].sort(compareNaturally);
getElement("group").append(new Option(`Any ${groupTitle}`, ""), ...groups.filter(Boolean).map((group) => new Option(group)));
getElement("group").hidden = !groupTitle;
getElement("extra").append(new Option("None", ""), ...createOptions([...fields.values()].filter(({ key }) => !FIXED_COLUMNS.includes(key))));
getElement("plots").hidden = !figures.length;
getElement("volumes").hidden = !hasVolumes;
for (const id of ["search", "group"]) getElement(id).oninput = ({ target }) => updateView({ [id]: target.value });
getElement("extra").oninput = ({ target }) => updateView({ extra: target.value, page: view.page });
getElement("large").oninput = ({ target }) => updateView({ large: target.checked, page: view.page });
getElement("to-groups").onclick = () => getElement("groups").scrollIntoView();
getElement("range").onclick = () => updateView({ range: null });
getElement("reset").onclick = () => updateView(NO_FILTER);
getElement("previous").onclick = () => changePage(-1);
getElement("next").onclick = () => changePage(1);
renderView();
