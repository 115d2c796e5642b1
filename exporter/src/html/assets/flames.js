// The flame graph, with a choice of weights and a search.
charts.flames = (figure, views, width) => {
  const [ROW, MAX_ROWS, LEGIBLE_PIXELS] = [20, 36, 35];
  const HINT = 'Point at a function for its whole name and its share.';
  const [MPI, OTHER] = ['MPI', 'system and others'];
  const SYSTEM = /^$|^\[|^(ld-|libc\.|libc-|libdl|libgcc|libpthread|librexec|libstdc)/;
  const MODULE_COLOURS = ['#a3c4f3', '#a5dcc8', '#cdb8ee', '#e3dc9b'];
  const FOUND_COLOUR = '#f58ad4';

  const tree = ({functions, frames}) => {
    const nodes = [];
    for (const [callerPlace, index, value] of frames) {
      const [[name, module], caller] = [functions[index], nodes[callerPlace]];
      // All that MPI calls counts as MPI.
      const isMpi = caller?.owner === MPI || /^p?mpi_/i.test(name) && /mpi|rexec/.test(module);
      const owner = isMpi ? MPI : SYSTEM.test(module) ? OTHER : module;
      const node = {name, module, owner, value, children: []};
      caller?.children.push(node);
      nodes.push(node);
    }
    return nodes;
  };

  // The widest modules get colours of their own.
  const palette = (nodes) => {
    const widths = d3.rollup(nodes, (all) => d3.sum(all, (node) => node.value), (node) => node.owner);
    const modules = d3.sort(widths.keys(), (owner) => !/\.py$/.test(owner), (owner) => -widths.get(owner))
        .filter((owner) => owner !== MPI && owner !== OTHER && widths.get(owner) > 0.05 * nodes[0].value);
    const all = [...d3.zip(modules, MODULE_COLOURS), [MPI, '#f8c389'], [OTHER, '#d8dde5']];
    return new Map(all.filter(([owner]) => widths.has(owner)));
  };

  const controls = figure.append('div').classed('controls', true);
  const matches = controls.append('output').classed('hint', true);
  const search = controls.append('input').attr('type', 'search')
      .attr('placeholder', 'Find a function').attr('aria-label', 'Find a function');
  const deepen = controls.append('button').text('Full depth');
  const reset = controls.append('button').text('Reset zoom');
  const body = figure.append('div');

  chooser(controls, views, (view) => {
    const nodes = tree(view);
    const colours = palette(nodes);
    const amount = (value) =>
      `${view.is_time ? duration(value / 1e9) : bytes(value)}, ${percent(value / nodes[0].value)}`;
    const describe = ({name, module, value}) => `${name}${module && ` in ${module}`}: ${amount(value)}`;
    body.selectChildren().remove();
    legend(body, colours);
    const canvas = body.append('div').classed('flame', true);
    const cut = body.append('p').classed('absent', true).text('The stacks go on below. Press Full depth to see them.');
    const details = body.append('p').attr('class', 'flame-details hint').text(HINT);

    // Slivers run far deeper than anything legible, and would leave most of the picture blank.
    const fitHeight = (isFull) => {
      const frames = canvas.selectAll('.frame').data();
      const rows = (pixels) => 1 + d3.max(frames, (it) => (it.x1 - it.x0) * width >= pixels ? it.depth : 0);
      const usual = Math.min(rows(1), rows(LEGIBLE_PIXELS) + 1, MAX_ROWS);
      canvas.style('height', `${ROW * (isFull ? rows(1) : usual)}px`);
      cut.property('hidden', isFull || rows(LEGIBLE_PIXELS) <= usual);
      deepen.attr('aria-pressed', isFull).property('disabled', usual === rows(1));
    };
    const isFull = () => deepen.attr('aria-pressed') === 'true';

    const graph = flamegraph.default()
        .width(width).cellHeight(ROW).inverted(true).minFrameSize(1)
        .resetHeightOnZoom(true).transitionDuration(0)
        .sort((a, b) => b.data.value - a.data.value)
        .setColorMapper(({highlight, data}) => highlight ? FOUND_COLOUR : colours.get(data.owner) ?? colours.get(OTHER))
        .setLabelHandler((frame) => describe(frame.data))
        .setDetailsHandler((text) => details.text(text ?? HINT))
        // The library's own search takes a regular expression, which `operator[](` is not.
        .setSearchMatch((frame, text) => text && frame.data.name.toLowerCase().includes(text.toLowerCase()))
        .setSearchHandler((found) => {
          const all = new Set(found);
          const outermost = found.filter((frame) => !frame.ancestors().slice(1).some((it) => all.has(it)));
          const total = d3.sum(outermost, (frame) => frame.data.value);
          matches.text(search.property('value') && (found.length ? amount(total) : 'No match'));
        })
        .onClick((frame) => {
          reset.property('disabled', !frame.parent);
          fitHeight(isFull());
        });
    canvas.datum(nodes[0]).call(graph);
    fitHeight(isFull());
    const find = () => graph.search(search.property('value'));
    search.on('input', find);
    deepen.on('click', () => fitHeight(!isFull()));
    reset.property('disabled', true).on('click', () => graph.resetZoom());
    if (search.property('value')) find();
  });
};
