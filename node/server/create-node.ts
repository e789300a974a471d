/** A node as a value. Several nodes can run in one process, each on its own platform or on a shared one. */
import assert from 'node:assert';
import { FeatureContext } from '../execution/feature-context.ts';
import type { Config } from '../execution/settings/config.ts';
import { reserveArenas } from '../memory/arenas.ts';
import { HeapAccount } from '../memory/heap.ts';
import type { Platform } from '../platform/platform.ts';
import { ScopedPlatform, waitForever } from '../platform/scoped-platform.ts';
import { drainMicrotasks } from '../platform/system/microtasks.ts';
import { setProgressListener } from '../protocol/progress.ts';
import { type NodeComponents, registerFeatures } from './composition.ts';
import { useDataDirectory } from './data-directory.ts';
import { createLogger } from './logger.ts';
import { startNode } from './startup.ts';

export class Node implements AsyncDisposable {
  /** Resolves to the exit code after an orderly stop. After a fatal error or disposal it stays pending. */
  readonly stopped: Promise<number>;
  private readonly config: Config;
  private readonly platform: ScopedPlatform;
  private readonly warnings: readonly string[];
  private readonly resolveStopped: (exitCode: number) => void;
  private components: NodeComponents | undefined;
  private heap: HeapAccount | undefined;
  private opening: Promise<void> | undefined;
  private disposal: Promise<void> | undefined;

  constructor(config: Config, platform: Platform, warnings: readonly string[]) {
    this.config = config;
    this.platform = new ScopedPlatform(platform);
    this.warnings = warnings;
    ({ promise: this.stopped, resolve: this.resolveStopped } = Promise.withResolvers<number>());
  }

  /** The components of the node. Available after `open`. */
  get server(): NodeComponents {
    assert(this.components !== undefined, 'the node is not open');
    return this.components;
  }

  /** The first phase of `start`: locks the data directory and registers the features. Loads no data. */
  open(): Promise<void> {
    this.opening ??= this.createComponents();
    return this.opening;
  }

  /** Resolves once the data is loaded and clients can connect. After a StartError, the node must still be disposed. */
  async start(): Promise<void> {
    await this.open();
    await startNode(this.server, this.server.listen);
  }

  /** Starts an orderly stop with the options that the settings give for `signal`. */
  signal(signal: 'SIGINT' | 'SIGTERM'): void {
    this.server.events.emit('signal', signal);
  }

  /** Stops in an orderly way, and resolves as `stopped` does. */
  stop(): Promise<number> {
    void this.server.lifecycle.stop();
    return this.stopped;
  }

  /** Ends the node as a SIGKILL would, in any state, and releases all that it holds. Call `stop` first to save. */
  [Symbol.asyncDispose](): Promise<void> {
    this.disposal ??= this.dispose();
    return this.disposal;
  }

  private async dispose(): Promise<void> {
    this.platform.close();
    // Promises that had already resolved may still resume the node, and those continuations use its memory.
    await drainMicrotasks();
    this.heap?.close();
    reserveArenas(0);
    setProgressListener(undefined);
    await this.platform.waitUntilIdle();
  }

  private async createComponents(): Promise<void> {
    const { config, platform } = this;
    await useDataDirectory(config, platform);
    const logger = await createLogger(config, platform);
    if (platform.isClosed) return waitForever();
    for (const warning of this.warnings) logger.warn(warning);
    this.heap = new HeapAccount();
    const context = new FeatureContext(config, logger, platform, this.resolveStopped, this.heap);
    const { compactor, keyspace } = context;
    platform.onResume = () => keyspace.activate();
    compactor.attach();
    platform.onClose(() => compactor.detach());
    this.components = await registerFeatures(context);
  }
}

/**
 * Creates a node without doing any I/O. `config` must not be shared with another node. `warnings` are logged at the
 * start.
 */
export function createNode(config: Config, platform: Platform, warnings: readonly string[] = []): Node {
  return new Node(config, platform, warnings);
}
