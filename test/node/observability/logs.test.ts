import { beforeEach, describe, expect, test } from 'vitest';
import { CallTimer } from '../../../node/execution/call-timer.ts';
import { Histogram } from '../../../node/execution/histogram.ts';
import { ShardClock } from '../../../node/keyspace/shard-clock.ts';
import { systemClock } from '../../../node/platform/system/platform.ts';
import { readInfoNumber, useServer, waitUntil } from '../../support/index.ts';

const server = useServer({ args: ['--enable-debug-command', 'yes'] });
const call = <T>(command: string) => server.client.call<T>(...command.split(' '));
type Entry = [id: number, timestampSeconds: number, value: number, args: string[], address: string, name: string];
const readLog = async (type: string) => (await call<Entry[]>(`COMMANDLOG GET -1 ${type}`)).reverse();
const waitUntilBlocked = () => waitUntil(async () => (await readInfoNumber(server.client, 'blocked_clients')) === 1);

/** Sends `commands` in one write, so that they form one batch. */
async function sendPipeline(commands: string[][]): Promise<void> {
  server.client.socket.cork();
  const replies = commands.map((args) => server.client.send(...args));
  server.client.socket.uncork();
  await Promise.all(replies);
}

beforeEach(async () => {
  await call('CONFIG SET slowlog-log-slower-than 10000 slowlog-max-len 1000 latency-monitor-threshold 0');
  for (const type of ['slow', 'large-request', 'large-reply']) await call(`COMMANDLOG RESET ${type}`);
});

test('MONITOR shows each command once, quoted and redacted, and omits admin commands', async () => {
  const [monitor, waiter] = [await server.connect(), await server.connect()];
  await monitor.send('MONITOR');
  const popped = waiter.send('BLPOP', 'jobs', 0);
  expect(await monitor.next()).toMatch(/^\+\d+\.\d{6} \[0 127\.0\.0\.1:\d+\] "BLPOP" "jobs" "0"\r\n$/);
  await server.client.send('RPUSH', 'jobs', 'a"\r\n\xff');
  await popped;
  await server.client.send('AUTH', 'hunter2');
  for (const command of ['CONFIG GET port', 'MULTI', 'GET k', 'EXEC', "EVAL redis.call('ping') 0"]) await call(command);
  for (const args of ['"RPUSH" "jobs" "a\\"\\r\\n\\xff"', '"AUTH" "(redacted)"', '"MULTI"', '"GET" "k"', '"EXEC"']) {
    expect((await monitor.next()).split('] ')[1]).toBe(`${args}\r\n`);
  }
  expect(await monitor.next()).toContain('] "EVAL" ');
  expect(await monitor.next()).toContain(' [0 lua] "ping"\r\n');
  expect(await monitor.send('RESET')).toBe('+RESET\r\n');
  await call('GET k');
  expect(await monitor.send('PING')).toBe('+PONG\r\n');
});

describe('the command logs', () => {
  test('a slow command is logged with its client, also from a transaction', async () => {
    for (const command of ['CLIENT SETNAME batch', 'MULTI', 'DEBUG SLEEP 0.02', 'EXEC']) await call(command);
    const entries = await call<Entry[]>('SLOWLOG GET');
    const entry = entries.find(([, , , [name]]) => name === 'DEBUG');
    expect(entry?.slice(3)).toEqual([['DEBUG', 'SLEEP', '0.02'], expect.stringMatching(/^127.0.0.1:/), 'batch']);
    expect(entry?.[2]).toBeGreaterThanOrEqual(19_000);
    expect(entries.map(([, , , [name]]) => name)).not.toContain('EXEC');
  });

  test('a low threshold logs every call of a pipeline, and a blocked command once', async () => {
    await call('CONFIG SET slowlog-log-slower-than 0');
    await sendPipeline(Array(100).fill(['GET', 'k']));
    const popped = (await server.connect()).send('BLPOP', 'jobs', 0);
    await waitUntilBlocked();
    await call('RPUSH jobs a');
    await popped;
    const names = (await readLog('slow')).map(([, , , [name]]) => name);
    expect(names.filter((name) => name === 'GET')).toHaveLength(100);
    expect(names.filter((name) => name === 'BLPOP')).toHaveLength(1);
  });

  test('long arguments are truncated, and secrets are redacted', async () => {
    await call('CONFIG SET slowlog-log-slower-than 0');
    await server.client.send('RPUSH', 'list', 'x'.repeat(130), ...Array(40).fill('y'));
    await server.client.send('HELLO', '2', 'AUTH', 'name', 'hunter2');
    const entries = await readLog('slow');
    expect(entries.find(([, , , [name]]) => name === 'RPUSH')?.[3]).toEqual([
      ...['RPUSH', 'list', `${'x'.repeat(128)}... (2 more bytes)`],
      ...Array(28).fill('y'),
      '... (12 more arguments)',
    ]);
    expect(JSON.stringify(entries)).not.toContain('hunter2');
  });

  test('a slow script is logged from a pipeline of fast ones', async () => {
    const script = 'local t = {} for i = 1, ARGV[1] do t[1] = tostring(i) end';
    const fastCalls = Array(20).fill(['EVAL', script, '0', '1']);
    await sendPipeline([...fastCalls, ['EVAL', script, '0', '2000000'], ...fastCalls]);
    expect((await readLog('slow')).map(([, , , args]) => args.at(-1))).toContain('2000000');
  });

  test('a large request and a large reply are logged from the middle of a pipeline', async () => {
    const filler = Array(20).fill(['GET', 'none']);
    await sendPipeline([...filler, ['SET', 'large', 'x'.repeat(2_000_000)], ...filler]);
    await sendPipeline([...filler, ['GET', 'large'], ...filler]);
    expect((await readLog('large-request')).map(([, , bytes, [name]]) => [name, bytes])).toEqual([['SET', 2_000_036]]);
    expect((await readLog('large-reply')).map(([, , bytes, [name]]) => [name, bytes])).toEqual([['GET', 2_000_012]]);
  });
});

