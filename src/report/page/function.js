// Draws one function. Only the rows in sight exist, so that any size scrolls smoothly.

const ROW = 18;
const HEAD = 46;
const REGION = 4;
const PRESSURE = 48;
const MARGINS = 80;
const TRAFFIC_HUES = { reload: 0, store: 36 };

function laneColor(lane) {
  if (lane.bank === null) return `hsl(30 12% ${38 + (lane.column % 3) * 12}%)`;
  return `hsl(${(210 + lane.place * 47) % 360} 62% 46%)`;
}

function box(x, y, width, height, color, title) {
  return shape("rect", { x, y, width, height, fill: color }, title && shape("title", {}, title));
}

function strip(width, height, ...children) {
  return shape("svg", { width, height }, ...children);
}

/** An instruction without the attributes of its operands, which its tooltip still has. */
function brief(text) {
  return text?.replace(/\([^)]*\)/g, "");
}

function drawRegions(row, depth) {
  const bar = (region, at) =>
    box(2 + at * REGION, 0, REGION - 1, ROW, `hsl(${(region * 67) % 360} 45% 72%)`, `region ${region}`);
  return strip(depth * REGION + 2, ROW, row.regions.toReversed().map(bar));
}

/** One bar per bank. The line across it is the number of registers. */
function drawPressure(source, cell) {
  return source.shownBanks.map((bank) => {
    const [name, available] = source.banks[bank];
    const live = Math.max(cell.before?.[bank] ?? 0, cell.after?.[bank] ?? 0);
    const width = Math.min(PRESSURE - 4, (live / Math.max(available, 1)) * (PRESSURE / 2));
    const title = `${name}: ${live} live, ${available} registers`;
    const bar = box(0, 0, width, ROW, live > available ? "#e2686d" : "#a9c7e3", title);
    return strip(PRESSURE, ROW, bar, box(PRESSURE / 2, 0, 1, ROW, "#555"));
  });
}

/** Live ranges: a filled dot where a location is written, and a ring where it is read. */
function drawLanes({ lanes, width }, cell) {
  const half = (y) => (item) =>
    box(lanes[item].x + 3, y, Math.min(3, lanes[item].pitch), ROW / 2, laneColor(lanes[item]), lanes[item].name);
  const dot = (isWrite) => (item) => {
    const color = laneColor(lanes[item]);
    const [cx, cy] = [lanes[item].x + 4.5, ROW / 2];
    const title = shape("title", {}, `${isWrite ? "writes" : "reads"} ${lanes[item].name}`);
    return shape("circle", { cx, cy, r: 3, stroke: color, fill: isWrite ? color : "#fff" }, title);
  };
  const bars = [Array.from(cell.before ?? [], half(0)), Array.from(cell.after ?? [], half(ROW / 2))];
  return strip(width, ROW, bars, cell.uses.map(dot(false)), cell.defs.map(dot(true)));
}

function drawStep(source, row, cell) {
  const heat = Math.log(1 + row.frequency) / Math.log(1 + source.hottest);
  const style = cell.traffic && `background: hsl(${TRAFFIC_HUES[cell.traffic]} 95% ${93 - 27 * heat}%)`;
  const kind = cell.text && !cell.isEffect && !cell.traffic ? "inserted" : "";
  const attributes = { class: `text ${kind} ${cell.mark ?? ""}`, style: style ?? undefined, title: cell.text };
  return element("span", attributes, brief(cell.text));
}

function drawRow({ source, allocations, depth }, row, index) {
  const [first, ...steps] = row.cells;
  const text = row.label === undefined ? first.text : `${row.label}:  ×${formatNumber(row.frequency)}`;
  const kinds = `row ${row.label === undefined ? "" : "label"} ${row.isOnPath ? "on-path" : ""}`;
  return element(
    "div",
    { class: kinds, style: `top: ${index * ROW}px` },
    drawRegions(row, depth),
    element("span", { class: "text", title: text }, row.label === undefined ? brief(text) : text),
    drawPressure(source, first),
    steps.map((cell, at) => [drawStep(source, row, cell), drawLanes(allocations[at], cell)]),
  );
}

