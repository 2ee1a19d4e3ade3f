// The cohort's data, with its filters, search and sorting.

import { formatValue } from "lvmesh/dom.js";

const data = JSON.parse(document.getElementById("data").textContent);

export const measures = data.measures;
export const manifestColumns = data.manifestColumns.map(({ name }, index) => ({ key: `kept${index}`, name, unit: "" }));
export const fields = new Map([...measures, ...manifestColumns].map((field) => [field.key, field]));

const columns = [...Object.entries(data.columns), ...data.manifestColumns.map(({ values }, index) => [manifestColumns[index].key, values])];
const groupKeys = data.groupBy.map((name) => manifestColumns.find((field) => field.name === name).key);
export const groupTitle = data.groupBy.join(", ");

export const studies = data.columns.study.map((_, index) => {
  const study = Object.fromEntries(columns.map(([key, values]) => [key, values[index]]));
  study.state = study.sign_off ?? study.status;
  study.secondaryFindings = Object.entries(data.secondaryNames)
    .filter(([prefix]) => study[`${prefix}_status`] === "review")
    .map(([prefix, name]) => ({ name: name[0].toUpperCase() + name.slice(1), reasons: study[`${prefix}_reasons`] }));
  study.hasSecondaryFinding = !study.sign_off && study.secondaryFindings.length > 0;
  study.outside = new Map(["below", "above"].flatMap((side) => (study[`${side}_reference`]?.split(" ") ?? []).map((key) => [key, side])));
  study.group = groupKeys.map((key) => study[key] ?? "(none)").join(", ");
  return study;
});

export const STATES = { review: "To review", ok: "Ok", accepted: "Accepted", rejected: "Rejected", failed: "Failed" };

export const FILTERS = {
  all: { name: "All", matches: () => true },
  ...Object.fromEntries(Object.entries(STATES).map(([state, name]) => [state, { name, matches: (study) => study.state === state }])),
  corrected: { name: "Corrected", matches: (study) => study.corrected },
  outside: { name: "Outside a reference range", matches: (study) => study.outside.size > 0 },
  side: { name: "Other measures in doubt", matches: (study) => study.hasSecondaryFinding },
};

const SEARCHED_KEYS = ["study", "reasons", ...Object.keys(data.secondaryNames).map((prefix) => `${prefix}_reasons`), "sign_off_note", "corrections", "readers", ...manifestColumns.map(({ key }) => key)];

export function searchStudies({ search, group }) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const getSearchText = (study) => (study.text ??= SEARCHED_KEYS.map((key) => study[key] ?? "").join("\n").toLowerCase());
  return studies.filter((study) => (!group || study.group === group) && words.every((word) => getSearchText(study).includes(word)));
}

export function isInRange(study, range) {
  const value = study[range.key];
  return value !== null && range.from <= value && value < range.to;
}

const PRIORITY_BY_STATE = { review: 0, failed: 1, ok: 3, accepted: 4, rejected: 5 };
const getPriority = (study) => (study.state === "ok" && study.hasSecondaryFinding ? 2 : PRIORITY_BY_STATE[study.state]);
export const compareNaturally = new Intl.Collator(undefined, { numeric: true }).compare;

// Among studies of equal priority, a larger expected EF error comes first. The fraction is below 1.
const getReviewRank = (study) => getPriority(study) + 1 / (2 + (study.ef_expected_error_points ?? 0));

// Studies without the value come last, in either direction.
export function sortStudies(visibleStudies, key, descending) {
  const getValue = key === "status" ? getReviewRank : (study) => study[key];
  const compareValues = (a, b) => (typeof a === "number" ? a - b : compareNaturally(a, b));
  const studiesWithValue = visibleStudies.filter((study) => getValue(study) !== null);
  studiesWithValue.sort((a, b) => (descending ? -1 : 1) * compareValues(getValue(a), getValue(b)));
  return [...studiesWithValue, ...visibleStudies.filter((study) => getValue(study) === null)];
}

/** Returns the 90 % interval of `field` in `study`, such as "52–64", or "" if it has none. */
export function formatInterval(study, field) {
  return (field.intervalKeys ?? []).map((key) => formatValue(study[key], field)).filter(Boolean).join("–");
}
