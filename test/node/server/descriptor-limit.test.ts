/** More clients than the open-file limit allows. */
import { connect, type Socket } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CLI_PATH } from '../../../scripts/system/paths.ts';
import { LOOPBACK } from '../../../scripts/system/ports.ts';
import { buildTlsFlags, createAuthority, issueCertificate } from '../../support/certificates.ts';
import { RunningCommand } from '../../support/cli.ts';
import { readInfoNumber, reservePort, startCluster, type TestClient, waitUntil } from '../../support/index.ts';
import { HAS_PRLIMIT, startWithFileLimit } from '../../support/resource-limits.ts';

const FILE_LIMIT = 256;
const CLIENT_COUNT = 400;

/** Returns an array that collects the data that each connection had received when the server closed it. */
function openIdleConnections(port: number): string[] {
  const rejections: string[] = [];
  const sockets: Socket[] = Array.from({ length: CLIENT_COUNT }, () => {
    let received = '';
    return connect(port, LOOPBACK)
      .on('data', (chunk) => (received += chunk))
      .on('error', () => {})
      .on('close', () => rejections.push(received));
  });
  onTestFinished(() => sockets.forEach((socket) => void socket.destroy()));
  return rejections;
}

async function expectFilesUsable(client: TestClient): Promise<void> {
  expect(await client.send('SET', 'key', 'value')).toBe('+OK\r\n');
  expect(await client.send('SAVE')).toBe('+OK\r\n');
  await client.call('BGREWRITEAOF');
  await waitUntil(async () => (await readInfoNumber(client, 'aof_rewrite_in_progress')) === 0, {
    description: 'the rewrite',
  });
  expect(await client.call('INFO')).toContain('aof_last_bgrewrite_status:ok');
}

describe.runIf(HAS_PRLIMIT)(`with ${FILE_LIMIT} descriptors and ${CLIENT_COUNT} clients`, () => {
  test('a node lowers maxclients, rejects further clients with an error, and still writes its files', async () => {
    const server = await startWithFileLimit(FILE_LIMIT, { args: ['--maxclients', '4294967295'] });
    const client = await server.connect();
    expect(await client.call('CONFIG', 'GET', 'maxclients')).toEqual(['maxclients', '192']);
    const rejections = openIdleConnections(server.port);
    await waitUntil(() => rejections.length === CLIENT_COUNT - 191, { description: 'the rejections' });

    expect(new Set(rejections)).toEqual(new Set(['-ERR max number of clients reached\r\n']));
    await expectFilesUsable(client);
    expect(server.log).toMatch(/maxclients .* 4294967295 .* 192/);
    expect(await client.send('CONFIG', 'SET', 'maxclients', 193)).toBe(
      "-ERR CONFIG SET failed (possibly related to argument 'maxclients') - The operating system is not able to handle the specified number of clients, try with 192\r\n",
    );
  });

  test('unfinished TLS handshakes count against the limit', async () => {
    const authority = await createAuthority();
    const tlsPort = await reservePort();
    const args = [
      '--tls-port',
      String(tlsPort),
      ...buildTlsFlags(authority, await issueCertificate(authority, 'node')),
    ];
    const client = await (await startWithFileLimit(FILE_LIMIT, { args })).connect();
    await client.call('PING');
    const rejections = openIdleConnections(tlsPort);
    await waitUntil(() => rejections.length >= CLIENT_COUNT - 200, { description: 'the rejections' });

    await expectFilesUsable(client);
  });

  test('a router rejects the clients that would use the descriptors reserved for nodes', async () => {
    const [node] = (await startCluster({ shards: 1 })).nodes;
    const port = await reservePort();
    const argv = ['router', `--port=${port}`, `--seed=${node.host}:${node.port}`];
    const router = new RunningCommand(['prlimit', `--nofile=${FILE_LIMIT}`, process.execPath, CLI_PATH, ...argv]);
    await router.waitForOutput('listening');
    const rejections = openIdleConnections(port);
    await waitUntil(() => rejections.length === CLIENT_COUNT - 128, { description: 'the rejections' });

    expect(new Set(rejections)).toEqual(new Set(['-ERR max number of clients reached\r\n']));
  });
});

test.runIf(HAS_PRLIMIT)('a limit that leaves no descriptor for clients aborts startup', async () => {
  await expect(startWithFileLimit(64)).rejects.toThrow(/ 64 .*ulimit -n/);
});
