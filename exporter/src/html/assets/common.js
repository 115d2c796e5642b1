// What all charts share. Names from the program reach the page only as text nodes.
'use strict';

// By a figure's `data-chart`: a function of the figure, as a selection, its data and its width.
const charts = {};

const PLOT_STYLE = {fontFamily: 'inherit', fontSize: '12px', overflow: 'visible'};

const count = d3.format(',');
const percent = d3.format('.1%');

function duration(seconds) {
  if (seconds === 0) return '0 s';
  const [factor, unit] = seconds >= 0.9995 ? [1, 's'] : seconds >= 0.0009995 ? [1e3, 'ms'] : [1e6, 'µs'];
  return `${d3.format(',.3~r')(seconds * factor)} ${unit}`;
}

function byteUnit(size) {
  const power = Math.min(6, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return {factor: 1024 ** power, name: ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'][power]};
}

function bytes(size) {
  const {factor, name} = byteUnit(size);
  return `${(size / factor).toFixed(factor > 1 ? 1 : 0)} ${name}`;
}

function nameRanks(first, last) {
  return first === last ? `rank ${first}` : `ranks ${first}-${last}`;
}

// Whole numbers below `end`, in steps of a power of two, as nodes and sockets come in those.
function rankTicks(end, pixels) {
  return d3.range(0, end, 2 ** Math.max(0, Math.ceil(Math.log2(end * 50 / pixels))));
}

function plot(parent, options) {
  parent.append(() => Plot.plot({style: PLOT_STYLE, ...options}));
}

// `entries` are pairs of a name and a colour.
function legend(parent, entries) {
  const items = parent.append('ul').classed('legend', true).selectAll().data(entries).join('li');
  items.append('i').style('background', ([, colour]) => colour);
  items.append('span').text(([name]) => name);
}

// Buttons of which one is pressed. `show` gets its option, beginning with the first.
function chooser(controls, options, show) {
  const buttons = controls.selectAll().data(options.length > 1 ? options : []).enter()
      .insert('button', 'output').text((option) => option.label);
  const choose = (chosen) => {
    buttons.attr('aria-pressed', (option) => option === chosen);
    show(chosen);
  };
  buttons.on('click', (_, option) => choose(option));
  choose(options[0]);
}
