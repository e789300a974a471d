/**
 * Generates Lua programs from a seed. Each returns a trace of what it computed, including errors.
 *
 * The programs avoid what may legitimately differ between the two engines: addresses, the order of string keys, the
 * signs of zero and NaN, and the last digit of transcendental functions.
 */
import { ArgGenerator } from '../../support/workloads/arg-generator.ts';

const PRELUDE = `local trace = {}
local function show(v, depth)
  if type(v) == 'number' then return (v ~= v or v == 0) and 'nan or 0' or string.format('%.17g', v) end
  if type(v) == 'string' then return '"' .. v .. '"' end
  if type(v) ~= 'table' then return type(v) == 'boolean' and tostring(v) or type(v) end
  if depth > 2 then return '...' end
  local parts = {}
  for k, x in pairs(v) do parts[#parts + 1] = show(k, 3) .. '=' .. show(x, depth + 1) end
  table.sort(parts)
  return '{' .. table.concat(parts, ',') .. '}'
end
local function note(...)
  local parts = {}
  for i = 1, select('#', ...) do parts[i] = show((select(i, ...)), 0) end
  trace[#trace + 1] = table.concat(parts, ' ')
end
local function several(...) return ... end
local n, m, s, u, list, map = 7, 2.5, 'hello world', '12', {3, 1, 4, 1, 5}, {x = 1, y = 'z'}
local function bump() n = n + 1 return n end
local node = {}
node.next = node
function node.get() return node, 1 end
function node.next:pass(...) note(arg) return self end
`;

const METATABLE = `local meta = {}
local function boxed(v) return setmetatable({v = v}, meta) end
local function plain(x) return type(x) == 'table' and rawget(x, 'v') or x end
meta.__add = function(a, b) return boxed(plain(a) + plain(b)) end
meta.__mod = function(a, b) return plain(a), plain(b) end
meta.__unm = function(a) for i = 1, 2 do a = boxed(plain(a) + i) end return a end
meta.__concat = function(a, b) return type(a) .. type(b) end
meta.__eq = function(a, b) return a.v == b.v and 1 or nil end
meta.__lt = function(a, b) return a.v < b.v end
meta.__call = function(self, ...) return select('#', ...), ... end
meta.__index = function(self, k) return k end
meta.__newindex = function(self, k, v) rawset(self, k, {v}) end
meta.__tostring = function(self) return 'box' end
`;

