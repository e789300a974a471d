/** Bugs that a test plants in the real code, by replacing a method, to show that the simulator's checks can fail. */
import assert from 'node:assert';
import { crc32 } from 'node:zlib';
import { KeyspaceMigrationStore } from '../../../node/cluster/migration/keyspace-store.ts';
import { Migrator } from '../../../node/cluster/migration/migrate.ts';
import { SlotExport } from '../../../node/cluster/migration/slot-export.ts';
import { SlotMigrations } from '../../../node/cluster/migration/slot-migrations.ts';
import { ProcessRegistry } from '../../../node/cluster/protocol/process-registry.ts';
import { CopyVerification } from '../../../node/cluster/protocol/shard/copy-verification.ts';
import { MajorityLease } from '../../../node/cluster/protocol/shard/majority-lease.ts';
import { PrimaryState } from '../../../node/cluster/protocol/shard/primary-state.ts';
import { ReplicaState } from '../../../node/cluster/protocol/shard/replica-state.ts';
import { StateGenerations } from '../../../node/cluster/protocol/state-generations.ts';
import { ClusterView } from '../../../node/cluster/protocol/topology/view.ts';
import { Voter } from '../../../node/cluster/protocol/voting/voter.ts';
import { AdmissionResult } from '../../../node/execution/admission.ts';
import { ShardClock } from '../../../node/keyspace/shard-clock.ts';
import { CommitTracker } from '../../../node/log/commit-tracker.ts';
import { History } from '../../../node/log/history.ts';
import { AofDirectory } from '../../../node/persistence/aof/directory.ts';
import { GroupReader } from '../../../node/persistence/aof/group-reader.ts';
import { TRAILER_SUFFIX_BYTES } from '../../../node/persistence/aof/groups.ts';
import { AofWriter } from '../../../node/persistence/aof/writer.ts';
import { ReplicaLink } from '../../../node/replication/replica-link.ts';
import { Replication } from '../../../node/replication/replication.ts';
import type { SimulationOptions } from './simulation.ts';
import type { ViolationCode } from './violation.ts';

/** `topology` and `faults` restrict the seeds to those that reach the bug, so that few are needed. */
export interface PlantedBug extends SimulationOptions {
  /** The checks that may be the first to fail. `exception` stands for an assertion of the node itself. */
  readonly codes: readonly (ViolationCode | 'exception')[];
  /** Lasts until the process ends. */
  plant(): void;
}

// biome-ignore lint/suspicious/noExplicitAny: the replacements also use private members
type Method = (this: any, ...args: any[]) => any;

function replaceMethod(
  type: { prototype: object },
  name: string,
  createReplacement: (original: Method) => Method,
): void {
  const original = Reflect.get(type.prototype, name);
  assert(typeof original === 'function', `${type.prototype.constructor.name} has no method ${name}`);
  Reflect.set(type.prototype, name, createReplacement(original));
}

function stubMethod(type: { prototype: object }, name: string, result?: unknown): void {
  replaceMethod(type, name, () => () => result);
}

/** Replaces the argument at `index` in each call. */
function replaceArgument(type: { prototype: object }, name: string, index: number, value: unknown): void {
  replaceMethod(
    type,
    name,
    (original) =>
      function (...args) {
        return original.apply(this, args.with(index, value));
      },
  );
}

/** Makes each trailer appear to hold the checksum of its group. */
function skipGroupChecksums(): void {
  replaceMethod(
    GroupReader,
    'extractPayloads',
    (original) =>
      function (window: Buffer) {
        const { parser, position: windowPosition } = this;
        parser.parseTrailer = (bytes: Buffer, offset: number) => {
          if (!Object.getPrototypeOf(parser).parseTrailer.call(parser, bytes, offset)) return false;
          const covered = bytes.subarray(this.position - windowPosition, parser.lineEnd - TRAILER_SUFFIX_BYTES);
          parser.checksum = crc32(covered, this.checksum);
          return true;
        };
        return original.call(this, window);
      },
  );
}

const REPLICATION_BUGS: Record<string, PlantedBug> = {
  'commit-without-replicas': {
    codes: ['history', 'commit-floor'],
    faults: ['failover-isolated-primary', 'end-partition'],
    plant: () => replaceArgument(Replication, 'setRequiredReplicas', 0, []),
  },
  'acknowledge-unsent-bytes': {
    codes: ['history'],
    topology: [3, 1],
    faults: ['failover-isolated-primary', 'end-partition'],
    plant: () =>
      replaceMethod(
        ReplicaLink,
        'acknowledge',
        (original) =>
          function (offset, syncedOffset) {
            // Each acknowledgement must count as progress, or the replica would be dropped as stalled.
            if (this.state === 'online') this.ackedOffset = offset - 1;
            const hasChanged = original.call(this, offset, syncedOffset);
            if (this.state === 'online') this.ackedOffset = offset + 1000;
            return hasChanged;
          },
      ),
  },
  'resume-diverged-replica': {
    codes: ['divergence', 'history', 'liveness'],
    topology: [3, 1],
    faults: ['failover-isolated-primary', 'end-partition'],
    plant: () => stubMethod(History, 'canContinueFrom', true),
  },
  'never-follow-new-primary': {
    codes: ['liveness'],
    topology: [3, 1],
    faults: ['failover'],
    plant: () =>
      replaceMethod(
        Replication,
        'follow',
        (original) =>
          function (target, ...args) {
            original.call(this, this.hasCaughtUp ? undefined : target, ...args);
          },
      ),
  },
};

