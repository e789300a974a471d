/**
 * Sends the `busy` heartbeats of a node whose bus uses TLS.
 *
 * Node completes a TLS write only in a later event loop iteration, so a blocked thread cannot send them itself. It
 * posts them to a worker thread, which has its own links. The thread exists only during and shortly after long
 * commands.
 */
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { SecureContextOptions } from 'node:tls';
import { Worker } from 'node:worker_threads';
import type { Logger } from 'pino';
import type { Timer, Timers } from '../../platform/platform.ts';
import type { ScopedPlatform } from '../../platform/scoped-platform.ts';
import type { Message } from '../protocol/messages.ts';
import type { ProcessId } from '../protocol/process-registry.ts';
import type { NodeId, NodeRecord } from '../protocol/topology/records.ts';

const IDLE_TIMEOUT_MS = 30_000;

export interface TlsConnectOptions {
  readonly localAddress: string | undefined;
  readonly context: SecureContextOptions;
}

export interface HeartbeatWorkerOptions extends TlsConnectOptions {
  readonly secret: string;
  readonly processId: ProcessId;
}

export interface HeartbeatRequest {
  readonly myId: NodeId;
  readonly peers: readonly Pick<NodeRecord, 'id' | 'address'>[];
  readonly message: Message;
}

export class TlsHeartbeatSender {
  private readonly getOptions: () => HeartbeatWorkerOptions;
  private readonly log: Pick<Logger, 'warn'>;
  private worker: Worker | undefined;
  private idleTimer: Timer | undefined;
  private readonly timers: Timers;

  constructor(platform: ScopedPlatform, getOptions: TlsHeartbeatSender['getOptions'], log: TlsHeartbeatSender['log']) {
    this.timers = platform.timers;
    platform.onClose(() => this.worker?.terminate());
    this.getOptions = getOptions;
    this.log = log;
  }

  send(request: HeartbeatRequest): void {
    if (request.peers.length === 0) return;
    try {
      this.worker ??= this.startWorker();
      this.worker.postMessage(request);
    } catch (error) {
      // The caller is in the middle of a command, which must not fail because no thread can be created.
      this.logFailure(error as Error);
    }
    this.idleTimer?.cancel();
    this.idleTimer = this.timers.setTimeout(() => this.stopWorker(), IDLE_TIMEOUT_MS);
  }

  private startWorker(): Worker {
    // This module runs from a bundle, so the path is resolved from the package root.
    const manifestPath = createRequire(import.meta.url).resolve('slotkeep/package.json');
    const path = join(manifestPath, '../dist/node/cluster/bus/heartbeat-worker.js');
    const worker = new Worker(path, { workerData: this.getOptions() });
    worker.on('error', (error: Error) => this.logFailure(error));
    worker.unref();
    return worker;
  }

  private stopWorker(): void {
    void this.worker?.terminate();
    this.worker = undefined;
  }

  private logFailure({ message }: Error): void {
    this.log.warn(`The heartbeat thread failed, so a long command may cause a failover: ${message}`);
  }
}
