/**
 * Postpones writes, or all commands, while any pause is active: CLIENT PAUSE, a failover or a shutdown. Keys neither
 * expire nor are evicted meanwhile, so the change log does not grow.
 */

import type { Keyspace } from '../keyspace/keyspace.ts';
import { AdmissionResult, type Guard, GuardRank } from './admission.ts';
import type { Call } from './call.ts';
import type { Command } from './command.ts';
import type { Executor } from './executor.ts';
import { PostponedClients } from './postponed-clients.ts';

export interface Pause {
  /** As INFO's `paused_reason` shows it. */
  readonly reason: string;
  readonly scope: 'write' | 'all';
  /** Idempotent. */
  end(): void;
}

export class Pauses implements Guard {
  readonly rank = GuardRank.Pause;
  readonly postponed = new PostponedClients();
  private readonly pauses = new Set<Pause>();
  private readonly keyspace: Keyspace;
  private readonly executor: Executor;

  constructor(keyspace: Keyspace, executor: Executor) {
    this.keyspace = keyspace;
    this.executor = executor;
  }

  /** The active pause with the widest scope, if there is one. */
  get strictest(): Pause | undefined {
    const pauses = [...this.pauses];
    return pauses.find(({ scope }) => scope === 'all') ?? pauses[0];
  }

  /** A transaction or a script that is running still finishes. */
  begin(reason: string, scope: Pause['scope'] = 'write'): Pause {
    const pause: Pause = { reason, scope, end: () => this.end(pause) };
    this.pauses.add(pause);
    this.keyspace.expiryInhibitors.add(pause);
    this.executor.addGuard(this);
    return pause;
  }

  check({ client, canSuspend }: Call, command: Command): AdmissionResult {
    if (!canSuspend || client.connection === undefined || client.outputClass === 'replica') return AdmissionResult.Run;
    const mayWrite = command.isWrite || command.flags.has('may_replicate');
    if (!mayWrite && this.strictest?.scope === 'write') return AdmissionResult.Run;
    return this.postponed.add(client);
  }

  private end(pause: Pause): void {
    if (!this.pauses.delete(pause)) return;
    this.keyspace.expiryInhibitors.delete(pause);
    if (this.pauses.size === 0) this.executor.removeGuard(this);
    // If another pause is still active, it postpones them again.
    this.postponed.resumeAll();
  }
}
