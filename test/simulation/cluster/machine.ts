/** A simulated machine: an address, a clock, a disk, and at most one process, which runs a real node. */
import { getHeapStatistics } from 'node:v8';
import type { StoredState } from '../../../node/cluster/protocol/stored-state.ts';
import { getResidentBytes } from '../../../node/memory/arenas.ts';
import type { Host, Platform } from '../../../node/platform/platform.ts';
import { StartError } from '../../../node/platform/start-error.ts';
import { loadConfig } from '../../../node/server/config/load.ts';
import { createNode, type Node } from '../../../node/server/create-node.ts';
import { DEFAULT_CAPACITY_BYTES, type DiskOperation, ROOT_DIRECTORY, SimulatedDisk } from '../platform/disk.ts';
import type { SimulatedNetwork } from '../platform/network.ts';
import { type ClockOptions, SimulatedProcess } from '../platform/process.ts';
import type { SeededRandom } from '../platform/random.ts';
import type { Scheduler } from '../platform/scheduler.ts';
import { registerDelayCommands } from './delay-commands.ts';
import type { Trace } from './trace.ts';
import { checkInvariant, Violation } from './violation.ts';

export const CLIENT_PORT = 7000;
export const STATE_FILE = 'nodes.conf';
const FULL_SYNC_FILE = 'temp-slotkeep-sync.rdb';
const PAGE_CACHE_LATENCY_MS = 0.02;
const MIN_SYNC_LATENCY_MS = 0.1;
/** A node catches most exceptions of its background work, and logs their messages. */
const LOGGED_EXCEPTION = /"stack":|Cannot read properties|is not a function|is not iterable|is out of range/;

export interface MachineContext {
  readonly scheduler: Scheduler;
  readonly network: SimulatedNetwork;
  readonly random: SeededRandom;
  readonly trace: Trace;
  onStateStored(machine: Machine, state: StoredState): void;
  /** A full sync is about to replace the data of `machine`. */
  onDataReplaced(machine: Machine): void;
  onExit(machine: Machine): void;
  /** The node has exited or failed to start, and `mayFail` is set. */
  onExpectedFailure(machine: Machine, isStartError: boolean): void;
}

export interface DiskFault {
  readonly untilMs: number;
  readonly capacityBytes?: number;
  readonly hidesCapacity?: boolean;
  readonly failingOperation?: DiskOperation;
}

export class Machine {
  readonly name: string;
  address: string;
  disk = new SimulatedDisk();
  /** The content of the state file, as last stored. */
  state: StoredState | undefined;
  maxSyncLatencyMs = 2;
  diskStalledUntilMs = 0;
  /** True from when the node accepts clients and has loaded its data. */
  isReady = false;
  /** True if an injected fault explains a fatal error or a failed start. Reset by a start without a disk fault. */
  mayFail = false;
  /** True if the directory is a copy of that of a running node, so that the process must exit. */
  isClone = false;
  /** True after BGREWRITEAOF, which writes an AOF even under `appendonly no`. Such a node then refuses to start. */
  hasRequestedAof = false;
  /** True from CLUSTER REPLICATE NO ONE until its OK. An interrupted one leaves the keys for the operator to delete. */
  isDetaching = false;
  /** True after that OK. Older or truncated files then restore the deleted keys, as if it had been interrupted. */
  hasDetached = false;
  readonly clockOptions: ClockOptions;

  private readonly context: MachineContext;
  private readonly args: readonly string[];
  private instance: { process: SimulatedProcess; node: Node } | undefined;
  private diskFault: DiskFault | undefined;
  private pendingDiskOperationCount = 0;

  /** `args` are those of `slotkeep server`. */
  constructor(context: MachineContext, name: string, address: string, args: string[], clockOptions: ClockOptions) {
    this.context = context;
    this.name = name;
    this.address = address;
    this.args = args;
    this.clockOptions = clockOptions;
  }

  /** Empty while the machine has no state file. */
  get nodeId(): string {
    return this.state?.myId ?? '';
  }

  get process(): SimulatedProcess | undefined {
    return this.instance?.process;
  }

  get isRunning(): boolean {
    return this.instance !== undefined;
  }

  get isBlocked(): boolean {
    return (this.process?.blockedUntilMs ?? 0) > this.context.scheduler.nowMs + 1;
  }

  /** Does nothing if a process is running. */
  start(): void {
    if (this.instance) return;
    const { scheduler, random, trace } = this.context;
    const process = new SimulatedProcess(scheduler, random.fork(), this.clockOptions);
    const { config } = loadConfig([...this.args, '--bind', this.address, '--port', String(CLIENT_PORT)]);
    const node = createNode(config, this.createPlatform(process));
    this.instance = { process, node };
    trace.addEntry(this.name, `start at ${this.address}`);
    node.stopped.then(() => this.instance?.node === node && this.kill());
    this.startNode(node, process).catch((error) => {
      if (error instanceof StartError) this.handleFailure(error.message, true);
      else scheduler.fail(error);
    });
  }

  /** SIGKILL. */
  kill(): void {
    if (this.endProcess(false)) this.disk = this.disk.simulateCrash();
  }

  /** The machine replies to no packet until the next start. */
  cutPower(): void {
    this.endProcess(true);
    this.disk = this.disk.simulatePowerLoss(this.context.random.nextFraction);
    this.context.network.poweredAddresses.delete(this.address);
  }

  /** SIGTERM. */
  requestStop(): void {
    if (this.isReady) this.process?.schedule(0, () => this.instance?.node.signal('SIGTERM'));
  }

