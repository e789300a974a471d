/** Runs the cluster state machine alone, on a network of messages. */
import assert from 'node:assert';
import { type Message, requiresFsync } from '../../../node/cluster/protocol/messages.ts';
import type { ShardStatus } from '../../../node/cluster/protocol/shard-status.ts';
import { ClusterStateMachine } from '../../../node/cluster/protocol/state-machine.ts';
import type { Envelope } from '../../../node/cluster/protocol/step.ts';
import type { StoredState } from '../../../node/cluster/protocol/stored-state.ts';
import type { NodeAddress, NodeId } from '../../../node/cluster/protocol/topology/records.ts';
import { SimulatedProcess } from '../platform/process.ts';
import type { SeededRandom } from '../platform/random.ts';
import type { ScheduledEvent, Scheduler } from '../platform/scheduler.ts';
import { LOG_OFFSET, StaticData } from './static-data.ts';

const ZONE_COUNT = 3;
const SETTINGS = {
  nodeTimeoutMs: 2000,
  waitsForReplicas: true,
  mayFailOver: true,
  minReplicas: 0,
  maxClockSkewMs: 86_400_000,
};

export interface ProtocolNodeContext {
  readonly scheduler: Scheduler;
  readonly random: SeededRandom;
  readonly nodesByHost: Map<string, ProtocolNode>;
  onSend(sender: ProtocolNode, message: Message): void;
  /** Calls `onArrival` after the latency, unless the message is lost. It may call it twice. */
  transmit(source: ProtocolNode, destination: ProtocolNode, onArrival: () => void): void;
  drawDiskLatencyMs(): number;
}

/** All that a crash destroys. */
interface Instance {
  readonly process: SimulatedProcess;
  readonly stateMachine: ClusterStateMachine;
  readonly lastSenders: Map<NodeId, ProtocolNode>;
  /** The messages that wait for the current write of the state file, and for the next. */
  currentWrite: Envelope[] | undefined;
  nextWrite: Envelope[] | undefined;
  wakeEvent: ScheduledEvent | undefined;
  status: ShardStatus | undefined;
}

export class ProtocolNode {
  readonly index: number;
  readonly data: StaticData;
  address: NodeAddress;
  processId = '';
  private readonly context: ProtocolNodeContext;
  private stateFile: StoredState | undefined;
  private instance: Instance | undefined;
  private upstream: ProtocolNode | undefined;
  private startCount = 0;

  constructor(context: ProtocolNodeContext, index: number) {
    const readMs = () => context.scheduler.nowMs;
    this.context = context;
    this.index = index;
    this.data = new StaticData({ readWallMs: readMs, readMonotonicMs: readMs });
    this.address = { host: `node-${index}`, hostname: '', port: 7000, busPort: 17_000 };
  }

  get isRunning(): boolean {
    return this.instance !== undefined;
  }

  get stateMachine(): ClusterStateMachine {
    assert(this.instance, `node ${this.index} is not running`);
    return this.instance.stateMachine;
  }

  get id(): NodeId {
    return this.stateFile?.myId ?? '';
  }

  start(host = this.address.host): void {
    const { scheduler, random, nodesByHost } = this.context;
    nodesByHost.delete(this.address.host);
    nodesByHost.set(host, this);
    this.address = { ...this.address, host };
    this.processId = `${this.index}-${++this.startCount}`;
    const stateMachine = new ClusterStateMachine({
      stored: this.stateFile,
      profile: { address: this.address, name: '', zone: `zone-${this.index % ZONE_COUNT}`, release: '1.0.0' },
      processId: this.processId,
      settings: SETTINGS,
      data: this.data,
      random: random.nextFraction,
      nowMs: scheduler.nowMs,
    });
    // A real node also stores its state before it listens.
    this.stateFile = stateMachine.toStored();
    stateMachine.onStored(this.stateFile);
    this.instance = {
      process: new SimulatedProcess(scheduler, random),
      stateMachine,
      lastSenders: new Map(),
      currentWrite: undefined,
      nextWrite: undefined,
      wakeEvent: undefined,
      status: undefined,
    };
    this.applyInput(() => {});
  }

  /** The peers see their links close, unless a partition is in between. */
  kill(): void {
    const { instance, id, processId } = this;
    if (!instance) return;
    this.instance = undefined;
    instance.process.exit(false);
    this.setUpstream(undefined);
    this.data.hasCaughtUp = false;
    for (const peer of new Set(instance.lastSenders.values())) {
      this.context.transmit(this, peer, () =>
        peer.applyInput((stateMachine) => {
          stateMachine.onDisconnected(id, processId);
          stateMachine.onLinkLost(id);
        }),
      );
    }
  }

  /** Afterwards the overdue timer fires before the node reads what has arrived, as in Node. */
  pause(durationMs: number): void {
    this.instance?.process.block(durationMs);
    this.applyInput(() => {});
  }

