/** The script sandbox, and the limits that stop a runaway script without harming the node. */
import { afterEach, expect, test, vi } from 'vitest';
import { readInfoNumber, useServer } from '../../support/index.ts';

// A small heap fills sooner, and leaves less margin for a late check.
vi.stubEnv('NODE_OPTIONS', '--max-old-space-size=256');
const server = useServer({ args: ['--appendonly', 'no'] });
const run = (script: string) => server.client.send('EVAL', script, 0);

afterEach(async () => {
  expect(await run('return #string.rep("x", 1e6)')).toBe(':1000000\r\n');
});

test.each(['io', 'require', 'dofile', 'debug', 'getfenv', 'process', 'globalThis', 'constructor', 'vm', 'K', 't'])(
  'there is no global %s',
  async (name) => {
    expect(await run(`return ${name}`)).toContain(`nonexistent global variable '${name}'`);
  },
);

test("JavaScript's properties are keys like any other", async () => {
  expect(await run('return {({}).constructor == nil, ("").__proto__ == nil, KEYS.array == nil}')).toBe(
    '*3\r\n:1\r\n:1\r\n:1\r\n',
  );
  expect(await run('return cjson.encode(cjson.decode(\'{"__proto__":1}\'))')).toBe('$15\r\n{"__proto__":1}\r\n');
  expect(await run('return redis.call.constructor')).toContain("attempt to index field 'call' (a function value)");
  expect(await run('local this, new, yield, rest = 1, 2, 3, 4 return this + new + yield + rest')).toBe(':10\r\n');
});

test('any bytes in a literal stay data', async () => {
  const text = `");throw 1;//\`*/\\u0022${String.fromCharCode(...Array.from({ length: 242 }, (_, i) => i + 14))}`;
  expect(await server.client.call('EVAL', `return [==[${text}]==]`, 0)).toBe(text);
});

test.each([
  'x = 1',
  '_G.redis = nil',
  'redis.call = nil',
  'rawset(string, "rep", 1)',
  'table.insert(math, 1)',
  'setmetatable(cjson, {})',
  'getmetatable("").__index = {}',
  'getmetatable(_G).__index = nil',
  'loadstring("x = 1")()',
])('%s is rejected', async (script) => {
  expect(await run(script)).toContain('Attempt to modify a readonly table');
});

test.each([
  ['local function f() return 1 + f() end f()', 'stack overflow'],
  ['local t = setmetatable({}, {__index = function(t, k) return t[k] end}) return t.x', 'stack overflow'],
  ['local function f() error(select(2, coroutine.resume(coroutine.create(f))), 0) end f()', 'stack overflow'],
  ['local function f(...) return f(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, ...) end f()', 'stack overflow'],
  ['local function f() ("x"):gsub(".", f) end f()', 'stack overflow'],
  ['return string.rep("xx", 2^31 - 1)', 'not enough memory'],
  ['local s = "x" while true do s = s .. s end', 'not enough memory'],
  ['local t, s = {}, ("x"):rep(1e7) for i = 1, 1e9 do t[i] = s .. i end', 'not enough memory'],
  ['local t = {} for i = 1, 1e9 do t[i] = i + 0.5 end', 'not enough memory'],
  ['local t = {} for i = 1, 1e9 do t[-i] = true end', 'not enough memory'],
  ['local f while true do local g = f f = function() return g end end', 'not enough memory'],
  ['local t while true do pcall(function() t = {t, {}} end) end', 'not enough memory'],
  ['local t = {} for i = 1, 40 do t = {t, t} end return cjson.encode(t)', 'not enough memory'],
  ['local t = {} for i = 1, 1e9 do t[i] = {unpack({}, 1, 7000)} end', 'not enough memory'],
  ['return (("a"):rep(50)):find(("a*"):rep(50) .. "b")', 'pattern too complex'],
  ['local t = {} t[1] = t return cjson.encode(t)', 'excessive nesting'],
  ['return cjson.decode(("["):rep(1e6))', 'too many nested data structures'],
  ['return cmsgpack.unpack(("\\145"):rep(1e6))', 'stack overflow'],
  ['return select(2, loadstring(("("):rep(1e5) .. "1" .. (")"):rep(1e5)))', 'too many syntax levels'],
  ['return select(2, loadstring("return 1" .. ("^1"):rep(1e5)))', 'too many syntax levels'],
  ['return select(2, loadstring((" "):rep(5e6)))', 'larger than 4 MB'],
])('%s ends in an error', { timeout: 120_000 }, async (script, message) => {
  expect(await run(script)).toContain(message);
});

test('the cache keeps the 500 latest scripts of EVAL, and loaded ones within its budget', async () => {
  const { client } = server;
  await client.call('SCRIPT', 'FLUSH');
  const loaded = await client.call<string>('SCRIPT', 'LOAD', 'return "loaded"');
  await Promise.all(Array.from({ length: 600 }, (_, i) => run(`return ${i}`)));
  expect(await readInfoNumber(client, 'number_of_cached_scripts')).toBe(501);
  expect(await client.call('EVALSHA', loaded, 0)).toBe('loaded');

  for (let i = 0; i < 20; i++) await client.call('SCRIPT', 'LOAD', `return ${i} --${'x'.repeat(1 << 20)}`);
  expect(await readInfoNumber(client, 'used_memory_scripts_eval')).toBeLessThanOrEqual(16 << 20);
  expect(await client.send('EVALSHA', loaded, 0)).toBe('-NOSCRIPT No matching script.\r\n');
});
