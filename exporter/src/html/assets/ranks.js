// Time per rank: rows for a few ranks, and columns for many.
charts.ranks = (figure, {parts, ranks_per_bar: ranksPerBar, bars}, width) => {
  const MAX_ROWS = 16;
  const colour = (part) => `var(--part-${part})`;
  const used = d3.range(parts.length).filter((part) => bars.some((bar) => bar.seconds[part] > 0));
  const pieces = bars.flatMap((bar) => used.map((part) => ({bar, part, seconds: bar.seconds[part]})));
  const total = (bar) => d3.sum(bar.seconds);
  const fill = (piece) => colour(piece.part);
  const extreme = (word, it) => `${word} compute: ${duration(it.compute)}, rank ${it.rank} on ${it.host}`;
  const title = (bar) => [
    ranksPerBar > 1 ? `Mean of ${nameRanks(bar.first, bar.last)}` : `rank ${bar.first} on ${bar.most.host}`,
    ...used.map((part) => `${parts[part]}: ${duration(bar.seconds[part])}`),
    ...ranksPerBar > 1 ? [extreme('Most', bar.most), extreme('Least', bar.least)] : [],
  ].join('\n');
  const timeAxis = {label: null, grid: true, ticks: 5, tickFormat: duration, tickSize: 0};

  const rows = () => ({
    height: 30 + bars.length * (bars.length > 8 ? 22 : 32), marginLeft: 70, marginTop: 0,
    x: timeAxis,
    y: {label: null, tickSize: 0, tickFormat: (rank) => `rank ${rank}`, padding: 0.2},
    marks: [
      Plot.barX(pieces, {x: 'seconds', y: (piece) => piece.bar.first, fill}),
      Plot.tip(bars, Plot.pointerY({x: (bar) => total(bar) / 2, y: 'first', title, lineWidth: 40})),
    ],
  });

  const columns = () => {
    const end = bars.at(-1).first + ranksPerBar;
    const left = (bar) => bar.first - 0.5;
    const middle = (bar) => left(bar) + ranksPerBar / 2;
    const busiest = d3.greatest(bars, (bar) => bar.most.compute);
    const peak = {x: middle, y: (bar) => bar.most.compute};
    return {
      height: 300, marginLeft: 60, marginBottom: 40,
      x: {label: 'Rank', labelArrow: false, labelAnchor: 'center', ticks: rankTicks(end, width), tickFormat: 'd'},
      y: timeAxis,
      marks: [
        Plot.rectY(pieces, {
          x1: ({bar}) => left(bar), x2: ({bar}) => left(bar) + ranksPerBar, y: 'seconds', fill,
          insetRight: width / bars.length > 5 ? 1 : 0,
        }),
        ranksPerBar > 1 ? Plot.ruleX(bars, {x: middle, y1: (bar) => bar.least.compute, y2: peak.y}) : null,
        Plot.dot([busiest], {...peak, r: 4, fill: 'currentColor', stroke: 'var(--card)'}),
        Plot.text([busiest], {
          ...peak, text: (bar) => `rank ${bar.most.rank} computes the most`, dy: -13, fontWeight: 600,
          textAnchor: middle(busiest) < end / 2 ? 'start' : 'end',
          fill: 'currentColor', stroke: 'var(--card)', strokeWidth: 4,
        }),
        Plot.tip(bars, Plot.pointerX({x: middle, y: (bar) => total(bar) / 2, title, lineWidth: 40})),
      ],
    };
  };

  legend(figure, used.map((part) => [parts[part], colour(part)]));
  plot(figure, {width, ...bars.length <= MAX_ROWS && ranksPerBar === 1 ? rows() : columns()});
};
