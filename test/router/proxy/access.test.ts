import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Buf } from '../../../node/protocol/bytes.ts';
import { RouterProxy } from '../../../router/proxy/proxy.ts';
import { buildTlsFlags, connectTls, createAuthority, issueCertificate } from '../../support/certificates.ts';
import { runCli } from '../../support/cli.ts';
import { reservePort, startCluster, startServer, TestClient } from '../../support/index.ts';
import { startRouter } from '../../support/router.ts';

async function readStartupError(seed: string, flags: string[] = [], password = ''): Promise<string> {
  const args = ['router', '--port', String(await reservePort()), '--seed', seed, ...flags];
  const { code, stderr } = await runCli(args, undefined, { SLOTKEEP_PASSWORD: password });
  expect(code).toBe(1);
  return stderr;
}

test('clients act as their own user, never as the router or as an earlier client', async () => {
  const { nodes } = await startCluster({ shards: 2 });
  const router = await startRouter(nodes[0]);
  const admin = await router.connect();
  await admin.call('ACL', 'SETUSER', 'ann', 'on', '>pw', '~a*', '+get', '+set');
  await admin.call('CONFIG', 'SET', 'requirepass', 'secret');

  const client = await router.connect();
  expect(await client.send('GET', 'a')).toBe('-NOAUTH Authentication required.\r\n');
  expect(await client.send('AUTH', 'ann', 'wrong')).toMatch(/^-WRONGPASS/);
  expect(await client.send('AUTH', 'ann', 'x'.repeat(12_000))).toMatch(/^-WRONGPASS/);
  expect(await client.send('AUTH', 'ann', 'pw')).toBe('+OK\r\n');
  expect(await client.send('SET', 'a', '1')).toBe('+OK\r\n');
  expect(await client.send('GET', 'b')).toMatch(/^-NOPERM/);
  expect(await client.send('SUBSCRIBE', 'news')).toMatch(/^-NOPERM/);
  expect(await client.send('RESET')).toBe('+RESET\r\n');
  expect(await client.send('GET', 'a')).toMatch(/^-NOAUTH/);

  const unauthenticated = await (await startRouter(nodes[0], [], 'secret')).connect();
  expect(await unauthenticated.send('GET', 'a')).toMatch(/^-NOAUTH/);
  expect(await readStartupError(`127.0.0.1:${nodes[0].port}`, [], 'wrong')).toMatch(
    /^slotkeep: .*WRONGPASS.*SLOTKEEP_PASSWORD/,
  );
});

test('TLS works toward clients and nodes, and an untrusted node is rejected with the cause', async () => {
  const ca = await createAuthority();
  const identity = await issueCertificate(ca, 'node');
  const port = await reservePort();
  await startServer({ args: ['--tls-port', String(port), ...buildTlsFlags(ca, identity)] });
  const clientCertFlags = ['--seed-cert-file', identity.certFile, '--seed-key-file', identity.keyFile];
  const router = await startRouter({ port }, [
    ...buildTlsFlags(ca, identity),
    ...clientCertFlags,
    '--seed-ca-cert-file',
    ca.certFile,
  ]);

  const client = await connectTls(router.port, ca, { cert: identity.cert, key: identity.key });
  expect(await client.send('INCR', 'a')).toBe(':1\r\n');
  expect(await client.send('SELECT', 1)).toBe('+OK\r\n');
  expect(await client.send('SELECT', 99)).toMatch(/^-ERR DB index/);
  expect(await client.send('GET', 'a')).toBe('$-1\r\n');
  await expect(connectTls(router.port, ca).then((unauthenticated) => unauthenticated.send('PING'))).rejects.toThrow();
  expect(await readStartupError(`127.0.0.1:${port}`, clientCertFlags)).toMatch(/^slotkeep: .*certificate/);
});

test('protected mode rejects remote hosts until the default user has a password', async () => {
  const server = await startServer();
  const backend = { seeds: [{ host: server.host, port: server.port }] };
  const proxy = await RouterProxy.start({ backend, port: await reservePort(), log: () => {} });
  const listener = createServer((socket) => {
    // The traffic stays on loopback; only the address that the router sees is remote.
    const receive = proxy.accept(Object.defineProperty(socket, 'remoteAddress', { value: '192.0.2.1' }));
    socket.on('data', (chunk) => receive?.(new Buf(chunk), chunk.length));
  });
  await once(listener.listen(0, server.host), 'listening');
  onTestFinished(() => {
    proxy.close();
    listener.close();
  });
  const connect = () => TestClient.connect({ host: server.host, port: (listener.address() as AddressInfo).port });

  expect(await (await connect()).send('AUTH', 'default', 'anything')).toMatch(/^-DENIED /);
  await (await server.connect()).call('CONFIG', 'SET', 'requirepass', 'pw');
  const clients = await Promise.all(Array.from({ length: 100 }, connect));
  const replies = await Promise.all(clients.map((client) => client.send('AUTH', 'pw')));
  expect(new Set(replies)).toEqual(new Set(['+OK\r\n']));
});

test('an invalid or unreachable seed is reported in one line', async () => {
  expect(await readStartupError('localhost')).toMatch(/^slotkeep: .*localhost.*\n$/);
  expect(await readStartupError(`127.0.0.1:${await reservePort()}`)).toMatch(/^slotkeep: .*ECONNREFUSED.*\n$/);
});

test('after --max-pause-ms, a command fails with UNAVAILABLE', async () => {
  const server = await startServer();
  const client = await (await startRouter(server, ['--max-pause-ms', '300'])).connect();
  await client.call('PING');
  await server.kill();
  expect(await client.send('GET', 'a')).toMatch(/^-UNAVAILABLE .*ECONNREFUSED/);
  await server.restart();
  expect(await client.send('INCR', 'a')).toBe(':1\r\n');
});
