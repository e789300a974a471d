import { expect, test } from 'vitest';
import { readInfoNumber, startServer, type TestClient, useServer } from '../../support/index.ts';

const server = useServer();
const formatInvalidation = (key: string) => `>2\r\n$10\r\ninvalidate\r\n*1\r\n$${key.length}\r\n${key}\r\n`;

async function runCommands(client: TestClient, ...commands: string[]): Promise<TestClient> {
  for (const command of commands) await client.call(...command.split(' '));
  return client;
}

const connectTracked = async (options: string, ...commands: string[]) =>
  runCommands(await server.connect(), 'HELLO 3', `CLIENT TRACKING ${options}`, ...commands);

/** Resolves to the push messages that the client has received so far. */
async function readPushes(client: TestClient): Promise<string[]> {
  const messages = [];
  for (let next = await client.send('PING'); next.startsWith('>'); next = await client.next()) messages.push(next);
  return messages;
}

test.each([
  ['ON', ['MGET a b'], ['a', 'b']],
  ['ON', ['SET a 0'], []],
  ['ON', ["EVAL_RO redis.call('get','b') 1 a"], ['b']],
  ['ON', ['GET a', 'RESET'], []],
  ['ON OPTIN', ['CLIENT CACHING YES', 'GET a', 'GET b'], ['a']],
  ['ON OPTIN', ['CLIENT CACHING YES', 'MULTI', 'GET a', 'GET b', 'EXEC', 'GET c'], ['a', 'b']],
  ['ON OPTOUT', ['CLIENT CACHING NO', 'GET a', 'GET b'], ['b']],
  ['ON BCAST PREFIX b', [], ['b', 'b']],
])('TRACKING %s, then %j, invalidates %j', async (options, commands, keys) => {
  const reader = await connectTracked(options, ...commands);
  await runCommands(server.client, 'MSET a 1 b 1 c 1', 'MSET a 2 b 2 c 2');
  expect(await readPushes(reader)).toEqual(keys.map(formatInvalidation));
});

test("a client's own write is reported after its reply", async () => {
  const client = await connectTracked('ON', 'GET a');
  expect(await client.send('INCR', 'a')).toBe(':1\r\n');
  expect(await readPushes(client)).toEqual([formatInvalidation('a')]);
});

test.each(['ON NOLOOP', 'ON NOLOOP BCAST'])("%s omits the client's own writes, but not an expiry", async (options) => {
  const client = await connectTracked(options, 'GET a', 'SET a 1');
  expect(await readPushes(client)).toEqual([]);
  await runCommands(client, 'MULTI', 'SET b 1 PX 1', 'GET b', 'EXEC');
  expect(await client.next()).toBe(formatInvalidation('b'));
});

test.each(['FLUSHALL', 'SWAPDB 0 1'])('%s invalidates everything, once', async (command) => {
  const reader = await connectTracked('ON', 'GET a');
  await runCommands(server.client, command);
  expect(await readPushes(reader)).toEqual(['>2\r\n$10\r\ninvalidate\r\n_\r\n']);
});

test('REDIRECT reaches a RESP2 subscriber, and its disconnection is reported', async () => {
  const listener = await server.connect();
  const id = await listener.call<number>('CLIENT', 'ID');
  await listener.send('SUBSCRIBE', '__redis__:invalidate');
  const reader = await connectTracked(`ON REDIRECT ${id}`, 'MGET a b');
  await runCommands(server.client, 'SET a 1', `CLIENT GETREDIR`);
  expect(await listener.next()).toBe('*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n*1\r\n$1\r\na\r\n');
  await runCommands(server.client, `CLIENT KILL ID ${id}`, 'SET b 1');
  expect(await readPushes(reader)).toEqual([`>2\r\n$21\r\ntracking-redir-broken\r\n:${id}\r\n`]);
  expect(await reader.send('CLIENT', 'TRACKINGINFO')).toContain('~2\r\n$2\r\non\r\n$15\r\nbroken_redirect\r\n');
});

test('a replica invalidates everything at a full sync, and then what its primary writes', async () => {
  const reader = await runCommands(await (await startServer()).connect(), 'HELLO 3', 'CLIENT TRACKING ON BCAST');
  await runCommands(reader, `REPLICAOF 127.0.0.1 ${server.port}`);
  expect(await reader.next()).toBe('>2\r\n$10\r\ninvalidate\r\n_\r\n');
  await runCommands(server.client, 'WAIT 1 0', 'SET a 1', 'WAIT 1 0');
  expect(await readPushes(reader)).toEqual([formatInvalidation('a')]);
});

test('a full tracking table invalidates its oldest keys', async () => {
  await runCommands(server.client, 'CONFIG SET tracking-table-max-keys 2');
  const reader = await connectTracked('ON', 'MGET a b c d');
  expect(await readPushes(reader)).toEqual(['a', 'b'].map(formatInvalidation));
  expect(await readInfoNumber(server.client, 'tracking_total_keys')).toBe(2);
  await runCommands(server.client, 'CONFIG SET tracking-table-max-keys 1000000');
});

test.each([
  ['TRACKING ON PREFIX a', 'PREFIX option requires BCAST'],
  ['TRACKING ON BCAST PREFIX a PREFIX ab', "Prefix 'a' overlaps with another provided prefix 'ab'"],
  ['TRACKING ON REDIRECT 999999', 'does not exist'],
  ['TRACKING ON OPTIN OPTOUT', "can't specify both"],
  ['CACHING YES', 'only when the client is in tracking mode'],
])('CLIENT %s is rejected', async (args, error) => {
  await expect(runCommands(server.client, `CLIENT ${args}`)).rejects.toThrow(error);
  expect(await server.client.send('CLIENT', 'GETREDIR')).toBe(':-1\r\n');
});
