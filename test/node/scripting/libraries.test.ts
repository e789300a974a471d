/** The index of functions follows every change to the libraries, in time that does not depend on their number. */
import { expect, test } from 'vitest';
import { readInfoNumber, startServer } from '../../support/index.ts';

/** Each function returns the name of the library. */
function createLibrary(name: string, ...functionNames: string[]): string {
  const calls = functionNames.map(
    (functionName) => `redis.register_function('${functionName}', function() return '${name}' end)`,
  );
  return `#!lua name=${name}\n${calls.join('\n')}`;
}

test('LOAD, DELETE and a failed lookup do not visit the other libraries, also when the AOF is loaded', async () => {
  const server = await startServer();
  let client = await server.connect();
  for (let id = 0; id < 100; id++) {
    const registration = `for i = 1, 1000 do redis.register_function('f${id}_' .. i, function() return i end) end`;
    await client.call('FUNCTION', 'LOAD', `#!lua name=large${id}\n${registration}`);
  }
  // A pass over the 100,000 functions for each of these commands would exceed the test's timeout several times.
  await Promise.all(
    Array.from({ length: 1000 }, () => [
      client.call('FUNCTION', 'LOAD', createLibrary('small', 'only')),
      client.call('FUNCTION', 'DELETE', 'small'),
      client.send('FCALL', 'only', 0),
    ]).flat(),
  );
  await server.kill();
  await server.restart();
  client = await server.connect();

  expect(await readInfoNumber(client, 'number_of_functions')).toBe(100_000);
  expect(await client.call('FCALL', 'f99_7', 0)).toBe(7);
});

test('RESTORE adds all libraries or none, and may move a function between those that it replaces', async () => {
  const client = await (await startServer()).connect();
  const findOwners = (...names: string[]) => Promise.all(names.map((name) => client.call('FCALL', name, 0)));
  await client.call('FUNCTION', 'LOAD', createLibrary('a', 'x'));
  await client.call('FUNCTION', 'LOAD', createLibrary('b', 'y', 'z'));
  const payload = await client.call<string>('FUNCTION', 'DUMP');
  await client.call('FUNCTION', 'FLUSH');
  for (const [name, functionName] of ['ay', 'bx', 'cZ'])
    await client.call('FUNCTION', 'LOAD', createLibrary(name, functionName));

  expect(await client.send('FUNCTION', 'RESTORE', payload)).toBe('-ERR Library a already exists\r\n');
  expect(await client.send('FUNCTION', 'RESTORE', payload, 'REPLACE')).toBe('-ERR Function z already exists\r\n');
  expect(await findOwners('x', 'y', 'z')).toEqual(['b', 'a', 'c']);

  await client.call('FUNCTION', 'LOAD', 'REPLACE', createLibrary('c', 'w'));
  await client.call('FUNCTION', 'RESTORE', payload, 'REPLACE');
  expect(await findOwners('w', 'x', 'y', 'z')).toEqual(['c', 'a', 'b', 'b']);

  await client.call('FUNCTION', 'RESTORE', payload, 'FLUSH');
  expect(await client.send('FCALL', 'w', 0)).toBe('-ERR Function not found\r\n');
  expect(await readInfoNumber(client, 'number_of_functions')).toBe(3);
});

test('libraries from a snapshot are indexed, even if a script is the first to ask for them', async () => {
  const server = await startServer({ args: ['--appendonly', 'no'] });
  let client = await server.connect();
  await client.call('FUNCTION', 'LOAD', createLibrary('a', 'x'));
  await client.call('SAVE');
  await server.kill();
  await server.restart();
  client = await server.connect();

  expect(await client.call('EVAL', 'return redis.call("info", "memory")', 0)).toContain('number_of_libraries:1');
  expect(await client.send('FUNCTION', 'LOAD', createLibrary('b', 'X'))).toBe('-ERR Function X already exists\r\n');
  expect(await client.call('FCALL', 'x', 0)).toBe('a');
});
