/** `slotkeep chaos` on real Valkey, and its page in a real browser. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import type { Call } from '../../scripts/chaos/check/history.ts';
import { renderPage } from '../../scripts/chaos/report/page.ts';
import { type Run, summarizeCalls } from '../../scripts/chaos/report/run.ts';
import { runCli } from '../support/cli.ts';
import { createTestDir } from '../support/scope.ts';

/** Debian's package `chromium` installs it. */
const CHROMIUM = process.env.CHROMIUM_BIN ?? '/usr/bin/chromium';

async function openPage(path: string) {
  const browser = await chromium.launch({ executablePath: CHROMIUM });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ offline: true });
  const requests: string[] = [];
  const consoleMessages: string[] = [];
  page.on('request', (request) => requests.push(request.url()));
  page.on('console', (message) => consoleMessages.push(message.text()));
  await page.goto(pathToFileURL(path).href);
  expect({ requests, complaints: consoleMessages }).toEqual({ requests: [page.url()], complaints: [] });
  return page;
}

test('Valkey loses writes in a partition, and the page shows which', { timeout: 180_000 }, async () => {
  const dir = createTestDir();
  const server = 'valkey-server --cluster-node-timeout 2000';
  const { code, stdout } = await runCli(['chaos', 'partition', '--seed', '1', '--server', server, '--report', dir]);
  expect([code, stdout]).toEqual([1, expect.stringMatching(/Acknowledged writes lost: [1-9]/)]);

  const page = await openPage(join(dir, 'report.html'));
  expect(await page.locator('h2').innerText()).toBe('partition, seed 1: broken');
  expect(await page.locator('svg .title').allTextContents()).toEqual(['Calls a second', 'Latency', 'Roles', 'Faults']);
  for (const drawn of ['rect.done:has(title)', 'path.median', 'rect.primary:has(title)', 'rect.fault']) {
    expect((await page.locator(drawn).first().boundingBox())?.width, drawn).toBeGreaterThan(1);
  }
  const evidence = page.locator('h3:has-text("list is missing") + .table tr').nth(1);
  expect(await evidence.innerText()).toMatch(/append\t\{\w\}:list\tv\d+\tdone/);
});

test('keys, values and names are escaped', async () => {
  const withMarkup = (label: string) => `${label}"'></title></svg><i class=intruder>&amp;`;
  const call: Call = {
    via: withMarkup('via'),
    key: withMarkup('key'),
    op: withMarkup('op'),
    argument: withMarkup('argument'),
    result: withMarkup('result'),
    outcome: 'done',
    startedAtMs: 0,
    endedAtMs: 1,
  };
  const run: Run = {
    ...summarizeCalls([call], 1000),
    scenario: withMarkup('scenario'),
    description: withMarkup('description'),
    seed: 1,
    longestStallMs: 0,
    verdict: 'broken',
    error: withMarkup('error'),
    findings: [{ kind: 'lost', count: 1, message: withMarkup('message'), calls: [call] }],
    faults: [{ text: withMarkup('fault'), fromMs: 0 }],
    roles: [{ node: withMarkup('node'), changes: [{ atMs: 0, role: 'primary' }] }],
  };
  const path = join(createTestDir(), 'report.html');
  writeFileSync(path, renderPage({ server: withMarkup('server'), proxy: withMarkup('proxy'), runs: [run] }));

  const page = await openPage(path);
  expect(await page.locator('.intruder').count()).toBe(0);
  const shown = await page.locator('body').textContent();
  const labels = 'via key op argument result scenario description error message fault node server proxy'.split(' ');
  expect(labels.filter((label) => !shown?.includes(withMarkup(label)))).toEqual([]);
  expect(await page.locator('svg').getAttribute('aria-label')).toBe(`Timeline of ${withMarkup('scenario')}`);
});
