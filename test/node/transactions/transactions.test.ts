/** MULTI, EXEC, DISCARD and WATCH. */
import { describe, expect, test } from 'vitest';
import { Client } from '../../../node/execution/client.ts';
import { Args } from '../../../node/protocol/args.ts';
import { openNode } from '../../support/in-process-node.ts';
import { startCluster, startServer, type TestClient, useServer } from '../../support/index.ts';

const server = useServer({ args: ['--enable-debug-command', 'yes'] });

const RAN = '*1\r\n+PONG\r\n';
const ABORTED = '*-1\r\n';

/** Pipelines MULTI, `commands` and EXEC, and resolves to the reply to EXEC. */
function transact(client: TestClient, ...commands: string[]): Promise<string> {
  for (const command of ['MULTI', ...commands]) client.send(...command.split(' '));
  return client.send('EXEC');
}

test('queued commands run only at EXEC, and one that fails does not stop the rest', async () => {
  const { client } = server;
  const other = await server.connect();
  expect(await client.send('MULTI')).toBe('+OK\r\n');
  expect(await client.send('SET', 'k', 'text')).toBe('+QUEUED\r\n');
  client.write('INCR k\r\nAPPEND "k" "\\x00!"\r\nGET k\r\n');
  for (let i = 0; i < 3; i++) expect(await client.next()).toBe('+QUEUED\r\n');
  expect(await other.send('GET', 'k')).toBe('$-1\r\n');
  expect(await client.send('EXEC')).toBe(
    '*4\r\n+OK\r\n-ERR value is not an integer or out of range\r\n:6\r\n$6\r\ntext\0!\r\n',
  );
});

test('a long transaction keeps every argument', async () => {
  const appends = Array.from({ length: 5000 }, (_, i) => `APPEND k ${i},`);
  await transact(server.client, ...appends);
  expect(await server.client.call('GET', 'k')).toBe(appends.map((_, i) => `${i},`).join(''));
});

test.each(['NO-SUCH-COMMAND', 'GET', 'MULTI', 'WATCH k'])(
  '%s is rejected while queueing, and aborts the transaction',
  async (command) => {
    expect(await transact(server.client, 'SET k 1', command)).toBe(
      '-EXECABORT Transaction discarded because of previous errors.\r\n',
    );
    expect(await transact(server.client, 'GET k')).toBe('*1\r\n$-1\r\n');
  },
);

test.each(['DISCARD', 'RESET'])('%s drops the queue and the watches', async (finalCommand) => {
  const { client } = server;
  for (const command of ['WATCH k', 'SET k 1', 'MULTI', 'SET k 2', finalCommand])
    await client.call(...command.split(' '));
  expect(await client.send('EXEC')).toBe('-ERR EXEC without MULTI\r\n');
  expect(await transact(client, 'GET k')).toBe('*1\r\n$1\r\n1\r\n');
});

test('time is frozen in a transaction, and a blocking command does not block', async () => {
  expect(await transact(server.client, 'SET k v PX 1', 'DEBUG SLEEP 0.01', 'GET k', 'BZPOPMIN z 0')).toBe(
    '*4\r\n+OK\r\n+OK\r\n$1\r\nv\r\n*-1\r\n',
  );
});

test('the writes of a transaction are logged atomically, without its reads and failed commands', async () => {
  const { commands, executor, keyspace, stats } = await openNode();
  const heads: number[] = [];
  keyspace.log.addReader({ offset: 0, wake: () => heads.push(keyspace.log.head) });
  const client = new Client(keyspace, stats);
  for (const command of [
    'MULTI',
    'SET a x',
    'GET a',
    'INCR a',
    'SELECT 1',
    'INCR b',
    'EXEC',
    'MULTI',
    'GET b',
    'EXEC',
  ]) {
    client.call.args = Args.from(command.split(' '));
    executor.dispatch(client, commands.find(client.call.args));
  }
  const logged = keyspace.log.read(0).toString();
  expect(logged.match(/^\w+/gm)?.join(' ')).toBe('MULTI SELECT 0 SET a x SELECT 1 INCR b EXEC');
  expect(heads).toEqual([logged.length]);
});

test('a request pipelined after a slow transaction sees the time that has passed', async () => {
  const { client } = server;
  client.socket.cork();
  transact(client, 'SET k v PX 1', 'DEBUG SLEEP 0.01');
  const reading = client.send('GET', 'k');
  client.socket.uncork();
  expect(await reading).toBe('$-1\r\n');
});

