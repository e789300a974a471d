/**
 * One node's cluster protocol, as a pure state machine: it touches no clock, socket or disk, and its state is private.
 *
 * The caller passes inputs (messages, link events, operator commands), then calls `step`. It applies the step's
 * `status` to replication, stores the state if the step asks for that, sends the messages, and reports each finished
 * write to `onStored`. Every time is in milliseconds on the monotonic clock.
 */

import assert from 'node:assert';
import { FailureDetector, type Health, type PeerStatus } from './failure-detector.ts';
import { Gossip } from './gossip.ts';
import { Handshakes, type MeetAddress, type PendingHandshake } from './handshakes.ts';
import type { LocalData, ProtocolSettings } from './local-node.ts';
import type { Heartbeat, Message, MessageOfType } from './messages.ts';
import type { MigrationDriver } from './migration-driver.ts';
import { createInitialState, type NodeProfile, OwnRecord } from './own-record.ts';
import { type Admission, type ProcessId, ProcessRegistry } from './process-registry.ts';
import { findDependentShard } from './retirement.ts';
import { buildCopyFields } from './shard/commit-floor.ts';
import type { ShardContext } from './shard/context.ts';
import { CopyVerification } from './shard/copy-verification.ts';
import { deriveShardStatus } from './shard/derive-status.ts';
import { ShardRole } from './shard/role.ts';
import {
  buildPromotionFields,
  buildTakeoverRecord,
  type Proposal,
  releaseSlots,
  type ShardChange,
  type ShardFields,
} from './shard-changes.ts';
import type { ShardStatus } from './shard-status.ts';
import { Startup } from './startup.ts';
import { type Rollback, StateGenerations } from './state-generations.ts';
import { type BusAddress, StepEffects, type StepOutput } from './step.ts';
import type { StoredState } from './stored-state.ts';
import { PROMISE_MS } from './timing.ts';
import { findLostSlots } from './topology/claims.ts';
import {
  type ClusterRecord,
  createId,
  createShard,
  createTerm,
  holdsData,
  isInSync,
  isPromotable,
  type NodeId,
  type NodeRecord,
  type Random,
  type ReplicaId,
  type ShardId,
  type ShardRecord,
  supersedes,
} from './topology/records.ts';
import { ClusterView, type ReadonlyClusterView } from './topology/view.ts';
import { Acceptor } from './voting/acceptor.ts';
import { Proposer } from './voting/proposer.ts';

const ROUNDS_PER_TIMEOUT = 4;
const MIN_ROUND_MS = 10;
/** A smaller change of the clock's lag does not cause a write of the state file. */
const STORED_LAG_PRECISION_MS = 100;

export interface StateMachineOptions {
  /** Undefined on a node's first start. */
  readonly stored: StoredState | undefined;
  readonly profile: NodeProfile;
  readonly settings: ProtocolSettings;
  readonly data: LocalData;
  /** Without it, the node takes no part in slot migrations. */
  readonly migrations?: MigrationDriver;
  readonly processId: ProcessId;
  readonly random: Random;
  readonly nowMs: number;
}

export class ClusterStateMachine {
  readonly view: ReadonlyClusterView;
  readonly startedAtMs: number;

  private readonly mutableView: ClusterView;
  private readonly context: { -readonly [Key in keyof ShardContext]: ShardContext[Key] };
  private readonly ownRecord: OwnRecord;
  private readonly gossip: Gossip;
  private readonly detector: FailureDetector;
  private readonly handshakes: Handshakes;
  private readonly processes: ProcessRegistry;
  private readonly generations: StateGenerations;
  private readonly acceptor: Acceptor;
  private readonly proposers = new Map<ShardId, Proposer>();
  private readonly verification: CopyVerification;
  private readonly role: ShardRole;
  private readonly migrations: MigrationDriver | undefined;
  private readonly data: LocalData;
  private readonly random: Random;
  private readonly processId: ProcessId;
  /** The nodes from which this process has accepted a message. */
  private readonly contactedBy = new Set<NodeId>();
  /** Set during the startup phase of a restarted node. */
  private startup: Startup | undefined;
  private reporterOfDuplicate: NodeId | undefined;
  private output = new StepEffects();
  /** The records that this node has written since the last step. */
  private publishedRecords: ClusterRecord[] = [];
  private storedLagMs: number;
  private lastStepAtMs: number;
  private roundAtMs: number;
  private reconciledRevision = -1;