/** A rule's `<name>` stands for a draw from the rules of that name. The first rule of each name ends the recursion. */
const RULES: Record<string, string[]> = {
  int: [
    '<small>',
    '#<string>',
    '#list',
    '(<int> + <int>)',
    '(<int> % 5)',
    'bit.<bitop>(<int>, <int>)',
    'math.floor(<number>)',
  ],
  small: ['1', '0', '2', '3', '5', '(-1)', '(-2)', '(-7)', '11'],
  literal: [
    '0.5',
    '1.5',
    '2.5',
    '0.1',
    '255',
    '0xff',
    '65536',
    '1e15',
    '123456789012345',
    '1e-5',
    '2^31',
    '2^53',
    '(-129)',
    '3.14159',
    '1e100',
    '0.125',
    '4294967296',
    ...['3.', '.5', '1E+2', '5e-1', '0XaB', '0xe', '0x1p4', '007'],
  ],
  number: [
    '<literal>',
    '<int>',
    'n',
    'm',
    '(<number> <arithmetic> <number>)',
    '(<number> / 8)',
    '(<number> % 3)',
    '(<small> ^ 2)',
    '(u + <int>)',
    'math.<math>(<number>)',
    'math.max(<number>, <int>)',
    'math.fmod(<int>, 4)',
    '(<terms>)',
  ],
  // Without parentheses, so that precedence and associativity decide.
  terms: ['<small>', '<terms> <arithmetic> <terms>', '- <terms>', '<terms> % 7', '2 ^ - 2 ^ 2', '#s', 'n', 'bump()'],
  operation: ['<any>', '<operation> <operator> <operation>', 'not <operation>', '<terms>', 'map.x', 'list[2]', 's'],
  operator: ['and', 'or', 'and', 'or', '==', '~=', '<', '>=', '+', '*'],
  suffixes: [
    '.next',
    '<suffixes><suffixes>',
    '<suffixes><suffixes>',
    "['next']",
    ':pass(<any>)',
    ':pass <text>',
    ':pass{<any>}',
    '.get()',
    '.absent',
  ],
  printable: ['<literal>', '<small>', '(<literal> / 3)', '(<literal> * 7 + <small> + 0.25)', '(-<literal>)'],
  arithmetic: ['+', '-', '*'],
  math: ['abs', 'ceil', 'floor'],
  bitop: ['band', 'bor', 'bxor', 'lshift', 'rshift', 'arshift', 'rol', 'ror'],
  text: [
    "'abc'",
    "''",
    "'a,b,,c'",
    "' 12 '",
    "'0x1F'",
    "'1e2'",
    "'f(a(b)c)d'",
    "'key = Value_1'",
    "'\\0\\200\\255\\n'",
    "'\"q\\\\/'",
    '[[long]]',
    "'aaab'",
    "'*/`;'",
    "'\\a\\b\\f\\v\\q\\x41\\z\\0651'",
    '"a\\\r\nb\\\n\rc"',
    '[[\r\na\r\nb\n\rc\r\rd[[e]]',
    '[==[\n\n]]]=]]==]',
  ],
  string: [
    '<text>',
    's',
    'u',
    '(<string> .. <string>)',
    '(<string> .. <printable>)',
    '(<string>):sub(<int>, <int>)',
    '(<string>):<case>()',
    'string.rep(<text>, <small>)',
    'type(<any>)',
    'tostring(<printable>)',
    "string.format('<numberFormat>', <printable>)",
    "string.format('<textFormat>', <string>)",
    'bit.tohex(<int>, <small>)',
  ],
  case: ['upper', 'lower', 'reverse'],
  numberFormat: [
    '%d',
    '%5d',
    '%-5d|',
    '%05d',
    '%+.3d',
    '%x',
    '%#X',
    '%o',
    '%f',
    '%.0f',
    '%.2f',
    '%10.3e',
    '%g',
    '%.3G',
    '%#g',
    '% .14g',
    '%s',
  ],
  textFormat: ['%s', '%q', '%8s|', '%-8.2s|', '%%%s'],
  pattern: [
    '<item>',
    '<item><pattern>',
    '<item><pattern>',
    '(<pattern>)<item>',
    '^<pattern>',
    '<pattern>$',
    '()<pattern>',
    '(<class>)%1',
  ],
  item: [
    '<class>',
    '<class>*',
    '<class>+',
    '<class>-',
    '<class>?',
    '%b()',
    '%f[%w]',
    '<class>+',
    '<class>*',
    '<broken>',
  ],
  broken: ['b', 'l', 'o', '%', '[a', '(', ')', '%2'],
  class: ['a', '.', '%a', '%d', '%s', '%W', '%p', '[a-c]', '[^,]', '[%d_]', '%.', '%z', '%u'],
  replacement: [
    "'x'",
    "'%0%0'",
    "'<%1>'",
    "'%%'",
    'map',
    'string.upper',
    'function(a, b) return b end',
    'function() return {} end',
  ],
  boolean: [
    'true',
    'false',
    '(<number> <order> <number>)',
    '(<string> <order> <string>)',
    '(<any> == <any>)',
    '(not <any>)',
    '(<boolean> and <boolean>)',
  ],
  order: ['<', '<=', '>', '>=', '~='],
  any: [
    '<small>',
    'nil',
    '<number>',
    '<string>',
    '<boolean>',
    '(<table>)',
    '(<nonConstant> and <any>)',
    '(<nonConstant> or <any>)',
    'list[<int>]',
    'map.x',
    'map[<string>]',
    '(<several>)',
  ],
  // Lua folds `nil or x` to `x`, and then names `x` in an error message. Slotkeep names no variable there.
  nonConstant: ['n', 'map.absent', '#s', '(n > <small>)', '(not map[<text>])', 'several(<any>)'],
  table: [
    '{}',
    '{<any>, <any>}',
    '{<any>, x = <any>}',
    '{<several>}',
    '{[<small>] = <any>}',
    '{(<several>)}',
    '{<any>; x = <any>; <several>,}',
    '{[2] = 0, <any>, <any>, [1] = 0}',
  ],
  data: [
    '<printable>',
    '<text>',
    'true',
    '{}',
    '{<data>, <data>}',
    '{k = <data>}',
    '{[3] = <data>}',
    '{[30] = <data>}',
  ],
  json: [
    '1',
    '-0.5e1',
    'null',
    'true',
    '"a\\\\n\\\\u00e9\\\\ud83d\\\\ude00"',
    '[<json>, <json>]',
    '{"k": <json>}',
    '[]',
    ' {}',
    '[<json>,]',
    '{"k" <json>}',
    '"\\\\ud800"',
    'nul',
    '0x10',
    '"open',
  ],
  layout: ['B', 'h', '>I2', '<i3', '>l', 'd', '>f', '!4 b i', 'x H'],
  several: [
    'several()',
    'several(<any>, <any>)',
    'several(<any>, <several>)',
    'select(<small>, <any>, <any>, <any>)',
    'unpack(list, <small>, <small>)',
    '(<string>):byte(<small>, <small>)',
    "(<string>):find('<pattern>', <small>)",
    '(<string>):find(<text>, 1, true)',
    "(<string>):match('<pattern>')",
    "(<string>):gsub('<pattern>', <replacement>)",
    'tonumber(<string>)',
    'tonumber(<text>, 16)',
    'math.modf(<number>)',
    'math.frexp(<literal>)',
    'cjson.encode(<data>)',
    "cjson.decode('<json>')",
    'cmsgpack.pack(<data>, <data>)',
    'cmsgpack.unpack(cmsgpack.pack(<data>))',
    "struct.pack('<layout>', <small>, <small>)",
    "struct.unpack('<layout>', 'abcdefg\\200ij')",
    "table.concat(list, '-', <small>)",
    'redis.sha1hex(<string>)',
  ],
  fault: [
    '<any> + <any>',
    'map.a.b',
    's.x.y',
    'n()',
    'map.f()',
    'list:f()',
    '#n',
    'map .. s',
    '<any> < <any>',
    'missing',
    '-map',
    'error(<string>)',
    'error(<table>)',
    'error(s, 2)',
    'assert(<any>, <text>)',
    'string.rep(<boolean>)',
    'ipairs()',
    's:sub(map)',
    'math.floor(<any>)',
  ],
  command: [
    "'set', KEYS[1], <printable>",
    "'get', KEYS[1]",
    "'incrby', KEYS[1], <small>",
    "'del', KEYS[1]",
    "'rpush', KEYS[1], <string>, <small>",
    "'lrange', KEYS[1], 0, -1",
    "'hset', KEYS[2], 'f', <string>",
    "'hgetall', KEYS[2]",
    "'zadd', KEYS[3], <small>, <text>",
    "'zrange', KEYS[3], 0, -1, 'withscores'",
    "'get'",
    "'echo', <boolean>",
  ],
  block: ['note(<any>)', '<statement>', '<statement>\n<statement>'],
  statement: [
    'note(<any>)',
    'note(<several>)',
    'note(<several>)',
    'note(<several>, <any>)',
    'do local ok, e = pcall(function() local r = <fault> return r end) note(ok, e) end',
    'n, m = <int>, <number>',
    's = (<string>):sub(1, 40)',
    'n, list[1], map.x = <int>, <small>, <several>',
    'do local a, b, c = <several> note(c, b, a) end',
    'if <any> then <block> elseif <boolean> then <block> else <block> end',
    'for i = <small>, <small>, 4 do note(i) <block> end',
    'for i = 2, 1, -0.5 do local f = function() i = i + 1 return i end note(f(), f()) end',
    'for i, v in ipairs(<table>) do note(i, v) if <boolean> then break end end',
    'for k, v in next, list do note(k, v) end',
    "for a, b in (<string>):gmatch('<pattern>') do note(a, b) end",
    'do local i = 0 repeat local j = i i = i + 1 <block> until j > 0 end',
    'do local i = 0 while i < 2 do i = i + 1 <block> end end',
    'table.insert(list, <small>) note(#list)',
    'table.insert(list, 1, <small>) note(list)',
    'note(table.remove(list, <small>)) note(table.remove(list))',
    'do local t = {<any>, <any>, <any>} t[#t + 1] = 1 t[<small>] = nil note(t) end',
    'do local t = {} for i = 1, 9 + <small> do t[i] = {(i * 7) % 4, i} end table.sort(t, function(a, b) return a[1] < b[1] end) note(t) end',
    'do local function f(k, ...) if k <= 0 then return ... end return f(k - 1, k, ...) end note(f(<small>, <any>)) end',
    'do local co = coroutine.wrap(function(...) note(coroutine.yield(...)) <block> return <several> end) note(co(<any>)) note(co(<several>)) end',
    'do local co = coroutine.create(function() local r = <fault> end) note(coroutine.resume(co)) note(coroutine.status(co), coroutine.resume(co)) end',
    'math.randomseed(<small>) note(math.random(), math.random(100), math.random(-5, 5))',
    'note(redis.pcall(<command>))',
    'redis.setresp(<version>) note(pcall(redis.call, <command>))',
    'note(<operation>);',
    'note(type(node<suffixes>), node<suffixes> == node)',
    'while true do <block> do break; end end',
    'repeat local done = true if <any> then break; end <block> until done;',
    'if <operation> then note(1) elseif <operation> then return; elseif <any> then note(3) end',
    'for i = 1, 3 do if i == <small> then note(i) elseif <boolean> then break else <block> end note(-i) end',
    'for i = <literal>, 3, 0.7 do note(i) end',
    'for i = <any>, note(1) or 2, <any> or 1 do note(i) break end',
    'do local function f(a, ...) return arg.n, a, #arg, unpack(arg, 1, arg.n) end note(f(<several>)) end',
    'do local function f(...) local g = function() return arg end return g(), (...) end note(f(<several>)) end',
    'do local function f(arg, ...) arg[1] = 0 return function() return arg end end note(f(1, <any>)()) end',
    'do local a = 1 local function f() a = a + 1 return a end note(a + f(), a .. f(), a < f(), a == f(), a and f(), a, f()) end',
    'do local k, t = 1, {} local function f() k = k + 1 return k end t[k] = f() t[k], t[f()] = f(), k t[k], k = f(), 0 note(t, k) end',
    'do local t = {1} local function f() t = {2} return 1 end note(t[f()]) t[2] = f() note(t) end',
    'do local i, t = 1, {} i, t[i] = 2, <any> t[i], i = <several> note(t, i) end',
    'do local a = <any> local a, b = a, function() return a end a = 0 note(a, b()) end',
    'do local goto, continue = <several>; (note)(goto, continue) end',
  ],
  version: ['2', '3'],
  box: ['boxed(<small>)', '(<box> + <small>)', '(<small> + <box>)', '(-<box>)'],
  metaStatement: [
    'note(<box> % <box>)',
    'note(<box> <order> <box>)',
    'note(<box> == <box>, <box> .. <any>)',
    'note((<box>)(<several>))',
    'note((<box>)[<text>], tostring(<box>))',
    'do local b = <box> b.w = <any> b.v = 1 note(b) end',
    "note(loadstring('return ..., 1 + 1')(<any>))",
  ],
  result: [
    '<data>',
    '<boolean>',
    '{ok = <text>}',
    "{err = 'MY error'}",
    '{double = <small> + 0.5}',
    '{map = {k = <data>}}',
    '{set = {k = true}}',
    '{1, nil, 3}',
    'redis.pcall(<command>)',
    'redis.call(<command>)',
  ],
};

