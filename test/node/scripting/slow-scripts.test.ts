/** A script that yields keeps its execution unit open while the node stays responsive. */
import { describe, expect, test } from 'vitest';
import { startCluster, startServer, type TestClient, type TestServer, waitUntil } from '../../support/index.ts';

/** Runs until a client has named itself `go`, which HELLO may do while the node is busy. */
const UNTIL_GO = "while not redis.call('client', 'list'):find('name=go') do end";
const BUSY = '-BUSY Valkey is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.\r\n';

async function startWithClients(...args: string[]): Promise<[TestServer, TestClient, TestClient]> {
  const server = await startServer({
    args: ['--busy-reply-threshold', '10', '--enable-debug-command', 'yes', ...args],
  });
  const runner = await server.connect();
  await runner.call('DEBUG', 'SET-DISABLE-DENY-SCRIPTS', 1);
  return [server, runner, await server.connect()];
}

function waitUntilBusy(client: TestClient): Promise<unknown> {
  return waitUntil(async () => (await client.send('PING')).startsWith('-BUSY'));
}

const releaseScript = (client: TestClient) => client.call('HELLO', 2, 'SETNAME', 'go');

const doublings = Array.from({ length: 60 }, (_, i) => `local function f${i + 1}() f${i}() f${i}() end`).join(' ');

test('any kind of endless script can be killed', async () => {
  const [, runner, other] = await startWithClients();
  for (const script of [
    'while true do end',
    'while true do pcall(function() repeat until false end) end',
    'local function f() return f() end f()',
    `local function f0() end ${doublings} f60()`,
    'return setmetatable({}, {__add = function() while true do end end}) + 1',
    'table.sort({1, 2}, function() while true do end end)',
    'coroutine.wrap(function() ("x"):gsub(".", function() for i = 1, 2, 0 do end while 1 do end end) end)()',
    'loadstring("while true do end")()',
  ]) {
    const replies = Promise.all([runner.send('EVAL', script, 0), runner.send('PING')]);
    await waitUntilBusy(other);
    expect(await other.send('FUNCTION', 'KILL')).toBe(BUSY);
    expect(await other.send('SCRIPT', 'KILL')).toBe('+OK\r\n');
    expect(await replies).toEqual([expect.stringMatching(/^-ERR Script killed by user/), '+PONG\r\n']);
  }
});

test('before busy-reply-threshold, other clients wait and see only the final state', async () => {
  const [, runner, other] = await startWithClients('--busy-reply-threshold', '600000');
  const slow = 'redis.call("set", "k", "half") local t = os.clock() while os.clock() < t + 0.3 do end';
  const done = runner.send('EVAL', `${slow} return redis.call("set", "k", "whole")`, 0);
  const seen = new Set<unknown>();
  while (!seen.has('whole')) seen.add(await other.call('GET', 'k'));
  expect(seen).not.toContain('half');
  expect(await done).toBe('+OK\r\n');
});

test('a script that has written cannot be killed, and SHUTDOWN NOSAVE discards its writes', async () => {
  const [server, runner, other] = await startWithClients();
  await runner.call('SET', 'k', 'before');
  runner.send('EVAL', 'redis.call("set", "k", "half") while true do end', 0).catch(() => {});
  await waitUntilBusy(other);
  expect(await other.send('SCRIPT', 'KILL')).toMatch(/^-UNKILLABLE/);
  expect(await other.send('SELECT', 1)).toBe('+OK\r\n');
  expect(await other.send('SHUTDOWN')).toBe(BUSY);
  await expect(other.send('SHUTDOWN', 'NOSAVE')).rejects.toThrow();

  await server.restart();
  expect(await (await server.connect()).call('GET', 'k')).toBe('before');
});

test('a transaction around slow scripts is one execution unit with a constant time', async () => {
  const [server, runner, other] = await startWithClients();
  const waiter = await server.connect();
  const popped = waiter.call('BLPOP', 'list', 0);
  await waitUntil(async () => (await other.call<string>('INFO', 'clients')).includes('blocked_clients:1'));
  await runner.call('MULTI');
  await runner.call('SET', 'brief', 'alive', 'PX', 1);
  await runner.call('EVAL', `redis.call('rpush', 'list', 'a') ${UNTIL_GO} return 1`, 0);
  await runner.call('EVAL', 'for i = 1, 1e6 do end return redis.call("lpush", "list", ARGV[1])', 0, 'b');
  await runner.call('GET', 'brief');
  const replies = runner.call('EXEC');
  await waitUntilBusy(other);
  await releaseScript(other);

  expect(await replies).toEqual(['OK', 1, 2, 'alive']);
  expect(await popped).toEqual(['list', 'b']);
  await server.kill();
  await server.restart();
  expect(await (await server.connect()).call('LRANGE', 'list', 0, -1)).toEqual(['a']);
});

test('a script that has written runs to its end although the cluster goes down meanwhile', async () => {
  const settings = ['busy-reply-threshold 10', 'enable-debug-command yes', 'cluster-require-full-coverage yes'];
  const { primaries } = await startCluster({ shards: 3, conf: settings.join('\n') });
  const [runner, other] = [await primaries[0].connect(), await primaries[0].connect()];
  await runner.call('DEBUG', 'SET-DISABLE-DENY-SCRIPTS', 1);
  // The key b is in the first shard.
  const reply = runner.send('EVAL', `redis.call('incr', 'b') ${UNTIL_GO} return redis.call('incr', 'b')`, 1, 'b');
  await waitUntilBusy(other);

  await primaries[2].kill();
  await waitUntil(() => primaries[0].log.includes('has failed'));
  await releaseScript(other);

  expect(await reply).toBe(':2\r\n');
  expect(await other.send('GET', 'b')).toMatch(/^-CLUSTERDOWN/);
});

