/** The embedded proxy, driven by Toxiproxy's own client. Only lower bounds of delays are asserted. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { type ToxicDirection, type ToxicType, Toxiproxy } from 'toxiproxy-node-client';
import { expect, onTestFinished, test } from 'vitest';
import { EmbeddedToxiproxy } from '../../../scripts/chaos/proxy/embedded-toxiproxy.ts';
import { splitAddress } from '../../../scripts/chaos/proxy/tcp-proxy.ts';
import { waitUntil } from '../../../scripts/system/wait-until.ts';

class TestSocket {
  text = '';
  closeReason: string | undefined;
  readonly socket: Socket;

  constructor(socket: Socket) {
    this.socket = socket;
    socket.setEncoding('latin1').on('data', (text) => (this.text += text));
    socket.on('error', (error: NodeJS.ErrnoException) => (this.closeReason = error.code));
    socket.on('close', () => (this.closeReason ??= 'closed'));
    onTestFinished(() => void socket.destroy());
  }

  waitForText = (text: string) => waitUntil(() => this.text === text);
  waitForClose = () => waitUntil(() => this.closeReason);
}

async function setUp() {
  const embedded = await EmbeddedToxiproxy.start();
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    embedded.close();
    server.close();
  });
  const toxiproxy = new Toxiproxy(embedded.url);
  const upstream = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const proxy = await toxiproxy.createProxy({ name: 'p', listen: '127.0.0.1:0', upstream });
  return {
    toxiproxy,
    proxy,
    async open() {
      const client = new TestSocket(connect(splitAddress(proxy.listen)));
      return { near: client, far: new TestSocket((await once(server, 'connection'))[0]) };
    },
    addToxic: (type: ToxicType, attributes: object, stream: ToxicDirection = 'upstream', toxicity = 1) =>
      proxy.addToxic({ name: '', type, stream, toxicity, attributes }),
    async request(method: string, path: string, body?: string, headers = {}) {
      const response = await fetch(embedded.url + path, { method, body, headers });
      return [response.status, await response.text()];
    },
  };
}

async function measureElapsedMs(work: () => Promise<unknown>): Promise<number> {
  const startedAtMs = performance.now();
  await work();
  return performance.now() - startedAtMs;
}

test('proxies and toxics are created, read, changed and removed', async () => {
  const { toxiproxy, proxy, request } = await setUp();
  expect(proxy.listen).toMatch(/^127\.0\.0\.1:[1-9]\d+$/);
  expect(await request('POST', '/proxies/p/toxics', '{"type":"latency","attributes":{"jitter":3}}')).toEqual([
    200,
    '{"type":"latency","stream":"downstream","toxicity":1,"attributes":{"latency":0,"jitter":3},"name":"latency_downstream"}',
  ]);
  await request('PATCH', '/proxies/p/toxics/latency_downstream', '{"attributes":{"latency":7}}');
  expect((await proxy.getToxic('latency_downstream')).attributes).toEqual({ latency: 7, jitter: 3 });

  await request('POST', '/proxies/p', '{"enabled":false}');
  expect((await toxiproxy.get('p')).enabled).toBe(false);
  await toxiproxy.reset();
  expect((await toxiproxy.get('p')).toJson()).toEqual(proxy.toJson());
  expect(await request('GET', '/proxies/p/toxics')).toEqual([200, '[]']);

  await proxy.remove();
  expect(await toxiproxy.getAll()).toEqual({});
});

test('populate keeps a proxy whose addresses match, and disabling one closes its connections', async () => {
  const { toxiproxy, proxy, open } = await setUp();
  const { near: client, far: upstream } = await open();
  await toxiproxy.populate([proxy.toJson(), { ...proxy.toJson(), name: '__proto__', listen: '127.0.0.1:0' }]);
  client.socket.write('still here');
  await upstream.waitForText('still here');
  expect((await toxiproxy.get('__proto__')).name).toBe('__proto__');

  await proxy.update({ ...proxy.toJson(), enabled: false });
  await Promise.all([client.waitForClose(), upstream.waitForClose()]);
  expect(await new TestSocket(connect(splitAddress(proxy.listen))).waitForClose()).toBe('ECONNREFUSED');
});

test.each([
  ['POST', '/proxies', '{"name":"p","upstream":"127.0.0.1:1"}', 409, 'proxy already exists'],
  ['POST', '/proxies', '{"name":"q","upstream":"no-port"}', 400, 'must be a loopback address'],
  ['POST', '/proxies', '{"name":"q","listen":":0","upstream":"127.0.0.1:1","enabled":false}', 400, 'loopback'],
  ['POST', '/proxies', '{"name":', 400, 'JSON'],
  ['POST', '/proxies/p/toxics', '{"type":"down"}', 400, 'type'],
  ['POST', '/proxies/p/toxics', '{"type":"latency","stream":"sideways"}', 400, 'stream'],
  ['POST', '/proxies/p/toxics', '{"type":"bandwidth","attributes":{"rate":-1}}', 400, 'rate'],
  ['GET', '/proxies/q', undefined, 404, 'proxy not found'],
  ['DELETE', '/proxies/p/toxics/t', undefined, 404, 'toxic not found'],
  ['GET', '/proxies/%', undefined, 400, 'URI'],
])('%s %s %s is rejected', async (method, path, body, status, cause) => {
  const { request } = await setUp();
  expect(await request(method, path, body)).toEqual([status, expect.stringContaining(cause)]);
});

test('a request from a browser is rejected', async () => {
  const { request } = await setUp();
  expect(await request('GET', '/proxies', undefined, { 'user-agent': 'Mozilla/5.0' })).toEqual([
    403,
    'User agent not allowed\n',
  ]);
});

test.each<[ToxicType, object, number]>([
  ['latency', { latency: 80, jitter: 30 }, 50],
  ['bandwidth', { rate: 10_000 }, 100],
  ['slicer', { average_size: 1000, size_variation: 24, delay: 100 }, 90],
  ['slow_close', { delay: 100 }, 100],
])('%s delays a megabyte and its close, and keeps every byte in order', async (type, attributes, minMs) => {
  const { open, addToxic } = await setUp();
  const { near: client, far: upstream } = await open();
  await addToxic(type, attributes);
  const text = randomBytes(500_000).toString('hex');
  const sendAll = () => client.socket.end(text) && upstream.waitForClose();
  expect(await measureElapsedMs(sendAll)).toBeGreaterThanOrEqual(minMs);
  expect(upstream.text === text).toBe(true);
});

test('a rate of 0 stalls one direction until it is removed', async () => {
  const { open, addToxic } = await setUp();
  const { near: client, far: upstream } = await open();
  const toxic = await addToxic('bandwidth', { rate: 0 });
  client.socket.write('held');
  upstream.socket.write('free');
  await client.waitForText('free');
  expect(upstream.text).toBe('');
  await toxic.remove();
  await upstream.waitForText('held');
});

test('a timeout drops data, and closes the connection when it is removed or expires', async () => {
  const { open, addToxic } = await setUp();
  const { near: client, far: upstream } = await open();
  const toxic = await addToxic('timeout', { timeout: 0 });
  client.socket.write('lost');
  upstream.socket.write('kept');
  await client.waitForText('kept');
  await toxic.remove();
  await upstream.waitForClose();
  expect(upstream.text).toBe('');

  await addToxic('timeout', { timeout: 50 });
  expect(await measureElapsedMs(async () => (await open()).near.waitForClose())).toBeGreaterThanOrEqual(50);
});

test('reset_peer resets the connection on the first data', async () => {
  const { open, addToxic } = await setUp();
  await addToxic('reset_peer', { timeout: 10 });
  const { near: client, far: upstream } = await open();
  client.socket.write('hello');
  expect(await client.waitForClose()).toBe('ECONNRESET');
  expect(upstream.text).toBe('');
});

test('limit_data forwards only its byte limit, and a toxicity of 0 has no effect', async () => {
  const { open, addToxic } = await setUp();
  await addToxic('limit_data', { bytes: 4 }, 'downstream');
  await addToxic('limit_data', { bytes: 1 }, 'upstream', 0);
  const { near: client, far: upstream } = await open();
  client.socket.write('request');
  await upstream.waitForText('request');
  upstream.socket.write('response');
  await client.waitForClose();
  expect(client.text).toBe('resp');
});
