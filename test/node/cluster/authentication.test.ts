/** Passwords and TLS on the links between nodes. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { buildTlsFlags, connectTls, createAuthority, issueCertificate } from '../../support/certificates.ts';
import { runCli, startCli } from '../../support/cli.ts';
import { createTestDir, reservePort, startServer, type TestClient, waitUntil } from '../../support/index.ts';
import { migrateAtomically, openSlot, readNodeId } from '../../support/migration.ts';

async function createCertificates() {
  const ca = await createAuthority();
  return { ca, node: await issueCertificate(ca, 'node') };
}

test('cluster.yml gives a whole cluster a password and TLS', async () => {
  const { ca, node } = await createCertificates();
  const dir = createTestDir();
  const port = await reservePort(5);
  writeFileSync(join(dir, 'ca.crt'), ca.cert);
  writeFileSync(
    join(dir, 'cluster.yml'),
    `shards: 2\nbase-port: ${port}\nrouter-port: ${port + 4}\npassword: { env: THE_PASSWORD }
tls: { cert-file: ${node.certFile}, key-file: ${node.keyFile}, ca-cert-file: ca.crt }`,
  );
  const up = startCli(['up'], dir, { THE_PASSWORD: 'hunter 2' });
  await up.waitForOutput('The cluster is ready');

  const client = await connectTls(port, ca, node);
  expect(await client.send('GET', 'a')).toBe('-NOAUTH Authentication required.\r\n');
  await client.call('AUTH', 'hunter 2');
  expect(await client.send('GET', 'a')).toBe(`-MOVED 15495 127.0.0.1:${port + 1}\r\n`);
  await client.call('SET', 'b', '1');
  expect(await client.call('WAIT', 1, 20_000)).toBe(1);
  expect(await client.call('INFO', 'replication')).toContain(`port=${port + 2},state=online`);
  expect(await client.call('CONFIG', 'GET', 'port', 'cluster-secret')).toEqual([
    ...['port', '0'],
    ...['cluster-secret', expect.stringMatching(/^[\da-f]{64}$/)],
  ]);
  const routed = await connectTls(port + 4, ca, node);
  expect(await routed.send('GET', 'b')).toBe('-NOAUTH Authentication required.\r\n');
  await routed.call('AUTH', 'hunter 2');
  expect(await routed.call('MGET', 'a', 'b')).toEqual([null, '1']);
  expect(up.stdout + up.stderr).not.toContain('hunter');
  expect((await runCli(['down'], dir)).stdout).toContain('Stopped the cluster');
});

test('TLS clients are shown TLS ports and plain clients plain ones, and a node of another CA cannot join', async () => {
  const { ca, node } = await createCertificates();
  const start = async (identity = node) => {
    const tlsPort = await reservePort();
    const args = [
      '--cluster-enabled',
      'yes',
      '--tls-cluster',
      'yes',
      '--tls-port',
      `${tlsPort}`,
      '--loglevel',
      'debug',
    ];
    const server = await startServer({ args: [...args, ...buildTlsFlags(ca, identity)] });
    return { server, tlsPort, plain: await server.connect() };
  };
  const [a, b, untrusted] = await Promise.all([
    start(),
    start(),
    issueCertificate(await createAuthority('Other'), 'x').then(start),
  ]);
  await b.plain.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await a.plain.call('CLUSTER', 'MEET', '127.0.0.1', b.tlsPort);
  await waitUntil(async () => (await a.plain.send('GET', 'a')) === `-MOVED 15495 127.0.0.1:${b.server.port}\r\n`);

  const secure = await connectTls(a.tlsPort, ca, node);
  expect(await secure.send('GET', 'a')).toBe(`-MOVED 15495 127.0.0.1:${b.tlsPort}\r\n`);
  for (const [client, port] of [
    [a.plain, b.server.port],
    [secure, b.tlsPort],
  ] as const) {
    expect(await client.send('CLUSTER', 'SLOTS')).toContain(`127.0.0.1\r\n:${port}\r\n`);
    expect(await client.send('CLUSTER', 'NODES')).toContain(`127.0.0.1:${port}@${b.tlsPort + 10_000}`);
    expect(await client.send('CLUSTER', 'SHARDS')).toContain(
      `port\r\n:${b.server.port}\r\n$8\r\ntls-port\r\n:${b.tlsPort}\r\n`,
    );
  }

  await untrusted.plain.call('CLUSTER', 'MEET', '127.0.0.1', a.tlsPort);
  await waitUntil(() => untrusted.server.log.includes('No node replied to the MEET'));
  expect(await a.plain.call('CLUSTER', 'INFO')).toContain('cluster_known_nodes:2\r\n');
});

test('a replica syncs over TLS as a restricted user, but not from a primary of another CA', async () => {
  const { ca, node } = await createCertificates();
  const tlsPort = await reservePort();
  const user = ['--user', 'copy', 'on', '>pw', '+psync', '+replconf', '+ping'];
  const primary = await (
    await startServer({ args: ['--tls-port', `${tlsPort}`, ...buildTlsFlags(ca, node), ...user] })
  ).connect();
  const value = 'v'.repeat(1_000_000);
  await primary.call('SET', 'before', value);

  const replicaArgs = ['--replicaof', '127.0.0.1', `${tlsPort}`, '--primaryuser', 'copy', '--primaryauth', 'pw'];
  const server = await startServer({
    args: ['--tls-replication', 'yes', ...buildTlsFlags(await createAuthority('Other'), node), ...replicaArgs],
  });
  const replica = await server.connect();
  await waitUntil(() => server.log.includes('certificate'));
  expect(await replica.call('INFO', 'replication')).toContain('master_link_status:down');

  await replica.call('CONFIG', 'SET', 'tls-ca-cert-file', ca.certFile);
  await waitUntil(async () => (await replica.send('STRLEN', 'before')) === ':1000000\r\n');
  await primary.call('SET', 'after', value);
  await waitUntil(async () => (await replica.call('GET', 'after')) === value);
});

test('slots migrate over TLS and with a password, atomically and key by key', async () => {
  const { ca, node } = await createCertificates();
  const start = async () => {
    const port = await reservePort();
    const cluster = ['--cluster-enabled', 'yes', '--tls-cluster', 'yes', '--tls-replication', 'yes'];
    const authArgs = ['--requirepass', 'pw', '--primaryauth', 'pw'];
    const server = await startServer({
      args: [...cluster, ...authArgs, '--tls-port', `${port}`, ...buildTlsFlags(ca, node)],
    });
    const connect = async () => {
      const client = await connectTls(port, ca, node);
      await client.call('AUTH', 'pw');
      return client;
    };
    return { server, port, connect, client: await connect() };
  };
  const [a, b] = await Promise.all([start(), start()]);
  await a.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await b.client.call('CLUSTER', 'MEET', '127.0.0.1', a.port);
  for (const { client } of [a, b])
    await waitUntil(async () => (await client.call<[]>('CLUSTER', 'SHARDS')).length === 2);
  const large = 'v'.repeat(2_000_000);
  await waitUntil(async () => (await a.client.send('MSET', '{b}large', large, '{b}small', 1)) === '+OK\r\n');

  await migrateAtomically(a.client, b.client, 3300);
  expect(await a.client.send('GET', '{b}small')).toBe(`-MOVED 3300 127.0.0.1:${b.port}\r\n`);
  expect(await b.client.call('MGET', '{b}large', '{b}small')).toEqual([large, '1']);

  await openSlot(b.client, a.client, 3300);
  const migrate = (client: TestClient, key: string, ...options: string[]) =>
    client.send('MIGRATE', '127.0.0.1', a.port, key, 0, 60_000, ...options, 'AUTH', 'pw');
  expect(await migrate(b.client, '{b}large')).toBe('+OK\r\n');
  // After its restart, the source makes the target delete this copy.
  expect(await migrate(b.client, '{b}small', 'COPY')).toBe('+OK\r\n');
  await b.server.restart();
  const source = await b.connect();
  await waitUntil(async () => (await source.send('SET', '{b}small', 2)) === '+OK\r\n');
  expect(await migrate(source, '{b}small')).toBe('+OK\r\n');
  await a.client.call('CLUSTER', 'SETSLOT', 3300, 'NODE', await readNodeId(a.client), 'TIMEOUT', 30_000);
  expect(await a.client.call('MGET', '{b}large', '{b}small')).toEqual([large, '2']);
});
