import { chmodSync, lstatSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { describe, expect, test } from 'vitest';
import { REFUSED } from '../../../../node/server/config/foreign/refused.ts';
import { createTestDir, reservePort, startServer, TestClient, useServer, waitUntil } from '../../../support/index.ts';
import { writeConf } from './write-conf.ts';

const formatSetError = (name: string, reason: string) =>
  `-ERR CONFIG SET failed (possibly related to argument '${name}') - ${reason}\r\n`;

const getSetting = async (client: TestClient, name: string) => (await client.call<string[]>('CONFIG', 'GET', name))[1];

describe('GET and SET', () => {
  const server = useServer();

  test('patterns and names return each match once, including aliases', async () => {
    expect(await server.client.call('CONFIG', 'GET', 'MAXclients', 'maxclient?', '*-READ-only', 'none')).toEqual([
      ...['MAXclients', '10000'],
      ...['replica-read-only', 'yes', 'slave-read-only', 'yes'],
    ]);
  });

  test('a hidden setting matches only its exact name', async () => {
    expect(await server.client.send('CONFIG', 'GET', 'watchdog*')).toBe('*0\r\n');
    expect(await getSetting(server.client, 'watchdog-period')).toBe('0');
  });

  test.each([
    ['repl-backlog-size', '2MB', '2097152'],
    ['slave-priority', '7', '7'],
    ['notify-keyspace-events', 'xE', 'xE'],
    ['notify-keyspace-events', 'KEg$lshzxetd', 'AKE'],
    ['availability-zone', 'z\xc3\xbcrich 1', 'z\xc3\xbcrich 1'],
    ['client-output-buffer-limit', 'pubsub 1k 2 3', 'normal 0 0 0 slave 268435456 67108864 60 pubsub 1000 2 3'],
  ])('%s set to %j reads back as %j', async (name, value, printed) => {
    expect(await server.client.send('CONFIG', 'SET', name, value)).toBe('+OK\r\n');
    expect(await getSetting(server.client, name)).toBe(printed);
  });

  test.each([
    [['timeout'], '-ERR syntax error\r\n'],
    [['nope', '1'], "-ERR Unknown option or number of arguments for CONFIG SET - 'nope'\r\n"],
    [['LFU-log-factor', '1'], formatSetError('LFU-log-factor', 'duplicate parameter')],
    [['databases', '1'], formatSetError('databases', "can't set immutable config")],
    [['dbfilename', 'x'], formatSetError('dbfilename', "can't set protected config")],
    [['timeout', '-1'], formatSetError('timeout', 'argument must be between 0 and 2147483647 inclusive')],
    [['masterauth', '\xff'], formatSetError('masterauth', 'argument must be UTF-8 text')],
    [['masterauth', 'x'.repeat(65537)], formatSetError('masterauth', 'argument must be at most 65536 bytes')],
    [['import-mode', 'yes'], formatSetError('import-mode', REFUSED['import-mode'].reason)],
    [['port', '0'], formatSetError('port', 'Unable to listen on this port. Check server logs.')],
  ])('invalid pair %# leaves the other settings unchanged', async (pair, reply) => {
    expect(await server.client.send('CONFIG', 'SET', 'lfu-log-factor', '3', ...pair)).toBe(reply);
    expect(await getSetting(server.client, 'lfu-log-factor')).toBe('10');
  });

  test('patterns over 4096 bytes are rejected', async () => {
    expect(await server.client.send('CONFIG', 'GET', '*'.repeat(5000))).toMatch(/^-ERR .* 4096 /);
  });

  test('a setting without effect is stored, and logged once', async () => {
    await server.client.call('CONFIG', 'SET', 'hz', '20');
    await server.client.call('CONFIG', 'SET', 'hz', '30', 'activedefrag', 'yes');
    expect(await getSetting(server.client, 'hz')).toBe('30');
    await waitUntil(() => server.log.includes('activedefrag'), { description: 'the notice' });
    expect(server.log.match(/\bhz\b/g)).toHaveLength(1);
  });

  test('REWRITE needs a file', async () => {
    expect(await server.client.send('CONFIG', 'REWRITE')).toBe('-ERR The server is running without a config file\r\n');
  });
});

test('a new limit applies at once', async () => {
  const client = await (await startServer()).connect();
  await client.call('CONFIG', 'SET', 'maxmemory', '1');
  await client.send('SET', 'a', '1');
  expect(await client.send('SET', 'b', '1')).toMatch(/^-OOM /);
});

test('RESETSTAT clears the counters', async () => {
  const client = await (await startServer()).connect();
  await client.call('GET', 'missing');
  expect(await client.call('INFO', 'stats')).toContain('keyspace_misses:1\r\n');
  expect(await client.send('CONFIG', 'RESETSTAT')).toBe('+OK\r\n');
  expect(await client.call('INFO', 'stats')).toContain('keyspace_misses:0\r\n');
});

test('a node rebinds to a free port, and keeps its port if the new one is in use', async () => {
  const [server, other, port] = await Promise.all([startServer(), startServer(), reservePort()]);
  const client = await server.connect();
  expect(await client.send('CONFIG', 'SET', 'port', String(other.port), 'bind', '127.0.0.1')).toBe(
    formatSetError('port', 'Unable to listen on this port. Check server logs.'),
  );
  expect(await (await server.connect()).send('PING')).toBe('+PONG\r\n');

  expect(await client.send('CONFIG', 'SET', 'port', String(port))).toBe('+OK\r\n');
  const moved = await TestClient.connect({ host: server.host, port });
  expect(await moved.send('PING')).toBe('+PONG\r\n');
  await expect(server.connect()).rejects.toThrow('ECONNREFUSED');
});

test('a node without an AOF moves to a free directory, and releases its old one', async () => {
  const [server, other] = await Promise.all([
    startServer({ args: ['--enable-protected-configs', 'local'] }),
    startServer(),
  ]);
  const client = await server.connect();
  const dir = createTestDir();
  expect(await client.send('CONFIG', 'SET', 'dir', dir)).toContain('would be left behind');
  await client.call('CONFIG', 'SET', 'appendonly', 'no');
  expect(await client.send('CONFIG', 'SET', 'dir', other.dir)).toContain('in use by another node');
  expect(await getSetting(client, 'dir')).toBe(server.dir);

  expect(await client.send('CONFIG', 'SET', 'dir', dir)).toBe('+OK\r\n');
  await expect(startServer({ dir })).rejects.toThrow('in use by another node');
  await startServer({ dir: server.dir });
});

describe('REWRITE', () => {
  test('persists changes across a restart, keeps comments, and restricts the mode for a new password', async () => {
    const included = relative('.', writeConf('timeout 1000'));
    const server = await startServer({ conf: `# Ours\nmaxclients 50\ninclude "${included}"\n` });
    chmodSync(server.confPath, 0o640);
    const client = await server.connect();
    await client.call('CONFIG', 'SET', 'maxclients', '60', 'timeout', '0', 'masterauth', 'a\nport 1');

    expect(await client.send('CONFIG', 'REWRITE')).toBe('+OK\r\n');

    expect(readFileSync(server.confPath, 'utf8')).toMatch(/^# Ours\nmaxclients 60\ninclude /);
    expect(statSync(server.confPath).mode & 0o777).toBe(0o600);
    await server.restart();
    expect(await (await server.connect()).call('CONFIG', 'GET', 'maxclients', 'timeout', 'masterauth')).toEqual([
      ...['maxclients', '60', 'timeout', '0', 'masterauth', 'a\nport 1'],
    ]);
  });

  test('writes through a symbolic link', async () => {
    const [dir, target] = [createTestDir(), writeConf('')];
    symlinkSync(target, join(dir, 'server.conf'));
    const server = await startServer({ dir, conf: '' });
    await (await server.connect()).call('CONFIG', 'REWRITE');
    expect(lstatSync(server.confPath).isSymbolicLink()).toBe(true);
    expect(readFileSync(target, 'utf8')).toContain(`port ${server.port}\n`);
  });

  test('does not change a file that has become invalid', async () => {
    const server = await startServer({ conf: '' });
    writeFileSync(server.confPath, 'prot 1');
    expect(await (await server.connect()).send('CONFIG', 'REWRITE')).toContain(
      `-ERR Rewriting config file: ${server.confPath}:1: `,
    );
    expect(readFileSync(server.confPath, 'utf8')).toBe('prot 1');
  });
});

test('an invalid file aborts startup with a one-line error', async () => {
  await expect(startServer({ conf: '\ntimeout soon' })).rejects.toThrow(
    /exited with 1:\n\S+server\.conf:2: timeout "soon": [^\n]+\n$/,
  );
});