  meet(other: ProtocolNode): void {
    this.applyInput((stateMachine, nowMs) => stateMachine.meet(other.address, nowMs));
  }

  /** Calls `input` and steps the state machine, as soon as the process is not paused. */
  applyInput(input: (stateMachine: ClusterStateMachine, nowMs: number) => void): void {
    const { instance } = this;
    const { nowMs } = this.context.scheduler;
    if (!instance) return;
    if (instance.process.blockedUntilMs > nowMs) return void instance.process.schedule(0, () => this.applyInput(input));
    input(instance.stateMachine, nowMs);
    this.step(instance, nowMs);
  }

  private step(instance: Instance, nowMs: number): void {
    const { status, persist, send, wakeAtMs } = instance.stateMachine.step(nowMs);
    instance.status = status;
    this.applyRole(instance, status);

    // What may be stored later is never stored, which is the worst that a crash can leave.
    if (persist === 'first') instance.nextWrite ??= [];
    const pendingWrite = instance.nextWrite ?? instance.currentWrite;
    for (const envelope of send) {
      if (pendingWrite && requiresFsync(envelope.message)) pendingWrite.push(envelope);
      else this.sendEnvelope(instance, envelope);
    }
    if (instance.nextWrite && !instance.currentWrite) this.writeState(instance);

    const { wakeEvent } = instance;
    if (wakeEvent && wakeEvent.timeMs <= wakeAtMs) return;
    if (wakeEvent) wakeEvent.callback = undefined;
    instance.wakeEvent = instance.process.schedule(Math.max(1, wakeAtMs - nowMs), () => {
      instance.wakeEvent = undefined;
      this.applyInput(() => {});
    });
  }

  /** A replica counts as connected while it follows a serving primary. */
  private applyRole({ stateMachine }: Instance, { primary, followedPrimaryId }: ShardStatus): void {
    const { data } = this;
    if (primary && data.terms[0]?.version !== primary.termStart.version)
      data.terms = [{ ...primary.termStart, offset: 0 }];
    const host = stateMachine.view.nodes.get(followedPrimaryId ?? '')?.address.host;
    const followed = this.context.nodesByHost.get(host ?? '');
    this.setUpstream(followed?.instance?.status?.primary ? followed : undefined);
    if (this.upstream === undefined) return;
    data.terms = this.upstream.data.terms;
    data.hasCaughtUp = true;
  }

  private setUpstream(upstream: ProtocolNode | undefined): void {
    if (upstream === this.upstream) return;
    const { id: nodeId, data } = this;
    if (this.upstream)
      this.upstream.data.replicas = this.upstream.data.replicas.filter((other) => other.nodeId !== nodeId);
    this.upstream = upstream;
    const status = { state: 'online', ackedOffset: LOG_OFFSET, ackPendingSinceMs: undefined } as const;
    upstream?.data.replicas.push({ nodeId, incarnation: data.incarnation, ...status });
    if (upstream) this.context.transmit(this, upstream, () => upstream.applyInput(() => {}));
  }

  private writeState(instance: Instance): void {
    const state = instance.stateMachine.toStored();
    const envelopes = instance.nextWrite ?? [];
    instance.currentWrite = envelopes;
    instance.nextWrite = undefined;
    instance.process.schedule(this.context.drawDiskLatencyMs(), () => {
      this.stateFile = state;
      instance.currentWrite = undefined;
      for (const envelope of envelopes) this.sendEnvelope(instance, envelope);
      this.applyInput((stateMachine) => stateMachine.onStored(state));
    });
  }

  private sendEnvelope(instance: Instance, envelope: Envelope): void {
    const { context, id, processId } = this;
    const { route, to, message } = envelope;
    const receive = (stateMachine: ClusterStateMachine, nowMs: number) =>
      stateMachine.receive(id, processId, message, nowMs);
    if (to === id) return void instance.process.schedule(1, () => this.applyInput(receive));

    const target = this.resolveTarget(instance, envelope);
    const expectedId = route === 'address' ? envelope.id : to;
    if (!target) return;
    context.onSend(this, message);
    context.transmit(this, target, () => {
      if (target.isRunning && target.id === (expectedId ?? target.id)) {
        target.applyInput((stateMachine, nowMs) => {
          if (receive(stateMachine, nowMs) === 'accept') target.instance?.lastSenders.set(id, this);
        });
      } else if (expectedId !== undefined && route !== 'reply') {
        const refuse = (stateMachine: ClusterStateMachine) => stateMachine.onConnectionRefused(expectedId);
        context.transmit(target, this, () => instance.process.isAlive && this.applyInput(refuse));
      }
    });
  }

  private resolveTarget({ lastSenders, stateMachine }: Instance, { route, to }: Envelope): ProtocolNode | undefined {
    if (route === 'reply') return lastSenders.get(to);
    const address = route === 'address' ? to : stateMachine.view.nodes.get(to)?.address;
    return address && this.context.nodesByHost.get(address.host);
  }
}
