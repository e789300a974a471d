/**
 * One node's view of a platform, comparable to a process's view of the operating system.
 *
 * It has its own working directory, and it tracks the timers, sockets, listeners, files and locks that the node opens.
 * `close` is therefore the equivalent of killing the process: it releases all of them, and no callback or promise of
 * this platform resumes the node again. Features need no teardown code of their own.
 */
import { resolve } from 'node:path';
import type { Disk, DiskFile } from './disk.ts';
import type { Network, Socket } from './network.ts';
import type { Clock, Host, Platform, Timer, Timers } from './platform.ts';
import type { Random } from './random.ts';

/** Releases one resource, and may return a promise. */
type Disposer = () => unknown;

function ignore(): void {}

/** For code that must not continue, such as the caller of `fatal`. */
export function waitForever(): Promise<never> {
  return new Promise(ignore);
}

export class ScopedPlatform implements Platform {
  readonly clock: Clock;
  readonly timers: Timers;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  readonly host: Host;
  /** The absolute path that relative paths are resolved against. */
  workingDirectory: string;
  isClosed = false;
  /** Called before each callback or promise of this platform resumes the node. */
  onResume: () => void = ignore;
  private readonly parent: Platform;
  private readonly disposers = new Set<Disposer>();
  /** Operations of the parent that are in progress. None of these promises rejects. */
  private readonly pendingOperations = new Set<Promise<void>>();

  constructor(parent: Platform) {
    this.parent = parent;
    this.workingDirectory = parent.host.workingDirectory;
    this.clock = parent.clock;
    this.random = parent.random;
    this.timers = this.wrapTimers(parent.timers);
    this.disk = this.wrapDisk(parent.disk);
    this.network = this.wrapNetwork(parent.network);
    this.host = Object.create(parent.host, { workingDirectory: { get: () => this.workingDirectory } });
  }

  fatal(reason: string): void {
    if (this.isClosed) return;
    this.close();
    this.parent.fatal(reason);
  }

  /** Registers `dispose` to be called by `close`. Returns a function that unregisters it. */
  onClose(dispose: Disposer): () => void {
    if (this.isClosed) this.runDisposer(dispose);
    else this.disposers.add(dispose);
    return () => void this.disposers.delete(dispose);
  }

  /** Makes `close` destroy `socket` without notifying its listeners. */
  adoptSocket(socket: Socket): Socket {
    const unregister = this.onClose(() => socket.removeAllListeners().on('error', ignore).destroy());
    return socket.on('close', unregister);
  }

  /** Releases the resources in the reverse order of their creation. */
  close(): void {
    this.isClosed = true;
    this.onResume = ignore;
    const disposers = [...this.disposers].reverse();
    this.disposers.clear();
    for (const dispose of disposers) this.runDisposer(dispose);
  }

  /** After `close`: resolves once the disk operations in progress have ended and all files are closed. */
  async waitUntilIdle(): Promise<void> {
    while (this.pendingOperations.size > 0) await Promise.all(this.pendingOperations);
  }

  private runDisposer(dispose: Disposer): void {
    const result = dispose();
    if (result instanceof Promise) this.trackOperation(result);
  }

  private trackOperation(operation: Promise<unknown>): void {
    const untrack = () => void this.pendingOperations.delete(trackedOperation);
    const trackedOperation: Promise<void> = operation.then(untrack, untrack);
    this.pendingOperations.add(trackedOperation);
  }

  /** Returns false if the node must not run. */
  private resume(): boolean {
    if (this.isClosed) return false;
    this.onResume();
    return true;
  }

  /** Starts an operation unless the scope is closed. The result stays pending if the scope closes in the meantime. */
  private runOperation<Result>(start: () => Promise<Result>): Promise<Result> {
    if (this.isClosed) return waitForever();
    return new Promise((resolve, reject) => {
      const operation = start().then(
        (result) => this.resume() && resolve(result),
        (error) => this.resume() && reject(error),
      );
      this.trackOperation(operation);
    });
  }

  /** As `runOperation`, for a result that `release` must free. Resolves to it and to the function that unregisters it. */
  private acquire<Resource>(
    open: () => Promise<Resource>,
    release: (resource: Resource) => unknown,
  ): Promise<[Resource, () => void]> {
    return this.runOperation(() => open().then((resource) => [resource, this.onClose(() => release(resource))]));
  }