  constructor({ stored, profile, settings, data, migrations, processId, random, nowMs }: StateMachineOptions) {
    const state = stored ?? createInitialState(profile, data.incarnation, random);
    const view = new ClusterView(state.myId, state.records);
    this.view = this.mutableView = view;
    this.startedAtMs = this.lastStepAtMs = this.roundAtMs = nowMs;
    this.random = random;
    this.data = data;
    this.migrations = migrations;
    this.processId = processId;
    this.ownRecord = new OwnRecord(view, profile, random, (record) => this.publishRecord(record));
    this.gossip = new Gossip(view, random);
    this.generations = new StateGenerations(state.generation, state.peerGenerations, (rollback) =>
      this.onRollback(rollback),
    );
    this.processes = new ProcessRegistry((id, nonce) => this.reply(id, { type: 'probe', nonce }), random);
    this.detector = new FailureDetector(view, () => ({ offset: data.offset, generation: this.generations.report }));
    this.handshakes = new Handshakes(random);
    this.acceptor = new Acceptor(view, state, stored ? nowMs + PROMISE_MS : 0);
    this.verification = new CopyVerification(data, stored);
    this.context = {
      view,
      data,
      settings,
      detector: this.detector,
      verification: this.verification,
      contactedBy: this.contactedBy,
      startedAtMs: nowMs,
      isStopping: false,
      isStateUnwritable: false,
      get isLeaving() {
        return this.isStopping || view.myself.standing !== 'member';
      },
      get myReplicaId() {
        return { nodeId: view.myId, incarnation: data.incarnation };
      },
      buildPromotion: (shard, copy, isVerified) => this.buildPromotion(shard, copy, isVerified),
      send: (to, message) => this.send(to, message),
      propose: (change) => this.propose(change),
    };
    this.role = new ShardRole(this.context, state.homeShardId, stored !== undefined);
    this.storedLagMs = state.clockLagMs;
    if (stored) {
      data.clock.setLag(Math.min(state.clockLagMs, settings.maxClockSkewMs));
      this.startup = new Startup(state.myId, view.myself.address, this.detector);
    } else this.ownRecord.rewrite();
  }

  // Queries. None of them changes the state.

  get myReplicaId(): ReplicaId {
    return this.context.myReplicaId;
  }

  /** The node that has reported another process under this node's id. Once this is set, this process must end. */
  get duplicateReporterId(): NodeId | undefined {
    return this.reporterOfDuplicate;
  }

  /** Returns the status as of now. The role in it changes only in `step`, but the problem may change with any input. */
  getStatus(): ShardStatus {
    const { context, role, acceptor, startup } = this;
    return deriveShardStatus({ context, role, voteRecovery: acceptor.recovery, isStartingUp: startup !== undefined });
  }

  getHealth(node: NodeRecord): Health {
    return this.detector.getHealth(node);
  }

  /** Returns undefined if this node does not monitor node `id`. */
  getPeerStatus(id: NodeId): PeerStatus | undefined {
    return this.detector.getPeerState(id);
  }

  /** Returns the number of other nodes that report `node` as PFAIL. */
  countFailureReports(node: NodeRecord): number {
    return this.detector.countReports(node);
  }

  /** Returns true if a node of the shard is running a long command, or has just run one. */
  isShardBusy(shardId: ShardId, nowMs: number): boolean {
    return this.detector.isShardBusy(shardId, nowMs);
  }

  hasReceivedFrom(id: NodeId): boolean {
    return this.contactedBy.has(id);
  }

  listHandshakes(): PendingHandshake[] {
    return this.handshakes.list();
  }

  isHandshakePending(address: BusAddress): boolean {
    return this.handshakes.isPending(address);
  }

  toStored(): StoredState {
    const { view, role, generations } = this;
    return {
      myId: view.myId,
      homeShardId: role.homeShardId,
      records: view.listRecords(),
      ...this.acceptor.toStored(),
      generation: generations.current,
      peerGenerations: [...generations.peers.values()].filter(({ nodeId }) => !view.forgotten.has(nodeId)),
      ...this.verification.toStored(),
      clockLagMs: this.data.clock.lagMs,
    };
  }

  // Inputs from the node.

  /** Call this once a state that `toStored` returned is on disk. */
  onStored({ myId, records, generation }: StoredState): void {
    assert.equal(myId, this.view.myId, 'the stored state must be that of this node');
    this.generations.onStored(generation);
    const { shardId } = records.find(({ kind, id }) => kind === 'node' && id === myId) as NodeRecord;
    this.role.storedShard = records.find(({ kind, id }) => kind === 'shard' && id === shardId) as ShardRecord;
  }