test('every call is timed in a short batch and for a while after a slow one', () => {
  const timer = new CallTimer();
  timer.setThresholds(60_000_000, Number.POSITIVE_INFINITY);
  const isEveryCallTimed = (requestCount: number, durationMs = 0) => {
    timer.beginBatch(requestCount, true, Date.now() - durationMs);
    const { skipMask } = timer;
    timer.endBatch(new ShardClock(systemClock));
    return skipMask === 0;
  };
  expect([isEveryCallTimed(1), isEveryCallTimed(128), isEveryCallTimed(128, 61_000)]).toEqual([true, false, false]);
  expect([isEveryCallTimed(128), isEveryCallTimed(20_000), isEveryCallTimed(128)]).toEqual([true, true, false]);
});

describe('LATENCY', () => {
  test('records a spike under its event until it is reset', async () => {
    expect(await call('LATENCY DOCTOR')).toContain('CONFIG SET latency-monitor-threshold');
    await call('CONFIG SET latency-monitor-threshold 20');
    await call('DEBUG SLEEP 0.03');
    const history = await call<number[][]>('LATENCY HISTORY command');
    expect(Math.max(...history.map(([, durationMs]) => durationMs))).toBeGreaterThanOrEqual(29);
    expect(await call('LATENCY GRAPH command')).toMatch(/^command - high \d+ ms, low \d+ ms/);
    expect(await call('LATENCY DOCTOR')).toContain('SLOWLOG GET');
    await call('CONFIG SET latency-monitor-threshold 0');
    expect(await call('LATENCY RESET command nothing')).toBe(1);
    expect(await call('LATENCY HISTORY command')).toEqual([]);
  });

  test('a histogram of sampled calls is scaled to the total call count', async () => {
    await call('CONFIG RESETSTAT');
    await sendPipeline(Array(1000).fill(['GET', 'k']));
    const [name, [, calls, , buckets]] =
      await call<[string, [string, number, string, number[]]]>('LATENCY HISTOGRAM get');
    expect([name, calls, buckets.at(-1)]).toEqual(['get', 1000, 1000]);
    expect(await call('INFO latencystats')).toMatch(/latency_percentiles_usec_get:p50=[\d.]+,p99=[\d.]+,p99\.9=[\d.]+/);
  });

  test('a histogram gives percentiles within its precision', () => {
    const histogram = new Histogram();
    for (let micros = 1; micros <= 1000; micros++) histogram.record(micros);
    expect([0, 50, 99].map((percent) => histogram.getPercentileMicros(percent))).toEqual([1.0625, 512, 992]);
    expect(histogram.getCumulativeCounts().slice(-2)).toEqual([
      [512, 511],
      [1024, 1000],
    ]);
  });
});

test("error codes from scripts do not displace the node's own in errorstats", async () => {
  await call('CONFIG RESETSTAT');
  await sendPipeline(Array.from({ length: 130 }, (_, i) => ['EVAL', `return {err='E${i} made up'}`, '0']));
  await server.client.send('GET');
  expect(await call('INFO errorstats')).toMatch(/_ERRORSTATS_OVERFLOW:count=2\r\nerrorstat_ERR:count=1\r\n$/);
});
