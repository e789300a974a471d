/** Runs the cluster state machine (protocol/state-machine.ts) against the clock, the bus and the state file. */

import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import type { Waiter } from '../execution/waiter.ts';
import type { CommitTracker } from '../log/commit-tracker.ts';
import type { Storage } from '../persistence/storage.ts';
import type { Platform, Timer } from '../platform/platform.ts';
import { generateRandomHex } from '../platform/random.ts';
import type { ScopedPlatform } from '../platform/scoped-platform.ts';
import { isLoopback } from '../protocol/addresses.ts';
import { ReplyError } from '../protocol/errors.ts';
import { Bus, type BusEvents, type BusOptions } from './bus/bus.ts';
import { type TlsConnectOptions, TlsHeartbeatSender } from './bus/tls-heartbeat-sender.ts';
import { BusyMonitor } from './busy-monitor.ts';
import { createMovedError, type EndpointType, formatAddress, getPort } from './endpoints.ts';
import type { LocalData, ProtocolSettings } from './protocol/local-node.ts';
import { type Message, requiresFsync } from './protocol/messages.ts';
import type { MigrationDriver } from './protocol/migration-driver.ts';
import type { NodeProfile } from './protocol/own-record.ts';
import type { Admission, ProcessId } from './protocol/process-registry.ts';
import type { ShardStatus } from './protocol/shard-status.ts';
import { ClusterStateMachine } from './protocol/state-machine.ts';
import type { Envelope } from './protocol/step.ts';
import type { StoredState } from './protocol/stored-state.ts';
import { Capability } from './protocol/topology/capabilities.ts';
import type { ClusterRecord, NodeId, NodeRecord, Random, ShardId, SlotRange } from './protocol/topology/records.ts';
import type { ReadonlyClusterView } from './protocol/topology/view.ts';
import { RoleReconciler, type RoleReplication } from './role-reconciler.ts';
import { SlotQueries } from './slot-queries.ts';
import { loadState, StateFile } from './state-file.ts';
import { describeDuplicate, describeProblem, describeRole } from './status-text.ts';

/** Records learned by gossip are saved after this delay, so that a burst of them costs one write. */
const LAZY_SAVE_DELAY_MS = 50;
const RANDOM_BYTES = 6;
const STATE_DISK_FULL = new ReplyError(
  'MISCONF The disk of cluster-config-file is full. The change is stored, and takes effect, once there is space.',
);

export interface ClusterSettings extends ProtocolSettings {
  /** If the host is empty, it is learned from the local address of inbound links. */
  readonly profile: NodeProfile;
  readonly replicatesOverTls: boolean;
  readonly requireFullCoverage: boolean;
  readonly allowReadsWhenDown: boolean;
  readonly allowShardChannelsWhenDown: boolean;
  readonly endpointType: EndpointType;
  /** `sentinel-service-name`. Empty if Sentinel emulation is off. */
  readonly serviceName: string;
}

export interface ClusterData extends LocalData {
  /** True while the running command comes from the primary's replication stream. */
  readonly isReplicating: boolean;
  hasKeys(): boolean;
  /** Returns the slots in `ranges` that hold keys, except the hidden slots of atomic migrations. */
  listKeySlots(ranges: readonly SlotRange[]): number[];
  /** Removes every key, as a logged write. */
  flush(): void;
}

/** The part of migration/slot-migrations.ts that this file uses. */
export interface ClusterMigrations extends MigrationDriver {
  /** Replaced whenever a migration pauses or resumes slots. */
  readonly pauses: object | undefined;
}

export interface ClusterOptions<Migrations extends ClusterMigrations> {
  readonly platform: ScopedPlatform;
  /** `onProgress` is then called at intervals while a command of this node blocks the event loop. */
  setProgressListener(onProgress: (() => void) | undefined): void;
  readonly statePath: string;
  readonly secret: string;
  readonly getPasswords: BusOptions['access']['getPasswords'];
  readonly settings: ClusterSettings;
  readonly log: Pick<Logger, 'info' | 'warn' | 'debug'>;
  readonly connect: BusOptions['connect'];
  /** Set if the bus uses TLS. */
  readonly getTlsConnectOptions: (() => TlsConnectOptions) | undefined;
  readonly data: ClusterData;
  /** Called at the start and by each `reset`. */
  readonly createMigrations: () => Migrations;
  readonly replication: RoleReplication;
  readonly commitTracker: Pick<CommitTracker, 'setLease' | 'committedOffset'>;
  readonly storage: Pick<Storage, 'recordStateFileVersion' | 'reportRepair' | 'quarantine'>;
  /** Called when the node must stop, because it could contradict what it or a duplicate process has sent to peers. */
  onFatal(reason: string): void;
}

