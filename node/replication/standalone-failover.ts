/** FAILOVER outside a cluster: pauses writes until a replica has caught up, and then swaps roles with it. */
import { ReplyError } from '../protocol/errors.ts';
import type { PrimaryAddress, WritePause } from './control.ts';
import type { ReplicaLink } from './replica-link.ts';
import type { Replication } from './replication.ts';

export interface FailoverRequest {
  /** If undefined, the first replica that catches up is promoted. */
  readonly target: PrimaryAddress | undefined;
  /** 0 means no timeout. */
  readonly timeoutMs: number;
  /** If true, the roles are swapped at the timeout; otherwise the failover is aborted. */
  readonly isForced: boolean;
}

export class StandaloneFailover {
  state: 'no-failover' | 'waiting-for-sync' | 'failover-in-progress' = 'no-failover';
  private readonly replication: Replication;
  private pause: WritePause | undefined = undefined;
  private request: FailoverRequest | undefined = undefined;
  private deadlineMs = 0;

  constructor(replication: Replication) {
    this.replication = replication;
    replication.downstream.on('ack', () => this.checkProgress());
  }

  start(request: FailoverRequest): void {
    const { replication } = this;
    const { target, timeoutMs, isForced } = request;
    if (this.state !== 'no-failover') throw new ReplyError('ERR FAILOVER already in progress.');
    if (replication.isReplica) throw new ReplyError('ERR FAILOVER is not valid when server is a replica.');
    if (replication.replicas.length === 0) throw new ReplyError('ERR FAILOVER requires connected replicas.');
    if (isForced && (timeoutMs === 0 || target === undefined)) {
      throw new ReplyError('ERR FAILOVER with force option requires both a timeout and target HOST and IP.');
    }
    if (target !== undefined) {
      const [replica] = this.findCandidates(target);
      if (replica === undefined) throw new ReplyError('ERR FAILOVER target HOST and PORT is not a replica.');
      if (replica.state === 'syncing') throw new ReplyError('ERR FAILOVER target replica is not online.');
    }
    this.state = 'waiting-for-sync';
    this.request = request;
    this.deadlineMs =
      timeoutMs === 0
        ? Number.POSITIVE_INFINITY
        : this.replication.context.platform.clock.readMonotonicMs() + timeoutMs;
    this.pause = replication.pauseWrites();
  }

  abort(): void {
    if (this.state === 'no-failover') throw new ReplyError('ERR No failover in progress.');
    this.abortWithReason('FAILOVER ABORT was received');
  }

  /** Swaps roles if a replica has caught up, and handles the timeout. Called on each acknowledgement and tick. */
  checkProgress(): void {
    if (this.request === undefined) return;
    const { target, isForced } = this.request;
    const { head } = this.replication.context.keyspace.log;
    const failoverTarget = this.findCandidates(target).find(
      ({ state, ackedOffset }) => state !== 'syncing' && ackedOffset === head,
    );
    if (failoverTarget !== undefined)
      return this.swapRoles({ host: failoverTarget.ip, port: failoverTarget.handshake.port });
    if (this.replication.context.platform.clock.readMonotonicMs() < this.deadlineMs) return;
    if (isForced && target !== undefined) this.swapRoles(target);
    else this.abortWithReason('no replica caught up before the timeout');
  }

  private findCandidates(target: PrimaryAddress | undefined): ReplicaLink[] {
    return this.replication.replicas.filter(
      ({ ip, handshake }) => target === undefined || (ip === target.host && handshake.port === target.port),
    );
  }

  private swapRoles(target: PrimaryAddress): void {
    const { replication } = this;
    this.state = 'failover-in-progress';
    this.request = undefined;
    replication.follow(target);
    if (replication.upstream === undefined) return;
    replication.upstream.onFailoverReply = (isAccepted) =>
      isAccepted ? this.end() : this.abortWithReason('the replica rejected PSYNC FAILOVER');
  }

  private abortWithReason(cause: string): void {
    this.replication.context.logger.warn(`FAILOVER was aborted, and this node remains the primary: ${cause}`);
    this.replication.promote();
    this.end();
  }

  private end(): void {
    this.state = 'no-failover';
    this.pause?.resume();
    this.pause = this.request = undefined;
  }
}
