/** Draws the ratios of a run as one SVG image: one line per row or family, with one dot per case. */
import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { html, type Markup } from '../chaos/report/markup.ts';
import { UserError } from '../terminal/user-error.ts';

const runSchema = z.object({
  rows: z.array(
    z.object({ name: z.string(), cases: z.array(z.object({ name: z.string(), ratio: z.number().optional() })) }),
  ),
});
type Rows = z.infer<typeof runSchema>['rows'];

interface Dot {
  name: string;
  ratio: number;
}

const [LEFT, RIGHT, WIDTH] = [170, 620, 940];
const [TOP, LINE_HEIGHT] = [56, 20];
/** Mid-tone colors that are visible on both light and dark pages, since an SVG image cannot detect its page's theme. */
const [TEXT_COLOR, BETTER_COLOR, WORSE_COLOR] = ['#777f89', '#2f81f7', '#d96400'];

/** The row `commands` has too many cases for one line, so it has one for each family. */
function groupDots(rows: Rows): Map<string, Dot[]> {
  const lines = new Map<string, Dot[]>();
  for (const row of rows) {
    for (const { name, ratio } of row.cases) {
      if (ratio === undefined || ratio <= 0) continue;
      const family = row.name === 'commands' ? /^(.*?): (.*)$/.exec(name) : null;
      const label = family ? `${row.name}: ${family[1]}` : row.name;
      lines.getOrInsert(label, []).push({ name: family?.[2] ?? name, ratio });
    }
  }
  return lines;
}

function drawLine(label: string, dots: Dot[], y: number, toX: (ratio: number) => number): Markup {
  const lowest = dots.reduce((lowestSoFar, dot) => (dot.ratio < lowestSoFar.ratio ? dot : lowestSoFar));
  const describeDot = ({ name, ratio }: Dot) => `${ratio.toFixed(2)}x ${name}`;
  const circles = dots.map(
    (dot) =>
      html`<circle cx="${toX(dot.ratio)}" cy="${y}" r="4" fill="${dot.ratio < 1 ? WORSE_COLOR : BETTER_COLOR}" fill-opacity=".75"><title>${describeDot(dot)}</title></circle>`,
  );
  return html`<text x="${LEFT - 12}" y="${y + 4}" text-anchor="end">${label}</text>
<path d="M${LEFT} ${y}H${RIGHT}" stroke="${TEXT_COLOR}" stroke-opacity=".15"/>${circles}
<text x="${RIGHT + 16}" y="${y + 4}" fill="${lowest.ratio < 1 ? WORSE_COLOR : TEXT_COLOR}">${describeDot(lowest)}</text>
`;
}

export function drawChart(rows: Rows): string {
  const lines = [...groupDots(rows)];
  if (lines.length === 0)
    throw new UserError('There is no ratio to draw. Measure Slotkeep and at least one reference server.');
  const powers = lines.flatMap(([, dots]) => dots.map(({ ratio }) => Math.log2(ratio)));
  const [minPower, maxPower] = [Math.floor(Math.min(-1, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const toX = (ratio: number) =>
    Math.round(LEFT + ((Math.log2(ratio) - minPower) / (maxPower - minPower)) * (RIGHT - LEFT));
  const height = TOP + lines.length * LINE_HEIGHT;
  const ticks = Array.from({ length: maxPower - minPower + 1 }, (_, index) => {
    const power = minPower + index;
    const x = toX(2 ** power);
    return html`<path d="M${x} ${TOP - 12}V${height - 8}" stroke="${TEXT_COLOR}" stroke-opacity="${power === 0 ? 1 : 0.25}"/>
<text x="${x}" y="${TOP - 18}" text-anchor="middle">${power < 0 ? `1/${2 ** -power}` : `${2 ** power}x`}</text>
`;
  });
  return html`<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img" font-family="sans-serif" font-size="12" fill="${TEXT_COLOR}">
<title>Slotkeep beside the best reference server</title>
<text x="${LEFT}" y="16" font-weight="bold">A dot for each case. Right of 1x, Slotkeep beats the best reference server</text>
<text x="${RIGHT + 16}" y="${TOP - 18}" font-weight="bold">Lowest case</text>
${ticks}${lines.map(([label, dots], index) => drawLine(label, dots, TOP + index * LINE_HEIGHT, toX))}</svg>`.source;
}

export function readRows(file: string): Rows {
  try {
    return runSchema.parse(JSON.parse(readFileSync(file, 'utf8'))).rows;
  } catch (error) {
    const cause = error instanceof z.ZodError ? 'It has no rows of cases.' : (error as Error).message;
    throw new UserError(`${file} is not the output of slotkeep bench --json. ${cause}`);
  }
}