interface ClusterEvents {
  /** The view, this node's role or the settings changed. Emitted before the next command runs. */
  change: [];
  /** Another node passed `payload` to `broadcast`. */
  payload: [from: NodeId, payload: Buffer];
}

export class ClusterNode<Migrations extends ClusterMigrations = ClusterMigrations> implements BusEvents {
  /** `reset` replaces the state machine and the migrations. */
  stateMachine: ClusterStateMachine;
  migrations: Migrations;
  /** The status that the last step returned. For an up-to-date problem, use `stateMachine.getStatus`. */
  status: ShardStatus;
  /** The error of the latest CLUSTER MEET, or empty. */
  lastMeetError = '';
  readonly bus: Bus;
  readonly events = new EventEmitter<ClusterEvents>();
  readonly slotQueries = new SlotQueries(this);
  readonly random: Random = () =>
    this.platform.random.nextBytes(RANDOM_BYTES).readUIntLE(0, RANDOM_BYTES) / 256 ** RANDOM_BYTES;
  readonly hasSecret: boolean;
  readonly options: ClusterOptions<Migrations>;
  readonly platform: Platform;
  settings: ClusterSettings;

  private readonly file: StateFile;
  private readonly tlsHeartbeats: TlsHeartbeatSender | undefined;
  private readonly processId: ProcessId;
  /** Resolved while the state file's disk is full. */
  private diskFull = Promise.withResolvers<void>();
  private readonly conditionChecks = new Set<() => void>();
  private roleReconciler: RoleReconciler;
  private learnedHost: string;
  private isHostConfirmed = false;
  /** The state file write that outgoing messages and command replies are waiting for. */
  private saveBarrier: Promise<void> | undefined;
  private lastEmittedState: unknown[] = [];
  private loggedRole = '';
  private isLoading = true;
  private isRunning = false;
  private isStepQueued = false;
  private wakeAtMs = 0;
  private wakeTimer: Timer | undefined;
  private lazySaveTimer: Timer | undefined;

  /** Loads or creates the node's identity. Nothing is sent before `start`. */
  static async open<Migrations extends ClusterMigrations>(
    options: ClusterOptions<Migrations>,
  ): Promise<ClusterNode<Migrations>> {
    const stored = await loadState(options.platform.disk, options.statePath);
    const node = new ClusterNode(options, stored);
    const state = (await Promise.race([node.file.save(), node.diskFull.promise])) ?? stored;
    if (!state) throw new Error(`${options.statePath} cannot be written: the disk is full.`);
    node.stateMachine.onStored(state);
    return node;
  }

  private constructor(options: ClusterOptions<Migrations>, stored: StoredState | undefined) {
    const { platform, settings, secret, log } = options;
    const storedNode = stored?.records.find(({ kind, id }) => kind === 'node' && id === stored.myId);
    this.options = options;
    this.platform = platform;
    this.processId = generateRandomHex(platform.random, 8);
    this.settings = settings;
    this.hasSecret = secret !== '';
    this.learnedHost = storedNode?.kind === 'node' ? storedNode.address.host : '';
    this.migrations = options.createMigrations();
    this.stateMachine = this.createStateMachine(stored);
    this.status = this.stateMachine.getStatus();
    this.roleReconciler = this.createRoleReconciler();
    this.file = new StateFile(
      platform,
      options.statePath,
      () => this.stateMachine.toStored(),
      () => this.onDiskFullChange(),
    );
    this.bus = new Bus({
      platform,
      getMyId: () => this.view.myId,
      myProcessId: this.processId,
      secret,
      access: {
        getPasswords: options.getPasswords,
        // Every hello reveals this node's own id, so a peer that claims it is not trusted.
        isMember: (id) => id !== this.view.myId && (this.view.nodes.has(id) || this.view.forgotten.has(id)),
      },
      log,
      events: this,
      getNodeTimeoutMs: () => this.settings.nodeTimeoutMs,
      connect: options.connect,
    });
    const { getTlsConnectOptions } = options;
    this.tlsHeartbeats =
      getTlsConnectOptions &&
      new TlsHeartbeatSender(platform, () => ({ secret, processId: this.processId, ...getTlsConnectOptions() }), log);
  }

