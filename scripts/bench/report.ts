/** Formats a row's results as a text table. */
import { formatTable } from '../terminal/table.ts';
import type { CaseResult } from './compare.ts';

export interface RowResult {
  name: string;
  title: string;
  unit: string;
  cases: CaseResult[];
  mean?: { ratio: number; target: number; isMet: boolean };
}

function formatNumber(value: number | undefined): string {
  if (value === undefined) return '';
  return value.toLocaleString('en-US', value >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

const formatRatio = (ratio: number | undefined) => (ratio === undefined ? '' : `${ratio.toFixed(2)}x`);
const formatTargetStatus = (targetText: string, isMet: boolean | undefined) =>
  isMet === undefined ? targetText : `${targetText}: ${isMet ? 'met' : 'MISSED'}`;

export function formatRow({ name, title, unit, cases, mean }: RowResult): string {
  const headings = [...new Set(cases.flatMap(({ servers }) => Object.keys(servers[0].details)))];
  const lines = cases.flatMap(({ name: caseName, servers, ratio, target, isMet }) =>
    servers.map(({ server, median, rounds, details }, index) => {
      const rangeText = `${formatNumber(Math.min(...rounds))} to ${formatNumber(Math.max(...rounds))}`;
      const figures = [
        formatNumber(median),
        rangeText,
        ...headings.map((heading) => (heading in details ? formatNumber(details[heading]) : '')),
      ];
      const targetText = 'ratio' in target ? `${target.ratio}x` : `${formatNumber(target.atMost)} ${unit}`;
      const targetCells =
        server === 'slotkeep' ? [formatRatio(ratio), formatTargetStatus(targetText, isMet)] : ['', ''];
      return [index === 0 ? caseName : '', server, ...figures, ...targetCells];
    }),
  );
  const table = formatTable([['', 'server', unit, 'range', ...headings, 'ratio', 'target'], ...lines]);
  const footer =
    mean &&
    `  Geometric mean ${formatRatio(mean.ratio)}, target ${formatTargetStatus(`${mean.target}x`, mean.isMet)}\n`;
  return `${name}: ${title}\n${table}\n${footer ?? ''}`;
}