  setStateDiskFull(isFull: boolean): void {
    this.context.isStateUnwritable = isFull;
  }

  setSettings(settings: ProtocolSettings): void {
    const { clock } = this.data;
    this.context.settings = settings;
    if (clock.lagMs > settings.maxClockSkewMs) clock.setLag(settings.maxClockSkewMs);
  }

  setProfile(profile: NodeProfile): void {
    if (this.ownRecord.setProfile(profile) && !this.startup) this.ownRecord.rewrite();
  }

  /** From now on a primary fails over if it can, and a replica starts no election. */
  beginShutdown(): void {
    this.context.isStopping = true;
  }

  // Inputs from the operator.

  meet(address: MeetAddress, nowMs: number): void {
    this.handshakes.start(address, nowMs, this.context.settings.nodeTimeoutMs);
  }

  /** Lists a handshake with `address` but sends nothing. Returns its token, or undefined if one is already pending. */
  reserveHandshake(address: MeetAddress): string | undefined {
    return this.handshakes.reserve(address);
  }

  releaseHandshake(token: string): void {
    this.handshakes.finish(token);
  }

  /** Proposes a change that only the shard's primary may make, and only while it has the shard's data. */
  changeShard(change: ShardChange): Proposal {
    return this.propose((shard) => {
      if (shard.primary !== this.view.myId || shard.id !== this.view.myself.shardId) {
        return 'Only a primary changes the slots or the epoch of its shard';
      }
      const hasData = shard.id === this.role.homeShardId && isInSync(shard, this.myReplicaId);
      return hasData ? change(shard) : 'This primary does not hold the data of its shard';
    });
  }

  /** CLUSTER FAILOVER. If `isForced`, the election starts without the primary's cooperation. */
  requestFailover(isForced: boolean, nowMs: number): void {
    this.role.replicaState.requestFailover(isForced, nowMs);
  }

  /** CLUSTER FAILOVER TAKEOVER: becomes primary without a vote, even if this node lacks committed writes. */
  takeOver(): void {
    const { view, random } = this;
    const term = createTerm(random);
    this.role.proposedTerms.set(term, false);
    this.publishRecord(buildTakeoverRecord(view.myShard, this.myReplicaId, view.currentEpoch, term, random));
  }

  /** Starts to remove node `id`. With `forgotten`, removes it even if a shard still depends on it. */
  retireNode(id: NodeId, membershipState: 'retiring' | 'forgotten' = 'retiring'): void {
    const node = this.view.nodes.get(id);
    if (!node) return;
    const record = { ...node, standing: membershipState };
    if (supersedes(record, node)) this.publishRecord(record);
  }

  /** Becomes a replica in a known shard, whose primary admits this node once it receives the new record. */
  joinShard(shardId: ShardId): void {
    assert(this.view.shards.has(shardId), `shard ${shardId} must be known before this node joins it`);
    if (shardId !== this.view.myself.shardId) this.ownRecord.rewrite({ shardId });
  }

  /** Becomes the primary of a new shard without slots. */
  createOwnShard(): void {
    const shard = createShard(this.myReplicaId, this.random);
    this.role.proposedTerms.set(shard.term, true);
    this.publishRecord(shard);
    this.joinShard(shard.id);
  }

  // Inputs from the bus.

  /** Handles `message` if `processId` is the accepted process of `from`. On `refuse`, the caller replies `duplicate`. */
  receive(from: NodeId, processId: ProcessId, message: Message, nowMs: number): Admission {
    if (message.type === 'duplicate') {
      this.reporterOfDuplicate = from;
      return 'drop';
    }
    if (from === this.view.myId && processId !== this.processId) return 'refuse';
    if (processId === '' && !this.view.nodes.has(from) && this.usesCommitFloor) return 'drop';
    const isSuspected = this.detector.isSuspected(from);
    const admission = this.processes.admit(from, processId, message, isSuspected, nowMs);
    if (admission === 'accept') this.handleMessage(from, processId, message, nowMs);
    return admission;
  }

  /** Merges a record from another node. */
  mergeRecord(record: ClusterRecord): void {
    if (record.kind !== 'node' || record.id !== this.view.myId) return void this.applyRecord(record);
    if (record.standing !== 'member') this.retireNode(record.id, record.standing);
    this.ownRecord.onRemoteRecord(record);
  }

