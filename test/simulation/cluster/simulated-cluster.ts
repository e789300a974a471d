/** Real nodes on simulated machines, and an operator's connections to them. */
import type { StoredState } from '../../../node/cluster/protocol/stored-state.ts';
import { hasInSyncCopy, type NodeRecord } from '../../../node/cluster/protocol/topology/records.ts';
import { seedHash } from '../../../node/memory/hash.ts';
import { allocate, HeapAccount } from '../../../node/memory/heap.ts';
import type { Network } from '../../../node/platform/network.ts';
import { ReplyError } from '../../../node/protocol/errors.ts';
import { parseInfo } from '../../../node/protocol/info-text.ts';
import { reportProgress, STEPS_PER_NOTIFICATION } from '../../../node/protocol/progress.ts';
import type { Reply } from '../../../node/protocol/reply-parser.ts';
import { SLOT_COUNT } from '../../../node/protocol/slot.ts';
import { NO_PARTITION, SimulatedNetwork } from '../platform/network.ts';
import { type ClockOptions, EXACT_CLOCK, SimulatedProcess } from '../platform/process.ts';
import { SeededRandom } from '../platform/random.ts';
import { Scheduler } from '../platform/scheduler.ts';
import { type Command, Connection } from './connection.ts';
import { CLIENT_PORT, Machine, type MachineContext } from './machine.ts';
import { type MonitorContext, RecordMonitor } from './record-monitor.ts';
import { Trace } from './trace.ts';
import { checkInvariant } from './violation.ts';

const CLIENT_ADDRESS = '10.0.1.1';
const OPERATOR_TIMEOUT_MS = 3000;
const FORMATION_TIMEOUT_MS = 20_000;
const ZONE_COUNT = 3;
const BASE_SETTINGS = { 'cluster-enabled': 'yes', 'cluster-secret': 'secret', 'protected-mode': 'no' };
/** The counters for what a socket write starts with. */
const SYNC_REPLIES = { '+FULLRESYNC': 'full sync', '+CONTINUE': 'partial sync' };

export interface ClusterOptions {
  readonly nodeCount: number;
  /** The first nodes start as primaries, and the others as their replicas in turn. */
  readonly shardCount: number;
  readonly settings?: Record<string, string | number>;
  createClockOptions?(): ClockOptions;
}

export class SimulatedCluster implements MachineContext, MonitorContext {
  readonly scheduler = new Scheduler();
  readonly trace = new Trace(this.scheduler);
  readonly monitor: RecordMonitor = new RecordMonitor(this);
  readonly machines: Machine[] = [];
  /** The machines whose copies may lack acknowledged writes, from a fault until they are in sync again. */
  readonly damagedMachines = new Set<Machine>();
  readonly random: SeededRandom;
  readonly network: SimulatedNetwork;
  /** When a fault outside the guarantees was first injected. */
  waivedAtMs: number | undefined;
  onExit = (_machine: Machine): void => {};
  onExpectedFailure = (_machine: Machine, _isStartError: boolean): void => {};

  /** The machine of the clients and the operator. No partition affects it. */
  private readonly clientProcess: SimulatedProcess;
  private readonly clientNetwork: Network;
  private readonly idleConnections = new Map<string, Connection>();
  private readonly namesByNodeId = new Map<string, string>();
  private readonly allMachines: Machine[] = [];
  private options: ClusterOptions = { nodeCount: 0, shardCount: 0 };
  private addressCount = 0;

  constructor(seed: number) {
    this.random = new SeededRandom(seed);
    this.network = new SimulatedNetwork(this.random.fork());
    this.clientProcess = new SimulatedProcess(this.scheduler, this.random.fork());
    this.clientNetwork = this.network.attach(this.clientProcess, CLIENT_ADDRESS);
    this.network.onWrite = (_socket, bytes) => this.observeTraffic(bytes);
    this.network.onBackpressure = () => this.trace.incrementCounter('backpressure');
  }

  get areGuaranteesWaived(): boolean {
    return this.waivedAtMs !== undefined;
  }

