// What all ranks do over time: their sum on top, a row for each below, and the hot code of a selection.
charts.activity = (figure, {start, end, parts, rows, lists}, width) => {
  const [LEFT, RIGHT, SUM_HEIGHT, SPACE, AXIS, TOP_LEVEL, MAX_LISTED] = [rows.at(-1).last > 99 ? 104 : 76, 2, 96, 10, 24, 35, 6];
  if (!parts.length) return figure.append('svg').attr('height', 0);
  const bins = d3.range(parts[0].microseconds.length);
  const shownRows = rows.length > 1 ? rows : [];
  const rowHeight = Math.max(9, Math.min(26, Math.floor(220 / rows.length)));
  const height = SUM_HEIGHT + (shownRows.length && SPACE + shownRows.length * rowHeight);
  const x = d3.scaleLinear([0, bins.length], [LEFT, width - RIGHT]);
  const time = d3.scaleLinear([0, bins.length], [start, end]);
  const colour = (part) => `var(--part-${part.colour})`;

  legend(figure, parts.map((part) => [part.name, colour(part)]));
  const svg = figure.append('svg').attr('width', width).attr('height', height + AXIS)
    .attr('role', 'img').attr('aria-label', 'Activity over time').style('overflow', 'visible');
  const label = (y, text) => svg.append('text').attr('x', LEFT - 8).attr('y', y).attr('dy', '.35em')
    .attr('text-anchor', 'end').attr('fill', 'currentColor').attr('font-size', 12).text(text);
  // `top` gives the share of the height that a part and those before it take. Later parts lie behind.
  const band = (name, y, tall, top) => {
    const group = svg.append('g').attr('data-row', name);
    for (const place of d3.range(parts.length).reverse()) {
      const area = d3.area().curve(d3.curveStepAfter).digits(1).x(x).y0(y + tall)
        .y1((bin) => y + tall * (1 - top(place, Math.min(bin, bins.length - 1))));
      group.append('path').attr('d', area([...bins, bins.length])).attr('fill', colour(parts[place]))
        .attr('shape-rendering', 'crispEdges');
    }
  };
  const below = (place, bin) => d3.sum(parts.slice(0, place + 1), (part) => part.microseconds[bin]);
  const fullest = d3.max(bins, (bin) => below(parts.length, bin));
  band('all', 0, SUM_HEIGHT, (place, bin) => below(place, bin) / fullest);
  label(SUM_HEIGHT / 2, shownRows.length ? 'all ranks' : nameRanks(rows[0].first, rows[0].last));
  shownRows.forEach(({first, last, tops}, row) => {
    const y = SUM_HEIGHT + SPACE + row * rowHeight;
    band(nameRanks(first, last), y, rowHeight - 1, (place, bin) => parseInt(tops[place][bin], TOP_LEVEL + 1) / TOP_LEVEL);
    if (row % Math.ceil(14 / rowHeight) === 0) label(y + rowHeight / 2, first === last ? `rank ${first}` : `${first}-${last}`);
  });
  const seconds = d3.scaleLinear([start, end], x.range());
  const ticks = Math.max(2, width / 140);
  const exact = seconds.tickFormat(ticks, '~f');
  svg.append('g').attr('transform', `translate(0,${height})`)
    .call(d3.axisBottom(seconds).ticks(ticks).tickSizeOuter(0).tickFormat((it) => `${exact(it)} s`))
    .attr('font-size', 12).attr('font-family', null).select('.domain').remove();

  const controls = figure.append('div').classed('controls', true);
  const summary = controls.append('span').classed('stretch', true);
  const command = controls.append('output').classed('hint', true).append('code');
  const reset = controls.append('button').text('Clear selection');
  const tables = figure.append('div').classed('hot-lists', true);
  const decimals = Math.max(0, Math.ceil(-Math.log10((end - start) / bins.length)) + 1);

  const show = (selection) => {
    const [first, last] = selection ?? [0, bins.length];
    const sum = (values) => d3.sum(values.slice(first, last));
    const all = d3.sum(parts, (part) => sum(part.microseconds));
    const shares = parts.map((part) => [part.name, sum(part.microseconds) / all]).filter(([, share]) => share >= 0.005);
    const [from, to] = [first, last].map((bin) => +time(bin).toFixed(decimals));
    summary.text(`${from} s to ${to} s: ` +
      (shares.map(([name, share]) => `${name} ${Math.round(100 * share)}%`).join(', ') || 'nothing was recorded'));
    command.text(selection ? `rexec report --from ${from} --to ${to}` : '');
    reset.property('disabled', !selection);
    tables.selectChildren().remove();
    for (const {title, names, bins: amounts} of lists) {
      const totals = names.map(() => 0);
      for (const pairs of amounts.slice(first, last)) {
        for (let at = 0; at < pairs.length; at += 2) totals[pairs[at]] += pairs[at + 1];
      }
      const hottest = d3.sort(d3.range(names.length), (name) => -totals[name]).filter((name) => totals[name]);
      const table = tables.append('table').attr('aria-label', title);
      const row = (tag, texts) => table.append('tr').selectAll().data(texts).join(tag)
        .classed('name', (_, column) => column === 0).text((text) => text);
      row('th', [title, 'Time']);
      for (const name of hottest.slice(0, MAX_LISTED)) row('td', [names[name], duration(totals[name] / 1e6)]);
    }
  };
  // The figure keeps the selection, as it is drawn again for each new width.
  const brush = d3.brushX().extent([[LEFT, 0], [width - RIGHT, height]]).on('brush end', ({selection}) => {
    const first = selection && Math.min(bins.length - 1, Math.round(x.invert(selection[0])));
    figure.node().chosen = selection && [first, Math.max(first + 1, Math.round(x.invert(selection[1])))];
    show(figure.node().chosen);
  });
  const handle = svg.append('g').classed('brush', true).call(brush);
  handle.call(brush.move, figure.node().chosen?.map(x) ?? null);
  show(figure.node().chosen);
  reset.on('click', () => handle.call(brush.clear));
};
