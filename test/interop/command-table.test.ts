/** Clients route by the reply to COMMAND, so each declaration must equal Valkey's. */
import { expect, test } from 'vitest';
import { useServer } from '../support/index.ts';

const slotkeep = useServer();
const referenceServer = useServer({ reference: 'valkey' });

/** Commands that Valkey has only in modules or in Sentinel, and commands used only between nodes. */
const NOT_IN_VALKEY = /^(bf\.|cl\.|sentinel|restore-piece|cluster\|syncslots)/;

/** Valkey 9.1.0 declares its key without `update`, which lets a read-only user delete fields. */
const WRONG_IN_VALKEY = 'hgetex';

type Entry = [string, number, string[], number, number, number, string[], string[], unknown[][], unknown[]];

function getDeclaration(item: Entry | null) {
  if (item === null) return 'unknown';
  const [, arity, flags, first, last, step, categories, tips, keySpecs] = item;
  // Skip a key spec's optional `notes` field.
  const keys = keySpecs.map((spec) => JSON.stringify(spec.slice(spec.indexOf('flags'))));
  return { arity, flags, range: [first, last, step], categories, tips, keys };
}

test('every command has the arity, flags, categories, tips and key specs that Valkey gives it', async () => {
  const names = (await slotkeep.client.call<string[]>('COMMAND', 'LIST')).filter(
    (name) => !NOT_IN_VALKEY.test(name) && name !== WRONG_IN_VALKEY,
  );
  const [actual, expected] = await Promise.all(
    [slotkeep, referenceServer].map(({ client }) => client.call<Entry[]>('COMMAND', 'INFO', ...names)),
  );
  expect(names).toContain('client|kill');
  for (const [i, name] of names.entries())
    expect.soft(getDeclaration(actual[i]), name).toEqual(getDeclaration(expected[i]));
});
