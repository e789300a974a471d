/** TLS for clients: authentication, certificate reloading and invalid files. */
import { createPrivateKey } from 'node:crypto';
import { copyFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { expect, test } from 'vitest';
import { buildTlsFlags, connectTls, createAuthority, issueCertificate } from '../../support/certificates.ts';
import { runCli } from '../../support/cli.ts';
import { createTestDir, reservePort, startServer, TestClient, waitUntil } from '../../support/index.ts';

async function startTlsServer(...args: string[]) {
  const ca = await createAuthority();
  const node = await issueCertificate(ca, 'node');
  const port = await reservePort();
  const server = await startServer({ args: ['--tls-port', `${port}`, ...buildTlsFlags(ca, node), ...args] });
  const connect = (options = {}) => connectTls(port, ca, options);
  const ping = async (options = {}) => (await connect(options)).send('PING');
  const getServerCommonName = async () => ((await connect(node)).socket as TLSSocket).getPeerCertificate().subject.CN;
  return { ca, node, port, server, connect, ping, getServerCommonName };
}

test('transfers large values and pipelines, and replies after a half-close', async () => {
  const { node, connect } = await startTlsServer();
  const client = await connect(node);
  const value = 'v'.repeat(3_000_000);
  await client.send('SET', 'big', value);
  expect(await client.call('GET', 'big')).toBe(value);

  const replies = Array.from({ length: 2000 }, () => client.send('INCR', 'n'));
  client.socket.end();
  expect((await Promise.all(replies)).at(-1)).toBe(':2000\r\n');
});

test('requires a certificate from a trusted authority, and rejects plain text', async () => {
  const { node, port, ping } = await startTlsServer();
  await expect(ping()).rejects.toThrow();
  await expect(ping(await issueCertificate(await createAuthority('Other'), 'stranger'))).rejects.toThrow();
  const plain = await TestClient.connect({ host: '127.0.0.1', port });
  plain.socket.removeAllListeners('data').resume();
  await expect(plain.send('PING')).rejects.toThrow('closed');
  expect(await ping(node)).toBe('+PONG\r\n');
});

test('an optional certificate may be missing, but not invalid', async () => {
  const { server, ping } = await startTlsServer('--tls-auth-clients', 'optional');
  const untrusted = await issueCertificate(await createAuthority('Other'), 'stranger');
  expect(await ping()).toBe('+PONG\r\n');
  await expect(ping(untrusted)).rejects.toThrow();

  await (await server.connect()).call('CONFIG', 'SET', 'tls-auth-clients', 'no');
  expect(await ping(untrusted)).toBe('+PONG\r\n');
});

test.each([
  ['CN', 'ada'],
  ['URI', 'spiffe://test/ada'],
])('a certificate authenticates the user that its %s names', async (field, name) => {
  const { ca, connect } = await startTlsServer(
    '--tls-auth-clients-user',
    field,
    '--requirepass',
    'pw',
    '--user',
    name,
    'on',
    '+@all',
  );
  const [ada, bob] = [
    await connect(await issueCertificate(ca, 'ada')),
    await connect(await issueCertificate(ca, 'bob')),
  ];
  expect(await bob.send('PING')).toBe('-NOAUTH Authentication required.\r\n');
  expect(await ada.call('ACL', 'WHOAMI')).toBe(name);
  expect(await ada.call('INFO', 'stats')).toContain('acl_access_denied_tls_cert:1\r\n');
});

test('enforces tls-protocols and tls-ciphersuites', async () => {
  const { node, connect, ping } = await startTlsServer(
    '--tls-protocols',
    'TLSv1.3',
    '--tls-ciphersuites',
    'TLS_CHACHA20_POLY1305_SHA256',
  );
  await expect(ping({ ...node, maxVersion: 'TLSv1.2' })).rejects.toThrow('protocol version');
  expect(((await connect(node)).socket as TLSSocket).getCipher().name).toBe('TLS_CHACHA20_POLY1305_SHA256');
});

test('CONFIG SET reloads the files, and keeps the old credentials if the new ones are invalid', async () => {
  const { ca, node, connect, getServerCommonName } = await startTlsServer();
  const client = await connect(node);
  const next = await issueCertificate(ca, 'next');
  copyFileSync(next.certFile, node.certFile);
  expect(await client.send('CONFIG', 'SET', 'tls-cert-file', node.certFile)).toMatch(
    new RegExp(`^-ERR .*${node.keyFile}.*${node.certFile}`),
  );
  expect(await getServerCommonName()).toBe('node');

  copyFileSync(next.keyFile, node.keyFile);
  expect(await client.send('CONFIG', 'SET', 'tls-cert-file', node.certFile)).toBe('+OK\r\n');
  expect(await getServerCommonName()).toBe('next');
});

test('tls-auto-reload-interval loads renewed files', async () => {
  const { ca, node, getServerCommonName } = await startTlsServer('--tls-auto-reload-interval', '1');
  const next = await issueCertificate(ca, 'next');
  copyFileSync(next.certFile, node.certFile);
  copyFileSync(next.keyFile, node.keyFile);
  await waitUntil(async () => (await getServerCommonName()) === 'next');
});

test('a running node enables TLS, with an encrypted key and a directory of authorities', async () => {
  const ca = await createAuthority();
  const node = await issueCertificate(ca, 'node');
  const encryptedKey = createPrivateKey(node.key).export({
    type: 'pkcs8',
    format: 'pem',
    cipher: 'aes-256-cbc',
    passphrase: 'pp',
  });
  writeFileSync(node.keyFile, encryptedKey);
  const authorities = createTestDir();
  copyFileSync(ca.certFile, `${authorities}/ca.crt`);
  const port = await reservePort();
  const client = await (await startServer()).connect();
  const configSetArgs = [
    'CONFIG',
    'SET',
    'tls-port',
    port,
    'tls-cert-file',
    node.certFile,
    'tls-key-file',
    node.keyFile,
    'tls-ca-cert-dir',
    authorities,
  ];

  expect(await client.send(...configSetArgs)).toContain('tls-key-file-pass');
  expect(await client.send(...configSetArgs, 'tls-key-file-pass', 'pp')).toBe('+OK\r\n');
  expect(await (await connectTls(port, ca, node)).send('PING')).toBe('+PONG\r\n');
});

test('an invalid file aborts startup with one line that names it', async () => {
  const ca = await createAuthority();
  const node = await issueCertificate(ca, 'node');
  const expired = await issueCertificate(ca, 'old', {
    notBeforeDate: new Date('2020-01-01'),
    notAfterDate: new Date('2020-02-01'),
  });
  const port = await reservePort();
  const getStartupError = async (...flags: string[]) =>
    (
      await runCli(
        ['server', '--port', '0', '--tls-port', `${port}`, ...buildTlsFlags(ca, node), ...flags],
        createTestDir(),
      )
    ).stderr;
  const missing = `${dirname(node.certFile)}/none`;
  const expectOneLine = (stderr: string, ...parts: string[]) => {
    expect(stderr.split('\n')).toHaveLength(2);
    for (const part of parts) expect(stderr).toContain(part);
  };

  expectOneLine(
    await getStartupError('--tls-cert-file', missing),
    'tls-cert-file',
    missing,
    'no such file or directory',
  );
  expectOneLine(await getStartupError('--tls-ca-cert-file', ca.keyFile), 'tls-ca-cert-file', ca.keyFile, 'PEM');
  expectOneLine(await getStartupError(...buildTlsFlags(ca, expired)), expired.certFile, 'Feb  1 00:00:00 2020 GMT');
  expect(await getStartupError('--tls-ca-cert-file', '')).toContain('tls-ca-cert-file');
});

test('tls-ca-cert-dir may also contain private keys and broken links, but needs a certificate', async () => {
  const { ca, node, server, ping } = await startTlsServer();
  const client = await server.connect();
  const directory = dirname(ca.certFile);
  symlinkSync('missing.pem', join(directory, '1a2b3c4d.0'));
  await client.call('CONFIG', 'SET', 'tls-ca-cert-file', '', 'tls-ca-cert-dir', directory);
  expect(await ping(node)).toBe('+PONG\r\n');

  rmSync(ca.certFile);
  expect(await client.send('CONFIG', 'SET', 'tls-ca-cert-dir', directory)).toMatch(
    new RegExp(`^-ERR .*tls-ca-cert-dir ${directory} `),
  );
});

test('tls-groups limits the key exchange', async () => {
  const { node, ping } = await startTlsServer('--tls-groups', 'secp384r1');
  expect(await ping({ ...node, ecdhCurve: 'secp384r1' })).toBe('+PONG\r\n');
  await expect(ping({ ...node, ecdhCurve: 'prime256v1' })).rejects.toThrow();
});

test('a replica announces the TLS port that CONFIG SET gave it', async () => {
  const { ca, node, port, server } = await startTlsServer();
  const replica = await (await startServer({ args: buildTlsFlags(ca, node) })).connect();
  const replicaPort = await reservePort();
  await replica.call('CONFIG', 'SET', 'tls-port', replicaPort, 'tls-replication', 'yes');
  await replica.call('REPLICAOF', server.host, port);

  const primary = await server.connect();
  const getAnnouncedPort = async () => /,port=(\d+)/.exec(await primary.call<string>('INFO', 'replication'))?.[1];
  expect(await waitUntil(getAnnouncedPort, { description: 'the replica to connect' })).toBe(String(replicaPort));
});
