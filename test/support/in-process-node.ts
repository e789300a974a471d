/**
 * A real node inside the test's process, on a simulated disk and without a network.
 *
 * It is opened but not started: it has every feature, and no listener or periodic timer. It is for tests that inspect
 * state which no reply shows, count the heap's bytes, or decide when each step runs.
 */
import { Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { Client } from '../../node/execution/client.ts';
import { LiveDatabases } from '../../node/persistence/rdb/destinations.ts';
import { type LoadOptions, RdbLoader } from '../../node/persistence/rdb/loader.ts';
import { type SaveOptions, saveRdb } from '../../node/persistence/rdb/save.ts';
import type { Network } from '../../node/platform/network.ts';
import type { Platform } from '../../node/platform/platform.ts';
import { systemClock, systemPlatform } from '../../node/platform/system/platform.ts';
import { Args } from '../../node/protocol/args.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import { type Reply, ReplyParser } from '../../node/protocol/reply-parser.ts';
import type { NodeComponents } from '../../node/server/composition.ts';
import { loadConfig } from '../../node/server/config/load.ts';
import { createNode, type Node } from '../../node/server/create-node.ts';
import { ROOT_DIRECTORY, SimulatedDisk } from '../simulation/platform/disk.ts';
import { type Scope, testScope } from './scope.ts';
import type { CommandArgs } from './workloads/workload.ts';

export interface InProcessNodeOptions {
  /** The node is disposed when this scope ends. */
  readonly scope?: Scope;
  /** Freezes the wall clock. A test advances it by setting `keyspace.unit.nowMs`. */
  readonly nowMs?: number;
}

export type InProcessNode = NodeComponents & NodeDriver;

/** A network whose listeners accept nothing, and whose sockets never connect. */
const DISCONNECTED_NETWORK: Network = { listen: async () => ({ close() {} }), connect: () => new Socket() };

const nodesByDisk = new WeakMap<SimulatedDisk, Node>();

class NodeDriver {
  /** Set if the node has reported a fatal error. */
  fatalReason: string | undefined;
  private readonly node: NodeComponents;
  private readonly client: Client;
  private isLogRetained = false;

  constructor(node: NodeComponents) {
    this.node = node;
    this.client = new Client(node.keyspace, node.stats);
    this.client.setUser(node.access.defaultUser);
  }

  /** Runs a command, and returns its reply as it would be on the wire. */
  send(...args: CommandArgs): string {
    const { client, node } = this;
    const { call, reply } = client;
    call.args = Args.from(args.map(String));
    node.executor.dispatch(client, node.commands.find(call.args));
    const raw = reply.buf.getText(0, reply.size);
    reply.clear();
    return raw;
  }

  /** Runs a command, and returns its decoded reply. An error reply is thrown. */
  call<T = Reply>(...args: CommandArgs): T {
    const parser = new ReplyParser('latin1');
    parser.feed(Buffer.from(this.send(...args), 'latin1'));
    const reply = parser.parseNext('latin1');
    if (reply instanceof ReplyError) throw reply;
    return reply as T;
  }

  /** Runs a command whose arguments are separated by spaces. Returns its raw reply and its entries in the change log. */
  run(line: string): { reply: string; logged: string[] } {
    const { log } = this.node.keyspace;
    const { head } = log;
    if (!this.isLogRetained) log.addReader({ offset: head, wake() {} });
    this.isLogRetained = true;
    return { reply: this.send(...line.split(' ')), logged: this.readLogSince(head) };
  }

  /** Returns the commands in the change log from `offset`, which must not precede the first `run`. */
  readLogSince(offset: number): string[] {
    const parser = new ReplyParser();
    parser.feed(this.node.keyspace.log.read(offset));
    const entries: string[] = [];
    for (let entry = parser.parseNext(); entry !== undefined; entry = parser.parseNext()) {
      entries.push((entry as string[]).join(' '));
    }
    return entries;
  }

  /** Resolves when the replies so far would be sent. */
  waitUntilCommitted(): Promise<void> {
    const { commitTracker, keyspace } = this.node;
    const { head } = keyspace.log;
    return new Promise((resolve) => {
      const onCommit = () => commitTracker.committedOffset < head || Boolean(resolve());
      if (onCommit()) commitTracker.addWaiter({ onCommit });
    });
  }

  /** Resolves to an RDB file of the dataset. */
  async save(options?: SaveOptions): Promise<Buffer> {
    const chunks: Buffer[] = [];
    await saveRdb(this.node, async (chunk) => chunks.push(Buffer.from(chunk)), options);
    return Buffer.concat(chunks);
  }

  /** Adds the keys of an RDB `file`, which is fed in chunks of `chunkBytes`. */
  load(file: Buffer, chunkBytes = file.length, options?: LoadOptions): RdbLoader {
    const { keyspace } = this.node;
    const loader = new RdbLoader(keyspace, new LiveDatabases(keyspace), options);
    for (let offset = 0; offset < file.length; offset += chunkBytes) {
      Array.from(loader.push(file.subarray(offset, offset + chunkBytes)));
    }
    loader.end();
    return loader;
  }

  /** Resolves once the memory of all keys is freed. */
  async removeAllKeys(): Promise<void> {
    this.send('FLUSHALL');
    while (this.node.keyspace.reclaimer.isBusy) await setImmediate();
  }
}

async function openOnDisk(
  disk: SimulatedDisk,
  args: readonly string[],
  { scope = testScope, nowMs }: InProcessNodeOptions,
): Promise<InProcessNode> {
  let unit = { nowMs: nowMs ?? 0 };
  const platform: Platform = {
    ...systemPlatform,
    clock: nowMs === undefined ? systemClock : { ...systemClock, readWallMs: () => unit.nowMs },
    disk,
    network: DISCONNECTED_NETWORK,
    // The real limit takes a diagnostic report to read, which is slow.
    host: { ...systemPlatform.host, readDescriptorLimit: () => Number.POSITIVE_INFINITY },
    fatal: (reason) => (driver.fatalReason = reason),
  };
  const node = createNode(loadConfig(['--dir', ROOT_DIRECTORY, '--loglevel', 'nothing', ...args]).config, platform);
  scope(() => node[Symbol.asyncDispose]());
  nodesByDisk.set(disk, node);
  await node.open();
  unit = node.server.keyspace.unit;
  const { executor, replication } = node.server;
  if (executor.router !== undefined) {
    // A cluster node that is not started has no slots and is not a primary, so its commands bypass both checks.
    executor.router = undefined;
    // biome-ignore lint/complexity/useLiteralKeys: the field is private
    executor.removeGuard(replication['guard']);
  }
  const driver: InProcessNode = Object.assign(new NodeDriver(node.server), node.server);
  return driver;
}

/** Opens an empty node that stores nothing. `args` are those of `slotkeep server`. */
export function openNode(args: readonly string[] = [], options: InProcessNodeOptions = {}): Promise<InProcessNode> {
  const disk = new SimulatedDisk();
  disk.waitForOperation = async () => {};
  return openOnDisk(disk, ['--appendonly', 'no', '--save', '', ...args], options);
}

/** Opens a node and loads its data from `disk`. The previous node on `disk`, if any, is killed first. */
export async function loadNode(disk: SimulatedDisk, args: readonly string[] = []): Promise<InProcessNode> {
  await nodesByDisk.get(disk)?.[Symbol.asyncDispose]();
  const node = await openOnDisk(disk, args, {});
  await node.lifecycle.runLoadTasks();
  return node;
}

/** Resolves to the entries that `line` adds to the change log of a new node, at time `nowMs`, after `setup` has run. */
export async function captureLogEntries(nowMs: number, setup: readonly string[], line: string): Promise<string[]> {
  const node = await openNode([], { nowMs });
  for (const setupLine of setup) node.run(setupLine);
  return node.run(line).logged;
}
