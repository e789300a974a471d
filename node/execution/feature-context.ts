/** The parts of a node that a feature may use: `execution/` and the layers below it, never the server. */

import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { Compactor } from '../keyspace/compactor.ts';
import { Evictor } from '../keyspace/evictor.ts';
import { Expirer } from '../keyspace/expirer.ts';
import { Keyspace } from '../keyspace/keyspace.ts';
import { CommitTracker } from '../log/commit-tracker.ts';
import type { HeapAccount } from '../memory/heap.ts';
import type { ScopedPlatform } from '../platform/scoped-platform.ts';
import { Blocking } from './blocking.ts';
import { ClientRegistry } from './client-registry.ts';
import type { CommandSpec } from './command.ts';
import { CommandTable } from './command-table.ts';
import { Executor } from './executor.ts';
import { Info } from './info.ts';
import { CLUSTER_DATABASES, DATABASES } from './keyspace-settings.ts';
import { Lifecycle } from './lifecycle.ts';
import { Pauses } from './pauses.ts';
import type { Config } from './settings/config.ts';
import { CLUSTER_ENABLED } from './shared-settings.ts';
import { Stats } from './stats.ts';

/** The period of the `tick` event, and so the longest delay before an expired key is removed. */
export const TICK_MS = 25;

export interface NodeEvents {
  /** Every `TICK_MS`, after the keyspace's time was refreshed. One timer drives all coarse timers. */
  tick: [];
  second: [];
  /** The data is loaded, and clients can connect. */
  listening: [];
  /** CONFIG RESETSTAT. */
  resetStats: [];
  /** The process received a signal to stop. */
  signal: ['SIGINT' | 'SIGTERM'];
}

/**
 * The argument of every `registerX` function. A feature that needs another feature takes it as a further argument,
 * and returns what later features need of it.
 */
export class FeatureContext {
  readonly config: Config;
  /** The only source of time, randomness and I/O. What is opened through it is closed when the node is disposed. */
  readonly platform: ScopedPlatform;
  readonly logger: Logger;
  readonly events = new EventEmitter<NodeEvents>().setMaxListeners(0);
  readonly lifecycle: Lifecycle;
  readonly commands = new CommandTable();
  /** The subcommands of DEBUG, to which any feature may add. Their arity includes the argument `DEBUG`. */
  readonly debugCommands: CommandSpec[] = [];
  readonly info = new Info();
  readonly stats = new Stats();
  readonly keyspace: Keyspace;
  readonly commitTracker: CommitTracker;
  readonly evictor: Evictor;
  readonly expirer: Expirer;
  readonly compactor: Compactor;
  readonly clients = new ClientRegistry();
  readonly executor: Executor;
  readonly blocking: Blocking;
  readonly pauses: Pauses;

  /** `onStopped` is called at the end of an orderly stop. */
  constructor(
    config: Config,
    logger: Logger,
    platform: ScopedPlatform,
    onStopped: (exitCode: number) => void,
    heap: HeapAccount,
  ) {
    this.config = config;
    this.logger = logger;
    this.platform = platform;
    this.lifecycle = new Lifecycle(platform, logger, onStopped);
    const isClustered = config.get(CLUSTER_ENABLED).value;
    this.keyspace = new Keyspace(
      platform,
      config.get(isClustered ? CLUSTER_DATABASES : DATABASES).value,
      isClustered,
      heap,
    );
    this.compactor = new Compactor(this.keyspace);
    this.evictor = new Evictor(this.keyspace, this.compactor);
    this.expirer = new Expirer(this.keyspace);
    this.commitTracker = new CommitTracker(this.keyspace.log, this.keyspace.lastWriteOffsets, platform.clock);
    this.executor = new Executor(this.commands, this.keyspace, this.evictor, this.stats, logger);
    this.blocking = new Blocking(this.keyspace, this.executor, this.stats);
    this.pauses = new Pauses(this.keyspace, this.executor);
  }
}