  /** The outbound link to node `id` has closed. */
  onLinkLost(id: NodeId): void {
    this.detector.onLinkLost(id);
  }

  /** The last link with the process `processId` of node `id` has closed. */
  onDisconnected(id: NodeId, processId: ProcessId): void {
    this.processes.onDisconnected(id, processId);
  }

  /** Node `id` is not at its address: the connection was refused, or another node accepted it. */
  onConnectionRefused(id: NodeId): void {
    if (id === this.view.myId) this.startup?.onAddressChecked();
    else this.detector.onConnectionRefused(id);
  }

  /** Runs the work that is scheduled up to `nowMs`. Returns the effects of all inputs since the last step. */
  step(nowMs: number): StepOutput {
    assert(nowMs >= this.lastStepAtMs, 'the monotonic clock must not run backwards');
    this.lastStepAtMs = nowMs;
    const { output, detector, gossip, handshakes, ownRecord } = this;
    const isForgotten = this.view.myself.standing === 'forgotten';
    if (nowMs >= this.roundAtMs) this.startRound(nowMs);
    this.generations.checkDataVersion(this.data.stateFileVersion, this.view.myId);
    if (!this.startup) this.reconcileMembership();
    if (gossip.consumeBurstEnd(nowMs)) detector.schedulePings();
    if (!isForgotten) detector.sendPings(nowMs, output);
    if (this.startup?.step(nowMs, output)) {
      this.startup = undefined;
      output.disconnect.push(this.view.myId);
      ownRecord.onStartupEnded();
    }
    const adoptedShard = this.startup ? undefined : ownRecord.refute();
    if (adoptedShard && isPromotable(adoptedShard, this.myReplicaId)) this.role.homeShardId = adoptedShard.id;
    for (const node of detector.findFailedNodes()) {
      const failedNode = { ...node, failed: true };
      this.applyRecord(failedNode);
      this.publishedRecords.push(failedNode);
    }
    const shardWakeAtMs = this.startup?.wakeAtMs ?? this.stepShard(nowMs);
    if (this.publishedRecords.length > 0) {
      // Sent directly to the neighbours too, which in a small cluster reaches every node in one hop.
      const message: Message = { type: 'records', records: this.publishedRecords, hasMore: false };
      for (const to of detector.getNeighbourIds()) this.send(to, message);
      this.publishedRecords = [];
    }
    gossip.pushRecords(nowMs, output);
    handshakes.send(nowMs, output);

    if (Math.abs(this.data.clock.lagMs - this.storedLagMs) > STORED_LAG_PRECISION_MS) {
      this.storedLagMs = this.data.clock.lagMs;
      output.persist = 'first';
    }
    if (output.persist === 'first') this.generations.current++;
    this.output = new StepEffects();
    const wakeAtMs = Math.min(this.roundAtMs, gossip.wakeAtMs, handshakes.wakeAtMs, shardWakeAtMs);
    return { ...output, wakeAtMs, status: this.getStatus() };
  }

  private handleMessage(from: NodeId, processId: ProcessId, message: Message, nowMs: number): void {
    const { myself, forgotten } = this.view;
    const tombstone = myself.standing === 'forgotten' ? myself : forgotten.get(from);
    if (tombstone) {
      // If either node is forgotten, the only reply is the record that says so.
      if (message.type === 'ping' || message.type === 'meet')
        this.reply(from, { type: 'records', records: [tombstone], hasMore: false });
      return;
    }
    this.contactedBy.add(from);
    switch (message.type) {
      case 'ping':
      case 'pong':
        return this.onHeartbeat(from, processId, message, nowMs);
      case 'busy':
        this.detector.onBusy(from, message.durationMs, nowMs);
        this.role.primaryState?.onBusy(from, message, nowMs);
        return;
      case 'probe':
        if (from === this.view.myId) this.startup?.onAddressChecked();
        else this.reply(from, { type: 'probe-reply', nonce: message.nonce });
        return;
      case 'probe-reply':
      case 'duplicate':
        return;
      case 'meet': {
        const { bucketDigests } = this.view;
        this.reply(from, { type: 'welcome', token: message.token, node: myself, bucketDigests: [...bucketDigests] });
        return;
      }
      case 'welcome':
        if (!this.handshakes.finish(message.token) || from === this.view.myId) return;
        this.mergeRecord(message.node);
        // Until the peer has this node's records, only this node's state file connects the two.
        this.output.persist = 'first';
        this.reply(from, this.gossip.buildPullReply(message.bucketDigests));
        this.reply(from, this.gossip.buildPullRequest());
        return;
      case 'pull':
        this.reply(from, this.gossip.buildPullReply(message.bucketDigests));
        return;
      case 'records': {
        const { revision } = this.view;
        for (const record of message.records) this.mergeRecord(record);
        if (message.hasMore && this.view.revision !== revision) this.reply(from, this.gossip.buildPullRequest());
        return;
      }
      case 'ballot':
      case 'voter-lease-ask':
        return this.replyAsVoter(from, message, nowMs);
      case 'vote': {
        this.acceptor.recovery?.onVote(from, message, this.output);
        if (message.isRecovering) return;
        const decidedRecord = this.proposers.get(message.vote.shardId)?.countVote(from, message.vote, nowMs);
        if (decidedRecord) this.publishRecord(decidedRecord);
        return;
      }
      default:
        return this.role.receive(from, message, nowMs);
    }
  }