function drawHead({ source, allocations, depth }, results) {
  const laneName = (lane) => {
    const transform = `translate(${lane.x + 8} ${HEAD - 3}) rotate(-90)`;
    return shape("text", { transform, fill: laneColor(lane) }, lane.name);
  };
  const bankName = (bank) => {
    const [name, available] = source.banks[bank];
    const lines = [name, `of ${available}`];
    return strip(PRESSURE, HEAD, lines.map((text, at) => shape("text", { y: HEAD - 16 + at * 11 }, text)));
  };
  const heading = ({ allocator, verdict, spill }) =>
    `${allocator}: ${verdict === "proved" ? `spill cost ${formatNumber(spill)}` : verdict}`;
  return element(
    "div",
    { class: "row head" },
    strip(depth * REGION + 2, HEAD),
    element("span", { class: "text" }, "source"),
    source.shownBanks.map(bankName),
    allocations.map(({ lanes, width }, at) => [
      element("span", { class: "text" }, heading(results[at])),
      strip(width, HEAD, lanes.filter((lane) => lane.pitch === LANE).map(laneName)),
    ]),
  );
}

/** The listing of `results` side by side, a function that scrolls to a row, and the rows worth a look. */
async function drawListing(results) {
  const source = prepareSource(await unpack(results[0].view[0]));
  const views = await Promise.all(results.map((it) => unpack(it.view[1])));
  // However many slots there are, a second allocation stays in sight.
  const allocations = views.map((view) => prepareAllocation(view, (views.length > 1 ? 6 : 32) * LANE));
  const rows = layOut(source, allocations);
  const depth = rows.reduce((most, row) => Math.max(most, row.regions.length), 0);
  const picture = { source, allocations, depth };
  const body = element("div", { class: "rows", style: `height: ${rows.length * ROW}px` });
  const listing = element("div", { class: "listing", tabindex: 0, scroll: paint }, drawHead(picture, results), body);
  const strips = allocations.reduce((sum, it) => sum + it.width, depth * REGION + source.shownBanks.length * PRESSURE);
  listing.style.setProperty("--text", `calc((100vw - ${strips + MARGINS}px) / ${allocations.length + 1})`);
  function paint() {
    const first = Math.max(0, Math.floor(listing.scrollTop / ROW) - 5);
    const visible = rows.slice(first, first + Math.ceil(window.innerHeight / ROW) + 10);
    body.replaceChildren(...visible.map((row, at) => drawRow(picture, row, first + at)));
  }
  function reveal(index) {
    listing.scrollTop = index * ROW - listing.clientHeight / 2;
    paint();
  }
  const spills = [...rows.keys()].filter((at) => rows[at].cells.some((cell) => cell.traffic));
  spills.sort((a, b) => rows[b].frequency - rows[a].frequency);
  const marked = (mark) => [...rows.keys()].filter((at) => rows[at].cells.some((cell) => cell.mark === mark));
  return { listing, reveal, spills, faults: [...marked("cause"), ...marked("fault")] };
}

function legend() {
  const key = (text, style) => element("span", { class: "key", style }, text);
  return [
    key("reload", "background: hsl(0 95% 82%)"),
    key("store", "background: hsl(36 95% 78%)"),
    element("span", { class: "inserted" }, "move or pure op"),
    key("refutation's path", "background: #ffe9a3"),
    element("span", { class: "faint" }, "darker is hotter · ● written ○ read · far left: regions"),
  ];
}

async function showFunction(entry) {
  const drawable = entry.results.filter((result) => result.view);
  drawable.sort((a, b) => (a.verdict === "proved") - (b.verdict === "proved"));
  const picker = (chosen, blank) => {
    const option = (it, at) => element("option", { value: at, selected: at === chosen }, it.allocator);
    const attributes = { change: redraw, "aria-label": "Allocator" };
    return element("select", attributes, blank && element("option", { value: -1 }, blank), drawable.map(option));
  };
  const pickers = [picker(0), picker(1, "no other")];
  const buttons = ["Next hottest spill", "Next step of the fault"].map((text) => element("button", {}, text));
  const holder = element("div", { class: "holder" });
  async function redraw() {
    const { listing, reveal, spills, faults } = await drawListing(pickers.flatMap((it) => drawable[it.value] ?? []));
    [spills, faults].forEach((stops, at) => {
      let visits = 0;
      buttons[at].onclick = () => reveal(stops[visits++ % stops.length]);
      buttons[at].hidden = stops.length === 0;
    });
    holder.replaceChildren(listing);
    reveal(faults.at(-1) ?? 0);
  }
  const failures = entry.results.filter((it) => it.message);
  const about = [entry.source, entry.setting, `${entry.instructions} instructions`].filter(Boolean);
  const parts = [
    element("h1", {}, entry.name),
    element("p", { class: "controls faint" }, element("a", { href: "#" }, "All functions"), about.join(" · ")),
    failures.map((it) => element("pre", {}, `${it.allocator}: ${it.verdict}\n${it.message}`)),
    drawable.length > 0 && [element("p", { class: "controls" }, pickers, buttons, legend()), holder],
  ];
  document.getElementById("function").replaceChildren(element("div", {}, parts));
  if (drawable.length > 0) await redraw();
}
