/** Installs the package as a user would. It needs git and the npm registry. */
import { cpSync, readdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { PROJECT_DIR } from '../../scripts/system/paths.ts';
import { RunningCommand } from '../support/cli.ts';
import { createTestDir, reservePort } from '../support/index.ts';
import { compileSources, runNode } from '../support/typescript-project.ts';

async function run(dir: string, ...command: string[]): Promise<string> {
  const { code, stdout, stderr } = await new RunningCommand(command, dir).finished;
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

async function packTarball(): Promise<string> {
  const dir = createTestDir();
  return join(dir, await run(PROJECT_DIR, 'npm', 'pack', '--silent', '--pack-destination', dir));
}

/** Creates a git repository of the working tree, including uncommitted files. */
async function createGitRepository(): Promise<string> {
  const dir = createTestDir();
  const filter = (path: string) => !['.git', '.peers', 'node_modules', 'dist'].includes(basename(path));
  cpSync(PROJECT_DIR, dir, { recursive: true, filter });
  await run(dir, 'git', 'init', '--quiet');
  await run(dir, 'git', 'add', '.');
  await run(dir, 'git', '-c', 'user.name=test', '-c', 'user.email=', 'commit', '--quiet', '--message', 'Snapshot');
  return `git+file://${dir}`;
}

const buildProgram = (port: number) => `
import { createClient } from 'slotkeep';
import { startNode } from 'slotkeep/testing';

await using node = await startNode();
for (const url of ['redis://127.0.0.1:${port}', node.url]) {
  await using client = createClient(url);
  const count: number = await client.incr('count');
  // @ts-expect-error A missing key gives null.
  const value: string = await client.get('count');
  console.log(await client.connect(), count, value, await client.eval('return 1 + 1'));
}`;

test.each([
  ['its tarball, without optional addons', packTarball, ['--omit=optional']],
  ['a git URL', createGitRepository, []],
])(
  'installed from %s, the package runs a cluster and type-checks a program',
  { timeout: 600_000 },
  async (_, source, flags) => {
    const dir = createTestDir();
    writeFileSync(join(dir, 'package.json'), '{}');
    await run(dir, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...flags, await source());

    const installedNames = readdirSync(join(dir, 'node_modules', 'slotkeep')).filter((name) => name !== 'node_modules');
    expect(installedNames.sort()).toEqual([
      'CHANGELOG.md',
      'CONTRIBUTING.md',
      'README.md',
      'dist',
      'docs',
      'package.json',
    ]);

    const port = await reservePort(7);
    writeFileSync(join(dir, 'cluster.yml'), `base-port: ${port}\nrouter-port: ${port + 6}\n`);
    const up = new RunningCommand(['npx', '--no', 'slotkeep', 'up'], dir);
    try {
      await up.waitForOutput('The cluster is ready');
      await compileSources(dir, { main: buildProgram(port) });
      expect(await runNode(dir, 'main.mjs')).toEqual({ code: 0, stdout: 'cluster 1 1 2\nnode 1 1 2\n', stderr: '' });
    } finally {
      up.pressCtrlC();
      await up.finished;
    }
  },
);
