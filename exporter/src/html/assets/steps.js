// The length of each time step, or the median and range of neighbours.
charts.steps = (figure, {series, slow, typical_seconds: typical, most_seconds: most}, width) => {
  const [COLOUR, WORK, WAIT] = ['var(--part-0)', d3.schemeObservable10[2], 'var(--rule)'];
  const x = (group) => group.number + (group.count - 1) / 2;
  const isJoined = series.some((group) => group.count > 1);
  // A line is broken where the timeline has a gap.
  let piece = 0;
  const pieces = series.map((group, place) => {
    const last = series[place - 1];
    return piece += last && last.number + last.count < group.number ? 1 : 0;
  });
  const z = (_, place) => pieces[place];
  // One very slow step would flatten all the others.
  const isLogarithmic = most > 20 * typical && typical > 0;
  const floor = isLogarithmic ? Math.max(typical / 4, d3.min(series, (it) => it.least_seconds) / 2) : 0;
  const y = (key) => (group) => Math.max(floor, group[key]);
  const describe = (group) => (group.count === 1 ?
    [`Step ${count(group.number)}: ${duration(group.typical_seconds)}`] :
    [
      `Steps ${count(group.number)}-${count(group.number + group.count - 1)}`,
      `Median: ${duration(group.typical_seconds)}`, `Longest: ${duration(group.most_seconds)}`,
    ]).concat(`At ${duration(group.start)}`).join('\n');

  plot(figure, {
    width, height: 230, marginLeft: 64, marginTop: 10, marginBottom: 24,
    x: {label: null, ticks: Math.min(8, width / 90), tickFormat: count},
    y: {
      type: isLogarithmic ? 'log' : 'linear', domain: [floor, most], nice: !isLogarithmic,
      label: null, grid: true, ticks: 4, tickSize: 0, tickFormat: duration,
    },
    marks: [
      isJoined && Plot.areaY(series, {
        x, z, y1: y('least_seconds'), y2: y('most_seconds'), fill: COLOUR, fillOpacity: 0.18,
      }),
      Plot.line(series, {x, z, y: y('typical_seconds'), stroke: COLOUR, strokeWidth: 1.75}),
      Plot.dot(slow, {x: 'number', y: 'seconds', r: 4, fill: (step) => step.work ? WORK : WAIT, stroke: COLOUR}),
      Plot.tip(series, Plot.pointerX({x, y: y('typical_seconds'), title: describe})),
    ].filter(Boolean),
  });
  const entries = [
    isJoined && ['median and range of neighbours', COLOUR],
    slow.some((step) => step.work) && ['slow, with more work', WORK],
    slow.some((step) => !step.work) && ['slow, but only waiting', WAIT],
  ].filter(Boolean);
  if (entries.length) legend(figure, entries);
};
