/** The data of a protocol-only node. Nothing is written to it, so every copy is always complete. */
import type { LocalData } from '../../../node/cluster/protocol/local-node.ts';
import { ShardClock } from '../../../node/keyspace/shard-clock.ts';
import type { TermStart } from '../../../node/log/terms.ts';
import type { Clock } from '../../../node/platform/platform.ts';
import type { ReplicaStatus } from '../../../node/replication/control.ts';

/** Above 0, so that a lease request names a term and has its real size. */
export const LOG_OFFSET = 1;

export class StaticData implements LocalData {
  readonly isDurable = true;
  readonly offset = LOG_OFFSET;
  readonly diskOffset = LOG_OFFSET;
  readonly committedOffset = LOG_OFFSET;
  readonly transferredBytes = 0;
  readonly isDiskFull = false;
  readonly stateFileVersion = undefined;
  readonly executor = { isDeferring: false, runOrDefer: (task: () => void) => task() };
  readonly clock: ShardClock;
  incarnationNumber = 0;
  terms: readonly TermStart[] = [];
  hasCaughtUp = false;
  replicas: ReplicaStatus[] = [];

  constructor(clock: Clock) {
    this.clock = new ShardClock(clock);
  }

  get incarnation(): string {
    return String(this.incarnationNumber);
  }

  renewIncarnation(): void {
    this.incarnationNumber++;
  }

  recordCommitted(): void {}
}
