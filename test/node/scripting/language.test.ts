/** Lua's semantics in scripts. test/interop/lua compares far more of them with Valkey. */
import { expect, test } from 'vitest';
import { useServer } from '../../support/index.ts';

const server = useServer({ args: ['--appendonly', 'no'] });

test.each<[string, unknown]>([
  ['return {tostring(123456789012345), 0.1 .. "", 2^53 .. ""}', ['1.2345678901234e+14', '0.1', '9.007199254741e+15']],
  ['return string.format("%.0f %.0f %5.1e %#x %-3s|", 0.5, 1.5, 125, 255, "a")', '0 2 1.2e+02 0xff a  |'],
  ['return {-3.99, true, false, "x", nil, 1}', [-3, 1, null, 'x']],
  ['local function f() return 1, 2 end return {{f()}, {(f())}, {f(), f()}}', [[1, 2], [1], [1, 1, 2]]],
  ['local function f() return 1, 2 end return select("#", (f() --[[)]] ))', 1],
  ['local t = {} for i = 1, 3 do t[i] = function() return i end end return {t[1](), t[3]()}', [1, 3]],
  ['local t = {1, 2, 3} t[2] = nil local u = {} for i = 1, 3 do u[i] = i end u[2] = nil return {#t, #u}', [3, 1]],
  ['local t, n = {1, 2, a = 1, b = 2}, 0 for k in pairs(t) do t[k] = nil n = n + 1 end return {n, next(t)}', [4]],
  ['local function f(n) if n == 0 then return "done" end return f(n - 1) end return f(1e6)', 'done'],
  ['local function f(n) return n == 0 and 0 or 1 + f(n - 1) end return f(15000)', 15000],
  ['return setmetatable({}, {__index = function(_, k) return k .. "!" end}).x', 'x!'],
  ['local f = coroutine.wrap(function(a) return coroutine.yield(a + 1) * 2 end) return {f(1), f(5)}', [2, 10]],
  ['local function f() error("x", 2) end\nreturn select(2, pcall(function()\nf() end))', 'user_script:3: x'],
  ['return {("k1=v1,k2=v2"):gsub("(%w+)=(%w+)", "%2=%1")}', ['v1=k1,v2=k2', 2]],
  ['return cjson.encode(cjson.decode(\'{"a":[1,null,"\\\\u00e9"]}\'))', '{"a":[1,null,"\xc3\xa9"]}'],
  ['return cmsgpack.pack({1, -200, 0.5, {a = true}})', '\x94\x01\xd1\xff\x38\xca\x3f\x00\x00\x00\x81\xa1a\xc3'],
  ['return {struct.unpack(">Hs", struct.pack(">Hs", 513, "ab"))}', [513, 'ab', 6]],
  ['math.randomseed(5) return {math.random(1000000), math.random(1000000)}', [524840, 272855]],
  ['return loadstring("return ... + 1")(41)', 42],
  ['while true do break; end return 1;', 1],
  ['local function count(...) return arg.n end return count(7, 8, 9)', 3],
  ['local function f(a, ...) return {arg.n, unpack(arg)} end return {f(), f(1, 2, 3)}', [[0], [2, 2, 3]]],
  ['local arg = 1 local function f(...) return {type(arg), ...} end return f(2)', ['nil', 2]],
  ['return [[\r\na\r\nb\n\rc\r\rd]]', 'a\nb\nc\n\nd'],
  ['return "a\\\r\nb\\q\\x41\\0651"', 'a\nbqx41A1'],
  ['return {0x1p4, 0XA, 3., .5e1, 0xe+1}', [16, 10, 3, 5, 15]],
  ['local n = 1 local function f() n = n + 1 return n end return n + f()', 4],
  ['local n, t = 0, {} local function f() n = n + 1 return "x" end t[n] = f() return t', ['x']],
  ['for i = 0.3, 1 do return string.format("%.17g", i) end', '0.30000000000000004'],
])('%s', async (script, expected) => {
  expect(await server.client.call('EVAL', script, 0)).toEqual(expected);
});

const NODE = 'local t = {n = 0} t.t = t function t:f() t.n = t.n + 1 return t end';

test.each<[string, string, unknown]>([
  ['terms', `return 0${'+1'.repeat(30_000)}`, 30_000],
  ['terms with metamethods', `local n = setmetatable and 1 return 0${'+n'.repeat(3000)}`, 3000],
  ['alternatives', `local a return a${' or a and a'.repeat(5000)} or 7`, 7],
  ['conditions', `local a = 1 if a${' and a'.repeat(5000)} then return 7 end`, 7],
  ['comparisons', `return true${' == true'.repeat(5000)}`, 1],
  [
    'branches',
    `local n = 4999 if n < 0 then ${Array.from({ length: 5000 }, (_, i) => `elseif n == ${i} then return ${i}`).join(' ')} end`,
    4999,
  ],
  ['calls', `local n = 0 local function f() n = n + 1 return f end f${'()'.repeat(4000)} return n`, 4000],
  ['method calls', `${NODE} return t${':f()'.repeat(4000)}.n`, 4000],
  ['fields', `${NODE} function t${'.t'.repeat(4000)}.g() return 7 end return t${'["t"]'.repeat(4000)}.g()`, 7],
  ['swaps', `local a, b = 1, 2 ${'a, b = b, a '.repeat(20_001)} return a`, 2],
  ['table items', `return #{${'1,'.repeat(100_000)}}`, 100_000],
  ['table items before a keyed field', `return ({${'1,'.repeat(50)} [1] = 7})[1]`, 7],
  ['nested chains', `local n = setmetatable and 1 return ${'('.repeat(195)}0${'+n+n+n)'.repeat(195)}`, 585],
])('a long sequence of %s compiles', async (_, script, expected) => {
  expect(await server.client.call('EVAL', script, 0)).toEqual(expected);
});

test.each([
  ['local t = {}\nreturn t.a.b', "user_script:2: attempt to index field 'a' (a nil value) script: on @user_script:2."],
  [
    'return ("x"):rep({})',
    "user_script:1: bad argument #1 to 'rep' (number expected, got table) script: on @user_script:1.",
  ],
  ['\n\nredis.call("nope")', 'Unknown command called from script script: on @user_script:3.'],
  ['return 1 +', "Error compiling script (new function): user_script:1: unexpected symbol near '<eof>'"],
  [
    'return type\n(1)',
    "Error compiling script (new function): user_script:2: ambiguous syntax (function call x new statement) near '('",
  ],
  ['local a; (a) = 1', "Error compiling script (new function): user_script:1: syntax error near '='"],
  ['return 1;;', "Error compiling script (new function): user_script:1: '<eof>' expected near ';'"],
  ['do\nbreak end', "Error compiling script (new function): user_script:2: no loop to break near 'end'"],
])('%j fails', async (script, message) => {
  expect(await server.client.send('EVAL', script, 0)).toBe(`-ERR ${message}\r\n`);
});
