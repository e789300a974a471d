/**
 * The only file that uses the internals of Node's sockets.
 *
 * Node offers reading into one reused buffer (`onread`) only for sockets that it connects, so accepted sockets are
 * constructed here from their handles. It also exposes the descriptor, so that a reply can bypass the stream. Together
 * these save a quarter of the time of an unpipelined GET.
 */
import assert from 'node:assert';
import { type Server, Socket, type SocketConstructorOpts } from 'node:net';
import type { ListenOptions, Socket as PlatformSocket } from '../network.ts';

interface Handle {
  fd: number;
  onconnection(error: number, accepted: Handle): void;
  useUserBuffer(buffer: Buffer): void;
}

function getHandle(owner: Server | Socket): Handle {
  return (owner as unknown as { _handle: Handle })._handle;
}

/** Makes a listening `server` pass its connections to `onAccept`, and read all of them into `buffer`. */
export function acceptIntoBuffer(server: Server, buffer: Buffer, onAccept: ListenOptions['onAccept']): void {
  getHandle(server).onconnection = (error, handle) => {
    if (error !== 0) {
      server.emit('error', new Error(`Accepting a connection failed with system error ${-error}`));
      return;
    }
    let onRead: ((sizeBytes: number) => void) | undefined;
    const callback = (sizeBytes: number): boolean => {
      onRead?.(sizeBytes);
      return true;
    };
    const options = { handle, allowHalfOpen: true, onread: { buffer, callback } };
    onRead = onAccept(new Socket(options as unknown as SocketConstructorOpts)) ?? undefined;
  };
}

/**
 * Makes a TLS `socket` whose handshake has just completed decrypt into `buffer`. Node otherwise allocates for each TLS
 * record, which is more than half the time of a SET of 70 KB.
 */
export function decryptIntoBuffer(socket: Socket, buffer: Buffer, onRead: (sizeBytes: number) => void): void {
  const symbols = Object.getOwnPropertySymbols(socket);
  const [bufferKey, callbackKey] = ['kBuffer', 'kBufferCb'].map((name) =>
    symbols.find(({ description }) => description === name),
  );
  assert(bufferKey && callbackKey && socket.readableLength === 0, "the internals of Node's TLS sockets have changed");
  Object.assign(socket, { [bufferKey]: buffer, [callbackKey]: onRead });
  getHandle(socket).useUserBuffer(buffer);
  socket.resume();
}

/** Returns -1 if `socket` is destroyed, or if its bytes must go through the stream, as with TLS or a simulated socket. */
export function getDescriptor(socket: PlatformSocket): number {
  return socket instanceof Socket && !('encrypted' in socket) && !socket.destroyed ? getHandle(socket).fd : -1;
}
