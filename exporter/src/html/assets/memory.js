// Memory over time: a line for each rank, or bands of percentiles.
charts.memory = (figure, {start, step_seconds: stepSeconds, lines, bands}, width) => {
  const COLOUR = 'var(--part-0)';
  const highest = lines ? d3.max(lines, ([, levels]) => d3.max(levels)) : d3.max(bands, (band) => band?.[0].at(-1));
  const unit = byteUnit(highest);
  const steps = d3.range((bands ?? lines[0][1]).length);
  const x = (step) => start + (step + 0.5) * stepSeconds;
  // Plot breaks a line where it has no number.
  const scaled = (level) => (level ?? NaN) / unit.factor;
  const tip = (top, describe) => {
    const known = steps.filter((step) => top(step) >= 0);
    const title = (step) => [`At ${duration(x(step))}`, ...describe(step)].join('\n');
    return Plot.tip(known, Plot.pointerX({x, y: top, title}));
  };

  const ofRanks = () => {
    const colour = (place) => d3.schemeObservable10[place];
    return {
      entries: lines.length > 1 ? lines.map(([rank], place) => [`rank ${rank}`, colour(place)]) : [],
      marks: [
        ...lines.map(([, levels], place) => Plot.line(steps, {
          x, y: (step) => scaled(levels[step]), stroke: colour(place), strokeWidth: 1.75,
        })),
        tip((step) => scaled(d3.max(lines, ([, levels]) => levels[step])), (step) =>
          lines.filter(([, levels]) => levels[step] !== null)
              .map(([rank, levels]) => `rank ${rank}: ${bytes(levels[step])}`)),
      ],
    };
  };

  const ofPercentiles = () => {
    const [least, low, median, high, most] = d3.range(5).map((place) => (step) => scaled(bands[step]?.[0][place]));
    const tint = (share) => `color-mix(in srgb, ${COLOUR} ${share}%, var(--card))`;
    return {
      entries: [['median', COLOUR], ['middle 80% of ranks', tint(45)], ['all ranks', tint(18)]],
      marks: [
        Plot.areaY(steps, {x, y1: least, y2: most, fill: COLOUR, fillOpacity: 0.18}),
        Plot.areaY(steps, {x, y1: low, y2: high, fill: COLOUR, fillOpacity: 0.33}),
        Plot.line(steps, {x, y: median, stroke: COLOUR, strokeWidth: 1.75}),
        tip(most, (step) => {
          const [levels, fullest] = bands[step];
          return [
            `Most: ${bytes(levels[4])}, rank ${fullest}`, `Median: ${bytes(levels[2])}`, `Least: ${bytes(levels[0])}`,
          ];
        }),
      ],
    };
  };

  const {entries, marks} = lines ? ofRanks() : ofPercentiles();
  plot(figure, {
    width, height: 230, marginLeft: 64, marginTop: 10, marginBottom: 24, marks: [Plot.ruleY([0], {stroke: 'var(--rule)'}), marks],
    x: {domain: [start, start + steps.length * stepSeconds], label: null, ticks: 4, tickFormat: duration},
    y: {label: null, grid: true, nice: 4, ticks: 4, tickSize: 0, tickFormat: (level) => `${count(level)} ${unit.name}`},
  });
  if (entries.length) legend(figure, entries);
};
