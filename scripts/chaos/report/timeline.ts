/** Draws a run as one SVG image: throughput, latency, roles and faults on a shared time axis. */
import type { Role } from '../harness/node.ts';
import { html, type Markup } from './markup.ts';
import { formatSeconds, type Run, type Step } from './run.ts';

const [LEFT, RIGHT, WIDTH] = [64, 984, 1000];
const [CHART_HEIGHT, TITLE_HEIGHT, ROW_HEIGHT] = [90, 34, 18];
const LETTER_WIDTH = 6.4;
/** With more faults than this the labels do not fit, and appear only as tooltips. */
const MAX_NAMED_FAULTS = 24;
const LATENCY_DECADES = ['1 ms', '10 ms', '100 ms', '1 s', '10 s'];
const ROLES: Role[] = ['primary', 'replica', 'syncing', 'waiting', 'frozen', 'down'];
const TICKS_S = [1, 2, 5, 10, 30, 60, 300, 900, 3600, 21_600];

const round = (value: number) => Math.round(value * 10) / 10;

/** Appends panels from top to bottom. `y` is the bottom of the last one. */
class Timeline {
  readonly parts: Markup[] = [];
  y = 0;
  private readonly run: Run;

  constructor(run: Run) {
    this.run = run;
  }

  drawThroughput(): void {
    const { steps, stepMs } = this.run;
    const maxCount = steps.reduce((count, step) => Math.max(count, step.doneCount + step.otherCount), 1);
    this.drawTitle('Calls a second', [
      ['done', 'done'],
      ['other', 'failed or unknown'],
    ]);
    const baselineY = (this.y += CHART_HEIGHT);
    for (const [index, { doneCount, otherCount }] of steps.entries()) {
      const [doneHeight, otherHeight] = [doneCount, otherCount].map((count) => (count / maxCount) * CHART_HEIGHT);
      const [fromMs, toMs] = [index * stepMs, (index + 1) * stepMs];
      const tooltip = `${formatSeconds(fromMs)}: ${doneCount} done, ${otherCount} not`;
      this.drawBox('done', fromMs, toMs, baselineY - doneHeight, doneHeight, tooltip);
      if (otherHeight > 0)
        this.drawBox(
          'other',
          fromMs,
          toMs,
          baselineY - doneHeight - Math.max(otherHeight, 2),
          Math.max(otherHeight, 2),
          tooltip,
        );
    }
    this.drawGridLine(baselineY, '0');
    this.drawGridLine(baselineY - CHART_HEIGHT, String(Math.round((maxCount * 1000) / stepMs)));
  }

  drawLatency(): void {
    const { steps, stepMs } = this.run;
    this.drawTitle('Latency', [
      ['median', 'median'],
      ['slowest', 'slowest'],
    ]);
    const baselineY = (this.y += CHART_HEIGHT);
    const toY = (timeMs: number) =>
      round(baselineY - Math.min(1, Math.max(0, (Math.log10(timeMs) + 0.5) / 5)) * CHART_HEIGHT);
    for (const [decade, label] of LATENCY_DECADES.entries()) this.drawGridLine(toY(10 ** decade), label);
    const buildPath = (getTimeMs: (step: Step) => number | undefined) =>
      steps.map((step, index) => {
        const timeMs = getTimeMs(step);
        if (timeMs === undefined) return '';
        return `${steps[index - 1]?.doneCount ? 'L' : 'M'}${this.toX((index + 0.5) * stepMs)} ${toY(timeMs)}h0`;
      });
    this.parts.push(html`<path class="slowest" d="${buildPath((step) => step.slowestMs)}"/>`);
    this.parts.push(html`<path class="median" d="${buildPath((step) => step.medianMs)}"/>`);
  }

