/** A client's RESP connection over the simulated network. */
import type { Network, Socket } from '../../../node/platform/network.ts';
import type { Timers } from '../../../node/platform/platform.ts';
import { type Reply, ReplyParser } from '../../../node/protocol/reply-parser.ts';
import { CLIENT_PORT } from './machine.ts';

export type Command = readonly (string | number)[];

interface PendingBatch {
  readonly commandCount: number;
  readonly replies: Reply[];
  resolve(replies: Reply[] | undefined): void;
}

function encodeCommand(command: Command): string {
  return `*${command.length}\r\n${command.map((arg) => `$${String(arg).length}\r\n${arg}\r\n`).join('')}`;
}

export class Connection {
  /** While false, no command has left the client. */
  hasConnected = false;
  isClosed = false;
  private readonly socket: Socket;
  private readonly timers: Timers;
  private readonly parser = new ReplyParser();
  private readonly pendingBatches: PendingBatch[] = [];

  constructor(network: Network, timers: Timers, host: string) {
    this.timers = timers;
    this.socket = network
      .connect({ host, port: CLIENT_PORT })
      .on('connect', () => (this.hasConnected = true))
      .on('data', (chunk) => this.receive(chunk))
      .on('error', () => this.close())
      .on('close', () => this.close());
  }

  /** Resolves to undefined if the connection closes before all replies have arrived. It closes after `timeoutMs`. */
  async sendBatch(commands: readonly Command[], timeoutMs: number): Promise<Reply[] | undefined> {
    if (this.isClosed) return undefined;
    const { promise, resolve } = Promise.withResolvers<Reply[] | undefined>();
    const timer = this.timers.setTimeout(() => this.close(), timeoutMs);
    this.pendingBatches.push({ commandCount: commands.length, replies: [], resolve });
    this.socket.write(commands.map(encodeCommand).join(''));
    const replies = await promise;
    timer.cancel();
    return replies;
  }

  close(): void {
    this.isClosed = true;
    this.socket.destroy();
    for (const { resolve } of this.pendingBatches.splice(0)) resolve(undefined);
  }

  private receive(chunk: Buffer): void {
    const { parser, pendingBatches } = this;
    parser.feed(chunk);
    for (let reply = parser.parseNext('latin1'); reply !== undefined; reply = parser.parseNext('latin1')) {
      const [{ replies, commandCount, resolve }] = pendingBatches;
      if (replies.push(reply) < commandCount) continue;
      pendingBatches.shift();
      resolve(replies);
    }
  }
}
