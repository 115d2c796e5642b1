// Draws each figure, and again whenever its width changes.
for (const figure of document.querySelectorAll('figure[data-chart]')) {
  const data = JSON.parse(figure.dataset.json);
  let drawnWidth = 0;
  const draw = () => {
    const width = figure.clientWidth;
    if (!width || width === drawnWidth) return;
    drawnWidth = width;
    figure.replaceChildren();
    charts[figure.dataset.chart](d3.select(figure), data, width);
  };
  // As listeners, one chart's failure does not stop the others.
  addEventListener('DOMContentLoaded', draw);
  addEventListener('resize', draw);
}