const AOF_BUGS: Record<string, PlantedBug> = {
  'skip-group-sync': {
    codes: ['history', 'liveness', 'node-failure'],
    faults: ['power-loss-all'],
    plant: () => replaceArgument(AofWriter, 'writeGroup', 3, false),
  },
  'skip-directory-sync': {
    codes: ['history', 'liveness', 'node-failure'],
    faults: ['power-loss-all', 'rewrite'],
    plant: () => stubMethod(AofDirectory, 'syncDirectory', Promise.resolve()),
  },
  'load-corrupt-group': {
    codes: ['history', 'divergence', 'node-failure', 'unexpected-reply'],
    topology: [3, 1],
    faults: ['corrupt-aof'],
    plant: skipGroupChecksums,
  },
};

const MIGRATION_BUGS: Record<string, PlantedBug> = {
  'export-snapshot-without-changes': {
    codes: ['history'],
    topology: [4, 2],
    faults: ['slow-disk'],
    plant: () => stubMethod(SlotExport, 'addChanges'),
  },
  'serve-slot-during-handover': {
    codes: ['history'],
    topology: [4, 2],
    faults: ['slow-disk'],
    plant: () =>
      replaceMethod(
        SlotMigrations,
        'getSlotAccess',
        (original) =>
          function (slot) {
            const access = original.call(this, slot);
            return access?.state === 'paused' ? undefined : access;
          },
      ),
  },
  'write-keys-in-flight': {
    codes: ['history'],
    topology: [4, 2],
    faults: ['slow-disk'],
    plant: () => stubMethod(Migrator, 'check', AdmissionResult.Run),
  },
  'keep-exported-keys': {
    codes: ['slot-ownership', 'liveness'],
    topology: [3, 2],
    faults: ['slow-disk'],
    plant: () => stubMethod(KeyspaceMigrationStore, 'deleteHiddenKeys', true),
  },
};

const PROTOCOL_BUGS: Record<string, PlantedBug> = {
  'promote-any-replica': {
    codes: ['invalid-record'],
    topology: [4, 2],
    faults: ['failover-eligible-replica'],
    plant: () => stubMethod(ReplicaState, 'isEligible', true),
  },
  'read-without-lease': {
    codes: ['history'],
    topology: [3, 1],
    faults: ['failover-idle-primary', 'end-partition'],
    plant: () => stubMethod(CommitTracker, 'setLease'),
  },
  'read-without-voter-lease': {
    codes: ['history'],
    topology: [5, 2],
    faults: ['failover-eligible-replica', 'end-partition'],
    plant: () => stubMethod(MajorityLease, 'getUntilMs', Number.POSITIVE_INFINITY),
  },
  'forget-accepted-value': {
    codes: ['conflicting-records'],
    topology: [3, 1],
    faults: ['kill-all', 'failover-force', 'change-latency'],
    plant: () =>
      replaceMethod(
        Voter,
        'handleBallot',
        (original) =>
          function (message) {
            this.discardVote(message.base.id);
            return original.call(this, message);
          },
      ),
  },
  'trust-stale-copy': {
    codes: ['history'],
    topology: [2, 1],
    faults: ['truncate-aof', 'roll-back-data'],
    plant: () => stubMethod(CopyVerification, 'isStale', false),
  },
  'trust-older-state-file': {
    codes: ['undetected-rollback'],
    topology: [3, 1],
    faults: ['roll-back-state', 'failover'],
    plant: () => stubMethod(StateGenerations, 'checkEarlierGeneration'),
  },
  'admit-duplicate-process': {
    codes: ['duplicate-process'],
    topology: [3, 1],
    faults: ['clone-directory'],
    plant: () => stubMethod(ProcessRegistry, 'admit', 'accept'),
  },
  'commit-on-one-copy-of-three': {
    codes: ['commit-floor'],
    topology: [3, 1],
    faults: ['kill', 'failover'],
    plant: () => stubMethod(ClusterView, 'isSupportedByAll', false),
  },
  'stay-primary-on-full-disk': {
    codes: ['full-disk-handover'],
    topology: [3, 1],
    faults: ['fill-primary-disk'],
    plant: () => stubMethod(PrimaryState, 'shouldHandOver', false),
  },
  'follow-host-clock': {
    codes: ['clock-jump'],
    topology: [3, 1],
    faults: ['failover'],
    plant: () => stubMethod(ShardClock, 'setLag'),
  },
};

export const PLANTED_BUGS = { ...REPLICATION_BUGS, ...AOF_BUGS, ...MIGRATION_BUGS, ...PROTOCOL_BUGS };
