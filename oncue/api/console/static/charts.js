// Line charts, by uPlot, in the colours of the current theme.

import { h } from "./dom.js";

function colour(name) {
  const probe = document.body.appendChild(h("span"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** `lines` holds a label, a colour's name and the values of each. The chart follows the width of its place. */
export function chart(title, xLabel, xs, lines, format = String) {
  const place = h(".plot");
  const axis = { stroke: colour("muted"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false }, font: "12px system-ui" };
  const options = {
    width: 300,
    height: 170,
    scales: { x: { time: false } },
    cursor: { drag: { x: false } },
    axes: [{ ...axis, size: 28, values: (_, ticks) => ticks.map((tick) => format(tick)) }, { ...axis, size: 46 }],
    series: [{ label: xLabel, value: (_, x) => (x == null ? "" : format(x)) }, ...lines.map(([label, tone]) => ({ label, stroke: colour(tone), width: 2, value: (_, y) => y ?? "" }))],
  };
  const plot = new uPlot(options, [xs, ...lines.map(([, , values]) => values)], place);
  const observer = new ResizeObserver(() => {
    if (place.isConnected) plot.setSize({ width: place.clientWidth, height: options.height });
    else observer.disconnect(), plot.destroy();
  });
  observer.observe(place);
  return h("figure", {}, h("figcaption", {}, title), place);
}
