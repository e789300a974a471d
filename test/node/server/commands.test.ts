/** The commands about connections and about the server. */
import { describe, expect, test } from 'vitest';
import { startServer, useServer } from '../../support/index.ts';

const server = useServer();
const send = (command: string) => server.client.send(...command.split(' '));
const call = <T = string>(command: string) => server.client.call<T>(...command.split(' '));

test.each([
  ['PING', '+PONG'],
  ['ECHO hi', '$2\r\nhi'],
  ['HELLO 4', '-NOPROTO unsupported protocol version'],
  ['HELLO 3 SETNAME', "-ERR Syntax error in HELLO option 'SETNAME'"],
  ['AUTH default anything', '+OK'],
  ['AUTH nobody x', '-WRONGPASS invalid username-password pair or user is disabled.'],
  ['CLIENT SETNAME a\nb', '-ERR Client names cannot contain spaces, newlines or special characters.'],
  ['CLIENT MAINT_NOTIFICATIONS ON', "-ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP."],
  ['CLIENT KILL nowhere:1', '-ERR No such client'],
  ['CLIENT KILL ID x', '-ERR syntax error'],
  ['CLIENT LIST TYPE x', "-ERR Unknown client type 'x'"],
  ['COMMAND GETKEYS MSET a 1 b 2', '*2\r\n$1\r\na\r\n$1\r\nb'],
  ['COMMAND GETKEYS SINTERCARD 2 a b LIMIT 1', '*2\r\n$1\r\na\r\n$1\r\nb'],
  ['COMMAND GETKEYS SINTERCARD 9 a', '-ERR Invalid arguments specified for command'],
  ['COMMAND GETKEYS SPUBLISH a b', '-ERR The command has no key arguments'],
  ['COMMAND GETKEYSANDFLAGS GET k', '*1\r\n*2\r\n$1\r\nk\r\n*2\r\n+RO\r\n+access'],
  ['COMMAND GETKEYSANDFLAGS SET k get', '*1\r\n*2\r\n$1\r\nk\r\n*2\r\n+OW\r\n+update'],
  ['COMMAND GETKEYSANDFLAGS BITFIELD k GET u8 0', '*1\r\n*2\r\n$1\r\nk\r\n*2\r\n+RO\r\n+access'],
  ['COMMAND INFO get|x client|x', '*2\r\n$-1\r\n$-1'],
  ['COMMAND LIST FILTERBY PATTERN MEMORY|U*', '*1\r\n$12\r\nmemory|usage'],
  ['MEMORY USAGE missing', '$-1'],
  ['MODULE LIST', '*0'],
  ['FUNCTION FLUSH', '+OK'],
  ['SHUTDOWN ABORT', '-ERR No shutdown in progress.'],
])('%j replies %j', async (command, reply) => {
  expect(await send(command)).toBe(`${reply}\r\n`);
});

test('HELLO switches the protocol only if all of it succeeds, and RESET switches back', async () => {
  expect(await send('HELLO 3 AUTH nobody x SETNAME me')).toMatch(/^-WRONGPASS/);
  expect(await send('CLIENT GETNAME')).toBe('$-1\r\n');
  expect(await send('HELLO 3 AUTH default x SETNAME me')).toMatch(/^%7\r\n.*\$5\r\nproto\r\n:3\r\n/s);
  expect(await send('CLIENT GETNAME')).toBe('$2\r\nme\r\n');
  expect(await send('GET k')).toBe('_\r\n');
  await send('RESET');
  expect(await send('CLIENT GETNAME')).toBe('$-1\r\n');
});

test('QUIT replies, and no later command runs', async () => {
  const client = await server.connect();
  client.write('QUIT\r\nSET k 1\r\n');
  expect(await client.next()).toBe('+OK\r\n');
  await client.closed;
  expect(await send('GET k')).toBe('$-1\r\n');
});

