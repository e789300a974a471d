import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LOOPBACK } from '../../../scripts/system/ports.ts';
import { openNode } from '../../support/in-process-node.ts';
import { reservePort } from '../../support/index.ts';

// No reply shows socket options, and on loopback no probe is ever lost.
test('keepalive probes a client after 300 s, and closes it after 300 s more', async () => {
  const port = await reservePort();
  const listener = createServer().listen(port, LOOPBACK);
  await once(listener, 'listening');
  const client = connect(port, LOOPBACK);
  const [socket] = await once(listener, 'connection');
  onTestFinished(() => {
    client.destroy();
    listener.close();
  });
  const setKeepAlive = vi.spyOn(socket, 'setKeepAlive');
  (await openNode()).connections.accept(socket);

  expect(setKeepAlive).toHaveBeenCalledExactlyOnceWith(true, 300_000, 100_000, 3);
});
