/** Rejects writes on a replica or with too few replicas, and reads of stale data. */

import { AdmissionResult, type Guard, GuardRank } from '../execution/admission.ts';
import type { Call } from '../execution/call.ts';
import type { Command } from '../execution/command.ts';
import { CLUSTER_ENABLED } from '../execution/shared-settings.ts';
import { ReplyError } from '../protocol/errors.ts';
import type { ReplicationContext } from './context.ts';
import {
  MIN_REPLICAS_MAX_LAG,
  MIN_REPLICAS_TO_WRITE,
  REPLICA_READ_ONLY,
  REPLICA_SERVE_STALE_DATA,
} from './settings.ts';

const READ_ONLY = new ReplyError("READONLY You can't write against a read only replica.");
const STALE = new ReplyError("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
const TOO_FEW_REPLICAS = new ReplyError('NOREPLICAS Not enough good replicas to write.');

export interface ReplicationStatus {
  readonly isReplica: boolean;
  readonly isLinkUp: boolean;
  /** The address to which writes are redirected for clients that sent CLIENT CAPA redirect. */
  readonly primaryAddress: string | undefined;
  readonly goodReplicaCount: number;
  /** In a cluster, too few copies are in sync for a commit. */
  readonly hasTooFewInSync: boolean;
}

export class RoleGuard implements Guard {
  readonly rank = GuardRank.Replication;
  private readonly context: ReplicationContext;
  private readonly onLocalWrite: () => void;
  private isReplica = false;
  private writeError: ReplyError | undefined = undefined;
  private redirection: ReplyError | undefined = undefined;
  private isStale = false;

  /** `onLocalWrite` is called for each client write that a writable replica admits. */
  constructor(context: ReplicationContext, onLocalWrite: () => void) {
    this.context = context;
    this.onLocalWrite = onLocalWrite;
  }

  update({ isReplica, isLinkUp, primaryAddress, goodReplicaCount, hasTooFewInSync }: ReplicationStatus): void {
    const { config, executor } = this.context;
    this.isReplica = isReplica;
    const hasTooFewGoodReplicas =
      config.get(MIN_REPLICAS_MAX_LAG).value > 0 && goodReplicaCount < config.get(MIN_REPLICAS_TO_WRITE).value;
    if (isReplica)
      this.writeError =
        config.get(REPLICA_READ_ONLY).value || config.get(CLUSTER_ENABLED).value ? READ_ONLY : undefined;
    else this.writeError = hasTooFewGoodReplicas || hasTooFewInSync ? TOO_FEW_REPLICAS : undefined;
    this.redirection =
      primaryAddress && !config.get(CLUSTER_ENABLED).value ? new ReplyError(`REDIRECT ${primaryAddress}`) : undefined;
    this.isStale = isReplica && !isLinkUp && !config.get(REPLICA_SERVE_STALE_DATA).value;
    if (isReplica || this.writeError) executor.addGuard(this);
    else executor.removeGuard(this);
  }

  check({ client }: Call, command: Command): AdmissionResult {
    if (command.isWrite) {
      const error = (client.supportsRedirect && this.redirection) || this.writeError;
      if (error !== undefined) throw error;
      if (this.isReplica) this.onLocalWrite();
    }
    if (this.isStale && !command.flags.has('stale')) throw STALE;
    return AdmissionResult.Run;
  }
}
