/** Output for a client that does not read. */
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../../node/platform/system/platform.ts';
import { RespWriter } from '../../../node/protocol/resp-writer.ts';
import { OutputBuffer } from '../../../node/server/net/output-buffer.ts';
import { openNode } from '../../support/in-process-node.ts';
import { waitUntil } from '../../support/index.ts';

test('small messages behind a full socket share few writes, and arrive in order', async () => {
  const { commitTracker, stats } = await openNode();
  await using listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const subscriber = connect((listener.address() as AddressInfo).port, '127.0.0.1');
  const [socket] = (await once(listener, 'connection')) as [Socket];
  using _ = { [Symbol.dispose]: () => void socket.destroy() };
  onTestFinished(() => void subscriber.destroy());
  const write = vi.spyOn(socket, 'write');
  const outputBuffer = new OutputBuffer(systemClock, socket, commitTracker, stats, () => {});

  // The first message fills the kernel's socket buffers.
  const messages = ['x'.repeat(16 * 2 ** 20), ...Array.from({ length: 20_000 }, (_, index) => `${index},`)];
  const writer = new RespWriter();
  for (const message of messages) {
    writer.rawText(message);
    outputBuffer.add(writer, 0, false);
  }
  expect(write.mock.calls.length).toBeLessThan(20);

  const received = buffer(subscriber);
  await waitUntil(() => outputBuffer.pendingBytes === 0);
  socket.end();
  expect((await received).equals(Buffer.from(messages.join('')))).toBe(true);
});
