/** What `valkey-cli --rdb` and `--functions-rdb` send. */
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { startCluster, startServer, type TestServer } from '../../support/index.ts';

const LIBRARY = "#!lua name=lib\nredis.register_function('f', function() return 1 end)";

/** Resolves to all bytes that the node sends, up to the end of the RDB file or an error reply. */
async function fetchRdb({ host, port }: TestServer, options = ''): Promise<string> {
  const socket = connect(port, host).setEncoding('latin1');
  socket.write(`REPLCONF rdb-only 1 ${options}\r\n`);
  let received = '';
  for await (const chunk of socket) {
    received += chunk;
    if (received === '+OK\r\n') socket.write('SYNC\r\n');
    if (/^(\+OK\r\n)?-/.test(received)) break;
  }
  return received;
}

test('a replica in a cluster sends a snapshot', async () => {
  const [primary, replica] = (await startCluster({ shards: 1, replicas: 1 })).nodes;
  const client = await primary.connect();
  await client.call('SET', 'stored-key', 'value');
  await client.call('WAIT', 1, 0);

  expect(await fetchRdb(replica)).toMatch(/REDIS0011.*stored-key/s);
});

test('rdb-filter-only leaves the keys out', async () => {
  const server = await startServer();
  const client = await server.connect();
  await client.call('SET', 'stored-key', 'value');
  await client.call('FUNCTION', 'LOAD', LIBRARY);

  const functions = await fetchRdb(server, 'rdb-filter-only functions');
  expect(functions).toContain('name=lib');
  expect(functions).not.toContain('stored-key');
  expect(await fetchRdb(server, 'rdb-filter-only ""')).not.toMatch(/name=lib|stored-key/);
  expect(await fetchRdb(server)).toMatch(/name=lib.*stored-key/s);
  expect(await client.send('REPLCONF', 'rdb-filter-only', 'keys')).toBe(
    '-ERR Unsupported rdb-filter-only option: keys\r\n',
  );
});
