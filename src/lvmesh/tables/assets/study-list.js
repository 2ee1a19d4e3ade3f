// The table of studies, one page of it at a time.

import { createElement, formatTitle, formatValue } from "lvmesh/dom.js";
import { STATES, studies, fields, manifestColumns, formatInterval } from "lvmesh/studies.js";

const COLUMN_KEYS = ["cavity_ml", "edv_ml", "esv_ml", "ef_percent", "mass_g", "rv_ef_percent", "la_max_volume_ml", "circumferential_strain_percent"];
const ARROWS = { below: "▼", above: "▲" };
// A study without a short-axis stack has only the area-length EF.
const needsAreaLengthEf = studies.some((study) => study.long_axis_ef_percent != null && study.ef_percent == null);
export const FIXED_COLUMNS = [...COLUMN_KEYS, ...(needsAreaLengthEf ? ["long_axis_ef_percent"] : [])].filter((key) => fields.has(key));

export function renderStudyTable(table, visibleStudies, view, sortBy) {
  const columns = FIXED_COLUMNS.map((key) => ({ ...fields.get(key), className: `number ${key}` }));
  if (fields.has(view.extra)) columns.push({ ...fields.get(view.extra), className: "number extra" });
  table.style.setProperty("--column-count", columns.length);
  const hasThumbnails = visibleStudies.some((study) => study.thumbnail);

  const createSortButton = ({ key, name, unit }) => {
    const button = createElement("button", { "data-key": key, title: `Sort by ${name}` }, createElement("span", {}, name), createElement("small", {}, unit ?? ""));
    button.onclick = () => sortBy(key);
    if (view.sort === key) button.dataset.order = view.descending ? "down" : "up";
    return button;
  };
  table.tHead.replaceChildren(createElement("tr", {},
    ...(hasThumbnails ? [createElement("th", { class: "picture" })] : []),
    createElement("th", { class: "about" }, createSortButton({ key: "study", name: "Study" }), createSortButton({ key: "status", name: "Status" })),
    ...columns.map((field) => createElement("th", { class: field.className }, createSortButton(field)))));
  table.tBodies[0].replaceChildren(...visibleStudies.map((study) => createElement("tr", { class: study.state === "rejected" ? "left-out" : "" },
    ...(hasThumbnails ? [createThumbnailCell(study)] : []), createSummaryCell(study), ...columns.map((field) => createNumberCell(study, field)))));
}

function createReportLink(study, attributes, content) {
  return study.report ? createElement("a", { href: study.report, ...attributes }, content) : createElement("span", attributes, content);
}

function createThumbnailCell(study) {
  const image = study.thumbnail && createElement("img", { loading: "lazy", src: study.thumbnail, alt: `Contours of ${study.study}` });
  return createElement("td", { class: "picture" }, image ? createReportLink(study, { tabindex: -1 }, image) : "");
}

function createSummaryCell(study) {
  const badges = [
    [study.state, STATES[study.state]],
    study.corrected && ["corrected", "Corrected"],
    ...(study.hasSecondaryFinding ? study.secondaryFindings : []).map(({ name }) => ["side", `${name} in doubt`]),
  ].filter(Boolean);
  const manifestValues = manifestColumns.filter(({ key }) => study[key] !== null).map(({ key, name }) => `${name}: ${study[key]}`);
  const details = [
    ["Note: ", study.sign_off_note],
    ...study.secondaryFindings.map(({ name, reasons }) => [`${name}: `, reasons]),
    ["Outside the reference range: ", [...study.outside].map(([key, side]) => `${fields.get(key).name}\u00a0${ARROWS[side]}`).join(", ")],
    ["No reference range for this sex and age: ", study.unmatched_reference?.split(" ").map((key) => fields.get(key).name).join(", ")],
    ["Corrections: ", study.corrections],
    ["Read by ", study.readers],
    ["The same images as ", study.same_images_as],
    ["", manifestValues.join(" · ")],
  ].filter(([, text]) => text);
  return createElement("td", { class: "about" },
    createReportLink(study, { class: "name" }, study.study),
    createElement("p", {}, ...badges.map(([kind, text]) => createElement("span", { class: `badge ${kind}` }, text))),
    study.reasons ? createElement("p", { class: study.sign_off ? "" : "reason" }, study.reasons) : "",
    ...details.map(([label, text]) => createElement("p", {}, label + text)));
}

function createNumberCell(study, field) {
  const cell = createElement("td", { class: field.className, "data-name": formatTitle(field) }, formatValue(study[field.key], field));
  const side = study.outside.get(field.key);
  if (side) {
    cell.classList.add(side);
    cell.prepend(createElement("span", { title: `This is ${side} the reference range` }, `${ARROWS[side]}\u00a0`));
  }
  const interval = formatInterval(study, field);
  if (interval) cell.append(createElement("small", { title: "90 % interval" }, interval));
  return cell;
}