const MAX_DEPTH = 5;
const STATEMENTS = 12;

/** A string, a name or numeral, an operator of several characters, or any other character. */
const TOKEN = /'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\[(=*)\[.*?\]\1\]|\w+|\.{2,3}|[=~<>]=|./gs;
const SEPARATORS = ['\n', '\r\n', '\n\r', '\r', '\t\v\f', ' -- ]] "\n', ' --[[ ) \n ]] ', ' --[=[ ]] ]=] ', ' --[= \r'];
/** What a mutation inserts: every keyword and symbol, malformed tokens, and the syntax of later versions of Lua. */
const INSERTED_TOKENS = [
  ...'and break do else elseif end false for function if in local nil not or repeat return then true until while'.split(
    ' ',
  ),
  ...'+ - * / % ^ # == ~= <= >= < > = ( ) { } [ ] ; : , . .. ... ;; :: // << & | ~ != ! @ $ \\ ` ? x 1'.split(' '),
  ...['1e', '1e+', '0x', '0xg', '1..2', '3x', '1.2.3', '0x.8', '0x1.8', '1_0', '.e1', '1e5e5', '0x1p', '0x1p-1'],
  ...[
    '"',
    "'",
    '"\\256"',
    '"\\',
    '[[',
    '[=',
    '[==[',
    ']]',
    '--',
    '--[[',
    '--[==[',
    '\n',
    '\n(',
    '\x01',
    '\x7f',
    '\xa0',
    '\xe9',
  ],
];

