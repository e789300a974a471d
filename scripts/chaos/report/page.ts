/** The report as one self-contained HTML page, without scripts or external resources. */
import type { Call, Finding } from '../check/history.ts';
import { html, Markup } from './markup.ts';
import { buildSummaryRows, describeStall, formatConclusion, formatSeconds, type Report, type Run } from './run.ts';
import { drawTimeline } from './timeline.ts';

const STYLE = new Markup(`
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1000px; margin: 2em auto; padding: 0 1em }
section { margin-top: 2.5em }
h2, h3, p { margin: .4em 0 }
h3, pre { font-size: 1em; white-space: pre-wrap; overflow-wrap: anywhere }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .6em 0 1.2em }
th, td { padding: .2em 1.2em .2em 0; text-align: left; border-bottom: 1px solid #e3e7ec }
.held { color: #17753c } .broken, .error { color: #c0262d }
svg text { font-size: 12px; fill: #39434f; pointer-events: none } svg .title { font-weight: 600 }
svg line { stroke: #e8ebef } svg rect { shape-rendering: crispEdges }
.done { fill: #7aa9dc } .other { fill: #c0262d } .fault { fill: #f6c3bd }
.median { fill: #1f5fa8; stroke: #1f5fa8 } .slowest { fill: #e08a1e; stroke: #e08a1e }
path.median, path.slowest { fill: none; stroke-width: 1.5; stroke-linecap: round; stroke-linejoin: round }
.primary { fill: #1f5fa8 } .replica { fill: #b5d1ee } .syncing { fill: #f0cf5a }
.waiting { fill: #e0701e } .frozen { fill: #9a77c7 } .down { fill: #30353c }
`);

function renderTable(header: string[], rows: (string | Markup)[][]): Markup {
  const body = rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`);
  return html`<div class="table"><table><tr>${header.map((cell) => html`<th>${cell}</th>`)}</tr>${body}</table></div>`;
}

function toCallRow({ startedAtMs, endedAtMs, via, op, key, argument = '', outcome, result }: Call): string[] {
  return [formatSeconds(startedAtMs, 3), formatSeconds(endedAtMs, 3), via, op, key, argument, outcome, String(result)];
}

function renderFinding({ kind, count, message, calls }: Finding): Markup {
  const header = ['started', 'ended', 'via', 'call', 'key', 'argument', 'outcome', 'result'];
  return html`<h3><span class="broken">${count} ${kind}:</span> ${message}</h3>${calls.length > 0 ? renderTable(header, calls.map(toCallRow)) : ''}`;
}

function renderRun(run: Run, index: number): Markup {
  return html`<section id="run-${index}">
<h2>${run.scenario}, seed ${run.seed}: <span class="${run.verdict}">${run.verdict}</span></h2>
<p>${run.description} ${describeStall(run) ?? ''}</p>
${run.error === undefined ? '' : html`<pre class="error">${run.error}</pre>`}
${run.steps.length > 0 ? drawTimeline(run) : ''}
${run.findings.map(renderFinding)}
</section>`;
}

export function renderPage({ server, proxy, runs }: Report): string {
  const [header, ...rows] = buildSummaryRows(runs);
  const linkedRows = rows.map(([scenario, ...cells], index) => [
    html`<a href="#run-${index}">${scenario}</a>`,
    ...cells.slice(0, -1),
    html`<b class="${runs[index].verdict}">${runs[index].verdict}</b>`,
  ]);
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>Chaos report: ${server}</title>
<style>${STYLE}</style>
<h1>Chaos report</h1>
<p><b>${formatConclusion(runs)}</b></p>
<p>Server: <code>${server}</code>. Proxy: ${proxy}.</p>
${renderTable(header, linkedRows)}
${runs.map(renderRun)}
</html>
`.source;
}
