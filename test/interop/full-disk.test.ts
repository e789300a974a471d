import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { CLI_PATH } from '../../scripts/system/paths.ts';
import { RunningCommand } from '../support/cli.ts';
import { type TestClient, TestServer, waitUntil } from '../support/index.ts';
import { startOnSmallDisk } from '../support/small-disk.ts';

const MEBIBYTE = 1024 * 1024;
const FULL = '-MISCONF Errors writing to the AOF file: No space left on device\r\n';
const OK = '+OK\r\n';

function waitForWrites(client: TestClient): Promise<unknown> {
  return waitUntil(async () => (await client.send('SET', 'recovered', 1)) === OK);
}

test('every write of a burst gets a reply, and the node restarts on the full disk and recovers', async () => {
  const { server, fill, removeFiller } = await startOnSmallDisk();
  fill(12 * MEBIBYTE);
  const clients = await Promise.all(Array.from({ length: 8 }, () => server.connect()));
  const value = 'x'.repeat(MEBIBYTE / 2);
  const replies = await Promise.all(
    Array.from({ length: 80 }, (_, key) => clients[key % clients.length].send('SET', key, value)),
  );
  expect(new Set(replies)).toEqual(new Set([OK, FULL]));
  const keyCount = replies.filter((reply) => reply === OK).length;
  expect(await clients[0].call('DBSIZE')).toBe(keyCount);

  await server.kill();
  await server.restart();
  const client = await server.connect();
  expect(await client.call('DBSIZE')).toBe(keyCount);
  removeFiller();
  await waitForWrites(client);
});

test('when another program fills the disk, space is released for small files and writes are rejected', async () => {
  const { server, fill, removeFiller, getFreeBytes } = await startOnSmallDisk();
  const client = await server.connect();
  await client.send('SET', 'k', 'old');
  fill();
  expect([OK, FULL]).toContain(await client.send('SET', 'other', 'x'.repeat(MEBIBYTE)));
  await waitUntil(async () => (await client.send('SET', 'other', 1)) === FULL);
  expect(await client.call('GET', 'k')).toBe('old');
  await waitUntil(() => getFreeBytes() > MEBIBYTE / 4);
  removeFiller();
  await waitForWrites(client);
});

test('a write that is larger than the reservation does not hang', async () => {
  const { server, fill, removeFiller } = await startOnSmallDisk();
  const [reader, writer] = [await server.connect(), await server.connect()];
  await reader.send('SET', 'k', 'old');
  // The free-space check applies only to the first write of a script.
  fill(8 * MEBIBYTE);
  const script = "redis.call('SET', 'large', 1) redis.call('SET', 'large', string.rep('x', 14000000))";
  await expect(writer.send('EVAL', script, 0)).rejects.toThrow(/closed/i);
  expect(await reader.send('SET', 'k', 'new')).toBe(FULL);
  expect(await reader.call('GET', 'k')).toBe('old');
  removeFiller();
  await waitForWrites(reader);
  expect(await reader.call('STRLEN', 'large')).toBe(14_000_000);
});

test.each(['SAVE', 'SYNC'])('a %s whose file does not fit fails, and writes continue', async (command) => {
  const { server, fill } = await startOnSmallDisk(['--save', '']);
  const client = await server.connect();
  for (let key = 0; key < 12; key++) await client.send('SET', key, randomBytes(MEBIBYTE).toString('latin1'));
  fill(11 * MEBIBYTE);
  (await server.connect()).write(`${command}\r\n`);
  await waitUntil(() => /ENOSPC: \d+ bytes are free on the disk, and \d+ are reserved/.test(server.log));
  expect(await client.send('SET', 'after', 1)).toBe(OK);
});

test('a node in another network namespace cannot open a directory that is in use', async () => {
  const { dir } = await new TestServer({}).start();
  const isolated = ['unshare', '--map-root-user', '--net', 'setpriv', '--pdeathsig', 'KILL'];
  const second = new RunningCommand([...isolated, process.execPath, CLI_PATH, 'server', '--dir', dir]);
  expect(await second.finished).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^The data directory .* is in use/),
  });
});