  /**
   * If true, a node of release 0.1.0 must not join: it would forward shard records without `minCopies` and `eligible`.
   */
  private get usesCommitFloor(): boolean {
    return this.view.shards.values().some(({ minCopies, eligible }) => minCopies > 1 || eligible.length > 0);
  }

  private startRound(nowMs: number): void {
    const { nodeTimeoutMs } = this.context.settings;
    const roundMs = Math.max(MIN_ROUND_MS, Math.ceil(nodeTimeoutMs / ROUNDS_PER_TIMEOUT));
    this.roundAtMs = nowMs + roundMs;
    this.ownRecord.startRound();
    this.gossip.startRound();
    this.detector.startRound(nowMs, roundMs, nodeTimeoutMs, this.output);
  }

  /** Proposes `change` to the voters of this node's shard. Later steps settle the proposal. */
  private propose(change: ShardChange): Proposal {
    const { shardId } = this.view.myself;
    const proposer = this.proposers.get(shardId) ?? new Proposer(createId(this.random), this.random);
    this.proposers.set(shardId, proposer);
    return proposer.add(change);
  }

  private buildPromotion(shard: ShardRecord, copy: ReplicaId, isVerified: boolean): ShardFields {
    const term = createTerm(this.random);
    if (copy.nodeId === this.view.myId) this.role.proposedTerms.set(term, isVerified);
    // If a copy is promoted because all promotable ones were lost, none stays eligible.
    const copyFields =
      isPromotable(shard, copy) && buildCopyFields(this.context, shard, [copy], [shard.primary, ...shard.replicas]);
    return { ...buildPromotionFields(shard, copy, this.view.currentEpoch, term), ...copyFields };
  }

  private send(to: NodeId, message: Message): void {
    this.output.send.push({ route: 'node', to, message });
  }

  private reply(to: NodeId, message: Message): void {
    this.output.send.push({ route: to === this.view.myId ? 'node' : 'reply', to, message });
  }

  private requestLazySave(): void {
    if (this.output.persist === 'no') this.output.persist = 'eventually';
  }

  private onHeartbeat(from: NodeId, processId: ProcessId, message: Heartbeat, nowMs: number): void {
    const { detector, generations } = this;
    const lostGeneration = generations.findRollback(from, processId, message);
    if (lostGeneration === undefined && generations.recordPeer(from, processId, message)) this.requestLazySave();
    if (message.lostGeneration !== undefined) generations.checkEarlierGeneration(message.lostGeneration, from);
    detector.onHeartbeat(from, message, nowMs);
    if (message.type === 'ping')
      this.reply(from, { ...detector.buildHeartbeat('pong'), ...(lostGeneration && { lostGeneration }) });
    if (this.gossip.shouldPull(message.digest)) this.reply(from, this.gossip.buildPullRequest());
  }

  private onRollback({ generation, reporterId, includesData }: Rollback): void {
    const reporter = reporterId === undefined ? 'its AOF' : `node ${reporterId}`;
    this.acceptor.onRolledBack();
    this.startup?.onRolledBack();
    if (includesData) this.verification.onDirectoryRestored();
    this.output.persist = 'first';
    this.output.repairs.push(
      `The cluster state file was rolled back: ${reporter} has recorded its generation ${generation}. This node recovers its votes from the other voters before it votes again.`,
    );
  }