describe('CLIENT', () => {
  test('REPLY suppresses replies, and the commands still run', async () => {
    server.client.write('CLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\nCLIENT REPLY OFF\r\nINCR n\r\nGET\r\n');
    expect(await server.client.next()).toBe(':2\r\n');
    expect(await send('CLIENT REPLY ON')).toBe('+OK\r\n');
    expect(await send('GET n')).toBe('$1\r\n3\r\n');
  });

  test('LIST and KILL select the clients that pass every filter', async () => {
    const worker = await server.connect();
    const id = await worker.call<number>('CLIENT', 'ID');
    for (const command of ['CLIENT SETNAME worker', 'CLIENT SETINFO lib-name jobs', 'SELECT 2', 'SUBSCRIBE c']) {
      await worker.call(...command.split(' '));
    }
    expect(await call(`CLIENT LIST ID ${id} 99999 TYPE pubsub DB 2 IP 127.0.0.1`)).toMatch(
      new RegExp(`^id=${id} addr=127.0.0.1:\\d+ .* name=worker .* flags=P .* sub=1 .* lib-name=jobs lib-ver= .*\n$`),
    );
    expect(await call('CLIENT LIST NAME worker NOT-LIB-NAME jobs')).toBe('');
    expect(await send('CLIENT KILL NAME worker MAXAGE 1000')).toBe(':0\r\n');
    expect(await send('CLIENT KILL NAME worker')).toBe(':1\r\n');
    await worker.closed;

    const myId = await call<number>('CLIENT ID');
    expect(await send(`CLIENT KILL ID ${myId}`)).toBe(':0\r\n');
    expect(await send(`CLIENT KILL ID ${myId} SKIPME no`)).toBe(':1\r\n');
    await server.client.closed;
  });

  test.each([
    ['TIMEOUT', '*-1\r\n'],
    ['ERROR', '-UNBLOCKED client unblocked via CLIENT UNBLOCK\r\n'],
  ])('UNBLOCK %s unblocks a client with %j', async (reason, reply) => {
    const blocked = await server.connect();
    const id = await blocked.call<number>('CLIENT', 'ID');
    const popping = blocked.send('BZPOPMIN', 'z', 0);
    await expect.poll(() => send(`CLIENT UNBLOCK ${id} ${reason}`)).toBe(':1\r\n');
    expect(await popping).toBe(reply);
    expect(await send(`CLIENT UNBLOCK ${id}`)).toBe(':0\r\n');
  });
});

test('COMMAND returns ten fields for each command', async () => {
  const entries = await call<unknown[][]>('COMMAND');
  expect(entries).toHaveLength(await call<number>('COMMAND COUNT'));
  expect(entries.filter((entry) => entry.length !== 10)).toEqual([]);
});

test('COMMAND DOCS derives the arguments from the syntax', async () => {
  const getArguments = async (name: string) => (await call<[string, unknown[]]>(`COMMAND DOCS ${name}`))[1][5];
  const buildToken = (keyword: string) => [
    'name',
    keyword,
    'type',
    'pure-token',
    'display_text',
    keyword,
    'token',
    keyword.toUpperCase(),
  ];
  expect(await getArguments('watch')).toEqual([
    ['name', 'key', 'type', 'key', 'display_text', 'key', 'flags', ['multiple']],
  ]);
  expect(await getArguments('function|flush')).toEqual([
    [
      'name',
      'async-sync',
      'type',
      'oneof',
      'flags',
      ['optional'],
      'arguments',
      [buildToken('async'), buildToken('sync')],
    ],
  ]);
});

test('INFO counts calls and errors until CONFIG RESETSTAT', async () => {
  for (const command of ['CONFIG RESETSTAT', 'SET k text', 'INCR k', 'INCR', 'AUTH a b']) await send(command);
  const report = await call('INFO commandstats errorstats');
  expect(report).toMatch(/^cmdstat_incr:calls=1,usec=\d+,usec_per_call=[\d.]+,rejected_calls=1,failed_calls=1\r$/m);
  expect(report).toContain('errorstat_ERR:count=2\r\nerrorstat_WRONGPASS:count=1\r\n');
  await send('CONFIG RESETSTAT');
  expect(await call('INFO errorstats')).toBe('# Errorstats\r\n');
  expect(await call('INFO')).toMatch(
    /redis_version:7\.2\.4.*redis_mode:standalone.*server_mode:standalone.*loading:0/s,
  );
});

test('MEMORY USAGE and INFO count the bytes of a value', async () => {
  await server.client.call('SET', 'k', 'x'.repeat(1_000_000));
  expect(await call<number>('MEMORY USAGE k')).toSatisfy((size: number) => size > 1e6 && size < 1.1e6);
  expect(await call('INFO memory')).toMatch(/^used_memory_human:9\d\d\.\d\dK\r$/m);
  expect(await send('MEMORY STATS')).toContain('keys.count\r\n:1\r\n');
});

test('DEBUG is rejected unless enable-debug-command allows it', async () => {
  expect(await send('DEBUG POPULATE 1')).toMatch(/^-ERR DEBUG command not allowed/);
  const client = await (await startServer({ args: ['--enable-debug-command', 'local'] })).connect();
  await client.call('SET', 'p:0', 'mine');
  await client.call('DEBUG', 'POPULATE', 2, 'p', 9);
  expect(await client.call('MGET', 'p:0', 'p:1', 'p:2')).toEqual(['mine', 'value:1\0\0', null]);
});

test('SHUTDOWN flushes earlier replies and exits the process', async () => {
  const ownServer = await startServer();
  const client = await ownServer.connect();
  client.write('PING\r\nSHUTDOWN NOSAVE\r\nPING\r\n');
  expect(await client.next()).toBe('+PONG\r\n');
  await expect(client.next()).rejects.toThrow('closed');
  expect(await ownServer.exited).toBe(0);
});
