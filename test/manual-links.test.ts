/** The links of the README and the manual lead somewhere. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { PROJECT_DIR } from '../scripts/system/paths.ts';

const PAGES = readdirSync(join(PROJECT_DIR, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

const readProse = (page: string) => readFileSync(join(PROJECT_DIR, page), 'utf8').replace(/```.*?```/gs, '');
const listLinks = (page: string) => [...readProse(page).matchAll(/\]\((?!https:)([^)]+)\)/g)].map(([, link]) => link);

/** As GitHub makes them from the headings. */
function listAnchors(page: string): string[] {
  const headings =
    readProse(page)
      .toLowerCase()
      .match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) => heading.replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

test.each(['README.md', ...PAGES])('the links of %s resolve', (page) => {
  const isBroken = (link: string) => {
    const [file, anchor] = link.split('#');
    const target = file === '' ? page : join(dirname(page), file);
    return !existsSync(join(PROJECT_DIR, target)) || (anchor !== undefined && !listAnchors(target).includes(anchor));
  };
  expect(listLinks(page).filter(isBroken)).toEqual([]);
});

test('the README lists every page', () => {
  expect(listLinks('README.md')).toEqual(expect.arrayContaining(PAGES));
});
