/** Authentication, the limits on unauthenticated clients, and the redaction of secrets. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { REQUIREPASS } from '../../../node/acl/settings.ts';
import { Buf } from '../../../node/protocol/bytes.ts';
import { openNode } from '../../support/in-process-node.ts';
import { readInfoNumber, startServer, TestClient, waitUntil } from '../../support/index.ts';

const NOAUTH = '-NOAUTH Authentication required.\r\n';
const WRONGPASS = '-WRONGPASS invalid username-password pair or user is disabled.\r\n';
const startWithPassword = () => startServer({ args: ['--requirepass', 'hunter2'] });

test('AUTH or HELLO authenticates a client, and RESET deauthenticates it', async () => {
  const client = await (await startWithPassword()).connect();
  expect(await client.send('GET', 'a')).toBe(NOAUTH);
  expect(await client.send('HELLO', '3')).toMatch(/^-NOAUTH HELLO must be called/);
  expect(await client.send('AUTH', 'hunter')).toBe(WRONGPASS);
  expect(await client.send('AUTH', 'nobody', 'hunter2')).toBe(WRONGPASS);
  expect(await client.send('AUTH', 'hunter2')).toBe('+OK\r\n');
  expect(await client.send('AUTH', 'wrong')).toBe(WRONGPASS);
  expect(await client.send('GET', 'a')).toBe('$-1\r\n');
  await client.send('RESET');
  expect(await client.send('GET', 'a')).toBe(NOAUTH);
  expect(await client.send('HELLO', '3', 'AUTH', 'default', 'hunter2')).toMatch(/^%/);
  expect(await client.send('GET', 'a')).toBe('_\r\n');
});

test('no command that requires authentication runs without it', async () => {
  const server = await startWithPassword();
  const [admin, unauthenticated] = [await server.connect(), await server.connect()];
  await admin.call('AUTH', 'hunter2');
  const names = (await admin.call<string[]>('COMMAND', 'LIST')).filter(
    (name) => !/^(auth|hello|quit|reset)$/.test(name),
  );
  for (const name of names) {
    const [[, arity]] = await admin.call<[string, number][]>('COMMAND', 'INFO', name);
    const args = name.split('|');
    // A container command is tested through its subcommands. The parser rejects a request with over 10 arguments.
    if ((Math.abs(arity) > 1 && names.includes(`${name}|help`)) || Math.abs(arity) > 10) continue;
    while (args.length < Math.abs(arity)) args.push('1');
    expect(await unauthenticated.send(...args), name).toBe(NOAUTH);
  }
});

test('CONFIG SET requirepass affects only new connections, and an empty value admits all clients', async () => {
  const server = await startServer();
  const existingClient = await server.connect();
  await existingClient.call('CONFIG', 'SET', 'requirepass', Buffer.from('pässword'));
  const newClient = await server.connect();
  expect(await newClient.send('PING')).toBe(NOAUTH);
  expect(await (await server.connect()).send('AUTH', Buffer.from('pässword'))).toBe('+OK\r\n');
  await existingClient.call('CONFIG', 'SET', 'requirepass', '');
  expect(await newClient.call('ACL', 'WHOAMI')).toBe('default');
});

test('protected mode rejects other hosts until the default user has a password', async () => {
  const { config, connections } = await openNode();
  const listener = createServer((socket) => {
    // The traffic stays on loopback; only the address that the node sees is another host's.
    const receive = connections.accept(Object.defineProperty(socket, 'remoteAddress', { value: '192.0.2.1' }));
    socket.on('data', (chunk) => receive?.(new Buf(chunk), chunk.length));
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close());
  const connect = () => TestClient.connect({ host: '127.0.0.1', port: (listener.address() as AddressInfo).port });

  expect(await (await connect()).next()).toMatch(/^-DENIED /);
  config.get(REQUIREPASS).set('pw');
  const client = await connect();
  expect(await client.send('PING')).toBe(NOAUTH);
  await client.close();
});

describe('before authentication', () => {
  test.each([
    ['many arguments', '*11\r\n', 'unauthenticated multibulk length'],
    ['a long argument', '*1\r\n$9000\r\n', 'unauthenticated bulk length'],
    ['a long inline command', 'x'.repeat(9000), 'unauthenticated request too big'],
    [
      'a large total argument size',
      `*9\r\n${`$4000\r\n${'x'.repeat(4000)}\r\n`.repeat(3)}`,
      'unauthenticated request too big',
    ],
  ])('%s closes the connection', async (_, bytes, cause) => {
    const client = await (await startWithPassword()).connect();
    client.write(bytes);
    expect(await client.next()).toBe(`-ERR Protocol error: ${cause}\r\n`);
    await client.closed;
  });

  test('unread replies close the connection', async () => {
    const server = await startWithPassword();
    const [admin, unauthenticated] = [await server.connect(), await server.connect()];
    await admin.call('AUTH', 'hunter2');
    unauthenticated.socket.pause();
    unauthenticated.write('HELLO\r\n'.repeat(200_000));
    await waitUntil(async () => (await readInfoNumber(admin, 'client_output_buffer_limit_disconnections')) === 1);
  });

  test('a large command may follow AUTH in the same write', async () => {
    const client = await (await startWithPassword()).connect();
    client.write(
      `*2\r\n$4\r\nAUTH\r\n$7\r\nhunter2\r\n*3\r\n$6\r\nAPPEND\r\n$1\r\na\r\n$500000\r\n${'x'.repeat(500_000)}\r\n`,
    );
    expect([await client.next(), await client.next()]).toEqual(['+OK\r\n', ':500000\r\n']);
  });
});

test('secrets appear in none of MONITOR, SLOWLOG, ACL LOG, errors, the log and the process list', async () => {
  const server = await startWithPassword();
  const [client, monitor] = [await server.connect(), await server.connect()];
  await monitor.call('AUTH', 'hunter2');
  await monitor.call('CONFIG', 'SET', 'slowlog-log-slower-than', '0');
  await monitor.call('MONITOR');
  const outputs = [
    await client.send('AUTH', 'hunter3'),
    await client.send('HELLO', '2', 'AUTH', 'default', 'hunter2'),
    await client.send('CONFIG', 'SET', 'masterauth', 'hunter4'),
    await client.send('CONFIG', 'SET', 'requirepas', 'hunter4'),
    await client.send('ACL', 'SETUSER', 'ada', '>hunter5'),
    await client.send('ACL', 'SETUSER', 'ada', '<hunter6'),
    await client.send('ACL', 'SETUSER', 'ada', '(~a', '>hunter7)'),
    await client.send('SLOWLOG', 'GET', '100'),
    await client.send('ACL', 'LOG'),
    await client.send('ECHO', 'done'),
  ];
  while (!outputs.at(-1)?.includes('"done"')) outputs.push(await monitor.next());
  if (process.platform === 'linux') outputs.push(readFileSync(`/proc/${server.pid}/cmdline`, 'latin1'));

  expect(outputs.join()).toContain('"AUTH" "(redacted)"');
  expect(outputs.join() + server.log).not.toContain('hunter');
});

test('a renamed command runs only under its new name, and is propagated under its original name', async () => {
  const renames = [
    '--rename-command',
    'set',
    'put',
    '--rename-command',
    'FLUSHALL',
    '',
    '--rename-command',
    'blpop',
    'pop',
  ];
  const server = await startServer({ args: [...renames, '--user', 'ada', 'on', 'nopass', '~*', '+@all', '-set'] });
  const [client, ada] = [await server.connect(), await server.connect()];
  expect(await client.send('SET', 'a', '1')).toMatch(/^-ERR unknown command 'SET'/);
  expect(await client.send('FLUSHALL')).toMatch(/^-ERR unknown command 'FLUSHALL'/);
  expect(await client.send('PUT', 'a', '1')).toBe('+OK\r\n');
  expect(await client.send('POP', 'list', '0.01')).toBe('*-1\r\n');
  await ada.call('AUTH', 'ada', '');
  expect(await ada.send('PUT', 'a', '2')).toBe("-NOPERM User ada has no permissions to run the 'set' command\r\n");

  await server.restart();
  expect(await (await server.connect()).call('GET', 'a')).toBe('1');
  await server.restart({ args: [] });
  expect(await (await server.connect()).call('GET', 'a')).toBe('1');
});