test('a replica applies nothing while it runs a script, and catches up afterwards', async () => {
  const primary = await startServer();
  const writer = await primary.connect();
  await writer.call('SET', 'k', 'old');
  const [, runner, other] = await startWithClients('--replicaof', '127.0.0.1', String(primary.port));
  await waitUntil(async () => (await other.send('GET', 'k')) === '$3\r\nold\r\n');
  const seen = runner.call('EVAL', `${UNTIL_GO} return redis.call('get', 'k')`, 0);
  await waitUntilBusy(other);
  await writer.call('SET', 'k', 'new');
  expect(await writer.call('WAIT', 1, 200)).toBe(0);
  await releaseScript(other);

  expect(await seen).toBe('old');
  expect(await writer.call('WAIT', 1, 0)).toBe(1);
  expect(await other.call('GET', 'k')).toBe('new');
});

test('FUNCTION STATS shows a slow function, and FUNCTION KILL ends it', async () => {
  const [, runner, other] = await startWithClients();
  await runner.call('FUNCTION', 'LOAD', '#!lua name=l\nredis.register_function("spin", function() while 1 do end end)');
  const reply = runner.send('FCALL', 'spin', 0, 'x');
  await waitUntilBusy(other);
  const [, running] = await other.call<unknown[]>('FUNCTION', 'STATS');
  expect(running).toEqual(['name', 'spin', 'command', ['FCALL', 'spin', '0', 'x'], 'duration_ms', expect.any(Number)]);
  await other.call('FUNCTION', 'KILL');
  expect(await reply).toMatch(/^-ERR Script killed by user/);
});

describe('a stop during a script, with save rules and no AOF', () => {
  /** Sends SIGTERM while `script` runs, and returns once `shutdown-timeout` has expired. */
  async function stopDuring(
    script: string,
  ): Promise<{ server: TestServer; other: TestClient; exit: Promise<unknown> }> {
    const [server, runner, other] = await startWithClients(
      '--appendonly',
      'no',
      '--save',
      '3600 1',
      '--shutdown-timeout',
      '0',
    );
    await runner.call('SET', 'saved', 'yes');
    await runner.call('SAVE');
    await runner.call('SET', 'unsaved', 'yes');
    runner.send('EVAL', script, 0).catch(() => {});
    await waitUntilBusy(other);
    const exit = server.kill('SIGTERM');
    await waitUntil(() => server.log.includes('shutdown-timeout has expired'));
    return { server, other, exit };
  }

  async function readAfterRestart(server: TestServer): Promise<unknown> {
    await server.restart();
    return (await server.connect()).call('MGET', 'saved', 'unsaved', 'first', 'second');
  }

  test('kills a script that has not written, and saves', async () => {
    const { server, exit } = await stopDuring('while true do end');
    await exit;
    expect(await readAfterRestart(server)).toEqual(['yes', 'yes', null, null]);
  });

  test('waits for a script that has written, and saves all of it', async () => {
    const script = `redis.call('set', 'first', 'yes') ${UNTIL_GO} redis.call('set', 'second', 'yes')`;
    const { server, other, exit } = await stopDuring(script);
    await Promise.allSettled([releaseScript(other), exit]);
    expect(await readAfterRestart(server)).toEqual(['yes', 'yes', 'yes', 'yes']);
  });

  test('stores none of an endless script that has written', async () => {
    const { server, other, exit } = await stopDuring("redis.call('set', 'first', 'yes') while true do end");
    expect(await other.send('SHUTDOWN', 'SAVE', 'FORCE')).toBe(BUSY);
    await Promise.allSettled([other.send('SHUTDOWN', 'NOSAVE'), exit]);
    expect(await readAfterRestart(server)).toEqual(['yes', null, null, null]);
  });
});

test('a cyclic or oversized result is an error', async () => {
  const [, runner] = await startWithClients();
  for (const cycle of ['t[1] = t t[2] = t', 't.map = {t, t}']) {
    expect(await runner.send('EVAL', `local t = {} ${cycle} return t`, 0)).toBe('-ERR reached lua stack limit\r\n');
  }
  const repeated =
    'local t = 1 for level = 1, 4 do local row = {} for i = 1, 1000 do row[i] = t end t = row end return t';
  expect(await runner.send('EVAL', repeated, 0)).toBe(
    '-ERR The result of the script has more than 16777216 values\r\n',
  );
});

test('TIME advances in a busy script while its keys do not expire, and is constant in the next script', async () => {
  const [, runner] = await startWithClients();
  const readTime = "local function readMs() local t = redis.call('time') return t[1] * 1000 + t[2] / 1000 end";
  const loop = "redis.call('set', 'k', 'v', 'px', 1) local startMs = readMs() while readMs() < startMs + 20 do end";
  expect(await runner.call('EVAL', `${readTime} ${loop} return redis.call('get', 'k')`, 0)).toBe('v');

  await runner.call('CONFIG', 'SET', 'busy-reply-threshold', 60_000);
  const delay = 'local startMs, startSeconds = readMs(), os.clock() while os.clock() < startSeconds + 0.02 do end';
  expect(await runner.call('EVAL', `${readTime} ${delay} return readMs() - startMs`, 0)).toBe(0);
});