function expandRule(draw: ArgGenerator, rule: string, depth = 0): string {
  return rule.replace(/<([a-zA-Z]+)>/g, (_, name: string) => {
    const rules = RULES[name];
    const mayRecurse = depth < MAX_DEPTH || !rules.some((other) => /<[a-zA-Z]+>/.test(other));
    return expandRule(draw, rules[mayRecurse ? draw.nextInt(0, rules.length - 1) : 0], depth + 1);
  });
}

/** Adds line breaks and comments between tokens, which changes the lines in error messages. */
function insertSeparators(draw: ArgGenerator, code: string): string {
  return code.replace(
    TOKEN,
    (token) => (/^[ ,)\]}]$/.test(token) && draw.nextBoolean(0.2) ? draw.pick(SEPARATORS) : '') + token,
  );
}

export function generateProgram(seed: number): string {
  const draw = new ArgGenerator(seed, []);
  // Without `setmetatable` in it, a chunk is compiled in another way.
  const hasMetatables = draw.nextBoolean(0.3);
  const statements = Array.from({ length: STATEMENTS }, () => {
    const statement = expandRule(draw, hasMetatables && draw.nextBoolean(0.4) ? '<metaStatement>' : '<statement>');
    return `note(pcall(function() ${draw.nextBoolean(0.3) ? insertSeparators(draw, statement) : statement} end))\n`;
  });
  const result = expandRule(draw, '<result>');
  return `${PRELUDE}${hasMetatables ? METATABLE : ''}${statements.join('')}return {trace, ${result}}`;
}

/** Draws blocks with one token inserted, replaced or removed, or cut short. Most are not Lua, and some never end. */
export function generateMutatedBlocks(seed: number): string[] {
  const draw = new ArgGenerator(seed, []);
  return Array.from({ length: STATEMENTS }, () => {
    const tokens = [...(insertSeparators(draw, expandRule(draw, '<statement> <block>')).match(TOKEN) ?? [])];
    const inserted = draw.nextBoolean(0.7) ? [draw.pick(['', ' ']) + draw.pick(INSERTED_TOKENS)] : [];
    tokens.splice(draw.nextInt(0, tokens.length), draw.pick([0, 0, 1, 1, tokens.length]), ...inserted);
    return tokens.join('');
  });
}