  /** Runs `main` in virtual time, and then kills all nodes. Only one simulation may run in a process at a time. */
  async run<Result>(main: () => Promise<Result>): Promise<Result> {
    // These two are process-wide.
    seedHash(this.random);
    reportProgress(STEPS_PER_NOTIFICATION);
    // An allocation that keeps the first arena in use: a node forces a garbage collection when it drops an arena.
    const account = new HeapAccount();
    account.activate();
    allocate(1);
    try {
      return await this.scheduler.run(main);
    } finally {
      this.onExit = () => {};
      for (const machine of this.allMachines) machine.kill();
      // A node frees its memory after its remaining promises have run.
      await new Promise(setImmediate);
      account.close();
    }
  }

  /** Starts the nodes, and resolves once all slots are served and all replicas are in sync. */
  async form(options: ClusterOptions): Promise<void> {
    const { machines } = this;
    const { nodeCount, shardCount } = options;
    const waitUntil = async (condition: () => unknown, description: string) => {
      const isMet = await this.scheduler.waitUntil(condition, FORMATION_TIMEOUT_MS);
      checkInvariant(isMet, 'liveness', `Timed out while forming the cluster, waiting for ${description}`);
    };
    this.options = options;
    while (machines.length < nodeCount) machines.push(this.createMachine(`node${machines.length}`));
    for (const machine of machines) machine.start();
    await waitUntil(() => machines.every(({ isReady }) => isReady), 'the nodes to start');

    const getFirstSlot = (shardIndex: number) => Math.floor((shardIndex * SLOT_COUNT) / shardCount);
    for (const [index, machine] of machines.slice(0, shardCount).entries()) {
      await this.send(machine, 'CLUSTER', 'ADDSLOTSRANGE', getFirstSlot(index), getFirstSlot(index + 1) - 1);
    }
    const meetFirstNode = (machine: Machine) => this.send(machine, 'CLUSTER', 'MEET', machines[0].address, CLIENT_PORT);
    for (const machine of machines.slice(1)) await meetFirstNode(machine);
    await waitUntil(() => machines.every(({ state }) => state?.records.length === 2 * nodeCount), 'the nodes to meet');

    await Promise.all(
      machines.map(
        (machine, index) =>
          index >= shardCount && this.send(machine, 'CLUSTER', 'REPLICATE', machines[index % shardCount].nodeId),
      ),
    );
    const countInSync = () => this.monitor.latestRecords.flatMap(({ inSync }) => inSync).length;
    await waitUntil(() => countInSync() === nodeCount, 'the replicas to be in sync');
    await this.scheduler.sleep(100);
    this.trace.counters = {};
    this.monitor.soleVoterIds.clear();
    for (const { voters } of this.monitor.latestRecords)
      if (voters.length === 1) this.monitor.soleVoterIds.add(voters[0]);
  }

  /** The result is not in `machines`, and is not started. */
  createMachine(name: string): Machine {
    const { settings, createClockOptions } = this.options;
    const zone = `zone-${this.allMachines.length % ZONE_COUNT}`;
    const args = Object.entries({ ...BASE_SETTINGS, 'availability-zone': zone, ...settings }).flatMap(
      ([setting, value]) => [`--${setting}`, String(value)],
    );
    const machine = new Machine(this, name, this.allocateAddress(), args, createClockOptions?.() ?? EXACT_CLOCK);
    this.allMachines.push(machine);
    return machine;
  }

  allocateAddress(): string {
    return `10.0.0.${this.addressCount++}`;
  }

  /** `isBlocked` decides for each direction. Undefined ends the partition. */
  setPartition(isBlocked: ((source: Machine, destination: Machine) => boolean) | undefined): void {
    const findMachine = (address: string) => this.allMachines.find((machine) => machine.address === address);
    this.network.partition = !isBlocked
      ? NO_PARTITION
      : (source, destination) => {
          const [sourceMachine, destinationMachine] = [findMachine(source), findMachine(destination)];
          return !!sourceMachine && !!destinationMachine && isBlocked(sourceMachine, destinationMachine);
        };
  }

  isolate(...machines: Machine[]): void {
    this.setPartition((source, destination) => machines.includes(source) || machines.includes(destination));
  }