  get view(): ReadonlyClusterView {
    return this.stateMachine.view;
  }

  /** Reads the monotonic clock in integer milliseconds, so that the protocol's arithmetic is exact. */
  readNowMs(): number {
    return Math.floor(this.platform.clock.readMonotonicMs());
  }

  /** Converts a time from `readNowMs` to Unix time. Undefined becomes 0. */
  toUnixMs(atMs: number | undefined): number {
    return atMs === undefined ? 0 : this.platform.clock.readWallMs() - this.readNowMs() + atMs;
  }

  /** Call this only after the data has been loaded. */
  start(): void {
    this.isLoading = false;
    this.isRunning = true;
    this.options.setProgressListener(
      new BusyMonitor(this.platform, (durationMs) => this.sendBusyHeartbeat(durationMs)).onProgress,
    );
    this.step();
  }

  async stop(): Promise<void> {
    this.isRunning = false;
    this.options.setProgressListener(undefined);
    this.wakeTimer?.cancel();
    this.bus.close();
    await Promise.race([this.save(), this.diskFull.promise]);
  }

  configure(settings: ClusterSettings): void {
    this.settings = settings;
    this.stateMachine.setSettings(settings);
    this.stateMachine.setProfile(this.getProfile());
    this.events.emit('change');
    this.queueStep();
  }

  /** Passes an input to the state machine, then waits as `waitUntilStored` does. */
  async applyInput(apply: (stateMachine: ClusterStateMachine) => void): Promise<void> {
    apply(this.stateMachine);
    await this.waitUntilStored();
  }

  /** Runs a step, and resolves once all of this node's decisions so far are on disk. */
  async waitUntilStored(): Promise<void> {
    this.queueStep();
    await this.platform.timers.yieldToEventLoop();
    await Promise.race([this.saveBarrier, this.diskFull.promise]);
    if (this.saveBarrier && this.file.isDiskFull) throw STATE_DISK_FULL;
  }

  /** Returns the current problem of this node's shard as a sentence, or an empty string. */
  describeProblem(): string {
    return describeProblem(this.view, this.stateMachine.getStatus());
  }

  /** Writes the state file even if nothing has changed. */
  saveState(): Promise<void> {
    this.startSaveBarrier();
    return this.waitUntilStored();
  }

