/** Short requests of many clients that arrive in one event loop iteration are batched, with unchanged replies. */
import { expect, test } from 'vitest';
import { startServer } from '../../support/index.ts';

const KEY_COUNT = 30_000;

test('clients that send at the same moment each get their own replies, in order', async () => {
  const server = await startServer({ args: ['--enable-debug-command', 'yes', '--appendonly', 'no'] });
  const connect = (count: number) => Promise.all(Array.from({ length: count }, () => server.connect()));
  const [readers, [blocked, split, resettingClient, otherDatabaseClient, control]] = await Promise.all([
    connect(80),
    connect(5),
  ]);
  await otherDatabaseClient.call('SELECT', 1);
  for (const client of [control, otherDatabaseClient]) await client.call('DEBUG', 'POPULATE', KEY_COUNT);
  await otherDatabaseClient.call('SET', 'key:7', 'other');
  for (const client of [...readers, split, resettingClient]) await client.call('PING');
  const popped = blocked.call('BLPOP', 'list', 0);
  await expect.poll(() => control.call('INFO', 'clients')).toContain('blocked_clients:1');

  // While the server is stopped the requests accumulate, so it reads all of them in one iteration.
  await server.kill('SIGSTOP');
  const values = readers.map((client, index) => client.call('GET', `key:${index}`));
  const pipelinedValue = blocked.call('GET', 'key:5');
  const otherDatabaseValue = otherDatabaseClient.call('GET', 'key:7');
  split.write('*2\r\n$3\r\nGET\r\n$5\r\nke');
  await new Promise((resolve) => resettingClient.socket.write('SET farewell kept\r\n', resolve));
  resettingClient.socket.resetAndDestroy();
  await server.kill('SIGCONT');

  expect(await Promise.all(values)).toEqual(readers.map((_, index) => `value:${index}`));
  expect(await otherDatabaseValue).toBe('other');
  split.write('y:9\r\n');
  expect(await split.next()).toBe('$7\r\nvalue:9\r\n');
  await control.call('RPUSH', 'list', 'item');
  expect([await popped, await pipelinedValue]).toEqual([['list', 'item'], 'value:5']);
  await expect.poll(() => control.call('GET', 'farewell')).toBe('kept');
});