  drawRoles(): void {
    this.drawTitle(
      'Roles',
      ROLES.map((role) => [role, role]),
    );
    for (const { node, changes } of this.run.roles) {
      this.drawText(LEFT - 6, this.y + 12, node, 'end');
      for (const [index, { atMs, role }] of changes.entries()) {
        const toMs = changes[index + 1]?.atMs ?? this.run.durationMs;
        this.drawBox(
          role,
          index === 0 ? 0 : atMs,
          toMs,
          this.y,
          ROW_HEIGHT - 3,
          `${node}: ${role} from ${formatSeconds(atMs)}`,
        );
      }
      this.y += ROW_HEIGHT;
    }
  }

  drawFaults(): void {
    const { faults, durationMs } = this.run;
    const showsLabels = faults.length <= MAX_NAMED_FAULTS;
    const rowEndsMs: number[] = [];
    this.drawTitle('Faults', []);
    for (const { text, fromMs, toMs = durationMs } of faults) {
      const freeRow = showsLabels ? -1 : rowEndsMs.findIndex((endMs) => endMs < fromMs);
      const row = freeRow < 0 ? rowEndsMs.length : freeRow;
      const y = this.y + row * ROW_HEIGHT;
      rowEndsMs[row] = toMs;
      this.drawBox(
        'fault',
        fromMs,
        toMs,
        y,
        ROW_HEIGHT - 3,
        `${text}, ${formatSeconds(fromMs)} to ${formatSeconds(toMs)}`,
      );
      if (showsLabels) this.drawText(Math.min(this.toX(fromMs) + 5, RIGHT - text.length * LETTER_WIDTH), y + 12, text);
    }
    this.y += rowEndsMs.length * ROW_HEIGHT;
  }

  drawAxis(): void {
    const totalS = this.run.durationMs / 1000;
    const tickS = TICKS_S.find((size) => totalS / size <= 12) ?? totalS;
    for (let atS = 0; atS <= totalS; atS += tickS) {
      const x = this.toX(atS * 1000);
      this.parts.unshift(html`<line x1="${x}" x2="${x}" y1="${TITLE_HEIGHT}" y2="${this.y + 4}"/>`);
      this.drawText(x, this.y + 17, `${atS} s`, 'middle');
    }
    this.y += 24;
  }

  private toX(atMs: number): number {
    return round(LEFT + Math.min(1, atMs / this.run.durationMs) * (RIGHT - LEFT));
  }

  private drawTitle(title: string, legend: [style: string, label: string][]): void {
    const y = (this.y += TITLE_HEIGHT) - 9;
    this.parts.push(html`<text class="title" x="${LEFT}" y="${y}">${title}</text>`);
    for (const [index, [style, label]] of legend.entries()) {
      const x = LEFT + 130 + index * 84;
      this.parts.push(html`<rect class="${style}" x="${x}" y="${y - 9}" width="10" height="10"/>`);
      this.drawText(x + 14, y, label);
    }
  }

  private drawGridLine(y: number, label: string): void {
    this.parts.unshift(html`<line x1="${LEFT}" x2="${RIGHT}" y1="${y}" y2="${y}"/>`);
    this.drawText(LEFT - 6, y + 4, label, 'end');
  }

  private drawText(x: number, y: number, text: string, anchor = 'start'): void {
    this.parts.push(html`<text x="${round(x)}" y="${round(y)}" text-anchor="${anchor}">${text}</text>`);
  }

  private drawBox(style: string, fromMs: number, toMs: number, y: number, height: number, tooltip: string): void {
    const width = round(Math.max(2, this.toX(toMs) - this.toX(fromMs)));
    this.parts.push(
      html`<rect class="${style}" x="${this.toX(fromMs)}" y="${round(y)}" width="${width}" height="${round(height)}"><title>${tooltip}</title></rect>`,
    );
  }
}

export function drawTimeline(run: Run): Markup {
  const timeline = new Timeline(run);
  timeline.drawThroughput();
  timeline.drawLatency();
  timeline.drawRoles();
  timeline.drawFaults();
  timeline.drawAxis();
  return html`<svg viewBox="0 0 ${WIDTH} ${timeline.y}" role="img" aria-label="Timeline of ${run.scenario}">${timeline.parts}</svg>`;
}
