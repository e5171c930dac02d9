import type { Second } from '../protocol.js';
import { byId, element, fill } from './dom.js';
import { duration, number } from './words.js';

const SVG = 'http://www.w3.org/2000/svg';
const HEIGHT = 100;
const BAR_WIDTH = 0.75;

/** Layers of bars, each drawn over the one before, by the class that colours them. */
type Layers = Readonly<Record<string, readonly number[]>>;

function bars(layers: Layers, seconds: number, description: string): SVGSVGElement {
  const svg = document.createElementNS(SVG, 'svg');
  svg.setAttribute('viewBox', `0 0 ${seconds} ${HEIGHT}`);
  svg.setAttribute('preserveAspectRatio', 'none');
  Object.assign(svg, { role: 'img', ariaLabel: description });
  const top = Math.max(...Object.values(layers).flat());
  for (const [className, values] of Object.entries(layers)) {
    const path = svg.appendChild(document.createElementNS(SVG, 'path'));
    const bar = (value: number, x: number) =>
      value > 0 ? `M${x} ${HEIGHT}v${-Math.max(3, (value / top) * HEIGHT)}h${BAR_WIDTH}V${HEIGHT}z` : '';
    path.setAttribute('class', className);
    path.setAttribute('d', values.map(bar).join(''));
  }
  return svg;
}

function plot(id: string, title: string, figures: string, layers: Layers, seconds: number): void {
  const caption = element('figcaption', '', element('b', '', title), element('span', 'faint', figures));
  fill(byId(id, HTMLElement), caption, bars(layers, seconds, `${title} over the last minute: ${figures}`));
}

const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);

export function drawPlots(traffic: readonly Second[]): void {
  const calls = traffic.map((second) => second.calls);
  const failed = traffic.map((second) => second.failed);
  const rate = `now ${number(calls.at(-1) ?? 0)} · peak ${number(Math.max(...calls))}`;
  plot('rate', 'Calls/s', rate, { solid: calls, failed }, traffic.length);

  const slowest = traffic.map((second) => second.slowestMs);
  const mean = traffic.map((second) => second.totalMs / (second.calls || 1));
  const overall = sum(traffic.map((second) => second.totalMs)) / sum(calls);
  const latency =
    sum(calls) > 0 ? `mean ${duration(overall)} · max ${duration(Math.max(...slowest))}` : 'no calls';
  plot('latency', 'Latency', latency, { pale: slowest, solid: mean }, traffic.length);
}
