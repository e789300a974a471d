/** Helpers for the tests of the router. */
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { ReplyParser } from '../../node/protocol/reply-parser.ts';
import { writeTree } from '../../node/protocol/reply-tree.ts';
import { encodeResp } from '../../router/core/index.ts';
import { readInfoNumber, startServer, type TestClient, waitUntil } from '../support/index.ts';
import { startRouter } from '../support/router.ts';

/** Starts a node behind a router. `node` is connected to the node directly, and `client` through the router. */
export async function startRoutedNode(...args: string[]) {
  const server = await startServer({ args });
  const router = await startRouter(server);
  return { server, router, node: await server.connect(), client: await router.connect() };
}

/**
 * Starts a mock server on the loopback interface, and resolves to its port. `getReply` returns the reply to a command, or
 * undefined if the test writes it to `socket`.
 */
export async function startMockServer(getReply: (args: string[], socket: Socket) => unknown): Promise<number> {
  const listener = createServer((socket) => {
    const parser = new ReplyParser();
    socket.on('error', () => {});
    socket.on('data', (chunk) => {
      parser.feed(chunk);
      for (let args = parser.parseNext(); Array.isArray(args); args = parser.parseNext()) {
        const reply = getReply(args.map(String), socket) as Parameters<typeof writeTree>[1] | undefined;
        if (reply !== undefined) socket.write(encodeResp((writer) => writeTree(writer, reply)).bytes);
      }
    });
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close());
  return (listener.address() as AddressInfo).port;
}

export function waitUntilBlocked(node: TestClient, clientCount = 1): Promise<unknown> {
  return waitUntil(async () => (await readInfoNumber(node, 'blocked_clients')) === clientCount, {
    description: 'blocked_clients',
  });
}

export function createNames(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}${index}`);
}