  /** Returns the time at which the shard needs its next step. */
  private stepShard(nowMs: number): number {
    const { role, view } = this;
    const { homeShardId } = role;
    role.step(nowMs);
    if (role.homeShardId !== homeShardId) this.output.persist = 'first';
    const repair = this.verification.consumeRepairReport(view.myShard);
    if (repair) this.output.repairs.push(repair);
    this.acceptor.recovery?.step(nowMs, this.output);
    const migrationInputs = { view, primaryTerm: role.primaryState?.term, propose: this.context.propose };
    let wakeAtMs = Math.min(
      role.wakeAtMs,
      this.migrations?.step(migrationInputs, nowMs) ?? Number.POSITIVE_INFINITY,
      this.acceptor.recovery?.wakeAtMs ?? Number.POSITIVE_INFINITY,
    );
    for (const [shardId, proposer] of this.proposers) {
      // The role may be waiting for a proposal that is settled here.
      if (proposer.step(view.shards.get(shardId) as ShardRecord, nowMs, this.output)) wakeAtMs = nowMs + 1;
      wakeAtMs = Math.min(wakeAtMs, proposer.wakeAtMs);
    }
    return wakeAtMs;
  }

  private replyAsVoter(from: NodeId, request: MessageOfType<'ballot' | 'voter-lease-ask'>, nowMs: number): void {
    const { acceptor, view } = this;
    const { base } = request;
    this.mergeRecord(base);
    const latestShard = view.shards.get(base.id) as ShardRecord;
    if (supersedes(latestShard, base))
      return this.reply(from, { type: 'records', records: [latestShard], hasMore: false });
    if (this.startup || !latestShard.voters.includes(view.myId)) return;
    const reply =
      request.type === 'ballot'
        ? acceptor.castVote(latestShard, request, nowMs, this.output)
        : acceptor.grantLease(latestShard, request.askedAtMs, nowMs);
    if (reply) this.reply(from, reply);
  }

  /** Releases the claims that `rival` outranks, so that they do not take effect again if it releases the slots. */
  private releaseLostSlots(rival: ShardRecord): void {
    const { myShard, isPrimary, forgotten } = this.view;
    if (!isPrimary || rival.id === myShard.id || forgotten.has(rival.primary)) return;
    if (findLostSlots(myShard, rival).length === 0) return;
    this.changeShard((shard) => releaseSlots(findLostSlots(shard, this.view.shards.get(rival.id) ?? rival))(shard));
  }

  /** Updates this node's shard and the retiring nodes after the view has changed. */
  private reconcileMembership(): void {
    const { view } = this;
    if (this.reconciledRevision === view.revision) return;

    // A primary without slots may become a replica elsewhere, and its replicas follow it.
    const { myShard } = view;
    const primaryShardId = view.getPrimary(myShard.id)?.shardId;
    if (primaryShardId && view.shards.has(primaryShardId) && !holdsData(myShard)) this.joinShard(primaryShardId);
    // This node was promoted, or its shard received slots, just as it left that shard.
    const { formerShard } = this.role;
    if (formerShard?.primary === view.myId) this.joinShard(formerShard.id);

    for (const id of view.retiring) if (!findDependentShard(view, id)) this.retireNode(id, 'forgotten');
    this.reconciledRevision = view.revision;
  }

  /** Applies a record that this node has written. It is stored before it is sent. */
  private publishRecord(record: ClusterRecord): void {
    if (!this.applyRecord(record)) return;
    this.publishedRecords.push(record);
    this.output.persist = 'first';
  }

  /** Merges `record` into the view, and returns true if it was new. */
  private applyRecord(record: ClusterRecord): boolean {
    const wasFailed = this.view.nodes.get(record.id)?.failed ?? false;
    const wasOldRelease = this.view.nodes.has(record.id) && !this.view.getCapabilities(record.id);
    if (!this.mutableView.merge(record)) return false;
    // Until it was upgraded, that node stripped the capabilities from this node's record when it forwarded it.
    const isUpgrade = wasOldRelease && record.id !== this.view.myId && this.view.getCapabilities(record.id);
    if (isUpgrade && !this.startup) this.ownRecord.rewrite();
    if (record.kind === 'node' && record.failed !== wasFailed) this.output.healthChanged.push(record);
    this.gossip.enqueueRecord(record);
    this.requestLazySave();
    if (record.kind === 'shard') this.onShardRecord(record);
    return true;
  }

  private onShardRecord(shard: ShardRecord): void {
    this.acceptor.voter.discardVote(shard.id);
    if (shard.id !== this.view.myself.shardId) return this.releaseLostSlots(shard);
    this.output.persist = 'first';
    for (const rival of this.view.shards.values()) this.releaseLostSlots(rival);
  }
}
