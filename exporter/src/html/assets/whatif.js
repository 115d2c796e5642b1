// What the job would gain as ever more of a function's time goes: a line for each function.
charts.whatif = (figure, curves, width) => {
  const colour = (place) => d3.schemeObservable10[place];
  const share = d3.format('.0%');
  const points = curves.flatMap(({name, points}) => points.map(([faster, gain]) => ({name, faster, gain})));
  const title = ({name, faster, gain}) => `${name} ${share(faster)} faster\nThe job gains ${percent(gain)}`;
  plot(figure, {
    width, height: 260, marginLeft: 48, marginTop: 24, marginBottom: 36,
    x: {domain: [0, 1], label: "Share of the function's time that goes", tickFormat: share, ticks: 5},
    y: {
      domain: [0, Math.max(0.05, d3.max(points, ({gain}) => gain))], label: "The job's gain",
      grid: true, nice: true, ticks: 4, tickSize: 0, tickFormat: share,
    },
    marks: [
      Plot.ruleY([0], {stroke: 'var(--rule)'}),
      ...curves.map(({points}, place) => Plot.line(points, {stroke: colour(place), strokeWidth: 1.75})),
      Plot.tip(points, Plot.pointer({x: 'faster', y: 'gain', title})),
    ],
  });
  legend(figure, curves.map(({name}, place) => [name, colour(place)]));
};
