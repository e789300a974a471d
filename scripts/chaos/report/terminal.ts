/** The report on a terminal: progress on standard error, and the result on standard output. */
import { escapeControlCharacters } from '../../terminal/escape.ts';
import { formatTable } from '../../terminal/table.ts';
import { buildSummaryRows, describeStall, formatConclusion, formatSeconds, type Report, type Run } from './run.ts';

const REDRAW_MS = 250;
const SHOWN_FINDINGS = 6;
const CLEAR_LINE = '\r\x1b[K';

/** The status line of a run. On a terminal it is redrawn in place. */
export class Progress {
  describe = () => 'starting the cluster';
  private readonly title: string;
  private readonly startedAtMs = performance.now();
  private readonly timer = process.stderr.isTTY ? setInterval(() => this.draw(), REDRAW_MS) : undefined;

  constructor(title: string) {
    this.title = title;
  }

  finish({ verdict }: Run): void {
    clearInterval(this.timer);
    process.stderr.write(`${this.timer ? CLEAR_LINE : ''}${this.formatLine(verdict)}\n`);
  }

  private draw(): void {
    process.stderr.write(CLEAR_LINE + this.formatLine(this.describe()).slice(0, process.stderr.columns - 1));
  }

  private formatLine(status: string): string {
    return escapeControlCharacters(
      `${this.title}, ${formatSeconds(performance.now() - this.startedAtMs, 0)}: ${status}`,
    );
  }
}

function describeProblems(run: Run): string[] {
  const { scenario, seed, findings, error } = run;
  const texts = findings.slice(0, SHOWN_FINDINGS).map(({ kind, count, message }) => `${count} ${kind}: ${message}`);
  if (findings.length > SHOWN_FINDINGS)
    texts.push(`and ${findings.length - SHOWN_FINDINGS} more, which --report shows`);
  texts.push(...[error, describeStall(run)].filter((text) => text !== undefined));
  const lines = texts.flatMap((text) => text.split('\n')).map((line) => `  ${line}`);
  return lines.length > 0 ? ['', `${scenario}, seed ${seed}:`, ...lines].map(escapeControlCharacters) : [];
}

export function formatReport({ runs }: Report): string {
  const table = formatTable(buildSummaryRows(runs).map((row) => row.map(escapeControlCharacters)));
  return ['', table, ...runs.flatMap(describeProblems), '', formatConclusion(runs)].join('\n');
}