  /** Evaluates `condition` after each step. Resolves to true once it holds, or to false after `timeoutMs`. */
  waitUntil(condition: () => unknown, timeoutMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const finish = (isMet: boolean) => {
        timer.cancel();
        this.conditionChecks.delete(check);
        resolve(isMet);
      };
      const check = () => condition() && finish(true);
      const timer = this.platform.timers.setTimeout(() => finish(false), timeoutMs);
      this.conditionChecks.add(check);
      this.queueStep();
    });
  }

  /** Replaces this node's identity with a new one that knows no peers. The old id and its votes are discarded. */
  reset(): Promise<void> {
    this.bus.close();
    this.lastMeetError = '';
    this.migrations = this.options.createMigrations();
    this.stateMachine = this.createStateMachine(undefined);
    this.status = this.stateMachine.getStatus();
    this.roleReconciler = this.createRoleReconciler();
    return this.waitUntilStored();
  }

  /** Sends `payload` to every other node that has not failed, or only to the members of `shardId`. */
  broadcast(payload: Buffer, shardId?: ShardId): void {
    const { view } = this;
    for (const { id, address, failed } of shardId ? view.listMembers(shardId) : view.nodes.values()) {
      if (id !== view.myId && !failed) this.bus.sendPayload(id, address, payload);
    }
  }

  onMessage(from: NodeId, processId: ProcessId, message: Message, localHost: string | undefined): Admission {
    if (this.isLoading && message.type === 'poll' && processId !== '') {
      queueMicrotask(() => this.bus.reply(from, { type: 'loading', term: message.term }));
      return 'accept';
    }
    // The sender retries. Until the data is loaded, this node can neither reply nor store anything.
    if (!this.isRunning) return 'drop';
    if (localHost && from !== this.view.myId && this.settings.profile.address.host === '') this.learnHost(localHost);
    if (this.slotQueries.handleMessage(from, message)) return 'accept';
    const admission = this.stateMachine.receive(from, processId, message, this.readNowMs());
    const { duplicateReporterId } = this.stateMachine;
    if (duplicateReporterId !== undefined) this.options.onFatal(describeDuplicate(this.view, duplicateReporterId));
    this.emitChange();
    this.queueStep();
    return admission;
  }

  /** Merges records that were not received by gossip, such as those of a slot report. */
  mergeRecords(records: readonly ClusterRecord[]): void {
    for (const record of records) this.stateMachine.mergeRecord(record);
    this.emitChange();
    this.queueStep();
  }

  onPayload(from: NodeId, payload: Buffer): void {
    this.events.emit('payload', from, payload);
  }

  onLinkLost(id: NodeId): void {
    this.stateMachine.onLinkLost(id);
    this.queueStep();
  }

  onDisconnected(id: NodeId, processId: ProcessId): void {
    this.stateMachine.onDisconnected(id, processId);
  }

  onConnectionRefused(id: NodeId): void {
    this.stateMachine.onConnectionRefused(id);
    this.queueStep();
  }

  /** Schedules one step for all inputs of this event loop iteration. */
  queueStep(): void {
    if (this.isStepQueued) return;
    this.isStepQueued = true;
    this.platform.timers.setImmediate(() => {
      this.isStepQueued = false;
      if (this.isRunning) this.step();
    });
  }

  /** Never rejects: after a failure it calls `onFatal` and stays pending. */
  private save(): Promise<void> {
    const { onFatal, statePath, storage } = this.options;
    this.lazySaveTimer?.cancel();
    this.lazySaveTimer = undefined;
    return this.file.save().then(
      (state) => {
        const { myId: nodeId, generation } = state;
        if (nodeId === this.view.myId) this.stateMachine.onStored(state);
        if (this.isRunning) storage.recordStateFileVersion({ nodeId, generation });
        this.queueStep();
      },
      (error) => {
        onFatal(`${statePath} cannot be written: ${error.message}`);
        return new Promise(() => {});
      },
    );
  }

  private onDiskFullChange(): void {
    const { log, statePath } = this.options;
    this.stateMachine.setStateDiskFull(this.file.isDiskFull);
    if (this.file.isDiskFull) {
      this.diskFull.resolve();
      log.warn(`${statePath} cannot be written: the disk is full. This node does not vote until there is space.`);
    } else {
      this.diskFull = Promise.withResolvers();
      log.info(`${statePath} can be written again`);
    }
    this.queueStep();
  }

  private createStateMachine(stored: StoredState | undefined): ClusterStateMachine {
    const { data } = this.options;
    const { settings, processId, migrations, random } = this;
    return new ClusterStateMachine({
      stored,
      profile: this.getProfile(),
      settings,
      data,
      migrations,
      processId,
      random,
      nowMs: this.readNowMs(),
    });
  }

  private createRoleReconciler(): RoleReconciler {
    const { data, replication, commitTracker } = this.options;
    return new RoleReconciler({
      view: this.view,
      data,
      replication,
      commitTracker,
      createRedirect: (waiter) => this.createRedirect(waiter),
      getReplicationPort: (address) => getPort(address, this.settings.replicatesOverTls),
    });
  }

  /** Returns the MOVED error for a client that was blocked on `slot` when this node stopped being primary. */
  private createRedirect({ slot, client }: Waiter): ReplyError | undefined {
    const { view, status } = this;
    const newPrimaryId = status.unconfirmedPrimary?.stepDown?.successor ?? view.getOwner(slot)?.primary;
    const node = newPrimaryId === undefined || newPrimaryId === view.myId ? undefined : view.nodes.get(newPrimaryId);
    return node && createMovedError(node.address, slot, this.settings.endpointType, client);
  }

  private getProfile(): NodeProfile {
    const { profile } = this.settings;
    return { ...profile, address: { ...profile.address, host: profile.address.host || this.learnedHost } };
  }

  /** Keeps the first address seen after a start, except that a non-loopback address replaces a loopback one. */
  private learnHost(host: string): void {
    if (host === this.learnedHost) this.isHostConfirmed = true;
    const shouldReplace = isLoopback(host)
      ? this.learnedHost === ''
      : !this.isHostConfirmed || isLoopback(this.learnedHost);
    if (!shouldReplace) return;
    this.learnedHost = host;
    this.isHostConfirmed = true;
    this.stateMachine.setProfile(this.getProfile());
  }

  private step(): void {
    const nowMs = this.readNowMs();
    const { status, persist, send, disconnect, healthChanged, timedOutMeets, repairs, wakeAtMs } =
      this.stateMachine.step(nowMs);
    this.status = status;
    this.roleReconciler.apply(status, this.settings.waitsForReplicas);
    this.emitChange();

    for (const id of disconnect) this.bus.disconnect(id);
    if (persist === 'first') this.startSaveBarrier();
    else if (persist === 'eventually')
      this.lazySaveTimer ??= this.platform.timers.setTimeout(() => this.save(), LAZY_SAVE_DELAY_MS);
    const { stateMachine, saveBarrier } = this;
    const deferredEnvelopes = saveBarrier ? send.filter(({ message }) => requiresFsync(message)) : [];
    // The protocol tolerates message loss, and these would accumulate while the disk is full.
    if (deferredEnvelopes.length > 0 && !this.file.isDiskFull)
      saveBarrier?.then(() => stateMachine === this.stateMachine && this.send(deferredEnvelopes));
    this.send(deferredEnvelopes.length > 0 ? send.filter(({ message }) => !requiresFsync(message)) : send);
    for (const check of this.conditionChecks) check();

    for (const text of repairs) this.options.storage.reportRepair(text);
    for (const node of healthChanged) this.logHealth(node);
    for (const { host, busPort } of timedOutMeets) {
      this.options.log.warn(
        `No node replied to the MEET at ${host}, bus port ${busPort}. Check the address and cluster-secret.`,
      );
    }

    if (wakeAtMs === this.wakeAtMs) return;
    this.wakeAtMs = wakeAtMs;
    this.wakeTimer?.cancel();
    this.wakeTimer = this.platform.timers.setTimeout(() => {
      // A timer may fire early, and must then be set again for the same time.
      this.wakeAtMs = 0;
      this.queueStep();
    }, wakeAtMs - nowMs);
  }

  private emitChange(): void {
    const { view, status } = this;
    const state = [
      view,
      view.revision,
      status.primary?.term,
      status.primary?.handover,
      status.unconfirmedPrimary !== undefined,
      status.followedPrimaryId,
      status.problem?.code,
      this.migrations.pauses,
    ];
    if (state.every((part, index) => part === this.lastEmittedState[index])) return;
    this.lastEmittedState = state;
    this.events.emit('change');
    const text = describeRole(view, status);
    if (text !== undefined && text !== this.loggedRole) this.options.log.info((this.loggedRole = text));
  }

  private startSaveBarrier(): void {
    const saveBarrier = this.save().then(() => {
      if (this.saveBarrier === saveBarrier) this.saveBarrier = undefined;
    });
    this.saveBarrier = saveBarrier;
  }

  private send(envelopes: readonly Envelope[]): void {
    if (!this.isRunning) return;
    for (const envelope of envelopes) {
      const { route, to, message } = envelope;
      if (to === this.view.myId) this.onMessage(to, this.processId, message, undefined);
      else if (route === 'reply') this.bus.reply(to, message);
      else if (route === 'address') this.bus.send(envelope.id, to, message);
      else {
        const node = this.view.nodes.get(to);
        if (node) this.bus.send(to, node.address, message);
      }
    }
  }

  /** Runs in the middle of a command, so it bypasses the state machine. */
  private sendBusyHeartbeat(durationMs: number): void {
    const { bus, view, tlsHeartbeats } = this;
    const message: Message = { type: 'busy', durationMs, isReplicating: this.options.data.isReplicating };
    const peers = [...bus.getPeerIds()]
      .filter((id) => id !== view.myId && view.getCapabilities(id)?.includes(Capability.BusyHeartbeat))
      .flatMap((id) => view.nodes.get(id) ?? []);
    if (tlsHeartbeats) tlsHeartbeats.send({ myId: view.myId, peers, message });
    else for (const { id } of peers) bus.sendImmediately(id, message);
  }

  private logHealth({ id, name, address, failed }: NodeRecord): void {
    const description = `Node ${name || id} at ${formatAddress(address)}`;
    if (failed) this.options.log.warn(`${description} has failed`);
    else this.options.log.info(`${description} is back`);
  }
}