  /** Kills the node, and replaces the content of its directory by `files`. */
  replaceFiles(files: Map<string, Buffer>): void {
    this.kill();
    this.isDetaching ||= this.hasDetached;
    this.disk = new SimulatedDisk(files);
    const stateFile = files.get(STATE_FILE);
    this.state = stateFile && JSON.parse(stateFile.toString());
  }

  /** Replaces the current fault. Undefined ends it. */
  setDiskFault(fault: DiskFault | undefined): void {
    this.diskFault = fault;
    this.applyDiskFault();
    if (fault === undefined) return;
    this.context.scheduler.scheduleAt(fault.untilMs, () => this.diskFault === fault && this.setDiskFault(undefined));
  }

  /** Disposes of the node while its process goes on, and checks that the node has released all that it opened. */
  async disposeNode(): Promise<void> {
    if (!this.instance) return;
    const { node, process } = this.instance;
    await node[Symbol.asyncDispose]();
    const leaked = [...process.resources].map(({ description }) => description);
    if (this.disk.handleCount > 0) leaked.push(`${this.disk.handleCount} files or locks`);
    checkInvariant(leaked.length === 0, 'leak', `${this.name} has not released: ${leaked.join(', ')}`);
    this.kill();
  }

  private async startNode(node: Node, process: SimulatedProcess): Promise<void> {
    const { blockers } = this.context.scheduler;
    const isImporting = () => process.isAlive && this.pendingDiskOperationCount === 0 && !this.diskFault;
    blockers.add(isImporting);
    await node.open().finally(() => blockers.delete(isImporting));
    registerDelayCommands(node.server, process);
    await node.start();
    this.isReady = true;
    this.mayFail = this.diskFault !== undefined;
  }

  /** Returns false if no process was running. */
  private endProcess(isPowerLoss: boolean): boolean {
    const { instance } = this;
    if (instance === undefined) return false;
    this.instance = undefined;
    this.isReady = false;
    this.context.trace.addEntry(this.name, isPowerLoss ? 'power loss' : 'exit');
    instance.process.exit(isPowerLoss);
    void instance.node[Symbol.asyncDispose]();
    this.context.onExit(this);
    return true;
  }

  private handleFailure(reason: string, isStartError: boolean): void {
    const { context } = this;
    const text = `${isStartError ? 'failed to start' : 'had a fatal error'}: ${reason}`;
    context.trace.addEntry(this.name, text);
    const isRefusal = this.hasRequestedAof && reason.includes('appendonly no would ignore it');
    if (!this.mayFail && !this.isClone && !isRefusal)
      return context.scheduler.fail(new Violation('node-failure', `${this.name} ${text}`));
    this.kill();
    context.onExpectedFailure(this, isStartError && this.diskFault === undefined);
  }

  private applyDiskFault(): void {
    const { disk, diskFault } = this;
    this.mayFail ||= diskFault !== undefined;
    disk.capacityBytes = diskFault?.capacityBytes ?? DEFAULT_CAPACITY_BYTES;
    disk.hidesCapacity = diskFault?.hidesCapacity ?? false;
    disk.failingOperations.clear();
    if (diskFault?.failingOperation) disk.failingOperations.add(diskFault.failingOperation);
  }

  private attachDisk(process: SimulatedProcess): void {
    const { disk, context } = this;
    this.applyDiskFault();
    this.pendingDiskOperationCount = 0;
    disk.waitForOperation = (operation) =>
      new Promise<void>((resolve) => {
        if (!process.isAlive) return;
        const stallMs = Math.max(0, this.diskStalledUntilMs - process.nowMs);
        const syncLatencyMs = stallMs + MIN_SYNC_LATENCY_MS + process.random.nextFraction() * this.maxSyncLatencyMs;
        this.pendingDiskOperationCount++;
        process.schedule(operation === 'sync' ? syncLatencyMs : PAGE_CACHE_LATENCY_MS, () => {
          this.pendingDiskOperationCount--;
          resolve();
        });
      });
    // From the rename on, a crash no longer undoes the change.
    disk.onRename = (oldPath, newPath, content) => {
      if (oldPath.endsWith(FULL_SYNC_FILE)) context.onDataReplaced(this);
      if (newPath !== STATE_FILE) return;
      context.trace.addToHash(content);
      this.state = JSON.parse(content.toString()) as StoredState;
      context.onStateStored(this, this.state);
    };
  }

  private createPlatform(process: SimulatedProcess): Platform {
    const { network, scheduler, trace } = this.context;
    const writeLogLine = (line: string) => {
      trace.addEntry(this.name, line);
      if (LOGGED_EXCEPTION.test(line)) scheduler.fail(new Violation('node-failure', `${this.name} logged ${line}`));
    };
    const host: Host = {
      processId: 1,
      executablePath: '/usr/bin/node',
      workingDirectory: ROOT_DIRECTORY,
      isOrphaned: () => false,
      readCpuUsage: () => ({ userMicros: 0, systemMicros: 0 }),
      // No memory outside the arenas and V8's heap, so that the node never forces a garbage collection.
      readMemoryUsage: () => ({
        residentBytes: getResidentBytes() + getHeapStatistics().total_physical_size,
        heapUsedBytes: 0,
      }),
      readEventLoopUsage: () => ({ iterationCount: 0, busyMicros: 0 }),
      readDescriptorLimit: () => Number.POSITIVE_INFINITY,
      openStandardOutput: async () => ({ write: writeLogLine }),
    };
    this.attachDisk(process);
    return {
      clock: process,
      timers: process,
      random: process.random,
      disk: this.disk,
      network: network.attach(process, this.address),
      host,
      fatal: (reason) => this.handleFailure(reason, false),
    };
  }
}