  waiveGuarantees(reason: string): void {
    if (this.areGuaranteesWaived) return;
    this.waivedAtMs = this.scheduler.nowMs;
    this.trace.addEntry('simulator', `Acknowledged writes may be lost from here on: ${reason}`);
  }

  connect(address: string): Connection {
    return new Connection(this.clientNetwork, this.clientProcess, address);
  }

  /** Sends `commands` on a connection that nothing else is using. Resolves to undefined if it closes or times out. */
  async sendBatch(
    { address }: Machine,
    commands: readonly Command[],
    timeoutMs = OPERATOR_TIMEOUT_MS,
  ): Promise<Reply[] | undefined> {
    const idle = this.idleConnections.get(address);
    const connection = idle && !idle.isClosed ? idle : this.connect(address);
    this.idleConnections.delete(address);
    const replies = await connection.sendBatch(commands, timeoutMs);
    if (this.idleConnections.getOrInsert(address, connection) !== connection) connection.close();
    return replies;
  }

  /** As `sendBatch` for one command, which is added to the timeline with its reply. An error reply is returned. */
  send(machine: Machine, ...command: Command): Promise<Reply | undefined> {
    return this.sendWithTimeout(machine, command, OPERATOR_TIMEOUT_MS);
  }

  async sendWithTimeout(machine: Machine, command: Command, timeoutMs: number): Promise<Reply | undefined> {
    const text = `${machine.name} ${command.map((arg) => this.formatNodeId(String(arg))).join(' ')}`;
    this.trace.addEntry('operator', text);
    const [reply] = (await this.sendBatch(machine, [command], timeoutMs)) ?? [];
    if (reply instanceof ReplyError) this.trace.addEntry('operator', `${text} -> ${reply.message}`);
    return reply;
  }

  /** Resolves to the fields of an INFO or CLUSTER INFO reply, or to none if `machine` does not reply. */
  async readInfo(machine: Machine, ...command: Command): Promise<Record<string, string | undefined>> {
    const [reply] = (await this.sendBatch(machine, [command])) ?? [];
    return typeof reply === 'string' ? parseInfo(reply) : {};
  }

  findMachine(nodeId: string): Machine | undefined {
    return this.machines.find((machine) => machine.nodeId === nodeId);
  }

  /** Returns the record of the node on `machine`, from its state file. */
  getNodeRecord({ state }: Machine): NodeRecord | undefined {
    return state?.records.find(({ id }) => id === state.myId) as NodeRecord | undefined;
  }

  formatNodeId(id: string): string {
    return this.namesByNodeId.get(id) ?? id;
  }

  onStateStored({ name }: Machine, state: StoredState): void {
    const isRenewed = () => this.namesByNodeId.values().some((other) => other === name);
    this.namesByNodeId.getOrInsertComputed(state.myId, (id) => (isRenewed() ? `${name}:${id.slice(0, 4)}` : name));
    this.runCheck(() => this.monitor.observeState(state));
  }

  onDataReplaced(machine: Machine): void {
    const shard = this.monitor.shards.get(this.getNodeRecord(machine)?.shardId ?? '');
    if (!shard || this.areGuaranteesWaived || this.damagedMachines.has(machine)) return;
    const isInSync = [shard.latest, ...shard.proposals].every((record) => hasInSyncCopy(record, machine.nodeId));
    this.runCheck(() => checkInvariant(!isInSync, 'in-sync-copy-replaced', `${machine.name} took a full sync`));
  }

  /** The caller is a node's disk operation, which must not see the error. */
  private runCheck(check: () => void): void {
    try {
      check();
    } catch (error) {
      this.scheduler.fail(error);
    }
  }

  private observeTraffic(bytes: Buffer): void {
    const { trace } = this;
    trace.addToHash(bytes);
    this.monitor.observeTraffic(bytes);
    if (bytes.length > 10_000 && bytes.includes('RESTORE-PIECE')) trace.incrementCounter('chunked key');
    if (bytes.length < 40 || bytes[0] !== 0x2b) return;
    for (const [prefix, counter] of Object.entries(SYNC_REPLIES)) {
      if (bytes.toString('latin1', 0, prefix.length) === prefix) trace.incrementCounter(counter);
    }
  }
}
