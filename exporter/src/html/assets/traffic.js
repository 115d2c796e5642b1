// The heat map of senders against receivers, beside its heaviest pairs.
charts.traffic = (figure, {rank_count: rankCount, ranks_per_cell: ranksPerCell, cells: rows, heaviest}, width) => {
  const MAX_LABELLED = 8;
  const [LEFT, TOP] = [56, 44];
  const flow = ([from, to, size, messages]) => ({from, to, size, messages});
  const cells = rows.map(flow);
  const side = Math.min(Math.max(width - LEFT, 100), 512, Math.max(240, 84 * rankCount));
  const low = (first) => first - 0.5;
  const high = (first) => Math.min(first + ranksPerCell, rankCount) - 0.5;
  const middle = (first) => (low(first) + high(first)) / 2;
  const centres = {x: (cell) => middle(cell.to), y: (cell) => middle(cell.from)};
  const name = (first) => nameRanks(first, high(first) - 0.5);
  const title = (cell) =>
    `${name(cell.from)} to ${name(cell.to)}\n${bytes(cell.size)}\nMessages: ${count(cell.messages)}`;
  const axis = {
    domain: [-0.5, rankCount - 0.5], ticks: rankTicks(rankCount, side * 1.4), tickFormat: 'd', tickSize: 0,
    labelAnchor: 'center', labelArrow: false,
  };
  const shade = (share) => d3.interpolateYlGnBu(0.12 + 0.83 * share);

  const controls = figure.append('div').classed('controls', true);
  const body = figure.append('div').classed('beside', true);
  const [map, aside] = [body.append('div'), body.append('div')];

  const drawMap = ({key, format}) => {
    const [least, most] = d3.extent(cells, (cell) => cell[key] || undefined).map((it) => it ?? 1);
    // A linear scale would leave all but the heaviest pairs blank.
    const isLogarithmic = most > 100 * least;
    const scale = isLogarithmic ? d3.scaleLog([least, most], [0, 1]) : d3.scaleLinear([0, most], [0, 1]);
    const share = (cell) => scale.clamp(true)(cell[key]);
    plot(map, {
      width: side + LEFT, height: side + TOP + 4,
      marginLeft: LEFT, marginTop: TOP, marginRight: 0, marginBottom: 4,
      x: {...axis, axis: 'top', label: 'Receiver'},
      y: {...axis, reverse: true, label: 'Sender'},
      color: {type: 'identity'},
      marks: [
        // Light on a dark page too, where the heaviest cells would vanish.
        Plot.frame({fill: '#f3f5f8'}),
        Plot.rect(cells, {
          x1: (cell) => low(cell.to), x2: (cell) => high(cell.to),
          y1: (cell) => low(cell.from), y2: (cell) => high(cell.from),
          fill: (cell) => shade(share(cell)), inset: rankCount <= 32 ? 0.5 : 0, shapeRendering: 'crispEdges',
        }),
        rankCount > MAX_LABELLED ? null : Plot.text(cells, {
          ...centres, text: (cell) => format(cell[key]), fontSize: 11,
          fill: (cell) => share(cell) > 0.5 ? '#fff' : '#1b2230',
        }),
        Plot.tip(cells, Plot.pointer({...centres, title})),
      ],
    });
    legend(map, [0, 0.5, 1].map((step) => [format(Math.round(scale.invert(step))), shade(step)]));
    map.select('.legend').style('margin-left', `${LEFT}px`)
        .append('li').classed('hint', true).text(isLogarithmic ? 'logarithmic' : '');
  };

  const listPairs = (pairs) => {
    const table = aside.append('table');
    const row = (tag, texts) => table.append('tr').selectAll().data(texts).join(tag)
        .classed('name', (_, column) => column === 0).text((text) => text);
    row('th', ['Heaviest pairs', 'Bytes', 'Messages']);
    for (const {from, to, size, messages} of pairs.map(flow)) {
      row('td', [`rank ${from} → rank ${to}`, bytes(size), count(messages)]);
    }
  };

  chooser(controls, [
    {label: 'Bytes', key: 'size', format: bytes, pairs: heaviest[0]},
    {label: 'Messages', key: 'messages', format: count, pairs: heaviest[1]},
  ], (measure) => {
    body.selectAll(':scope > * > *').remove();
    drawMap(measure);
    listPairs(measure.pairs);
  });
};
