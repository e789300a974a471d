import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createTestDir, readInfoNumber, startServer, TestClient, useServer, waitUntil } from '../../support/index.ts';

describe('a connection', () => {
  const server = useServer();

  test('accepts RESP and inline commands in one pipeline', async () => {
    server.client.write('set k "a b"\r\n*2\r\n$3\r\nGET\r\n$1\r\nk\r\nPING\n');
    const replies = [await server.client.next(), await server.client.next(), await server.client.next()];
    expect(replies).toEqual(['+OK\r\n', '$3\r\na b\r\n', '+PONG\r\n']);
  });

  test('is closed after a malformed request, once its earlier replies are sent, without affecting others', async () => {
    const malformedClient = await server.connect();
    malformedClient.write('SET kept 1\r\n*1\r\n$-5\r\nSET dropped 1\r\n');
    expect(await malformedClient.next()).toBe('+OK\r\n');
    expect(await malformedClient.next()).toBe('-ERR Protocol error: invalid bulk length\r\n');
    await malformedClient.closed;
    expect(await server.client.send('DBSIZE')).toBe(':1\r\n');
  });

  test('cannot forge a reply through an error that quotes it', async () => {
    expect(await server.client.send('nope\r\n+OK', 'a')).toBe(
      "-ERR unknown command 'nope  +OK', with args beginning with: 'a' \r\n",
    );
  });

  test('is closed after an HTTP request line, before the body runs', async () => {
    const browser = await server.connect();
    browser.write('POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET planted 1\r\n');
    await browser.closed;
    expect(await server.client.send('GET', 'planted')).toBe('$-1\r\n');
  });

  test('gets its replies after a half-close', async () => {
    const socket = connect(server.port, server.host).end('SET a 1\r\nGET a\r\n');
    expect((await socket.toArray()).join('')).toBe('+OK\r\n$1\r\n1\r\n');
  });

  test('transfers a value that spans many reads, in both directions', async () => {
    const value = Buffer.alloc(20_000_000, 'abcdefg');
    await server.client.send('SET', 'big', value);
    const socket = connect(server.port, server.host).end('GET big\r\n');
    const reply = Buffer.concat(await socket.toArray());
    expect(reply.equals(Buffer.concat([Buffer.from('$20000000\r\n'), value, Buffer.from('\r\n')]))).toBe(true);
  });

  test('allocates no memory for a length that it only declares', async () => {
    const before = await readInfoNumber(server.client, 'used_memory_rss');
    for (let i = 0; i < 20; i++) (await server.connect()).write('*16000000\r\n$3\r\nSET\r\n$500000000\r\nx');
    await server.client.send('PING');
    expect((await readInfoNumber(server.client, 'used_memory_rss')) - before).toBeLessThan(50_000_000);
  });

  test('is paused while it does not read, and gets every reply when it does', async () => {
    await server.client.send('SET', 'page', 'x'.repeat(100_000));
    const socket = connect(server.port, server.host).pause();
    socket.end(`SET started 1\r\n${'GET page\r\n'.repeat(2000)}SET finished 1\r\n`);
    await waitUntil(async () => (await server.client.call('GET', 'started')) === '1', {
      description: 'the pipeline to start',
    });
    for (let i = 0; i < 20; i++) expect(await server.client.send('GET', 'finished')).toBe('$-1\r\n');

    let receivedBytes = 0;
    for await (const chunk of socket) receivedBytes += chunk.length;
    expect(receivedBytes).toBe(2000 * 100_011 + 10);
    expect(await server.client.send('GET', 'finished')).toBe('$1\r\n1\r\n');
  });
});

describe('limits', () => {
  test('a client over maxclients gets an error', async () => {
    const server = await startServer({ args: ['--maxclients', '1'] });
    await (await server.connect()).send('PING');
    const extraClient = await server.connect();
    expect(await extraClient.next()).toBe('-ERR max number of clients reached\r\n');
    await extraClient.closed;
  });

  test('a request over the query buffer limit closes its connection', async () => {
    const server = await startServer({ args: ['--client-query-buffer-limit', '1mb'] });
    const client = await server.connect();
    await expect(client.send('SET', 'k', 'x'.repeat(2_000_000))).rejects.toThrow('closed');
    expect(await (await server.connect()).send('DBSIZE')).toBe(':0\r\n');
  });

  test('a client over its output limit is closed', async () => {
    const server = await startServer({ args: ['--client-output-buffer-limit', 'normal 1mb 0 0'] });
    await (await server.connect()).send('SET', 'page', 'x'.repeat(100_000));
    const socket = connect(server.port, server.host).pause();
    socket.write('GET page\r\n'.repeat(2000));
    await waitUntil(async () => server.log.includes('client-output-buffer-limit'), { description: 'the drop' });
    socket.destroy();
  });

  test('an idle client is closed after the timeout', async () => {
    const server = await startServer({ args: ['--timeout', '1'] });
    const client = await server.connect();
    expect(await client.send('PING')).toBe('+PONG\r\n');
    await client.closed;
  });
});

describe('starting', () => {
  test('a Unix socket serves clients, also after a kill left its file behind', async () => {
    const path = join(createTestDir(), 'node.sock');
    const server = await startServer({ args: ['--unixsocket', path] });
    await server.kill('SIGKILL');
    await server.restart();
    const socket = connect(path);
    await once(socket, 'connect');
    expect(await new TestClient(socket).send('PING')).toBe('+PONG\r\n');
  });

  test('a port that is in use aborts startup with an error that names it', async () => {
    const { port } = await startServer();
    await expect(startServer({ args: ['--port', String(port)] })).rejects.toThrow(
      new RegExp(`${port} .*127\\.0\\.0\\.1.*--port`),
    );
  });

  test('a data directory serves one node at a time', async () => {
    const first = await startServer();
    await expect(startServer({ dir: first.dir })).rejects.toThrow(new RegExp(`${first.dir} .*--dir`));
    await first.kill('SIGKILL');
    expect(await (await (await startServer({ dir: first.dir })).connect()).send('PING')).toBe('+PONG\r\n');
  });
});
