/** A cluster client: it caches the owner of each slot, and follows MOVED and ASK. It never repeats a command that ran. */
import { ReplyError } from '../../../node/protocol/errors.ts';
import type { Reply } from '../../../node/protocol/reply-parser.ts';
import type { Command, Connection } from './connection.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';
import { checkInvariant } from './violation.ts';

const MAX_REDIRECT_COUNT = 5;
const REDIRECT = /^(MOVED|ASK) \d+ (.+):\d+$/;
/** Each of these errors promises that the command did not run. */
const REJECTION = /^(MOVED|ASK|CLUSTERDOWN|TRYAGAIN|NOREPLICAS|MISCONF|LOADING|BUSY|EXECABORT) /;

export type CallResult =
  | { readonly outcome: 'done'; readonly reply: Reply; readonly address: string }
  | { readonly outcome: 'failed' | 'unknown' };

export class ClusterClient {
  private readonly cluster: SimulatedCluster;
  private readonly timeoutMs: number;
  private readonly seedAddress: string | undefined;
  private readonly addressesBySlot = new Map<number, string>();
  /** Concurrent calls are pipelined. */
  private readonly connections = new Map<string, Connection>();

  /** Without `seedAddress`, a call for a slot whose owner is unknown starts at a random node. */
  constructor(cluster: SimulatedCluster, timeoutMs: number, seedAddress?: string) {
    this.seedAddress = seedAddress;
    this.cluster = cluster;
    this.timeoutMs = timeoutMs;
  }

  /** `commands` is one command or one transaction, on keys of `slot`. The result has the last reply. */
  async call(slot: number, commands: readonly Command[]): Promise<CallResult> {
    const { random, machines, trace } = this.cluster;
    let address = this.addressesBySlot.get(slot) ?? this.seedAddress ?? random.pickItem(machines).address;
    let isAsking = false;
    for (let redirectCount = 0; redirectCount < MAX_REDIRECT_COUNT; redirectCount++) {
      const connection = this.getConnection(address);
      const replies = await connection.sendBatch(isAsking ? [['ASKING'], ...commands] : commands, this.timeoutMs);
      if (replies === undefined) return this.forgetOwner(slot, connection.hasConnected ? 'unknown' : 'failed');
      const reply = replies.at(-1) as Reply;
      const errors = replies.flat().filter((item) => item instanceof ReplyError);
      for (const { message } of errors) {
        const isRejection = reply instanceof ReplyError && REJECTION.test(message);
        checkInvariant(isRejection, 'unexpected-reply', `${address} replied to ${commands[0][0]} with ${message}`);
      }
      if (errors.length === 0) {
        if (!isAsking) this.addressesBySlot.set(slot, address);
        return { outcome: 'done', reply, address };
      }
      const [, code, target] = REDIRECT.exec(errors[0].message) ?? [];
      trace.incrementCounter(`${errors[0].message.split(' ', 1)[0]} reply`);
      if (code === undefined) break;
      address = target;
      isAsking = code === 'ASK';
    }
    return this.forgetOwner(slot, 'failed');
  }

  private forgetOwner(slot: number, outcome: 'failed' | 'unknown'): CallResult {
    this.addressesBySlot.delete(slot);
    return { outcome };
  }

  private getConnection(address: string): Connection {
    if (this.connections.get(address)?.isClosed) this.connections.delete(address);
    return this.connections.getOrInsertComputed(address, () => this.cluster.connect(address));
  }
}
