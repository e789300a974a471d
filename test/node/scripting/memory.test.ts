/** The memory that scripts and libraries retain is counted and limited. */
import { beforeEach, expect, test, vi } from 'vitest';
import { computeSha1 } from '../../../node/scripting/cache.ts';
import { readInfoNumber, useServer } from '../../support/index.ts';

// The limits follow the size of the heap.
vi.stubEnv('NODE_OPTIONS', '--max-old-space-size=128 --max-semi-space-size=4');
const server = useServer({ args: ['--appendonly', 'no'] });
const MAX_COMPILED_BYTES = 9 * 1024 * 1024;

/** A script whose compiled code is about 100 times the size of its source. */
function createDenseCode(id: number): string {
  return `local n = tonumber(${id}) return n${'+n'.repeat(2000)}`;
}

function loadLibrary(name: string, body: string, ...options: string[]): Promise<string> {
  const code = `#!lua name=${name}\nlocal kept = {} redis.register_function('${name}', function() ${body} end)`;
  return server.client.send('FUNCTION', 'LOAD', ...options, code);
}

beforeEach(async () => {
  await server.client.call('CONFIG', 'SET', 'maxmemory-scripts', 0, 'maxmemory', 0);
  await server.client.call('FUNCTION', 'FLUSH');
  await server.client.call('SCRIPT', 'FLUSH');
  expect(await readInfoNumber(server.client, 'used_memory_vm_total')).toBe(0);
});

test('the cache evicts scripts by the size of their compiled code, and frees that code', async () => {
  const { client } = server;
  for (let id = 0; id < 150; id++) expect(await client.call('EVAL', createDenseCode(id), 0)).toBe(id * 2001);

  expect(await readInfoNumber(client, 'evicted_scripts')).toBeGreaterThan(100);
  expect(await readInfoNumber(client, 'used_memory_vm_eval')).toBeLessThan(MAX_COMPILED_BYTES);
  expect(await client.call('EVAL', 'return #string.rep("x", 1e7)', 0)).toBe(1e7);
});

test('FUNCTION LOAD fails at the limit on compiled code, until a library is deleted', async () => {
  const { client } = server;
  const replies: string[] = [];
  for (let id = 0; id < 20; id++) replies.push(await loadLibrary(`f${id}`, createDenseCode(id)));

  expect(replies.at(-1)).toMatch(/^-ERR The compiled libraries would take \d+ bytes, and the limit is \d+\./);
  expect(await readInfoNumber(client, 'used_memory_vm_functions')).toBeLessThan(MAX_COMPILED_BYTES);
  expect(await client.send('FCALL', 'f19', 0)).toBe('-ERR Function not found\r\n');
  expect(await loadLibrary('f1', createDenseCode(2), 'REPLACE')).toBe('$2\r\nf1\r\n');
  await client.call('FUNCTION', 'DELETE', 'f0');
  expect(await loadLibrary('f19', createDenseCode(1))).toBe('$3\r\nf19\r\n');
  expect(await client.call('FCALL', 'f19', 0)).toBe(2001);
});

test('the descriptions of functions count', async () => {
  const code = `#!lua name=described
local text = 'x' for i = 1, 17 do text = text .. text end
for i = 1, 80 do redis.register_function{function_name = 'f' .. i, callback = function() end, description = text} end`;
  expect(await server.client.send('FUNCTION', 'LOAD', code)).toMatch(/^-ERR The compiled libraries would take/);
});

test('values that a function keeps between calls are limited, and freed with its library', async () => {
  const { client } = server;
  await loadLibrary('grow', 'kept[#kept + 1] = string.rep("x", 1e6) .. #kept return #kept');
  let reply = ':';
  for (let i = 0; i < 200 && reply.startsWith(':'); i++) reply = await client.send('FCALL', 'grow', 0);
  expect(reply).toContain('not enough memory');

  await client.call('FUNCTION', 'DELETE', 'grow');
  expect(await client.call('EVAL', 'return #string.rep("x", 1e7)', 0)).toBe(1e7);
});

test('subscriptions do not use up the memory of scripts', async () => {
  const subscriber = await server.connect();
  let reply = '';
  for (let id = 0; id < 5000 && !reply.startsWith('-'); id++) {
    reply = await subscriber.send('SUBSCRIBE', String(id).padEnd(16_000, 'x'));
  }
  expect(reply).toMatch(/^-OOM subscriptions/);
  expect(await server.client.call('EVAL', 'return #string.rep("x", 1e7)', 0)).toBe(1e7);
});

test.each([
  ['SCRIPT', () => server.client.call('EVAL', createDenseCode(1), 0)],
  ['FUNCTION', () => loadLibrary('dense', createDenseCode(1))],
])('used_memory includes text and compiled code until %s FLUSH', async (command, loadCode) => {
  const { client } = server;
  const getCountedBytes = async () => {
    const info = String(await client.call('INFO', 'memory'));
    const getField = (name: string) => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1]);
    return getField('used_memory') - getField('mem_not_counted_for_evict');
  };
  const initialBytes = await getCountedBytes();
  await loadCode();
  const compiledBytes = await readInfoNumber(client, 'used_memory_vm_total');
  expect(compiledBytes).toBeGreaterThan(100_000);
  expect(await getCountedBytes()).toBeGreaterThan(initialBytes + compiledBytes);

  await client.call(command, 'FLUSH');
  // The command log may have gained an entry.
  expect(await getCountedBytes()).toBeLessThan(initialBytes + 10_000);
});

test.each(['200000', '1%'])('maxmemory-scripts %s evicts the oldest scripts of EVAL only', async (limit) => {
  const { client } = server;
  const createCode = (id: number) => `return ${id} --${'x'.repeat(60_000)}`;
  const findCached = (...ids: number[]) =>
    client.call('SCRIPT', 'EXISTS', ...ids.map((id) => computeSha1(createCode(id))));
  await client.call('SCRIPT', 'LOAD', createCode(0));
  for (const id of [1, 2, 3, 4]) await client.call('EVAL', createCode(id), 0);

  await client.call('CONFIG', 'SET', 'maxmemory-scripts', limit, 'maxmemory', 20_000_000);
  expect(await findCached(0, 1, 2, 3, 4)).toEqual([1, 0, 1, 1, 1]);
  await client.call('EVAL', createCode(5), 0);
  expect(await findCached(0, 2, 3, 4, 5)).toEqual([1, 0, 1, 1, 1]);
});