describe('WATCH', () => {
  test.each([
    ['SET present 1', ABORTED],
    ['SET absent 1', ABORTED],
    ['DEL present', ABORTED],
    ['EXPIRE present 100', ABORTED],
    ['SET present 1 PXAT 1', ABORTED],
    ['FLUSHALL', ABORTED],
    ['SWAPDB 0 1', ABORTED],
    ['SWAPDB 1 2', RAN],
    ['DEL absent', RAN],
    ['SET present 2 NX', RAN],
    ['SET unrelated 1', RAN],
  ])('after %s, EXEC replies %j', async (command, expected) => {
    await server.client.call('SET', 'present', 1);
    await server.client.call('WATCH', 'present', 'absent');
    await (await server.connect()).call(...command.split(' '));
    expect(await transact(server.client, 'PING')).toBe(expected);
  });

  test('a missing key is not changed by a flush, but is changed by a SWAPDB that creates it', async () => {
    const { client } = server;
    await client.call('WATCH', 'k');
    await client.call('FLUSHALL');
    expect(await transact(client, 'PING')).toBe(RAN);
    await transact(client, 'SELECT 1', 'SET k 1', 'SELECT 0');
    await client.call('WATCH', 'k');
    await client.call('SWAPDB', 0, 1);
    expect(await transact(client, 'PING')).toBe(ABORTED);
  });

  test.each([0, 1])('expiry counts as a change, with active expiry %i', async (active) => {
    const { client } = server;
    await client.call('DEBUG', 'SET-ACTIVE-EXPIRE', active);
    client.write('SET k 1 PX 300\r\nWATCH k\r\nDEBUG SLEEP 0.31\r\n');
    for (let i = 0; i < 3; i++) await client.next();
    await expect.poll(() => client.call('DBSIZE')).toBe(1 - active);
    expect(await transact(client, 'PING')).toBe(ABORTED);
  });

  test("a disconnected client's watches are removed", async () => {
    const other = await server.connect();
    await other.call('WATCH', 'a', 'b', 'a');
    const readClientsInfo = () => server.client.call<string>('INFO', 'clients');
    expect(await readClientsInfo()).toContain('watching_clients:1\r\ntotal_watched_keys:2\r\n');
    await other.close();
    await expect.poll(readClientsInfo).toContain('watching_clients:0\r\ntotal_watched_keys:0\r\n');
  });
});

test('memory is checked again at EXEC, and eviction changes a watched key', async () => {
  const dedicatedServer = await startServer();
  const [client, admin] = [await dedicatedServer.connect(), await dedicatedServer.connect()];
  for (const command of ['SET k 1', 'MULTI', 'SET k 2']) await client.call(...command.split(' '));
  await admin.call('CONFIG', 'SET', 'maxmemory', 1);
  expect(await client.send('EXEC')).toBe(
    "-EXECABORT Transaction discarded because of: OOM command not allowed when used memory > 'maxmemory'.\r\n",
  );
  expect(await transact(client, 'GET k')).toBe('*1\r\n$1\r\n1\r\n');

  await client.call('WATCH', 'k');
  await admin.call('CONFIG', 'SET', 'maxmemory-policy', 'allkeys-random');
  await expect.poll(() => admin.call('DBSIZE')).toBe(0);
  expect(await transact(client, 'PING')).toBe(ABORTED);
});

test('a queue that exceeds client-query-buffer-limit closes the connection and runs nothing', async () => {
  const dedicatedServer = await startServer({ args: ['--client-query-buffer-limit', '1mb'] });
  const client = await dedicatedServer.connect();
  await client.call('MULTI');
  expect(await client.send('SET', 'a', 'x'.repeat(600_000))).toBe('+QUEUED\r\n');
  await expect(client.send('SET', 'b', 'x'.repeat(600_000))).rejects.toThrow('closed');
  expect(await (await dedicatedServer.connect()).send('DBSIZE')).toBe(':0\r\n');
});

test('in a cluster, the keys of a transaction must be in one slot', async () => {
  const client = await (await startCluster({ shards: 1 })).nodes[0].connect();
  expect(await transact(client, 'SET {a}1 x', 'PING', 'SET {a}2 x')).toBe('*3\r\n+OK\r\n+PONG\r\n+OK\r\n');
  expect(await transact(client, 'SET a x', 'PING', 'SET b x')).toBe(
    "-CROSSSLOT Keys in request don't hash to the same slot\r\n",
  );
  expect(await client.send('DBSIZE')).toBe(':2\r\n');
});
