// The sortable table of functions, and the way from it to one function and back.

const PAGE = 100;
const [filter, measure, more] = ["filter", "measure", "more"].map((id) => document.getElementById(id));
const resultOf = (entry, allocator) => entry.results.find((result) => result.allocator === allocator);

/** A failure sorts above every cost. */
function allocatorColumn(allocator) {
  return {
    heading: allocator,
    value(entry) {
      const result = resultOf(entry, allocator);
      return result && result.verdict !== "proved" ? Number.MAX_VALUE : result?.[measure.value];
    },
    verdict: (entry) => resultOf(entry, allocator)?.verdict,
  };
}

const allocators = new Set(data.functions.flatMap((entry) => entry.results.map((it) => it.allocator)));
const columns = [
  { heading: "function", isName: true, value: (entry) => entry.name },
  { heading: "source", isName: true, value: (entry) => entry.source },
  { heading: "setting", isName: true, value: (entry) => entry.setting },
  { heading: "instructions", digits: 0, value: (entry) => entry.instructions },
  { heading: "spill bound", value: (entry) => entry.bound },
  ...Array.from(allocators, allocatorColumn),
].filter((column) => data.functions.some((entry) => (column.value(entry) ?? null) !== null));
const state = { column: columns.find((column) => column.verdict), isDescending: true, shown: PAGE };
data.functions.forEach((entry, index) => Object.assign(entry, { index }));

function drawHeading(column) {
  function click() {
    state.isDescending = state.column === column ? !state.isDescending : !column.isName;
    state.column = column;
    drawTable();
  }
  const order = state.column === column && (state.isDescending ? "descending" : "ascending");
  const attributes = { class: column.isName && "name", "aria-sort": order };
  return element("th", attributes, element("button", { click }, column.heading));
}

function drawCell(entry, column) {
  const [value, verdict] = [column.value(entry), column.verdict?.(entry)];
  if (verdict && verdict !== "proved") return element("td", { class: verdict }, verdict);
  if (!column.isName) return element("td", {}, formatNumber(value, column.digits));
  const hasPage = column === columns[0] && entry.results.some((it) => it.view || it.message);
  const content = hasPage ? element("a", { href: `#${entry.index}` }, value || "(no name)") : value;
  return element("td", { class: "name", title: value ?? undefined }, content);
}

function drawTable() {
  const words = filter.value.toLowerCase();
  const entries = data.functions.filter((it) => `${it.name} ${it.source}`.toLowerCase().includes(words));
  const hasFailed = (entry) => entry.results.some((result) => result.verdict !== "proved");
  const key = (entry) => state.column.value(entry) ?? (state.column.isName ? "" : -1);
  const sign = state.isDescending ? -1 : 1;
  entries.sort((a, b) => hasFailed(b) - hasFailed(a) || sign * ((key(a) > key(b)) - (key(a) < key(b))));
  const shown = entries.slice(0, state.shown);
  const rows = shown.map((entry) => element("tr", {}, columns.map((column) => drawCell(entry, column))));
  document.getElementById("functions").replaceChildren(element("tr", {}, columns.map(drawHeading)), ...rows);
  document.getElementById("shown").textContent = `${shown.length} of ${entries.length}, failures first`;
  more.hidden = shown.length === entries.length;
}

function route() {
  const entry = /^#\d+$/.test(location.hash) ? data.functions[location.hash.slice(1)] : undefined;
  document.getElementById("study").hidden = entry !== undefined;
  document.getElementById("function").hidden = entry === undefined;
  if (entry) showFunction(entry);
}

filter.addEventListener("input", drawTable);
measure.addEventListener("change", drawTable);
more.addEventListener("click", () => {
  state.shown *= 3;
  drawTable();
});
window.addEventListener("hashchange", route);
drawTable();
route();
