/** The built package, as imported by separate programs. */
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PROJECT_DIR } from '../../scripts/system/paths.ts';
import { isPortFree } from '../../scripts/system/ports.ts';
import { startNode } from '../../scripts/testing/index.ts';
import { startCluster, useServer, waitUntil } from '../support/index.ts';
import { removeDir } from '../support/scope.ts';
import { compileSources, createLinkedProject, runNode } from '../support/typescript-project.ts';

const server = useServer();
const readProjectFile = (path: string) => readFileSync(join(PROJECT_DIR, path), 'utf8');

test.each([
  ['the SDK', ['README.md', 'docs/sdk.md']],
  ['the patterns', ['docs/patterns.md']],
])(
  'the examples of %s compile, and print what their comments say',
  async (_, pages) => {
    const { url } = await startCluster();
    const dir = createLinkedProject();
    const examples = [
      ...pages
        .map(readProjectFile)
        .join('')
        .matchAll(/```ts\n(.*?)```/gs),
    ].map(([, code]) => code.replace('redis://127.0.0.1:7001', url));
    expect(examples.length).toBeGreaterThan(5);
    await compileSources(dir, Object.fromEntries(examples.entries()));
    for (const [index, code] of examples.entries()) {
      const stdout = [...code.matchAll(/console\.log\(.*; \/\/ (.*\n)/g)].map(([, line]) => line).join('');
      expect(await runNode(dir, `${index}.mjs`)).toEqual({ code: 0, stdout, stderr: '' });
    }
  },
  120_000,
);

test('the declared types are exact', async () => {
  await compileSources(createLinkedProject(), { types: readProjectFile('test/fixtures/sdk-types.mts') });
});

test('require loads no server code and no library, and a closed client lets the process exit', async () => {
  const program = `
    const loaded = [];
    const inspector = new (require('node:inspector').Session)();
    inspector.connect();
    inspector.on('Debugger.scriptParsed', ({ params }) => params.url.startsWith('file:') && loaded.push(params.url));
    inspector.post('Debugger.enable');
    const { createClient } = require('slotkeep');
    createClient('${server.url}').close();
    const client = createClient('${server.url}', { timeoutMs: 600000 });
    client.blpop('q', 0).catch(() => {});
    client.subscribe('c').then(() => client.watch('k', (watching) => watching.get('k'))).then(() => client.close());
    console.log(JSON.stringify(loaded));`;
  const { code, stdout } = await runNode(createLinkedProject(), '--eval', program);
  // Of the platform, the protocol code needs only the file that accesses socket descriptors.
  const allowed =
    /\/dist\/(client\/|router\/core\/|router\/defaults\.js$|node\/protocol\/|node\/platform\/system\/socket-handles\.js$)/;
  const loadedUrls: string[] = JSON.parse(stdout);
  expect(loadedUrls).toContainEqual(expect.stringMatching(/\/router\/core\/index\.js$/));
  expect(loadedUrls.filter((url) => !allowed.test(url))).toEqual([]);
  expect(code).toBe(0);
});

test.each([
  ['ends', '', false],
  ['is killed', "process.kill(process.pid, 'SIGKILL')", true],
])('a node from startNode exits when its parent process %s', async (_, finalStatement, keepsDir) => {
  const program = `require('slotkeep/testing').startNode().then((node) => {
    console.log(JSON.stringify([node.port, node.dir]));
    ${finalStatement}
  })`;
  const [port, dir] = JSON.parse((await runNode(createLinkedProject(), '--eval', program)).stdout);
  await waitUntil(() => isPortFree(port));
  expect(existsSync(dir)).toBe(keepsDir);
  await removeDir(dir);
});

test('startNode rejects with the cause if the node cannot start', async () => {
  await expect(startNode({ args: ['--maxmemory', 'lots'] })).rejects.toThrow('maxmemory');
});
