// Turns the views that view.rs packs into rows. This liveness is only for the picture.

const LANE = 9;

function toLine([text, isEffect, defs, uses]) {
  return { text, isEffect, defs, uses };
}

/** For each block, the items that are live on its exit. */
function liveOut(blocks) {
  const predecessors = blocks.map(() => []);
  const [written, liveIn, result] = [0, 1, 2].map(() => blocks.map(() => new Set()));
  const pending = [];
  blocks.forEach((block, index) => {
    for (const to of block.successors) predecessors[to].push(index);
    const read = (item) => written[index].has(item) || pending.push([index, item]);
    for (const item of block.params ?? []) written[index].add(item);
    for (const line of block.lines) {
      line.uses.forEach(read);
      for (const item of line.defs) written[index].add(item);
    }
    for (const item of block.args ?? []) {
      read(item);
      result[index].add(item);
    }
  });
  while (pending.length > 0) {
    const [index, item] = pending.pop();
    if (liveIn[index].has(item)) continue;
    liveIn[index].add(item);
    for (const from of predecessors[index]) {
      result[from].add(item);
      if (!written[from].has(item)) pending.push([from, item]);
    }
  }
  return result;
}

/** Gives each line `before` and `after`: what `summarise` makes of the items live there. */
function annotate(blocks, summarise) {
  liveOut(blocks).forEach((live, index) => {
    let after = summarise(live);
    for (const line of blocks[index].lines.toReversed()) {
      for (const item of line.defs) live.delete(item);
      for (const item of line.uses) live.add(item);
      line.after = after;
      after = line.before = summarise(live);
    }
    blocks[index].entry = after;
  });
}

/** The source, with the pressure on each bank that has variables. */
function prepareSource(source) {
  for (const block of source.blocks) block.lines = block.lines.map(toLine);
  annotate(source.blocks, (live) => {
    const pressure = source.banks.map(() => 0);
    for (const item of live) pressure[source.vars[item][1]] += source.vars[item][2];
    return pressure;
  });
  source.shownBanks = [...new Set(source.vars.map(([, bank]) => bank))].sort();
  source.hottest = source.blocks.reduce((most, block) => Math.max(most, block.frequency), 1);
  return source;
}

/** An allocation, with its lanes in order and the lanes that are live at each line. */
function prepareAllocation(view, slotsWidth) {
  const blocks = view.blocks.map(([successors, frequencies, lines]) => ({
    successors,
    frequencies,
    lines: lines.map(toLine),
  }));
  const lanes = view.lanes.map(([name, bank, place]) => ({ name, bank, place }));
  const sorted = lanes.toSorted((a, b) => (a.bank ?? 256) - (b.bank ?? 256) || a.place - b.place);
  const slotPitch = Math.min(LANE, slotsWidth / lanes.filter((lane) => lane.bank === null).length);
  let width = 0;
  sorted.forEach((lane, column) => {
    Object.assign(lane, { column, x: width, pitch: lane.bank === null ? slotPitch : LANE });
    width += lane.pitch;
  });
  const isSlot = (lane) => lanes[lane].bank === null;
  const steps = blocks.flatMap((block) => block.lines);
  for (const step of steps) {
    step.traffic = step.uses.some(isSlot) ? "reload" : step.defs.some(isSlot) ? "store" : null;
  }
  view.faults.forEach((step, index) => (steps[step].mark ??= index === 0 ? "fault" : "cause"));
  annotate(blocks, (live) => Uint32Array.from(live));
  return { blocks, lanes, width: width + LANE, path: view.path };
}

/** Splits lines after each effect. */
function segments(lines) {
  const all = [[]];
  for (const line of lines) {
    all.at(-1).push(line);
    if (line.isEffect) all.push([]);
  }
  return all;
}

/**
 * Adds a label and the rows of one block. `columns` has the block for the source and for each
 * allocation, where they have it. Effects line up; an empty cell carries what is live through it.
 */
function addBlock(rows, common, label, columns) {
  const live = columns.map((block) => block?.entry);
  const gap = (column) => ({ defs: [], uses: [], before: live[column], after: live[column] });
  rows.push({ ...common, label, cells: columns.map((_, column) => gap(column)) });
  const split = columns.map((block) => segments(block?.lines ?? []));
  for (let index = 0; split.some((it) => index < it.length); index++) {
    const parts = split.map((it) => it[index] ?? []);
    for (let left = Math.max(...parts.map((part) => part.length)); left > 0; left--) {
      const cells = parts.map((part, column) => part[part.length - left] ?? gap(column));
      cells.forEach((cell, column) => (live[column] = cell.after));
      rows.push({ ...common, cells });
    }
  }
}

/** The rows of the source beside the allocations. Edge blocks follow the block that they leave. */
function layOut(source, allocations) {
  const rows = [];
  const path = allocations.find((it) => it.path.length > 0)?.path ?? [];
  const [visited, taken] = [new Set(path), new Set(path.slice(1).map((to, at) => `${path[at]} ${to}`))];
  source.blocks.forEach((block, index) => {
    const { frequency, regions } = block;
    const own = allocations.map((it) => it.blocks[index]);
    addBlock(rows, { frequency, regions, isOnPath: visited.has(index) }, block.name, [block, ...own]);
    block.successors.forEach((to, position) => {
      const onEdge = allocations.map((it, column) => {
        const next = own[column].successors[position];
        return next >= source.blocks.length ? it.blocks[next] : undefined;
      });
      if (!onEdge.some(Boolean)) return;
      const common = { frequency: own[0].frequencies[position], regions, isOnPath: taken.has(`${index} ${to}`) };
      addBlock(rows, common, `${block.name} → ${source.blocks[to].name}`, [undefined, ...onEdge]);
    });
  });
  return rows;
}
