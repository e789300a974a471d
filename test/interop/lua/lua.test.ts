/**
 * Generated Lua programs give the same replies in Slotkeep as in Valkey.
 *
 *     SEEDS=20000 npm run test:interop -- lua              a longer search
 *     FIRST_SEED=17 SEEDS=1 npm run test:interop -- lua    one failure again
 */
import { expect, test } from 'vitest';
import { useServer } from '../../support/index.ts';
import { generateMutatedBlocks, generateProgram } from './programs.ts';

const FIRST_SEED = Number(process.env.FIRST_SEED ?? 1);
const SEEDS = Number(process.env.SEEDS ?? 300);

const COMPILE_ARGUMENTS = `local results = {}
for i, source in ipairs(ARGV) do results[i] = select(2, loadstring(source)) or 'compiled' end
return results`;

const slotkeep = useServer({ args: ['--appendonly', 'no'] });
const referenceServer = useServer({ reference: 'valkey' });

test('generated programs agree with Valkey', { timeout: 60_000 + SEEDS * 200 }, async () => {
  let completedCount = 0;
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
    const program = generateProgram(seed);
    const [actual, expected] = await Promise.all(
      [slotkeep, referenceServer].map(async ({ client }) => {
        await Promise.all([client.send('FLUSHALL'), client.send('HELLO', 2 + (seed % 2))]);
        return (await client.send('EVAL', program, 3, 'a', 'b', 'c')).split('\r\n');
      }),
    );
    expect(actual, `Seed ${seed}:\n${program}\n`).toEqual(expected);
    if (expected[0] === '*2') completedCount++;
  }
  // Programs that fail entirely would also agree, without testing anything.
  expect(completedCount).toBeGreaterThanOrEqual(Math.floor(SEEDS * 0.8));
});

test('mutated programs compile, or fail with the same message, as in Valkey', {
  timeout: 60_000 + SEEDS * 200,
}, async () => {
  const outcomes = new Set<string>();
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) {
    const blocks = generateMutatedBlocks(seed);
    const [actual, expected] = await Promise.all(
      [slotkeep, referenceServer].map(({ client }) => client.call<string[]>('EVAL', COMPILE_ARGUMENTS, 0, ...blocks)),
    );
    for (const [index, block] of blocks.entries()) {
      expect(actual[index], `Seed ${seed}:\n${block}\n`).toBe(expected[index]);
      outcomes.add(expected[index]);
    }
  }
  expect(outcomes.size).toBeGreaterThan(SEEDS);
});

/** Returns `count` comma-separated names. */
function listNames(count: number, prefix = 'v'): string {
  return Array.from({ length: count }, (_, index) => prefix + index).join(',');
}

test.each<[string, number, (count: number) => string]>([
  ['locals', 200, (count) => `local ${listNames(count)}`],
  ['locals around a loop', 196, (count) => `local ${listNames(count)} for i = 1, 2 do end`],
  ['parameters', 198, (count) => `\nlocal t = {} function t:f(${listNames(count)}, ...) end`],
  [
    'upvalues',
    60,
    (count) => `local ${listNames(count)} local function f() return function() return ${listNames(count)} end end`,
  ],
  ['arguments', 248, (count) => `math.max(${'1,'.repeat(count - 1)}1)`],
  ['results', 249, (count) => `return ${'1,'.repeat(count - 1)}1`],
  ['assignment targets', 200, (count) => `local a ${'a,'.repeat(count - 1)}a = 1`],
  ['parentheses', 198, (count) => `return ${'('.repeat(count)}1${')'.repeat(count)}`],
  ['concatenations', 198, (count) => `return ${'"x"..'.repeat(count)}1`],
  ['nested tables', 199, (count) => `local t = ${'{'.repeat(count)}${'}'.repeat(count)}`],
  [
    'nested calls',
    198,
    (count) => `local f = setmetatable and tostring return ${'f('.repeat(count)}1${')'.repeat(count)}`,
  ],
  ['nested blocks', 199, (count) => `${'do '.repeat(count)}${'end '.repeat(count)}`],
  ['nested functions', 99, (count) => `${'local f = function() '.repeat(count)}${'end '.repeat(count)}`],
])('the limit on %s is %i, as in Valkey', async (_, limit, createScript) => {
  for (const count of [limit, limit + 1]) {
    const expected = await referenceServer.client.send('EVAL', createScript(count), 0);
    expect(expected.startsWith('-ERR Error compiling')).toBe(count > limit);
    expect(await slotkeep.client.send('EVAL', createScript(count), 0)).toBe(expected);
  }
});

test('each server restores the functions that the other dumped', async () => {
  const code = `#!lua name=lib\nredis.register_function('twice', function(_, args) return args[1] * 2 end) --${'-'.repeat(99)}`;
  await slotkeep.client.call('FUNCTION', 'LOAD', code);
  for (const [from, to] of [
    [slotkeep, referenceServer],
    [referenceServer, slotkeep],
  ]) {
    const payload = await from.client.call<string>('FUNCTION', 'DUMP');
    await from.client.call('FUNCTION', 'FLUSH');
    expect(await to.client.send('FUNCTION', 'RESTORE', payload)).toBe('+OK\r\n');
    expect(await to.client.send('FCALL', 'twice', 0, 21)).toBe(':42\r\n');
  }
});
