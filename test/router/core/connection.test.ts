import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Connection, type ConnectionOptions } from '../../../router/core/connection.ts';
import { reservePort, waitUntil } from '../../support/index.ts';

/** Returns a connection, and the server end of its socket, to which the test writes replies. */
async function connectPair(options?: ConnectionOptions): Promise<[Connection, Socket]> {
  const endpoint = { host: '127.0.0.1', port: await reservePort() };
  const listener = createServer().listen(endpoint);
  await once(listener, 'listening');
  const [[socket], connection] = await Promise.all([once(listener, 'connection'), Connection.open(endpoint, options)]);
  onTestFinished(() => {
    socket.destroy();
    connection.close();
    listener.close();
  });
  return [connection, socket];
}

test('commands are pipelined, and each gets its own reply despite pushes and errors', async () => {
  const pushes: unknown[] = [];
  const [connection, server] = await connectPair({ onPush: (items) => pushes.push(items) });
  const replies = Promise.allSettled([
    connection.call('SET', 'é', Buffer.from([0xff])),
    connection.call('INCRBY', 2n ** 62n),
    connection.request(['GET'], 'buffer'),
  ]);
  const expectedBytes =
    '*3\r\n$3\r\nSET\r\n$2\r\n\xc3\xa9\r\n$1\r\n\xff\r\n' +
    '*2\r\n$6\r\nINCRBY\r\n$19\r\n4611686018427387904\r\n*1\r\n$3\r\nGET\r\n';
  expect(await waitUntil(() => server.read(expectedBytes.length))).toEqual(Buffer.from(expectedBytes, 'latin1'));

  server.write('+OK\r\n>1\r\n+news\r\n-ERR no\r\n$1\r\n\xff\r\n', 'latin1');

  expect(await replies).toMatchObject([
    { value: 'OK' },
    { reason: { message: 'ERR no' } },
    { value: Buffer.from([0xff]) },
  ]);
  expect(pushes).toEqual([['news']]);
});

test.each([
  ['closes', (server: Socket) => server.end('$5\r\nab')],
  ['sends data that is not RESP', (server: Socket) => server.write('HTTP/1.1 400 Bad Request\r\n')],
])('pending and later commands reject when the server %s', async (_, injectFault) => {
  const [connection, server] = await connectPair();
  const pending = connection.call('PING');
  injectFault(server);
  await expect(pending).rejects.toMatchObject({ code: 'CONNECTION_CLOSED' });
  await expect(connection.call('PING')).rejects.toMatchObject({ code: 'CONNECTION_CLOSED' });
});
