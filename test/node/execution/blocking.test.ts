/** Clients that block on keys. */
import { expect, test } from 'vitest';
import { AdmissionResult, GuardRank } from '../../../node/execution/admission.ts';
import { Client } from '../../../node/execution/client.ts';
import { Args } from '../../../node/protocol/args.ts';
import { openNode } from '../../support/in-process-node.ts';
import { useServer, waitUntil } from '../../support/index.ts';
import { readInfoNumber } from '../../support/info.ts';
import { suiteScope } from '../../support/scope.ts';

const server = useServer({ args: ['--appendonly', 'no'] });
const send = (line: string) => server.client.send(...line.split(' '));
const readBlockedCount = () => readInfoNumber(server.client, 'blocked_clients');

async function startBlockedClient(line: string) {
  const client = await server.connect();
  const id = await client.call<number>('CLIENT', 'ID');
  client.write(`${line}\r\n`);
  await waitUntil(async () => / flags=b /.test(await send(`CLIENT LIST ID ${id}`)));
  return { client, id };
}

test('blocked clients are served in arrival order, and count as one call each', async () => {
  await send('CONFIG RESETSTAT');
  const waiting = [
    await startBlockedClient('BLPOP q q 0'),
    await startBlockedClient('BLPOP other q 0'),
    await startBlockedClient('BLPOP q 0'),
  ];
  expect(await readInfoNumber(server.client, 'total_blocking_keys')).toBe(2);
  await send('RPUSH q a b');
  expect(await waiting[0].client.next()).toBe('*2\r\n$1\r\nq\r\n$1\r\na\r\n');
  expect(await waiting[1].client.next()).toBe('*2\r\n$1\r\nq\r\n$1\r\nb\r\n');
  expect(await readBlockedCount()).toBe(1);
  expect(await send('INFO commandstats')).toContain('cmdstat_blpop:calls=2,');
});

test.each([
  [['RPUSH other x', 'RENAME other q']],
  [['SELECT 1', 'RPUSH q x', 'MOVE q 0']],
  [['SELECT 1', 'RPUSH q x', 'SWAPDB 0 1']],
  [['MULTI', 'RPUSH q early', 'DEL q', 'RPUSH q x', 'EXEC']],
  [['SET q text', 'FLUSHALL', 'SADD other x', 'SORT other ALPHA STORE q']],
])('a blocked client is served after %j', async (lines) => {
  const { client } = await startBlockedClient('BRPOP q 0');
  for (const line of lines) await send(line);
  expect(await client.next()).toBe('*2\r\n$1\r\nq\r\n$1\r\nx\r\n');
});

test('a timeout or CLIENT UNBLOCK unblocks a client, and its pipelined requests then run', async () => {
  expect(await Promise.all([send('BLMOVE q r LEFT LEFT 0.01'), send('PING')])).toEqual(['*-1\r\n', '+PONG\r\n']);
  const { client, id } = await startBlockedClient('BLPOP q 99999999\r\nPING');
  expect(await send(`CLIENT UNBLOCK ${id} ERROR`)).toBe(':1\r\n');
  expect(await client.next()).toBe('-UNBLOCKED client unblocked via CLIENT UNBLOCK\r\n');
  expect(await client.next()).toBe('+PONG\r\n');
});

test('a blocked client that has disconnected pops no element', async () => {
  await (await startBlockedClient('BLPOP q 0')).client.close();
  await waitUntil(async () => (await readBlockedCount()) === 0);
  await send('RPUSH q a');
  expect(await send('LLEN q')).toBe(':1\r\n');
});

const node = await openNode([], { scope: suiteScope() });

function run(line: string): Client {
  const client = new Client(node.keyspace, node.stats);
  client.call.args = Args.from(line.split(' '));
  node.executor.dispatch(client, node.executor.resolve(client.call.args));
  return client;
}

test('each served client is logged as its own unit, with a non-blocking command', () => {
  node.keyspace.log.addReader({ offset: 0, wake() {} });
  for (const line of ['BLMOVE a b right left 0', 'BLMPOP 0 1 b LEFT COUNT 9', 'BRPOP a 0', 'RPUSH a x y']) run(line);
  const logged = Buffer.from(node.keyspace.log.read(0)).toString();
  expect(logged.replace(/\*\d+\r\n/g, '| ').replace(/\$\d+\r\n(.*)\r\n/g, '$1 ')).toBe(
    '| SELECT 0 | RPUSH a x y | LMOVE a b RIGHT LEFT | RPOP a | LPOP b 1 ',
  );
});

test('an unblocked command that a guard postpones is served once the guard is removed', async () => {
  const waiting = run('BLPOP q 0');
  const guard = {
    rank: GuardRank.Pause,
    check: ({ client }: Client['call']) => (client === waiting ? AdmissionResult.Postpone : AdmissionResult.Run),
  };
  node.executor.addGuard(guard);
  run('RPUSH q a');
  expect(waiting.reply.size).toBe(0);
  node.executor.removeGuard(guard);
  await waitUntil(() => waiting.reply.size > 0);
  expect(waiting.reply.buf.getText(0, waiting.reply.size)).toBe('*2\r\n$1\r\nq\r\n$1\r\na\r\n');
});

test("each blocking command has its own timeout, regardless of the client's earlier ones", async () => {
  const { client } = await startBlockedClient('BLPOP q 9999');
  await send('RPUSH q a');
  expect(await client.next()).toBe('*2\r\n$1\r\nq\r\n$1\r\na\r\n');
  expect(await client.send('BLPOP', 'q', '0.01')).toBe('*-1\r\n');

  // This command is served at once, and leaves a timer that fires during the next one.
  client.write('BLPOP handed 0.2\r\nBZPOPMIN ranks 0\r\n');
  await send('RPUSH handed b');
  await client.next();
  expect(await send('BLPOP other 0.3')).toBe('*-1\r\n');
  await waitUntil(async () => (await readBlockedCount()) === 1);
  expect(await readInfoNumber(server.client, 'clients_in_timeout_table')).toBe(0);
  await send('ZADD ranks 1 c');
  expect(await client.next()).toBe('*3\r\n$5\r\nranks\r\n$1\r\nc\r\n$1\r\n1\r\n');
});