  private wrapTimers(timers: Timers): Timers {
    const startTimer = (method: 'setTimeout' | 'setInterval', callback: () => void, delayMs: number): Timer => {
      const timer = timers[method](() => {
        if (method === 'setTimeout') unregister();
        if (this.resume()) callback();
      }, delayMs);
      const unregister = this.onClose(() => timer.cancel());
      return {
        cancel() {
          unregister();
          timer.cancel();
        },
      };
    };
    const setImmediate = (callback: () => void): void => timers.setImmediate(() => this.resume() && callback());
    return {
      setTimeout: (callback, delayMs) => startTimer('setTimeout', callback, delayMs),
      setInterval: (callback, intervalMs) => startTimer('setInterval', callback, intervalMs),
      setImmediate,
      sleep: (delayMs) => new Promise((resolve) => startTimer('setTimeout', resolve, delayMs)),
      yieldToEventLoop: () => new Promise(setImmediate),
    };
  }

  private wrapFile(file: DiskFile, unregister: () => void): DiskFile {
    return {
      read: (buffer, offset) => this.runOperation(() => file.read(buffer, offset)),
      write: (bytes, offset) => this.runOperation(() => file.write(bytes, offset)),
      writeSynced: (bytes, offset) => this.runOperation(() => file.writeSynced(bytes, offset)),
      sync: () => this.runOperation(() => file.sync()),
      truncate: (sizeBytes) => this.runOperation(() => file.truncate(sizeBytes)),
      close: () => {
        unregister();
        return this.runOperation(() => file.close());
      },
    };
  }

  private wrapDisk(disk: Disk): Disk {
    const resolvePath = (path: string): string => resolve(this.workingDirectory, path);
    const run = this.runOperation.bind(this);
    const close = (resource: { close(): Promise<void> }) => resource.close();
    return {
      open: async (path, mode) =>
        this.wrapFile(...(await this.acquire(() => disk.open(resolvePath(path), mode), close))),
      reserveSpace: async (directory) => {
        const [reservation, unregister] = await this.acquire(() => disk.reserveSpace(resolvePath(directory)), close);
        return {
          resize: (sizeBytes) => run(() => reservation.resize(sizeBytes)),
          close() {
            unregister();
            return run(() => reservation.close());
          },
        };
      },
      lockDirectory: async (directory) => {
        const [lock, unregister] = await this.acquire(
          () => disk.lockDirectory(resolvePath(directory)),
          // The next owner must not start while a write of this node is still in progress.
          (lock) => Promise.all(this.pendingOperations).then(() => lock.release()),
        );
        return {
          release() {
            unregister();
            lock.release();
          },
        };
      },
      stat: (path) => run(() => disk.stat(resolvePath(path))),
      list: (directory) => run(() => disk.list(resolvePath(directory))),
      makeDirectory: (directory) => run(() => disk.makeDirectory(resolvePath(directory))),
      syncDirectory: (directory) => run(() => disk.syncDirectory(resolvePath(directory))),
      rename: (oldPath, newPath) => run(() => disk.rename(resolvePath(oldPath), resolvePath(newPath))),
      link: (existingPath, newPath) => run(() => disk.link(resolvePath(existingPath), resolvePath(newPath))),
      remove: (path) => run(() => disk.remove(resolvePath(path))),
      removeDirectory: (directory) => run(() => disk.removeDirectory(resolvePath(directory))),
      replaceFile: (path, content, options) => run(() => disk.replaceFile(resolvePath(path), content, options)),
      getFreeBytes: (directory) => run(() => disk.getFreeBytes(resolvePath(directory))),
      resolveRealPath: (path) => run(() => disk.resolveRealPath(resolvePath(path))),
      statSync: (path) => disk.statSync(resolvePath(path)),
      globSync: (pattern, directory) => disk.globSync(pattern, resolvePath(directory)),
      listSync: (directory) => disk.listSync(resolvePath(directory)),
      readFileSync: (path, maxBytes) => disk.readFileSync(resolvePath(path), maxBytes),
      appendFileSync: (path, text) => disk.appendFileSync(resolvePath(path), text),
      replaceFileSync: (path, content, options) => disk.replaceFileSync(resolvePath(path), content, options),
      getFreeBytesSync: (directory) => disk.getFreeBytesSync(resolvePath(directory)),
    };
  }

  private wrapNetwork(network: Network): Network {
    return {
      listen: async (options) => {
        const { address } = options;
        const listen = () =>
          network.listen({
            ...options,
            address: 'path' in address ? { ...address, path: resolve(this.workingDirectory, address.path) } : address,
            onAccept: (socket) => {
              this.adoptSocket(socket);
              return this.resume() ? options.onAccept(socket) : undefined;
            },
          });
        const [listener, unregister] = await this.acquire(listen, (listener) => listener.close());
        return {
          close() {
            unregister();
            listener.close();
          },
        };
      },
      connect: (options) => this.adoptSocket(network.connect(options)),
    };
  }
}
