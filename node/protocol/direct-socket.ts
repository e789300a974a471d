/**
 * Reads and writes a socket's descriptor directly, bypassing the stream, and reads all accepted sockets into one buffer.
 * A socket without a descriptor is used through its stream methods instead.
 */
import { readSync, writeSync } from 'node:fs';
import type { Socket as NetSocket, Server } from 'node:net';
import type { AcceptOptions, Socket } from '../platform/network.ts';
import { acceptIntoBuffer, decryptIntoBuffer, getDescriptor } from '../platform/system/socket-handles.ts';
import { Buf } from './bytes.ts';

/** Receives each read of a socket. The bytes are valid only during the call. */
export type Receiver = (buf: Buf, size: number) => void;

export const READ_BYTES = 256 * 1024;
const readBuf = Buf.allocate(READ_BYTES);

/** Options for a listener whose sockets read into the shared buffer. `accept` returns the receiver of a socket. */
export function createAcceptOptions(accept: (socket: Socket) => Receiver | undefined): Required<AcceptOptions> {
  return {
    allowHalfOpen: true,
    readBuffer: readBuf.bytes,
    onAccept(socket) {
      const receive = accept(socket);
      return receive && ((size) => receive(readBuf, size));
    },
  };
}

/** As `createAcceptOptions`, for a `server` that is already listening. */
export function acceptDirectly(server: Server, accept: (socket: NetSocket) => Receiver | undefined): void {
  acceptIntoBuffer(server, readBuf.bytes, createAcceptOptions((socket) => accept(socket as NetSocket)).onAccept);
}

/** Makes a TLS `socket` whose handshake has just completed decrypt into the shared buffer. */
export function receiveDecrypted(socket: NetSocket, receive: Receiver): void {
  decryptIntoBuffer(socket, readBuf.bytes, (size) => receive(readBuf, size));
}

/** Returns true if `socket` is open and unencrypted, and has a descriptor. */
export function hasDescriptor(socket: Socket): boolean {
  return getDescriptor(socket) >= 0;
}

/** Returns how many bytes the kernel accepted without blocking: 0 on any error, which the stream then handles. */
export function writeDirectly(descriptor: number, bytes: Buffer, size: number, start = 0): number {
  try {
    return writeSync(descriptor, bytes, start, Math.min(size, 1 << 30));
  } catch {
    return 0;
  }
}

/** Returns true if the peer of an unencrypted `socket` has reset the connection. After `end`, no event reports that. */
export function isReset(socket: Socket): boolean {
  if (!hasDescriptor(socket)) return socket.isReset?.() ?? socket.destroyed;
  try {
    writeSync(getDescriptor(socket), readBuf.bytes, 0, 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'EAGAIN';
  }
}

/** Returns how many bytes were available without blocking: 0 on any error, which the stream then handles. */
export function readDirectly(descriptor: number, bytes: Buffer, start: number, size: number): number {
  try {
    return readSync(descriptor, bytes, start, size, null);
  } catch {
    return 0;
  }
}
