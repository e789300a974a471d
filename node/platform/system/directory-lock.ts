/**
 * An exclusive lock on a directory: an `flock` on the directory's own inode. It therefore holds across containers,
 * needs no disk space, cannot be deleted or copied with the files, and ends with the process.
 */
import { once } from 'node:events';
import { closeSync, fstatSync, openSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import type { DirectoryLock } from '../disk.ts';
import { lockExclusively } from './libc.ts';

export async function lockDirectory(directory: string): Promise<DirectoryLock> {
  const descriptor = openSync(directory, 'r');
  try {
    lockExclusively(descriptor);
    const socketLock = process.platform === 'linux' ? await bindAbstractSocket(descriptor) : undefined;
    return {
      release() {
        socketLock?.close();
        closeSync(descriptor);
      },
    };
  } catch (error) {
    closeSync(descriptor);
    const systemError = error as NodeJS.ErrnoException;
    if (systemError.code === 'EADDRINUSE') systemError.code = 'EAGAIN';
    throw systemError;
  }
}

/** Version 0.1.0 takes only this lock, and during an upgrade it may still be writing the files. */
async function bindAbstractSocket(directoryDescriptor: number): Promise<Server> {
  const { dev, ino } = fstatSync(directoryDescriptor, { bigint: true });
  const server = createServer((socket) => socket.destroy()).unref();
  await once(server.listen(`\0slotkeep-dir-${dev}-${ino}`), 'listening');
  return server;
}
